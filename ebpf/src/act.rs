//! What the acting probe does to a neighbour's replies and to one UDP port. `None` passes the packet.

#![expect(clippy::inline_always, reason = "a call would cost every packet")]

use core::mem::swap;

use aya_ebpf::{
    bindings::xdp_action::{XDP_DROP, XDP_TX},
    helpers::{bpf_redirect, bpf_xdp_adjust_tail, bpf_xdp_get_buff_len, bpf_xdp_store_bytes},
    macros::map,
    maps::{Array, ProgramArray, XskMap},
    programs::XdpContext,
};

use crate::orders::{
    Counts, DROP, MOST_QUEUES, Orders, REDIRECT, SOLICITATION_SIZE, TO_SOCKET, TX,
};

#[map]
static ORDERS: Array<Orders> = Array::with_max_entries(1, 0);
#[map]
static SOCKETS: XskMap = XskMap::with_max_entries(MOST_QUEUES, 0);

#[map]
static NEXT: ProgramArray = ProgramArray::with_max_entries(1, 0);

const IPV4: u16 = 0x0800_u16.to_be();
const ARP: u16 = 0x0806_u16.to_be();
const IPV6: u16 = 0x86dd_u16.to_be();
const UDP: u8 = 17;
const ICMPV6: u8 = 58;
const ARP_REQUEST_SIZE: usize = 42;
const ARP_REPLY: u16 = 2_u16.to_be();
const FRAGMENT_OFFSET: u16 = 0x1fff_u16.to_be();
const ADVERTISEMENT: u8 = 136;
const SOLICITED: u8 = 0x40;

// An Ethernet header leaves the rest of a frame aligned to two bytes, so no field here is wider.
#[repr(C)]
struct Ethernet {
    destination: [u16; 3],
    source: [u16; 3],
    protocol: u16,
}

#[repr(C)]
struct Arp {
    _types_and_sizes: [u16; 3],
    operation: u16,
    _sender_mac: [u16; 3],
    sender: [u16; 2],
}

#[repr(C)]
struct Ipv4 {
    version_and_length: u8,
    _service_length_and_id: [u8; 5],
    fragment: u16,
    _ttl: u8,
    protocol: u8,
    _checksum: u16,
    source: [u16; 2],
    destination: [u16; 2],
}

#[repr(C)]
struct Ipv6 {
    _flow_and_length: [u16; 3],
    next_header: u8,
    _hop_limit: u8,
    source: [u16; 8],
    destination: [u16; 8],
}

#[repr(C)]
struct Advertisement {
    kind: u8,
    _code_and_checksum: [u8; 3],
    flags: u8,
    _reserved: [u8; 3],
    target: [u16; 8],
}

#[repr(C)]
struct Udp {
    source: u16,
    destination: u16,
}

#[inline(always)]
pub fn on(context: &XdpContext, counts: &mut Counts) -> Option<u32> {
    const NETWORK: usize = size_of::<Ethernet>();
    const AFTER_IPV6: usize = NETWORK + size_of::<Ipv6>();

    let ethernet: &mut Ethernet = header(context, 0)?;
    match ethernet.protocol {
        IPV4 => {
            let ip = header(context, NETWORK).filter(|ip: &&mut Ipv4| ip.protocol == UDP)?;
            (ip.fragment & FRAGMENT_OFFSET == 0).then_some(())?;
            let udp = header(
                context,
                NETWORK + 4 * usize::from(ip.version_and_length & 0xf),
            )?;
            for_port(ethernet, (&mut ip.source, &mut ip.destination), udp, counts)
        }
        IPV6 => {
            let ip: &mut Ipv6 = header(context, NETWORK)?;
            if ip.next_header == UDP {
                return for_port(
                    ethernet,
                    (&mut ip.source, &mut ip.destination),
                    header(context, AFTER_IPV6)?,
                    counts,
                );
            }
            let reply: &mut Advertisement =
                header(context, AFTER_IPV6).filter(|_| ip.next_header == ICMPV6)?;
            (reply.kind == ADVERTISEMENT && reply.flags & SOLICITED != 0).then_some(())?;
            for_reply(context, ethernet, &reply.target, SOLICITATION_SIZE)
        }
        ARP => {
            let reply =
                header(context, NETWORK).filter(|arp: &&mut Arp| arp.operation == ARP_REPLY)?;
            for_reply(context, ethernet, &reply.sender, ARP_REQUEST_SIZE)
        }
        _ => None,
    }
}

