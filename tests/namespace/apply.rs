use std::fs;

use crate::lab::*;

/// The calls that change an interface or a record, and so the points at which an apply can be cut off.
const CHANGING_CALLS: [&str; 3] = ["sendto", "write", "/^rename"];

/// Applies with `signal` delivered at the `nth` such call. `None` once there is no such call.
fn apply_hit_by(signal: &str, call: &str, nth: u32, config: &str) -> Option<Run> {
    let strace = format!(
        "strace -o /run/lab/trace -e trace={call} -e inject={call}:signal={signal}:when={nth}"
    );
    let run = under(&strace, "apply --json -c -", config);
    fs::read_to_string("/run/lab/trace")
        .unwrap()
        .contains(&format!("SIG{signal}"))
        .then_some(run)
}

#[test]
fn plan_shows_the_changes_without_root_and_writes_nothing() {
    enter();
    let plan = under(
        "setpriv --reuid=65534 --regid=65534 --clear-groups",
        "plan --json -c -",
        CONFIG,
    )
    .exits(0)
    .json();
    let change = &plan["changes"][1];
    assert_eq!(
        (&change["link"], &change["setting"]),
        (&"ens5".into(), &"queues.rx".into())
    );
    assert_eq!(
        (&change["from"], &change["to"], &change["restartsQueues"]),
        (&8.into(), &4.into(), &true.into())
    );
    with_config("plan", CONFIG)
        .says("9001  ->  3498")
        .says("gives the VPC CNI MTU 3498");
    assert_eq!(state("ens5"), BOOTED);
    assert!(!fs::exists("/run/prejoin").unwrap());
}

#[test]
fn after_apply_another_loader_can_attach() {
    enter_empty();
    add_pair("a0", "a1");
    let report = with_config(
        "apply --json",
        "interfaces: [{match: {driver: veth}, xdp: native}]",
    )
    .exits(0)
    .json();
    assert_eq!(
        (&report["result"], &report["xdp"][0]["attached"]),
        (&"changed".into(), &true.into())
    );
    assert_eq!((state("a0"), program_id("a0")), ((3506, 8, 8), None));
    attach_other_program("a0", aya::programs::XdpMode::Driver);
}

#[test]
fn a_second_apply_restarts_nothing_and_runs_nothing() {
    enter();
    let traced = || {
        let run = under(
            "strace -f -o /run/lab/trace -e trace=sendto,bpf,execve,/^rename",
            "apply --json -c -",
            CONFIG,
        )
        .exits(0);
        let trace = fs::read_to_string("/run/lab/trace").unwrap();
        assert_eq!(
            trace.matches("execve(").count(),
            1,
            "prejoin ran another program"
        );
        (
            run.json()["result"].clone(),
            ["RTM_SETLINK", "bpf(", "rename"].map(|call| trace.contains(call)),
            carrier_changes("ens5"),
        )
    };
    let before = carrier_changes("ens5");
    let (result, calls, carrier) = traced();
    assert_eq!((result, calls), ("changed".into(), [true; 3]));
    assert!(carrier > before);
    assert_eq!(traced(), ("unchanged".into(), [false; 3], carrier));
}

#[test]
fn a_refused_probe_undoes_the_apply_and_gives_the_numbers() {
    enter();
    sh("ip -n vpc link set far mtu 9001");
    let run = with_config("apply --json", CONFIG).exits(1);
    assert_eq!(run.json()["result"], "rolled-back");
    run.says("has MTU 9001, and the limit is 3506")
        .says("veth: Peer MTU is too large to set XDP")
        .says("lower the MTU of far");
    assert_eq!((state("ens5"), program_id("ens5")), (BOOTED, None));
}

