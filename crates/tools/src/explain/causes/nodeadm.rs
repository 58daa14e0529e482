//! nodeadm's failures. It logs JSON in older releases and text in newer ones, with the same words in both.

use super::aws::IMDS_FIXES;
use super::bootstrap;
use crate::explain::boot::{Boot, Occurrences};
use crate::explain::cause::{
    Advice, Assessment, Cause, Grade, NO_JOIN, PATIENCE, Place, Table, USUAL, advise, choose,
    error, found, warning,
};
use crate::explain::chain::{Stage, State};
use crate::explain::entry::LogSource;
use prejoin_core::finding::Severity;
use prejoin_core::text::contains_any;

const NODEADM: Cause = Cause {
    sources: &[LogSource::Nodeadm],
    cleared_by: &[Stage::Config, Stage::Run, Stage::Registered, Stage::Ready],
    ..USUAL
};
const LINT: &str = "`prejoin lint` on the user data gives the line";
/// nodeadm has then had all its answers from IMDS and EC2.
const HAS_DETAILS: &str = "Instance details populated";
const CONTAINERD_IS_SLOW: &str = "server is not initialized yet";
/// Only nodeadm-run reads /etc/eks/nodeadm.d, and only its errors name a file.
const BAD_FILE: &str = "failed to parse config file ";
const PERMISSION: &str =
    "give the node's role the permission ec2:DescribeInstances, as AmazonEKSWorkerNodePolicy does";
const ROUTE: &str = "give the subnet a route or a VPC endpoint to EC2, or set a proxy under `spec.instance.environment`";

const NOT_EXECUTED: Advice = &[
    (
        &["No such file"],
        ("it is missing", "build the AMI with nodeadm in /usr/bin"),
    ),
    (
        &["Exec format"],
        (
            "it is built for another architecture",
            "launch an AMI for this instance's architecture",
        ),
    ),
    (
        &[""],
        (
            "most likely SELinux is enforcing and the file has the wrong label",
            "run `restorecon /usr/bin/nodeadm` when the AMI is built; `ausearch -m avc` shows a denial",
        ),
    ),
];

pub const NOT_EXECUTABLE: Cause = Cause {
    rule: error("nodeadm-not-executable", NO_JOIN),
    sources: &[LogSource::Systemd],
    signs: &[
        "Failed to locate executable",
        "Failed to execute ",
        "Failed at step EXEC",
        "status=203/EXEC",
    ],
    along_with: &["bin/nodeadm", "nodeadm-config.service"],
    assess: |seen, boot| {
        let (why, fix) = choose(NOT_EXECUTED, &seen.text())?;
        let message = format!("systemd cannot execute /usr/bin/nodeadm (203/EXEC): {why}");
        Some(in_its_phase(Assessment::new(message, fix), seen, boot))
    },
    ..NODEADM
};

pub const HELPER_FAILED: Cause = Cause {
    rule: warning(
        "nodeadm-helper-failed",
        "an interface may be left without its address; the join does not wait for it",
    ),
    sources: &[LogSource::NodeadmHelper],
    signs: &["Command failed"],
    cleared_by: &[],
    assess: |seen, _| {
        let message = format!(
            "a network helper of nodeadm's failed: {}",
            seen.last.error()
        );
        let fix = "read `journalctl -b -u nodeadm-boot-hook -u 'udev-net-manager@*'`, and `networkctl list`";
        let assessment = Assessment::new(message, fix);
        // An interface that is detached at once is gone before the helper looks at it.
        Some(assessment.graded_if(seen.last.has("/sys/class/net/"), Grade::Harmless))
    },
    ..NODEADM
};

