//! Loads and attaches the operator's programs, and keeps the record of them.

use std::cell::{Cell, OnceCell, RefCell};

use nix::errno::Errno;
use prejoin_core::finding::{Finding, Result};
use prejoin_core::model::{Key, Link, ObjectProgram, Value, Values, XdpMode};

use super::put_back::{PutBack, is_in_force, own_program, tidy_pins};
use crate::bpf::{
    AttachError, Attachment, Guarded, MapCopy, PASS_REPLIES, PinnedProgram, ProbeLoader, ProbeTask,
    load_and_pin, pin_again, pins,
};
use crate::kernel::{Kernel, KernelError, OsError, ask};
use crate::state::{PinnedPrograms, State};

/// What a run has under way, until [`Self::tidy`].
#[derive(Default)]
pub struct Programs {
    probes: OnceCell<ProbeLoader>,
    /// Not so in a repair, which only brings back what is in force.
    is_updating: Cell<bool>,
    put_back: RefCell<Option<PutBack>>,
    /// Their labels.
    loaded: RefCell<Vec<String>>,
    copies: RefCell<Vec<MapCopy>>,
}

impl Programs {
    pub fn probes(&self) -> &ProbeLoader {
        self.probes.get_or_init(ProbeLoader::default)
    }

    /// One that a killed run has left is loaded again, since its copies of the maps are out of date.
    pub fn load(&self, state: &State, program: &ObjectProgram, replaces: &[&str]) -> Result<()> {
        self.is_updating.set(true);
        let mut pinned: PinnedPrograms = state.read()?;
        let label = program.label();
        let is_loaded = pinned.labelled(&label).is_some() && pins::open_program(&label).is_ok();
        if is_loaded
            && (pins::is_attached(&label) || is_in_force(state, &label) || self.has_loaded(&label))
        {
            // Another rule of this run may have loaded it, with its mark still on.
            if !self.has_loaded(&label) {
                pinned.set_cut_off(&label, None);
            }
            return state.replace(&pinned);
        }

        let has_cut_off = pinned
            .labelled(&label)
            .and_then(|known| known.has_cut_off.clone());
        pinned.programs.retain(|known| known.label != label);
        let loaded = if program.is_from_an_object() {
            let (loaded, copies) = load_and_pin(
                program,
                pinned.predecessor(program, replaces),
                &pinned.programs,
            )?;
            self.copies.borrow_mut().extend(copies);
            loaded
        } else {
            pin_again(program)?
        };
        self.loaded.borrow_mut().push(label);
        // That mark goes only once the guard has passed it.
        pinned.programs.push(PinnedProgram {
            has_cut_off,
            ..loaded
        });
        state.replace(&pinned)
    }

    fn has_loaded(&self, label: &str) -> bool {
        self.loaded.borrow().iter().any(|loaded| loaded == label)
    }

    pub fn write(
        &self,
        kernel: &Kernel,
        state: &State,
        link: &Link,
        values: &Values,
    ) -> Result<(), KernelError> {
        let name = &link.name;
        let Some(Value::Text(label)) = values.get(&Key::Program) else {
            return ask(format_args!("detach the program from {name}"), || {
                pins::detach(link.id)
            });
        };
        let link = &kernel.link(link.id.index)?;
        let old = own_program(kernel, state, link)?;
        if let Some(old) = old.as_deref().filter(|_| self.is_updating.get()) {
            self.put_back_if_killed(state, link, old)?;
        }
        let Guarded::CutOff(witness) = kernel.attach_guarded(link, label, old.as_deref())? else {
            if self.has_loaded(label) {
                let _ = state.update(|pinned: &mut PinnedPrograms| pinned.set_cut_off(label, None));
            }
            return Ok(());
        };

        self.loaded.borrow_mut().retain(|loaded| loaded != label);
        // If this cannot be saved, the daemon's back-off still bounds its tries.
        let _ = state
            .update(|pinned: &mut PinnedPrograms| pinned.set_cut_off(label, Some(name.clone())));
        let error =
            OsError::from(Errno::ENETUNREACH).during(format!("keep program {label} on {name}"));
        Err(error
            .because(format!(
                "{witness} stopped answering, so the attach was undone"
            ))
            .with_fix(PASS_REPLIES))
    }

    pub fn attach_probe<'a>(
        &self,
        kernel: &'a Kernel,
        state: &State,
        link: &Link,
        task: &ProbeTask,
    ) -> Result<Attachment<'a>, AttachError> {
        let Some(label) = &task.in_place_of else {
            return self.probes().load(task)?.attach(kernel, link, task);
        };
        // A tail call needs both programs to take frags, or neither, and the kernel does not say which a pinned one does.
        let in_mode = |mode| -> Result<_> {
            let mut probe = self.probes().load(&ProbeTask {
                mode,
                ..task.clone()
            })?;
            Ok((probe.put_before(label, mode)?, probe))
        };
        let (pinned, probe) = in_mode(XdpMode::Native).or_else(|_| in_mode(XdpMode::Frags))?;
        state.update(|all: &mut PinnedPrograms| all.programs.push(pinned))?;
        self.put_back_if_killed(state, link, label)?;
        probe.attach(kernel, link, task)
    }

    /// Ends the run: the maps get their names, and then what was written to the old ones meanwhile.
    pub fn tidy(&self, state: &State) -> Result<()> {
        let tidied = tidy_pins(state);
        self.put_back.take();
        self.is_updating.take();
        self.loaded.take();
        for copy in self.copies.take() {
            copy.catch_up().map_err(|errno| {
                Finding::error(
                    format!("cannot copy the latest entries of a map: {errno}"),
                    "have your control plane write them again",
                )
            })?;
        }
        tidied
    }

    fn put_back_if_killed(&self, state: &State, link: &Link, old: &str) -> Result<(), KernelError> {
        let mut process = self.put_back.borrow_mut();
        ask("start the process that undoes a swap after a kill", || {
            let started = process.take().map_or_else(|| PutBack::start(state), Ok)?;
            Ok(process.insert(started).remember(link, old)?)
        })
    }
}
