//! A fake host for unit tests: ENA cards that follow the driver's rules, and misbehave on request.

pub mod cases;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use nix::errno::Errno;
use proptest::test_runner::{Config as ProptestConfig, RngSeed};

use crate::config::{Config, XdpMode};
use crate::deadline::{Deadline, Stopped};
use crate::host::Host;
use crate::kernel::{Fault, KernelError};
use crate::link::{Driver, Link, LinkId, Mac, Peer, Platform, Release};
use crate::node::networkd::NetworkdError;
use crate::plan::{Card, NetworkFile, Observed, Plan, plan};
use crate::setting::mtu::MTU;
use crate::setting::queues::COMBINED;
use crate::setting::{Allowed, Kind, Reading, Readings, Value, Values};
use crate::xdp::{ProbeError, Traffic};

pub const SMALLEST: &str = "interfaces: [{match: {driver: ena}, xdp: native}]";
pub const ADAPTIVE: &str = "coalesce.adaptive-rx";
pub const IN_TREE: &str = "6.1.0-59-amd64";
pub const PLATFORM: Platform = Platform { page_size: 4096, kernel: Release(6, 12, 0), namespace: 0 };

/// The same cases on every run.
pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(3498), failure_persistence: None, ..ProptestConfig::default() }
}

/// A card as it is after boot: MTU 9001, and every queue in use. Its name is `ens{index}`.
pub fn ena(index: u8, version: &str, queues: u32) -> Card {
    let mac = Some(Mac([2, 0, 0, 0, 0, index]));
    let link = Link {
        id: LinkId { namespace: 0, index: index.into(), permanent_mac: mac },
        name: format!("ens{index}"),
        mac,
        driver: Driver { name: "ena".to_owned(), version: version.to_owned() },
        hardware: true,
        mtu: 9001,
        ..Link::default()
    };
    let readings = [
        (Kind::Mtu, [(MTU.to_owned(), Reading::number(9001, 128..=9216))].into()),
        (Kind::Queues, [(COMBINED.to_owned(), Reading::number(queues, 1..=queues))].into()),
        (
            Kind::Rings,
            [
                ("rings.rx".to_owned(), Reading::number(1024, 1..=16384)),
                ("rings.tx".to_owned(), Reading::number(1024, 1..=1024)),
            ]
            .into(),
        ),
        (
            Kind::Coalesce,
            [(ADAPTIVE, Value::Switch(true)), ("coalesce.tx-usecs", Value::Number(64))]
                .map(|(setting, value)| (setting.to_owned(), Reading::new(value, Allowed::Any)))
                .into(),
        ),
    ];
    Card { link, peer: None, readings: readings.into() }
}

pub fn set(card: &mut Card, setting: &str, value: Value) {
    if let (MTU, Some(mtu)) = (setting, value.number()) {
        card.link.mtu = mtu;
    }
    card.readings.values_mut().find_map(|readings| readings.get_mut(setting)).unwrap().value = value;
}

/// As on Linux 6.12.
pub fn restart(card: &mut Card) {
    card.link.carrier_changes += 2;
    set(card, ADAPTIVE, Value::Switch(true));
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    Refuses,
    Rounds,
    Ignores,
    /// As ENA does when its queues fail to come up again.
    TakesItAndFails,
}

#[derive(Debug, Default)]
pub struct FakeHost {
    pub cards: RefCell<Vec<Card>>,
    /// By the number of the write, from 0.
    pub mishaps: BTreeMap<usize, Mishap>,
    /// By the number of the probe, from 0.
    pub refused_probes: Vec<usize>,
    pub cannot_load: bool,
    /// What someone else sets on a card while it is probed.
    pub meddling: Option<(&'static str, Value)>,
    pub network_files: RefCell<Vec<NetworkFile>>,
    /// By the number of the reload, from 0.
    pub failed_reloads: Vec<usize>,
    pub reloads: Cell<usize>,
    pub writes: Cell<usize>,
    pub probes: Cell<usize>,
}

impl FakeHost {
    pub fn with(cards: impl Into<Vec<Card>>) -> Self {
        Self { cards: RefCell::new(cards.into()), ..Self::default() }
    }

    /// Puts these links under one file that says `MTUBytes=9001`.
    pub fn govern(&mut self, links: &[u32]) {
        self.network_files.get_mut().push(NetworkFile {
            name: format!("{links:?}.network"),
            links: links.into(),
            pinned_mtu: None,
        });
    }

    pub fn observe(&self, config: &Config) -> Observed {
        (self as &dyn Host).observe(config, None, Vec::new()).unwrap()
    }

    pub fn plan(&self, config: &str) -> Plan {
        let config = Config::parse(config).unwrap();
        plan(&config, &self.observe(&config))
    }

