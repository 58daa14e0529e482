//! `napi`: when the kernel polls the queues (`Documentation/networking/napi.rst`). Busy polling needs the first two.

use std::time::Duration;

use super::{Resolved, Setting, SettingContext, SettingIssue};
use crate::config::{Amount, Count, Flag, mapping};
use crate::model::{Key, NapiKey, Target, Value, one_word};

mapping! {
    pub struct Napi {
        /// How many polls may find nothing before interrupts are turned on again.
        defer_hard_irqs?: Count,
        /// The time between those polls, such as 200us. Reports give it in nanoseconds, as the kernel does.
        gro_flush_timeout?: Nanoseconds,
        /// Whether kernel threads do the polling.
        threaded?: Flag,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Nanoseconds(u32);

impl Setting for Napi {
    fn resolve(&self, context: &SettingContext<'_>) -> Resolved {
        let mut resolved = Vec::new();
        if let Some(Count(polls)) = self.defer_hard_irqs {
            resolved.push(context.amount(
                Key::Napi(NapiKey::DeferHardIrqs),
                Amount::Exactly(polls),
                None,
            ));
        }
        if let Some(Nanoseconds(time)) = self.gro_flush_timeout {
            resolved.push(context.amount(
                Key::Napi(NapiKey::GroFlushTimeout),
                Amount::Exactly(time),
                None,
            ));
        }
        if let Some(is_on) = self.threaded {
            resolved.push(resolve_threaded(is_on.into(), context));
        }
        resolved
    }
}

fn resolve_threaded(wanted: Value, context: &SettingContext<'_>) -> Result<Target, SettingIssue> {
    let key = Key::Napi(NapiKey::Threaded);
    if !context.link.is_up() && context.reading(&key)?.value != wanted {
        let message = format!(
            "{key} waits for {} to come up: nothing polls it until then",
            context.link.name
        );
        return Err(SettingIssue::waiting(message));
    }
    context.exactly(key, wanted)
}

one_word! {
    Nanoseconds,
    expected: "0, or a time of up to 1s with its unit, such as 200us or 200000ns",
    schema: {"type": ["integer", "string"], "minimum": 0, "maximum": 0, "pattern": "^[0-9]"},
    parse: |text| {
        // A bare number is nanoseconds in sysfs and seconds elsewhere, so only zero may be one.
        let time = humantime::parse_duration(text.trim()).ok()?;
        if time <= Duration::from_secs(1) { time.as_nanos().try_into().ok().map(Self) } else { None }
    },
    show: |Self(time)| humantime::format_duration(Duration::from_nanos((*time).into())),
}
