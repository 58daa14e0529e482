//! Two XDP programs that count every packet by RX queue. Each interface gets a copy of its own.
//!
//! They pass every packet, unless built with the feature `acting`. The section name is what sets
//! `BPF_F_XDP_HAS_FRAGS`, so each mode needs its own program.

#![no_std]

#[cfg(feature = "acting")]
mod act;
#[cfg_attr(
    not(feature = "acting"),
    expect(dead_code, reason = "only the acting probe takes orders")
)]
#[path = "../../src/bpf/orders.rs"]
mod orders;

use aya_ebpf::{
    bindings::xdp_action::XDP_PASS,
    helpers::bpf_xdp_get_buff_len,
    macros::{map, xdp},
    maps::PerCpuArray,
    programs::XdpContext,
};

use crate::orders::{Counts, MOST_QUEUES};

#[map]
static SEEN: PerCpuArray<Counts> = PerCpuArray::with_max_entries(MOST_QUEUES, 0);

#[xdp]
fn prejoin_native(context: XdpContext) -> u32 {
    handle(&context, (context.data_end() - context.data()) as u64)
}

#[xdp(frags)]
fn prejoin_frags(context: XdpContext) -> u32 {
    // SAFETY: the pointer is the context that the kernel passed in.
    handle(&context, unsafe { bpf_xdp_get_buff_len(context.ctx) })
}

#[expect(clippy::inline_always, reason = "a call would cost every packet")]
#[inline(always)]
fn handle(context: &XdpContext, length: u64) -> u32 {
    let Some(counts) = SEEN.get_ptr_mut(context.rx_queue_index()) else {
        return XDP_PASS;
    };
    // SAFETY: the value is this CPU's own, and XDP programs do not nest on a CPU.
    let counts = unsafe { &mut *counts };
    counts.packets += 1;
    counts.bytes += length;
    if length > counts.largest_frame {
        counts.largest_frame = length;
    }
    #[cfg(feature = "acting")]
    if let Some(verdict) = act::on(context, counts) {
        return verdict;
    }
    #[cfg(feature = "acting")]
    act::hand_on(context);
    XDP_PASS
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 18] = *b"MIT OR Apache-2.0\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
