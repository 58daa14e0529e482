//! Attaches an XDP program so that it cannot outlive the process.
//!
//! aya's own `attach` falls back to netlink on EINVAL, and a netlink attachment survives SIGKILL.

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use netlink_packet_route::RouteNetlinkMessage;
use netlink_packet_route::link::{LinkAttribute, LinkXdp};
use nix::errno::Errno;
use nix::libc;

use super::links::link_message;
use super::{Kernel, OsError};

const BPF_LINK_CREATE: libc::c_int = 28;
const BPF_XDP: u32 = 37;
const XDP_FLAGS_UPDATE_IF_NOEXIST: u32 = 1 << 0;
const XDP_FLAGS_DRV_MODE: u32 = 1 << 2;
const XDP_FLAGS_REPLACE: u32 = 1 << 4;

/// The start of `bpf_attr.link_create`. The kernel takes the rest as zero.
#[repr(C)]
struct LinkCreate {
    program: RawFd,
    index: u32,
    attach_type: u32,
    flags: u32,
}

impl Kernel {
    /// Attaches in driver mode until the descriptor is closed. A `bpf_link` never replaces another program.
    pub fn attach_xdp(&self, index: u32, program: BorrowedFd<'_>) -> Result<OwnedFd, OsError> {
        create_link(index, program).map_err(|errno| {
            let reason = self.ask_for_reason(index, program).err().filter(|fault| fault.errno == errno);
            reason.unwrap_or(errno.into())
        })
    }

    /// `bpf()` has no room for the driver's text, so ask again by netlink. Should that attach after all,
    /// the second request, in the same system call, detaches this program and no other.
    fn ask_for_reason(&self, index: u32, program: BorrowedFd<'_>) -> Result<(), OsError> {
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
    // SAFETY: the request is this command's, holds no pointer, and is read only up to the size that is given.
    let result = unsafe { libc::syscall(libc::SYS_bpf, BPF_LINK_CREATE, &raw const request, size_of::<LinkCreate>()) };
    let descriptor = RawFd::try_from(Errno::result(result)?).map_err(|_| Errno::EBADF)?;
    // SAFETY: the call has just opened this descriptor, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}
