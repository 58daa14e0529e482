//! An `AF_XDP` socket that only receives (`Documentation/networking/af_xdp.rst`).

#![expect(
    unsafe_code,
    reason = "the socket's rings are memory that is shared with the kernel"
)]

use std::ffi::c_void;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::io::{Errno, Result};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};
use rustix::net::xdp::{
    SocketAddrXdp, SocketAddrXdpFlags, XDP_PGOFF_RX_RING, XDP_UMEM_PGOFF_FILL_RING, XdpDesc,
    XdpRingOffset, XdpUmemReg, XdpUmemRegFlags,
};
use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, socket_with, sockopt};

/// With zero-copy, all of the queue's traffic arrives in these, so there are as many as in ENA's default ring.
const FRAMES: u32 = 1024;
const READ_AND_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

pub struct Socket {
    pub descriptor: OwnedFd,
    frames: Mapping,
    received: Ring,
}

struct Ring {
    memory: Mapping,
    offsets: XdpRingOffset,
}

struct Mapping {
    start: *mut c_void,
    size: usize,
}

impl Socket {
    pub fn new(frame_size: u32) -> Result<Self> {
        let descriptor = socket_with(
            AddressFamily::XDP,
            SocketType::RAW,
            SocketFlags::CLOEXEC,
            None,
        )?;
        let size = (FRAMES * frame_size) as usize;
        // SAFETY: the kernel picks the address.
        let start = unsafe {
            mmap_anonymous(
                std::ptr::null_mut(),
                size,
                READ_AND_WRITE,
                MapFlags::PRIVATE,
            )?
        };
        let frames = Mapping { start, size };
        let addr = start.expose_provenance() as u64;
        let flags = XdpUmemRegFlags::empty();
        let memory = XdpUmemReg {
            addr,
            len: size as u64,
            chunk_size: frame_size,
            headroom: 0,
            flags,
            tx_metadata_len: 0,
        };
        sockopt::set_xdp_umem_reg(&descriptor, memory)?;
        sockopt::set_xdp_umem_fill_ring_size(&descriptor, FRAMES)?;
        sockopt::set_xdp_umem_completion_ring_size(&descriptor, FRAMES)?;
        sockopt::set_xdp_rx_ring_size(&descriptor, FRAMES)?;

        let offsets = sockopt::xdp_mmap_offsets(&descriptor)?;
        let fill = Ring::map::<u64>(&descriptor, XDP_UMEM_PGOFF_FILL_RING, offsets.fr)?;
        for frame in 0..FRAMES {
            // SAFETY: the ring has `FRAMES` entries, and the kernel reads none before the producer moves.
            unsafe {
                fill.memory
                    .at::<u64>(fill.offsets.desc)
                    .add(frame as usize)
                    .write((frame * frame_size).into())
            };
        }
        fill.producer().store(FRAMES, Ordering::Release);
        let received = Ring::map::<XdpDesc>(&descriptor, XDP_PGOFF_RX_RING, offsets.rx)?;
        Ok(Self {
            descriptor,
            frames,
            received,
        })
    }

    pub fn bind(&self, index: u32, queue: u32, zero_copy: bool) -> Result<()> {
        let mode = if zero_copy {
            SocketAddrXdpFlags::XDP_ZEROCOPY
        } else {
            SocketAddrXdpFlags::XDP_COPY
        };
        bind(&self.descriptor, &SocketAddrXdp::new(mode, index, queue))
    }

    pub fn first_frame(&self) -> Option<&[u8]> {
        if self.received.producer().load(Ordering::Acquire) == 0 {
            return None;
        }
        // SAFETY: the kernel has published this entry, and does not write it again until it is consumed.
        let XdpDesc { addr, len, .. } = unsafe {
            self.received
                .memory
                .at::<XdpDesc>(self.received.offsets.desc)
                .read()
        };
        if addr.checked_add(len.into())? > self.frames.size as u64 {
            return None;
        }
        // SAFETY: the frame lies within the mapping, and is never handed back to the kernel.
        Some(unsafe { std::slice::from_raw_parts(self.frames.at(addr), len as usize) })
    }
}

impl Ring {
    fn map<Entry>(socket: &OwnedFd, which: u64, offsets: XdpRingOffset) -> Result<Self> {
        let size = usize::try_from(offsets.desc).map_err(|_| Errno::RANGE)?
            + FRAMES as usize * size_of::<Entry>();
        // SAFETY: the kernel picks the address.
        let start = unsafe {
            mmap(
                std::ptr::null_mut(),
                size,
                READ_AND_WRITE,
                MapFlags::SHARED,
                socket,
                which,
            )?
        };
        Ok(Self {
            memory: Mapping { start, size },
            offsets,
        })
    }

    fn producer(&self) -> &AtomicU32 {
        // SAFETY: the kernel gave this offset of an aligned word in the mapping, which it too accesses atomically.
        unsafe { AtomicU32::from_ptr(self.memory.at(self.offsets.producer)) }
    }
}

impl Mapping {
    #[expect(
        clippy::cast_possible_truncation,
        reason = "an offset within a mapping fits an address"
    )]
    fn at<T>(&self, offset: u64) -> *mut T {
        self.start.wrapping_byte_add(offset as usize).cast()
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the whole of a mapping that nothing borrows any more. The kernel holds its own references.
        let _ = unsafe { munmap(self.start, self.size) };
    }
}
