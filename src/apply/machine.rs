//! The real [`Host`].

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::errno::Errno;
use nix::time::{ClockId, clock_gettime};
use prejoin_core::deadline::Deadline;
use prejoin_core::file::{FileError, read_if_present};
use prejoin_core::model::{Kind, Link, NetworkFile, ObjectProgram, Peer, Platform, Readings, Values};
use prejoin_core::source::imds::Imds;
use rustix::thread::CapabilitySet;

use super::host::{Attacher, Host};
use crate::bpf::{self, Attachment, ObjectError, ProbeError, ProbeLoader, ProbeTask};
use crate::daemon::Notifications;
use crate::gate::UnitTimeout;
use crate::install::Installation;
use crate::kernel::{DefaultRoute, Kernel, KernelError, OsError, error, setting, sockets};
use crate::publish::{ApiError, ApiServer};
use crate::state::{Store, StoreError};
use crate::system::{NetworkdError, RunError, networkd, process, systemd};

/// Opens each thing when it is first needed: an image build has no use for netlink.
#[derive(Default)]
pub struct Machine {
    store: Store,
    platform: OnceCell<Platform>,
    kernel: OnceCell<Kernel>,
    probes: OnceCell<ProbeLoader>,
}

fn opened<T, E>(cell: &OnceCell<T>, open: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
    cell.get().map_or_else(|| open().map(|value| cell.get_or_init(|| value)), Ok)
}

impl Machine {
    pub fn notifications(&self) -> Result<Notifications, KernelError> {
        Notifications::open(self.kernel()?, &self.store.path(""))
    }

    pub fn kernel(&self) -> Result<&Kernel, KernelError> {
        opened(&self.kernel, || Kernel::open(self.platform().namespace))
    }

    fn probes(&self) -> &ProbeLoader {
        self.probes.get_or_init(ProbeLoader::default)
    }

    /// For this process. On Linux 6.1, a thread's stack may otherwise take a whole 2 MB page.
    pub fn refuse_huge_pages() {
        let _ = nix::sys::prctl::set_thp_disable(true);
    }
}

impl Host for Machine {
    fn platform(&self) -> Platform {
        *self.platform.get_or_init(sockets::platform)
    }

    fn since_boot(&self) -> Duration {
        clock_gettime(ClockId::CLOCK_BOOTTIME).map_or(Duration::ZERO, Duration::from)
    }

    fn check_privilege(&self) -> Result<(), KernelError> {
        let refused = || Err(OsError::from(Errno::EPERM).during("change network interfaces"));
        if error::lacks(CapabilitySet::NET_ADMIN) { refused() } else { Ok(()) }
    }

    fn links_where(&self, is_wanted: &dyn Fn(&Link) -> bool) -> Result<Vec<Link>, KernelError> {
        self.kernel()?.links_where(is_wanted)
    }

    fn link(&self, index: u32) -> Result<Link, KernelError> {
        self.kernel()?.link(index)
    }

    fn stacked_on(&self, link: &Link) -> Vec<u32> {
        self.kernel().map(|kernel| kernel.stacked_on(link)).unwrap_or_default()
    }

    fn peer(&self, link: &Link) -> Option<Peer> {
        self.kernel().ok()?.peer(link)
    }

    fn counters(&self, link: &Link) -> BTreeMap<String, u64> {
        self.kernel().map(|kernel| kernel.counters(link)).unwrap_or_default()
    }

    fn xdp_counters(&self, link: &Link) -> BTreeMap<String, u64> {
        self.kernel().map(|kernel| kernel.xdp_counters(link)).unwrap_or_default()
    }

    fn default_routes(&self) -> Result<Vec<DefaultRoute>, KernelError> {
        self.kernel()?.default_routes()
    }

    fn tables_for_other_sources(&self) -> Result<Vec<u32>, KernelError> {
        self.kernel()?.tables_for_other_sources()
    }

    fn read(&self, link: &Link, kind: Kind) -> Result<Readings, KernelError> {
        (setting::access(kind).read)(self.kernel()?, link)
    }

    fn values(&self, link: &Link, kind: Kind) -> Result<Values, KernelError> {
        setting::values(self.kernel()?, link, kind)
    }

