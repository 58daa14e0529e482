//! The one replaceable boundary between the logic and the machine. The fake is in `testing`.

use std::cell::OnceCell;

use crate::config::{Config, XdpMode};
use crate::deadline::Deadline;
use crate::finding::{Explain, Finding, Severity};
use crate::kernel::{Kernel, KernelError};
use crate::link::{Link, LinkId, Peer, Platform};
use crate::node::networkd::{self, NetworkdError};
use crate::node::systemd;
use crate::plan::{Card, NetworkFile, Observed, Proof, XdpRefusal};
use crate::setting::{Kind, Readings, Values};
use crate::xdp::{self, Probe, ProbeError, Traffic};

pub trait Host {
    fn platform(&self) -> Platform;
    fn links(&self) -> Result<Vec<Link>, KernelError>;
    fn link(&self, index: u32) -> Result<Link, KernelError>;
    fn peer(&self, link: &Link) -> Option<Peer>;
    fn program_name(&self, id: u32) -> Option<String>;
    fn read(&self, link: &Link, kind: Kind) -> Result<Readings, KernelError>;
    fn values(&self, link: &Link, kind: Kind) -> Result<Values, KernelError>;
    fn write(&self, link: &Link, kind: Kind, values: &Values) -> Result<(), KernelError>;
    /// Does the part of [`Self::probe`] that touches no link, so that it can fail before the first write.
    fn load_probe(&self, mode: XdpMode) -> Result<(), ProbeError>;
    /// Attaches the probe, draws some traffic, and detaches it.
    fn probe(&self, link: &Link, mode: XdpMode) -> Result<Traffic, ProbeError>;
    /// False where networkd's files are those of another network namespace.
    fn owns_networkd(&self) -> bool;
    /// The `.network` files that govern these links.
    fn network_files(&self, links: &[u32]) -> Vec<NetworkFile>;
    fn pinned_mtu(&self, network_file: &str) -> Option<u32>;
    /// Writes or removes prejoin's drop-in.
    fn pin_mtu(&self, network_file: &str, mtu: Option<u32>) -> Result<(), NetworkdError>;
    /// Returns once `links` have their addresses again.
    fn reload_networkd(&self, links: &[u32], deadline: Deadline) -> Result<(), NetworkdError>;
}

impl dyn Host + '_ {
    /// Reads what the planner needs, and nothing of links that no rule governs.
    pub fn observe(
        &self,
        config: &Config,
        primary: Option<LinkId>,
        proofs: Vec<Proof>,
    ) -> Result<Observed, KernelError> {
        self.observe_links(self.links()?, config, primary, proofs)
    }

    pub fn observe_links(
        &self,
        links: Vec<Link>,
        config: &Config,
        primary: Option<LinkId>,
        proofs: Vec<Proof>,
    ) -> Result<Observed, KernelError> {
        let network_files = self.network_files(&links.iter().map(|link| link.id.index).collect::<Vec<_>>());
        let cards = links.into_iter().map(|link| match config.rule_for(&link, primary) {
            Some(rule) if rule.xdp.is_some() => {
                self.card(link, Kind::managed_by(rule)).map(|card| self.with_peer(card))
            }
            Some(rule) => self.card(link, Kind::managed_by(rule)),
            None => Ok(Card { link, peer: None, readings: [].into() }),
        });
        let cards =
            cards.filter(|card| !card.as_ref().is_err_and(KernelError::link_is_gone)).collect::<Result<_, _>>()?;
        Ok(Observed { platform: self.platform(), primary, cards, proofs, network_files })
    }

    /// Reads a link afresh.
    pub fn read_card(&self, index: u32, kinds: impl IntoIterator<Item = Kind>) -> Result<Card, KernelError> {
        self.card(self.link(index)?, kinds)
    }

    /// Reads afresh all that decides whether a link takes XDP.
    pub fn read_for_xdp(&self, index: u32) -> Result<Card, KernelError> {
        self.read_card(index, Kind::limiting_xdp()).map(|card| self.with_peer(card))
    }

    /// Why the probe did not attach, with numbers where the driver refused.
    pub fn explain_probe(&self, link: &Link, mode: XdpMode, error: ProbeError, severity: Severity) -> Finding {
        match (error, self.read_for_xdp(link.id.index)) {
            (ProbeError::Refused(fault), Ok(card)) => {
                XdpRefusal::new(&card, self.platform(), mode, fault).finding(severity)
            }
            (error, _) => error.finding(severity),
        }
    }

    fn card(&self, mut link: Link, kinds: impl IntoIterator<Item = Kind>) -> Result<Card, KernelError> {
        if let Some(program) = &mut link.program {
            program.name = self.program_name(program.id);
        }
        let readings = kinds.into_iter().map(|kind| Ok((kind, self.read(&link, kind)?))).collect::<Result<_, _>>()?;
        Ok(Card { link, peer: None, readings })
    }

    fn with_peer(&self, card: Card) -> Card {
        Card { peer: self.peer(&card.link), ..card }
    }
}

