//! For each rule, a log that fires it and a near miss that does not.

use super::*;

pub const IDLE: &str = "chronyd: Selected source";
const SCRIPTS_START: &str =
    "systemd: Starting cloud-final.service - Execute cloud user/final scripts...";
const SCRIPT_FAILED: &str =
    "cloud-init: cc_scripts_user.py[WARNING]: Failed to run module scripts-user (scripts in /a)";
const CONFIG_START: &str = "systemd: Starting nodeadm-config.service - EKS Nodeadm Config...";
const RETRY_EC2: &str =
    "nodeadm: SDK 2026/03/03 09:00:37 DEBUG retrying request EC2/DescribeInstances, attempt 2";
const RETRY_IMDS: &str =
    "nodeadm: SDK 2026/03/03 09:00:37 DEBUG retrying request ec2imds/GetMetadata, attempt 2";
const NO_ENTRY: &str =
    "cloud-init: [eks-bootstrap] INFO: No entry for type 'm9.large' in /etc/eks/eni-max-pods.txt.";
const NO_KUBECONFIG: &str =
    "cloud-init: The connection to the server localhost:8080 was refused - did you specify";
pub const NO_CNI: &str =
    r#"kubelet: "Container runtime network not ready" reason:NetworkPluginNotReady"#;
const HELD: &str = "sh: prejoin: the join is held. See: journalctl -u prejoin.";
const NO_IMAGE: &str =
    r#"kubelet: err="failed to get sandbox image \"localhost/kubernetes/pause\": not found""#;
const NO_ROUTE: &str = r#"kubelet: "Unable to register node with API server" err="dial tcp 192.0.2.1:443: i/o timeout""#;
pub const NO_PULL: &str =
    r#"kubelet: err="failed to get sandbox image \"example.com/pause:3\": i/o timeout""#;
const NO_PROXY: &str =
    r#"kubelet: "Unable to register node with API server" err="proxyconnect tcp: EOF""#;
pub const KUBELET_START: &str = "systemd: Started kubelet.service - Kubernetes Kubelet.";
pub const KUBELET_EXIT: &str = "systemd: kubelet.service: Failed with result 'exit-code'.";
const BOOTHOOKS_START: &str = "systemd: Starting cloud-init.service - Cloud-init: Network Stage...";
const CYCLE: &str = "systemd: a.service: Found ordering cycle on cloud-final.service/start";
const OTHER_DROPPED: &str = "systemd: cloud-final.service: Job a.service/start deleted to break ordering cycle starting with cloud-final.service/start";
const NO_NODE_CONFIG: &str = r#"nodeadm: warn configprovider/chain.go:30 Encountered error in config provider {"error": "could not find NodeConfig within UserData"}"#;
const WAITER: &str =
    "nodeadm: SDK 2026/03/03 09:00:37 DEBUG attempting waiter request, attempt count: 2";
const NOT_IN_IMDS: &str = "nodeadm: SDK 2026/03/03 09:00:37 DEBUG request failed with unretryable error http response error StatusCode: 404, request to EC2 IMDS failed";
const HELPER: &str = r#"nodeadm-internal: fatal cli/main.go:35 Command failed {"error": "context deadline exceeded"}"#;
const NO_CRI: &str = r#"containerd: level=warning msg="failed to load plugin" error="invalid plugin config: no runtime" id=io.containerd.cri.v1.runtime"#;
const NO_TOML: &str = "containerd: containerd: failed to load TOML: /etc/containerd/config.toml: (3, 1): duplicated tables";
const DELETED: &str = r#"kubelet: "Error updating node status, will retry" err="error getting node \"a\": nodes \"a\" not found""#;
pub const NO_SANDBOX: &str = r#"kubelet: "RunPodSandbox from runtime service failed" err="rpc error: code = Unknown desc = no runtime for \"a\" is configured""#;
pub const NO_CNI_IMAGE: &str = r#"kubelet: "Error syncing pod, skipping" err="failed to \"StartContainer\" for \"a\" with ImagePullBackOff: b" pod="kube-system/aws-node-q7r2k""#;
const CNI_CRASH: &str = r#"kubelet: "Error syncing pod, skipping" err="failed to \"StartContainer\" for \"aws-node\" with CrashLoopBackOff: b" pod="kube-system/aws-node-q7r2k""#;
const CHANGES: &str = "prejoin: Set and read back:";
const LOWERED: &str = "prejoin:   ens5  mtu      9001    ->  3498";
const ATTACHED: &str = "prejoin:   ens5  program  absent  ->  lb@f7751178b8ca";
const TOLD: &str = "prejoin: told aws-node MTU 3498";
const MTU_REFUSED: &str = "prejoin: warning: aws-node is being refused MTU 9001 on ens5, which runs an XDP program at 3498";
const MTU_NOT_SET: &str =
    "ipamd: setupHostNetwork: failed to set primary interface MTU to 9001: invalid argument";
