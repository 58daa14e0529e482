//! An update of the operator's program cannot hurt the node, or lose what its maps hold.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::daemon;
use crate::lab::*;
use crate::loading::*;
use crate::program::{bpftool, pins};

const ALLOW_TCP: &str =
    "setup: 'bpftool map update pinned $PREJOIN_MAPS/allowed key 6 0 0 0 value 1 0 0 0'";
const KUBECONFIG: &str = "{current-context: k, contexts: [{name: k, context: {cluster: k, user: k}}], users: [{name: k, user: {}}],
  clusters: [{name: k, cluster: {server: 'https://api.example'}}]}";

/// A stand-in that only takes connections.
fn start_api_server() -> Background {
    write("/var/lib/kubelet/kubeconfig", KUBECONFIG);
    write("/run/lab/hosts", "192.0.2.1 api.example\n");
    sh("mount --bind /run/lab/hosts /etc/hosts");
    let listen = "import socket; s = socket.create_server(('', 443)); open('/run/lab/listens', 'w')\nwhile True: s.accept()";
    let server =
        Background::start(command("ip").args(["netns", "exec", "vpc", "python3", "-c", listen]));
    wait_until("it listens", || fs::exists("/run/lab/listens").unwrap());
    server
}

/// As far as a namespace has one: all that is in memory goes, and `/var/lib` stays.
pub fn reboot() {
    sh(
        "for link in /sys/fs/bpf/prejoin/links/*; do bpftool link detach pinned $link; done
        rm -r /run/prejoin /sys/fs/bpf/prejoin; ip link set ens5 mtu 9001",
    );
}

fn map(name: &str) -> Value {
    bpftool(&format!("map show pinned {MAPS}/{name}"))
}

#[test]
fn an_update_that_cuts_off_the_api_server_is_undone_and_the_next_boot_has_the_program_that_worked()
{
    enter_with_firewall("");
    let _server = start_api_server();
    with_config("apply", config(""))
        .exits(1)
        .says("the API server at 192.0.2.1:443 stopped answering");
    prejoin(&format!("probe ens5 --object {OBJECT}"))
        .exits(1)
        .says("TCP from the API server");
    assert_eq!(program_id("ens5"), None);

    with_config("apply --save", config(ALLOW_TCP)).exits(0);
    let good = (
        program_id("ens5"),
        prejoin("status --json").json()["programHash"].take(),
    );
    assert_eq!(good.1, sh(&format!("sha256sum {OBJECT}"))[..12]);
    compile("-DALLOWED_VALUE=__u64");
    with_config("apply", config(""))
        .exits(1)
        .says("Rolled back");
    assert_eq!(program_id("ens5"), good.0);
    let status = prejoin("status")
        .exits(0)
        .says("was undone")
        .says("the API server");
    assert!(
        !status.stderr.contains("prejoin apply"),
        "{}",
        status.stderr
    );

    reboot();
    prejoin("gate").exits(0);
    assert_eq!(
        prejoin("status --json").exits(0).says("was undone").json()["programHash"],
        good.1
    );
    let _daemon = daemon::start();
    let version = env!("CARGO_PKG_VERSION");
    daemon::wait_for_metric(&format!(
        r#"prejoin_info{{version="{version}",program={}}} 1"#,
        good.1
    ));

    compile("-DROOM=8");
    prejoin("apply").exits(0);
    assert_eq!(prejoin("status").exits(0).stderr, "");
    assert_eq!(fs::read_dir("/var/lib/prejoin/objects").unwrap().count(), 1);
}

