//! Where a service's words go: the journal, and for failures the console as well.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixDatagram;
use std::sync::LazyLock;
use std::time::Duration;

use nix::libc::{O_NOCTTY, O_NONBLOCK};

use crate::deadline::Deadline;
use crate::finding::{Finding, Severity, printable};

const JOURNAL_SOCKET: &str = "/run/systemd/journal/socket";
const PRIORITY_ERROR: u8 = 3;
const PRIORITY_WARNING: u8 = 4;
const PRIORITY_INFO: u8 = 6;
const TIME_TO_WRITE: Duration = Duration::from_secs(2);

/// Set only under a unit whose output goes to the journal.
static JOURNAL: LazyLock<Option<UnixDatagram>> = LazyLock::new(|| {
    let socket = std::env::var_os("JOURNAL_STREAM").and_then(|_| UnixDatagram::unbound().ok())?;
    socket.set_write_timeout(Some(TIME_TO_WRITE)).ok().map(|()| socket)
});

pub fn info(message: impl std::fmt::Display) {
    write("prejoin", PRIORITY_INFO, &message.to_string());
}

/// A line of a hook's output, under the hook's own name.
pub fn hook_output(name: &str, line: &str) {
    write(name, PRIORITY_INFO, line);
}

pub fn finding(finding: &Finding) {
    let priority = match finding.severity {
        Severity::Error => PRIORITY_ERROR,
        Severity::Warning => PRIORITY_WARNING,
        Severity::Note => PRIORITY_INFO,
    };
    for line in format!("{}: {finding}", finding.severity).lines() {
        write("prejoin", priority, line);
    }
}

/// Trouble that may come up at every check, and is logged only when it is new.
#[derive(Debug, Default)]
pub struct Recurring(Option<Finding>);

impl Recurring {
    pub fn tell(&mut self, trouble: Option<Finding>) {
        if trouble != self.0 {
            trouble.iter().for_each(finding);
            self.0 = trouble;
        }
    }
}

/// Nodes that fail are terminated before anyone logs in, and only the console's output is kept.
pub fn to_console<'a>(findings: impl IntoIterator<Item = &'a Finding>) {
    let text: Vec<_> = findings.into_iter().map(|finding| format!("{}: {finding}", finding.severity)).collect();
    let lines: Vec<_> = text.iter().flat_map(|text| text.lines()).map(|line| format!("prejoin: {line}\n")).collect();
    let open = || File::options().append(true).custom_flags(O_NOCTTY | O_NONBLOCK).open("/dev/console").ok();
    let Some(mut console) = (!lines.is_empty()).then(open).flatten() else { return };

    // A serial line that no one drains must not hold the boot.
    let text = lines.concat();
    let mut left = text.as_bytes();
    let _ = Deadline::after(TIME_TO_WRITE).uninterruptible().wait_for(|| match console.write(left) {
        Ok(written) => {
            left = &left[written..];
            left.is_empty().then_some(())
        }
        Err(error) => (error.kind() != io::ErrorKind::WouldBlock).then_some(()),
    });
}

fn write(identifier: &str, priority: u8, line: &str) {
    // With no line break left in it, a message cannot pass for a field of its own.
    let line = printable(line);
    let entry = format!("SYSLOG_IDENTIFIER={identifier}\nPRIORITY={priority}\nMESSAGE={line}\n");
    if JOURNAL.as_ref().is_none_or(|socket| socket.send_to(entry.as_bytes(), JOURNAL_SOCKET).is_err()) {
        let _ = io::stderr().write_all(format!("{identifier}: {line}\n").as_bytes());
    }
}
