//! Attaches an XDP program in driver mode, so that it cannot outlive the process unless it is kept.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use netlink_packet_route::RouteNetlinkMessage;
use netlink_packet_route::link::{LinkAttribute, LinkXdp};
use prejoin_core::model::{Link, LinkId};

use super::pins::{self, PinnedPrograms};
use super::syscall::{self, XDP_FLAGS_DRV_MODE};
use crate::kernel::{Kernel, OsError, link_message};
use crate::state::Store;

const XDP_FLAGS_UPDATE_IF_NOEXIST: u32 = 1 << 0;
const XDP_FLAGS_REPLACE: u32 = 1 << 4;

/// A program on an interface. Dropping it puts back what was there; the death of the process leaves no program.
pub struct Trial {
    bpf_link: OwnedFd,
    displaced: Option<(LinkId, OwnedFd)>,
}

impl Kernel {
    /// A new `bpf_link` never replaces another program.
    pub fn try_program(&self, link: &Link, program: &impl AsFd) -> Result<Trial, OsError> {
        let (index, program) = (link.id.index, program.as_fd());
        let bpf_link = syscall::create_link(index, program).map_err(|errno| {
            let reason = self.ask_for_reason(index, program).err().filter(|fault| fault.errno == errno);
            reason.unwrap_or(errno.into())
        })?;
        Ok(Trial { bpf_link, displaced: None })
    }

    /// Where prejoin has attached a program, this swaps it in one step, which restarts no queue.
    pub fn try_in_place_of_ours(&self, link: &Link, program: &impl AsFd) -> Result<Trial, OsError> {
        let pinned = PinnedPrograms::load(&Store::default());
        let Some(ours) = pinned.on(link) else { return self.try_program(link, program) };
        let displaced = Some((link.id, pins::open_program(&ours.label)?));
        let trial = Trial { bpf_link: pins::take_link(link.id)?, displaced };
        syscall::update_link(&trial.bpf_link, program)?;
        Ok(trial)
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

impl Trial {
    pub fn keep(mut self, link: LinkId) -> Result<(), OsError> {
        pins::pin_link(link, &self.bpf_link).map(|()| self.displaced = None)
    }
}

impl Drop for Trial {
    /// If this fails the interface is left with no program, which the read-back reports.
    fn drop(&mut self) {
        if let Some((link, program)) = &self.displaced
            && syscall::update_link(&self.bpf_link, program).is_ok()
        {
            let _ = pins::pin_link(*link, &self.bpf_link);
        }
    }
}
