//! Copies the entries of a map into the one that takes its place.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use nix::errno::Errno;
use prejoin_core::model::Entries;

use super::syscall::{self, Map};

/// The old program and the control plane go on writing to the old map until the swap, so it is copied twice.
pub struct MapCopy {
    old: Map,
    new: Map,
    /// A hash of each entry that has been copied, with its value.
    copied: HashSet<u64>,
    hasher: RandomState,
}

impl MapCopy {
    pub fn make(old: &Path, new: &Path) -> Result<Self, Errno> {
        let mut copy = Self {
            old: Map::open(old)?,
            new: Map::open(new)?,
            copied: HashSet::new(),
            hasher: RandomState::new(),
        };
        match copy.old.definition.entries() {
            Some(order @ (Entries::Queue | Entries::Stack)) => copy.without_keys(order)?,
            _ => copy.catch_up()?,
        }
        Ok(copy)
    }

    /// Copies what is new or changed since the last time.
    pub fn catch_up(&mut self) -> Result<(), Errno> {
        if self.old.definition.key_size == 0 {
            return Ok(());
        }
        let mut key = None;
        // A walk starts again if its last key is deleted, so on a busy map it might never end.
        for _ in 0..2 * u64::from(self.old.definition.max_entries) {
            key = self.old.key_after(key.as_deref())?;
            let Some(key) = &key else { break };
            if let Some(value) = self.old.get(key)?
                && self.copied.insert(self.hasher.hash_one((key, &value)))
            {
                self.put(key, value)?;
            }
        }
        Ok(())
    }

    /// Such a map is read by emptying it, so its values go back into it too.
    fn without_keys(&self, order: Entries) -> Result<(), Errno> {
        let mut values = Vec::new();
        while values.len() < self.old.definition.max_entries as usize
            && let Some(value) = self.old.pop()?
        {
            values.push(value);
        }
        if order == Entries::Stack {
            values.reverse();
        }
        for map in [&self.old, &self.new] {
            for value in &values {
                unless_full(map.set(&[], value))?;
            }
        }
        Ok(())
    }

    fn put(&self, key: &[u8], mut value: Vec<u8>) -> Result<(), Errno> {
        // It stays open until the entry is written.
        let _referred_to = match self.new.definition.entries() {
            Some(Entries::Programs) => into_descriptor(&mut value, syscall::open_program_by_id)?,
            Some(Entries::Maps) => into_descriptor(&mut value, syscall::open_map_by_id)?,
            Some(Entries::Redirects) => {
                into_descriptor(&mut value[4..], syscall::open_program_by_id)?
            }
            _ => None,
        };
        unless_full(self.new.set(key, &value))
    }
}

/// Replaces the id at the start of `value`, if there is one, with a descriptor.
fn into_descriptor(
    value: &mut [u8],
    open: fn(u32) -> Result<OwnedFd, Errno>,
) -> Result<Option<OwnedFd>, Errno> {
    let Some(id) = value.first_chunk_mut().filter(|id| **id != [0; 4]) else {
        return Ok(None);
    };
    let descriptor = open(u32::from_ne_bytes(*id))?;
    *id = descriptor.as_raw_fd().to_ne_bytes();
    Ok(Some(descriptor))
}

/// The plan has said that a map with less room keeps only what fits.
fn unless_full(written: Result<(), Errno>) -> Result<(), Errno> {
    match written {
        Err(Errno::E2BIG | Errno::ENOSPC) => Ok(()),
        other => other,
    }
}
