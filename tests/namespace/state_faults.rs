//! A failure or a kill at every write of state, and every record damaged or newer. `status` and the daemon follow each.

use std::fs;

use serde_json::Value;

use crate::daemon::{self, METRICS};
use crate::gate::enter_node;
use crate::lab::*;
use crate::ready::{assert_not_ready, assert_ready};

const FAULTS: [&str; 2] = ["error=ENOSPC", "signal=KILL"];
const MOST_WRITES: usize = 100;
const UNREADABLE: [&str; 3] = ["", r#"{"version":1,"pi"#, NEWER];
const NEWER: &str = r#"{"version":999}"#;
const HOOKS_RAN: &str = "/run/lab/hooks-ran";
const MAP: &str = "/sys/fs/bpf/prejoin/maps/count/packets";

/// Two of these differ in every part: the MTU, the program and the hook's text.
fn config(mtu: u64) -> String {
    format!(
        "onFailure: block
publish: true
interfaces:
  - {{match: {{name: ens5}}, mtu: {mtu}, queues: {{rx: 4, tx: 4}}, program: {{object: /run/lab/{mtu}.o}}, prove: [drop]}}
hooks:
  - {{name: note, when: eachLink, run: 'echo {mtu} >{HOOKS_RAN}'}}
  - {{name: early, run: 'touch /run/lab/early'}}"
    )
}

fn enter_with_objects() {
    enter_node();
    sh(&format!(
        "mount -t bpf bpf /sys/fs/bpf; cd '{CHECKOUT}/tests/programs'
        for mtu in 3498 3000; do ./compile count.c /run/lab/$mtu.o -DSTEP=$mtu; done"
    ));
}

fn status() -> Value {
    prejoin("status --json").json()
}

/// Runs `check` on a node of its own for each fault at each write, which is a rename, until a run has no more writes.
fn at_every_write(arguments: &str, prepare: fn(), check: fn(&Run)) {
    for fault in FAULTS {
        let hit_a_write = |nth: &usize| {
            prepare();
            let strace = format!(
                "strace -o /run/lab/trace -e trace=/^rename -e inject=/^rename:{fault}:when={nth}"
            );
            let run = under(&strace, arguments, &config(3000));
            let trace = read("/run/lab/trace");
            let was_hit = trace.contains("INJECTED") || trace.contains("killed by SIGKILL");
            assert!(
                was_hit || run.code == Some(0),
                "{}{}",
                run.stdout,
                run.stderr
            );
            let checked = std::panic::catch_unwind(|| check(&run));
            assert!(
                checked.is_ok(),
                "after {fault} at write {nth}:\n{trace}{}{}",
                run.stdout,
                run.stderr
            );
            was_hit
        };
        let on_a_node = |nth: &usize| {
            std::thread::scope(|scope| scope.spawn(|| hit_a_write(nth)).join().unwrap())
        };
        let writes = (1..=MOST_WRITES).take_while(on_a_node).count();
        assert!(
            (1..MOST_WRITES).contains(&writes),
            "{arguments} made {writes} writes"
        );
    }
}

fn enter_tuned() {
    enter_with_objects();
    with_config("gate", config(3498)).exits(0);
}

#[test]
fn whichever_write_of_an_apply_fails_or_is_killed_one_config_is_in_force_whole() {
    at_every_write("apply -c -", enter_tuned, |apply| {
        let active = read("/run/prejoin/active.json");
        let mtu = if active.contains("3000.o") {
            3000
        } else {
            3498
        };
        if let Some(code) = apply.code {
            assert_eq!(
                (mtu, link("ens5")["mtu"].take()),
                if code == 0 {
                    (3000, 3000.into())
                } else {
                    (3498, 3498.into())
                }
            );
        }
        assert_ne!(status()["reason"], "StateUnreadable");

        let _daemon = daemon::start();
        assert_eq!(link("ens5")["mtu"], mtu);
        // The daemon may be running a new hook, and a restart meanwhile would count as that hook's own.
        wait_until("the node is ready", || status()["ready"] == true);
        write(HOOKS_RAN, "");
        sh("ip link set ens5 down; ip link set ens5 up");
        wait_until("that config's hook has run", || {
            read(HOOKS_RAN) == format!("{mtu}\n")
        });
        wait_until("the node is ready again", || status()["ready"] == true);
        assert!(program_id("ens5").is_some() && fs::exists(MAP).unwrap());
        assert_eq!(read("/run/prejoin/active.json"), active);
    });
}

#[test]
fn whichever_write_of_the_gate_fails_or_is_killed_the_node_joins_only_if_all_was_done() {
    at_every_write("gate -c -", enter_with_objects, |gate| {
        let is_tuned = || link("ens5")["mtu"] == 3000 && program_id("ens5").is_some();
        let joins =
            fs::read_to_string("/run/prejoin/verdict").is_ok_and(|verdict| verdict == "join\n");
        assert!(
            !joins
                || is_tuned()
                    && fs::exists(HOOKS_RAN).unwrap()
                    && fs::exists("/run/lab/early").unwrap()
        );
        assert!(joins || gate.code != Some(0));

        let _daemon = daemon::start();
        let status = status();
        assert!(
            status["reason"] != "StateUnreadable" && (status["ready"] == false || is_tuned()),
            "{status}"
        );
        prejoin("revert").exits(0);
        assert_eq!((state("ens5"), program_id("ens5")), (BOOTED, None));
    });
}

#[test]
fn whichever_write_of_a_revert_fails_or_is_killed_the_daemon_lets_a_second_one_finish() {
    at_every_write("revert", enter_tuned, |_| {
        let _daemon = daemon::start();
        assert_eq!(status()["reason"], "NoConfig");
        prejoin("revert").exits(0);
        assert_eq!((state("ens5"), program_id("ens5")), (BOOTED, None));
        assert!(!fs::exists("/sys/fs/bpf/prejoin").unwrap());
    });
}

/// Spoils one record of a node that is ready, and puts all as it was after `check`.
fn with_unreadable(records: &[&str], check: impl Fn(&str, &str)) {
    enter_tuned();
    drop(daemon::start());
    sh("cp -a /run/prejoin /run/lab/whole");
    let kept = (program_id("ens5"), sh("find /sys/fs/bpf/prejoin | sort"));
    for name in records {
        for text in UNREADABLE {
            write(&format!("/run/prejoin/{name}"), text);
            check(name, text);
            assert_eq!(
                (program_id("ens5"), sh("find /sys/fs/bpf/prejoin | sort")),
                kept,
                "{name}: {text}"
            );
            sh("rm -r /run/prejoin; cp -a /run/lab/whole /run/prejoin; ip link set ens5 mtu 3498");
        }
    }
    assert_ready();
}

fn is_as_spoilt(name: &str, text: &str) -> bool {
    read(&format!("/run/prejoin/{name}")) == text
}

#[test]
fn a_record_that_cannot_be_read_is_never_ready_and_nothing_is_deleted_for_it() {
    let of_links = [
        "originals.json",
        "proofs.json",
        "without-frags.json",
        "programs.json",
        "link-hook-runs.json",
    ];
    let others = [
        "active.json",
        "gate.json",
        "daemon.json",
        "pods.json",
        "nri.json",
    ];
    with_unreadable(&[of_links, others].concat(), |name, text| {
        fs::remove_file(METRICS).unwrap();
        assert!(
            assert_not_ready("StateUnreadable")["message"]
                .as_str()
                .unwrap()
                .contains(name)
        );
        if of_links.contains(&name) {
            with_config("apply", config(3000))
                .exits(1)
                .says(name)
                .says("Refused: nothing was changed");
            assert_eq!(link("ens5")["mtu"], 3498);
        }
        if ["originals.json", "programs.json"].contains(&name) {
            prejoin("revert").exits(1).says(name);
            assert_eq!(link("ens5")["mtu"], 3498);
        }

        sh("ip link set ens5 mtu 1400");
        let _daemon = daemon::start();
        // Without the first it cannot tell what is wanted, and the owner of the second could not revert.
        let is_repaired = name != "active.json" && (name, text) != ("originals.json", NEWER);
        assert_eq!(
            link("ens5")["mtu"],
            if is_repaired { 3498 } else { 1400 },
            "{name}: {text}"
        );
        daemon::wait_for_log(name);
        // The daemon has the whole of its own records anew.
        let is_written_anew = ["daemon.json", "pods.json"].contains(&name) && text != NEWER;
        assert_eq!(is_as_spoilt(name, text), !is_written_anew, "{name}: {text}");
        daemon::wait_for_metric(&format!("prejoin_ready {}", u8::from(is_written_anew)));
    });
}

#[test]
fn a_record_that_no_report_rests_on_fails_only_the_work_that_needs_it() {
    with_unreadable(
        &[
            "link-hooks.json",
            "gate-config.json",
            "links.json",
            "publish.json",
        ],
        |name, text| {
            assert_ready();
            match name {
                "link-hooks.json" if text == NEWER => drop(
                    with_config("apply", config(3000))
                        .exits(1)
                        .says(name)
                        .says("Refused"),
                ),
                "gate-config.json" => drop(prejoin("gate --after-kubelet").exits(1).says(name)),
                _ => {}
            }
            let _daemon = daemon::start();
            prejoin("status").exits(0);
            // A report that cannot be handed over is one that no one could take back.
            let is_recorded = (name, text) != ("publish.json", NEWER);
            daemon::wait_for_metric(&format!("prejoin_ready {}", u8::from(is_recorded)));
            assert_eq!(link("ens5")["mtu"], 3498);
            assert!(
                is_as_spoilt(name, text) || name == "publish.json" && text != NEWER,
                "{name}: {text}"
            );
        },
    );
}

#[test]
fn a_running_program_keeps_its_maps_when_the_record_of_it_is_lost() {
    enter_tuned();
    let program = program_id("ens5");
    sh("rm /run/prejoin/programs.json; ip link set ens5 mtu 1400");
    let _daemon = daemon::start();
    assert_not_ready("ProgramMissing");
    with_config("apply", config(3498)).exits(1);
    with_config("gate", config(3498).replace("block", "join"))
        .exits(1)
        .says("is missing from prejoin's record");
    assert_eq!(
        (
            link("ens5")["mtu"].take(),
            program_id("ens5"),
            fs::exists(MAP).unwrap()
        ),
        (3498.into(), program, true)
    );
}

#[test]
fn an_apply_writes_damaged_hook_text_anew_and_a_damaged_record_does_not_stop_an_uninstall() {
    enter_tuned();
    write("/run/prejoin/link-hooks.json", "{");
    with_config("apply", config(3498)).exits(0);
    assert!(read("/run/prejoin/link-hooks.json").contains("eachLink"));

    prejoin("install").exits(0);
    write("/run/prejoin/nri.json", "{");
    prejoin("uninstall").exits(0);
    assert!(!fs::exists("/usr/local/bin/prejoin").unwrap());
}
