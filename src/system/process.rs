//! Runs another program under a deadline, in a process group of its own.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use prejoin_core::deadline::{Deadline, Stopped};
use prejoin_core::file::fix_for;
use prejoin_core::finding::{Finding, Result};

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

/// Shows `on_line` both of its outputs. Unless it succeeds, its whole group is killed.
pub fn run(
    command: Command,
    deadline: Deadline,
    on_line: &mut dyn FnMut(&str),
) -> Result<(), RunError> {
    run_with(command, None, deadline, on_line)
}

/// As [`run`], but adds what it prints to `stdout`, also if it fails.
pub fn capture(
    command: Command,
    stdout: &mut Vec<u8>,
    deadline: Deadline,
    on_line: &mut dyn FnMut(&str),
) -> Result<(), RunError> {
    let mut file =
        File::from(memfd_create(c"stdout", MFdFlags::MFD_CLOEXEC).map_err(io::Error::from)?);
    let ended = run_with(command, Some(file.try_clone()?), deadline, on_line);
    file.rewind()?;
    file.read_to_end(stdout)?;
    ended
}

fn run_with(
    mut command: Command,
    stdout: Option<File>,
    deadline: Deadline,
    on_line: &mut dyn FnMut(&str),
) -> Result<(), RunError> {
    let (reader, writer) = io::pipe()?;
    let stdout: Stdio = if let Some(file) = stdout {
        file.into()
    } else {
        writer.try_clone()?.into()
    };
    command
        .stdin(Stdio::null())
        .stdout(stdout)
        .stderr(writer)
        .process_group(0);
    let mut child = command.env_remove("NOTIFY_SOCKET").spawn()?;
    // It holds the pipe's other end.
    drop(command);

    let mut output = Lines {
        pipe: Some(reader),
        partial: Vec::new(),
        on_line,
    };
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
pub fn tool(program: &str, arguments: &[&str], deadline: Deadline) -> Result<Vec<String>> {
    let mut command = Command::new(program);
    command.args(arguments).env("LC_ALL", "C");
    let words = [&[program], arguments].concat().join(" ");
    tracing::debug!("running `{words}`");
    let mut lines = Vec::new();
    let Err(cause) = run(command, deadline, &mut |line| lines.push(line.to_owned())) else {
        return Ok(lines);
    };
    let last_line = lines
        .pop()
        .map(|line| format!(": {line}"))
        .unwrap_or_default();
    let by_hand = format!("run `{words}` by hand, and look in the journal for why it fails");
    Err(Finding::error(
        format!("`{words}` {cause}{last_line}"),
        cause.fix_for_start().unwrap_or(&by_hand),
    ))
}

pub fn is_installed(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|dir| dir.join(program).exists())
}

/// For this process. On Linux 6.1, a thread's stack may otherwise take a whole 2 MB page.
pub fn refuse_huge_pages() {
    let _ = nix::sys::prctl::set_thp_disable(true);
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
        if status.success() {
            Ok(())
        } else {
            Err(RunError::Failed(status))
        }
    }

    /// Every member gets time to act on SIGTERM, also once the first has ended.
    fn kill_group(&mut self, child: &mut Child) {
        let group = Pid::from_raw(child.id().cast_signed());
        // An error means that the group is empty.
        let _ = killpg(group, Signal::SIGTERM);
        let emptied = Deadline::after(TIME_TO_DIE).uninterruptible().wait_for(|| {
            self.read(0);
            let _ = child.try_wait();
            killpg(group, None).err()
        });
        if emptied.is_err() {
            let _ = killpg(group, Signal::SIGKILL);
            // A process that is stuck in the kernel outlasts even SIGKILL, and must not hold us with it.
            let _ = Deadline::after(TIME_TO_DIE)
                .uninterruptible()
                .wait_for(|| child.try_wait().transpose());
        }
    }

    fn read(&mut self, wait_milliseconds: u8) {
        let Some(pipe) = &mut self.pipe else { return };
        if poll(
            &mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)],
            wait_milliseconds,
        ) != Ok(1)
        {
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
            if *byte != b'\n' {
                self.partial.push(*byte);
            }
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
    /// `None` for a program that did start.
    pub fn fix_for_start(&self) -> Option<&'static str> {
        let Self::Start(cause) = self else {
            return None;
        };
        Some(match cause.kind() {
            ErrorKind::NotFound => {
                "check that its program, or the interpreter in its #! line, is on this image"
            }
            ErrorKind::PermissionDenied => {
                "make its program executable, and keep it off a `noexec` mount"
            }
            _ => fix_for(cause).unwrap_or(
                "check that it is a program for this machine, or a script with a #! line",
            ),
        })
    }
}
