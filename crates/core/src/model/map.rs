//! A BPF map as an object declares it, and what becomes of its entries in an update.

use serde::{Deserialize, Serialize};

const BPF_F_NO_COMMON_LRU: u32 = 1 << 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[u32; 5]", into = "[u32; 5]")]
pub struct MapDefinition {
    /// The kernel's `bpf_map_type`.
    pub kind: u32,
    pub key_size: u32,
    pub value_size: u32,
    pub max_entries: u32,
    pub flags: u32,
}

/// How a map's entries are read and written from user space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entries {
    Plain,
    /// A value for each CPU.
    PerCpu,
    /// A value is read as an id, and written as a descriptor.
    Programs,
    Maps,
    /// An interface or a queue size, and in 8 bytes a program after it.
    Redirects,
    /// They have no keys, and reading one takes it out.
    Queue,
    Stack,
}

impl MapDefinition {
    /// `None` where the kernel gives no way to read them back, as for sockets, ring buffers and Bloom filters.
    pub fn entries(self) -> Option<Entries> {
        Some(match self.kind {
            // HASH, ARRAY, LRU_HASH and LPM_TRIE.
            1 | 2 | 9 | 11 => Entries::Plain,
            // PERCPU_HASH, PERCPU_ARRAY and LRU_PERCPU_HASH.
            5 | 6 | 10 => Entries::PerCpu,
            3 => Entries::Programs,
            // ARRAY_OF_MAPS and HASH_OF_MAPS.
            12 | 13 => Entries::Maps,
            // DEVMAP, CPUMAP and DEVMAP_HASH.
            14 | 16 | 25 => Entries::Redirects,
            22 => Entries::Queue,
            23 => Entries::Stack,
            _ => return None,
        })
    }

    /// Whether entries of this map fit into `next`, given room.
    pub fn has_entries_like(self, next: Self) -> bool {
        self.entries().is_some()
            && self.entries() == next.entries()
            && (self.kind == next.kind || self.is_hash() && next.is_hash())
            && self.key_size == next.key_size
            && self.value_size == next.value_size
    }

    /// Why the map that follows this one cannot have all its entries, if it cannot.
    pub fn loss_in(self, next: Option<Self>) -> Option<&'static str> {
        match next {
            None => Some("the new program does not have it"),
            Some(next) if next == self => None,
            Some(_) if self.entries().is_none() => {
                Some("it changes, and the kernel lets no one copy a map of its type")
            }
            Some(next) if !self.has_entries_like(next) => {
                Some("its type, or the size of its keys or values, changes")
            }
            Some(next) if next.max_entries < self.max_entries => {
                Some("it gets less room, and keeps only what fits")
            }
            Some(next) if next.has_a_list_for_each_cpu() => {
                Some("it changes, and with BPF_F_NO_COMMON_LRU a copy has only one CPU's room")
            }
            Some(_) => None,
        }
    }

    fn has_a_list_for_each_cpu(self) -> bool {
        matches!(self.kind, 9 | 10) && self.flags & BPF_F_NO_COMMON_LRU != 0
    }

    /// With LRU or without, for each CPU or not.
    fn is_hash(self) -> bool {
        matches!(self.kind, 1 | 5 | 9 | 10)
    }
}

impl From<[u32; 5]> for MapDefinition {
    fn from([kind, key_size, value_size, max_entries, flags]: [u32; 5]) -> Self {
        Self {
            kind,
            key_size,
            value_size,
            max_entries,
            flags,
        }
    }
}

impl From<MapDefinition> for [u32; 5] {
    fn from(map: MapDefinition) -> Self {
        [
            map.kind,
            map.key_size,
            map.value_size,
            map.max_entries,
            map.flags,
        ]
    }
}
