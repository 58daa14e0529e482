//! Weighs what is gathered on the node itself, where systemd and the gate's report know more than the logs.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::boot::{Boot, GateEvidence};
use super::chain::{Stage, State};
use super::explanation::{Explained, Explanation, Role, Verdict};
use super::time::Time;
use super::{Log, judge};
use crate::lint;
use prejoin_core::finding::Finding;
use prejoin_core::source::SAVED_USER_DATA;

#[derive(Default)]
pub struct LiveEvidence {
    /// Where two show the same, the earlier is kept.
    pub logs: Vec<Log>,
    pub units: Vec<(Stage, State)>,
    /// `None` where there is no report, as when the binary was missing at boot.
    pub gate: Option<GateEvidence>,
    /// Whether `prejoin release` has ended whatever hold the logs show.
    pub is_released: bool,
    pub user_data: Vec<u8>,
    /// Why a source could not be read.
    pub unread: Vec<Finding>,
}

impl LiveEvidence {
    pub fn explain(self) -> Explanation {
        let mut boot = Boot {
            is_released: self.is_released,
            ..Boot::default()
        };
        for log in self.logs {
            boot.merge(log.finish());
        }
        boot.end = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .ok()
            .map(|now| Time::epoch(now.as_secs()));
        if self.unread.is_empty() {
            boot.close();
        }
        boot.gate = self.gate;
        for (stage, state) in self.units {
            if boot.state(stage) != state {
                boot.set(stage, state, None, Duration::ZERO);
            }
        }
        let mut explanation = judge::judge(&boot);
        // The logs say what was refused; the user data says where.
        if explanation.verdict == Verdict::Failed
            && boot.has_nodeadm()
            && !self.user_data.is_empty()
        {
            let faults = lint::check_delivered(SAVED_USER_DATA, self.user_data);
            let errors = faults.into_iter().filter(|found| found.finding.is_error());
            explanation.findings.splice(
                1..1,
                errors.map(|diagnosis| Explained {
                    diagnosis,
                    role: Role::Cause,
                }),
            );
        }
        explanation.add_unread(&self.unread);
        explanation
    }
}
