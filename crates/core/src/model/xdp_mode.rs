//! The kinds of XDP program, and the uses of XDP that have limits of their own.

use super::keywords;

keywords!(XdpMode, "native or frags" {
    /// A program that needs each packet in one buffer.
    Native = "native",
    /// A program loaded with `BPF_F_XDP_HAS_FRAGS`.
    Frags = "frags",
});

keywords!(
    /// What the limits of XDP are those of. Only `Frags` can have a packet in several buffers.
    XdpUse, "a use of XDP" {
        Native = "native",
        Frags = "frags",
        ZeroCopy = "zero-copy",
        /// A frags program, on a driver that has refused to give it several buffers.
        SingleBuffer = "single-buffer",
    }
);

impl From<XdpMode> for XdpUse {
    fn from(mode: XdpMode) -> Self {
        match mode {
            XdpMode::Native => Self::Native,
            XdpMode::Frags => Self::Frags,
        }
    }
}
