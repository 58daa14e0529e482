//! Runs another program under a deadline, in a process group of its own.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, Read};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use prejoin_core::deadline::{Deadline, Stopped};
use prejoin_core::file::fix_for;
use prejoin_core::finding::Explain;

use crate::apply::Host;

const POLL_MILLISECONDS: u8 = 20;
const TIME_TO_DIE: Duration = Duration::from_secs(2);
const LONGEST_LINE: usize = 4096;
/// All that a pipe holds, so that one read empties it.
const PIPE_SIZE: usize = 64 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("could not be started: {0}")]
    Start(#[from] io::Error),
    #[error("was killed, because {0}")]
    Stopped(#[from] Stopped),
    #[error("failed ({0})")]
    Failed(ExitStatus),
}

/// One of the system's own tools failed.
#[derive(Debug, thiserror::Error)]
#[error("`{command}` {cause}{}", last_line.as_ref().map(|line| format!(": {line}")).unwrap_or_default())]
pub struct ToolError {
    command: String,
    pub cause: RunError,
    last_line: Option<String>,
}

/// Shows `on_line` its stderr, and its stdout too unless that has a file.
pub fn run(
    mut command: Command,
    stdout: Option<File>,
    deadline: Deadline,
    on_line: &mut dyn FnMut(&str),
) -> Result<(), RunError> {
    let (reader, writer) = io::pipe()?;
    let stdout: Stdio = if let Some(file) = stdout { file.into() } else { writer.try_clone()?.into() };
    command.stdin(Stdio::null()).stdout(stdout).stderr(writer).process_group(0);
    let mut child = command.env_remove("NOTIFY_SOCKET").spawn()?;
    // It holds the pipe's other end.
    drop(command);

    let mut output = Lines { pipe: Some(reader), partial: Vec::new(), on_line };
    let ended = output.follow(&mut child, deadline);
    if ended.is_err() {
        output.kill_group(&mut child);
    }
    // Not to the pipe's end: something left running in the background may keep it open for ever.
    output.read(0);
    output.flush();
    ended
}

/// Runs a tool such as `systemctl`, and gives its lines.
pub fn tool(host: &dyn Host, program: &str, arguments: &[&str], deadline: Deadline) -> Result<Vec<String>, ToolError> {
    let mut command = Command::new(program);
    command.args(arguments).env("LC_ALL", "C");
    let mut lines = Vec::new();
    tracing::debug!("running `{program} {}`", arguments.join(" "));
    match host.run(command, deadline, &mut |line| lines.push(line.to_owned())) {
        Ok(()) => Ok(lines),
        Err(cause) => {
            Err(ToolError { command: [&[program], arguments].concat().join(" "), cause, last_line: lines.pop() })
        }
    }
}

struct Lines<'a> {
    /// `None` once every writer has closed it.
    pipe: Option<PipeReader>,
    partial: Vec<u8>,
    on_line: &'a mut dyn FnMut(&str),
}

impl Lines<'_> {
    fn follow(&mut self, child: &mut Child, deadline: Deadline) -> Result<(), RunError> {
        let status = loop {
            if self.pipe.is_none() {
                break deadline.wait_for(|| child.try_wait().transpose())??;
            }
            self.read(POLL_MILLISECONDS);
            if let Some(status) = child.try_wait()? {
                break status;
            }
            deadline.check()?;
        };
        if status.success() { Ok(()) } else { Err(RunError::Failed(status)) }
    }

    /// Every member gets time to act on SIGTERM, also once the first has ended.
    fn kill_group(&mut self, child: &mut Child) {
        let group = Pid::from_raw(child.id().cast_signed());
        let grace = || Deadline::after(TIME_TO_DIE).uninterruptible();
        // An error means that the group is empty.
        let _ = killpg(group, Signal::SIGTERM);
        let emptied = grace().wait_for(|| {
            self.read(0);
            let _ = child.try_wait();
            killpg(group, None).err()
        });
        if emptied.is_err() {
            let _ = killpg(group, Signal::SIGKILL);
            // A process that is stuck in the kernel outlasts even SIGKILL, and must not hold us with it.
            let _ = grace().wait_for(|| child.try_wait().transpose());
        }
    }

    fn read(&mut self, wait_milliseconds: u8) {
        let Some(pipe) = &mut self.pipe else { return };
        if poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], wait_milliseconds) != Ok(1) {
            return;
        }
        let mut bytes = vec![0; PIPE_SIZE];
        let length = pipe.read(&mut bytes).unwrap_or(0);
        if length == 0 {
            self.pipe = None;
        }
        for byte in &bytes[..length] {
            if *byte == b'\n' || self.partial.len() == LONGEST_LINE {
                self.flush();
            }
            self.partial.extend((*byte != b'\n').then_some(byte));
        }
    }

    fn flush(&mut self) {
        let line = std::mem::take(&mut self.partial);
        if !line.trim_ascii_end().is_empty() {
            (self.on_line)(&String::from_utf8_lossy(line.trim_ascii_end()));
        }
    }
}

impl RunError {
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Start(cause) if cause.kind() == ErrorKind::NotFound)
    }

    /// `None` for a program that did start.
    pub fn fix_for_start(&self) -> Option<&'static str> {
        let Self::Start(cause) = self else { return None };
        Some(match cause.kind() {
            ErrorKind::NotFound => "check that its program, or the interpreter in its #! line, is on this image",
            ErrorKind::PermissionDenied => "make its program executable, and keep it off a `noexec` mount",
            _ => fix_for(cause).unwrap_or("check that it is a program for this machine, or a script with a #! line"),
        })
    }
}

impl Explain for ToolError {
    fn fix(&self) -> String {
        let by_hand = || format!("run `{}` by hand, and look in the journal for why it fails", self.command);
        self.cause.fix_for_start().map_or_else(by_hand, str::to_owned)
    }
}
