//! Reloads, against a stand-in for `networkctl` and for networkd's state files. The VM tests have the real one.

use std::os::unix::net::UnixDatagram;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::daemon;
use crate::gate::enter_node;
use crate::lab::*;
use crate::ready::{assert_not_ready, assert_ready};

const FAIL: &str = "echo 'Failed to reload network settings: Connection timed out'; exit 1";
/// So that a reload need not wait for networkd to fall quiet.
const BACKDATE: &str = "touch -d '1 minute ago'";
const KILL_PREJOIN: &str = "kill -9 $PPID; exit 1";

fn config(mtu: u32) -> String {
    format!("interfaces: [{{match: {{name: ens*}}, mtu: {mtu}, txQueueLength: 2000}}]")
}

/// From here on a reload runs `first`, and then reads the drop-ins.
fn on_reload(first: &str) {
    let load = "cat /run/systemd/network/*.d/*.conf 2>/dev/null | sed -n s/^MTUBytes=//p > /run/lab/loaded";
    stand_in_for(
        "networkctl",
        &format!("{first}\n{load}\n{BACKDATE} /run/systemd/netif/links/*"),
    );
}

/// The MTU that the stand-in read at its last reload.
pub fn loaded() -> Option<u32> {
    read("/run/lab/loaded").trim().parse().ok()
}

/// Gives the interface a `.network` file of its own. networkd, too, replaces its state files by renaming.
pub fn manage(name: &str) {
    write(
        "/run/lab/state",
        format!("ADMIN_STATE=configured\nNETWORK_FILE=/run/systemd/network/70-{name}.network\n"),
    );
    sh(&format!(
        "{BACKDATE} /run/lab/state; mv /run/lab/state /run/systemd/netif/links/{}",
        link(name)["ifindex"]
    ));
}

pub fn enter_with_networkd() {
    enter_node();
    sh("mkdir -p /run/systemd/netif/links; touch /run/lab/loaded");
    on_reload("");
}

/// Leaves the config in force and its drop-in written, but not loaded.
fn enter_with_a_reload_owed() {
    enter_with_networkd();
    manage("ens5");
    on_reload(FAIL);
    with_config("gate", config(3498))
        .exits(1)
        .says("Connection timed out");
    on_reload("");
}

#[test]
fn a_node_whose_drop_in_is_missing_is_not_ready() {
    enter_with_networkd();
    manage("ens5");
    with_config("apply", config(3498)).exits(0);
    assert_eq!(loaded(), Some(3498));
    assert_ready();
    sh("rm /run/systemd/network/70-ens5.network.d/zz-prejoin.conf");
    assert_not_ready("MtuNotPinned");
}

#[test]
fn a_reload_that_failed_is_made_by_the_next_apply_and_only_by_that() {
    enter_with_a_reload_owed();
    assert_not_ready("ReloadOwed");
    with_config("apply", config(3498)).exits(0);
    assert_eq!(loaded(), Some(3498));
    assert_ready();
    on_reload(FAIL);
    with_config("apply", config(3498))
        .exits(0)
        .says("Unchanged");
}

#[test]
fn a_reload_that_was_killed_is_made_by_the_next_apply() {
    enter_with_networkd();
    manage("ens5");
    on_reload(KILL_PREJOIN);
    assert_eq!(with_config("apply", config(3498)).code, None);
    on_reload("");
    with_config("apply", config(3498)).exits(0);
    assert_eq!(loaded(), Some(3498));
}

#[test]
fn a_revert_whose_reload_failed_or_was_killed_is_finished_by_the_next() {
    enter_with_networkd();
    manage("ens5");
    for (fault, code) in [(FAIL, Some(1)), (KILL_PREJOIN, None)] {
        with_config("apply", config(3498)).exits(0);
        on_reload(fault);
        assert_eq!((prejoin("revert").code, loaded()), (code, Some(3498)));
        prejoin("status")
            .exits(1)
            .says("its reload has not finished");
        on_reload("");
        prejoin("revert").exits(0);
        assert_eq!((loaded(), state("ens5")), (None, BOOTED), "{fault}");
    }
}

#[test]
fn the_daemon_makes_a_reload_that_is_owed() {
    enter_with_a_reload_owed();
    let _daemon = daemon::start();
    wait_until("networkd has reloaded", || loaded() == Some(3498));
    daemon::wait_for_metric("prejoin_ready 1");
    assert_ready();
}

