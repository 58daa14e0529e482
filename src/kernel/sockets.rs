//! Sockets into the kernel, and what is fixed about it.

use std::cell::OnceCell;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;

use netlink_sys::protocols::NETLINK_ROUTE;
use nix::libc;
use nix::unistd::{SysconfVar, sysconf};
use prejoin_core::model::{Platform, Release};

use super::error::{KernelError, ask};
use super::ethtool::Ethtool;
use super::netlink::Netlink;

/// It stays in the network namespace that the thread was in when it was opened.
#[derive(Debug)]
pub struct Kernel {
    pub route: Netlink,
    pub ethtool: OnceCell<Ethtool>,
    pub namespace: u64,
}

impl Kernel {
    pub fn open(namespace: u64) -> Result<Self, KernelError> {
        Ok(Self {
            route: ask("open a netlink socket", || Netlink::open(NETLINK_ROUTE))?,
            ethtool: OnceCell::new(),
            namespace,
        })
    }
}

pub fn platform() -> Platform {
    let release = nix::sys::utsname::uname().map(|names| Release::parse(&names.release().to_string_lossy()));
    let page_size = sysconf(SysconfVar::PAGE_SIZE).ok().flatten().and_then(|size| size.try_into().ok());
    let namespace = UnixDatagram::unbound().map_or(0, |socket| namespace_cookie(&socket));
    Platform { page_size: page_size.unwrap_or(4096), kernel: release.unwrap_or_default(), namespace }
}

/// Unique to the socket's namespace until reboot. Zero before Linux 5.14.
#[expect(unsafe_code, reason = "nix has no SO_NETNS_COOKIE")]
fn namespace_cookie(socket: &UnixDatagram) -> u64 {
    const SO_NETNS_COOKIE: libc::c_int = 71;
    let (socket, mut cookie, mut length) = (socket.as_raw_fd(), 0_u64, 8);
    // SAFETY: the kernel writes at most `length` bytes, which is the size of `cookie`.
    unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, SO_NETNS_COOKIE, (&raw mut cookie).cast(), &raw mut length) };
    cookie
}
