//! Sockets into the kernel, and what is fixed about it.

use std::cell::OnceCell;
use std::os::fd::{AsFd, AsRawFd};

use netlink_sys::protocols::NETLINK_ROUTE;
use nix::libc;
use nix::sys::utsname::uname;
use prejoin_core::model::{Platform, Release};

use super::error::{KernelError, ask};
use super::ethtool::Ethtool;
use super::netlink::Netlink;

/// It stays in the network namespace that the thread was in when it was opened.
#[derive(Debug)]
pub struct Kernel {
    pub route: Netlink,
    pub platform: Platform,
    ethtool: OnceCell<Ethtool>,
}

impl Kernel {
    pub fn open() -> Result<Self, KernelError> {
        let route = ask("open a netlink socket", || Netlink::open(NETLINK_ROUTE))?;
        let release = uname().map(|names| Release::parse(&names.release().to_string_lossy()));
        let platform = Platform {
            page_size: rustix::param::page_size().try_into().unwrap_or(u32::MAX),
            kernel: release.unwrap_or_default(),
            namespace: namespace_cookie(&route),
        };
        Ok(Self {
            route,
            platform,
            ethtool: OnceCell::new(),
        })
    }

    /// A kernel may be built without it, which matters only to the settings that need it.
    pub fn ethtool(&self) -> Result<&Ethtool, KernelError> {
        if let Some(ethtool) = self.ethtool.get() {
            return Ok(ethtool);
        }
        let ethtool = ask(
            "find ethtool's netlink family (CONFIG_ETHTOOL_NETLINK)",
            Ethtool::open,
        )?;
        Ok(self.ethtool.get_or_init(|| ethtool))
    }
}

/// Unique to the socket's namespace until reboot. Zero before Linux 5.14.
#[expect(unsafe_code, reason = "nix has no SO_NETNS_COOKIE")]
fn namespace_cookie(socket: &impl AsFd) -> u64 {
    const SO_NETNS_COOKIE: libc::c_int = 71;
    let socket = socket.as_fd().as_raw_fd();
    let mut cookie = 0_u64;
    let mut length = 8;
    // SAFETY: the kernel writes at most `length` bytes, which is the size of `cookie`.
    unsafe {
        libc::getsockopt(
            socket,
            libc::SOL_SOCKET,
            SO_NETNS_COOKIE,
            (&raw mut cookie).cast(),
            &raw mut length,
        )
    };
    cookie
}
