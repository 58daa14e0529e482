//! The parts of ethtool that have no netlink message.

#![expect(unsafe_code, reason = "no crate wraps SIOCETHTOOL")]

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use nix::errno::Errno;
use nix::libc;
use prejoin_core::driver;
use prejoin_core::model::{Driver, Link};

use super::attribute::c_text;

const ETHTOOL_GDRVINFO: u32 = 0x03;
const ETHTOOL_GSTRINGS: u32 = 0x1b;
const ETHTOOL_GSTATS: u32 = 0x1d;
const ETHTOOL_GRXFH: u32 = 0x29;
const ETHTOOL_SRXFH: u32 = 0x2a;
const ETHTOOL_GRXRINGS: u32 = 0x2d;
const ETHTOOL_GRSSH: u32 = 0x46;
const ETHTOOL_SRSSH: u32 = 0x47;
const ETH_RXFH_INDIR_NO_CHANGE: u32 = u32::MAX;
/// Of `struct ethtool_rxfh`: the command, the context, the table's size, the key's, the function, and padding.
const RXFH_HEADER_WORDS: usize = 6;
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

/// `struct ethtool_rxnfc`.
#[repr(C)]
#[derive(Default)]
struct FlowRequest {
    command: u32,
    flow: u32,
    data: u64,
    filter: [u64; 22],
}
const _: () = assert!(size_of::<FlowRequest>() == 192);

/// One link's RSS.
pub struct Rss<'a> {
    socket: BorrowedFd<'a>,
    /// Asked just before each request, which it can refuse.
    link_name: Box<dyn Fn() -> Result<String, Errno> + 'a>,
}

impl<'a> Rss<'a> {
    pub fn new(socket: &'a impl AsFd, link_name: impl Fn() -> Result<String, Errno> + 'a) -> Self {
        Self {
            socket: socket.as_fd(),
            link_name: Box::new(link_name),
        }
    }

    pub fn queue_count(&self) -> Result<u32, Errno> {
        self.flow_request(ETHTOOL_GRXRINGS, 0, 0)?
            .try_into()
            .map_err(|_| Errno::EBADMSG)
    }

    pub fn fields(&self, flow: u32) -> Result<u64, Errno> {
        self.flow_request(ETHTOOL_GRXFH, flow, 0)
    }

    pub fn set_fields(&self, flow: u32, fields: u64) -> Result<(), Errno> {
        self.flow_request(ETHTOOL_SRXFH, flow, fields).map(drop)
    }

    /// Of the table, in entries, and of the key, in bytes.
    pub fn sizes(&self) -> Result<(usize, usize), Errno> {
        let answer = self.hash_request(ETHTOOL_GRSSH, Some(&[]), &[])?;
        Ok((answer[2] as usize, answer[3] as usize))
    }

    pub fn table_and_key(&self) -> Result<(Vec<u32>, Vec<u8>), Errno> {
        let (entries, bytes) = self.sizes()?;
        let answer = self.hash_request(ETHTOOL_GRSSH, Some(&vec![0; entries]), &vec![0; bytes])?;
        let (table, key) = answer[RXFH_HEADER_WORDS..].split_at(entries);
        Ok((
            table.to_vec(),
            key.iter()
                .flat_map(|word| word.to_ne_bytes())
                .take(bytes)
                .collect(),
        ))
    }

    /// An empty table stands for the default, and makes the kernel forget that one was ever set.
    pub fn set_table(&self, table: &[u32]) -> Result<(), Errno> {
        self.hash_request(ETHTOOL_SRSSH, Some(table), &[]).map(drop)
    }

    pub fn set_key(&self, key: &[u8]) -> Result<(), Errno> {
        self.hash_request(ETHTOOL_SRSSH, None, key).map(drop)
    }

    fn flow_request(&self, command: u32, flow: u32, data: u64) -> Result<u64, Errno> {
        let mut request = FlowRequest {
            command,
            flow,
            data,
            ..FlowRequest::default()
        };
        // SAFETY: these commands read and write at most one `ethtool_rxnfc`, for which any bytes are valid.
        unsafe {
            ethtool(
                &self.socket,
                &(self.link_name)()?,
                (&raw mut request).cast(),
            )?
        };
        Ok(request.data)
    }