#[test]
fn a_write_that_the_kernel_refuses_is_undone_and_quoted() {
    enter();
    // The kernel's only check of a VLAN-like link against its parent comes at the write.
    sh("ip link add link ens5 name upper mtu 1500 type macvlan");
    let config =
        "interfaces: [{match: {name: ens5}, mtu: 2000}, {match: {name: upper}, mtu: 3000}]";
    with_config("apply", config)
        .exits(1)
        .says("cannot set mtu 3000 on upper")
        .says("Rolled back");
    assert_eq!(state("ens5"), BOOTED);
}

#[test]
fn revert_works_after_kill_9_at_every_step() {
    enter();
    let mut cut_off_halfway = 0;
    for call in CHANGING_CALLS {
        for nth in 1.. {
            sh("rm -f /run/prejoin/proofs.json");
            let was_killed = apply_hit_by("KILL", call, nth, CONFIG).is_some();
            cut_off_halfway += u32::from(![BOOTED, TUNED].contains(&state("ens5")));
            prejoin("revert").exits(0);
            assert_eq!(
                (state("ens5"), program_id("ens5")),
                (BOOTED, None),
                "killed at {call} {nth}"
            );
            if !was_killed {
                break;
            }
        }
    }
    assert!(cut_off_halfway > 0);
}

#[test]
fn a_lost_terminal_does_not_stop_an_apply_and_sigterm_undoes_it() {
    enter();
    assert_eq!(
        apply_hit_by("TERM", "/^rename", 1, CONFIG)
            .unwrap()
            .exits(1)
            .json()["result"],
        "rolled-back"
    );
    assert_eq!(state("ens5"), BOOTED);
    apply_hit_by("HUP", "/^rename", 1, CONFIG).unwrap().exits(0);
    assert_eq!(state("ens5"), TUNED);
}

#[test]
fn a_gate_that_is_stopped_halfway_leaves_its_originals_as_one_document() {
    crate::gate::enter_node();
    // The signal comes as the first originals are saved, and ends the run after that step.
    let strace =
        "strace -o /dev/null -P /run/prejoin/originals.json -e inject=/^rename:signal=TERM:when=1";
    under(strace, "gate -c -", CONFIG).exits(1);
    assert_ne!(state("ens5"), BOOTED);
    sh("python3 -m json.tool /run/prejoin/originals.json");
    prejoin("revert").exits(0);
    assert_eq!(state("ens5"), BOOTED);
}

#[test]
fn revert_follows_a_rename_and_leaves_other_namespaces_alone() {
    enter();
    with_config("apply", CONFIG).exits(0);
    under("ip netns exec vpc", "revert", "")
        .exits(0)
        .says("Nothing to put back");
    sh("ip link set ens5 down; ip link set ens5 name eth9");
    assert_eq!(
        prejoin("revert --json").exits(0).json()["result"],
        "changed"
    );
    assert_eq!(state("eth9"), BOOTED);
}

#[test]
fn applies_at_the_same_time_take_turns() {
    enter();
    let results: Vec<_> = std::thread::scope(|scope| {
        let threads = [(); 3].map(|()| {
            scope.spawn(|| with_config("apply --json", CONFIG).exits(0).json()["result"].take())
        });
        threads.map(|thread| thread.join().unwrap()).into()
    });
    assert_eq!(
        results.iter().filter(|result| *result == "changed").count(),
        1
    );
    prejoin("revert").exits(0);
    assert_eq!(state("ens5"), BOOTED);
}