#[test]
fn on_a_serving_node_a_reload_that_is_owed_needs_consent() {
    enter_with_a_reload_owed();
    write("/run/prejoin/serving", "");
    assert_eq!(
        with_config("plan --json", config(3498)).exits(0).json()["needsDisruption"],
        true
    );
    with_config("apply", config(3498)).exits(3);

    let _daemon = daemon::start();
    sh("ip link set ens5 txqueuelen 5");
    wait_until("the daemon has made a pass", || {
        link("ens5")["txqlen"] == 2000
    });
    assert_not_ready("ReloadOwed");
    assert_eq!(loaded(), None);

    with_config("apply --allow-disruption", config(3498)).exits(0);
    assert_eq!(loaded(), Some(3498));
    assert_ready();
}

#[test]
fn a_reload_that_hangs_starves_neither_other_interfaces_nor_the_watchdog() {
    enter_with_networkd();
    with_config("apply", config(3498)).exits(0);
    on_reload("[ -e /run/lab/hanging ] || { echo $$ > /run/lab/hanging; exec sleep 60; }");
    let (socket, heartbeats) = (
        UnixDatagram::bind("/run/lab/notify").unwrap(),
        Arc::new(AtomicUsize::new(0)),
    );
    let counter = Arc::clone(&heartbeats);
    std::thread::spawn(move || {
        let mut message = [0; 256];
        while let Ok(length) = socket.recv(&mut message) {
            counter.fetch_add(
                message[..length].starts_with(b"WATCHDOG=1").into(),
                Ordering::Relaxed,
            );
        }
    });
    let _daemon = daemon::start_with_watchdog();

    add_pair("ens6", "far6");
    manage("ens6");
    wait_until("the reload hangs", || {
        std::fs::metadata("/run/lab/hanging").is_ok_and(|file| file.len() > 0)
    });
    let before = heartbeats.load(Ordering::Relaxed);
    sh("ip link set ens5 mtu 9001");
    wait_until("ens5 is repaired", || link("ens5")["mtu"] == 3498);
    wait_until("the watchdog is fed", || {
        heartbeats.load(Ordering::Relaxed) > before + 3
    });
    assert!(
        is_alive("/run/lab/hanging"),
        "the daemon went on only after the reload had ended"
    );
    sh("kill $(cat /run/lab/hanging)");
}

#[test]
fn after_a_reload_apply_and_the_first_hook_wait_for_the_default_routes() {
    enter_with_networkd();
    manage("ens5");
    sh("echo 0 > /proc/sys/net/ipv6/conf/ens5/disable_ipv6; ip route flush default");
    let list = "ip -4 route show default; ip -6 route show default";
    for route in [
        "default via 192.0.2.1 dev ens5 proto dhcp",
        "default via fe80::1 dev ens5 proto ra",
    ] {
        sh(&format!("ip route add {route}"));
        let routes = sh(list);
        on_reload(&format!(
            "ip route delete {route}; setsid sh -c 'sleep 1; ip route add {route}' >/dev/null 2>&1 &"
        ));

        let hook = format!("hooks: [{{name: first, run: '({list}) > /run/lab/routes'}}]");
        with_config("gate", format!("{hook}\n{}", config(3498))).exits(0);
        assert_eq!(read("/run/lab/routes"), routes);
        with_config("apply", config(3000)).exits(0);
        assert_eq!(sh(list), routes);
    }
}

#[test]
fn a_reload_waits_until_networkd_has_configured_the_link_and_has_then_been_quiet() {
    enter_with_networkd();
    manage("ens5");
    let file = format!("/run/systemd/netif/links/{}", link("ens5")["ifindex"]);
    sh(&format!(
        "sed -i s/configured/configuring/ {file}; {BACKDATE} {file}"
    ));
    let finish = format!(
        "until [ -e /run/systemd/network/70-ens5.network.d ]; do sleep 0.02; done
        sleep 0.3; sed -i s/configuring/configured/ {file}"
    );
    let _networkd = Background::start(command("sh").args(["-c", &finish]));
    on_reload(&format!(
        "find {file} ! -newermt '1 second ago' -exec cp {{}} /run/lab/at-reload ';'"
    ));
    with_config("apply", config(3498)).exits(0);
    assert!(read("/run/lab/at-reload").contains("ADMIN_STATE=configured"));
}

#[test]
fn a_second_reload_waits_for_what_the_first_one_lost() {
    enter_with_networkd();
    manage("ens5");
    let (config, route) = (
        format!("timeout: 3s\n{}", config(3498)),
        "default via 192.0.2.1 dev ens5 proto dhcp",
    );
    sh(&format!("ip route flush default; ip route add {route}"));
    on_reload("ip route flush default");
    for _ in 0..2 {
        with_config("gate", &config)
            .exits(1)
            .says("did not get its addresses and default routes back");
        assert_not_ready("ReloadOwed");
    }
    on_reload(&format!("ip route add {route}"));
    with_config("apply", &config).exits(0);
    assert_ready();
}