    fn hash_request(
        &self,
        command: u32,
        table: Option<&[u32]>,
        key: &[u8],
    ) -> Result<Vec<u32>, Errno> {
        let entries = table.map_or(Ok(ETH_RXFH_INDIR_NO_CHANGE), |table| size(table.len()))?;
        let mut request = vec![command, 0, entries, size(key.len())?, 0, 0];
        request.extend(table.unwrap_or_default());
        for bytes in key.chunks(size_of::<u32>()) {
            let mut word = [0; 4];
            word[..bytes.len()].copy_from_slice(bytes);
            request.push(u32::from_ne_bytes(word));
        }
        // SAFETY: the kernel refuses sizes other than its own or zero, and the buffer has room for those it gives.
        unsafe {
            ethtool(
                &self.socket,
                &(self.link_name)()?,
                request.as_mut_ptr().cast(),
            )?
        };
        Ok(request)
    }
}

fn size(length: usize) -> Result<u32, Errno> {
    u32::try_from(length).map_err(|_| Errno::E2BIG)
}

/// Any socket will do: it only selects the namespace.
pub fn driver(socket: &impl AsFd, link: &str) -> Result<Driver, Errno> {
    let mut info = DriverInfo {
        command: ETHTOOL_GDRVINFO,
        ..DriverInfo::default()
    };
    // SAFETY: this command reads and writes one `ethtool_drvinfo`, for which any bytes are valid.
    unsafe { ethtool(socket, link, (&raw mut info).cast())? };
    Ok(Driver {
        name: c_text(&info.driver),
        version: c_text(&info.version),
    })
}

pub fn statistics(socket: &impl AsFd, link: &Link) -> Result<Vec<(String, u64)>, Errno> {
    let names = entries(
        socket,
        link,
        &[ETHTOOL_GSTRINGS, ETH_SS_STATS, 0],
        NAME_SIZE,
    )?;
    let values = entries(socket, link, &[ETHTOOL_GSTATS, 0], size_of::<u64>())?;
    let values = values
        .as_chunks()
        .0
        .iter()
        .map(|bytes| u64::from_ne_bytes(*bytes));
    Ok(names.chunks(NAME_SIZE).map(c_text).zip(values).collect())
}

/// The kernel writes as many statistics as there are at that moment, whatever room it was told of, and a change of
/// queues can add to them. So this takes only a driver whose most is known.
fn entries(
    socket: &impl AsFd,
    link: &Link,
    header: &[u32],
    entry_size: usize,
) -> Result<Vec<u8>, Errno> {
    let most = driver::of(&link.driver)
        .most_counters
        .ok_or(Errno::EOPNOTSUPP)?;
    let mut buffer: Vec<u8> = header.iter().flat_map(|word| word.to_ne_bytes()).collect();
    let header_size = buffer.len();
    buffer.resize(header_size + most * entry_size, 0);
    // SAFETY: the driver has fewer statistics than there is room for.
    unsafe { ethtool(socket, &link.name, buffer.as_mut_ptr().cast())? };
    let mut entries = buffer.split_off(header_size);
    // The header's last word is the number of entries.
    let count = buffer
        .last_chunk()
        .map_or(0, |count| u32::from_ne_bytes(*count)) as usize;
    entries.truncate(count * entry_size);
    Ok(entries)
}

/// # Safety
///
/// `data` must start with a command, and have room for all that the kernel writes in answer to it.
unsafe fn ethtool(socket: &impl AsFd, link: &str, data: *mut libc::c_char) -> Result<(), Errno> {
    let mut request = libc::ifreq {
        ifr_name: [0; libc::IFNAMSIZ],
        ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_data: data },
    };
    for (slot, byte) in request
        .ifr_name
        .iter_mut()
        .zip(link.bytes().take(libc::IFNAMSIZ - 1))
    {
        *slot = libc::c_char::from_ne_bytes([byte]);
    }
    // SAFETY: `request` is a whole `ifreq` with a terminated name, and the caller vouches for `data`.
    Errno::result(unsafe {
        libc::ioctl(
            socket.as_fd().as_raw_fd(),
            libc::SIOCETHTOOL as _,
            &raw mut request,
        )
    })
    .map(drop)
}