const NO_RUNTIME: &str =
    r#"kubelet: "Skipping pod synchronization" err="container runtime is down""#;
pub const KUBELET_STOP: &str = "systemd: Stopped kubelet.service - Kubernetes Kubelet.";
pub const LOST_READY: &str = r#"kubelet: "Node became not ready" node="a" condition={"type":"Ready","status":"False","message":"node is shutting down"}"#;
pub const NO_STATUS: &str =
    r#"kubelet: "Unable to update node status" err="update node status exceeds retry count""#;
const XDP_REFUSED: &str = "kernel: ena 0000:00:06.0 ens6: Failed to set xdp program, the current MTU (9001) is larger than the maximum allowed MTU (3498) while xdp is on";

const IMDS_DISABLED: &str =
    "cloud-init: DataSourceEc2.py[WARNING]: IMDS's HTTP endpoint is probably disabled";
const IMDS_TRY: &str = "cloud-init: url_helper.py[WARNING]: Calling 'http://[fd00:ec2::254]/latest/api/token' failed [3/120s]: Network is unreachable";
const NOT_A_SCRIPT: &str =
    "cloud-init: Unhandled non-multipart (text/x-not-multipart) userdata: 'b'# Nodes'...'";
const NO_CERTIFICATE: &str = "kubelet: http: TLS handshake error from 192.0.2.1:4: no serving certificate available for the kubelet";
const IPAMD_CALLS: &str = r#"{"level":"info","ts":"2026-03-03T09:01:08.000Z","caller":"a/main.go:1","msg":"Testing communication with server"}"#;
pub const OOM: &str =
    "kernel: Out of memory: Killed process 5120 (java) total-vm:9kB, anon-rss:8kB";
pub const NEW_FAULT: &str = r#"kubelet: E0303 a.go:1] "Cannot go on" err="a new fault""#;
pub const IPAMD_NO_API: &str = r#"{"level":"error","ts":"2026-03-03T09:01:08.000Z","caller":"wait/loop.go:53","msg":"Unable to reach API Server, dial tcp 192.0.2.1:443"}"#;

/// The rule, words of its message or fix, a log that fires it, and a near miss.
type Example = (
    &'static str,
    &'static str,
    &'static [&'static str],
    &'static [&'static str],
);

