//! What is logged, and that a log which no one reads holds nothing up. The journal is a stand-in: only its socket.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixDatagram;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::gate::enter_node;
use crate::lab::*;

const LINES: usize = 20_000;

/// A gate whose hook prints more than a pipe or a socket holds.
fn chatty_gate(timeout: &str) -> Command {
    enter_node();
    write(
        "/etc/prejoin/config.yaml",
        format!("timeout: {timeout}\nhooks: [{{name: chatty, run: seq {LINES}}}]"),
    );
    let mut gate = prejoin_command("gate");
    gate.stdout(Stdio::null());
    gate
}

/// As under systemd, `JOURNAL_STREAM` has the device and inode of stderr.
fn start_with_journal(mut gate: Command) -> (Background, UnixDatagram) {
    fs::create_dir_all("/run/systemd/journal").unwrap();
    let journal = UnixDatagram::bind("/run/systemd/journal/socket").unwrap();
    let stderr = File::create("/run/lab/stderr").unwrap();
    let stream = stderr
        .metadata()
        .map(|file| format!("{}:{}", file.dev(), file.ino()))
        .unwrap();
    (
        Background::start(gate.env("JOURNAL_STREAM", stream).stderr(stderr)),
        journal,
    )
}

/// The journal's native protocol: `NAME=VALUE`, or the name, a line break, a 64-bit length and the value.
fn fields(mut entry: &[u8]) -> HashMap<String, String> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut fields = HashMap::new();
    while let Some(end) = entry.iter().position(|byte| b"=\n".contains(byte)) {
        let (name, rest) = (&entry[..end], &entry[end + 1..]);
        let (value, rest) = if entry[end] == b'=' {
            rest.split_at(rest.iter().position(|byte| *byte == b'\n').unwrap())
        } else {
            let (length, rest) = rest.split_first_chunk().unwrap();
            rest.split_at(u64::from_le_bytes(*length).try_into().unwrap())
        };
        // A second identifier would also file the line under prejoin's own name.
        assert_eq!(
            fields.insert(text(name), text(value)),
            None,
            "{} is given twice",
            text(name)
        );
        entry = &rest[1..];
    }
    fields
}

#[track_caller]
fn assert_ends(gate: &mut Background) {
    wait_until("the gate has ended", || {
        gate.0.try_wait().unwrap().is_some()
    });
    let result = prejoin("status --json").json()["gate"]["result"].take();
    assert!(result == "passed" || result == "failed", "{result}");
}

#[track_caller]
fn assert_is_every_line(lines: &[impl AsRef<str>]) {
    assert_eq!(lines.len(), LINES);
    assert!(
        lines
            .iter()
            .zip(1..)
            .all(|(line, number)| line.as_ref().parse() == Ok(number))
    );
}

#[test]
fn a_journal_that_is_not_drained_does_not_hold_the_gate() {
    let (mut gate, _journal) = start_with_journal(chatty_gate("3s"));
    assert_ends(&mut gate);
}

#[test]
fn a_stderr_that_is_not_drained_does_not_hold_the_gate() {
    assert_ends(&mut Background::start(
        chatty_gate("3s").stderr(Stdio::piped()),
    ));
}

#[test]
fn a_journal_that_is_drained_gets_every_line_of_a_hook_under_its_name() {
    let (mut gate, journal) = start_with_journal(chatty_gate("60s"));
    journal
        .set_read_timeout(Some(Duration::from_millis(100)))
        .unwrap();
    let (mut lines, mut entry) = (Vec::new(), vec![0; 1 << 16]);
    wait_until("the gate has ended", || {
        let has_ended = gate.0.try_wait().unwrap().is_some();
        while let Ok(length) = journal.recv(&mut entry) {
            let mut fields = fields(&entry[..length]);
            if fields
                .get("SYSLOG_IDENTIFIER")
                .is_some_and(|name| name == "chatty")
            {
                lines.extend(fields.remove("MESSAGE"));
            }
        }
        has_ended
    });
    assert_is_every_line(&lines);
}

#[test]
fn a_stderr_that_is_drained_gets_every_line_of_a_hook() {
    let stderr = run(&mut chatty_gate("60s"), b"").exits(0).stderr;
    assert_is_every_line(
        &stderr
            .lines()
            .filter_map(|line| line.strip_prefix("chatty: "))
            .collect::<Vec<_>>(),
    );
}

#[test]
fn verbose_shows_each_kernel_request_and_decision_and_only_on_stderr() {
    enter();
    for (arguments, level, is_verbose) in [
        ("apply --json", None, false),
        ("-v apply --json", None, true),
        ("apply --json -v", None, true),
        ("apply --json", Some(("PREJOIN_LOG", "debug")), true),
    ] {
        let run = run(
            prejoin_command(arguments).args(["-c", "-"]).envs(level),
            CONFIG.as_bytes(),
        )
        .exits(0);
        assert_eq!(run.json()["result"], "changed");
        let shown = ["set mtu 3498 on ens5", "probe"].map(|words| run.stderr.contains(words));
        assert_eq!(shown, [is_verbose; 2], "{arguments}\n{}", run.stderr);
        prejoin("revert").exits(0);
    }
}
