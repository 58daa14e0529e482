//! Netlink attributes, picked out by number.
//!
//! Only what is asked for gets decoded, so an attribute that a newer kernel adds or widens cannot hide a link.

use netlink_packet_core::{DefaultNla, Emitable, NLA_ALIGNTO, NLA_F_NESTED, NLA_HEADER_SIZE, NLA_TYPE_MASK};

#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes<'a>(pub &'a [u8]);

impl<'a> Attributes<'a> {
    /// The attributes after a fixed header of this many bytes.
    pub fn after(header: usize, payload: &'a [u8]) -> Self {
        Self(payload.get(header..).unwrap_or_default())
    }

    /// Every lookup walks this, and through `NlasIterator` that was a fifth of the instructions of an apply.
    pub fn iter(self) -> impl Iterator<Item = (u16, &'a [u8])> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let [a, b, c, d] = *rest.first_chunk()?;
            let (length, kind) = (usize::from(u16::from_ne_bytes([a, b])), u16::from_ne_bytes([c, d]));
            let value = rest.get(NLA_HEADER_SIZE..length)?;
            rest = rest.get(length.next_multiple_of(NLA_ALIGNTO)..).unwrap_or_default();
            Some((kind & NLA_TYPE_MASK, value))
        })
    }

    pub fn bytes(self, kind: u16) -> Option<&'a [u8]> {
        self.iter().find(|(found, _)| *found == kind).map(|(_, value)| value)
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

#[cfg(test)]
mod tests {
    use netlink_packet_core::NlasIterator;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn whole_and_cut_off_attributes_read_as_the_netlink_crate_reads_them(
            given in prop::collection::vec((any::<u16>(), prop::collection::vec(any::<u8>(), 0..9)), 0..6),
            kept in 0_usize..80,
        ) {
            let given: Vec<_> = given.into_iter().map(|(kind, value)| DefaultNla::new(kind, value)).collect();
            let mut bytes = vec![0; given.as_slice().buffer_len()];
            given.as_slice().emit(&mut bytes);
            bytes.truncate(kept);
            let theirs = NlasIterator::new(&bytes).map_while(Result::ok).map(|found| (found.kind(), found.value().to_vec()));
            let ours = Attributes(&bytes).iter().map(|(kind, value)| (kind, value.to_vec()));
            prop_assert_eq!(ours.collect::<Vec<_>>(), theirs.collect::<Vec<_>>());
        }
    }
}
