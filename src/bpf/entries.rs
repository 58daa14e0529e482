//! Copies the entries of a map into the one that takes its place, or back into itself.

use std::collections::HashMap;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use nix::errno::Errno;
use prejoin_core::model::Entries;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::syscall::{self, Map};

type Contents = HashMap<Vec<u8>, Vec<u8>>;

/// What a map held at one time.
pub struct Snapshot {
    map: Map,
    contents: Contents,
}

/// The old program and the control plane go on writing to the old map until the swap, so it is copied twice.
pub struct MapCopy {
    old: Snapshot,
    new: Map,
}

impl Snapshot {
    pub fn take(pin: &Path) -> Result<Self, Errno> {
        let map = Map::open(pin)?;
        let contents = read_all(&map)?;
        Ok(Self { map, contents })
    }

    pub fn put_back(&self) -> Result<(), Errno> {
        for (key, _) in self.changes_since()? {
            put(&self.map, &key, self.contents.get(&key))?;
        }
        Ok(())
    }

    /// The keys that have come, changed or gone, each with the value that it has now.
    fn changes_since(&self) -> Result<HashMap<Vec<u8>, Option<Vec<u8>>>, Errno> {
        let now = read_all(&self.map)?;
        let gone = self.contents.keys().filter(|key| !now.contains_key(*key));
        let mut changes: HashMap<_, _> = gone.map(|key| (key.clone(), None)).collect();
        for (key, value) in now {
            if self.contents.get(&key) != Some(&value) {
                changes.insert(key, Some(value));
            }
        }
        Ok(changes)
    }
}

impl MapCopy {
    pub fn make(old: &Path, new: &Path) -> Result<Self, Errno> {
        let copy = Self {
            old: Snapshot::take(old)?,
            new: Map::open(new)?,
        };
        match copy.new.definition.entries() {
            Some(order @ (Entries::Queue | Entries::Stack)) => copy.without_keys(order)?,
            _ => on_one_cpu(|| copy.with_keys())?,
        }
        Ok(copy)
    }

    /// Repeats what has happened to the old map since, except where `setup` or the new program has written.
    pub fn catch_up(&self) -> Result<(), Errno> {
        for (key, value) in self.old.changes_since()? {
            if self.new.get(&key)?.as_ref() == self.old.contents.get(&key) {
                put(&self.new, &key, value.as_ref())?;
            }
        }
        Ok(())
    }

    /// An LRU map that is nearly full evicts a batch of entries to give this CPU room. The second round puts them there.
    fn with_keys(&self) -> Result<(), Errno> {
        for _ in 0..2 {
            for (key, value) in &self.old.contents {
                if self.new.get(key)?.as_ref() != Some(value) {
                    put(&self.new, key, Some(value))?;
                }
            }
        }
        Ok(())
    }

    /// Such a map is read by emptying it, so its values go back into it too.
    fn without_keys(&self, order: Entries) -> Result<(), Errno> {
        let mut values = Vec::new();
        while values.len() < self.old.map.definition.max_entries as usize
            && let Some(value) = self.old.map.pop()?
        {
            values.push(value);
        }
        if order == Entries::Stack {
            values.reverse();
        }
        for map in [&self.old.map, &self.new] {
            for value in &values {
                unless_full(map.set(&[], value))?;
            }
        }
        Ok(())
    }
}

/// Nothing for a map that has no keys, or that cannot be read.
fn read_all(map: &Map) -> Result<Contents, Errno> {
    let mut contents = Contents::new();
    if map.definition.key_size == 0 || map.definition.entries().is_none() {
        return Ok(contents);
    }
    let mut key = None;
    // A walk starts again if its last key is deleted, so on a busy map it might never end.
    for _ in 0..2 * u64::from(map.definition.max_entries) {
        key = map.key_after(key.as_deref())?;
        let Some(key) = &key else { break };
        if let Some(value) = map.get(key)? {
            contents.insert(key.clone(), value);
        }
    }
    Ok(contents)
}

/// With no value, it deletes the key.
fn put(map: &Map, key: &[u8], value: Option<&Vec<u8>>) -> Result<(), Errno> {
    let Some(mut value) = value.cloned() else {
        return map.delete(key);
    };
    // It stays open until the entry is written.
    let _referred_to = match map.definition.entries() {
        Some(Entries::Programs) => into_descriptor(&mut value, syscall::open_program_by_id)?,
        Some(Entries::Maps) => into_descriptor(&mut value, syscall::open_map_by_id)?,
        Some(Entries::Redirects) => into_descriptor(&mut value[4..], syscall::open_program_by_id)?,
        _ => None,
    };
    unless_full(map.set(key, &value))
}

/// Each CPU keeps the room that it has taken in an LRU map for itself.
fn on_one_cpu<T>(work: impl FnOnce() -> T) -> T {
    let allowed = sched_getaffinity(None);
    let mut this_one = CpuSet::new();
    this_one.set(sched_getcpu());
    let _ = sched_setaffinity(None, &this_one);
    let done = work();
    let _ = allowed.and_then(|allowed| sched_setaffinity(None, &allowed));
    done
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
