//! A fake host: ENA interfaces that follow the driver's rules, and misbehave on request. As on Linux 6.18, they have
//! no frags. It has no files or programs.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;

use nix::errno::Errno;
use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Finding, Result};
use prejoin_core::model::*;
use prejoin_core::testing::{OF_THE_AMI, PLATFORM, restart, set};

use crate::apply::host::Host;
use crate::bpf::{AttachError, Attached, Attachment, ProbeTask};
use crate::kernel::{KernelError, OsError};
use crate::state::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    Refuses,
    Rounds,
    Ignores,
    LosesIt,
    /// As ENA does when its queues fail to come up again.
    TakesItAndFails,
}

#[derive(Debug, Default)]
pub struct FakeHost {
    pub links: RefCell<Vec<ObservedLink>>,
    /// By the number of the write, from 0.
    pub mishaps: BTreeMap<usize, Mishap>,
    /// By the number of the probe, from 0.
    pub refused_probes: Vec<usize>,
    pub cannot_load: bool,
    /// What someone else does to a link while it is probed.
    pub meddling: Option<fn(&mut ObservedLink)>,
    pub network_files: RefCell<Vec<NetworkFile>>,
    /// By the number of the reload, from 0.
    pub failed_reloads: Vec<usize>,
    pub reloads: Cell<usize>,
    pub writes: Cell<usize>,
    pub probes: Cell<usize>,
    pub dir: OnceCell<tempfile::TempDir>,
    pub store: OnceCell<State>,
}

impl FakeHost {
    /// Each link's MTU and queues.
    pub fn mtus_and_queues(&self) -> Vec<(u32, u32)> {
        self.links
            .borrow()
            .iter()
            .map(|each| (each.link.mtu, each.number(&Key::COMBINED_QUEUES).unwrap()))
            .collect()
    }

    fn with_link<T>(
        &self,
        index: u32,
        action: impl FnOnce(&mut ObservedLink) -> T,
    ) -> Result<T, KernelError> {
        let found = self
            .links
            .borrow_mut()
            .iter_mut()
            .find(|each| each.link.id.index == index)
            .map(action);
        found.ok_or_else(|| OsError::from(Errno::ENODEV).during("find the fake interface"))
    }

    fn with_file<T>(&self, name: &str, action: impl FnOnce(&mut NetworkFile) -> T) -> T {
        action(
            self.network_files
                .borrow_mut()
                .iter_mut()
                .find(|file| file.name == name)
                .unwrap(),
        )
    }
}

struct Idle;

impl Attached for Idle {
    fn traffic(&self) -> Traffic {
        Traffic::default()
    }
}

fn refusal() -> OsError {
    OsError {
        errno: Errno::EINVAL,
        text: Some("fake: no".to_owned()),
    }
}

impl Host for FakeHost {
    fn platform(&self) -> Platform {
        PLATFORM
    }

    fn links_where(&self, is_wanted: &dyn Fn(&Link) -> bool) -> Result<Vec<Link>, KernelError> {
        Ok(self
            .links
            .borrow()
            .iter()
            .map(|each| each.link.clone())
            .filter(is_wanted)
            .collect())
    }

    fn link(&self, index: u32) -> Result<Link, KernelError> {
        self.with_link(index, |each| each.link.clone())
    }

    fn peer(&self, link: &Link) -> Option<Peer> {
        self.with_link(link.id.index, |each| each.peer.clone())
            .ok()?
    }

    fn read(&self, link: &Link, kind: Kind) -> Result<Readings, KernelError> {
        self.with_link(link.id.index, |each| {
            each.readings.get(&kind).cloned().unwrap_or_default()
        })
    }

    fn values(&self, link: &Link, kind: Kind) -> Result<Values, KernelError> {
        self.with_link(link.id.index, |each| each.values(kind))
    }

