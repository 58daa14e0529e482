//! Takes off a program that prejoin has attached, once the config has none for that interface.

use super::{Observed, diff};
use crate::config::Config;
use crate::finding::Finding;
use crate::model::{Key, Kind, ObservedLink, Step, Target, Value, Why};

#[derive(Clone, Debug)]
pub struct Detach {
    pub observed: ObservedLink,
    pub step: Step,
    pub target: Target,
}

impl Detach {
    /// None while it is not known which rule an interface has.
    pub(super) fn all_for(config: &Config, observed: &Observed) -> Vec<Self> {
        let mut all = Vec::new();
        for rule in &config.interfaces {
            let needs_the_primary = rule.selector.role.is_some() && config.applies(rule);
            if config.is_for_this_type(rule).is_none()
                || needs_the_primary && observed.primary.is_none()
            {
                return all;
            }
        }
        for each in &observed.links {
            let rule = config.rule_for(&each.link, observed.primary);
            let target = Target {
                setting: Key::Program,
                value: Value::Absent,
                why: Why::NotInConfig,
            };
            if rule.is_none_or(|rule| rule.program.is_none())
                && let Some(step) = diff(
                    &each.link,
                    Kind::Program,
                    &each.values(Kind::Program),
                    std::slice::from_ref(&target),
                )
            {
                all.push(Self {
                    observed: each.clone(),
                    step,
                    target,
                });
            }
        }
        all
    }

    pub fn left_over(&self) -> Finding {
        Finding::warning(
            format!(
                "{} runs a program that prejoin attached, and the config has none for it",
                self.observed.link.name
            ),
            "run `prejoin apply`, which takes it off; a serving node needs --allow-disruption",
        )
    }
}
