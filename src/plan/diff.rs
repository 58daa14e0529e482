//! The one diff. Plan, read-back, undo and `revert` all ask it what is left to do.

use serde::{Deserialize, Serialize};

use super::Card;
use crate::link::Link;
use crate::setting::{Kind, Target, Value, Values};

/// One write to the kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub kind: Kind,
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub link: String,
    pub setting: String,
    pub from: Value,
    pub to: Value,
    pub why: String,
    pub restarts_queues: bool,
}

impl Step {
    /// What takes `card` to `targets`, if it is not there already.
    pub fn toward(card: &Card, kind: Kind, targets: &[Target]) -> Option<Self> {
        Self::between(&card.link, kind, &card.values(kind), targets)
    }

    pub fn between(link: &Link, kind: Kind, values: &Values, targets: &[Target]) -> Option<Self> {
        let change = |target: &Target| {
            let present = values.get(&target.setting)?;
            (*present != target.value).then(|| Change {
                link: link.name.clone(),
                setting: target.setting.clone(),
                from: present.clone(),
                to: target.value.clone(),
                why: target.why.to_string(),
                restarts_queues: kind.restarts_queues() && link.is_up(),
            })
        };
        let changes: Vec<_> = targets.iter().filter_map(change).collect();
        (!changes.is_empty()).then_some(Self { kind, changes })
    }

    pub fn values(&self) -> Values {
        self.changes.iter().map(|change| (change.setting.clone(), change.to.clone())).collect()
    }
}
