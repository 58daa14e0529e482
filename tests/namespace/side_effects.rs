//! What a change does past its own setting: to stacked links, and to the values of queues that it removes.

use serde_json::{Value, json};

use crate::lab::*;

const STACKED: [&str; 3] = ["child", "bridge0", "top"];

/// Each of [`STACKED`] stands on the one before. `small` is already below any MTU that these tests set.
fn enter_with_stacked_links() {
    enter();
    sh("ip link add link ens5 name child up type macvlan
        ip link add name bridge0 up type bridge; ip link set child master bridge0
        ip link add link bridge0 name top up type macvlan
        ip link add link ens5 name small mtu 1200 up type macvlan");
}

/// Each file has a value on a queue that [`CONFIG`] keeps, and on one that it removes.
fn enter_with_queue_values() {
    enter();
    sh("cd /sys/class/net/ens5/queues
        echo 1 | tee rx-[07]/rps_cpus tx-[07]/xps_cpus tx-0/xps_rxqs
        echo 4096 | tee rx-[07]/rps_flow_cnt
        echo 80 > tx-7/xps_rxqs");
}

/// As `plan` foresees them, which must be as `apply` then reports them.
fn side_effects() -> Vec<Value> {
    let [foreseen, reported] = ["plan --json", "apply --json"]
        .map(|command| with_config(command, CONFIG).exits(0).json()["sideEffects"].take());
    assert_eq!(foreseen, reported);
    foreseen
        .as_array()
        .expect("there is no list of side effects")
        .clone()
}

fn assert_revert_and_undo_restore(reader: &str) {
    let original = sh(reader);
    with_config("apply", CONFIG).exits(0);
    assert_ne!(sh(reader), original);
    prejoin("revert").exits(0);
    assert_eq!(sh(reader), original, "after revert");

    sh("ip -n vpc link set far mtu 9001");
    with_config("apply", CONFIG).exits(1).says("Rolled back");
    assert_eq!(sh(reader), original, "after undo");
}

#[test]
fn the_mtus_that_stacked_links_lose_are_foreseen_at_any_depth() {
    enter_with_stacked_links();
    let effects = side_effects();
    let mtus: Vec<_> = effects
        .iter()
        .filter(|effect| effect["setting"] == "mtu")
        .collect();
    assert_eq!(mtus.len(), STACKED.len(), "{mtus:?}");
    for name in STACKED {
        let effect = mtus
            .iter()
            .find(|effect| effect["link"] == name)
            .expect(name);
        assert_eq!(
            [&effect["from"], &effect["to"], &link(name)["mtu"]],
            [9001, 3498, 3498],
            "{name}"
        );
    }
}

#[test]
fn stacked_links_get_their_mtus_back_with_revert_and_undo() {
    enter_with_stacked_links();
    sh("ip link set top mtu 8000");
    assert_revert_and_undo_restore("grep . /sys/class/net/*/mtu");
}

#[test]
fn the_values_that_go_with_a_queue_are_foreseen() {
    enter_with_queue_values();
    let effects = side_effects();
    let find = |setting: String| effects.iter().find(|effect| effect["setting"] == setting);
    for name in ["rps", "xps", "rpsFlowCount", "xpsRxQueues"] {
        let effect = find(format!("{name}.7")).expect(name);
        assert_eq!(
            (&effect["link"], effect["from"].is_null(), &effect["to"]),
            (&json!("ens5"), false, &Value::Null)
        );
        assert_eq!(find(format!("{name}.0")), None);
    }
}

#[test]
fn removed_queues_get_their_values_back_with_revert_and_undo() {
    enter_with_queue_values();
    assert_revert_and_undo_restore("cd /sys/class/net/ens5/queues; grep . */?ps_*");
}

#[test]
fn an_mtu_that_would_take_ipv6_from_a_stacked_link_is_refused() {
    enter_with_stacked_links();
    let apply = |mtu| {
        with_config(
            "apply --json",
            format!("interfaces: [{{match: {{name: ens5}}, mtu: {mtu}}}]"),
        )
    };
    sh(
        "echo 0 > /proc/sys/net/ipv6/conf/top/disable_ipv6; ip address add 2001:db8::5/64 dev top nodad",
    );
    let report = apply(1279).exits(1).json();
    let message = report["findings"][0]["message"].as_str().unwrap();
    assert!(
        message.contains("top") && message.contains("IPv6"),
        "{message}"
    );
    assert_eq!(
        (&report["result"], state("ens5")),
        (&json!("refused"), BOOTED)
    );

    apply(1280).exits(0);
    sh("ip address delete 2001:db8::5/64 dev top");
    // A link-local address alone is no reason to refuse.
    apply(1279).exits(0);
}

#[test]
fn revert_guards_and_lists_the_stacked_links_that_came_after_the_apply() {
    enter();
    sh("ip link set ens5 mtu 1200");
    with_config("apply", "interfaces: [{match: {name: ens5}, mtu: 9001}]").exits(0);
    sh("ip link add link ens5 name child up type macvlan; echo 0 > /proc/sys/net/ipv6/conf/child/disable_ipv6
        ip address add 2001:db8::5/64 dev child nodad");
    prejoin("revert")
        .exits(1)
        .says("IPv6 addresses and routes of child");
    assert_eq!(link("child")["mtu"], 9001);

    sh("echo 1 > /proc/sys/net/ipv6/conf/child/disable_ipv6");
    let effect = prejoin("revert --json").exits(0).json()["sideEffects"][0].take();
    assert_eq!(
        json!([effect["link"], effect["from"], effect["to"]]),
        json!(["child", 9001, 1200])
    );
    assert_eq!(link("child")["mtu"], 1200);
}
