//! The settings beyond MTU and queues that veth has. The VM tests have the rest, on ENA.

use crate::daemon;
use crate::lab::*;

fn rule(settings: &str) -> String {
    format!("interfaces: [{{match: {{name: ens5}}, {settings}}}]")
}

/// Applies, reads back with `reader`, drifts, has it repaired, and reverts.
fn lives_its_whole_life(settings: &str, reader: &str, expected: &str, drift: &str) {
    enter();
    let original = sh(reader);
    with_config("apply", rule(settings)).exits(0);
    assert_ne!(original.trim(), expected);
    assert_eq!(sh(reader).trim(), expected);
    with_config("apply", rule(settings))
        .exits(0)
        .says("Unchanged");

    sh(drift);
    prejoin("status").exits(1).says("differs");
    // None of these restarts the queues, so they are repaired on a serving node too.
    write("/run/prejoin/serving", "");
    let _daemon = daemon::start_as(&mut prejoin_command("daemon --interval 100ms"));
    prejoin("status").exits(0);
    sh(drift);
    wait_until("the drift is repaired", || sh(reader).trim() == expected);

    prejoin("revert").exits(0);
    assert_eq!(sh(reader), original);
}

#[test]
fn offloads_are_applied_repaired_and_reverted() {
    let reader = "ethtool -k ens5 | grep -E '^(generic-receive-offload|rx-checksumming)'";
    let expected = "rx-checksumming: off\ngeneric-receive-offload: on";
    lives_its_whole_life(
        "offloads: {gro: true, rx-checksum: false}",
        reader,
        expected,
        "ethtool -K ens5 gro off",
    );
}

#[test]
fn the_tx_queue_length_is_applied_repaired_and_reverted() {
    lives_its_whole_life(
        "txQueueLength: 10000",
        "cat /sys/class/net/ens5/tx_queue_len",
        "10000",
        "ip link set ens5 txqueuelen 5",
    );
}

#[test]
fn rps_is_applied_repaired_and_reverted() {
    let masks = "cat /sys/class/net/ens5/queues/rx-*/rps_cpus | tr -d '0,\\n'";
    lives_its_whole_life(
        "rps: {cpus: 0-1}",
        masks,
        "33333333",
        "echo 1 > /sys/class/net/ens5/queues/rx-7/rps_cpus",
    );
}

#[test]
fn xps_is_applied_repaired_and_reverted() {
    let masks = "cat /sys/class/net/ens5/queues/tx-*/xps_cpus | tr -d '0,\\n'";
    lives_its_whole_life(
        "xps: {cpus: 0-1}",
        masks,
        "12121212",
        "echo 3 > /sys/class/net/ens5/queues/tx-0/xps_cpus",
    );
}

#[test]
fn napi_is_applied_repaired_and_reverted() {
    lives_its_whole_life(
        "offloads: {gro: true}, napi: {deferHardIrqs: 2, groFlushTimeout: 200us, threaded: true}",
        "cd /sys/class/net/ens5; cat napi_defer_hard_irqs gro_flush_timeout threaded",
        "2\n200000\n1",
        "cd /sys/class/net/ens5; echo 0 | tee napi_defer_hard_irqs gro_flush_timeout threaded",
    );
}

#[test]
fn sysctls_are_applied_repaired_and_reverted_and_no_other_interfaces_change() {
    lives_its_whole_life(
        "mtu: 9001, sysctl: {ipv4.arp_announce: 2, ipv6.accept_dad: 2}",
        "cd /proc/sys/net; cat ipv4/conf/ens5/arp_announce ipv6/conf/ens5/accept_dad ipv4/conf/all/arp_announce",
        "2\n2\n0",
        "echo 1 > /proc/sys/net/ipv6/conf/ens5/accept_dad",
    );
}

