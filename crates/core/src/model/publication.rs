//! What the cluster is told of a node.

use serde::{Deserialize, Serialize};

use super::{LinkStatus, NodeReport, Readiness, XdpMode};

pub const LABELS: [&str; 4] = [
    "prejoin/ready",
    "prejoin/xdp",
    "prejoin/config",
    "prejoin/program",
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Publication {
    pub readiness: Readiness,
    /// The kind of program that every interface which is meant for XDP takes now.
    pub xdp: Option<XdpMode>,
    /// The fingerprint of the config in force.
    pub config: Option<String>,
    #[serde(default)]
    pub program: Option<String>,
}

impl Publication {
    pub fn of(report: &NodeReport) -> Self {
        Self {
            readiness: report.readiness.clone(),
            xdp: common_xdp_mode(&report.links),
            config: report.config_hash.clone(),
            program: report.program_hash.clone(),
        }
    }

    /// The labels that say what was put on the node stay.
    pub fn not_watched(last: Option<Self>) -> Self {
        let (config, program) = last
            .map(|last| (last.config, last.program))
            .unwrap_or_default();
        Self {
            readiness: Readiness::not_watched(),
            xdp: None,
            config,
            program,
        }
    }

    /// The value of each of [`LABELS`].
    pub fn label_values(&self) -> [String; 4] {
        let values = [
            Some(self.readiness.ready.to_string()),
            self.xdp.map(|mode| mode.to_string()),
            self.config.clone(),
            self.program.clone(),
        ];
        values.map(|value| value.unwrap_or_else(|| "none".to_owned()))
    }

    pub fn labels(&self) -> impl Iterator<Item = (&'static str, String)> {
        LABELS.into_iter().zip(self.label_values())
    }
}

fn common_xdp_mode(links: &[LinkStatus]) -> Option<XdpMode> {
    let mut mode = None;
    for LinkStatus { xdp, settings, .. } in links.iter().filter(|link| link.xdp.wanted.is_some()) {
        let is_within_limits = settings
            .iter()
            .all(|each| each.in_sync || !each.setting.kind().limits_xdp());
        if xdp.refused || !(xdp.proved || is_within_limits) {
            return None;
        }
        // `frags` promises less than `native`, and sorts after it.
        mode = mode.max(xdp.wanted);
    }
    mode
}
