//! systemd, the kernel, and prejoin itself.

use crate::explain::boot::{GateEvidence, Occurrences};
use crate::explain::cause::{
    Assessment, Cause, Grade, NO_JOIN, Place, USUAL, error, found, warning,
};
use crate::explain::chain::{Stage, State, UNITS};
use crate::explain::entry::LogSource;
use prejoin_core::finding::Severity;
use prejoin_core::model::{CONFIG_FAILED, NOT_HEALTHY};

const PREJOIN: Cause = Cause {
    stage: Stage::Gate,
    sources: &[LogSource::Prejoin],
    ..USUAL
};
const NEXT_BOOT: &str = "systemd may drop another unit at the next boot";
const CYCLE_FIX: &str = "remove the After= or Before= that closes it: a unit before nodeadm-run \
                         cannot follow cloud-init.target or multi-user.target";

pub const ORDERING_CYCLE: Cause = Cause {
    rule: error(
        "ordering-cycle",
        "systemd drops a unit from the boot to break it, and the node does not join",
    ),
    sources: &[LogSource::Systemd],
    // The console names a unit by its description.
    signs: &[
        "Job nodeadm-",
        "Job cloud-",
        "Job prejoin.",
        "Job kubelet.",
        "Job containerd.",
        "skipping nodeadm-",
        "skipping cloud-",
        "skipping prejoin.",
        "skipping kubelet.",
        "skipping containerd",
        "skipping EKS Nodeadm",
        "skipping Cloud-init",
        "skipping Initial cloud-init",
        "skipping Execute cloud",
        "skipping Prepare network ",
        "skipping Kubernetes Kubelet",
    ],
    along_with: &["to break ordering cycle", "Ordering cycle found"],
    cleared_by: &[],
    assess: |seen, boot| {
        let dropped = seen
            .last
            .between("Job ", "/start deleted")
            .or_else(|| seen.last.between("skipping ", ""));
        let message = format!(
            "the boot's units are ordered in a cycle, and systemd dropped {}",
            dropped.as_deref().unwrap_or("one")
        );
        let assessment =
            Assessment::new(message, CYCLE_FIX).citing(boot.first_line(&CYCLE_SURVIVED));

        let unit = UNITS
            .iter()
            .find(|(unit, _)| dropped.as_ref().is_some_and(|name| name.contains(unit)));
        let assessment =
            assessment.at(unit.map_or(Place::NotShown, |(_, stage)| Place::At(*stage)));
        let went_on = boot.has_registered() || boot.is_done(Stage::Run);
        Some(assessment.graded_if(went_on, Grade::As(Severity::Warning, NEXT_BOOT)))
    },
    ..USUAL
};

pub const CYCLE_SURVIVED: Cause = Cause {
    rule: warning("ordering-cycle-survived", NEXT_BOOT),
    signs: &["Found ordering cycle", "to break ordering cycle"],
    along_with: &["nodeadm", "cloud-", "prejoin", "kubelet", "containerd"],
    assess: |_, boot| {
        if boot.saw(&ORDERING_CYCLE) {
            return None;
        }
        let message = "the boot's units are ordered in a cycle, but no unit that the join needs is seen to be dropped";
        found(message, CYCLE_FIX)
    },
    ..ORDERING_CYCLE
};

pub const HELD: Cause = Cause {
    rule: error(
        "prejoin-held",
        "kubelet does not start: that is what `onFailure: block` does, and `onFailure: taint` if the taint cannot be set",
    ),
    signs: &["the join is held"],
    cleared_by: &[Stage::Run, Stage::Registered, Stage::Ready],
    follows: &[Stage::Config],
    assess: |seen, boot| {
        // A hold keeps nodeadm-run from starting, so a later start of it ends the hold.
        let has_started = boot.progress.get(&Stage::Run).is_some_and(|run| {
            run.state == State::Running
                && run
                    .line
                    .as_ref()
                    .is_some_and(|line| line.is_after(&seen.last))
        });
        if boot.is_released || has_started {
            return None;
        }
        let why = boot.occurrences_of(&PREJOIN_ERROR);
        let assessment = held(
            why.map(repeated),
            !seen.mentions("prejoin is not installed"),
        );
        Some(assessment.citing(boot.first_line(&PREJOIN_ERROR)))
    },
    ..PREJOIN
};

