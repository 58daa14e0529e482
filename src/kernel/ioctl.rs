//! The parts of ethtool that have no netlink message.

#![expect(unsafe_code, reason = "no crate wraps SIOCETHTOOL")]

use std::os::fd::{AsFd, AsRawFd};

use nix::errno::Errno;
use nix::libc;

use super::attribute::c_text;
use crate::link::Driver;

const ETHTOOL_GDRVINFO: u32 = 0x03;

/// `struct ethtool_drvinfo`.
#[repr(C)]
#[derive(Default)]
struct DriverInfo {
    command: u32,
    driver: [u8; 32],
    version: [u8; 32],
    other_names: [[u8; 32]; 3],
    reserved: [u8; 12],
    counts: [u32; 5],
}
const _: () = assert!(size_of::<DriverInfo>() == 196);

/// Any socket will do: it only selects the namespace.
pub fn driver(socket: &impl AsFd, link: &str) -> Result<Driver, Errno> {
    let mut info = DriverInfo { command: ETHTOOL_GDRVINFO, ..DriverInfo::default() };
    // SAFETY: this command reads and writes one `ethtool_drvinfo`, for which any bytes are valid.
    unsafe { ethtool(socket, link, (&raw mut info).cast())? };
    Ok(Driver { name: c_text(&info.driver), version: c_text(&info.version) })
}

/// # Safety
///
/// `data` must start with a command, and have room for all that the kernel writes in answer to it.
unsafe fn ethtool(socket: &impl AsFd, link: &str, data: *mut libc::c_char) -> Result<(), Errno> {
    let mut request =
        libc::ifreq { ifr_name: [0; libc::IFNAMSIZ], ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_data: data } };
    for (slot, byte) in request.ifr_name.iter_mut().zip(link.bytes().take(libc::IFNAMSIZ - 1)) {
        *slot = libc::c_char::from_ne_bytes([byte]);
    }
    // SAFETY: `request` is a whole `ifreq` with a terminated name, and the caller vouches for `data`.
    Errno::result(unsafe { libc::ioctl(socket.as_fd().as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request) })
        .map(drop)
}
