//! What a pass asks of the machine. The tests have a fake one, which misbehaves on request.

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::Result;
use prejoin_core::model::{DropIn, Kind, Link, NetworkFile, Peer, Platform, Readings, Values};
use prejoin_core::plan::WantedProgram;

use crate::bpf::{AttachError, Attachment, ProbeTask};
use crate::kernel::KernelError;
use crate::state::State;

pub trait Host {
    fn platform(&self) -> Platform;
    fn state(&self) -> &State;

    /// `is_wanted` sees a hardware link before its driver is known.
    fn links_where(&self, is_wanted: &dyn Fn(&Link) -> bool) -> Result<Vec<Link>, KernelError>;
    fn link(&self, index: u32) -> Result<Link, KernelError>;
    fn peer(&self, link: &Link) -> Option<Peer>;
    fn read(&self, link: &Link, kind: Kind) -> Result<Readings, KernelError>;
    /// As they are now, however old `link` is.
    fn values(&self, link: &Link, kind: Kind) -> Result<Values, KernelError>;
    fn write(&self, link: &Link, kind: Kind, values: &Values) -> Result<(), KernelError>;

    fn with_program_name(&self, link: Link) -> Link;
    /// Does the part of [`Self::attach_probe`] that touches no link, so that it can fail before the first write.
    fn load_probe(&self, task: &ProbeTask) -> Result<()>;
    fn attach_probe(&self, link: &Link, task: &ProbeTask) -> Result<Attachment<'_>, AttachError>;
    /// Makes it ready to be written as a link's `program`, with the maps of the one that it `replaces`, and set up.
    fn pin_object(
        &self,
        wanted: &WantedProgram,
        replaces: &[&str],
        deadline: Deadline,
    ) -> Result<()>;
    /// Unpins the programs that neither a link nor the active config has any use for.
    fn tidy_pins(&self) -> Result<()>;

    /// False where systemd's and networkd's files are those of another network namespace.
    fn owns_run(&self) -> bool;
    /// The `.network` files that govern these links, and those for which a reload is owed.
    fn network_files(&self, links: &[u32]) -> Vec<NetworkFile>;
    /// Writes or removes prejoin's drop-in. From then on a reload is owed.
    fn pin_mtu(&self, network_file: &str, mtu: Option<u32>) -> Result<()>;
    /// One reload serves all drop-ins. It stays owed unless their links get their addresses and routes back.
    fn reload_networkd(&self, drop_ins: &[DropIn], deadline: Deadline) -> Result<()>;
}
