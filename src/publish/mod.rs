//! Shows the report on the Node, with kubelet's own credentials.
//!
//! The daemon has no network, so it only leaves a [`Wanted`] in the store. The publisher, in a unit of its own,
//! carries that to the API server.

mod api_server;
mod follow;
mod kubeconfig;
mod node;
mod pace;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, SystemTime};

use prejoin_core::deadline::Deadline;
use prejoin_core::file::FileError;
use prejoin_core::finding::{Explain, Finding};
use prejoin_core::model::{LABELS, NodeReport, Publication, Readiness, keywords};
use serde::{Deserialize, Serialize};

pub use self::api_server::{ApiError, ApiServer};
pub use self::follow::follow;
pub use self::node::CONDITION;
use self::node::NodeName;
use self::pace::Setback;
use crate::apply::{Host, NodeError};
use crate::gate::kubelet_flags;
use crate::state::{Record, StoreError};
use crate::status;

const KUBECONFIG: &str = "/var/lib/kubelet/kubeconfig";
const HOST_NAME: &str = "/proc/sys/kernel/hostname";
/// Its content is new at each start of kubelet, which may register a new Node.
const KUBELET_START: &str = "kubelet-start";
/// These two last, as the Node does. The first is there while the publisher has the Node in its care.
const FOLLOWED: &str = "publish/followed";
/// There after a `prejoin publish` by hand.
const BY_HAND: &str = "publish/by-hand";
const TIME_FOR_TOKEN: Duration = Duration::from_secs(30);

/// What the Node is to show. `None` takes away what it has of prejoin's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Wanted {
    publication: Option<Publication>,
}

impl Record for Wanted {
    const FILE: &str = "publish.json";
}

keywords!(NodeChange, "changed or unchanged" { Changed = "changed", Unchanged = "unchanged" });

#[derive(Debug, Serialize)]
pub struct Published {
    pub result: NodeChange,
    pub node: NodeName,
    #[serde(flatten)]
    pub readiness: Readiness,
    pub labels: BTreeMap<&'static str, String>,
    pub findings: Vec<Finding>,
}

/// This node's Node, which need not exist.
struct OwnNode {
    name: NodeName,
    server: ApiServer,
}

#[derive(Debug)]
enum PublishError {
    Local(Box<Finding>),
    Api(ApiError),
    NoNode(NodeName),
}

/// Once, from a fresh report, and whatever the config says.
pub fn publish(host: &dyn Host) -> Result<Published, NodeError> {
    let report = status::status(host, None)?;
    let publication = Publication::of(&report);
    let node = OwnNode::open(host)?;
    let mut findings = Vec::new();
    let result = node.update(Some(&publication), &mut findings)?;
    findings.extend(host.store().lasting().write_plain(BY_HAND, "").err().map(|error| error.warning()));
    findings.extend(hand_over(host, &report).err().map(|error| error.warning()));
    if report.publish != Some(true) {
        let message = "the active config does not say `publish: true`, so nothing keeps the Node up to date";
        findings.push(Finding::warning(message, "add `publish: true` to it, and run `prejoin apply`"));
    }
    let labels = publication.labels().collect();
    Ok(Published { result, node: node.name, readiness: publication.readiness, labels, findings })
}

/// Leaves the report for the publisher, or leaves nothing where the publisher has no work.
pub fn hand_over(host: &dyn Host, report: &NodeReport) -> Result<(), StoreError> {
    // A Node that has said "ready" must not go on saying so once the config is gone.
    let is_followed = has_marker(host, FOLLOWED);
    let publication = report.publish.unwrap_or(is_followed).then(|| Publication::of(report));
    if publication.is_some() || is_followed {
        host.store().save(&Wanted { publication })
    } else {
        host.store().remove::<Wanted>()
    }
}

pub fn note_kubelets_start(host: &dyn Host) -> Result<(), FileError> {
    host.store().write_plain(KUBELET_START, &format!("{:?}\n", host.since_boot()))
}

/// For `uninstall`, once the daemon and the publisher have stopped. A node that never published asks nothing.
pub fn withdraw(host: &dyn Host) -> Result<(), Box<Finding>> {
    host.store().remove::<Wanted>().map_err(|error| error.warning())?;
    if ![FOLLOWED, BY_HAND].iter().any(|name| has_marker(host, name)) {
        return Ok(());
    }
    clear_node(host).map_err(|error| {
        let message =
            format!("the Node keeps prejoin's labels and its condition {CONDITION}: {}", error.finding().message);
        let labels = LABELS.map(|label| format!("{label}-")).join(" ");
        let fix = format!("remove the labels with `kubectl label node NODE {labels}`, or replace the node");
        Finding::warning(message, fix).into()
    })
}

fn has_marker(host: &dyn Host, name: &str) -> bool {
    host.store().lasting().read_plain(name).is_some()
}

fn clear_node(host: &dyn Host) -> Result<(), PublishError> {
    match OwnNode::open(host)?.update(None, &mut Vec::new()) {
        Ok(_) | Err(PublishError::NoNode(_)) => {}
        Err(error) => return Err(error),
    }
    let forgotten = [FOLLOWED, BY_HAND].iter().try_for_each(|name| host.store().lasting().remove_plain(name));
    forgotten.map_err(|error| PublishError::Local(error.error().into()))
}

impl OwnNode {
    fn open(host: &dyn Host) -> Result<Self, PublishError> {
        let arguments = kubelet_flags::arguments(host).map_err(|error| PublishError::Local(error.finding))?;
        let name = arguments.value_of("--hostname-override").filter(|name| !name.is_empty()).map(str::to_owned);
        let name = name.or_else(|| host.text_of(HOST_NAME)).unwrap_or_default().parse().map_err(|_| {
            let fix = "correct `--hostname-override` in `spec.kubelet.flags`, or the host name";
            PublishError::Local(Finding::error("kubelet's name for this node is not a valid Node name", fix).into())
        })?;
        let kubeconfig = Path::new(arguments.value_of("--kubeconfig").unwrap_or(KUBECONFIG));
        Ok(Self { name, server: host.api_server(kubeconfig, Deadline::after(TIME_FOR_TOKEN))? })
    }

    fn update(
        &self,
        publication: Option<&Publication>,
        warnings: &mut Vec<Finding>,
    ) -> Result<NodeChange, PublishError> {
        let node = self.server.node(&self.name)?.ok_or_else(|| PublishError::NoNode(self.name.clone()))?;
        let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let Some(update) = node.update_to(publication, &now) else { return Ok(NodeChange::Unchanged) };
        self.server.patch_node(&self.name, &update.patch)?;
        if let Some(Err(error)) = update.event.map(|event| self.server.create_event(&event)) {
            warnings.push(Finding::warning(
                format!("the Node is up to date, but has no Event of it: {error}"),
                error.fix(),
            ));
        }
        Ok(NodeChange::Changed)
    }
}

impl PublishError {
    fn setback(&self) -> Setback {
        if let Self::Api(error) = self { error.setback() } else { Setback::Unavailable }
    }

    fn finding(self) -> Finding {
        match self {
            Self::Local(finding) => *finding,
            Self::Api(error) => error.error(),
            Self::NoNode(name) => Finding::error(
                format!("the cluster has no Node {name}"),
                "wait for kubelet to register it; if the Node was deleted, `systemctl restart kubelet` registers it anew",
            ),
        }
    }
}

impl From<ApiError> for PublishError {
    fn from(error: ApiError) -> Self {
        Self::Api(error)
    }
}

impl From<PublishError> for NodeError {
    fn from(error: PublishError) -> Self {
        error.finding().into()
    }
}