pub const IMDS: Cause = Cause {
    rule: error("nodeadm-imds", NO_JOIN),
    signs: &[
        "retrying request ec2imds/",
        "operation error ec2imds",
        "no EC2 IMDS role found",
        "request to EC2 IMDS failed",
    ],
    // nodeadm goes on to the details once it has the user data.
    ended_by: &["Fetching instance details", HAS_DETAILS],
    assess: |seen, boot| {
        if !is_more_than_a_retry(seen, boot) {
            return None;
        }
        // The SDK's own line does not say what was asked for. In the midst of the call to EC2, it is the credentials.
        let lacks_credentials = seen.last.has("StatusCode: 404") && boot.saw(&EC2);
        let assessment = if seen.mentions("no EC2 IMDS role") || lacks_credentials {
            Assessment::new(
                "the instance metadata service (IMDS) has no credentials for nodeadm",
                "give the instance a profile with the node's role; if it has one, the credentials came late, and a \
                 newer AMI waits for them",
            )
        } else if seen.mentions("GetUserData") && seen.mentions("404") {
            Assessment::new(
                "the instance has no user data, so nodeadm has no NodeConfig",
                "give the launch template user data",
            )
        } else if seen.last.has("StatusCode: 404") {
            let fix = "check that the instance has user data, and a profile with the node's role";
            Assessment::new(
                "the instance metadata service (IMDS) lacks what nodeadm asked for (404)",
                fix,
            )
        } else {
            Assessment::new(
                "nodeadm gets no answer from the instance metadata service (IMDS)",
                choose(IMDS_FIXES, &seen.text())?,
            )
        };
        Some(in_its_phase(assessment, seen, boot))
    },
    ..NODEADM
};

pub const EC2: Cause = Cause {
    rule: error(
        "nodeadm-ec2",
        "nodeadm waits for the node's DNS name for up to 10 minutes, and then fails",
    ),
    signs: &[
        "retrying request EC2/",
        "attempting waiter request",
        "operation error EC2: DescribeInstances",
        "api error UnauthorizedOperation",
        "api error AuthFailure",
        "api error RequestLimitExceeded",
        "exceeded max wait time for Instance",
        "request cancelled while waiting",
    ],
    ended_by: &[HAS_DETAILS],
    assess: |seen, boot| {
        if !is_more_than_a_retry(seen, boot) {
            return None;
        }
        Some(in_its_phase(ec2_fault(seen, boot), seen, boot))
    },
    ..NODEADM
};

pub const CONFIG_REJECTED: Cause = Cause {
    rule: error("nodeadm-config-rejected", NO_JOIN),
    signs: &[
        "Name is missing",
        "endpoint is missing",
        "authority is missing",
        "CIDR is missing",
        "cluster ID must be provided",
        "could not find NodeConfig",
        "failed to decode",
        "failed to decompress user data",
        "failed to merge node configs",
        BAD_FILE,
        "no config in chain",
        "couldn't get version/kind",
        "cannot unmarshal",
        "illegal base64 data",
        "is not a valid IP Address",
        "is registered for version",
        "' is missing in '",
        "malformed MIME header",
        "mime: ",
        "multipart: ",
        "toml: ",
        "yaml: ",
    ],
    along_with: &["Command failed", "Encountered error in config provider"],
    assess: |seen, boot| Some(in_its_phase(rejection(seen, boot), seen, boot)),
    ..NODEADM
};

const FAILURES: Advice = &[
    // Only the wait for EC2 has these words.
    (
        &["expected err to be"],
        (
            "nodeadm's DescribeInstances call did not reach the EC2 API",
            "check the subnet's route to the EC2 API, and that the instance has a profile with the node's role",
        ),
    ),
    (
        &[CONTAINERD_IS_SLOW],
        (
            "nodeadm-run called containerd before that had finished starting (server is not initialized yet)",
            "use a newer AMI, and see what slows containerd with `journalctl -b -u containerd`",
        ),
    ),
];

pub const FAILED: Cause = Cause {
    rule: error("nodeadm-failed", NO_JOIN),
    signs: &["Command failed"],
    along_with: &["fatal"],
    assess: |seen, boot| {
        let error = seen.last.error();
        let fix = "explain does not know this error: read the lines before it in `journalctl -b -u nodeadm-config -u nodeadm-run`";
        let assessment = advise(FAILURES, &error)
            .unwrap_or(Assessment::new(format!("nodeadm failed: {error}"), fix));
        let is_explained = [&IMDS, &EC2]
            .iter()
            .filter_map(|cause| boot.occurrences_of(cause))
            .any(|earlier| seen.last.is_cut() && is_more_than_a_retry(earlier, boot));
        Some(in_its_phase(assessment, seen, boot).consequence_if(is_explained))
    },
    ..NODEADM
};

