//! The one diff. Plan, read-back, undo and `revert` all ask it what is left to do.

use crate::driver;
use crate::model::{Change, Key, Kind, Link, Step, Target, Value, Values};

/// What takes a link from `values` to `targets`, if it is not there already. A value that has vanished differs.
pub fn diff(link: &Link, kind: Kind, values: &Values, targets: &[Target]) -> Option<Step> {
    let restarts_queues = driver::of(&link.driver).restarting.contains(&kind) && link.is_up();
    let mut changes = Vec::new();
    for target in targets {
        let present = values.get(&target.setting).unwrap_or(&Value::Absent);
        if *present != target.value {
            changes.push(Change {
                link: link.name.clone(),
                setting: target.setting.clone(),
                from: present.clone(),
                to: target.value.clone(),
                why: target.why.to_string(),
                restarts_queues: restarts_queues && !is_swap(present, target),
            });
        }
    }
    if changes.is_empty() {
        None
    } else {
        Some(Step { kind, changes })
    }
}

/// A driver exchanges one program for another without touching its queues.
fn is_swap(present: &Value, target: &Target) -> bool {
    target.setting == Key::Program && ![present, &target.value].contains(&&Value::Absent)
}
