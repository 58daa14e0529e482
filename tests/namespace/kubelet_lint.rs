//! Holds `lint` to real kubelet: both must refuse the same settings.
//!
//! nodeadm's files, systemd's splitting of the flags, and containerd are stand-ins. kubelet runs until it has checked
//! all of its settings, and then stops at the runtime's empty answer. It can write no cgroup and no sysctl.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use crate::cluster::programs;
use crate::lab::*;

const ACCEPTED: &str = "get remote runtime typed version failed";
const RUNTIME: &str = "/run/lab/runtime.sock";
/// Set `KUBELET_INPUTS` for a longer run.
const INPUTS: usize = 160;

const CONFINE: &str = "
    mount -t tmpfs tmpfs /var/log
    unshare --cgroup mount -t cgroup2 none /sys/fs/cgroup
    mount -o remount,bind,ro /sys/fs/cgroup
    mount --bind /proc/sys /proc/sys
    mount -o remount,bind,ro /proc/sys
";

/// Settings that bear on each other share a paragraph. A line has a key, its flag, and values in JSON.
const SETTINGS: &str = include_str!("../kubelet-settings.txt");

#[derive(Debug, Default)]
struct Input {
    config: serde_json::Map<String, Value>,
    flags: Vec<String>,
}

/// What nodeadm writes for Kubernetes 1.34, less what needs an API server or systemd.
fn nodeadms_config() -> Value {
    json!({
        "kind": "KubeletConfiguration", "apiVersion": "kubelet.config.k8s.io/v1beta1", "cgroupRoot": "/",
        "evictionHard": {"memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%"},
        "featureGates": {"RotateKubeletServerCertificate": true}, "serverTLSBootstrap": true,
        "hairpinMode": "hairpin-veth", "maxPods": 29, "protectKernelDefaults": true, "serializeImagePulls": false,
        "kubeReserved": {"cpu": "70m", "ephemeral-storage": "1Gi", "memory": "574Mi"},
        "kubeReservedCgroup": "/runtime", "systemReservedCgroup": "/system",
        "shutdownGracePeriod": "2m30s", "shutdownGracePeriodCriticalPods": "30s",

        "authentication": {"webhook": {"enabled": false}}, "authorization": {"mode": "AlwaysAllow"},
        "containerRuntimeEndpoint": format!("unix://{RUNTIME}"), "failSwapOn": false, "volumePluginDir": "/run/lab/volumes",
        "tlsCertFile": "/run/lab/unread", "tlsPrivateKeyFile": "/run/lab/unread",
    })
}

fn enter_with_runtime() -> Background {
    enter_empty();
    sh(CONFINE);
    write("/run/lab/config.json", nodeadms_config().to_string());
    let runtime =
        Background::start(command(&format!("{CHECKOUT}/tests/empty-runtime")).arg(RUNTIME));
    wait_until("the runtime listens", || Path::new(RUNTIME).exists());
    runtime
}

fn kubelet() -> std::process::Command {
    let mut kubelet = command("timeout");
    kubelet.args(["60", &format!("{}/kubelet", programs())]);
    kubelet
}

impl Input {
    fn new(config: &Value, flags: &str) -> Self {
        let flags = flags.split_terminator('\n').map(str::to_owned).collect();
        Self {
            config: config.as_object().unwrap().clone(),
            flags,
        }
    }

    fn generate(random: &mut fastrand::Rng, paragraph: &str) -> Self {
        let lines: Vec<_> = paragraph
            .lines()
            .filter(|line| !line.starts_with('#'))
            .collect();
        let mut input = Self::default();
        for _ in 0..random.usize(1..=3) {
            let [key, flag, values] = random
                .choice(&lines)
                .unwrap()
                .splitn(3, ' ')
                .collect::<Vec<_>>()[..]
            else {
                panic!("{paragraph}")
            };
            let value = random
                .choice(serde_json::from_str::<Vec<Value>>(values).unwrap())
                .unwrap();
            if flag == "-" || key != "-" && random.bool() {
                input.config.insert(key.to_owned(), value);
                continue;
            }
            let text = as_flag_value(
                &value,
                if matches!(key, "evictionHard" | "evictionSoft") {
                    '<'
                } else {
                    '='
                },
            );
            input.flags.extend(match random.usize(..8) {
                0 => vec![format!("--{flag} '{text}'")],
                1 => vec![format!("--{flag}"), format!("\"{text}\"")],
                2 => vec![format!("--{}='{text}'", flag.replace('-', "_"))],
                _ => vec![format!("--{flag}={text}")],
            });
        }
        input
    }

