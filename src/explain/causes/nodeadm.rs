//! nodeadm's failures. It logs JSON in older releases and text in newer ones, with the same words in both.

use super::{Account, Boot, Cause, NO_JOIN, Sighting, Speaker, Stage, USUAL, bootstrap, error};

const NODEADM: Cause = Cause {
    speakers: &[Speaker::Nodeadm],
    cleared_by: &[Stage::Config, Stage::Run, Stage::Registered, Stage::Ready],
    ..USUAL
};
const LINT: &str = "`prejoin lint` on the user data gives the line";

pub const NOT_EXECUTABLE: Cause = Cause {
    rule: error("nodeadm-not-executable", NO_JOIN),
    speakers: &[Speaker::Systemd],
    signs: &["Failed to locate executable", "Failed to execute ", "Failed at step EXEC", "status=203/EXEC"],
    along_with: &["bin/nodeadm", "nodeadm-config.service"],
    account: |seen, boot| {
        let (why, fix) = if seen.mentions("No such file") {
            ("it is missing", "build the AMI with nodeadm in /usr/bin")
        } else if seen.mentions("Exec format") {
            ("it is built for another architecture", "launch an AMI for this instance's architecture")
        } else {
            let fix = "run `restorecon /usr/bin/nodeadm` when the AMI is built; `ausearch -m avc` shows a denial";
            ("most likely SELinux is enforcing and the file has the wrong label", fix)
        };
        Some(in_its_phase(
            Account::new(format!("systemd cannot execute /usr/bin/nodeadm (203/EXEC): {why}"), fix),
            boot,
        ))
    },
    ..NODEADM
};

pub const IMDS: Cause = Cause {
    rule: error("nodeadm-imds", NO_JOIN),
    signs: &["retrying request ec2imds/", "operation error ec2imds", "no EC2 IMDS role found"],
    account: |seen, boot| {
        let account = if seen.mentions("no EC2 IMDS role") {
            Account::new(
                "the metadata service has no credentials for nodeadm",
                "give the instance a profile with the node's role",
            )
        } else if seen.mentions("GetUserData") && seen.mentions("404") {
            Account::new(
                "the instance has no user data, so nodeadm has no NodeConfig",
                "give the launch template user data",
            )
        } else {
            let fix =
                "enable the metadata endpoint in the launch template, and keep proxies and firewalls off its address";
            Account::new("nodeadm gets no answer from the instance metadata service (IMDS)", fix)
        };
        is_more_than_a_retry(seen, boot).then(|| in_its_phase(account, boot))
    },
    ..NODEADM
};

pub const EC2: Cause = Cause {
    rule: error("nodeadm-ec2", "nodeadm waits for the node's DNS name for up to 10 minutes, and then fails"),
    signs: &[
        "retrying request EC2/",
        "operation error EC2: DescribeInstances",
        "exceeded max wait time for InstanceCondition",
    ],
    account: |seen, boot| {
        let account = if seen.mentions("UnauthorizedOperation") || seen.mentions("AuthFailure") {
            Account::new(
                "EC2 refuses nodeadm's DescribeInstances call",
                "attach AmazonEKSWorkerNodePolicy to the node's role",
            )
        } else {
            let verb = if seen.last.message.contains("retrying") { "is still retrying" } else { "gave up on" };
            let fix =
                "give the subnet a route or a VPC endpoint to EC2, or set a proxy under `spec.instance.environment`";
            Account::new(format!("nodeadm {verb} the EC2 API's DescribeInstances"), fix)
        };
        is_more_than_a_retry(seen, boot).then(|| in_its_phase(account, boot))
    },
    ..NODEADM
};

pub const CONFIG_REJECTED: Cause = Cause {
    rule: error("nodeadm-config-rejected", NO_JOIN),
    signs: &[
        "is missing in cluster configuration",
        "cluster ID must be provided",
        "could not find NodeConfig",
        "failed to decode",
        "failed to decompress user data",
        "failed to merge node configs",
        "failed to parse config file",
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
    account: |seen, boot| Some(in_its_phase(rejection(seen, boot), boot)),
    ..NODEADM
};

pub const FAILED: Cause = Cause {
    rule: error("nodeadm-failed", NO_JOIN),
    signs: &["Command failed"],
    along_with: &["fatal"],
    account: |seen, boot| {
        let fix = "read the lines before it in `journalctl -b -u nodeadm-config -u nodeadm-run`";
        Some(in_its_phase(Account::new(format!("nodeadm failed: {}", seen.first.error()), fix), boot))
    },
    ..NODEADM
};

pub const DEPENDENCY_FAILED: Cause = Cause {
    rule: error("dependency-failed", NO_JOIN),
    stage: Stage::Run,
    speakers: &[Speaker::Systemd],
    signs: &["Dependency failed for"],
    along_with: &["nodeadm-run", "Nodeadm Run"],
    cleared_by: &[Stage::Run, Stage::Registered],
    follows: &[Stage::Config, Stage::Gate],
    account: |_, _| {
        Some(Account::new(
            "nodeadm-run did not start, because a unit that it requires failed",
            "read `journalctl -b -u nodeadm-config`",
        ))
    },
};

fn rejection(seen: &Sighting, boot: &Boot) -> Account {
    const REQUIRED: [(&str, &str); 5] = [
        ("Name is missing", "name"),
        ("Apiserver endpoint is missing", "apiServerEndpoint"),
        ("Certificate authority is missing", "certificateAuthority"),
        ("CIDR is missing", "cidr"),
        ("cluster ID must be", "id"),
    ];
    // Newer releases give the cause in a warning, and then fail with these words alone.
    let error = if seen.last.message.contains("no config in chain") { &seen.first } else { &seen.last }.error();
    let is_absent = error.contains("could not find NodeConfig") || error.contains("unmarshal string into Go value");
    if let Some((_, key)) = REQUIRED.iter().find(|(words, _)| error.contains(words)) {
        let fix = format!("add it, or check the case and indentation of the keys; {LINT}");
        Account::new(format!("nodeadm rejected its config: spec.cluster.{key} is missing"), fix)
    } else if let Some(call) = boot.sighting(&bootstrap::REMOVED) {
        let message = "the user data is for AL2: it calls bootstrap.sh, and nodeadm finds no NodeConfig in it";
        Account::new(message, "replace the call with a NodeConfig part that names the cluster").citing([&call.first])
    } else if is_absent {
        Account::new(
            "nodeadm finds no NodeConfig in the user data",
            format!("add a part of type application/node.eks.aws; {LINT}"),
        )
    } else {
        Account::new(format!("nodeadm rejected its config: {error}"), format!("correct the user data; {LINT}"))
    }
}

/// One retry is common while the network comes up, and retries before another failure are not its cause.
fn is_more_than_a_retry(seen: &Sighting, boot: &Boot) -> bool {
    let went_on = [&CONFIG_REJECTED, &FAILED]
        .iter()
        .any(|cause| boot.sighting(cause).is_some_and(|later| later.last.is_after(&seen.last)));
    !seen.last.message.contains("retrying request")
        || !went_on && (seen.count > 1 || !seen.last.message.ends_with("attempt 2"))
}

fn in_its_phase(account: Account, boot: &Boot) -> Account {
    Account { stage: boot.is_done(Stage::Config).then_some(Stage::Run), ..account }
}
