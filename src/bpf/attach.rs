//! Attaches an XDP program in driver mode, so that it cannot outlive the process unless it is kept.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use netlink_packet_route::RouteNetlinkMessage;
use netlink_packet_route::link::{LinkAttribute, LinkXdp};
use prejoin_core::model::{Link, LinkId};

use super::pins;
use super::syscall::{self, XDP_FLAGS_DRV_MODE};
use crate::kernel::{Kernel, OsError, link_message};

const XDP_FLAGS_UPDATE_IF_NOEXIST: u32 = 1 << 0;
const XDP_FLAGS_REPLACE: u32 = 1 << 4;

/// A program on an interface. Dropping it puts back what was there. So does the death of the process, if that was none.
pub struct Trial {
    bpf_link: OwnedFd,
    displaced: Option<OwnedFd>,
}

impl Kernel {
    /// `in_place_of` is the label of the program that prejoin has attached there. That one is swapped in one step,
    /// which restarts no queue. Any other program is never replaced.
    pub fn try_program(
        &self,
        link: &Link,
        program: &OwnedFd,
        in_place_of: Option<&str>,
    ) -> Result<Trial, OsError> {
        if let Some(label) = in_place_of {
            let displaced = Some(pins::open_program(label)?);
            let trial = Trial {
                bpf_link: pins::open_link(link.id)?,
                displaced,
            };
            syscall::update_link(&trial.bpf_link, program)?;
            return Ok(trial);
        }
        match syscall::create_link(link.id.index, program) {
            Ok(bpf_link) => Ok(Trial {
                bpf_link,
                displaced: None,
            }),
            Err(errno) => match self.ask_for_reason(link.id.index, program.as_fd()) {
                Err(reason) if reason.errno == errno => Err(reason),
                _ => Err(errno.into()),
            },
        }
    }

    /// `bpf()` has no room for the driver's text, so ask again by netlink. Should that attach after all,
    /// the second request, in the same system call, detaches this program and no other.
    fn ask_for_reason(&self, index: u32, program: BorrowedFd<'_>) -> Result<(), OsError> {
        let program = program.as_raw_fd();
        self.route.change_both(
            set_xdp(
                index,
                vec![
                    LinkXdp::Fd(program),
                    LinkXdp::Flags(XDP_FLAGS_DRV_MODE | XDP_FLAGS_UPDATE_IF_NOEXIST),
                ],
            ),
            set_xdp(
                index,
                vec![
                    LinkXdp::Fd(-1),
                    LinkXdp::ExpectedFd(program.cast_unsigned()),
                    LinkXdp::Flags(XDP_FLAGS_DRV_MODE | XDP_FLAGS_REPLACE),
                ],
            ),
        )
    }
}

fn set_xdp(index: u32, xdp: Vec<LinkXdp>) -> RouteNetlinkMessage {
    RouteNetlinkMessage::SetLink(link_message(index, vec![LinkAttribute::Xdp(xdp)]))
}

impl Trial {
    pub fn keep(mut self, link: LinkId) -> Result<(), OsError> {
        match self.displaced.take() {
            Some(_) => Ok(()),
            None => pins::pin_link(link, &self.bpf_link),
        }
    }
}

impl Drop for Trial {
    /// If this fails the interface is left with the wrong program, which the read-back reports.
    fn drop(&mut self) {
        if let Some(program) = &self.displaced {
            let _ = syscall::update_link(&self.bpf_link, program);
        }
    }
}
