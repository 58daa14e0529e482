//! Puts the old program back if prejoin is killed while another has its place.
//!
//! The attach stays pinned throughout, so the interface is never without a program. A process of its own waits for
//! this one to end, and then undoes each swap, unless the config that wants it has become active. If that is killed
//! too, the daemon repairs the swap as it does any drift.

use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::errno::Errno;
use prejoin_core::deadline::Deadline;
use prejoin_core::finding::Result;
use prejoin_core::model::{Link, ObjectProgram};
use prejoin_core::plan::Active;

use super::script::fingerprint;
use crate::bpf::{self, pins};
use crate::kernel::{Kernel, KernelError, OsError, ask};
use crate::state::{PinnedPrograms, State};

const TIME_FOR_THE_LOCK: Duration = Duration::from_secs(30);

/// The other process. Dropping this ends it, with nothing put back.
pub struct PutBack(Child);

impl PutBack {
    /// In a group of its own, which a signal to this one's does not reach.
    pub fn start(state: &State) -> io::Result<Self> {
        let mut command = Command::new("/proc/self/exe");
        command
            .arg("put-back")
            .env_remove("NOTIFY_SOCKET")
            .process_group(0);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut process = Self(command.spawn()?);
        process.tell(&mark_of_active(state))?;
        Ok(process)
    }

    /// The link runs this program now, and is about to get another.
    pub fn remember(&mut self, link: &Link, label: &str) -> io::Result<()> {
        self.tell(&format!("{} {label}", link.id.index))
    }

    fn tell(&mut self, line: &str) -> io::Result<()> {
        let pipe = self.0.stdin.as_mut().expect("it was started with a pipe");
        pipe.write_all(format!("{line}\n").as_bytes())
    }
}

impl Drop for PutBack {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// What the other process does.
pub fn put_back_at_the_end_of_input(kernel: &Kernel, state: &State) -> Result<()> {
    let lines: Vec<_> = io::stdin()
        .lock()
        .lines()
        .map_while(io::Result::ok)
        .collect();
    let _lock = state.lock(Deadline::after(TIME_FOR_THE_LOCK))?;
    let has_committed = lines.first() != Some(&mark_of_active(state));
    // Backwards, so that each link ends with the first program that it had.
    for (index, old) in lines.iter().rev().filter_map(|line| line.split_once(' ')) {
        if let Some(link) = index.parse().ok().and_then(|index| kernel.link(index).ok())
            && own_program(kernel, state, &link)?
                .is_some_and(|label| !has_committed || !is_in_force(state, &label))
        {
            ask(
                format_args!("put program {old} back on {}", link.name),
                || pins::swap(link.id, old),
            )?;
        }
    }
    tidy_pins(state)
}

/// One word, which changes with the active config.
fn mark_of_active(state: &State) -> String {
    fingerprint(&serde_json::json!(state.find::<Active>().ok()).to_string())
}

/// The label of the program that prejoin has attached to the link. Root can tell even if the record has lost it.
pub fn own_program(
    kernel: &Kernel,
    state: &State,
    link: &Link,
) -> Result<Option<String>, KernelError> {
    let pinned: PinnedPrograms = state.read().map_err(|unreadable| {
        let error =
            OsError::from(Errno::EBADMSG).during(format!("tell which program {} runs", link.name));
        error.because(unreadable.message).with_fix(unreadable.fix)
    })?;
    let link = kernel.link_without_driver(link.id.index)?;
    Ok(pinned.label_on(&link).or_else(|| pins::label_on(link.id)))
}

/// Whether the active config wants it, and it has cut nothing off.
pub fn is_in_force(state: &State, label: &str) -> bool {
    let pinned: PinnedPrograms = state.read().unwrap_or_default();
    pinned
        .labelled(label)
        .is_some_and(|program| program.has_cut_off.is_none())
        && labels_in_force(state).is_ok_and(|labels| labels.iter().any(|wanted| wanted == label))
}

/// Unpins the programs that neither a link nor the active config has any use for.
pub fn tidy_pins(state: &State) -> Result<()> {
    let wanted = labels_in_force(state)?;
    let mut pinned: PinnedPrograms = state.read()?;
    bpf::tidy(&mut pinned.programs, &wanted)?;
    state.update(|saved| *saved = pinned)
}

fn labels_in_force(state: &State) -> Result<Vec<String>> {
    let objects = state
        .find::<Active>()?
        .map(|active| active.objects)
        .unwrap_or_default();
    Ok(objects
        .values()
        .flatten()
        .map(ObjectProgram::label)
        .collect())
}