    /// The last that kubelet says, unless it takes the settings.
    fn kubelets_refusal(&self) -> Option<String> {
        let dir = tempfile::tempdir_in("/run/lab").unwrap();
        let dir = dir.path().to_str().unwrap();
        let mut drop_in =
            json!({"kind": "KubeletConfiguration", "apiVersion": "kubelet.config.k8s.io/v1beta1"});
        drop_in.as_object_mut().unwrap().extend(self.config.clone());
        write(
            &format!("{dir}/config.d/40-nodeadm.conf"),
            drop_in.to_string(),
        );
        let own = format!(
            "--config=/run/lab/config.json --config-dir={dir}/config.d --root-dir={dir}/root \
             --cloud-provider=external --hostname-override=node --node-ip=192.0.2.5"
        );
        let said = run(
            kubelet().args(shlex::split(&format!("{own} {}", self.flags.join(" "))).unwrap()),
            b"",
        )
        .stderr;
        (!said.contains(ACCEPTED)).then(|| {
            said.lines()
                .last()
                .unwrap_or_default()
                .chars()
                .take(400)
                .collect()
        })
    }

    /// The findings which say that kubelet 1.34 exits.
    fn lints_refusals(&self) -> Vec<Value> {
        let spec = json!({"kubelet": {"config": self.config, "flags": self.flags}});
        let node_config =
            json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec});
        let report = run(
            &mut prejoin_command("lint --fragment --json -"),
            node_config.to_string().as_bytes(),
        )
        .json();
        let says_so = |found: &&Value| {
            let (effect, message) = (
                found["effect"].as_str().unwrap(),
                found["message"].as_str().unwrap(),
            );
            effect.contains(" exits") && !effect.starts_with("before") && !message.contains("1.35")
        };
        report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(says_so)
            .cloned()
            .collect()
    }
}

fn as_flag_value(value: &Value, separator: char) -> String {
    let inner = |value| as_flag_value(value, separator);
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        Value::Array(items) => items.iter().map(inner).collect::<Vec<_>>().join(","),
        Value::Object(map) => map
            .iter()
            .map(|(key, value)| format!("{key}{separator}{}", inner(value)))
            .collect::<Vec<_>>()
            .join(","),
        other => other.to_string(),
    }
}

/// kubelet mostly waits, so a few run at once.
fn for_each<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let chunks = items.chunks(items.len().div_ceil(4));
        let workers: Vec<_> = chunks
            .map(|chunk| scope.spawn(|| chunk.iter().map(&work).collect::<Vec<_>>()))
            .collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap())
            .collect()
    })
}

#[test]
#[ignore = "needs Kubernetes, which tests/run installs"]
fn lint_refuses_just_the_generated_settings_that_kubelet_refuses() {
    let _runtime = enter_with_runtime();
    let count = std::env::var("KUBELET_INPUTS").map_or(INPUTS, |count| count.parse().unwrap());
    let (mut random, paragraphs) = (fastrand::Rng::with_seed(16), SETTINGS.split("\n\n").cycle());
    let inputs: Vec<_> = paragraphs
        .take(count)
        .map(|paragraph| Input::generate(&mut random, paragraph))
        .collect();
    let results = for_each(&inputs, |input| {
        (input.kubelets_refusal(), input.lints_refusals())
    });

    let differing = inputs
        .iter()
        .zip(&results)
        .filter(|(_, (kubelet, lint))| kubelet.is_some() == lint.is_empty());
    let differing: Vec<_> = differing
        .map(|(input, (kubelet, lint))| format!("{input:?}\n{kubelet:?}\n{lint:?}"))
        .collect();
    assert!(differing.is_empty(), "{}", differing.join("\n\n"));
    let refused = results
        .iter()
        .filter(|(kubelet, _)| kubelet.is_some())
        .count();
    assert!(
        (count / 4..count * 3 / 4).contains(&refused),
        "kubelet refused {refused} of {count}"
    );
}

#[test]
#[ignore = "needs Kubernetes, which tests/run installs"]
fn lint_knows_just_the_flags_that_kubelet_has() {
    enter_empty();
    let help = run(kubelet().arg("--help"), b"").exits(0).stdout;
    let lines = help.lines().filter_map(|line| {
        line.strip_prefix("      --")
            .or(line.strip_prefix("  -v, --"))
    });
    let real: BTreeSet<_> = lines
        .filter_map(|line| line.split(' ').next())
        .chain(["help"])
        .collect();
    let table = read(&format!(
        "{CHECKOUT}/crates/tools/src/lint/node_config/kubelet/flags.txt"
    ));
    let rows = table
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| line.split(' ').collect::<Vec<_>>());
    let (current, dropped): (Vec<_>, Vec<_>) = rows.partition(|row| row.len() == 2);
    assert_eq!(
        current
            .iter()
            .map(|row| &row[0][2..])
            .collect::<BTreeSet<_>>(),
        real
    );
    for row in dropped {
        run(kubelet().args(["--help", &format!("{}=", row[0])]), b"")
            .exits(1)
            .says("unknown flag");
    }
}