    fn write(&self, link: &Link, kind: Kind, values: &Values) -> Result<(), KernelError> {
        (setting::access(kind).write)(self.kernel()?, link, values)
    }

    fn program_name(&self, id: u32) -> Option<String> {
        bpf::program_name(id)
    }

    fn load_probe(&self, task: &ProbeTask) -> Result<(), ProbeError> {
        self.probes().load(task).map(drop)
    }

    fn attach_probe(&self, link: &Link, task: &ProbeTask) -> Result<Attachment<'_>, ProbeError> {
        self.probes().load(task)?.attach(self.kernel()?, link, task)
    }

    fn inspect_object(
        &self,
        path: &str,
        name: Option<&str>,
        sha256: Option<&str>,
    ) -> Result<ObjectProgram, ObjectError> {
        bpf::object::inspect(path, name, sha256)
    }

    fn load_object(&self, program: &ObjectProgram) -> Result<Attacher<'_>, ObjectError> {
        let loaded = bpf::object::load_for_a_trial(program)?;
        Ok(Box::new(move |link| self.kernel()?.try_object(link, &loaded)))
    }

    fn pin_object(&self, program: &ObjectProgram, replaced: Option<&str>) -> Result<(), ObjectError> {
        bpf::object::load_and_pin(&self.store, program, replaced)
    }

    fn tidy_pins(&self, wanted: &[String]) -> Result<(), StoreError> {
        bpf::pins::tidy(&self.store, wanted)
    }

    fn owns_run(&self) -> bool {
        !systemd::run_is_borrowed()
    }

    fn network_files(&self, links: &[u32]) -> Vec<NetworkFile> {
        if networkd::has_run() && self.owns_run() { networkd::network_files(&self.store, links) } else { Vec::new() }
    }

    fn pinned_mtu(&self, network_file: &str) -> Option<u32> {
        networkd::pinned_mtu(network_file)
    }

    fn pin_mtu(&self, network_file: &str, mtu: Option<u32>) -> Result<(), FileError> {
        networkd::pin_mtu(&self.store, network_file, mtu)
    }

    fn reload_networkd(&self, links: &[u32], deadline: Deadline) -> Result<(), NetworkdError> {
        networkd::reload(self, links, deadline)
    }

    fn settle_reload(&self, network_file: &str) -> Result<(), FileError> {
        networkd::settle(&self.store, network_file)
    }

    fn store(&self) -> &Store {
        &self.store
    }

    fn installation(&self, root: &Path) -> Result<Installation, FileError> {
        Installation::at(root)
    }

    fn read_file(&self, path: &str) -> Result<Option<Vec<u8>>, FileError> {
        read_if_present(Path::new(path))
    }

    fn age(&self, path: &Path) -> Option<Duration> {
        Some(path.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default())
    }

    fn exists(&self, pattern: &str) -> bool {
        Path::new(pattern).exists() || glob::glob(pattern).is_ok_and(|mut matches| matches.next().is_some())
    }

    fn matching(&self, pattern: &str) -> Vec<String> {
        let mut paths: Vec<_> = glob::glob(pattern).into_iter().flatten().flatten().collect();
        paths.sort();
        paths.iter().map(|path| path.display().to_string()).collect()
    }

    fn run(&self, command: Command, deadline: Deadline, on_line: &mut dyn FnMut(&str)) -> Result<(), RunError> {
        process::run(command, None, deadline, on_line)
    }

    fn start(&self, mut command: Command) -> std::io::Result<Child> {
        command.stdin(Stdio::null()).spawn()
    }

    fn extend_unit_timeout(&self, allowed: Duration) -> Option<UnitTimeout> {
        UnitTimeout::extend(allowed)
    }

    fn api_server(&self, kubeconfig: &Path, deadline: Deadline) -> Result<ApiServer, ApiError> {
        ApiServer::connect(kubeconfig, deadline)
    }

    fn instance_metadata(&self, path: &'static str, deadline: Deadline) -> Option<String> {
        let answer = Imds::from_environment().and_then(|imds| imds.get(path, deadline));
        String::from_utf8(answer.inspect_err(|error| tracing::debug!("{error}")).ok()??).ok()
    }
}