pub const DEPENDENCY_FAILED: Cause = Cause {
    rule: error("dependency-failed", NO_JOIN),
    stage: Stage::Run,
    sources: &[LogSource::Systemd],
    signs: &["Dependency failed for"],
    along_with: &["nodeadm-run", "Nodeadm Run"],
    cleared_by: &[Stage::Run, Stage::Registered],
    follows: &[Stage::Config, Stage::Gate],
    assess: |_, _| {
        found(
            "nodeadm-run did not start, because a unit that it requires failed",
            "read `journalctl -b -u nodeadm-config`",
        )
    },
    ..USUAL
};

const EC2_CODES: Table<&str> = &[
    (&["UnauthorizedOperation"], PERMISSION),
    (
        &["AuthFailure"],
        "EC2 does not accept the credentials: check the node's clock, and its instance profile",
    ),
    (
        &["RequestLimitExceeded"],
        "EC2 throttles the account: launch fewer nodes at once, or ask for a higher limit",
    ),
];

fn ec2_fault(seen: &Occurrences, boot: &Boot) -> Assessment {
    // nodeadm swallows EC2's refusals and asks again, so only the line before names them. No answer is fatal.
    let is_waiting = contains_any(
        &seen.last.message,
        &["waiter", "max wait time", "while waiting"],
    );
    let before = seen.previous.as_ref().filter(|_| is_waiting);
    if let Some(code) = before.unwrap_or(&seen.last).between("api error ", ":") {
        let fix =
            choose(EC2_CODES, &code).unwrap_or("look that code up in the EC2 API's list of errors");
        Assessment::new(
            format!("EC2 refuses nodeadm's DescribeInstances call: {code}"),
            fix,
        )
        .citing(before)
    } else if before.is_some_and(|line| line.has("retrying request")) {
        // The SDK does not retry a call that lacks the permission.
        let fix = format!("{ROUTE}; if it has one, check whether EC2 throttles the account");
        Assessment::new(
            "nodeadm's DescribeInstances calls to EC2 keep failing, and the logs do not say how",
            fix,
        )
    } else if is_waiting {
        Assessment::new(
            "EC2 answers nodeadm's DescribeInstances call, but never with the node's private DNS name",
            format!("{PERMISSION}; if it has that, turn on DNS hostnames in the VPC"),
        )
    } else if seen.last.has("x509: ") {
        let fix = "check the node's clock; if a proxy intercepts TLS, add its authority to the AMI, or put EC2 in NO_PROXY";
        Assessment::new(
            "nodeadm does not trust the certificate that it gets for the EC2 API",
            fix,
        )
    } else {
        let is_retrying =
            seen.last.has("retrying") && !boot.has_failed(Stage::Config) && !boot.saw(&FAILED);
        let verb = if is_retrying {
            "is still retrying"
        } else {
            "gave up on"
        };
        Assessment::new(
            format!("nodeadm {verb} the EC2 API's DescribeInstances, which does not answer"),
            ROUTE,
        )
    }
}

