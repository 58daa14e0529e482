//! What prejoin and its probe tell each other through maps. `ebpf/` compiles this file too.

/// The RX queues that are counted.
pub const MOST_QUEUES: u32 = 1024;
/// The frame of a neighbour solicitation with its source address option, which is the longer kind of request.
pub const SOLICITATION_SIZE: usize = 86;

pub const DROP: u32 = 1;
pub const TX: u32 = 2;
pub const REDIRECT: u32 = 3;
pub const TO_SOCKET: u32 = 4;

/// One CPU's counts for one RX queue.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub packets: u64,
    pub bytes: u64,
    pub largest_frame: u64,
    /// Those for the port, which were dropped or reflected.
    pub matched: u64,
}

/// What to do to a neighbour's replies, and to one UDP port. An action of zero passes the packet.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Orders {
    pub port_action: u32,
    pub reply_action: u32,
    /// The most replies to act on.
    pub budget: u32,
    /// The probe writes these three: the replies that it saw, those that it acted on, and the last one's queue.
    pub replies: u32,
    pub acted: u32,
    pub queue: u32,
    /// These three are in network order. An IPv4 address takes the first two words.
    pub neighbour: [u16; 8],
    pub own_mac: [u16; 3],
    pub port: u16,
    /// What a reply is turned into before it is sent back.
    pub request: [u8; SOLICITATION_SIZE],
    pub padding: [u8; 2],
}
