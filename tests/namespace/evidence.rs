//! Over any seeded sequence of faults, kills, applies and repairs, "ready" implies that all which the config requires
//! holds. The node is judged by `ip`, `ethtool`, sysfs and the marks that its hooks leave.

use std::fs;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::daemon;
use crate::gate::enter_node;
use crate::lab::*;

const STEPS: usize = 40;

/// Each has what undoes it.
const FAULTS: [[&str; 2]; 5] = [
    ["touch /run/lab/early-fails", "rm -f /run/lab/early-fails"],
    ["touch /run/lab/link-fails", "rm -f /run/lab/link-fails"],
    [
        "ip netns exec vpc ethtool -K far gro off",
        "ip netns exec vpc ethtool -K far gro on",
    ],
    [
        "ip -n vpc link set far arp off",
        "ip -n vpc link set far arp on",
    ],
    ["mv /etc/eks /etc/eks.away", "mv /etc/eks.away /etc/eks"],
];
const DRIFTS: [&str; 4] = [
    "ip link set ens5 mtu 3400",
    "ethtool -L ens5 rx 3",
    "ip link set ens5 down; ip link set ens5 up; ip route replace default via 192.0.2.1",
    "rm -f /sys/fs/bpf/prejoin/links/*",
];

#[derive(Clone, Copy, Debug)]
struct Wanted {
    queues: u64,
    proves: bool,
    has_program: bool,
    /// Each number stands for one text of the hook.
    early_hook: Option<u32>,
    link_hook: Option<u32>,
}

struct World {
    rng: Rng,
    /// Each is in a file of its own, by which `status` names the one in force.
    configs: Vec<Wanted>,
    is_broken: [bool; FAULTS.len()],
    /// Whether the check was made while the wire carried its frames, and has not been reported as failed since.
    may_tx_have_worked: bool,
    history: Vec<String>,
}

impl Wanted {
    fn yaml(self, policy: &str, timeout: &str) -> String {
        let mut rule = json!({"match": {"name": "ens5"}, "mtu": 3498, "queues": {"rx": self.queues, "tx": self.queues}});
        if self.proves {
            rule["prove"] = json!(["tx"]);
        }
        if self.has_program {
            rule["program"] = json!({"object": "/run/lab/count.o"});
        }
        let mut hooks = Vec::new();
        if let Some(text) = self.early_hook {
            let run = format!(
                "rm -f /run/lab/early-{text}; test ! -e /run/lab/early-fails; touch /run/lab/early-{text}"
            );
            hooks.push(json!({"name": "early", "run": run}));
        }
        if let Some(text) = self.link_hook {
            let run = format!(
                "rm -f /run/lab/link-{text}; test ! -e /run/lab/link-fails; cat /sys/class/net/ens5/carrier_changes >/run/lab/link-{text}"
            );
            hooks.push(json!({"name": "link", "when": "eachLink", "run": run}));
        }
        json!({"onFailure": policy, "timeout": timeout, "interfaces": [rule], "hooks": hooks})
            .to_string()
    }
}

impl World {
    fn step(&mut self) {
        match self.rng.u8(..10) {
            0..=2 => self.tune("gate", "env"),
            3..=4 => self.tune("apply", "env"),
            5 => {
                let command = if self.rng.bool() { "gate" } else { "apply" };
                let write = self.rng.u8(1..12);
                self.tune(
                    command,
                    &format!("strace -o /dev/null -e inject=/^rename:signal=KILL:when={write}"),
                );
            }
            6 => {
                let fault = self.rng.usize(..FAULTS.len());
                self.set_fault(fault, !self.is_broken[fault]);
            }
            7 => {
                let drift = DRIFTS[self.rng.usize(..DRIFTS.len())];
                self.shell(drift);
            }
            _ => self.repair(),
        }
    }

    fn tune(&mut self, command: &str, wrapper: &str) {
        let rng = &mut self.rng;
        let wanted = Wanted {
            queues: if rng.bool() { 2 } else { 4 },
            proves: rng.bool(),
            has_program: rng.bool(),
            early_hook: [None, Some(1), Some(1), Some(2)][rng.usize(..4)],
            link_hook: [None, Some(1), Some(1), Some(2)][rng.usize(..4)],
        };
        let policy = if rng.bool() { "join" } else { "block" };
        self.run(command, wrapper, wanted, &wanted.yaml(policy, "2s"));
    }

