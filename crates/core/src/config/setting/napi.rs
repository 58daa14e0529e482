//! `napi`: when the kernel polls the queues (`Documentation/networking/napi.rst`). Busy polling needs the first two.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Resolved, Setting, SettingIssue, Weight};
use crate::config::{Amount, Count, Flag, given};
use crate::model::{Expected, Key, NapiKey, Scalar, Target, Value, scalar};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Napi {
    /// How many polls may find nothing before interrupts are turned on again.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    defer_hard_irqs: Option<Count>,
    /// The time between those polls, such as 200us. Reports give it in nanoseconds, as the kernel does.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    gro_flush_timeout: Option<Nanoseconds>,
    /// Whether kernel threads do the polling.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    threaded: Option<Flag>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Nanoseconds(u32);

impl Setting for Napi {
    fn resolve(given: Option<&Self>, context: &Context<'_>) -> Resolved {
        let Some(Self { defer_hard_irqs, gro_flush_timeout, threaded }) = given else { return Vec::new() };
        let number = |key, number| context.amount(Key::Napi(key), Amount::Exactly(number), None);
        let all = [
            defer_hard_irqs.map(|Count(polls)| number(NapiKey::DeferHardIrqs, polls)),
            gro_flush_timeout.map(|Nanoseconds(time)| number(NapiKey::GroFlushTimeout, time)),
            threaded.map(|is_on| resolve_threaded(is_on.into(), context)),
        ];
        all.into_iter().flatten().collect()
    }
}

fn resolve_threaded(wanted: Value, context: &Context<'_>) -> Result<Target, SettingIssue> {
    let key = Key::Napi(NapiKey::Threaded);
    if !context.link.is_up() && context.reading(&key)?.value != wanted {
        let message = format!("{key} waits for {} to come up: nothing polls it until then", context.link.name);
        return Err(SettingIssue::new(Weight::Wait, message, "none is needed: the daemon sets it then"));
    }
    context.exactly(key, wanted)
}

impl FromStr for Nanoseconds {
    type Err = Expected;

    /// A bare number would be nanoseconds in sysfs and seconds elsewhere in the config, so only zero may be one.
    fn from_str(text: &str) -> Result<Self, Expected> {
        let time = humantime::parse_duration(text.trim()).ok().filter(|time| *time <= Duration::from_secs(1));
        time.and_then(|time| time.as_nanos().try_into().ok()).map(Self).ok_or(Expected)
    }
}

impl fmt::Display for Nanoseconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(Duration::from_nanos(self.0.into())).fmt(f)
    }
}

impl Scalar for Nanoseconds {
    const EXPECTED: &str = "0, or a time of up to 1s with its unit, such as 200us or 200000ns";

    fn schema() -> schemars::Schema {
        schemars::json_schema!({"type": ["integer", "string"], "minimum": 0, "maximum": 0, "pattern": "^[0-9]"})
    }
}
scalar!(Nanoseconds);