#[test]
fn a_map_of_any_type_that_grows_keeps_its_entries_in_a_directory_that_stays() {
    enter_with_firewall("-DEVERY_KIND");
    with_config("apply", config("")).exits(0);
    let index = link("ens5")["ifindex"].take();
    sh(&format!(
        "cd {MAPS}; mkdir /run/lab/pod; mount --bind . /run/lab/pod
        for map in array per_cpu recent flows; do bpftool map update pinned $map key 2 0 0 0 value 7 0 0 0; done
        bpftool map update pinned prefixes key 8 0 0 0 10 0 0 0 value 7 0 0 0
        bpftool map update pinned ports key 1 0 0 0 value {index} 0 0 0
        bpftool map update pinned cpus key 0 0 0 0 value 64 0 0 0
        bpftool map update pinned stages key 1 0 0 0 value pinned /sys/fs/bpf/prejoin/programs/*/program
        for map in waiting newest; do for value in 1 2; do bpftool map update pinned $map value $value 0 0 0; done; done"
    ));
    let entries = || {
        sh("cd /run/lab/pod; for map in array per_cpu recent flows; do bpftool map lookup pinned $map key 2 0 0 0; done
            bpftool map lookup pinned prefixes key 8 0 0 0 10 0 0 0; bpftool map lookup pinned cpus key 0 0 0 0
            for map in ports stages; do bpftool map lookup pinned $map key 1 0 0 0; done
            for map in waiting newest; do bpftool map peek pinned $map; done")
    };
    let before = entries();

    // The second entry stands for one that the old program adds while the new one is set up.
    write("/run/prejoin/serving", "");
    compile("-DEVERY_KIND -DROOM=16");
    with_config(
        "apply",
        config(&format!(
            "setup: 'bpftool map update pinned {MAPS}/allowed key 17 0 0 0 value 1 0 0 0'"
        )),
    )
    .exits(0);
    assert_eq!((entries(), datagrams_that_pass()), (before, 5));
    for name in ["allowed", "array", "ports", "stages", "waiting", "flows"] {
        assert_eq!(
            bpftool(&format!("map show pinned /run/lab/pod/{name}"))["max_entries"],
            16,
            "{name}"
        );
    }
    assert_eq!(
        bpftool("map show pinned /sys/fs/bpf/flows")["id"],
        map("flows")["id"]
    );
}

#[test]
fn a_map_that_grows_follows_deletions_and_keeps_what_setup_wrote_and_a_full_lru_map_loses_nothing()
{
    enter_with_firewall("-DRECENT -DROOM=1000");
    with_config("apply", config("")).exits(0);
    sh(&format!(
        "cd {MAPS}; for key in 6 17; do bpftool map update pinned allowed key $key 0 0 0 value 1 0 0 0; done
        for n in $(seq 990); do echo map update pinned recent key $((n % 256)) $((n / 256)) 0 0 value 1 0 0 0; done >/run/lab/fill
        taskset 1 bpftool batch file /run/lab/fill"
    ));
    let dump = |name| bpftool(&format!("map dump pinned {MAPS}/{name}"));
    let recent = || dump("recent").as_array().unwrap().len();
    let before = recent();

    compile("-DRECENT -DROOM=1001");
    let setup = format!(
        "setup: 'bpftool map update pinned $PREJOIN_MAPS/allowed key 6 0 0 0 value 9 0 0 0; cd {MAPS};
          bpftool map update pinned allowed key 6 0 0 0 value 2 0 0 0; bpftool map delete pinned allowed key 17 0 0 0'"
    );
    with_config("apply", config(&setup)).exits(0);
    let allowed = dump("allowed");
    assert_eq!(
        (&allowed[0]["value"][0], &allowed[1]),
        (&json!("0x09"), &Value::Null)
    );
    assert!(before > 900 && recent() == before, "{before}, {}", recent());
}

#[test]
fn what_a_setup_wrote_to_a_running_program_is_undone_if_it_fails_or_cuts_the_node_off() {
    enter_with_firewall("");
    let _server = start_api_server();
    with_config("apply", config(ALLOW_TCP)).exits(0);
    let state = || {
        (
            program_id("ens5"),
            sh(&format!("bpftool map dump pinned {MAPS}/allowed")),
        )
    };
    let before = state();
    let cut_off = "bpftool map delete pinned $PREJOIN_MAPS/allowed key 6 0 0 0";
    let fail = "bpftool map update pinned $PREJOIN_MAPS/allowed key 17 0 0 0 value 1 0 0 0; false";
    for (flags, setup, cause) in [
        ("", cut_off, "stopped answering"),
        ("-DOTHERS", cut_off, "stopped answering"),
        ("-DOTHERS", fail, "setup"),
    ] {
        compile(flags);
        with_config(
            "apply",
            config(&format!("name: firewall, setup: '{setup}'")),
        )
        .exits(1)
        .says(cause);
        assert_eq!(state(), before, "{setup}");
    }
}

#[test]
fn a_link_that_goes_to_another_links_program_needs_consent_and_a_kill_gives_it_its_own_back() {
    enter_with_firewall("-DOTHERS");
    sh("ip link add ens6 up type veth peer name far6");
    let giving_ens6 = |name| {
        format!(
            "interfaces: [{{match: {{name: ens5}}, mtu: 1500, program: {{object: {OBJECT}, name: outside}}}},
              {{match: {{name: ens6}}, mtu: 1500, program: {{object: {OBJECT}, name: {name}}}}}]"
        )
    };
    with_config("apply", giving_ens6("firewall")).exits(0);
    let own = program_id("ens6");
    write("/run/prejoin/serving", "");
    with_config("apply", giving_ens6("outside"))
        .exits(3)
        .says("the map allowed");

    let strace = "strace -o /run/lab/trace -e trace=/^rename -P /run/prejoin/active.json -e inject=/^rename:signal=KILL";
    under(
        strace,
        "apply --allow-disruption -c -",
        &giving_ens6("outside"),
    );
    assert!(read("/run/lab/trace").contains("killed by SIGKILL"));
    wait_until("its own program is back", || program_id("ens6") == own);
}

#[test]
fn entries_that_cannot_be_kept_are_named_and_need_consent() {
    enter_with_firewall("-DSOCKETS");
    with_config("apply", config("")).exits(0);
    write("/run/prejoin/serving", "");
    let id = program_id("ens5");
    for (flags, map) in [
        ("-DSOCKETS -DROOM=8", "sockets"),
        ("", "sockets"),
        ("-DSOCKETS -DROOM=2", "allowed"),
        ("-DSOCKETS -DALLOWED_VALUE=__u64", "allowed"),
    ] {
        compile(flags);
        with_config("plan", config(""))
            .exits(0)
            .says(&format!("loses entries of the map {map}"));
        with_config("apply", config(""))
            .exits(3)
            .says(&format!("the map {map}"));
        assert_eq!(program_id("ens5"), id);
    }
    compile("-DALLOWED_VALUE=__u64 -DCOUNTS");
    with_config("apply --allow-disruption", config("")).exits(0);
    assert_eq!(map("allowed")["bytes_value"], 8);
    compile("-DALLOWED_VALUE=__u64");
    with_config("apply", config(""))
        .exits(0)
        .says("start afresh");
}

#[test]
fn a_map_that_is_pinned_by_name_is_shared_and_another_loaders_pin_is_left_as_it_is() {
    enter_with_firewall("-DEVERY_KIND -DOTHERS");
    sh("ip link add ens6 up type veth peer name far6");
    let rule = |link, name| {
        format!(
            "{{match: {{name: {link}}}, mtu: 1500, program: {{object: {OBJECT}, name: {name}}}}}"
        )
    };
    let both = format!(
        "interfaces: [{}, {}]",
        rule("ens5", "firewall"),
        rule("ens6", "outside")
    );
    let assert_shared = || {
        let ids = ["prejoin/maps/outside/flows", "flows"]
            .map(|pin| bpftool(&format!("map show pinned /sys/fs/bpf/{pin}"))["id"].take());
        assert_eq!(ids, [map("flows")["id"].take(), map("flows")["id"].take()]);
    };
    with_config("apply", &both).exits(0);
    assert_shared();
    compile("-DEVERY_KIND -DOTHERS -DROOM=8");
    with_config("apply", &both).exits(0);
    assert_shared();

    sh(&format!("cd '{CHECKOUT}/tests/programs'; ./compile firewall.c /run/lab/other.o -DEVERY_KIND -DROOM=8 -DREADS_FLOWS
        bpftool prog load /run/lab/other.o /sys/fs/bpf/other; touch /run/prejoin/serving"));
    compile("-DEVERY_KIND -DOTHERS -DROOM=16");
    with_config("apply", &both).exits(3).says("the map flows");
    sh("rm /sys/fs/bpf/other /run/prejoin/serving");
    compile("-DEVERY_KIND -DOTHERS -DROOM=8");
    prejoin("revert").exits(0);
    assert_eq!(pins(), "");

    let create = "rm -f /sys/fs/bpf/flows; bpftool map create /sys/fs/bpf/flows type hash key 4 value 4 name flows entries";
    sh(&format!("{create} 2"));
    with_config("apply", &both)
        .exits(1)
        .says("is a map with another definition");
    sh(&format!("{create} 8"));
    with_config("apply", &both).exits(0);
    assert_shared();
    prejoin("revert").exits(0);
    assert_eq!(pins(), "/sys/fs/bpf/flows\n");
}

#[test]
fn checks_let_nothing_through_that_the_program_drops() {
    enter_with_firewall("");
    with_config("apply", config("")).exits(0);
    let flood = "while :; do echo >/dev/udp/192.0.2.5/9000; done";
    let _flood = Background::start(
        command("ip")
            .args(["netns", "exec", "vpc", "bash", "-c", flood])
            .stderr(Stdio::null()),
    );
    let before = crate::data_path::udp_received();
    with_config(
        "apply",
        config("").replace("mtu:", "prove: [drop, tx, af-xdp], mtu:"),
    )
    .exits(0)
    .says("af-xdp  works");
    assert_eq!(crate::data_path::udp_received(), before);
}

#[test]
fn a_kill_at_any_point_of_a_swap_or_a_check_leaves_the_old_program_attached() {
    enter_with_firewall("");
    with_config("apply", config("")).exits(0);
    let old = program_id("ens5");
    compile("-DROOM=8");
    let new = config("").replace("mtu:", "prove: [drop], mtu:");
    let mut swaps_undone = 0;
    for nth in 1.. {
        let strace = format!(
            "strace -o /run/lab/trace -e trace=/^rename,bpf -e inject=/^rename:signal=KILL:when={nth}"
        );
        under(&strace, "apply -c -", &new);
        let trace = read("/run/lab/trace");
        if trace
            .lines()
            .any(|call| call.contains("active.json") && call.ends_with("= 0"))
        {
            break;
        }
        swaps_undone += usize::from(trace.contains("BPF_LINK_UPDATE"));
        wait_until("the old program is back", || {
            Some(program_id("ens5").unwrap()) == old
        });
    }
    assert!(swaps_undone >= 2, "{swaps_undone}");
    wait_until("its maps have their name", || {
        map("allowed")["max_entries"] == 8
    });
    prejoin("status").exits(0);
}

#[test]
fn asking_the_gateway_leaves_its_neighbour_entry_as_it_was() {
    enter_with_firewall("");
    sh("ip neighbour replace 192.0.2.1 dev ens5 managed extern_learn");
    let has_its_flags = || {
        ["managed", "extern_learn"]
            .iter()
            .all(|flag| sh("ip neighbour show 192.0.2.1").contains(flag))
    };
    with_config("apply", config("")).exits(0);
    assert!(has_its_flags());

    // With no raw socket, as in its sandbox, the daemon has the kernel ask.
    sh("bpftool link detach pinned /sys/fs/bpf/prejoin/links/*");
    let limited = [
        "--bounding-set=-all,+net_admin",
        "--inh-caps=-all",
        BINARY,
        "daemon",
    ];
    let _daemon = daemon::start_as(command("setpriv").args(limited));
    assert!(program_id("ens5").is_some() && has_its_flags());
    assert!(!read("/run/lab/daemon.log").contains("no gateway answers"));
}

#[test]
fn a_program_that_leaves_the_config_is_taken_off_and_revert_needs_no_record_of_it() {
    enter_with_firewall("");
    for without in [
        "interfaces: [{match: {name: ens5}, mtu: 9001}]",
        "interfaces: []",
        CONFIG,
    ] {
        with_config("apply --allow-disruption", config("")).exits(0);
        write("/run/prejoin/serving", "");
        with_config("plan", without)
            .exits(0)
            .says("No longer in the config");
        with_config("apply", without)
            .exits(3)
            .says("detaching the program of ens5");
        let applied = with_config("apply --allow-disruption --json", without)
            .exits(0)
            .json();
        assert_eq!((program_id("ens5"), pins()), (None, String::new()));
        assert!(without != CONFIG || applied["xdp"][0]["proof"] == "probe");
    }

    with_config("apply --allow-disruption", config("")).exits(0);
    let id = program_id("ens5");
    let fails_late = "timeout: 2s\ninterfaces: [{match: {name: ens5}, prove: [zero-copy]}]";
    with_config("apply --allow-disruption", fails_late)
        .exits(1)
        .says("Rolled back");
    assert_eq!(program_id("ens5"), id);

    sh("rm /run/prejoin/originals.json /run/prejoin/programs.json");
    assert_eq!(
        prejoin("revert --allow-disruption --json").exits(0).json()["changes"][0]["to"],
        json!(null)
    );
    assert_eq!((program_id("ens5"), pins()), (None, String::new()));
}