#[test]
fn bad_input_names_its_cause_and_changes_nothing() {
    enter();
    add_pair("ens6", "far6");
    for (second_rule, code, cause) in [
        ("{match: {name: ens6}, mut: 1}", 2, "did you mean `mtu`?"),
        ("{match: {name: ens6}, mtu: 1500, mtu: 1500}", 2, "twice"),
        ("{match: {name: ens6}, mtu: [1]}", 2, "cannot be a list"),
        ("{match: {name: ens6}, queues: {rx: 9}}", 1, "takes 1 to 8"),
        (
            "{match: {name: ens6}, queues: {combined: 2}}",
            1,
            "use what the interface has: rx, tx",
        ),
        (
            "{match: {name: lo}, queues: {rx: 1}}",
            1,
            "lo has no queues.rx",
        ),
        (
            "{match: {name: ens6}, xdp: native, mtu: 9001}",
            1,
            "the limit is 3506",
        ),
        (
            "{match: {driver: ena}}",
            1,
            "the interfaces here are lo (loopback), ens5 (veth)",
        ),
        ("\0\u{1}\u{2}", 2, "binary data"),
    ] {
        let run = with_config("apply --json", format!("{CONFIG}  - {second_rule}\n"))
            .exits(code)
            .says(cause);
        assert_eq!(
            (&run.json()["result"], state("ens5")),
            (&"refused".into(), BOOTED)
        );
    }
}

#[test]
fn missing_privileges_are_named_before_anything_changes() {
    enter();
    for dropped in [
        "--reuid=65534 --regid=65534 --clear-groups",
        "--bounding-set=-net_admin,-sys_admin",
        "--bounding-set=-bpf,-sys_admin",
    ] {
        under(&format!("setpriv {dropped}"), "apply -c -", CONFIG)
            .exits(1)
            .says("as root")
            .says("nothing was changed");
        under(&format!("setpriv {dropped}"), "probe ens5", "")
            .exits(1)
            .says("as root");
        assert_eq!(state("ens5"), BOOTED);
    }
}

#[test]
fn the_primary_is_found_by_nodeadms_cache_then_by_route_and_never_guessed() {
    enter();
    add_pair("ens6", "far6");
    let config = "interfaces: [{match: {role: primary, driver: veth}, mtu: 1400}]";
    let primary =
        || with_config("plan --json", config).exits(0).json()["changes"][0]["link"].take();
    sh("ip address add 198.51.100.6/24 dev ens6; ip route add default via 198.51.100.1 metric 513");
    assert_eq!(primary(), "ens5");

    sh("ip route append default via 198.51.100.1 metric 512");
    with_config("apply", config)
        .exits(1)
        .says("ens5, ens6 are equally likely");

    sh(
        "ip route flush default; ip route add default metric 1 nexthop via 192.0.2.1 nexthop via 198.51.100.1",
    );
    with_config("apply", config)
        .exits(1)
        .says("ens5, ens6 are equally likely");

    write(
        "/run/eks/nodeadm/config.json",
        format!(
            r#"{{"status": {{"instance": {{"mac": {}}}}}}}"#,
            link("ens6")["address"]
        ),
    );
    assert_eq!(primary(), "ens6");
}

#[test]
fn an_mtu_that_would_take_ipv6_away_is_refused() {
    enter();
    sh(
        "echo 0 > /proc/sys/net/ipv6/conf/ens5/disable_ipv6; ip address add 2001:db8::5/64 dev ens5",
    );
    with_config("apply", "interfaces: [{match: {name: ens5}, mtu: 1279}]")
        .exits(1)
        .says("delete the IPv6 addresses");
    with_config("apply", "interfaces: [{match: {name: ens5}, mtu: 1280}]").exits(0);
    assert!(sh("ip address show ens5").contains("2001:db8::5"));
}

#[test]
fn revert_leaves_alone_what_prejoin_did_not_change() {
    enter();
    with_config(
        "apply",
        "interfaces: [{match: {name: ens5}, queues: {rx: 4}}]",
    )
    .exits(0);
    sh("ethtool -L ens5 tx 2");
    prejoin("revert").exits(0);
    assert_eq!(state("ens5"), (9001, 8, 2));
}

