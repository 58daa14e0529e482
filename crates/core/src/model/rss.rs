//! RSS's values in a form that people can read, and that loses nothing which undo needs.

use std::fmt;

use super::{CpuList, Value, one_word};

const ALL_QUEUES: &str = "all";
const NO_FIELDS: &str = "nothing";
/// As `ethtool -N` takes them. The first stands for `RXH_L2DA`, which is bit 1, and each next for the next bit.
const FIELD_LETTERS: &str = "mvtsdfn";

/// The kernel's `RXH_*` bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HashFields(pub u64);

/// The queue for each hash value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RssTable(pub Vec<u32>);

impl RssTable {
    /// The kernel's default: an even spread over however many queues there are.
    pub fn default_value() -> Value {
        Value::Text(ALL_QUEUES.to_owned())
    }

    /// An even spread is given as its queues. Any other table is given as runs: `0*32,1*96`.
    pub fn value(&self, queue_count: u32) -> Value {
        let queues: CpuList = self.0.iter().copied().collect();
        if *self == Self::even(0..queue_count, self.0.len()) {
            Self::default_value()
        } else if *self == Self::even(queues.iter(), self.0.len()) {
            Value::Cpus(queues)
        } else {
            let runs = self
                .0
                .chunk_by(PartialEq::eq)
                .map(|run| format!("{}*{}", run[0], run.len()));
            Value::Text(runs.collect::<Vec<_>>().join(","))
        }
    }

    /// `None` for the default.
    pub fn of_value(value: &Value, size: usize) -> Option<Self> {
        match value {
            Value::Cpus(queues) => Some(Self::even(queues.iter(), size)),
            Value::Text(runs) => Self::of_runs(runs, size),
            _ => None,
        }
    }

    fn of_runs(runs: &str, size: usize) -> Option<Self> {
        let mut table = Vec::new();
        for run in runs.split(',') {
            let (queue, length) = run.split_once('*')?;
            let length = size.min(table.len().saturating_add(length.parse().ok()?));
            table.resize(length, queue.parse().ok()?);
        }
        Some(Self(table))
    }

    fn even(queues: impl Iterator<Item = u32> + Clone, size: usize) -> Self {
        Self(queues.cycle().take(size).collect())
    }
}

impl HashFields {
    pub fn value(self) -> Value {
        Value::Text(self.to_string())
    }
}

impl fmt::Display for HashFields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let set = FIELD_LETTERS
            .char_indices()
            .filter(|(position, _)| self.0 & 2 << position != 0);
        let letters: String = set.map(|(_, letter)| letter).collect();
        f.write_str(if letters.is_empty() {
            NO_FIELDS
        } else {
            &letters
        })
    }
}

one_word! {
    HashFields,
    expected: "letters as for `ethtool -N rx-flow-hash`: sd for the addresses, sdfn for the ports too",
    schema: {"type": "string", "pattern": "^([mvtsdfn]+|nothing)$"},
    parse: |text| {
        let letters = if text == NO_FIELDS { "" } else { text.trim() };
        let mut bits = 0;
        for letter in letters.chars() {
            bits |= 2 << FIELD_LETTERS.find(letter)?;
        }
        Some(Self(bits))
    },
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_table_that_ethtool_can_make_is_shown_in_a_few_characters() {
        let shown =
            |entry: fn(u32) -> u32| RssTable((0..128).map(entry).collect()).value(4).to_string();
        assert_eq!(shown(|hash| hash % 4), "all");
        assert_eq!(shown(|hash| 1 + hash % 3), "1-3");
        assert_eq!(shown(|hash| u32::from(hash >= 32)), "0*32,1*96");
    }

    #[test]
    fn hash_fields_have_the_kernels_bits() {
        assert_eq!(
            ["sd", "nfds", "m"].map(|text| text.parse::<HashFields>().unwrap().0),
            [0x30, 0xf0, 0x02]
        );
        assert_eq!(
            [0xf0, 0].map(|bits| HashFields(bits).to_string()),
            ["sdfn", "nothing"]
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_table_comes_back_whole_from_its_stored_value(entries in prop::collection::vec(0..3_u32, 1..6)) {
            let table = RssTable(entries);
            let stored = serde_json::to_string(&table.value(3)).unwrap();
            let back = RssTable::of_value(&serde_json::from_str(&stored).unwrap(), table.0.len());
            prop_assert_eq!(back.unwrap_or(RssTable::even(0..3, table.0.len())), table);
        }
    }
}
