//! The conditions under which the probe has attached, and the results of its checks.

use std::time::SystemTime;

use prejoin_core::model::{CheckResult, CheckResults, Conditions, Proof};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Proofs {
    pub proofs: Vec<Proof>,
}

impl Proofs {
    /// Takes the place of the last one for that link and mode, but for the checks that worked and were not tried again.
    pub fn add(&mut self, conditions: Conditions, results: &CheckResults) {
        let earlier = self.proofs.iter().find(|old| old.conditions == conditions);
        let mut checks = earlier.map(|old| old.checks.clone()).unwrap_or_default();
        checks.retain(|_, result| *result == CheckResult::Works);
        checks.extend(
            results
                .iter()
                .filter(|(_, result)| **result != CheckResult::NotTried),
        );
        self.proofs.retain(|old| {
            old.conditions.link != conditions.link || old.conditions.mode != conditions.mode
        });
        let at = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        self.proofs.push(Proof {
            at,
            conditions,
            checks,
        });
    }
}
