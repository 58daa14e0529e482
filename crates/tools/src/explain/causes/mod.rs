//! The rules of `explain`: the words by which a log shows a fault, and what to say of it.

mod api;
mod aws;
mod bootstrap;
mod cloud_init;
mod cni;
mod host;
mod kubelet;
mod memory;
mod nodeadm;
mod runtime;
mod sandbox;

pub use self::aws::policy_fix;
pub use self::cni::{MISSING as NO_CNI, NOT_READY};
pub use self::host::{HELD, REPORTED, from_gate};
pub use self::kubelet::STOPPED;
pub use self::memory::{MEMORY, memory_ran_out_lately};
pub use self::nodeadm::HELPER_FAILED;
use super::cause::Cause;

/// A line belongs to the first rule that recognises it, so the specific come before the general.
pub const ALL: &[&Cause] = &[
    &host::ORDERING_CYCLE,
    &host::CYCLE_SURVIVED,
    &nodeadm::NOT_EXECUTABLE,
    &nodeadm::HELPER_FAILED,
    &nodeadm::IMDS,
    &nodeadm::EC2,
    &nodeadm::CONFIG_REJECTED,
    &nodeadm::FAILED,
    &nodeadm::DEPENDENCY_FAILED,
    &cloud_init::IMDS,
    &cloud_init::CONTENT_TYPE,
    &cloud_init::SKIPPED,
    &cloud_init::RUN_AS_SCRIPT,
    &bootstrap::REMOVED,
    &bootstrap::INSTANCE_TYPE,
    &bootstrap::KUBECTL,
    &bootstrap::FAILED,
    &bootstrap::SCRIPT_FAILED,
    &host::HELD,
    &host::REPORTED,
    &host::PREJOIN_ERROR,
    &runtime::PLUGIN,
    &runtime::FAILED,
    &kubelet::ENVIRONMENT,
    &kubelet::LABEL,
    &kubelet::FEATURE_GATE,
    &kubelet::FLAG,
    &kubelet::KERNEL_SETTINGS,
    &kubelet::FAILED,
    &kubelet::DOWN,
    &kubelet::STOPPED,
    &api::NODE_DELETED,
    &api::UNTRUSTED,
    &api::IDENTITY_REFUSED,
    &api::UNREACHABLE,
    &api::REGISTRATION_FAILED,
    &sandbox::SANDBOX_IMAGE,
    &sandbox::SANDBOX_FAILED,
    &cni::MTU_REFUSED,
    &cni::IPAMD_FAILED,
    &cni::POD_FAILED,
    &cni::LOST_READY,
    &cni::MISSING,
    &cni::NOT_READY,
    &host::XDP_REFUSED,
    &api::NODE_NOT_FOUND,
    &api::STATUS_FAILED,
    &api::SERVING_CERTIFICATE,
    &memory::MEMORY,
];
