//! What the cluster is told of a node.

use serde::{Deserialize, Serialize};

use super::{LinkStatus, NodeReport, Readiness, XdpMode};

pub const LABELS: [&str; 3] = ["prejoin/ready", "prejoin/xdp", "prejoin/config"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Publication {
    pub readiness: Readiness,
    /// The kind of program that every interface which is meant for XDP takes now.
    pub xdp: Option<XdpMode>,
    /// The fingerprint of the config in force.
    pub config: Option<String>,
}

impl Publication {
    pub fn of(report: &NodeReport) -> Self {
        let is_within_limits =
            |link: &LinkStatus| link.settings.iter().all(|each| each.in_sync || !each.setting.kind().limits_xdp());
        let takes_xdp = |link: &LinkStatus| !link.xdp.refused && (link.xdp.proved || is_within_limits(link));
        let modes = report.links.iter().filter_map(|link| link.xdp.wanted.map(|mode| takes_xdp(link).then_some(mode)));
        // `frags` promises less than `native`, and sorts after it.
        let xdp = modes.collect::<Option<Vec<_>>>().and_then(|modes| modes.into_iter().max());
        Self { readiness: report.readiness.clone(), xdp, config: report.config_hash.clone() }
    }

    /// The value of each of [`LABELS`].
    pub fn label_values(&self) -> [String; 3] {
        let or_none = |value: Option<String>| value.unwrap_or_else(|| "none".to_owned());
        [self.readiness.ready.to_string(), or_none(self.xdp.map(|mode| mode.to_string())), or_none(self.config.clone())]
    }

    pub fn labels(&self) -> impl Iterator<Item = (&'static str, String)> {
        LABELS.into_iter().zip(self.label_values())
    }
}
