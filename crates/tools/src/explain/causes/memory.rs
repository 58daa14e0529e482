//! The node running out of memory. A pod that only reaches its own limit is no fault of the node's.

use crate::explain::boot::Boot;
use crate::explain::cause::{Cause, PATIENCE, USUAL, found, warning};
use crate::explain::chain::Stage;
use crate::explain::entry::LogSource;

/// `judge` makes it the cause of a failure that has no other.
pub const MEMORY: Cause = Cause {
    rule: warning(
        "out-of-memory",
        "processes are killed or pods evicted, and kubelet may stop answering",
    ),
    stage: Stage::Ready,
    sources: &[LogSource::Kernel, LogSource::Kubelet, LogSource::Systemd],
    signs: &[
        "Out of memory: Kill",
        "System OOM encountered",
        "HasInsufficientMemory",
        "Attempting to reclaim memory",
        "attempting to reclaim memory",
        r#"attempting to reclaim" resourceName="memory""#,
        "kubelet.service: A process of this unit has been killed by the OOM",
        "runtime: out of memory",
    ],
    cleared_by: &[],
    assess: |seen, _| {
        let victim = seen
            .last
            .between("victim process: ", ",")
            .or_else(|| seen.last.between("Killed process ", " total-vm"));
        let killed = victim.map_or_else(String::new, |name| {
            format!(", and the kernel killed process {name}")
        });
        let fix = "give the pods memory limits, raise `kubeReserved` and `evictionHard` in `spec.kubelet.config`, or use \
                   an instance with more memory";
        found(format!("the node ran short of memory{killed}"), fix)
    },
    ..USUAL
};

/// A kubelet that went on working for long afterwards has failed for some other reason.
pub fn memory_ran_out_lately(boot: &Boot) -> bool {
    boot.occurrences_of(&MEMORY).is_some_and(|seen| {
        boot.kubelet_outlived(&seen.last) <= 5 * PATIENCE
            && !boot.is_done_since(Stage::Ready, &seen.last)
    })
}
