//! Nothing but a regular file is ever replaced.

use std::process::Stdio;

use crate::lab::*;

const REFUSAL: &str = "not a regular file";
/// Opening a FIFO would wait for ever.
const BOUNDED: &str = "timeout -s KILL 60";

/// Puts each other kind of file at `path` in turn, and checks that `attempt` leaves it there.
fn assert_is_never_replaced(path: &str, attempt: impl Fn()) {
    write("/run/lab/target", "untouched");
    for make in [
        "mknod $path c 1 3",
        "mkfifo $path",
        "mkdir $path",
        "ln -s /run/lab/target $path",
    ] {
        sh(&format!(
            "path={path}; rm -rf $path; mkdir -p ${{path%/*}}; {make}"
        ));
        let identity = || sh(&format!("stat -c '%F %a %i' {path}; cat /run/lab/target"));
        let before = identity();
        attempt();
        assert_eq!(identity(), before);
    }
    sh(&format!("rm {path}"));
}

#[test]
fn the_metrics_replace_only_a_regular_file() {
    enter_empty();
    assert_is_never_replaced("/run/lab/metrics", || {
        let log = std::fs::File::create("/run/lab/log").unwrap();
        let mut daemon = prejoin_command("daemon --metrics-file /run/lab/metrics");
        let daemon = Background::start(daemon.stdout(Stdio::null()).stderr(log));
        wait_until(REFUSAL, || read("/run/lab/log").contains(REFUSAL));
        drop(daemon);
        under(BOUNDED, "uninstall", "");
    });
}

#[test]
fn save_replaces_only_a_regular_file() {
    enter();
    assert_is_never_replaced("/etc/prejoin/config.yaml", || {
        under(BOUNDED, "apply --save -c -", CONFIG)
            .exits(1)
            .says(REFUSAL);
    });
}

#[test]
fn install_replaces_only_regular_files() {
    enter_empty();
    for target in [
        "usr/local/bin/prejoin",
        "etc/systemd/system/prejoin-daemon.service",
    ] {
        assert_is_never_replaced(&format!("/run/image/{target}"), || {
            under(BOUNDED, "install --root /run/image", "")
                .exits(1)
                .says(REFUSAL);
        });
    }
}
