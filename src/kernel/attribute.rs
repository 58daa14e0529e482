//! Netlink attributes, picked out by number.
//!
//! Only what is asked for gets decoded, so an attribute that a newer kernel adds or widens cannot hide a link.

use netlink_packet_core::{DefaultNla, Emitable, NLA_F_NESTED, NLA_HEADER_SIZE, NlasIterator};

#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes<'a>(pub &'a [u8]);

impl<'a> Attributes<'a> {
    /// The attributes after a fixed header of this many bytes.
    pub fn after(header: usize, payload: &'a [u8]) -> Self {
        Self(payload.get(header..).unwrap_or_default())
    }

    pub fn iter(self) -> impl Iterator<Item = (u16, &'a [u8])> {
        let attributes = NlasIterator::new(self.0).map_while(Result::ok);
        attributes.map(|found| {
            (
                found.kind(),
                &found.into_inner()[NLA_HEADER_SIZE..][..found.value_length()],
            )
        })
    }

    pub fn bytes(self, kind: u16) -> Option<&'a [u8]> {
        self.iter()
            .find(|(found, _)| *found == kind)
            .map(|(_, value)| value)
    }

    pub fn nested(self, kind: u16) -> Self {
        Self(self.bytes(kind).unwrap_or_default())
    }

    /// An unsigned number of 8, 16 or 32 bits.
    pub fn number(self, kind: u16) -> Option<u32> {
        match *self.bytes(kind)? {
            [a] => Some(a.into()),
            [a, b] => Some(u16::from_ne_bytes([a, b]).into()),
            [a, b, c, d] => Some(u32::from_ne_bytes([a, b, c, d])),
            _ => None,
        }
    }

    pub fn text(self, kind: u16) -> Option<String> {
        self.bytes(kind).map(c_text)
    }
}

pub fn c_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
}

pub fn number(kind: u16, value: u32) -> DefaultNla {
    DefaultNla::new(kind, value.to_ne_bytes().to_vec())
}

pub fn text(kind: u16, value: &str) -> DefaultNla {
    DefaultNla::new(kind, value.bytes().chain([0]).collect())
}

pub fn nest(kind: u16, attributes: &[DefaultNla]) -> DefaultNla {
    let mut value = vec![0; attributes.buffer_len()];
    attributes.emit(&mut value);
    DefaultNla::new(kind | NLA_F_NESTED, value)
}
