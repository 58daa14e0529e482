//! The only code that talks to the kernel, and the only code that may be `unsafe`.

mod attribute;
mod error;
pub mod ethtool;
mod events;
mod features;
pub mod interrupts;
mod ioctl;
mod links;
mod netlink;
mod routes;
pub mod sandbox;
pub mod solicit;
pub mod sysfs;
mod xdp;

use std::cell::OnceCell;

use netlink_sys::protocols::NETLINK_ROUTE;
use nix::errno::Errno;
use nix::unistd::{SysconfVar, sysconf};
use rustix::thread::{CapabilitySet, capabilities};

pub use self::error::{Fault, KernelError};
use self::ethtool::Ethtool;
pub use self::events::{Event, Subscription, readiness};
use self::netlink::Netlink;
pub use self::routes::DefaultRoute;
pub use self::xdp::load_xdp;
use crate::link::{Platform, Release};

/// Sockets into the network namespace that the thread was in when they were opened.
#[derive(Debug)]
pub struct Kernel {
    route: Netlink,
    ethtool: OnceCell<Ethtool>,
    pub platform: Platform,
}

impl Kernel {
    pub fn open() -> Result<Self, KernelError> {
        let route = Netlink::open(NETLINK_ROUTE).map_err(|fault| fault.during("open a netlink socket"))?;
        let release = nix::sys::utsname::uname().map(|names| Release::parse(&names.release().to_string_lossy()));
        let page_size = sysconf(SysconfVar::PAGE_SIZE).ok().flatten().and_then(|size| size.try_into().ok());
        let platform = Platform {
            page_size: page_size.unwrap_or(4096),
            kernel: release.unwrap_or_default(),
            namespace: route.namespace_cookie(),
        };
        Ok(Self { route, ethtool: OnceCell::new(), platform })
    }
}

/// Fails without `CAP_NET_ADMIN`, so that its lack is named before anything else goes wrong.
/// Where the kernel will not tell, the first write will.
pub fn check_privilege() -> Result<(), KernelError> {
    if capabilities(None).is_ok_and(|held| !held.effective.contains(CapabilitySet::NET_ADMIN)) {
        return Err(Fault::from(Errno::EPERM).during("change network cards"));
    }
    Ok(())
}
