//! The `bpf()` commands for links, pins and maps of any type. aya's own attach falls back to netlink on EINVAL, and a netlink attachment
//! survives SIGKILL. Its links can be made in no other way, so those made here are also updated and pinned here.

#![expect(unsafe_code, reason = "aya offers no attach without its fallback")]

use std::ffi::CString;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;

use nix::errno::Errno;
use nix::libc;
use prejoin_core::model::{Entries, MapDefinition};

const BPF_MAP_LOOKUP_ELEM: libc::c_int = 1;
const BPF_MAP_UPDATE_ELEM: libc::c_int = 2;
const BPF_MAP_DELETE_ELEM: libc::c_int = 3;
const BPF_MAP_GET_NEXT_KEY: libc::c_int = 4;
const BPF_OBJ_PIN: libc::c_int = 6;
const BPF_OBJ_GET: libc::c_int = 7;
const BPF_PROG_GET_FD_BY_ID: libc::c_int = 13;
const BPF_MAP_GET_FD_BY_ID: libc::c_int = 14;
const BPF_OBJ_GET_INFO_BY_FD: libc::c_int = 15;
const BPF_MAP_LOOKUP_AND_DELETE_ELEM: libc::c_int = 21;
const BPF_LINK_CREATE: libc::c_int = 28;
const BPF_LINK_UPDATE: libc::c_int = 29;
const BPF_LINK_DETACH: libc::c_int = 34;
pub const PROGRAM_TYPE_XDP: u32 = 6;
const BPF_XDP: u32 = 37;
pub const XDP_FLAGS_DRV_MODE: u32 = 1 << 2;

// Each request is the start of its member of `bpf_attr`. The kernel takes the rest as zero.
#[repr(C)]
struct PathRequest {
    path: u64,
    object: RawFd,
    flags: u32,
}

#[repr(C)]
struct InfoRequest {
    object: RawFd,
    size: u32,
    info: u64,
}

#[repr(C)]
struct EntryRequest {
    map: u32,
    padding: u32,
    key: u64,
    /// Or the next key.
    value: u64,
}

/// The start of `bpf_prog_info`.
#[repr(C)]
#[derive(Default)]
pub struct ProgramInfo {
    pub kind: u32,
    pub id: u32,
    /// A hash of its instructions.
    pub tag: [u8; 8],
    others: [u64; 6],
    pub name: [u8; 16],
}

/// It sizes each buffer by what the kernel says of the map.
pub struct Map {
    descriptor: OwnedFd,
    pub definition: MapDefinition,
    value_size: usize,
}

/// The start of `bpf_link_info`, for XDP.
#[repr(C)]
#[derive(Default)]
pub struct LinkInfo {
    kind_and_id: [u32; 2],
    pub program_id: u32,
    padding: u32,
    /// Zero once the link is detached, or the interface deleted.
    pub index: u32,
}

pub fn create_link(index: u32, program: impl AsFd) -> Result<OwnedFd, Errno> {
    let request = [number(&program), index, BPF_XDP, XDP_FLAGS_DRV_MODE];
    // SAFETY: the request holds no pointer, and the command opens a descriptor that nothing else owns.
    unsafe { bpf(BPF_LINK_CREATE, request).map(|link| OwnedFd::from_raw_fd(link)) }
}

pub fn update_link(link: impl AsFd, program: impl AsFd) -> Result<(), Errno> {
    // SAFETY: the request holds no pointer.
    unsafe { bpf(BPF_LINK_UPDATE, [number(&link), number(&program)]) }.map(drop)
}

pub fn detach_link(link: impl AsFd) -> Result<(), Errno> {
    // SAFETY: the request holds no pointer.
    unsafe { bpf(BPF_LINK_DETACH, number(&link)) }.map(drop)
}

pub fn link_info(link: impl AsFd) -> Result<LinkInfo, Errno> {
    // SAFETY: it has only integers.
    unsafe { info(link) }
}

pub fn program_info(program: impl AsFd) -> Result<ProgramInfo, Errno> {
    // SAFETY: it has only integers.
    unsafe { info(program) }
}

pub fn open_program_by_id(id: u32) -> Result<OwnedFd, Errno> {
    // SAFETY: the request holds no pointer, and the command opens a descriptor that nothing else owns.
    unsafe { bpf(BPF_PROG_GET_FD_BY_ID, id).map(|program| OwnedFd::from_raw_fd(program)) }
}

pub fn open_map_by_id(id: u32) -> Result<OwnedFd, Errno> {
    // SAFETY: as above.
    unsafe { bpf(BPF_MAP_GET_FD_BY_ID, id).map(|map| OwnedFd::from_raw_fd(map)) }
}

