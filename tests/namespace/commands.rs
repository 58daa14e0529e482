use std::fs;

use crate::lab::*;

#[test]
fn the_demo_does_the_main_job_and_touches_nothing_outside() {
    enter();
    let demo = prejoin("demo").exits(0);
    demo.says("kernel: veth: Peer MTU is too large")
        .says("attached in driver mode")
        .says("largest frame 3512")
        .says("Unchanged.");
    assert_eq!(state("ens5"), BOOTED);
    assert!(!fs::exists("/run/prejoin").unwrap());
}

#[test]
fn the_demo_says_how_to_get_root() {
    enter_empty();
    under(
        "setpriv --reuid=65534 --regid=65534 --clear-groups",
        "demo",
        "",
    )
    .exits(1)
    .says("sudo /run/lab/prejoin demo");
}

#[test]
fn config_prints_a_valid_config_and_none_of_the_user_data() {
    enter_empty();
    let printed = with_config("config", include_str!("../config-sources/eksctl.txt"))
        .exits(0)
        .stdout;
    assert!(!printed.contains("hunter2") && !printed.contains("alder"));
    let config = |text| with_config("config --json", text).exits(0).json()["config"].take();
    assert_eq!(config(&*printed), config(CONFIG));
    assert_eq!(config(CONFIG)["interfaces"][0]["mtu"], 3498);
}

#[test]
fn text_from_a_config_or_a_link_cannot_drive_the_terminal() {
    enter_empty();
    sh("ip link add \"$(printf 'a\\033[2J')\" type bridge");
    for config in [
        r#"{"\e[2J": 1}"#,
        r#"interfaces: [{match: {name: "\e"}}]"#,
        "interfaces: [{match: {name: a*}, mtu: 1400}]",
    ] {
        let run = run(
            prejoin_command("plan -c -").env("CLICOLOR_FORCE", "1"),
            config.as_bytes(),
        )
        .says("\\u{1b}");
        assert!(!(run.stdout + &run.stderr).contains("\x1b[2J"));
    }
}

#[test]
fn json_gives_a_hooks_text_whole_and_cannot_drive_the_terminal() {
    enter_empty();
    let printed = with_config(
        "config --json",
        r#"hooks: [{name: odd, run: "a\e[2Jb\x7fc\x9bd\u202ee\tf\ng"}]"#,
    );
    assert_eq!(
        printed.json()["config"]["hooks"][0]["run"],
        "a\x1b[2Jb\x7fc\u{9b}d\u{202e}e\tf\ng"
    );
    assert!(
        printed
            .stdout
            .chars()
            .all(|c| c.is_ascii_graphic() || " \n".contains(c))
    );
}

#[test]
fn output_that_cannot_be_written_is_a_failure() {
    enter_empty();
    run(
        command("sh").args(["-c", &format!("'{BINARY}' schema > /dev/full")]),
        b"",
    )
    .exits(1)
    .says("No space left");
}

#[test]
fn bash_completes_commands() {
    enter_empty();
    write(
        "/run/lab/completions",
        prejoin("completions bash").exits(0).stdout,
    );
    let script = ". /run/lab/completions; COMP_WORDS=(prejoin rev) COMP_CWORD=1; _prejoin prejoin rev prejoin; echo $COMPREPLY";
    assert_eq!(
        run(command("bash").args(["-c", script]), b"").stdout,
        "revert\n"
    );
}
