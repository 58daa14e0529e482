//! A real etcd and API server on the test's own loopback, and a node that has kubelet's files for them.

use std::fs;

use serde_json::Value;

use crate::lab::*;

pub const NODE: &str = "i-0123456789abcdef0";
pub const TOKEN: &str = "node-token";
pub const ENVIRONMENT: &str = "/etc/eks/kubelet/environment";
const DIR: &str = "/run/lab/cluster";

const KUBECONFIG: &str = "
clusters: [{name: kubernetes, cluster: {certificate-authority: /run/lab/cluster/ca.crt, server: 'https://127.0.0.1:6443'}}]
current-context: kubelet
contexts: [{name: kubelet, context: {cluster: kubernetes, user: kubelet}}]
users:
  - name: kubelet
    user:
      exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: aws, args: [eks, get-token]}
";

pub struct Cluster {
    _etcd: Background,
    api_server: Option<Background>,
}

fn part(name: &str) -> std::process::Command {
    let mut part = command(&format!("{CHECKOUT}/tests/cluster"));
    part.args([name, DIR, "127.0.0.1"])
        .env("PATH", format!("{}:/usr/bin:/bin", programs()));
    part
}

pub fn programs() -> &'static str {
    option_env!("KUBERNETES_BIN").unwrap_or("/usr/local/bin")
}

/// As nodeadm-config leaves a node, with a stand-in for `aws`. No API server runs yet.
pub fn enter_with_credentials() {
    enter();
    run(&mut part("keys"), b"").exits(0);
    write(
        ENVIRONMENT,
        format!(
            "NODEADM_KUBELET_ARGS=--kubeconfig=/var/lib/kubelet/kubeconfig --hostname-override={NODE}"
        ),
    );
    write("/var/lib/kubelet/kubeconfig", KUBECONFIG);
    stand_in_for(
        "aws",
        &format!(r#"echo 'a warning' >&2; echo '{{"status": {{"token": "{TOKEN}"}}}}'"#),
    );
}

impl Cluster {
    pub fn start() -> Self {
        let mut cluster = Self {
            _etcd: Background::start(&mut part("etcd")),
            api_server: None,
        };
        cluster.start_api_server();
        cluster
    }

    pub fn start_api_server(&mut self) {
        self.api_server = Some(Background::start(&mut part("api-server")));
        wait_until("the API server is ready", || {
            std::thread::sleep(std::time::Duration::from_millis(300));
            try_kubectl("get --raw /readyz", "").code == Some(0)
        });
    }

    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }
}

fn try_kubectl(arguments: &str, stdin: &str) -> Run {
    let line = format!(
        "{}/kubectl --kubeconfig {DIR}/admin --cache-dir {DIR}/cache {arguments}",
        programs()
    );
    run(command("sh").args(["-c", &line]), stdin.as_bytes())
}

pub fn kubectl(arguments: &str) -> String {
    try_kubectl(arguments, "").exits(0).stdout
}

pub fn create(object: &str) {
    try_kubectl("create --validate=false -f -", object).exits(0);
}

/// A stand-in for kubelet's registration, with a label, a taint and a condition of someone else's.
pub fn register() {
    create(&format!(
        "---\n{{apiVersion: v1, kind: Node, metadata: {{name: {NODE}, labels: {{team: net}}}},
          spec: {{taints: [{{key: theirs, effect: NoSchedule}}]}},
          status: {{conditions: [{{type: NetworkingReady, status: 'True'}}]}}}}"
    ));
}

pub fn node() -> Value {
    serde_json::from_str(&kubectl(&format!("get node {NODE} -o json"))).unwrap()
}

/// The verb and the resource of each request that prejoin has made, from the API server's audit log.
pub fn requests() -> Vec<String> {
    let log = fs::read_to_string(format!("{DIR}/audit.log")).unwrap_or_default();
    let entries = log
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let own = entries.filter(|entry| {
        entry["userAgent"]
            .as_str()
            .is_some_and(|agent| agent.starts_with("prejoin/"))
    });
    own.map(|entry| {
        format!("{} {}", entry["verb"], entry["objectRef"]["resource"]).replace('"', "")
    })
    .collect()
}
