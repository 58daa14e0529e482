//! The conditions under which the probe has attached, and the results of its checks.

use std::time::SystemTime;

use prejoin_core::model::{CheckResult, CheckResults, Conditions, Proof};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Proofs {
    pub proofs: Vec<Proof>,
}

/// More than one, so that an `apply` that is undone leaves the proof for what the link goes back to.
const KEPT_FOR_A_LINK: usize = 8;

impl Proofs {
    /// A check that was not tried keeps its result: a success under these conditions, a failure under any.
    pub fn add(&mut self, conditions: Conditions, results: &CheckResults) {
        let mut earlier: Vec<_> = self
            .proofs
            .extract_if(.., |old| old.conditions.link == conditions.link)
            .collect();
        let mut checks = earlier
            .last()
            .map(|last| last.checks.clone())
            .unwrap_or_default();
        checks.retain(|_, result| result.is_failure());
        for same in earlier.extract_if(.., |old| old.conditions == conditions) {
            checks.extend(same.checks);
        }
        for (check, result) in results {
            if *result != CheckResult::NotTried {
                checks.insert(*check, *result);
            }
            if result.is_failure() {
                for old in &mut earlier {
                    old.checks.insert(*check, *result);
                }
            }
        }

        let at = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        earlier.push(Proof {
            at,
            conditions,
            checks,
        });
        let too_many = earlier.len().saturating_sub(KEPT_FOR_A_LINK);
        self.proofs.extend(earlier.into_iter().skip(too_many));
    }
}