    fn write(&self, link: &Link, kind: Kind, values: &Values) -> Result<(), KernelError> {
        let mishap = self
            .mishaps
            .get(&self.writes.replace(self.writes.get() + 1))
            .copied();
        self.with_link(link.id.index, |each| {
            if matches!(kind, Kind::Queues | Kind::Rings) && mishap != Some(Mishap::Refuses) {
                restart(each);
            }
            for (key, value) in values {
                match (mishap, value.number()) {
                    (Some(Mishap::Refuses | Mishap::Ignores), _) => {}
                    (Some(Mishap::LosesIt), _) => drop(each.readings.remove(&kind)),
                    (Some(Mishap::Rounds), Some(number)) => {
                        set(each, &key.to_string(), Value::Number(number - 1))
                    }
                    _ => set(each, &key.to_string(), value.clone()),
                }
            }
        })?;
        match mishap {
            Some(Mishap::Refuses | Mishap::TakesItAndFails) => {
                Err(refusal().during("write to the fake interface"))
            }
            _ => Ok(()),
        }
    }

    fn with_program_name(&self, mut link: Link) -> Link {
        if let Some(program) = &mut link.program {
            program.name = Some("cil_xdp_entry".to_owned());
        }
        link
    }

    fn load_probe(&self, _: &ProbeTask) -> Result<()> {
        if self.cannot_load {
            Err(Finding::error("the fake probe cannot load", ""))
        } else {
            Ok(())
        }
    }

    fn attach_probe(&self, link: &Link, task: &ProbeTask) -> Result<Attachment<'_>, AttachError> {
        self.load_probe(task)?;
        let is_refused = self
            .refused_probes
            .contains(&self.probes.replace(self.probes.get() + 1));
        let fits = self.with_link(link.id.index, |each| {
            let queues = each.reading(&Key::COMBINED_QUEUES).unwrap();
            let has_queues_to_spare = 2 * queues.value.number().unwrap() <= queues.max();
            let fits = each.link.mtu <= 3498
                && (has_queues_to_spare || each.link.driver.version == OF_THE_AMI);
            restart(each);
            if let Some(meddle) = self.meddling {
                meddle(each);
            }
            fits
        })?;
        if fits && !is_refused {
            Ok(Box::new(Idle))
        } else {
            Err(AttachError::Refused(refusal()))
        }
    }

    fn pin_object(
        &self,
        _: &prejoin_core::plan::WantedProgram,
        _: &[&str],
        _: Deadline,
    ) -> Result<()> {
        Err(Finding::error("the fake host has no programs", ""))
    }

    fn tidy_pins(&self) -> Result<()> {
        Ok(())
    }

    fn owns_run(&self) -> bool {
        true
    }

    fn network_files(&self, _: &[u32]) -> Vec<NetworkFile> {
        self.network_files.borrow().clone()
    }

    fn pin_mtu(&self, name: &str, mtu: Option<u32>) -> Result<()> {
        self.with_file(name, |file| {
            (file.pinned_mtu, file.is_reload_owed) = (mtu, true)
        });
        Ok(())
    }

    fn reload_networkd(&self, drop_ins: &[DropIn], _: Deadline) -> Result<()> {
        if drop_ins.is_empty() {
            return Ok(());
        }
        for file in self.network_files.borrow().clone() {
            for index in file.links {
                self.with_link(index, |each| {
                    set(each, "mtu", Value::Number(file.pinned_mtu.unwrap_or(9001)))
                })
                .unwrap();
            }
        }
        if self
            .failed_reloads
            .contains(&self.reloads.replace(self.reloads.get() + 1))
        {
            return Err(Finding::error("the fake reload failed", ""));
        }
        for drop_in in drop_ins {
            self.with_file(&drop_in.network_file, |file| file.is_reload_owed = false);
        }
        Ok(())
    }

    fn state(&self) -> &State {
        self.store
            .get_or_init(|| State::at(self.dir.get_or_init(|| tempfile::tempdir().unwrap()).path()))
    }
}