/// Gives the packet to the operator's program, in whose place the probe is. Returns only if there is none.
#[inline(always)]
pub fn hand_on(context: &XdpContext) {
    // SAFETY: it is called with the kernel's context, and nothing is left to drop if it does not return.
    unsafe { NEXT.tail_call(context, 0) }
}

/// Swapping addresses and ports leaves both checksums right.
#[inline(always)]
fn for_port<T>(
    ethernet: &mut Ethernet,
    addresses: (&mut T, &mut T),
    udp: &mut Udp,
    counts: &mut Counts,
) -> Option<u32> {
    const GROUP_ADDRESS: u16 = 0x0100_u16.to_be();

    let orders = orders().filter(|orders| orders.port == udp.destination)?;
    let verdict = match orders.port_action {
        DROP => XDP_DROP,
        TX if ethernet.destination[0] & GROUP_ADDRESS == 0 => {
            swap(&mut ethernet.source, &mut ethernet.destination);
            swap(addresses.0, addresses.1);
            swap(&mut udp.source, &mut udp.destination);
            XDP_TX
        }
        _ => return None,
    };
    counts.matched += 1;
    Some(verdict)
}

#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "sizes, indexes and verdicts fit 31 bits"
)]
#[inline(always)]
fn for_reply(
    context: &XdpContext,
    ethernet: &Ethernet,
    sender: &[u16],
    request_size: usize,
) -> Option<u32> {
    let orders = orders()?;
    let same = |found: &[u16], wanted: &[u16]| {
        found
            .iter()
            .zip(wanted)
            .all(|(found, wanted)| found == wanted)
    };
    (same(sender, &orders.neighbour) && same(&ethernet.destination, &orders.own_mac))
        .then_some(())?;
    orders.replies += 1;
    orders.queue = context.rx_queue_index();
    (orders.acted < orders.budget).then_some(())?;
    let verdict = match orders.reply_action {
        DROP => XDP_DROP,
        TX => into_request(context, orders, request_size).then_some(XDP_TX)?,
        REDIRECT => {
            into_request(context, orders, request_size).then_some(())?;
            // SAFETY: the helper takes only numbers.
            unsafe { bpf_redirect(context.ingress_ifindex() as u32, 0) as u32 }
        }
        TO_SOCKET => SOCKETS.redirect(context.rx_queue_index(), 0).ok()?,
        _ => return None,
    };
    orders.acted += 1;
    Some(verdict)
}

#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_possible_wrap,
    reason = "a frame's size fits 31 bits"
)]
#[inline(always)]
fn into_request(context: &XdpContext, orders: &mut Orders, size: usize) -> bool {
    // SAFETY: the pointer is the kernel's context, and `request` has at least `size` bytes.
    unsafe {
        bpf_xdp_adjust_tail(
            context.ctx,
            size as i32 - bpf_xdp_get_buff_len(context.ctx) as i32,
        ) == 0
            && bpf_xdp_store_bytes(
                context.ctx,
                0,
                orders.request.as_mut_ptr().cast(),
                size as u32,
            ) == 0
    }
}

#[inline(always)]
fn orders() -> Option<&'static mut Orders> {
    // SAFETY: the map outlives the program. Each reply is drawn by the one before, so no two CPUs write at once.
    ORDERS.get_ptr_mut(0).map(|orders| unsafe { &mut *orders })
}

#[inline(always)]
fn header<'a, T>(context: &XdpContext, offset: usize) -> Option<&'a mut T> {
    let start = context.data() + offset;
    // SAFETY: the header lies within the packet, any bytes are valid for it, and no two that are used overlap.
    (start + size_of::<T>() <= context.data_end()).then(|| unsafe { &mut *(start as *mut T) })
}
