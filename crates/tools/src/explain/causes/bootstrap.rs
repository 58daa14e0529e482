//! User scripts, and the bootstrap.sh by which AL2 and Ubuntu nodes join.

use super::cloud_init;
use crate::explain::boot::Boot;
use crate::explain::cause::{
    Assessment, Cause, Grade, NO_JOIN, Place, USUAL, error, found, warning,
};
use crate::explain::chain::Stage;
use crate::explain::entry::LogSource;
use prejoin_core::finding::Severity;

const SCRIPT: Cause = Cause {
    stage: Stage::Scripts,
    sources: &[LogSource::Script],
    ..USUAL
};

pub const REMOVED: Cause = Cause {
    rule: error("al2-bootstrap", NO_JOIN),
    signs: &[
        "bootstrap.sh has been removed",
        "/etc/eks/bootstrap.sh: No such file",
    ],
    cleared_by: &[],
    follows: &[Stage::Config],
    assess: |seen, boot| {
        let message = "a user script calls AL2's bootstrap.sh, which this AMI does not have";
        let fix = if boot.has_nodeadm() || seen.mentions("has been removed") {
            "replace the call with a NodeConfig part that names the cluster"
        } else {
            "launch an EKS-optimized AMI, since nothing shows that this is one; on AL2023, give it a NodeConfig instead"
        };
        let mut assessment = Assessment::new(message, fix);
        // A console shows that nodeadm-config failed, and not that it found no NodeConfig.
        if boot.has_failed(Stage::Config) {
            assessment.place = Place::At(Stage::Config);
        }
        let has_config = boot.is_done(Stage::Config)
            || boot.has_registered()
            || boot.saw(&cloud_init::CONTENT_TYPE);
        Some(assessment.graded_if(
            has_config,
            Grade::As(Severity::Warning, "its arguments have no effect"),
        ))
    },
    ..SCRIPT
};

pub const INSTANCE_TYPE: Cause = Cause {
    rule: error("bootstrap-instance-type", NO_JOIN),
    signs: &["No entry for ", "max-pods-calculator.sh: "],
    along_with: &["max-pods"],
    assess: |seen, boot| {
        // bootstrap.sh logs the missing entry also when its fallback works.
        let got_further = boot.saw(&KUBECTL) || boot.has_seen(Stage::Kubelet);
        let has_failed = seen.mentions("calculator.sh: ") || boot.has_failed(Stage::Scripts);
        if got_further || !has_failed {
            return None;
        }
        let name = seen
            .first
            .between("for type '", "'")
            .map_or_else(String::new, |name| format!(" {name}"));
        let message = format!(
            "bootstrap.sh failed: the instance type{name} is not in eni-max-pods.txt, and the fallback failed"
        );
        found(
            message,
            "use a newer AMI, or add the type to /etc/eks/eni-max-pods.txt",
        )
    },
    ..SCRIPT
};

pub const KUBECTL: Cause = Cause {
    rule: error("bootstrap-kubectl", NO_JOIN),
    signs: &["The connection to the server localhost:8080 was refused"],
    assess: |_, boot| {
        if !is_stopped_bootstrap(boot) {
            return None;
        }
        let message = "the bootstrap script stopped at a kubectl call made with no kubeconfig, before it started kubelet";
        let fix = "use an AMI whose bootstrap script fits this cluster and tool, or give that call --kubeconfig";
        Some(Assessment::new(message, fix).citing(boot.first_line(&FAILED)))
    },
    ..SCRIPT
};

pub const FAILED: Cause = Cause {
    rule: error("bootstrap-failed", NO_JOIN),
    signs: &["Exited with error on line", "[eks-bootstrap] ERROR"],
    is_symptom: true,
    follows: &[Stage::Scripts, Stage::Kubelet],
    assess: |seen, boot| {
        if boot.has_nodeadm() {
            return None;
        }
        let what = seen.first.between("ERROR: ", "").or_else(|| {
            Some(format!(
                "it stopped at line {}",
                seen.first.between("on line ", " ")?
            ))
        });
        let fix = "read the lines before it in /var/log/cloud-init-output.log, and that place in /etc/eks/bootstrap.sh";
        found(
            format!("bootstrap.sh failed: {}", what.unwrap_or_default()),
            fix,
        )
    },
    ..SCRIPT
};

pub const SCRIPT_FAILED: Cause = Cause {
    rule: warning(
        "user-script-failed",
        "the rest of that script did not run; that stops the join only if the script was to start it, as on AL2",
    ),
    signs: &[
        "Failed running /var/lib/cloud/",
        "Failed to run module scripts",
        "Running module scripts",
        "Boothooks script ",
        "Missing #! in script",
    ],
    cleared_by: &[],
    assess: |seen, boot| {
        let script = seen
            .first
            .between("/var/lib/cloud/", " ")
            .filter(|path| !path.ends_with(')'));
        let script = script.map_or_else(
            || "a user script".to_owned(),
            |path| format!("the user script /var/lib/cloud/{path}"),
        );
        let fix = if seen.mentions("Missing #!") {
            "start it with `#!/bin/bash`"
        } else {
            "read its output in /var/log/cloud-init-output.log"
        };
        let is_explained = boot.saw(&REMOVED)
            || boot.saw(&cloud_init::RUN_AS_SCRIPT)
            || !boot.has_registered()
                && [&INSTANCE_TYPE, &KUBECTL, &FAILED]
                    .iter()
                    .any(|cause| boot.assess(cause).is_some());
        Some(Assessment::new(format!("{script} failed"), fix).consequence_if(is_explained))
    },
    ..SCRIPT
};

fn is_stopped_bootstrap(boot: &Boot) -> bool {
    !boot.has_nodeadm() && boot.has_failed(Stage::Scripts) && !boot.has_seen(Stage::Kubelet)
}
