//! What a setting may know when it resolves, and the arithmetic that settings share.

use std::collections::BTreeMap;
use std::fmt;

use super::{Impact, SettingIssue};
use crate::config::Amount;
use crate::driver::{Cap, XdpLimits};
use crate::finding::list;
use crate::model::{Direction, Inspection, Key, Kind, Link, Reading, Readings, Target, Value, Why};

#[derive(Debug)]
pub struct SettingContext<'a> {
    pub link: &'a Link,
    /// The readings of this kind.
    pub readings: &'a Readings,
    /// Set where the rule asks for XDP and the driver's limits are known.
    pub xdp: Option<XdpLimits>,
    /// What was found for the rule's `program`. Not known away from a node.
    pub object: Option<&'a Inspection>,
    /// What the kinds before this one have resolved to.
    pub earlier: &'a BTreeMap<Kind, Vec<Target>>,
}

impl SettingContext<'_> {
    pub fn unsupported(&self, setting: impl fmt::Display) -> SettingIssue {
        let fix = if self.readings.is_empty() {
            "remove it, or give this interface a rule of its own: its driver has no setting of that kind".to_owned()
        } else {
            format!(
                "use what the interface has: {}",
                list(self.readings.keys().map(Key::short_name))
            )
        };
        SettingIssue::refusal(format!("{} has no {setting}", self.link.name), fix)
    }

    pub fn reading(&self, key: &Key) -> Result<&Reading, SettingIssue> {
        self.readings.get(key).ok_or_else(|| self.unsupported(key))
    }

    /// Resolves a value that only the kernel can judge.
    pub fn exactly(&self, setting: Key, value: Value) -> Result<Target, SettingIssue> {
        self.reading(&setting)?;
        Ok(Target {
            setting,
            value,
            why: Why::Configured,
        })
    }

    /// Resolves an amount that the config gives, within the interface's limits and XDP's `cap`.
    pub fn amount(
        &self,
        setting: Key,
        amount: Amount,
        cap: Option<Cap>,
    ) -> Result<Target, SettingIssue> {
        let range = self.reading(&setting)?.range();
        let link = &self.link.name;
        let max = *range.end();
        let xdp = self.xdp.map(|limits| limits.usage).zip(cap);
        let (wanted, why) = match (amount, xdp) {
            (Amount::Exactly(number), _) => (number, Why::Configured),
            (Amount::Half, _) => ((max / 2).max(1), Why::HalfOf(max)),
            (Amount::Max, Some((usage, cap))) if cap.ceiling < max => {
                (cap.ceiling, Why::XdpMaximum(usage))
            }
            (Amount::Max, _) => (max, Why::Maximum),
        };
        match xdp {
            Some((usage, Cap { ceiling, limit })) if wanted > limit && limit <= max => {
                let message = format!(
                    "{link} cannot run {usage} XDP with {setting} {wanted}: the limit is {limit}"
                );
                let fix = format!("remove `{setting}` to get {ceiling}");
                Err(SettingIssue::new(Impact::RulesOutXdp, message, fix))
            }
            _ if !range.contains(&wanted) => {
                Err(self.out_of_range(&setting, wanted, *range.start(), max))
            }
            _ => Ok(Target {
                setting,
                value: Value::Number(wanted),
                why,
            }),
        }
    }

    pub fn out_of_range(&self, key: &Key, wanted: u32, min: u32, max: u32) -> SettingIssue {
        let message = format!(
            "{key} cannot be {wanted} on {}, which takes {min} to {max}",
            self.link.name
        );
        SettingIssue::refusal(message, format!("give a value from {min} to {max}"))
    }

    /// Resolves a value that the config leaves to `xdp`: it is lowered only if above the ceiling.
    pub fn at_most(&self, setting: Key, cap: Option<Cap>) -> Option<Target> {
        let ceiling = cap?.ceiling;
        let value = Value::Number(self.readings.get(&setting)?.value.number()?.min(ceiling));
        Some(Target {
            setting,
            value,
            why: Why::XdpCeiling(self.xdp?.usage, ceiling),
        })
    }

    /// How many queues the rule gives the interface in one direction, if it says.
    pub fn planned_queues(&self, direction: Direction) -> Option<u32> {
        let keys = [Key::COMBINED_QUEUES, Key::Queues(direction)];
        let targets = self
            .earlier
            .get(&Kind::Queues)?
            .iter()
            .filter(|target| keys.contains(&target.setting));
        targets
            .filter_map(|target| target.value.number())
            .reduce(u32::saturating_add)
    }
}
