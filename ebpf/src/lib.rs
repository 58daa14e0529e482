//! Two XDP programs that pass every packet, and count them by link and RX queue.
//!
//! The section name is what sets `BPF_F_XDP_HAS_FRAGS`, so each mode needs its own program.

#![no_std]

use aya_ebpf::{
    bindings::{BPF_F_NO_PREALLOC, xdp_action::XDP_PASS},
    helpers::bpf_xdp_get_buff_len,
    macros::{map, xdp},
    maps::PerCpuHashMap,
    programs::XdpContext,
};

/// `[ifindex, RX queue]` to `[packets, largest frame]`, as `src/linux/probe.rs` reads it.
#[map]
static SEEN: PerCpuHashMap<[u32; 2], [u64; 2]> = PerCpuHashMap::with_max_entries(4096, BPF_F_NO_PREALLOC);

#[xdp]
fn prejoin_native(context: XdpContext) -> u32 {
    count(&context, (context.data_end() - context.data()) as u64)
}

#[xdp(frags)]
fn prejoin_frags(context: XdpContext) -> u32 {
    // SAFETY: the pointer is the context that the kernel passed in.
    count(&context, unsafe { bpf_xdp_get_buff_len(context.ctx) })
}

#[expect(clippy::cast_possible_truncation, reason = "an ifindex is 32 bits")]
fn count(context: &XdpContext, length: u64) -> u32 {
    let key = [context.ingress_ifindex() as u32, context.rx_queue_index()];
    if let Some(seen) = SEEN.get_ptr_mut(key) {
        // SAFETY: the value is this CPU's own, and XDP programs do not nest on a CPU.
        let [packets, largest] = unsafe { &mut *seen };
        *packets += 1;
        *largest = length.max(*largest);
    } else {
        // A full map loses a count, never a packet.
        let _ = SEEN.insert(key, [1, length], 0);
    }
    XDP_PASS
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 18] = *b"MIT OR Apache-2.0\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
