//! What AL2 has and AL2023 lacks, and what takes its place.

use std::sync::LazyLock;

use crate::lint::launcher::Launcher;
use crate::table;

pub static PATHS: LazyLock<Vec<Replacement>> = LazyLock::new(|| of_kind("path"));
pub static VARIABLES: LazyLock<Vec<Replacement>> = LazyLock::new(|| of_kind("variable"));

pub const BOOTSTRAP: Replacement = Replacement {
    name: "/etc/eks/bootstrap.sh",
    sets: Sets::Flags,
    fix: "remove the call, and give its arguments in a NodeConfig part: `spec.cluster` and `spec.kubelet.flags`",
};

pub struct Replacement {
    pub name: &'static str,
    sets: Sets,
    fix: &'static str,
}

/// What a fix puts into the NodeConfig, where it could clash with a launcher's own.
#[derive(Clone, Copy)]
enum Sets {
    MaxPods,
    Cluster,
    Flags,
    Other,
}

fn of_kind(wanted: &str) -> Vec<Replacement> {
    let mut replacements = Vec::new();
    for [kind, name, sets, fix] in table::rows(include_str!("al2.txt")) {
        let sets = match sets {
            "maxPods" => Sets::MaxPods,
            "cluster" => Sets::Cluster,
            "flags" => Sets::Flags,
            _ => Sets::Other,
        };
        if kind == wanted {
            replacements.push(Replacement { name, sets, fix });
        }
    }
    replacements
}

impl Replacement {
    pub fn fix(&self, launcher: Launcher) -> String {
        let place_of_taints = match (self.sets, launcher) {
            (Sets::MaxPods, Launcher::Karpenter) => {
                return "remove it; to change the number of pods, set `maxPods` in the EC2NodeClass's `spec.kubelet`"
                    .into();
            }
            (Sets::Cluster, Launcher::Karpenter) => {
                return "remove it; Karpenter gives the node its cluster".into();
            }
            (Sets::Flags, Launcher::Karpenter) => "the NodePool",
            (Sets::Flags, Launcher::Eksctl | Launcher::ManagedNodeGroup) => "the node group",
            (Sets::Flags, Launcher::Unnamed) => "the NodePool or the node group",
            (Sets::Flags, Launcher::Direct) => "the same list as the node's other taints",
            _ => return self.fix.into(),
        };
        format!(
            "{}; put any taints in {place_of_taints}, since `--register-with-taints` replaces all others",
            self.fix
        )
    }
}