    /// Each card's MTU and queues.
    pub fn state(&self) -> Vec<(u32, u32)> {
        self.cards.borrow().iter().map(|card| (card.link.mtu, card.number(COMBINED).unwrap())).collect()
    }

    fn with_card<T>(&self, index: u32, action: impl FnOnce(&mut Card) -> T) -> Result<T, KernelError> {
        let mut cards = self.cards.borrow_mut();
        let card = cards.iter_mut().find(|card| card.link.id.index == index);
        card.map(action).ok_or_else(|| Fault::from(Errno::ENODEV).during("find the fake card"))
    }
}

fn refusal() -> Fault {
    Fault { errno: Errno::EINVAL, text: Some("fake: no".to_owned()) }
}

impl Host for FakeHost {
    fn platform(&self) -> Platform {
        PLATFORM
    }

    fn links(&self) -> Result<Vec<Link>, KernelError> {
        Ok(self.cards.borrow().iter().map(|card| card.link.clone()).collect())
    }

    fn link(&self, index: u32) -> Result<Link, KernelError> {
        self.with_card(index, |card| card.link.clone())
    }

    fn peer(&self, _: &Link) -> Option<Peer> {
        None
    }

    fn program_name(&self, _: u32) -> Option<String> {
        Some("cil_xdp_entry".to_owned())
    }

    fn read(&self, link: &Link, kind: Kind) -> Result<Readings, KernelError> {
        self.with_card(link.id.index, |card| card.readings.get(&kind).cloned().unwrap_or_default())
    }

    fn values(&self, link: &Link, kind: Kind) -> Result<Values, KernelError> {
        self.with_card(link.id.index, |card| card.values(kind))
    }

    fn write(&self, link: &Link, kind: Kind, values: &Values) -> Result<(), KernelError> {
        let mishap = self.mishaps.get(&self.writes.replace(self.writes.get() + 1)).copied();
        self.with_card(link.id.index, |card| {
            if kind.restarts_queues() && mishap != Some(Mishap::Refuses) {
                restart(card);
            }
            for (setting, value) in values {
                match (mishap, value.number()) {
                    (Some(Mishap::Refuses | Mishap::Ignores), _) => {}
                    (Some(Mishap::Rounds), Some(number)) => set(card, setting, Value::Number(number - 1)),
                    _ => set(card, setting, value.clone()),
                }
            }
        })?;
        match mishap {
            Some(Mishap::Refuses | Mishap::TakesItAndFails) => Err(refusal().during("write to the fake card")),
            _ => Ok(()),
        }
    }

    fn load_probe(&self, _: XdpMode) -> Result<(), ProbeError> {
        if self.cannot_load { Err(ProbeError::Load(std::io::Error::from(Errno::EPERM).into())) } else { Ok(()) }
    }

    fn probe(&self, link: &Link, mode: XdpMode) -> Result<Traffic, ProbeError> {
        self.load_probe(mode)?;
        let is_refused = self.refused_probes.contains(&self.probes.replace(self.probes.get() + 1));
        let fits = self.with_card(link.id.index, |card| {
            let fits =
                card.link.mtu <= 3498 && 2 * card.number(COMBINED).unwrap() <= card.reading(COMBINED).unwrap().max();
            restart(card);
            self.meddling.iter().for_each(|(setting, value)| set(card, setting, value.clone()));
            fits
        })?;
        if fits && !is_refused { Ok(Traffic::default()) } else { Err(ProbeError::Refused(refusal())) }
    }

    fn owns_networkd(&self) -> bool {
        true
    }

    fn network_files(&self, links: &[u32]) -> Vec<NetworkFile> {
        self.network_files
            .borrow()
            .iter()
            .filter(|file| file.links.iter().any(|index| links.contains(index)))
            .cloned()
            .collect()
    }

    fn pinned_mtu(&self, network_file: &str) -> Option<u32> {
        self.network_files.borrow().iter().find(|file| file.name == network_file)?.pinned_mtu
    }

    fn pin_mtu(&self, network_file: &str, mtu: Option<u32>) -> Result<(), NetworkdError> {
        self.network_files.borrow_mut().iter_mut().find(|file| file.name == network_file).unwrap().pinned_mtu = mtu;
        Ok(())
    }

    fn reload_networkd(&self, _: &[u32], _: Deadline) -> Result<(), NetworkdError> {
        for file in self.network_files.borrow().clone() {
            for index in file.links {
                self.with_card(index, |card| set(card, MTU, Value::Number(file.pinned_mtu.unwrap_or(9001)))).unwrap();
            }
        }
        if self.failed_reloads.contains(&self.reloads.replace(self.reloads.get() + 1)) {
            return Err(NetworkdError::NoAddress { link: "fake".to_owned(), stopped: Stopped::Interrupted });
        }
        Ok(())
    }
}