impl Map {
    pub fn open(pin: &Path) -> Result<Self, Errno> {
        let descriptor = open(pin)?;
        // SAFETY: `bpf_map_info` starts with these integers.
        let [kind, _id, key_size, value_size, max_entries, flags]: [u32; 6] =
            unsafe { info(&descriptor)? };
        let definition = MapDefinition {
            kind,
            key_size,
            value_size,
            max_entries,
            flags,
        };
        let mut value_size = value_size as usize;
        if definition.entries() == Some(Entries::PerCpu) {
            value_size = value_size.next_multiple_of(8)
                * aya::util::nr_cpus().map_err(|_| Errno::ENODATA)?;
        }
        Ok(Self {
            descriptor,
            definition,
            value_size,
        })
    }

    /// With no key, the first.
    pub fn key_after(&self, key: Option<&[u8]>) -> Result<Option<Vec<u8>>, Errno> {
        self.fetch(BPF_MAP_GET_NEXT_KEY, key, self.definition.key_size as usize)
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Errno> {
        self.fetch(BPF_MAP_LOOKUP_ELEM, Some(key), self.value_size)
    }

    pub fn pop(&self) -> Result<Option<Vec<u8>>, Errno> {
        self.fetch(BPF_MAP_LOOKUP_AND_DELETE_ELEM, None, self.value_size)
    }

    /// A value of another size is cut, or padded with zeros.
    pub fn set(&self, key: &[u8], value: &[u8]) -> Result<(), Errno> {
        let mut value = value.to_vec();
        value.resize(self.value_size, 0);
        self.call(BPF_MAP_UPDATE_ELEM, Some(key), &mut value)
    }

    pub fn delete(&self, key: &[u8]) -> Result<(), Errno> {
        self.fetch(BPF_MAP_DELETE_ELEM, Some(key), 0).map(drop)
    }

    fn fetch(
        &self,
        command: libc::c_int,
        key: Option<&[u8]>,
        size: usize,
    ) -> Result<Option<Vec<u8>>, Errno> {
        let mut found = vec![0; size];
        match self.call(command, key, &mut found) {
            Err(Errno::ENOENT) => Ok(None),
            called => called.map(|()| Some(found)),
        }
    }

    /// `value` has the size that the command takes for this map.
    fn call(
        &self,
        command: libc::c_int,
        key: Option<&[u8]>,
        value: &mut [u8],
    ) -> Result<(), Errno> {
        // The size of another type's values is not known here.
        if self.definition.entries().is_none()
            || key.is_some_and(|key| key.len() != self.definition.key_size as usize)
        {
            return Err(Errno::EINVAL);
        }
        let key = key.filter(|key| !key.is_empty());
        let value = Some(value).filter(|value| !value.is_empty());
        let request = EntryRequest {
            map: number(&self.descriptor),
            padding: 0,
            key: key.map_or(0, |key| key.as_ptr().expose_provenance() as u64),
            value: value.map_or(0, |value| value.as_mut_ptr().expose_provenance() as u64),
        };
        // SAFETY: the kernel reads a key and reads or writes a value, and both buffers have the map's sizes.
        unsafe { bpf(command, request) }.map(drop)
    }
}

/// # Safety
///
/// Any bytes must be valid for `T`.
unsafe fn info<T: Default>(object: impl AsFd) -> Result<T, Errno> {
    let mut info = T::default();
    let size = u32::try_from(size_of::<T>()).map_err(|_| Errno::E2BIG)?;
    let request = InfoRequest {
        object: object.as_fd().as_raw_fd(),
        size,
        info: (&raw mut info).expose_provenance() as u64,
    };
    // SAFETY: the kernel writes at most `size` bytes to `info`, and follows no pointer in it, since all is zero.
    unsafe { bpf(BPF_OBJ_GET_INFO_BY_FD, request)? };
    Ok(info)
}

pub fn pin(object: impl AsFd, path: &Path) -> Result<(), Errno> {
    with_path(BPF_OBJ_PIN, object.as_fd().as_raw_fd(), path).map(drop)
}

pub fn open(path: &Path) -> Result<OwnedFd, Errno> {
    // SAFETY: the command opens a descriptor that nothing else owns.
    with_path(BPF_OBJ_GET, 0, path).map(|object| unsafe { OwnedFd::from_raw_fd(object) })
}

fn with_path(command: libc::c_int, object: RawFd, path: &Path) -> Result<RawFd, Errno> {
    let path = CString::new(path.as_os_str().as_encoded_bytes()).map_err(|_| Errno::EINVAL)?;
    // SAFETY: the path ends in NUL, outlives the call, and is only read.
    unsafe {
        bpf(
            command,
            PathRequest {
                path: path.as_ptr().expose_provenance() as u64,
                object,
                flags: 0,
            },
        )
    }
}

fn number(descriptor: &impl AsFd) -> u32 {
    descriptor.as_fd().as_raw_fd().cast_unsigned()
}

/// # Safety
///
/// `request` must be this command's, and each pointer in it valid for what the command does with it.
unsafe fn bpf<T>(command: libc::c_int, mut request: T) -> Result<RawFd, Errno> {
    // SAFETY: the kernel keeps within the size that is given, and the caller vouches for the rest.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, &raw mut request, size_of::<T>()) };
    RawFd::try_from(Errno::result(result)?).map_err(|_| Errno::EBADF)
}