fn rejection(seen: &Occurrences, boot: &Boot) -> Assessment {
    const REQUIRED: Table<&str> = &[
        (&["Name is missing"], "name"),
        (&["endpoint is missing"], "apiServerEndpoint"),
        (&["authority is missing"], "certificateAuthority"),
        (&["CIDR is missing"], "cidr"),
        (&["cluster ID must be"], "id"),
    ];
    // Newer releases give the cause in a warning, and then fail with these words alone.
    let error = if seen.last.has("no config in chain") {
        &seen.first
    } else {
        &seen.last
    }
    .error();
    let is_absent = error.contains("could not find NodeConfig")
        || error.contains("unmarshal string into Go value");
    if let Some(file) = seen.last.between(BAD_FILE, ":") {
        Assessment::new(
            format!("nodeadm rejected a file in /etc/eks/nodeadm.d: {error}"),
            format!(
                "correct or remove /etc/eks/nodeadm.d/{file}, where it is written: every YAML or JSON file there must be a NodeConfig"
            ),
        )
    } else if let Some(key) = choose(REQUIRED, &error) {
        let fix = format!("add it, or check the case and indentation of the keys; {LINT}");
        Assessment::new(
            format!("nodeadm rejected its config: spec.cluster.{key} is missing"),
            fix,
        )
    } else if let Some(call) = boot.first_line(&bootstrap::REMOVED) {
        let message = "the user data is for AL2: it calls bootstrap.sh, and nodeadm finds no NodeConfig in it";
        Assessment::new(
            message,
            "replace the call with a NodeConfig part that names the cluster",
        )
        .citing([call])
    } else if boot.is_done(Stage::Config) {
        Assessment::new(
            format!("nodeadm rejected a config that it had accepted at first: {error}"),
            "correct what has been added since, in /etc/eks/nodeadm.d or in a script's own call of nodeadm",
        )
    } else if is_absent {
        Assessment::new(
            "nodeadm finds no NodeConfig in the user data",
            format!("add a part of type application/node.eks.aws; {LINT}"),
        )
    } else {
        Assessment::new(
            format!("nodeadm rejected its config: {error}"),
            format!("correct the user data, or a file that it puts in /etc/eks/nodeadm.d; {LINT}"),
        )
    }
}

/// One retry is common while the network comes up, and retries before another failure are not its cause.
fn is_more_than_a_retry(seen: &Occurrences, boot: &Boot) -> bool {
    let last = &seen.last;
    if !last.has(" DEBUG ") {
        return true;
    }
    // A fatal line that the pager cut names no failure of its own.
    let fatal = boot
        .occurrences_of(&FAILED)
        .map(|fatal| &fatal.last)
        .filter(|fatal| fatal.is_after(last));
    let went_on = [&CONFIG_REJECTED, &IMDS, &EC2]
        .iter()
        .any(|cause| boot.saw_after(cause, last))
        || fatal.is_some_and(|fatal| !fatal.is_cut());
    let has_failed =
        fatal.is_some() || boot.has_failed(Stage::Config) || boot.has_failed(Stage::Run);
    let is_lasting = if last.has("waiter request") {
        // Every boot makes a first attempt.
        seen.count > 1 && (has_failed || seen.lasted() >= PATIENCE)
    } else if last.has("retrying request") {
        let is_first = last.message.ends_with("attempt 2")
            && (seen.count == 1 || seen.first.has("waiter") && seen.count == 2);
        has_failed && fatal.is_some() || !is_first
    } else {
        // A healthy boot also asks IMDS for things that are not there.
        has_failed || last.has("api error") || !last.has("StatusCode: 404")
    };
    !went_on && is_lasting
}

/// nodeadm-config is the first to read the user data and to call IMDS and EC2. Any other error may be either unit's.
fn phase(seen: &Occurrences, boot: &Boot) -> Place {
    let config = boot.state(Stage::Config);
    let has_run = matches!(boot.state(Stage::Run), State::Running | State::Failed);
    let is_of_run = contains_any(
        &seen.last.message,
        &[BAD_FILE, CONTAINERD_IS_SLOW, "nodeadm-run."],
    ) || seen.last.file.ends_with("nodeadm-run.log");
    let is_of_config = config != State::NotSeen
        || boot.state(Stage::Run) == State::Skipped
        || seen.last.file.ends_with("nodeadm-config.log")
        || seen.last.has("expected err to be")
        || boot
            .occurrences_of(&FAILED)
            .is_none_or(|fatal| fatal.last.order != seen.last.order);
    if config != State::Failed && (config == State::Done || has_run || is_of_run) {
        Place::At(Stage::Run)
    } else if is_of_config {
        Place::Usual
    } else {
        Place::NotShown
    }
}

fn in_its_phase(assessment: Assessment, seen: &Occurrences, boot: &Boot) -> Assessment {
    let assessment = assessment.at(phase(seen, boot));
    let after_the_join = Grade::As(
        Severity::Warning,
        "the node had joined before this, and stays in the cluster",
    );
    assessment.graded_if(boot.has_registered(), after_the_join)
}