#[test]
fn undo_goes_backwards_where_one_link_limits_another() {
    enter_empty();
    add_pair("a0", "a1");
    sh("ip link set a0 mtu 1500; ip link set a1 mtu 1500; ip link add br0 type bridge");
    // The pair's second end has the lower index, and so changes first.
    let _program = attach_other_program("a0", aya::programs::XdpMode::Driver);
    let rules = "{match: {name: a1}, queues: {tx: 2}}, {match: {name: a0}, queues: {rx: 2}}, {match: {name: br0}, xdp: native}";
    with_config("apply", format!("interfaces: [{rules}]"))
        .exits(1)
        .says("Rolled back");
    assert_eq!([state("a0"), state("a1")], [(1500, 8, 8); 2]);
}

#[test]
fn a_proof_for_a_veth_ends_when_its_peer_changes() {
    enter();
    with_config("apply", CONFIG).exits(0);
    sh("ip -n vpc link set far mtu 9001");
    with_config("apply", CONFIG)
        .exits(1)
        .says("Peer MTU is too large");
}

#[test]
fn a_serving_node_is_not_disturbed_without_consent() {
    enter();
    write("/run/prejoin/serving", "");
    let carrier = carrier_changes("ens5");
    assert_eq!(
        with_config("plan --json", CONFIG).exits(0).json()["needsDisruption"],
        true
    );
    assert_eq!(
        with_config("apply --json", CONFIG)
            .exits(3)
            .says("--allow-disruption")
            .json()["result"],
        "refused"
    );
    prejoin("probe ens5").exits(3);
    assert_eq!((state("ens5"), carrier_changes("ens5")), (BOOTED, carrier));

    with_config("apply", "interfaces: [{match: {name: ens5}, mtu: 3498}]").exits(0);
    with_config("apply --allow-disruption", CONFIG).exits(0);
    with_config("apply", CONFIG).exits(0).says("Unchanged");
    prejoin("revert").exits(3);
    prejoin("uninstall --revert").exits(3);
    assert_eq!(state("ens5"), TUNED);
    prejoin("revert --allow-disruption").exits(0);
    assert_eq!(state("ens5"), BOOTED);
}

#[test]
fn save_writes_only_the_config_and_only_after_success() {
    enter();
    let user_data = include_str!("../config-sources/terraform.txt");
    with_config("apply --save", user_data.replace("3498", "9001")).exits(1);
    assert!(!fs::exists("/etc/prejoin").unwrap());
    with_config("apply --save", user_data).exits(0);
    assert_eq!(read("/etc/prejoin/config.yaml"), CONFIG);
}

#[test]
fn revert_after_kill_9_spares_a_link_that_the_apply_had_not_reached() {
    enter();
    add_pair("ens6", "peer6");
    let config = "interfaces: [{match: {name: ens*}, mtu: 3498, queues: {rx: 2}}]";
    for nth in 1.. {
        assert!(apply_hit_by("KILL", "sendto", nth, config).is_some());
        if state("ens5") != BOOTED {
            break;
        }
    }
    sh("ip link set ens6 mtu 1500");
    prejoin("revert").exits(0).says("ens5");
    assert_eq!((state("ens5"), state("ens6").0), (BOOTED, 1500));
}

#[test]
fn apply_ends_on_sigterm_although_no_one_reads_its_output() {
    enter();
    write("/run/lab/config.yaml", CONFIG);
    let (_unread, mut output) = std::io::pipe().unwrap();
    std::io::Write::write_all(&mut output, &vec![0; 65536]).unwrap();
    let mut command = prejoin_command("apply -c /run/lab/config.yaml");
    let mut apply = Background::start(command.stdout(output.try_clone().unwrap()).stderr(output));
    wait_until("its work is done", || {
        prejoin("status").stdout.contains("Ready:  yes")
    });
    sh("flock /run/prejoin/lock true");
    apply.signal(nix::sys::signal::Signal::SIGTERM);
    wait_until("it has ended", || apply.0.try_wait().unwrap().is_some());
    assert_eq!(
        (apply.0.wait().unwrap().code(), state("ens5")),
        (Some(0), TUNED)
    );
}
