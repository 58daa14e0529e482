//! This machine: its kernel, and what prejoin has on record of it.

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::Result;
use prejoin_core::model::{
    Allowed, DropIn, Key, Kind, Link, NetworkFile, Peer, Platform, Reading, Readings, Value,
    Values, values_of,
};
use prejoin_core::plan::WantedProgram;

use super::attach::Programs;
use super::host::Host;
use super::put_back::own_program;
use super::reload::reload_and_wait;
use super::setup::set_up;
use crate::bpf::{AttachError, Attachment, ProbeTask, with_program_name};
use crate::kernel::{Kernel, KernelError};
use crate::state::State;
use crate::system::owns_run;

pub struct Machine {
    pub kernel: Kernel,
    pub state: State,
    programs: Programs,
}

impl Machine {
    pub fn open() -> Result<Self> {
        Ok(Self {
            kernel: Kernel::open()?,
            state: State::default(),
            programs: Programs::default(),
        })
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
        let value =
            own_program(&self.kernel, &self.state, link)?.map_or(Value::Absent, Value::Text);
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
            self.programs.write(&self.kernel, &self.state, link, values)
        } else {
            self.kernel.write(link, kind, values)
        }
    }

    fn with_program_name(&self, link: Link) -> Link {
        with_program_name(link)
    }

    fn load_probe(&self, task: &ProbeTask) -> Result<()> {
        self.programs.probes().load(task).map(drop)
    }

    fn attach_probe(&self, link: &Link, task: &ProbeTask) -> Result<Attachment<'_>, AttachError> {
        self.programs
            .attach_probe(&self.kernel, &self.state, link, task)
    }

    fn pin_object(
        &self,
        wanted: &WantedProgram,
        replaces: &[&str],
        deadline: Deadline,
    ) -> Result<()> {
        self.programs.load(&self.state, &wanted.program, replaces)?;
        set_up(&self.kernel, &self.state, wanted, deadline)
    }

    fn tidy_pins(&self) -> Result<()> {
        self.programs.tidy(&self.state)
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