#[rustfmt::skip]
pub const EXAMPLES: &[Example] = &[
    ("ordering-cycle", "dropped nodeadm-run.service",
        &["systemd: multi-user.target: Job nodeadm-run.service/start deleted to break ordering cycle starting with multi-user.target/start"],
        &["systemd: a.target: Job b.service/start deleted to break ordering cycle starting with a.target/start"]),
    ("ordering-cycle", "dropped EKS Nodeadm Run",
        &[CYCLE, "systemd: Ordering cycle found, skipping EKS Nodeadm Run", OTHER_DROPPED], &[CYCLE, OTHER_DROPPED]),
    ("ordering-cycle-survived", "cycle", &[CYCLE, OTHER_DROPPED], &["systemd: a.service: Found ordering cycle on b.service/start"]),
    ("nodeadm-not-executable", "it is missing",
        &["(nodeadm): nodeadm-config.service: Failed at step EXEC spawning /usr/bin/nodeadm: No such file or directory"],
        &["(a): a.service: Failed at step EXEC spawning /usr/bin/a: Permission denied"]),
    ("nodeadm-imds", "metadata service", &[RETRY_IMDS, RETRY_IMDS], &[RETRY_IMDS, RETRY_IMDS, CONFIG_DONE]),
    ("nodeadm-imds", "no answer", &["nodeadm: info init/init.go:176 Fetching instance details..", RETRY_IMDS, RETRY_IMDS],
        &[RETRY_IMDS, RETRY_IMDS, "nodeadm: info init/init.go:190 Instance details populated"]),
    ("nodeadm-imds", "no user data",
        &[r#"nodeadm: fatal cli/main.go:35 Command failed {"error": "operation error ec2imds: GetUserData, http response error StatusCode: 404"}"#],
        &[RETRY_IMDS]),
    ("nodeadm-ec2", "still retrying", &[CONFIG_START, RETRY_EC2, RETRY_EC2], &[CONFIG_START, RETRY_EC2]),
    ("nodeadm-ec2", "AmazonEKSWorkerNodePolicy",
        &["nodeadm: SDK 2026/03/03 09:00:37 DEBUG request failed with unretryable error https response error StatusCode: 403, api error UnauthorizedOperation"],
        &[RETRY_EC2, RETRY_EC2, r#"nodeadm: info init/init.go:156 done! {"duration": "61s"}"#]),
    ("nodeadm-config-rejected", "finds no NodeConfig",
        &[RETRY_IMDS, RETRY_IMDS, NO_NODE_CONFIG, r#"nodeadm: fatal cli/main.go:35 Command failed {"error": "no config in chain"}"#],
        &[NO_NODE_CONFIG, CONFIG_DONE]),
    ("nodeadm-config-rejected", "config: yaml: line 5: could not find expected ':'",
        &[r#"nodeadm: {"level":"fatal","msg":"Command failed","error":"yaml: line 5: could not find expected ':'","stacktrace":"main.main"}"#],
        &[r#"nodeadm: warn configprovider/chain.go:30 Encountered error in config provider {"error": "no config found in directory"}"#]),
    ("nodeadm-failed", "exit status 1",
        &[CONFIG_DONE, r#"nodeadm: fatal cli/main.go:35 Command failed {"error": "exit status 1"}"#],
        &["sudo: COMMAND=/bin/grep fatal Command failed"]),
    ("dependency-failed", "nodeadm-run", &["systemd: Dependency failed for EKS Nodeadm Run."], &["systemd: Dependency failed for Swap."]),
    ("al2-bootstrap", "bootstrap.sh",
        &["cloud-init: !!!!!!!!!! ERROR: bootstrap.sh has been removed from AL2023-based EKS AMIs."],
        &["cloud-init: + echo bootstrap.sh has been removed"]),
    ("al2-bootstrap", "NodeConfig part",
        &["systemd: Failed to start EKS Nodeadm Config.", "cloud-init: ERROR: bootstrap.sh has been removed from AL2023-based EKS AMIs."], &[IDLE]),
    ("al2-bootstrap", "EKS-optimized", &["cloud-init: part-001: line 2: /etc/eks/bootstrap.sh: No such file or directory"],
        &[CONFIG_DONE, "cloud-init: part-001: line 2: /etc/eks/bootstrap.sh: No such file or directory"]),
    ("identity-refused", "access entry",
        &["kubelet: failed to list *v1.Service: Unauthorized"], &["kubelet: failed to list *v1.Service: Unauthorized", REGISTERED]),
    ("cni-ipamd-failed", "never answered", &[IPAMD_CALLS, IPAMD_CALLS, IPAMD_CALLS], &[IPAMD_CALLS]),
    ("unit-failed", "nodeadm-config failed", &["systemd: FAILED Failed to start EKS Nodeadm Config."], &["systemd: FAILED Failed to start Swap."]),
    ("bootstrap-instance-type", "m9.large", &[NO_ENTRY, SCRIPT_FAILED], &[NO_ENTRY]),
    ("bootstrap-kubectl", "kubeconfig", &[NO_ENTRY, NO_KUBECONFIG, SCRIPT_FAILED], &[CONFIG_DONE, NO_KUBECONFIG, SCRIPT_FAILED]),
    ("bootstrap-failed", "Exhausted retries",
        &["user-data: [eks-bootstrap] ERROR: Exhausted retries while describing cluster!", SCRIPT_FAILED],
        &["cloud-init: Exited with error on line 3", REGISTERED]),
    ("user-script-failed", "part-002",
        &[CONFIG_DONE, "cloud-init: util.py[WARNING]: Failed running /var/lib/cloud/instance/scripts/part-002 [1]", REGISTERED],
        &["cloud-init: Failed running a test"]),
    ("prejoin-held", "ens5 is slow: lower it; to join",
        &["prejoin: error: ens5 is slow", "prejoin:   at: a", "prejoin:   fix: ens5 is slow: lower it", HELD, "systemd: Failed to start EKS Nodeadm Run."],
        &[HELD, "systemd: Finished nodeadm-run.service - EKS Nodeadm Run."]),
    ("prejoin-held", "wrong checksum",
        &["cloud-init: prejoin: error: the download has the wrong checksum", "cloud-init: prejoin:   fix: give the sum",
            "sh: prejoin: the join is held: prejoin is not installed", "systemd: Failed to start EKS Nodeadm Run."],
        &["cloud-init: prejoin: error: the download has the wrong checksum", REGISTERED]),
    ("prejoin-diagnosis", "kubelet cannot",
        &["prejoin: error: the node is not healthy: kubelet cannot reach the API server"],
        &["prejoin: error: the node is not healthy: kubelet cannot reach the API server", REGISTERED]),
    ("prejoin-diagnosis", "name is missing",
        &["systemd: Failed to start EKS Nodeadm Config.", "systemd: Dependency failed for EKS Nodeadm Run.", "prejoin: error: nodeadm-config failed: name is missing"],
        &["cloud-init: nodeadm-config failed: no"]),
    ("prejoin-error", "hook a failed", &["prejoin: error: hook a failed", REGISTERED], &["a: error: hook a failed"]),
    ("prejoin-error", "wrong checksum", &["cloud-init: prejoin: error: the download has the wrong checksum", REGISTERED],
        &["cloud-init: prejoin: error: the download has the wrong checksum", "systemd: Finished prejoin.service - Prepare network interfaces before the node joins."]),
    ("kubelet-environment", "/etc/eks/kubelet/environment",
        &[CONFIG_DONE, "systemd: kubelet.service: Failed with result 'resources'."],
        &["systemd: a.service: Failed with result 'resources'."]),
    ("kubelet-label", "malformed",
        &[r#"kubelet: "command failed" err="failed to validate kubelet flags: invalid node labels: 'a b' - a valid label""#],
        &[r#"kubelet: FLAG: --node-labels="a=b""#]),
    ("kubelet-flag", "--network-plugin",
        &[r#"kubelet: "command failed" err="failed to parse kubelet flag: unknown flag: --network-plugin""#],
        &["cloud-init: unknown flag: --a"]),
    ("kubelet-flag", "--a", &["kubelet: F0303 server.go:156] unknown flag: --a"],
        &[READY, r#"kubelet: "Probe failed" output=<"#, "kubelet: \t\"command failed\" unknown flag: --a", "containerd: command failed: unknown flag: --a"]),
    ("kubelet-flag", "unknown command", &[r#"kubelet: "command failed" err="unknown command a""#],
        &[READY, r#"kubelet: "ExecSync failed" err="command failed: unknown flag: --a""#]),
    ("kubelet-down", "has failed", &[REGISTERED, READY, KUBELET_EXIT], &[REGISTERED, READY, KUBELET_EXIT, KUBELET_START]),
    ("kubelet-down", "keeps failing",
        &[READY, KUBELET_EXIT, KUBELET_EXIT, KUBELET_EXIT, KUBELET_START], &[KUBELET_EXIT, KUBELET_EXIT, KUBELET_EXIT, REGISTERED]),
    ("kubelet-stopped", "systemctl start kubelet",
        &[REGISTERED, READY, KUBELET_STOP, IDLE, IDLE], &[REGISTERED, READY, KUBELET_STOP, KUBELET_START, IDLE, IDLE]),
    ("node-lost-ready", "node is shutting down", &[READY, LOST_READY], &[READY, LOST_READY, READY]),
    ("node-status-failed", "deleted", &[READY, NO_STATUS, NO_STATUS, NO_STATUS], &[READY, NO_STATUS, NO_STATUS, NO_STATUS, IDLE, IDLE, IDLE]),
    ("lines-cut", "--no-pager", &[r#"kubelet: E0303 "Container run>"#], &[r#"kubelet: "Probe failed" output=<"#, "kubelet:  >"]),
    ("kubelet-kernel-settings", "vm.overcommit_memory=1, kernel.panic=10",
        &[REGISTERED, r#"kubelet: "Failed to start ContainerManager" err="[invalid kernel flag: vm/overcommit_memory, expected value: 1, actual value: 0, invalid kernel flag: kernel/panic, expected value: 10, actual value: 0]""#],
        &["kubelet: invalid kernel flag: kernel/panic, expected value: 10, actual value: 0", READY]),
    ("kubelet-failed", "exits: swap is on",
        &[r#"kubelet: "command failed" err=<"#, "kubelet: \tswap is on", "kubelet:  >"],
        &[r#"kubelet: "command failed" err="failed to run Kubelet: no runtime yet""#, REGISTERED]),
    ("api-untrusted", "certificate",
        &[r#"kubelet: "Unable to register node with API server" err="tls: x509: certificate signed by unknown authority""#],
        &["containerd: failed to pull image: x509: certificate signed by unknown authority"]),
    ("identity-refused", "access entry", &[NO_ROUTE, UNAUTHORIZED, NO_CNI, NO_CNI, NO_CNI], &[UNAUTHORIZED, REGISTERED]),
    ("identity-refused", "system:nodes",
        &[r#"kubelet: failed to list *v1.Node: nodes "a" is forbidden"#], &[r#"kubelet: failed to list *v1.Secret: secrets "a" is forbidden"#]),
    ("registration-failed", "proxyconnect", &[NO_PROXY, NO_PROXY, NO_PROXY], &[NO_PROXY, NO_PROXY]),
    ("sandbox-image", "example.com/pause", &[READY, NO_PULL, NO_PULL, NO_PULL], &[READY, NO_PULL]),
    ("cni-not-ready", "in 3m",
        &[REGISTERED, NO_CNI, NO_CNI, NO_CNI, IDLE, IDLE],
        &[REGISTERED, NO_CNI, NO_CNI, NO_CNI, "kubelet: SyncLoop", IDLE, IDLE, IDLE, IDLE, IDLE, IDLE]),
    ("api-unreachable", "port 443", &[NO_ROUTE], &[NO_ROUTE, REGISTERED]),
    ("sandbox-image", "image localhost/kubernetes/pause", &[REGISTERED, NO_CNI, NO_IMAGE, NO_CNI], &[NO_IMAGE, READY]),
    ("cni-not-ready", "in 2m", &[NO_CNI, NO_CNI, NO_CNI], &[REGISTERED, NO_CNI, NO_CNI, NO_CNI, READY]),
    ("cni-not-ready", "in 3m", &[REGISTERED, IDLE, IDLE, NO_CNI], &[REGISTERED, READY, IDLE, IDLE, NO_CNI]),
    ("xdp-refused", "ens6: more than half of its 4 queues",
        &["kernel: ena 0000:00:06.0 ens6: Failed to set xdp program, the Rx/Tx channel count should be at most half of the maximum allowed channel count. The current queue count (4), the maximal queue count (4)"],
        &["kernel: ena 0000:00:06.0 ens6: XDP program is set"]),
    ("xdp-refused", "ens6: MTU 9001", &[XDP_REFUSED, "kernel: ena 0000:00:05.0 ens5: XDP program is set"],
        &[XDP_REFUSED, "kernel: ena 0000:00:06.0 ens6: XDP program is set"]),
    ("nodeadm-ec2", "EC2 answers", &[RETRY_IMDS, RETRY_IMDS, WAITER, WAITER, WAITER], &[WAITER, RETRY_EC2]),
    ("nodeadm-imds", "404", &[NOT_IN_IMDS, "systemd: Failed to start EKS Nodeadm Config."], &[CONFIG_START, NOT_IN_IMDS]),
    ("nodeadm-helper-failed", "deadline exceeded", &[HELPER, REGISTERED],
        &[r#"nodeadm-internal: fatal Command failed {"error": "open /sys/class/net/ens6/address: no such file"}"#]),
    ("nodeadm-failed", "no such file",
        &[r#"nodeadm: fatal cli/main.go:35 Command failed {"error": "no such file"}"#],
        &[READY, r#"nodeadm: fatal cli/main.go:35 Command failed {"error": "no such file"}"#]),
    ("prejoin-held", "release", &[CONFIG_DONE, HELD], &[CONFIG_DONE, HELD, r#"nodeadm: info init/init.go:156 done! {"duration": 6}"#]),
    ("prejoin-held", "release", &[HELD, CONFIG_START, r#"nodeadm: info init/init.go:156 done! {"duration": 6}"#],
        &[HELD, r#"nodeadm: info init/init.go:233 Ensuring daemon is running.. {"name": "containerd"}"#]),
    ("containerd-plugin", "no runtime", &[NO_CRI, NO_CNI, NO_CNI, NO_CNI],
        &[NO_CRI, r#"containerd: level=info msg="starting containerd""#, r#"containerd: level=warning msg="failed to load plugin io.containerd.snapshotter.v1.devmapper""#]),
    ("containerd-failed", "duplicated tables",
        &[NO_TOML, "systemd: containerd.service: Failed with result 'exit-code'."], &[NO_TOML, "systemd: Started containerd.service - containerd."]),
    ("kubelet-feature-gate", "move it to `spec.featureGates`",
        &["kubelet: panic: failed to merge global and in-flight KubeletConfiguration while setting defaults, error: unrecognized feature gate: FastImagePull"],
        &["kubelet: feature gates: {map[RotateKubeletServerCertificate:true]}"]),
    ("node-deleted", "restart kubelet", &[REGISTERED, READY, DELETED], &[REGISTERED, DELETED, REGISTERED]),
    ("node-deleted", "deleted", &[DELETED],
        &[REGISTERED, r#"kubelet: "Error updating node status, will retry" err="error getting node \"a\": node \"a\" not found""#]),
    ("sandbox-failed", "sandbox: no runtime for", &[REGISTERED, NO_CNI, NO_SANDBOX, NO_SANDBOX, NO_CNI], &[READY, NO_SANDBOX, NO_SANDBOX, NO_SANDBOX]),
    ("cni-mtu-refused", "cannot set MTU 9001", &[REGISTERED, MTU_NOT_SET], &[REGISTERED, MTU_NOT_SET, READY]),
    ("cni-mtu-refused", "refused MTU 9001 on ens5", &[REGISTERED, READY, TOLD, MTU_REFUSED, CNI_CRASH], &[READY, MTU_REFUSED, CNI_CRASH, TOLD]),
    ("cni-mtu-refused", "refused its MTU: it has exited",
        &[REGISTERED, READY, "prejoin: the Node a now has prejoin/ready=false: most likely aws-node is being refused its MTU: it has exited", CNI_CRASH],
        &[READY, CNI_CRASH]),
    ("cni-mtu-refused", "AWS_VPC_ENI_MTU", &[CHANGES, LOWERED, ATTACHED, REGISTERED, NO_CNI, CNI_CRASH, NO_CNI],
        &[CHANGES, LOWERED, ATTACHED, REGISTERED, READY, CNI_CRASH]),
    ("cni-pod-failed", "keeps crashing", &[CHANGES, LOWERED, REGISTERED, NO_CNI, CNI_CRASH, NO_CNI], &[REGISTERED, READY, CNI_CRASH]),
    ("cni-pod-failed", "keeps crashing", &[CHANGES, LOWERED, ATTACHED, REGISTERED, TOLD, NO_CNI, CNI_CRASH, NO_CNI], &[CHANGES, READY]),
    ("cni-pod-failed", "keeps crashing", &[CHANGES, LOWERED, ATTACHED, REGISTERED, "prejoin: aws-node has a fitting MTU, 3498", NO_CNI, CNI_CRASH, NO_CNI], &[READY]),
    ("cni-pod-failed", "kube-system/aws-node-q7r2k cannot be pulled", &[REGISTERED, NO_CNI, NO_CNI_IMAGE, NO_CNI], &[REGISTERED, NO_CNI, NO_CNI_IMAGE]),
    ("node-not-ready", "container runtime is down", &[READY, NO_RUNTIME, NO_RUNTIME, NO_RUNTIME], &[NO_RUNTIME, NO_RUNTIME, REGISTERED]),
    ("node-not-found", "normal", &[r#"kubelet: "Error getting node" err="node \"a\" not found""#], &["kubelet: Error getting node: timeout"]),
    ("cloud-init-content-type", "every node",
        &[CONFIG_DONE, "cloud-init: Unhandled unknown content-type (application/node.eks.aws) userdata: 'b'---'...'"],
        &["cloud-init: Unhandled unknown content-type (text/x-sh) userdata: 'b'#!'...'"]),
    ("cloud-init-imds", "enable the metadata endpoint", &[IMDS_DISABLED],
        &[IMDS_DISABLED, "cloud-init: Cloud-init v. 22.2.2 finished at Tue. Datasource DataSourceEc2.  Up 9 seconds"]),
    ("cloud-init-imds", "no route to IMDS", &[IMDS_TRY, IMDS_TRY], &[IMDS_TRY]),
    ("cloud-init-imds", "no datasource", &["cloud-init: cc_final_message.py[WARNING]: Used fallback datasource"], &[IMDS_DISABLED, REGISTERED]),
    ("user-data-skipped", "#!/bin/bash", &[NOT_A_SCRIPT], &[CONFIG_DONE, NOT_A_SCRIPT]),
    ("user-data-skipped", "base64", &["cloud-init: Unhandled non-multipart (text/x-not-multipart) userdata: 'b'IyEvYmluL2Jhc2gK'...'"],
        &["cloud-init: Unhandled non-multipart (text/x-not-multipart) userdata: 'b'---'...'"]),
    ("user-data-skipped", "Content-Type", &[CONFIG_DONE, "cloud-init: Unhandled unknown content-type (text/plain) userdata: 'b'apiVersion: node'...'"],
        &["a-hook: Unhandled unknown content-type (text/plain)"]),
    ("user-data-skipped", "cloud-config", &["cloud-init: util.py[WARNING]: Failed loading yaml blob. Invalid format at line 3"], &[IDLE]),
    ("nodeconfig-as-script", "MIME part of its own",
        &[CONFIG_DONE, "cloud-init: /var/lib/cloud/instance/scripts/part-002: line 2: apiVersion:: command not found", SCRIPT_FAILED],
        &["cloud-init: /var/lib/cloud/instance/scripts/part-002: line 2: jq: command not found"]),
    ("serving-certificate", "kubectl get csr", &[READY, NO_CERTIFICATE, NO_CERTIFICATE], &[READY, NO_CERTIFICATE]),
    ("serving-certificate", "CSR", &[r#"kubelet: E0303 a.go:1] "Certificate request was not signed" err="timed out waiting for the condition""#],
        &[READY, NO_CERTIFICATE, NO_CERTIFICATE, "kubelet: certificate signing request csr-a is issued"]),
    ("out-of-memory", "process 5120 (java)", &[READY, OOM],
        &[READY, "kernel: Memory cgroup out of memory: Killed process 5120 (java) total-vm:9kB"]),
    ("unknown-error", "a new fault", &[KUBELET_START, NEW_FAULT], &[NEW_FAULT, REGISTERED]),
    ("cni-ipamd-failed", "kube-proxy", &[REGISTERED, NO_CNI, IPAMD_NO_API, CNI_CRASH, NO_CNI, NO_CNI],
        &[REGISTERED, IPAMD_NO_API, r#"{"level":"info","ts":"2026-03-03T09:01:09.000Z","caller":"ipamd/rpc_handler.go:1","msg":"Serving RPC Handler"}"#]),
    ("user-script-hung", "for 2m", &[CONFIG_DONE, SCRIPTS_START, IDLE, IDLE], &[CONFIG_DONE, SCRIPTS_START, IDLE]),
    ("user-script-hung", "for 5m 3s",
        &["systemd: A start job is running for Execute cloud user/final scripts (5min 3s / no limit)"],
        &[SCRIPTS_START, IDLE, IDLE, "cloud-init: Cloud-init v. 22.2.2 finished at Tue. Datasource DataSourceEc2.  Up 190 seconds"]),
    ("user-script-hung", "boothooks", &[CONFIG_DONE, BOOTHOOKS_START, IDLE, IDLE], &[BOOTHOOKS_START, IDLE, IDLE, SCRIPTS_START]),
    ("unit-stuck", "nodeadm-config has run", &[CONFIG_START, IDLE, IDLE], &[CONFIG_START, IDLE, IDLE, CONFIG_DONE]),
    ("unit-failed", "journalctl -b -u nodeadm-config",
        &["systemd: Failed to start EKS Nodeadm Config.", "systemd: Dependency failed for EKS Nodeadm Run."],
        &["systemd: kubelet.service: Failed with result 'exit-code'.", REGISTERED]),
];

#[test]
fn every_rule_has_an_example() {
    for rule in rules() {
        assert!(
            EXAMPLES.iter().any(|(name, ..)| *name == rule.name),
            "{}",
            rule.name
        );
    }
}

#[test]
fn each_rule_is_the_one_finding_of_weight_on_its_example() {
    for (name, words, fires, _) in EXAMPLES {
        let findings = diagnoses(explain(journal(fires)));
        let severity = rules()
            .iter()
            .find(|rule| rule.name == *name)
            .unwrap()
            .severity;
        let (first, rest) = findings.split_first().expect(name);
        assert_eq!(
            (first.rule, first.finding.severity),
            (*name, severity),
            "{findings:#?}"
        );
        assert!(first.finding.to_string().contains(words), "{findings:#?}");
        assert!(
            rest.iter()
                .all(|found| found.finding.severity == Severity::Note),
            "{findings:#?}"
        );
    }
}

#[test]
fn a_near_miss_is_not_a_failure() {
    for (name, _, _, misses) in EXAMPLES {
        let explanation = explain(journal(misses));
        assert_ne!(
            explanation.verdict,
            Verdict::Failed,
            "{name}: {explanation:#?}"
        );
        let severity = rules()
            .iter()
            .find(|rule| rule.name == *name)
            .unwrap()
            .severity;
        assert!(
            diagnoses(explanation)
                .iter()
                .all(|found| (found.rule, found.finding.severity) != (*name, severity)),
            "{name}"
        );
    }
}
