//! `publish` against a real API server, read back with `kubectl` and from the audit log.

use std::fs::{self, File};
use std::time::Duration;

use serde_json::{Value, json};

use crate::cluster::*;
use crate::daemon;
use crate::lab::*;

pub const PUBLISHED: &str =
    "repair: none\ninterfaces: [{match: {name: ens*}, xdp: native, mtu: 3498}]";
pub const LOG: &str = "/run/lab/publisher.log";
/// Several rounds of the publisher's loop, and its first retry.
const TIME_TO_MISBEHAVE: Duration = Duration::from_secs(4);

/// The label, and the condition's status and reason.
fn shown() -> Value {
    let node = node();
    let ours = node["status"]["conditions"]
        .as_array()
        .unwrap()
        .iter()
        .find(|each| each["type"] == "PrejoinReady");
    json!([
        node["metadata"]["labels"]["prejoin/ready"],
        ours.map(|ours| [&ours["status"], &ours["reason"]])
    ])
}

#[track_caller]
pub fn wait_until_shown(ready: bool, reason: &str) {
    let wanted = json!([
        ready.to_string(),
        [if ready { "True" } else { "False" }, reason]
    ]);
    wait_until(reason, || shown() == wanted);
}

/// As prejoin-publish.path does.
pub fn start_publisher() -> Background {
    wait_until("there is something to publish", || {
        fs::exists("/run/prejoin/publish.json").unwrap()
    });
    Background::start(prejoin_command("publish --follow -v").stderr(File::create(LOG).unwrap()))
}

#[track_caller]
pub fn assert_silent() {
    let before = requests();
    std::thread::sleep(TIME_TO_MISBEHAVE);
    assert_eq!(requests(), before);
}

#[test]
#[ignore = "needs Kubernetes, which tests/run installs"]
fn publishing_adds_to_a_node_and_takes_nothing_away() {
    enter_with_credentials();
    let mut cluster = Cluster::start();
    prejoin("publish")
        .exits(1)
        .says(&format!("the cluster has no Node {NODE}"));
    register();
    let before = node();
    prejoin("publish")
        .exits(0)
        .says("False, NoConfig")
        .says("nothing keeps the Node up to date");

    with_config("apply", PUBLISHED).exits(0);
    let published = prejoin("publish --json").exits(0).json();
    let hash = prejoin("status --json").json()["configHash"].take();
    let labels = json!({"team": "net", "prejoin/ready": "true", "prejoin/xdp": "native", "prejoin/config": hash, "prejoin/program": "none"});
    assert_eq!(
        (&published["result"], &node()["metadata"]["labels"]),
        (&json!("changed"), &labels)
    );
    assert_eq!(shown(), json!(["true", ["True", "Ready"]]));
    let sent = requests().len();
    assert_eq!(
        prejoin("publish --json").exits(0).json()["result"],
        "unchanged"
    );
    assert_eq!(requests()[sent..], ["get nodes"]);

    sh("ip link set ens5 mtu 9001");
    prejoin("publish").exits(0);
    assert_eq!(node()["metadata"]["labels"]["prejoin/xdp"], "none");
    let described = kubectl(&format!("describe node {NODE}"));
    assert!(
        described.contains("SettingDrifted: mtu on ens5 is 9001, not 3498"),
        "{described}"
    );
    let fleet = read(&format!("{CHECKOUT}/docs/cluster.md"))
        .split_once("\nkubectl get nodes")
        .unwrap()
        .1
        .to_owned();
    let table = kubectl(&format!("get nodes{}", fleet.split("```").next().unwrap()));
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(
        row,
        [
            NODE,
            "false",
            "none",
            hash.as_str().unwrap(),
            "SettingDrifted"
        ]
    );

    cluster.stop_api_server();
    prejoin("uninstall")
        .exits(0)
        .says("the Node keeps prejoin's labels")
        .says("kubectl label node NODE prejoin/ready-");
    cluster.start_api_server();
    prejoin("uninstall").exits(0);
    let after = node();
    for pointer in ["/metadata/labels", "/spec/taints", "/status/conditions"] {
        assert_eq!(
            after.pointer(pointer).unwrap(),
            before.pointer(pointer).unwrap()
        );
    }
    let sent = requests();
    prejoin("uninstall").exits(0);
    assert_eq!(requests(), sent);
}

