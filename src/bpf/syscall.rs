//! The `bpf()` commands for links and pins. aya's own attach falls back to netlink on EINVAL, and a netlink attachment
//! survives SIGKILL. Its links can be made in no other way, so those made here are also updated and pinned here.

#![expect(unsafe_code, reason = "aya offers no attach without its fallback")]

use std::ffi::CString;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;

use nix::errno::Errno;
use nix::libc;

const BPF_OBJ_PIN: libc::c_int = 6;
const BPF_OBJ_GET: libc::c_int = 7;
const BPF_OBJ_GET_INFO_BY_FD: libc::c_int = 15;
const BPF_LINK_CREATE: libc::c_int = 28;
const BPF_LINK_UPDATE: libc::c_int = 29;
const BPF_LINK_DETACH: libc::c_int = 34;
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

pub fn id_of(program: impl AsFd) -> Result<u32, Errno> {
    // SAFETY: `bpf_prog_info` starts with these two integers.
    let [_kind, id]: [u32; 2] = unsafe { info(program)? };
    Ok(id)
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