/// A console has nothing of kubelet's log but what the gate and the daemon said of it.
pub const REPORTED: Cause = Cause {
    rule: error("prejoin-diagnosis", NO_JOIN),
    stage: Stage::Registered,
    signs: &[CONFIG_FAILED, NOT_HEALTHY],
    follows: &Stage::ALL,
    assess: |seen, _| {
        let mut assessment = repeated(seen);
        if seen.mentions(CONFIG_FAILED) {
            assessment.place = Place::At(Stage::Config);
        }
        Some(assessment)
    },
    ..PREJOIN
};

pub const PREJOIN_ERROR: Cause = Cause {
    rule: warning(
        "prejoin-error",
        "the node's interfaces or hooks are not as configured",
    ),
    signs: &["error: ", "the gate left no verdict"],
    cleared_by: &[Stage::Gate],
    follows: &[Stage::Config, Stage::Gate],
    assess: |seen, _| Some(repeated(seen)),
    ..PREJOIN
};

pub const XDP_REFUSED: Cause = Cause {
    rule: warning(
        "xdp-refused",
        "the program is not attached there, and its owner may fail or fall back to generic mode",
    ),
    stage: Stage::Ready,
    sources: &[LogSource::Kernel],
    signs: &["Failed to set xdp program"],
    ended_by: &["XDP program is set", "xdp program set"],
    is_per_interface: true,
    cleared_by: &[],
    assess: |seen, _| {
        let shown = seen.last.shown();
        let interface = shown
            .split_once(": Failed to set")
            .and_then(|(before, _)| before.rsplit(' ').next())
            .unwrap_or("an interface");
        let why = if let Some(mtu) = seen.last.between("current MTU (", ")")
            && let Some(limit) = seen.last.between("allowed MTU (", ")")
        {
            format!(": MTU {mtu} is over {limit}")
        } else if let Some(most) = seen.last.between("maximal queue count (", ")") {
            format!(": more than half of its {most} queues are in use")
        } else {
            String::new()
        };
        let fix = "let prejoin prepare every interface, later ones too, with \
                   `interfaces: [{match: {driver: ena}, xdp: native}]`";
        found(format!("XDP was refused on {interface}{why}"), fix)
    },
    ..USUAL
};

/// What the gate's own report says, in place of its lines in the logs.
pub fn from_gate(gate: &GateEvidence) -> Vec<(&'static Cause, Assessment)> {
    let error = gate
        .first_error
        .as_ref()
        .map(|error| Assessment::new(&error.message, &error.fix));
    let mut reported = Vec::new();
    if gate.holds_the_join {
        reported.push((&HELD, held(error.clone(), true)));
    }
    if let Some(error) = error {
        reported.push((&PREJOIN_ERROR, error));
    }
    reported
}

fn held(why: Option<Assessment>, is_installed: bool) -> Assessment {
    let (log, release) = if is_installed {
        ("`journalctl -b -u prejoin`", "run `prejoin release`")
    } else {
        let release = "create /run/prejoin/released and run `systemctl start --job-mode=ignore-requirements nodeadm-run`";
        ("/var/log/cloud-init-output.log", release)
    };
    let (cause, fix) = why.map_or((String::new(), format!("read {log}")), |why| {
        (format!(": {}", why.message), why.fix)
    });
    Assessment::new(
        format!("prejoin holds the join{cause}"),
        format!("{fix}; to join anyway, {release}"),
    )
}

/// One of prejoin's own findings, read back from its lines.
fn repeated(seen: &Occurrences) -> Assessment {
    let message = seen
        .first
        .between("error: ", "")
        .unwrap_or_else(|| seen.first.shown());
    let fix = seen
        .continuation
        .iter()
        .filter(|line| line.message.trim_start().starts_with("fix: "))
        .find_map(|line| line.between("fix: ", ""));
    Assessment::new(
        message,
        fix.unwrap_or_else(|| "read `journalctl -b -u prejoin`".to_owned()),
    )
}