#[test]
#[ignore = "needs Kubernetes, which tests/run installs"]
fn the_node_follows_the_report_and_an_unchanged_or_deleted_one_costs_no_request() {
    enter_with_credentials();
    let mut cluster = Cluster::start();
    with_config("apply", PUBLISHED).exits(0);
    let _daemon = daemon::start_as(&mut prejoin_command("daemon --interval 500ms"));
    let _publisher = start_publisher();
    wait_until("it waits for the Node", || {
        requests() == ["get nodes", "watch nodes"]
    });
    register();
    wait_until_shown(true, "Ready");
    wait_until("there is an Event", || {
        requests()[2..] == ["get nodes", "patch nodes", "create events"]
    });
    assert_silent();

    sh("ip link set ens5 mtu 9001");
    wait_until_shown(false, "SettingDrifted");
    cluster.stop_api_server();
    with_config("apply", PUBLISHED).exits(0);
    wait_until("it has tried", || {
        read(LOG).contains("cannot reach the API server")
    });
    cluster.start_api_server();
    wait_until_shown(true, "Ready");

    prejoin("revert").exits(0);
    wait_until_shown(false, "NoConfig");
    kubectl(&format!("delete node {NODE}"));
    with_config("apply", PUBLISHED).exits(0);
    wait_until("it waits for the Node", || {
        requests().last().unwrap() == "watch nodes"
    });
    assert_silent();
    sh("ip link set ens5 mtu 9001");
    wait_until("it has looked again", || {
        requests().last().unwrap() == "get nodes"
    });
    assert_silent();
    register();
    wait_until_shown(false, "SettingDrifted");

    // Deleted and registered anew while nothing changed here: only kubelet's start tells of it.
    kubectl(&format!("delete node {NODE}"));
    register();
    prejoin("kubelet-flags").exits(0);
    wait_until_shown(false, "SettingDrifted");

    with_config("apply", format!("publish: false\n{PUBLISHED}")).exits(0);
    wait_until("the Node is cleared", || shown() == json!([null, null]));
    assert_silent();
    assert!(!read(LOG).contains(TOKEN));
}