    fn run(&mut self, command: &str, wrapper: &str, wanted: Wanted, yaml: &str) {
        let path = format!("/run/lab/{}.yaml", self.configs.len());
        self.configs.push(wanted);
        write(&path, yaml);
        let run = under(wrapper, &format!("{command} --json -c {path}"), "");
        self.history
            .push(format!("{wrapper} {command} {yaml}: {:?}", run.code));
        if run.stdout.contains("the tx check failed") {
            self.may_tx_have_worked = false;
        } else if run.stdout.contains(r#""tx": "works""#) || wanted.proves && run.stdout.is_empty()
        {
            // A run that was killed may have got that far.
            self.may_tx_have_worked |= !self.is_broken[2] && !self.is_broken[3];
        }
    }

    fn set_fault(&mut self, fault: usize, is_broken: bool) {
        if self.is_broken[fault] != is_broken {
            self.is_broken[fault] = is_broken;
            self.shell(FAULTS[fault][usize::from(!is_broken)]);
        }
    }

    fn shell(&mut self, script: &str) {
        self.history.push(script.to_owned());
        sh(script);
    }

    /// The daemon is killed in the end, so that the node is at rest when it is judged.
    fn repair(&mut self) {
        self.history.push("daemon".to_owned());
        let (output, writer) = std::io::pipe().unwrap();
        let daemon = daemon::start_as(prejoin_command("daemon --interval 1h").stdout(writer));
        std::thread::sleep(Duration::from_millis(self.rng.u64(..600)));
        drop(daemon);
        // The hooks that it has started hold the pipe until they end.
        std::io::read_to_string(output).unwrap();
    }

    /// Says whether the node is ready.
    fn judge(&self) -> bool {
        let status = prejoin("status --json").json();
        if status["ready"] == false {
            return false;
        }
        let wanted = self.in_force(&status);
        let context = format!("{wanted:?} after\n{}", self.history.join("\n"));
        assert_eq!(
            state("ens5"),
            (3498, wanted.queues, wanted.queues),
            "{context}"
        );
        assert!(
            !wanted.has_program || program_id("ens5").is_some(),
            "{context}"
        );
        assert!(!wanted.proves || self.may_tx_have_worked, "{context}");
        if let Some(text) = wanted.early_hook {
            assert!(
                fs::exists(format!("/run/lab/early-{text}")).unwrap(),
                "{context}"
            );
        }
        if let Some(text) = wanted.link_hook {
            let seen = fs::read_to_string(format!("/run/lab/link-{text}")).unwrap_or_default();
            assert_eq!(
                seen.trim(),
                carrier_changes("ens5").to_string(),
                "{context}"
            );
        }
        true
    }

    fn in_force(&self, status: &Value) -> Wanted {
        let file = status["source"]
            .as_str()
            .unwrap()
            .trim_start_matches("/run/lab/");
        self.configs[file.trim_end_matches(".yaml").parse::<usize>().unwrap()]
    }
}

fn explore(seed: u64) {
    enter_node();
    sh(&format!(
        "mount -t bpf bpf /sys/fs/bpf; cd '{CHECKOUT}/tests/programs'; ./compile count.c /run/lab/count.o"
    ));
    sh(FAULTS[2][1]);
    let mut world = World {
        rng: Rng::with_seed(seed),
        configs: Vec::new(),
        is_broken: Default::default(),
        may_tx_have_worked: false,
        history: Vec::new(),
    };
    world.set_fault(usize::try_from(seed).unwrap() % FAULTS.len(), true);

    let mut times_ready = 0;
    for _ in 0..STEPS {
        world.step();
        times_ready += usize::from(world.judge());
    }
    assert!((1..STEPS).contains(&times_ready), "{times_ready}");

    // Whatever has happened, the node can be made ready again.
    for fault in 0..FAULTS.len() {
        world.set_fault(fault, false);
    }
    let all = Wanted {
        queues: 4,
        proves: true,
        has_program: true,
        early_hook: Some(1),
        link_hook: Some(1),
    };
    world.run("gate", "env", all, &all.yaml("block", "1m"));
    assert!(world.judge(), "{}", world.history.join("\n"));
}

#[test]
fn ready_implies_that_each_hook_has_run_and_each_setting_check_and_program_holds() {
    let seeds = std::env::var("SEEDS").map_or(4, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        std::thread::spawn(move || explore(seed)).join().unwrap();
    }
}