#[test]
fn a_sysctl_follows_its_interface_through_a_rename_and_leaves_the_new_holder_of_the_name_alone() {
    enter();
    let announce = |name: &str| read(&format!("/proc/sys/net/ipv4/conf/{name}/arp_announce"));
    with_config(
        "apply",
        "interfaces: [{match: {mac: '02:00:00:00:00:05'}, sysctl: {ipv4.arp_announce: 2}}]",
    )
    .exits(0);
    sh("ip link set ens5 down; ip link set ens5 name new.5; ip link add ens5 type veth peer name other
        echo 1 | tee /proc/sys/net/ipv4/conf/ens5/arp_announce /proc/sys/net/ipv4/conf/new.5/arp_announce");
    let _daemon = daemon::start();
    assert_eq!([announce("new.5"), announce("ens5")], ["2\n", "1\n"]);
    prejoin("revert").exits(0);
    assert_eq!([announce("new.5"), announce("ens5")], ["0\n", "1\n"]);
}

#[test]
fn undo_puts_back_napi_and_sysctls_and_leaves_ipv6_its_mtu() {
    enter();
    let all = || {
        sh(
            "cd /proc/sys/net; grep -rs . ipv4/conf ipv6/conf /sys/class/net/ens5/gro_flush_timeout || true",
        )
    };
    let original = all();
    let settings = "mtu: 3000, napi: {groFlushTimeout: 1ms}, sysctl: {ipv4.arp_announce: 2, ipv6.hop_limit: 999}";
    with_config("apply", rule(settings))
        .exits(1)
        .says("sysctl.ipv6.hop_limit 999")
        .says("Rolled back");
    assert_eq!(all(), original);

    use_only_ipv6();
    with_config("apply", rule("sysctl: {ipv6.disable_ipv6: 1}"))
        .exits(1)
        .says("delete the IPv6 addresses");
}

#[test]
fn a_value_or_a_key_that_cannot_be_right_is_refused_as_the_config_is_read() {
    enter_empty();
    for (settings, fix) in [
        ("sysctl: {ipv4.../all/forwarding: 1}", "ipv4.NAME"),
        ("sysctl: {net.core.busy_poll: 50}", "/etc/sysctl.d"),
        ("sysctl: {ipv4.rp_filter: '0 1'}", "a whole number"),
        ("napi: {groFlushTimeout: 200000}", "with its unit"),
        ("rss: {key: abc}", "two hexadecimal digits"),
        ("rss: {fields: {udp: sdfn}}", "udp4"),
        ("rss: {fields: {udp4: ports}}", "sdfn"),
        ("ntuple: []", "when: eachLink"),
        ("privFlags: {}", "when: eachLink"),
        ("rings: {tx-push-buf-len: 224}", "when: eachLink"),
    ] {
        assert!(
            !with_config("config", rule(settings))
                .exits(2)
                .says(fix)
                .stderr
                .contains('?')
        );
    }
    let shown = |queues| {
        with_config("config", rule(&format!("rss: {{queues: {queues}}}")))
            .exits(0)
            .stdout
    };
    assert_eq!(shown("[1, 2-3]"), shown("1-3"));
}

#[test]
fn rss_is_not_asked_for_without_a_rule_or_on_an_interface_that_is_down() {
    enter();
    let asks = |settings| {
        with_config("apply -v", rule(settings))
            .stderr
            .contains("RSS of ens5")
    };
    assert!(!asks("queues: {rx: 2}") && asks("rss: {queues: all}"));
    sh("ip link set ens5 down");
    assert!(!asks("rss: {queues: all}"));
    prejoin("status").exits(0);
}

#[test]
fn offloads_that_changed_as_a_side_effect_come_back_with_undo_and_revert() {
    enter();
    let offloads = || sh("ethtool -k ens5");
    let original = offloads();
    sh("ip -n vpc link set far mtu 9001");
    with_config("apply", rule("offloads: {sg: false}, xdp: native"))
        .exits(1)
        .says("Rolled back");
    assert_eq!(offloads(), original);

    with_config("apply", rule("offloads: {sg: false}")).exits(0);
    assert!(offloads().contains("tx-tcp-segmentation: off"));
    prejoin("revert").exits(0);
    assert_eq!(offloads(), original);

    with_config("apply", rule("offloads: {sg: false, tso: true}"))
        .exits(1)
        .says("tx-tcp-segmentation on ens5 reads back as off, requested on");
    assert_eq!(offloads(), original);
}

#[test]
fn steering_covers_queues_that_the_same_apply_adds() {
    enter();
    sh("ethtool -L ens5 rx 2");
    with_config("apply", rule("queues: {rx: 3}, rps: {cpus: 1}")).exits(0);
    assert_eq!(
        sh("cat /sys/class/net/ens5/queues/rx-*/rps_cpus | tr -d '0,\\n'"),
        "222"
    );
}

#[test]
fn what_veth_lacks_is_refused_before_any_write() {
    enter();
    for (settings, cause) in [
        ("rings: {rx: 512}", "ens5 has no rings.rx"),
        ("coalesce: {rx-usecs: 8}", "ens5 has no coalesce.rx-usecs"),
        ("irq: {cpus: 0}", "ens5 has no irq"),
        ("offloads: {lro: true}", "offloads.lro is fixed at false"),
        ("offloads: {turbo: true}", "ens5 has no offloads.turbo"),
        ("rss: {queues: 1}", "ens5 has no rss.queues"),
        (
            "sysctl: {ipv4.rp_filtr: 0}",
            "did you mean `ipv4.rp_filter`",
        ),
        ("sysctl: {ipv4.mc_forwarding: 1}", "can only be read"),
        ("sysctl: {ipv6.mtu: 1400}", "set `mtu`"),
        ("napi: {deferHardIrqs: 4000000000}", "takes 0 to 2147483647"),
        ("rps: {cpus: 8000}", "names CPU 8000"),
    ] {
        with_config("apply", rule(&format!("mtu: 1500, {settings}")))
            .exits(1)
            .says(cause)
            .says("nothing was changed");
    }
    assert_eq!(state("ens5"), BOOTED);
}

#[test]
fn a_link_of_the_same_name_in_another_namespaces_sysfs_is_not_taken_for_ours() {
    enter();
    sh("ip -n vpc link add ens5 type veth peer name other");
    under(
        "nsenter --net=/run/netns/vpc",
        "apply -c -",
        &rule("rps: {cpus: 0}"),
    )
    .exits(1)
    .says("own sysfs");
    assert_eq!(
        sh("cat /sys/class/net/ens5/queues/rx-0/rps_cpus | tr -d '0,\\n'"),
        ""
    );
}

#[test]
fn an_offload_that_is_requested_but_off_is_told_apart_from_one_that_is_off() {
    enter();
    sh("ethtool -K ens5 sg off");
    let original = sh("ethtool -k ens5");
    assert!(original.contains("off [requested on]"));
    with_config("apply", rule("offloads: {sg: true, tso: false}")).exits(0);
    prejoin("revert").exits(0);
    assert_eq!(sh("ethtool -k ens5"), original);
}

#[test]
fn an_optional_rule_keeps_the_offloads_that_did_read_back() {
    enter();
    with_config(
        "apply",
        rule("offloads: {gro: true, sg: false, tso: true}, required: false"),
    )
    .exits(0)
    .says("warning");
    assert!(sh("ethtool -k ens5").contains("generic-receive-offload: on"));
}

#[test]
fn masks_that_no_rule_manages_come_back_with_their_queues() {
    enter();
    sh("echo 2 | tee /sys/class/net/ens5/queues/*/?ps_cpus");
    let masks = || sh("cat /sys/class/net/ens5/queues/*/?ps_cpus");
    let original = masks();
    with_config("apply", CONFIG).exits(0);
    prejoin("revert").exits(0);
    assert_eq!(masks(), original);

    sh("ip -n vpc link set far mtu 9001");
    with_config("apply", CONFIG).exits(1).says("Rolled back");
    assert_eq!(masks(), original);
}

#[test]
fn rps_passes_over_isolated_cpus() {
    enter();
    // A stand-in for booting with isolcpus=1.
    sh(
        "echo 1 > /run/lab/isolated; mount --bind /run/lab/isolated /sys/devices/system/cpu/isolated",
    );
    with_config("plan", rule("rps: {cpus: 1}"))
        .exits(1)
        .says("offline or isolated");
    assert_eq!(
        with_config("plan --json", rule("rps: {cpus: 0-1}")).json()["changes"][0]["to"],
        "0"
    );
}

#[test]
fn a_sysctl_that_conf_all_overrules_is_refused_and_ends_readiness() {
    enter();
    let config =
        |setting: &str| format!("interfaces: [{{match: {{name: ens5}}, sysctl: {{{setting}}}}}]");
    for (key, all, overruled, effective) in [
        ("ipv4.rp_filter", 1, 0, 2),
        ("ipv4.send_redirects", 1, 0, 1),
        ("ipv4.accept_source_route", 0, 1, 0),
        ("ipv4.force_igmp_version", 2, 3, 1),
        ("ipv6.seg6_enabled", 0, 1, 0),
        ("ipv6.keep_addr_on_down", 1, -1, 1),
    ] {
        let of_all = format!("net.{}", key.replace('.', ".conf.all."));
        sh(&format!(
            "echo {all} >/proc/sys/{}",
            of_all.replace('.', "/")
        ));
        with_config("apply", config(&format!("{key}: {overruled}")))
            .exits(1)
            .says(&of_all)
            .says("/etc/sysctl.d");
        with_config("apply", config(&format!("{key}: {effective}"))).exits(0);
    }

    with_config("apply", config("ipv6.forwarding: 1, ipv6.accept_ra: 1"))
        .exits(1)
        .says("use 2");
    with_config("apply", config("ipv4.rp_filter: 1")).exits(0);
    sh("echo 2 >/proc/sys/net/ipv4/conf/all/rp_filter");
    prejoin("status").exits(1).says("SettingRefused");
    with_config("config", config("net.core.busy_poll: 1"))
        .exits(2)
        .says("/etc/sysctl.d");
}