#[test]
#[ignore = "needs Kubernetes, which tests/run installs"]
fn kubelets_proxy_and_certificates_are_followed_and_a_refusal_is_named() {
    enter_with_credentials();
    let _cluster = Cluster::start();
    register();
    let proxy = "HTTPS_PROXY=http://127.0.0.1:1";
    under(proxy, "publish", "")
        .exits(1)
        .says("cannot reach the API server");
    under(&format!("{proxy} NO_PROXY=127.0.0.0/8"), "publish", "").exits(0);

    let kubeconfig = read("/var/lib/kubelet/kubeconfig");
    sh(
        "cd /run/lab/cluster; openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=other -keyout other.key -out other.crt",
    );
    write(
        "/var/lib/kubelet/kubeconfig",
        kubeconfig.replace("ca.crt", "other.crt"),
    );
    prejoin("publish").exits(1).says("invalid peer certificate");

    // As kubelet leaves it on Outposts: a certificate and its key in one file, and no token.
    sh(&format!(
        "cd /run/lab/cluster; openssl req -x509 -key other.key -subj /O=system:nodes/CN=system:node:{NODE} \
         -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:false | cat - other.key >/var/lib/kubelet/own.pem"
    ));
    let by_certificate =
        "client-certificate: own.pem\n      client-key: /var/lib/kubelet/own.pem\n      unused:";
    write(
        "/var/lib/kubelet/kubeconfig",
        kubeconfig.replace("exec:", by_certificate),
    );
    prejoin("publish").exits(0);
    write("/var/lib/kubelet/kubeconfig", kubeconfig);

    write(
        ENVIRONMENT,
        "NODEADM_KUBELET_ARGS=--hostname-override=Another",
    );
    prejoin("publish")
        .exits(1)
        .says("403 Forbidden")
        .says("another");
    stand_in_for("aws", r#"echo '{"status": {"token": "expired-token"}}'"#);
    let refused = prejoin("publish -v").exits(1).says("401 Unauthorized");
    assert!(!refused.stderr.contains("expired-token"));
}

#[test]
fn a_token_is_never_printed_whatever_goes_wrong() {
    const SECRET: &str =
        "k8s-aws-v1.aHR0cHM6Ly9zdHMudXMtd2VzdC0yLmFtYXpvbmF3cy5jb20vP0FjdGlvbj1HZXQ";
    let assert_fails_with = |cause: &str| {
        let failed = prejoin("publish -v").exits(1).says(cause);
        assert!(
            !(failed.stdout + &failed.stderr).contains(&SECRET[11..40]),
            "{cause}"
        );
    };
    enter_with_credentials();
    for (script, cause) in [
        (
            format!(r#"echo '{{"status": {{"token": "{SECRET}"}}}}'"#),
            "cannot reach the API server: Connection refused",
        ),
        (
            format!(r#"echo '{{"status": {{"token": "{SECRET}"'"#),
            "`aws` printed no token",
        ),
        (
            format!("echo {SECRET}; echo 'Unable to locate credentials' >&2; exit 253"),
            "Unable to locate credentials",
        ),
        (
            format!("echo 'cannot cache {SECRET}' >&2; exit 1"),
            "cannot cache",
        ),
        (
            format!(r#"printf '%s' '{{"status": {{"token": "{SECRET}\n"}}}}'"#),
            "`aws` printed no token",
        ),
    ] {
        stand_in_for("aws", &script);
        assert_fails_with(cause);
    }
    write(
        "/var/lib/kubelet/kubeconfig",
        format!("users: [{{name: a, user: {{token: {SECRET}}}\n  broken"),
    );
    assert_fails_with("not a valid kubeconfig");
    sh(&format!("rm {ENVIRONMENT}"));
    assert_fails_with("there is no /etc/eks/kubelet/environment");
}

#[test]
fn what_is_seen_halfway_through_an_apply_is_not_published() {
    enter();
    with_config("apply", PUBLISHED).exits(0);
    let _daemon = daemon::start();
    let handed_over = || {
        serde_json::from_str::<Value>(&read("/run/prejoin/publish.json")).unwrap()["publication"]
            .take()
    };
    let (before, lock) = (handed_over(), File::open("/run/prejoin/lock").unwrap());
    lock.lock().unwrap();
    sh("ip link set ens5 mtu 3400");
    daemon::wait_for_metric("prejoin_ready 0");
    std::thread::sleep(Duration::from_millis(500));
    assert_eq!(handed_over(), before);
    lock.unlock().unwrap();
    wait_until("the drift is handed over", || {
        handed_over()["readiness"]["reason"] == "SettingDrifted"
    });
}

#[test]
fn the_xdp_label_of_a_late_interface_outlasts_the_drift_of_another_setting() {
    enter();
    with_config(
        "apply",
        PUBLISHED.replace("mtu:", "txQueueLength: 50, mtu:"),
    )
    .exits(0);
    add_pair("ens6", "far6");
    sh("ip link set ens6 mtu 3498");
    let _daemon = daemon::start();
    let publication =
        serde_json::from_str::<Value>(&read("/run/prejoin/publish.json")).unwrap()["publication"]
            .take();
    assert_eq!(
        (&publication["readiness"]["reason"], &publication["xdp"]),
        (&json!("SettingDrifted"), &json!("native"))
    );
}
