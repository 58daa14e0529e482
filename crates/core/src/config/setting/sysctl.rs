//! `sysctl`: the interface's own keys, under `net.ipv4.conf` and `net.ipv6.conf`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Resolved, Setting, SettingContext, SettingIssue};
use crate::config::unique_keys;
use crate::finding::nearest;
use crate::model::{Allowed, Combination, Key, Protocol, SysctlName, Target, Value, one_word};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Sysctl(#[serde(deserialize_with = "unique_keys")] BTreeMap<SysctlName, Integer>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Integer(i32);

impl Setting for Sysctl {
    fn resolve(&self, context: &SettingContext<'_>) -> Resolved {
        self.0
            .iter()
            .map(|(name, Integer(number))| {
                self.check_effect(name, *number, context)?;
                resolve(name, Value::signed(*number), context)
            })
            .collect()
    }
}

impl Sysctl {
    fn check_effect(
        &self,
        name: &SysctlName,
        own: i32,
        context: &SettingContext<'_>,
    ) -> Result<(), SettingIssue> {
        let key = Key::Sysctl(name.clone());
        let forwards = self.forwards(name.protocol, context);
        if name.word() == "accept_ra" && own == 1 && forwards {
            let message = format!(
                "{key} 1 can have no effect on {}, because the interface forwards",
                context.link.name
            );
            return Err(SettingIssue::refusal(
                message,
                "use 2, which takes router advertisements all the same",
            ));
        }
        let Some(Allowed::BesideAll(all)) =
            context.readings.get(&key).map(|reading| &reading.allowed)
        else {
            return Ok(());
        };
        if !Combination::of(name, forwards).is_some_and(|how| how.overrules(*all, own)) {
            return Ok(());
        }
        let of_all = format!("net.{}.conf.all.{}", name.protocol, name.word());
        Err(SettingIssue::refusal(
            format!(
                "{key} {own} can have no effect on {}, because {of_all} is {all} and overrules it",
                context.link.name
            ),
            format!(
                "set `{of_all} = {own}` in a file in /etc/sysctl.d, and run `sysctl --system` before the gate; or remove the key"
            ),
        ))
    }

    /// Whether the interface forwards once these are set.
    fn forwards(&self, protocol: Protocol, context: &SettingContext<'_>) -> bool {
        let Some(name) = SysctlName::new(protocol, "forwarding") else {
            return false;
        };
        if let Some(Integer(wanted)) = self.0.get(&name) {
            return *wanted != 0;
        }
        let present = context.readings.get(&Key::Sysctl(name));
        present.is_some_and(|reading| reading.value != Value::Number(0))
    }
}

fn resolve(
    name: &SysctlName,
    value: Value,
    context: &SettingContext<'_>,
) -> Result<Target, SettingIssue> {
    let key = Key::Sysctl(name.clone());
    let link = &context.link.name;
    match context.readings.get(&key) {
        Some(reading) if reading.allowed == Allowed::Fixed && reading.value != value => {
            let message = match name.word() {
                "disable_ipv6" => format!(
                    "{key} would make the kernel delete the IPv6 addresses and routes of {link}"
                ),
                _ => format!("{key} can only be read"),
            };
            Err(SettingIssue::refusal(message, "remove it"))
        }
        Some(_) => context.exactly(key, value),
        None if name.word() == "mtu" => Err(SettingIssue::refusal(
            format!("{key} follows the MTU"),
            "set `mtu`",
        )),
        None => {
            let known: Vec<_> = context.readings.keys().map(Key::short_name).collect();
            let fix = match nearest(&name.to_string(), known.iter().map(String::as_str)) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => {
                    format!(
                        "use a name from /proc/sys/net/{}/conf/{link}; set a key of the whole machine in /etc/sysctl.d",
                        name.protocol
                    )
                }
            };
            Err(SettingIssue::refusal(format!("{link} has no {key}"), fix))
        }
    }
}

one_word! {
    Integer as number,
    expected: "a whole number, such as 0 for off and 1 for on",
    schema: {
        "type": ["integer", "string"],
        "minimum": i32::MIN,
        "maximum": i32::MAX,
        "pattern": "^-?[0-9]+$",
    },
    parse: |text| text.trim().parse().ok().map(Self),
    show: |Self(number)| number,
}
