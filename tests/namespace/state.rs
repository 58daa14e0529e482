//! State files: what cannot be saved, what a newer release wrote, and whose originals are kept.

use nix::sys::signal::Signal;

use crate::daemon::{self, EVERY_CARD, wait_until_caught_up};
use crate::gate::enter_node;
use crate::lab::*;

const NEWER: &str = r#"{"version": 2, "other": []}"#;
const ORIGINALS: &str = "/run/prejoin/originals.json";
const ONCE: &str = "/var/lib/prejoin/once.json";
const ONCE_HOOK: &str =
    "hooks: [{name: format, once: true, run: 'echo ran >> /run/lab/runs; sleep 1'}]";

#[test]
fn an_apply_that_cannot_save_its_config_fails_and_leaves_the_interfaces_as_they_were() {
    enter();
    for obstacle in [
        "mkdir active.json".to_owned(),
        format!("echo '{NEWER}' > active.json"),
    ] {
        sh(&format!(
            "rm -rf /run/prejoin; mkdir /run/prejoin; cd /run/prejoin; {obstacle}"
        ));
        with_config("apply", CONFIG).exits(1).says("active.json");
        assert_eq!(state("ens5"), BOOTED, "{obstacle}");
    }
}

#[test]
fn no_command_overwrites_or_removes_a_state_file_of_a_newer_version() {
    enter_node();
    let hooks =
        "hooks: [{name: early, run: 'true'}, {name: late, when: afterKubelet, run: 'true'}]";
    write("/etc/prejoin/config.yaml", format!("{hooks}\n{CONFIG}"));
    for name in [
        "active",
        "originals",
        "proofs",
        "gate",
        "gate-config",
        "links",
        "daemon",
    ] {
        sh("rm -rf /run/prejoin; ip link set ens5 mtu 9001; ethtool -L ens5 rx 8 tx 8");
        let path = format!("/run/prejoin/{name}.json");
        write(&path, NEWER);
        for arguments in [
            "apply",
            "gate",
            "gate --after-kubelet",
            "daemon",
            "release",
            "revert",
            "uninstall --revert",
        ] {
            if arguments == "daemon" {
                let mut daemon = daemon::start();
                daemon.signal(Signal::SIGTERM);
                daemon.0.wait().unwrap();
            } else {
                prejoin(arguments);
            }
            assert_eq!(
                std::fs::read_to_string(&path).ok().as_deref(),
                Some(NEWER),
                "{path} after {arguments}"
            );
        }
    }
}

#[test]
fn a_once_hook_runs_once_under_two_gates_at_a_time() {
    enter_node();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| with_config("gate", ONCE_HOOK));
        }
    });
    assert_eq!(read("/run/lab/runs"), "ran\n");
}

#[test]
fn a_once_hook_is_not_run_when_its_record_is_newer_or_damaged() {
    enter_node();
    write("/run/lab/runs", "");
    for record in [NEWER, "{\"vers"] {
        write(ONCE, record);
        with_config("gate", ONCE_HOOK).exits(1).says("once.json");
        assert_eq!((&*read("/run/lab/runs"), &*read(ONCE)), ("", record));
    }
}

/// Tunes `ens5`, and runs `meanwhile` with it in another namespace.
fn leave_and_come_back(meanwhile: impl FnOnce()) {
    with_config("apply", EVERY_CARD).exits(0);
    sh("ip netns add away; ip link set ens5 netns away");
    meanwhile();
    sh("ip -n away link set ens5 netns $$; ip netns delete away; ip link set ens5 up");
    assert_eq!(state("ens5"), TUNED);
}

#[test]
fn originals_follow_an_interface_that_comes_back_with_another_index() {
    enter();
    let index = link("ens5")["ifindex"].take();
    leave_and_come_back(|| {
        drop(sh(&format!(
            "ip link add name usurper index {index} mtu 1400 type bridge"
        )))
    });
    prejoin("revert").exits(0);
    assert_eq!(
        (state("ens5"), &link("usurper")["mtu"]),
        (BOOTED, &1400.into())
    );
}

#[test]
fn a_revert_keeps_the_originals_of_an_interface_that_is_away() {
    enter();
    leave_and_come_back(|| drop(prejoin("revert")));
    prejoin("revert").exits(0);
    assert_eq!(state("ens5"), BOOTED);
}

#[test]
fn the_daemon_keeps_the_originals_of_an_interface_that_is_away() {
    enter();
    let _daemon = daemon::start();
    let index = link("ens5")["ifindex"].take();
    for (round, meanwhile) in [
        "true".to_owned(),
        format!("ip link add name usurper index {index} type bridge"),
    ]
    .iter()
    .enumerate()
    {
        leave_and_come_back(|| {
            sh(meanwhile);
            wait_until_caught_up(&format!("ens1{round}"));
        });
        wait_until_caught_up(&format!("ens2{round}"));
        prejoin("revert").exits(0);
        assert_eq!(state("ens5"), BOOTED, "{meanwhile}");
    }
}

#[test]
fn the_daemon_forgets_a_deleted_link_even_if_it_was_renamed_out_of_its_rule() {
    enter();
    with_config("apply", EVERY_CARD).exits(0);
    let _daemon = daemon::start();
    wait_until_caught_up("ens6");
    wait_until_caught_up("ens7");
    sh("ip link set ens7 down; ip link set ens7 name other");
    wait_until_caught_up("ens8");
    sh("ip link delete ens6; ip link delete other");
    wait_until("only ens5 and ens8 have originals", || {
        let originals: serde_json::Value = serde_json::from_str(&read(ORIGINALS)).unwrap();
        originals["links"]
            .as_array()
            .unwrap()
            .iter()
            .map(|link| &link["name"])
            .eq(["ens5", "ens8"])
    });
}

#[test]
fn a_once_hook_is_not_run_when_its_success_could_not_be_recorded() {
    enter_node();
    write("/run/lab/runs", "");
    sh(
        "mkdir -p /var/lib/prejoin; mount -t tmpfs -o size=4k small /var/lib/prejoin; echo >/var/lib/prejoin/filler",
    );
    with_config("gate", ONCE_HOOK)
        .exits(1)
        .says("free some space");
    sh(&format!(
        "rm /var/lib/prejoin/filler; ln -s /run/lab/elsewhere {ONCE}"
    ));
    with_config("gate", ONCE_HOOK)
        .exits(1)
        .says("not a regular file");
    assert_eq!(read("/run/lab/runs"), "");
}
