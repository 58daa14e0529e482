//! `match.instanceType`. nodeadm's cache and the firmware's files are stand-ins.

use serde_json::json;

use crate::daemon;
use crate::gate::enter_node;
use crate::lab::*;

const BY_TYPE: &str = "interfaces:
  - {match: {name: ens*, instanceType: c5.*}, mtu: 3000, rps: {cpus: 8000}, program: {object: /missing.o}}
  - {match: {name: absent, instanceType: [c5.metal, c6*]}, mtu: 3001}
  - {match: {name: ens*, instanceType: [r5.large, m5n.xlarge]}, mtu: 3002}
  - {match: {name: ens*}, mtu: 3003}";

/// This machine may be an instance itself.
fn enter_with_firmware(vendor: &str, product: &str) {
    enter_node();
    sh("mkdir /run/lab/net; mount --bind /sys/class/net /run/lab/net; mount -t tmpfs tmpfs /sys/class
        mkdir /sys/class/net; mount --bind /run/lab/net /sys/class/net");
    write("/sys/class/dmi/id/sys_vendor", format!("{vendor}\n"));
    write("/sys/class/dmi/id/product_name", format!("{product}\n"));
}

#[test]
fn rules_for_other_types_are_passed_over_also_by_the_daemon() {
    enter_with_firmware("Amazon EC2", "c5.metal");
    write(
        "/run/eks/nodeadm/config.json",
        r#"{"status": {"instance": {"type": "m5n.xlarge"}}}"#,
    );
    with_config("gate", BY_TYPE).exits(0);
    assert_eq!(state("ens5").0, 3002);

    sh("rm /run/eks/nodeadm/config.json");
    let _daemon = daemon::start();
    add_pair("ens6", "far6");
    wait_until("ens6 is tuned", || state("ens6").0 == 3002);
    prejoin("status").exits(0);
}

#[test]
fn without_the_cache_the_firmware_gives_the_type() {
    enter_with_firmware("Amazon EC2", "t3.micro");
    assert_eq!(
        with_config("plan --json", BY_TYPE).exits(0).json()["changes"][0]["to"],
        3003
    );
    write("/sys/class/dmi/id/product_name", "c5.metal\n");
    with_config("plan", BY_TYPE)
        .exits(1)
        .says("names CPU 8000")
        .says("instanceType: [c5.metal, c6*]");
}

#[test]
fn a_type_that_cannot_be_told_is_said_and_not_guessed() {
    enter_with_firmware("QEMU", "pc-7.2");
    with_config("apply", BY_TYPE)
        .exits(1)
        .says("cannot tell this instance's type");
    with_config("gate", BY_TYPE).exits(1);
    assert_eq!(
        (
            state("ens5"),
            &prejoin("status --json").exits(1).json()["reason"]
        ),
        (BOOTED, &json!("NoInterface"))
    );
}

#[test]
fn what_can_match_no_type_is_refused() {
    enter_empty();
    for types in [
        "c5",
        "[]",
        "''",
        "null",
        "'c5.large, m5.large'",
        "[c5]",
        "5",
        "{a: b}",
    ] {
        with_config(
            "config",
            format!("interfaces: [{{match: {{instanceType: {types}}}}}]"),
        )
        .exits(2)
        .says("m5n.xlarge");
    }
}

#[test]
fn a_misspelt_type_draws_a_warning_from_lint_and_from_the_node() {
    enter();
    write(
        "/run/eks/nodeadm/config.json",
        r#"{"status":{"instance":{"type":"m5n.xlarge"}}}"#,
    );
    let config = |types: &str| {
        format!("interfaces: [{{match: {{name: ens5, instanceType: {types}}}, txQueueLength: 50}}]")
    };
    let lint = |types: &str| {
        run(
            &mut prejoin_command("lint --strict -"),
            config(types).as_bytes(),
        )
    };
    lint("[m5n.xlarge, 'c5.*']").exits(0);
    lint("[c5.metal, m5n.xlarg]").exits(1).says("m5n.xlarge");
    lint("'m5nn.*'").exits(1).says("m5nn.*");

    with_config("apply", config("m5n.xlarg"))
        .exits(0)
        .says("warning: no rule is for this instance's type, m5n.xlarge");
    prejoin("status")
        .exits(0)
        .says("no rule governs any interface")
        .says("warning: no rule is for");
}
