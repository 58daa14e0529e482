//! Runs a program's `setup`. A map that an update leaves unchanged is the running program's too, so `setup` is guarded
//! as an attach is.

use std::path::Path;

use prejoin_core::deadline::Deadline;
use prejoin_core::file::FileError;
use prejoin_core::finding::{Finding, Result};
use prejoin_core::plan::WantedProgram;

use super::script::{fingerprint, run_setup};
use crate::bpf::{PASS_REPLIES, Snapshot, pins};
use crate::kernel::Kernel;
use crate::state::{PinnedPrograms, State};

/// For a program that is loaded, unless it has succeeded for that load.
pub fn set_up(
    kernel: &Kernel,
    state: &State,
    WantedProgram { rule, program, .. }: &WantedProgram,
    deadline: Deadline,
) -> Result<()> {
    let Some(script) = &program.setup else {
        return Ok(());
    };
    let label = program.label();
    let pinned: PinnedPrograms = state.read()?;
    if pinned
        .labelled(&label)
        .is_some_and(|known| known.setups.get(rule) == Some(&fingerprint(script)))
    {
        return Ok(());
    }
    let name = format!("program {}", program.name);
    let maps = pins::maps_of(&label);
    let variables = [("PREJOIN_MAPS", maps.display().to_string())];
    let snapshots = snapshots_of(&label)?;
    let ended = guarded(kernel, &pinned, &name, || {
        run_setup(state, &name, script, &variables, deadline)
    });
    if ended.is_err() {
        for snapshot in snapshots {
            snapshot
                .put_back()
                .map_err(|errno| failed("undo what setup wrote to", &maps, errno))?;
        }
        return ended;
    }
    state.update(|pinned: &mut PinnedPrograms| {
        for known in &mut pinned.programs {
            if known.label == label {
                known.setups.insert(*rule, fingerprint(script));
            }
        }
    })
}

fn snapshots_of(label: &str) -> Result<Vec<Snapshot>> {
    let maps = pins::linked_maps_of(label).into_iter();
    maps.map(|map| Snapshot::take(&map).map_err(|errno| failed("read", &map, errno)))
        .collect()
}

fn guarded(
    kernel: &Kernel,
    pinned: &PinnedPrograms,
    name: &str,
    run: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let mut links = kernel.links()?;
    links.retain(|link| pinned.label_on(link).is_some());
    let witnesses: Vec<_> = links.iter().map(|link| kernel.witnesses(link)).collect();
    run()?;
    for (link, witnesses) in links.iter().zip(witnesses) {
        if let Some(lost) = kernel.first_lost(link, &witnesses) {
            let message = format!(
                "{lost} stopped answering on {} after the setup of {name}, so what that wrote to the maps was undone",
                link.name
            );
            return Err(Finding::error(message, PASS_REPLIES));
        }
    }
    Ok(())
}

fn failed(action: &'static str, path: &Path, errno: nix::errno::Errno) -> Finding {
    FileError::of(action, path)(errno.into()).into()
}