/// Settings that kubelet refuses, words of lint's fix, and the settings once that is followed.
#[rustfmt::skip]
fn fixes() -> Vec<(Input, &'static str, Input)> {
    let config = |config: Value| Input::new(&config, "");
    let flags = |flags| Input::new(&json!({}), flags);
    let emptied = json!({"systemReservedCgroup": "", "kubeReservedCgroup": ""});
    let soft = "--eviction-soft=memory.available<1Gi";
    let by_priority = json!([{"priority": 0, "shutdownGracePeriodSeconds": 9}]);
    vec![
        (flags("--reserved-cpus=0"), r#"`systemReservedCgroup: ""` and `kubeReservedCgroup: ""`"#, Input::new(&emptied, "--reserved-cpus=0")),
        (flags("--fail-swap-on false"), "write `--fail-swap-on=false`", flags("--fail-swap-on=false")),
        (flags("-max-pods=9"), "write `--max-pods`", flags("--max-pods=9")),
        (flags("--keep-terminated-pod-volumes\n--v=2"), "remove it", flags("--v=2")),
        (flags("--cloud-provider=aws"), "remove it", flags("")),
        (flags("--eviction-hard=memory.available=1Gi"), "`memory.available<100Mi`", flags("--eviction-hard=memory.available<1Gi")),
        (flags("--register-with-taints=a=b"), "NoSchedule", flags("--register-with-taints=a=b:NoSchedule")),
        (flags("--node-labels=node-role.kubernetes.io/a=b"), "node.kubernetes.io/", flags("--node-labels=node.kubernetes.io/a=b")),
        (flags("--feature-gates=FastImagePull=true"), "move `FastImagePull` to `spec.featureGates`", flags("")),
        (flags("--feature-gates=RotateKubeletServerCertificate=false"), "remove that feature gate", flags("")),
        (flags("--cpu-manager-policy=Static"), "write `static`", flags("--cpu-manager-policy=static")),
        (flags("--cpu-manager-policy=static\n--kube-reserved=memory=1Gi"), "`--kube-reserved=cpu=100m`", flags("--cpu-manager-policy=static\n--kube-reserved=memory=1Gi\n--kube-reserved=cpu=100m")),
        (flags("--memory-manager-policy=Static"), "the sum of the memory", Input::new(&json!({"reservedMemory": [{"numaNode": 0, "limits": {"memory": "674Mi"}}]}), "--memory-manager-policy=Static")),
        (flags("--cpu-cfs-quota-period=10ms"), "`CustomCPUCFSQuotaPeriod: true`", Input::new(&json!({"featureGates": {"CustomCPUCFSQuotaPeriod": true}}), "--cpu-cfs-quota-period=10ms")),
        (flags("--cgroups-per-qos=false"), "`enforceNodeAllocatable: [none]`", Input::new(&json!({"enforceNodeAllocatable": ["none"]}), "--cgroups-per-qos=false")),
        (flags("--image-gc-high-threshold=50"), "`imageGCLowThresholdPercent`, to less than 50", Input::new(&json!({"imageGCLowThresholdPercent": 49}), "--image-gc-high-threshold=50")),
        (flags(soft), "`evictionSoftGracePeriod`, such as `1m`", Input::new(&json!({"evictionSoftGracePeriod": {"memory.available": "1m"}}), soft)),
        (config(json!({"evictionHard": {"memory.available": "0"}})), "`0%` turns it off", config(json!({"evictionHard": {"memory.available": "0%"}}))),
        (config(json!({"imageMaximumGCAge": "3d"})), "`72h`", config(json!({"imageMaximumGCAge": "72h"}))),
        (config(json!({"imageMaximumGCAge": "1m"})), "more than `120s`", config(json!({"imageMaximumGCAge": "121s"}))),
        (config(json!({"serializeImagePulls": true, "maxParallelImagePulls": 5})), "remove one", config(json!({"maxParallelImagePulls": 5}))),
        (config(json!({"shutdownGracePeriod": "20s"})), "set both", config(json!({"shutdownGracePeriod": "20s", "shutdownGracePeriodCriticalPods": "5s"}))),
        (config(json!({"shutdownGracePeriodByPodPriority": by_priority})), "`shutdownGracePeriod: 0s` and", config(json!({"shutdownGracePeriodByPodPriority": by_priority, "shutdownGracePeriod": "0s", "shutdownGracePeriodCriticalPods": "0s"}))),
    ]
}

#[test]
#[ignore = "needs Kubernetes, which tests/run installs"]
fn kubelet_starts_once_a_fix_is_followed() {
    let _runtime = enter_with_runtime();
    for_each(&fixes(), |(broken, words, fixed)| {
        let found = broken.lints_refusals();
        assert!(
            found.len() == 1 && found[0]["fix"].as_str().unwrap().contains(words),
            "{broken:?}\n{found:?}"
        );
        assert!(broken.kubelets_refusal().is_some(), "{broken:?}");
        assert_eq!(
            (fixed.kubelets_refusal(), fixed.lints_refusals()),
            (None, Vec::new()),
            "{fixed:?}"
        );
    });
}
