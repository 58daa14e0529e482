//! The parts of ethtool that have no netlink message.

#![expect(unsafe_code, reason = "no crate wraps SIOCETHTOOL")]

use std::os::fd::{AsFd, AsRawFd};

use nix::errno::Errno;
use nix::libc;

use super::attribute::c_text;
use crate::driver;
use crate::model::{Driver, Link};

const ETHTOOL_GDRVINFO: u32 = 0x03;
const ETHTOOL_GSTRINGS: u32 = 0x1b;
const ETHTOOL_GSTATS: u32 = 0x1d;
const ETH_SS_STATS: u32 = 1;
const NAME_SIZE: usize = 32;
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

/// The kernel writes as many statistics as there are at that moment, whatever room it was told of, and a change of
/// queues can add to them. So this takes only a driver whose most is known.
pub fn statistics(socket: &impl AsFd, link: &Link) -> Result<Vec<(String, u64)>, Errno> {
    let (most, link) = (driver::of(&link.driver).most_counters.ok_or(Errno::EOPNOTSUPP)?, &link.name);
    let ask = |header: &[u32], entry_size: usize| {
        let header: Vec<u8> = header.iter().flat_map(|word| word.to_ne_bytes()).collect();
        let mut buffer = vec![0; header.len() + most * entry_size];
        buffer[..header.len()].copy_from_slice(&header);
        // SAFETY: the driver has fewer statistics than there is room for.
        unsafe { ethtool(socket, link, buffer.as_mut_ptr().cast())? };
        // The header's last word is the number of entries.
        let count = buffer[..header.len()].last_chunk().map_or(0, |count| u32::from_ne_bytes(*count)) as usize;
        Ok::<_, Errno>(buffer[header.len()..][..count.min(most) * entry_size].to_vec())
    };
    let names = ask(&[ETHTOOL_GSTRINGS, ETH_SS_STATS, 0], NAME_SIZE)?;
    let values = ask(&[ETHTOOL_GSTATS, 0], size_of::<u64>())?;
    let values = values.as_chunks().0.iter().map(|bytes| u64::from_ne_bytes(*bytes));
    Ok(names.chunks(NAME_SIZE).map(c_text).zip(values).collect())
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
