//! What work would do to a serving node's traffic.

use std::fmt;

use crate::model::{Change, DropIn, HookName, Key, Value};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Disruption {
    QueueRestart(String),
    /// The pods would go on sending packets that the link no longer takes.
    MtuBelowPods {
        link: String,
        mtu: u32,
        pod_mtu: u32,
    },
    Reload,
    Probe(String),
    /// Of the first program, or of the last.
    AttachOrDetach(String),
    MapEmptied(String),
    /// It may format a disk or restart containerd, trusting that no pod runs yet.
    EarlyHook(HookName),
    /// It may restart the queues of interfaces that carry traffic.
    LinkHook(HookName),
}

/// `pod_mtu` is the largest that a running pod has.
pub fn disruptions<'a>(
    changes: impl IntoIterator<Item = &'a Change>,
    drop_ins: &[DropIn],
    pod_mtu: Option<u32>,
) -> Vec<Disruption> {
    let mut all = Vec::new();
    for Change {
        link,
        setting,
        from,
        to,
        restarts_queues,
        ..
    } in changes
    {
        if *restarts_queues {
            all.push(Disruption::QueueRestart(link.clone()));
        } else if *setting == Key::Program && [from, to].contains(&&Value::Absent) {
            all.push(Disruption::AttachOrDetach(link.clone()));
        } else if *setting == Key::Mtu
            && let Some(mtu) = to.number()
            && let Some(pod_mtu) = pod_mtu
            && mtu < pod_mtu
            && Some(mtu) < from.number()
        {
            all.push(Disruption::MtuBelowPods {
                link: link.clone(),
                mtu,
                pod_mtu,
            });
        }
    }
    all.dedup();
    if !drop_ins.is_empty() {
        all.push(Disruption::Reload);
    }
    all
}

impl fmt::Display for Disruption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::QueueRestart(link) => write!(f, "a restart of the queues of {link}"),
            Self::MtuBelowPods { link, mtu, pod_mtu } => {
                write!(f, "MTU {mtu} on {link} while running pods have {pod_mtu}")
            }
            Self::Reload => f.write_str("a reload of networkd"),
            Self::Probe(link) => write!(f, "a probe of {link}"),
            Self::AttachOrDetach(link) => write!(f, "attaching or detaching the program of {link}"),
            Self::MapEmptied(map) => write!(f, "the loss of entries of the map {map}"),
            Self::EarlyHook(name) => write!(f, "the beforeKubelet hook {name}"),
            Self::LinkHook(name) => write!(f, "the eachLink hook {name}"),
        }
    }
}
