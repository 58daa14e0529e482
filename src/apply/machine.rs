//! This machine: its kernel, and what prejoin has on record of it.

use std::cell::OnceCell;

use nix::errno::Errno;
use prejoin_core::deadline::Deadline;
use prejoin_core::finding::Result;
use prejoin_core::model::{
    Allowed, DropIn, Key, Kind, Link, NetworkFile, ObjectProgram, Peer, Platform, Reading,
    Readings, Value, Values, values_of,
};
use prejoin_core::plan::Active;

use super::host::Host;
use super::reload::reload_and_wait;
use crate::bpf::{
    AttachError, Attachment, Guarded, PASS_REPLIES, ProbeLoader, ProbeTask, load_and_pin, pins,
    with_program_name,
};
use crate::kernel::{Kernel, KernelError, OsError, ask};
use crate::state::{PinnedPrograms, State};
use crate::system::owns_run;

pub struct Machine {
    pub kernel: Kernel,
    pub state: State,
    probes: OnceCell<ProbeLoader>,
}

impl Machine {
    pub fn open() -> Result<Self> {
        Ok(Self {
            kernel: Kernel::open()?,
            state: State::default(),
            probes: OnceCell::new(),
        })
    }

    fn probes(&self) -> &ProbeLoader {
        self.probes.get_or_init(ProbeLoader::default)
    }

    /// The label of the program that prejoin has attached to the link.
    fn own_program(&self, link: &Link) -> Result<Option<String>, KernelError> {
        let pinned: PinnedPrograms = self.state.read().map_err(|unreadable| {
            let error = OsError::from(Errno::EBADMSG)
                .during(format!("tell which program {} runs", link.name));
            error.because(unreadable.message).with_fix(unreadable.fix)
        })?;
        Ok(pinned.label_on(&self.kernel.link_without_driver(link.id.index)?))
    }

    fn write_program(&self, link: &Link, values: &Values) -> Result<(), KernelError> {
        let name = &link.name;
        let Some(Value::Text(label)) = values.get(&Key::Program) else {
            return ask(format_args!("detach the program from {name}"), || {
                pins::detach(link.id)
            });
        };
        let link = &self.kernel.link(link.id.index)?;
        let attached =
            self.kernel
                .attach_guarded(link, label, self.own_program(link)?.as_deref())?;
        let Guarded::CutOff(gateway) = attached else {
            return Ok(());
        };
        // If this cannot be saved, the daemon's back-off still bounds its tries.
        let _ = self
            .state
            .update(|pinned: &mut PinnedPrograms| pinned.set_cut_off(label, Some(name.clone())));
        let error =
            OsError::from(Errno::ENETUNREACH).during(format!("keep program {label} on {name}"));
        Err(error
            .because(format!(
                "{gateway} stopped answering, so the attach was undone"
            ))
            .with_fix(PASS_REPLIES))
    }
}

impl Host for Machine {
    fn platform(&self) -> Platform {
        self.kernel.platform
    }

    fn state(&self) -> &State {
        &self.state
    }

    fn links_where(&self, is_wanted: &dyn Fn(&Link) -> bool) -> Result<Vec<Link>, KernelError> {
        self.kernel.links_where(is_wanted)
    }

    fn link(&self, index: u32) -> Result<Link, KernelError> {
        self.kernel.link(index)
    }

    fn peer(&self, link: &Link) -> Option<Peer> {
        self.kernel.peer(link)
    }

    fn read(&self, link: &Link, kind: Kind) -> Result<Readings, KernelError> {
        if kind != Kind::Program {
            return self.kernel.read(link, kind);
        }
        let value = self.own_program(link)?.map_or(Value::Absent, Value::Text);
        Ok([(Key::Program, Reading::new(value, Allowed::Any))].into())
    }

    fn values(&self, link: &Link, kind: Kind) -> Result<Values, KernelError> {
        if kind == Kind::Program {
            Ok(values_of(&self.read(link, kind)?))
        } else {
            self.kernel.values(link, kind)
        }
    }

    fn write(&self, link: &Link, kind: Kind, values: &Values) -> Result<(), KernelError> {
        if kind == Kind::Program {
            self.write_program(link, values)
        } else {
            self.kernel.write(link, kind, values)
        }
    }

    fn with_program_name(&self, link: Link) -> Link {
        with_program_name(link)
    }

    fn load_probe(&self, task: &ProbeTask) -> Result<()> {
        self.probes().load(task).map(drop)
    }

    fn attach_probe(&self, link: &Link, task: &ProbeTask) -> Result<Attachment<'_>, AttachError> {
        self.probes().load(task)?.attach(&self.kernel, link, task)
    }

    fn pin_object(&self, program: &ObjectProgram, replaced: Option<&str>) -> Result<()> {
        let mut pinned: PinnedPrograms = self.state.read()?;
        let label = program.label();
        if pinned.labelled(&label).is_some() && pins::open_program(&label).is_ok() {
            pinned.set_cut_off(&label, None);
        } else {
            let namesake = pinned
                .programs
                .iter()
                .rfind(|known| known.name == program.name);
            let loaded = load_and_pin(
                program,
                replaced
                    .and_then(|label| pinned.labelled(label))
                    .or(namesake),
            )?;
            pinned.programs.retain(|known| known.label != label);
            pinned.programs.push(loaded);
        }
        self.state.replace(&pinned)
    }

    fn tidy_pins(&self) -> Result<()> {
        let objects = self
            .state
            .find::<Active>()?
            .map(|active| active.objects)
            .unwrap_or_default();
        let wanted: Vec<_> = objects
            .values()
            .flatten()
            .map(ObjectProgram::label)
            .collect();
        let mut pinned: PinnedPrograms = self.state.read()?;
        pins::tidy(&mut pinned.programs, &wanted)?;
        self.state.update(|saved| *saved = pinned)
    }

    fn owns_run(&self) -> bool {
        owns_run()
    }

    fn network_files(&self, links: &[u32]) -> Vec<NetworkFile> {
        self.state.network_files(links)
    }

    fn pin_mtu(&self, network_file: &str, mtu: Option<u32>) -> Result<()> {
        self.state.pin_mtu(network_file, mtu)
    }

    fn reload_networkd(&self, drop_ins: &[DropIn], deadline: Deadline) -> Result<()> {
        if !drop_ins.is_empty() {
            reload_and_wait(
                &self.kernel,
                &self.state,
                &DropIn::links_of(drop_ins),
                deadline,
            )?;
        }
        for drop_in in drop_ins {
            self.state.settle_reload(&drop_in.network_file)?;
        }
        Ok(())
    }
}