/// This machine.
pub struct Machine {
    pub kernel: Kernel,
    native_probe: OnceCell<Probe>,
    frags_probe: OnceCell<Probe>,
}

impl Machine {
    pub fn open() -> Result<Self, KernelError> {
        Ok(Self { kernel: Kernel::open()?, native_probe: OnceCell::new(), frags_probe: OnceCell::new() })
    }

    pub fn as_host(&self) -> &dyn Host {
        self
    }

    fn loaded_probe(&self, mode: XdpMode) -> Result<&Probe, ProbeError> {
        let cell = match mode {
            XdpMode::Native => &self.native_probe,
            XdpMode::Frags => &self.frags_probe,
        };
        if let Some(probe) = cell.get() {
            return Ok(probe);
        }
        let probe = Probe::load(mode)?;
        Ok(cell.get_or_init(|| probe))
    }
}

impl Host for Machine {
    fn platform(&self) -> Platform {
        self.kernel.platform
    }

    fn links(&self) -> Result<Vec<Link>, KernelError> {
        self.kernel.links()
    }

    fn link(&self, index: u32) -> Result<Link, KernelError> {
        self.kernel.link(index)
    }

    fn peer(&self, link: &Link) -> Option<Peer> {
        self.kernel.peer(link)
    }

    fn program_name(&self, id: u32) -> Option<String> {
        xdp::program_name(id)
    }

    fn read(&self, link: &Link, kind: Kind) -> Result<Readings, KernelError> {
        kind.read(&self.kernel, link)
    }

    fn values(&self, link: &Link, kind: Kind) -> Result<Values, KernelError> {
        kind.values(&self.kernel, link)
    }

    fn write(&self, link: &Link, kind: Kind, values: &Values) -> Result<(), KernelError> {
        kind.write(&self.kernel, link, values)
    }

    fn load_probe(&self, mode: XdpMode) -> Result<(), ProbeError> {
        self.loaded_probe(mode).map(drop)
    }

    fn probe(&self, link: &Link, mode: XdpMode) -> Result<Traffic, ProbeError> {
        Ok(self.loaded_probe(mode)?.attach(&self.kernel, link)?.draw_traffic(&self.kernel))
    }

    fn owns_networkd(&self) -> bool {
        !systemd::run_is_borrowed()
    }

    fn network_files(&self, links: &[u32]) -> Vec<NetworkFile> {
        if networkd::has_run() && self.owns_networkd() { networkd::network_files(links) } else { Vec::new() }
    }

    fn pinned_mtu(&self, network_file: &str) -> Option<u32> {
        networkd::pinned_mtu(network_file)
    }

    fn pin_mtu(&self, network_file: &str, mtu: Option<u32>) -> Result<(), NetworkdError> {
        networkd::pin_mtu(network_file, mtu)
    }

    fn reload_networkd(&self, links: &[u32], deadline: Deadline) -> Result<(), NetworkdError> {
        networkd::reload(&self.kernel, links, deadline)
    }
}
