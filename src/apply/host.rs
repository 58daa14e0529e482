//! The one replaceable boundary between the logic and the machine. The fake is in `testing`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::file::FileError;
use prejoin_core::model::{Kind, Link, NetworkFile, ObjectProgram, Peer, Platform, Readings, Values};

use crate::bpf::{Attachment, ObjectError, ProbeError, ProbeTask};
use crate::gate::UnitTimeout;
use crate::install::Installation;
use crate::kernel::{DefaultRoute, KernelError};
use crate::publish::{ApiError, ApiServer};
use crate::state::{Store, StoreError};
use crate::system::{NetworkdError, RunError};

pub type Attacher<'a> = Box<dyn Fn(&Link) -> Result<Attachment<'a>, ProbeError> + 'a>;

pub trait Host {
    fn platform(&self) -> Platform;
    fn since_boot(&self) -> Duration;
    /// Fails without `CAP_NET_ADMIN`, so that its lack is named before anything else goes wrong.
    fn check_privilege(&self) -> Result<(), KernelError>;

    /// `is_wanted` sees a hardware link before its driver is known.
    fn links_where(&self, is_wanted: &dyn Fn(&Link) -> bool) -> Result<Vec<Link>, KernelError>;
    fn link(&self, index: u32) -> Result<Link, KernelError>;
    /// The links on top of this one, and its ports, without listing all links.
    fn stacked_on(&self, link: &Link) -> Vec<u32>;
    fn peer(&self, link: &Link) -> Option<Peer>;
    fn counters(&self, link: &Link) -> BTreeMap<String, u64>;
    /// The driver's own counts of what XDP programs did.
    fn xdp_counters(&self, link: &Link) -> BTreeMap<String, u64>;

    fn default_routes(&self) -> Result<Vec<DefaultRoute>, KernelError>;
    fn tables_for_other_sources(&self) -> Result<Vec<u32>, KernelError>;

    fn read(&self, link: &Link, kind: Kind) -> Result<Readings, KernelError>;
    /// As they are now, however old `link` is.
    fn values(&self, link: &Link, kind: Kind) -> Result<Values, KernelError>;
    fn write(&self, link: &Link, kind: Kind, values: &Values) -> Result<(), KernelError>;

    fn program_name(&self, id: u32) -> Option<String>;
    /// Does the part of [`Self::attach_probe`] that touches no link, so that it can fail before the first write.
    fn load_probe(&self, task: &ProbeTask) -> Result<(), ProbeError>;

    fn attach_probe(&self, link: &Link, task: &ProbeTask) -> Result<Attachment<'_>, ProbeError>;

    fn inspect_object(
        &self,
        path: &str,
        name: Option<&str>,
        sha256: Option<&str>,
    ) -> Result<ObjectProgram, ObjectError>;

    /// Loads it without pinning anything, and gives what attaches it for a trial.
    fn load_object(&self, program: &ObjectProgram) -> Result<Attacher<'_>, ObjectError>;

    /// Makes it ready to be written as a link's `program`, with the maps of the one that it has `replaced`.
    fn pin_object(&self, program: &ObjectProgram, replaced: Option<&str>) -> Result<(), ObjectError>;

    /// Unpins the programs that are neither attached nor among these labels.
    fn tidy_pins(&self, wanted: &[String]) -> Result<(), StoreError>;

    /// False where systemd's and networkd's files are those of another network namespace.
    fn owns_run(&self) -> bool;
    /// The `.network` files that govern these links, and those for which a reload is owed.
    fn network_files(&self, links: &[u32]) -> Vec<NetworkFile>;
    fn pinned_mtu(&self, network_file: &str) -> Option<u32>;
    /// Writes or removes prejoin's drop-in. From then on a reload is owed.
    fn pin_mtu(&self, network_file: &str, mtu: Option<u32>) -> Result<(), FileError>;
    /// Returns once `links` have their addresses and default routes again.
    fn reload_networkd(&self, links: &[u32], deadline: Deadline) -> Result<(), NetworkdError>;
    fn settle_reload(&self, network_file: &str) -> Result<(), FileError>;

    fn store(&self) -> &Store;
    fn installation(&self, root: &Path) -> Result<Installation, FileError>;
    fn read_file(&self, path: &str) -> Result<Option<Vec<u8>>, FileError>;
    /// Since it was last written.
    fn age(&self, path: &Path) -> Option<Duration>;
    /// Takes a path or a pattern.
    fn exists(&self, pattern: &str) -> bool;
    /// The paths that fit a pattern, in the order of a walk by name.
    fn matching(&self, pattern: &str) -> Vec<String>;
    /// Shows `on_line` both of its outputs. Unless it succeeds, its whole group is killed.
    fn run(&self, command: Command, deadline: Deadline, on_line: &mut dyn FnMut(&str)) -> Result<(), RunError>;
    /// With this process's outputs, and without waiting for it.
    fn start(&self, command: Command) -> std::io::Result<Child>;
    fn extend_unit_timeout(&self, allowed: Duration) -> Option<UnitTimeout>;
    fn api_server(&self, kubeconfig: &Path, deadline: Deadline) -> Result<ApiServer, ApiError>;
    /// From IMDS, if it may be asked and answers in time.
    fn instance_metadata(&self, path: &'static str, deadline: Deadline) -> Option<String>;
}

impl dyn Host + '_ {
    pub fn links(&self) -> Result<Vec<Link>, KernelError> {
        self.links_where(&|_| true)
    }

    /// For a file that only gives a hint.
    pub fn text_of(&self, path: &str) -> Option<String> {
        String::from_utf8(self.read_file(path).ok()??).ok()
    }

    /// Whether this process is still one that runs this command of prejoin's.
    pub fn is_running(&self, pid: u32, command: &str) -> bool {
        self.text_of(&format!("/proc/{pid}/cmdline")).is_some_and(|line| line.split('\0').any(|word| word == command))
    }
}
