//! This node's Node, which need not exist.

use std::fs;
use std::time::{Duration, SystemTime};

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Finding, Result};
use prejoin_core::keywords;
use prejoin_core::model::Publication;
use serde_json::Value as Json;

use super::api_server::{ApiServer, PublishError};
use super::node::NodeName;
use crate::state::State;
use crate::system::{KubeletArguments, kubeconfig};

const HOST_NAME: &str = "/proc/sys/kernel/hostname";
/// These two marks last, as the Node does. The first is there while the publisher has the Node in its care.
pub const FOLLOWED: &str = "publish/followed";
/// There after a `prejoin publish` by hand.
pub const BY_HAND: &str = "publish/by-hand";
/// kubelet and the controllers write to a new Node several times a second.
const TRIES_AGAINST_OTHER_WRITERS: u32 = 5;
const TIME_FOR_TOKEN: Duration = Duration::from_secs(30);

keywords!(NodeChange, "changed or unchanged" { Changed = "changed", Unchanged = "unchanged" });

pub struct OwnNode {
    pub name: NodeName,
    pub server: ApiServer,
}

impl OwnNode {
    pub fn open() -> Result<Self> {
        let arguments = KubeletArguments::read()?;
        let name = match arguments.value_of("--hostname-override") {
            Some(name) if !name.is_empty() => name.to_owned(),
            _ => fs::read_to_string(HOST_NAME).unwrap_or_default(),
        };
        let Ok(name) = name.parse() else {
            let fix = "correct `--hostname-override` in `spec.kubelet.flags`, or the host name";
            return Err(Finding::error(
                "kubelet's name for this node is not a valid Node name",
                fix,
            ));
        };
        Ok(Self {
            name,
            server: ApiServer::connect(&kubeconfig::path(), Deadline::after(TIME_FOR_TOKEN))?,
        })
    }

    /// `None` if there is no such Node.
    pub fn update(
        &self,
        publication: Option<&Publication>,
        is_in_doubt: bool,
        warnings: &mut Vec<Finding>,
    ) -> Result<Option<NodeChange>, PublishError> {
        for _ in 0..TRIES_AGAINST_OTHER_WRITERS {
            let Some(node) = self.server.node(&self.name)? else {
                return Ok(None);
            };
            let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
            let Some(update) = node.update_to(publication, is_in_doubt, &now) else {
                return Ok(Some(NodeChange::Unchanged));
            };
            if self.server.patch_node(&self.name, &update.patch)? {
                warnings.extend(update.event.and_then(|event| self.tell_of(&event)));
                return Ok(Some(NodeChange::Changed));
            }
        }
        let message = format!(
            "others keep changing the Node {} between prejoin's read and its patch",
            self.name
        );
        Err(Finding::error(message, "try again; the API server's audit log names them").into())
    }

    /// Gives a warning if the Event is refused.
    fn tell_of(&self, event: &Json) -> Option<Finding> {
        let PublishError { finding, .. } = self.server.create_event(event).err()?;
        let message = format!(
            "the Node is up to date, but has no Event of it: {}",
            finding.message
        );
        Some(Finding::warning(message, finding.fix))
    }
}

/// A machine without one is no node, or not yet.
pub fn has_kubeconfig() -> bool {
    !matches!(fs::exists(kubeconfig::path()), Ok(false))
}

/// Takes away all that it has of prejoin's.
pub fn clear_node() -> Result<(), PublishError> {
    OwnNode::open()?.update(None, false, &mut Vec::new())?;
    State::lasting().remove_plain(FOLLOWED)?;
    Ok(State::lasting().remove_plain(BY_HAND)?)
}
