//! Loads an XDP program, and attaches it so that it cannot outlive the process.
//!
//! aya's own `attach` falls back to netlink on EINVAL, and a netlink attachment survives SIGKILL.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use aya_obj::Function;
use netlink_packet_route::RouteNetlinkMessage;
use netlink_packet_route::link::{LinkAttribute, LinkXdp};
use nix::errno::Errno;
use nix::libc;

use super::links::link_message;
use super::{Fault, Kernel};

const LOAD_ATTEMPTS: usize = 5;

const BPF_PROG_LOAD: libc::c_int = 5;
const BPF_LINK_CREATE: libc::c_int = 28;
const BPF_PROG_TYPE_XDP: u32 = 6;
const BPF_F_XDP_HAS_FRAGS: u32 = 1 << 5;
const BPF_XDP: u32 = 37;
const XDP_FLAGS_UPDATE_IF_NOEXIST: u32 = 1 << 0;
const XDP_FLAGS_DRV_MODE: u32 = 1 << 2;
const XDP_FLAGS_REPLACE: u32 = 1 << 4;

/// The start of `bpf_attr` for `BPF_PROG_LOAD`. The kernel takes the rest as zero.
#[derive(Default)]
#[repr(C)]
struct ProgramLoad {
    program_type: u32,
    instruction_count: u32,
    instructions: u64,
    license: u64,
    log_level: u32,
    log_size: u32,
    log: u64,
    kernel_version: u32,
    flags: u32,
    name: [u8; 16],
}

/// The start of `bpf_attr.link_create`. The kernel takes the rest as zero.
#[repr(C)]
struct LinkCreate {
    program: RawFd,
    index: u32,
    attach_type: u32,
    flags: u32,
}

#[expect(unsafe_code, reason = "aya loads no program without parsing the kernel's BTF")]
pub fn load_xdp(function: &Function, license: &CStr, has_frags: bool) -> io::Result<OwnedFd> {
    let mut request = ProgramLoad {
        program_type: BPF_PROG_TYPE_XDP,
        instruction_count: function.instructions.len().try_into().map_err(|_| Errno::E2BIG)?,
        instructions: function.instructions.as_ptr().expose_provenance() as u64,
        license: license.as_ptr().expose_provenance() as u64,
        flags: if has_frags { BPF_F_XDP_HAS_FRAGS } else { 0 },
        ..ProgramLoad::default()
    };
    // The last byte stays NUL.
    request.name[..15].iter_mut().zip(function.name.bytes()).for_each(|(slot, byte)| *slot = byte);
    // SAFETY: the request is this command's, and the instructions and licence that it points to outlive the call.
    let load = || unsafe { open_bpf(BPF_PROG_LOAD, &request) };
    // The verifier gives up with EAGAIN when a signal arrives.
    let answer = std::iter::repeat_with(load).take(LOAD_ATTEMPTS).find(|answer| !matches!(answer, Err(Errno::EAGAIN)));
    Ok(answer.unwrap_or(Err(Errno::EAGAIN))?)
}

impl Kernel {
    /// Attaches in driver mode until the descriptor is closed. A `bpf_link` never replaces another program.
    pub fn attach_xdp(&self, index: u32, program: BorrowedFd<'_>) -> Result<OwnedFd, Fault> {
        create_link(index, program).map_err(|errno| {
            let reason = self.ask_for_reason(index, program).err().filter(|fault| fault.errno == errno);
            reason.unwrap_or(errno.into())
        })
    }

    /// `bpf()` has no room for the driver's text, so ask again by netlink. Should that attach after all,
    /// the second request, in the same system call, detaches this program and no other.
    fn ask_for_reason(&self, index: u32, program: BorrowedFd<'_>) -> Result<(), Fault> {
        let request = |xdp| RouteNetlinkMessage::SetLink(link_message(index, vec![LinkAttribute::Xdp(xdp)]));
        let program = program.as_raw_fd();
        self.route.change_both(
            request(vec![LinkXdp::Fd(program), LinkXdp::Flags(XDP_FLAGS_DRV_MODE | XDP_FLAGS_UPDATE_IF_NOEXIST)]),
            request(vec![
                LinkXdp::Fd(-1),
                LinkXdp::ExpectedFd(program.cast_unsigned()),
                LinkXdp::Flags(XDP_FLAGS_DRV_MODE | XDP_FLAGS_REPLACE),
            ]),
        )
    }
}

#[expect(unsafe_code, reason = "aya offers no attach without its fallback")]
fn create_link(index: u32, program: BorrowedFd<'_>) -> Result<OwnedFd, Errno> {
    let request = LinkCreate { program: program.as_raw_fd(), index, attach_type: BPF_XDP, flags: XDP_FLAGS_DRV_MODE };
    // SAFETY: the request is this command's, and holds no pointer.
    unsafe { open_bpf(BPF_LINK_CREATE, &request) }
}

/// # Safety
///
/// `command` must return a new descriptor, and `request` must be its part of `bpf_attr`, with valid pointers.
#[expect(unsafe_code, reason = "libc has no wrapper for bpf()")]
unsafe fn open_bpf<Request>(command: libc::c_int, request: &Request) -> Result<OwnedFd, Errno> {
    // SAFETY: the kernel reads only the size that it is given, and the caller vouches for the content.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, std::ptr::from_ref(request), size_of::<Request>()) };
    let descriptor = RawFd::try_from(Errno::result(result)?).map_err(|_| Errno::EBADF)?;
    // SAFETY: the call has just opened this descriptor, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}
