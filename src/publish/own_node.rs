//! This node's Node, which need not exist.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Finding, Result};
use prejoin_core::keywords;
use prejoin_core::model::Publication;

use super::api_server::{ApiServer, PublishError};
use super::node::NodeName;
use crate::state::State;
use crate::system::KubeletArguments;

const KUBECONFIG: &str = "/var/lib/kubelet/kubeconfig";
const HOST_NAME: &str = "/proc/sys/kernel/hostname";
/// These two marks last, as the Node does. The first is there while the publisher has the Node in its care.
pub const FOLLOWED: &str = "publish/followed";
/// There after a `prejoin publish` by hand.
pub const BY_HAND: &str = "publish/by-hand";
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
        let kubeconfig = Path::new(arguments.value_of("--kubeconfig").unwrap_or(KUBECONFIG));
        Ok(Self {
            name,
            server: ApiServer::connect(kubeconfig, Deadline::after(TIME_FOR_TOKEN))?,
        })
    }

    /// `None` if there is no such Node.
    pub fn update(
        &self,
        publication: Option<&Publication>,
        warnings: &mut Vec<Finding>,
    ) -> Result<Option<NodeChange>, PublishError> {
        let Some(node) = self.server.node(&self.name)? else {
            return Ok(None);
        };
        let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let Some(update) = node.update_to(publication, &now) else {
            return Ok(Some(NodeChange::Unchanged));
        };
        self.server.patch_node(&self.name, &update.patch)?;
        if let Some(event) = update.event
            && let Err(PublishError { finding, .. }) = self.server.create_event(&event)
        {
            let message = format!(
                "the Node is up to date, but has no Event of it: {}",
                finding.message
            );
            warnings.push(Finding::warning(message, finding.fix));
        }
        Ok(Some(NodeChange::Changed))
    }
}

/// Takes away all that it has of prejoin's.
pub fn clear_node() -> Result<(), PublishError> {
    OwnNode::open()?.update(None, &mut Vec::new())?;
    State::lasting().remove_plain(FOLLOWED)?;
    Ok(State::lasting().remove_plain(BY_HAND)?)
}
