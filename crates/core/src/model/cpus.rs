//! Sets of CPUs, in the kernel's two notations: lists such as `0-3,8`, and masks such as `00000001,0000000f`.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use super::{Expected, one_word};

/// `CONFIG_NR_CPUS` can be no larger.
const MOST_CPUS: u32 = 8192;
const EMPTY: &str = "none";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuList(BTreeSet<u32>);

/// The machine's CPUs, as one interface sees them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topology {
    pub present: CpuList,
    pub online: CpuList,
    /// Those of the interface's NUMA node, if it has one.
    pub local: Option<CpuList>,
}

impl CpuList {
    pub fn iter(&self) -> impl Iterator<Item = u32> + Clone {
        self.0.iter().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn within(&self, other: &Self) -> Self {
        Self(&self.0 & &other.0)
    }

    pub fn without(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }

    pub fn parse_non_empty(text: &str) -> Option<Self> {
        text.parse().ok().filter(|cpus: &Self| !cpus.is_empty())
    }

    pub fn from_mask(mask: &str) -> Option<Self> {
        let mut cpus = BTreeSet::new();
        for (first, word) in (0..).step_by(32).zip(mask.trim().rsplit(',')) {
            let word = u32::from_str_radix(word, 16).ok()?;
            cpus.extend(
                (0..32)
                    .filter(|bit| word >> bit & 1 == 1)
                    .map(|bit| first + bit),
            );
        }
        Some(Self(cpus))
    }

    pub fn to_mask(&self) -> String {
        let mut words = vec![0_u32; self.0.last().map_or(0, |last| *last as usize / 32) + 1];
        for cpu in self.iter() {
            words[cpu as usize / 32] |= 1 << (cpu % 32);
        }
        words
            .iter()
            .rev()
            .map(|word| format!("{word:08x}"))
            .collect::<Vec<_>>()
            .join(",")
    }
}

impl FromIterator<u32> for CpuList {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        Self(cpus.into_iter().collect())
    }
}

impl FromStr for CpuList {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        if ["", EMPTY].contains(&text.trim()) {
            return Ok(Self::default());
        }

        let mut ranges = Vec::new();
        for range in text.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let first: u32 = first.trim().parse()?;
            let last = last.trim().parse()?;
            if first > last || last >= MOST_CPUS {
                return Err(Expected);
            }
            ranges.push((first, last));
        }
        // Each CPU is counted once, however many ranges have it.
        ranges.sort_unstable();
        let mut cpus = BTreeSet::<u32>::new();
        for (first, last) in ranges {
            cpus.extend(cpus.last().map_or(first, |top| first.max(top + 1))..=last);
        }
        Ok(Self(cpus))
    }
}

impl fmt::Display for CpuList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cpus: Vec<_> = self.iter().collect();
        let mut ranges = Vec::new();
        for run in cpus.chunk_by(|cpu, next| cpu + 1 == *next) {
            ranges.push(match run {
                [first, .., last] => format!("{first}-{last}"),
                single => single[0].to_string(),
            });
        }
        if ranges.is_empty() {
            f.pad(EMPTY)
        } else {
            f.pad(&ranges.join(","))
        }
    }
}

one_word! {
    CpuList,
    expected: r#"CPUs such as 2-7 or "0-3,8""#,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn masks_go_past_64_cpus() {
        let cpus: CpuList = "95,0-1, 31-32,64,1".parse().unwrap();
        assert_eq!(cpus.to_string(), "0-1,31-32,64,95");
        assert_eq!(cpus.to_mask(), "80000001,00000001,80000003");
        assert_eq!(
            CpuList::from_mask("0000,80000001,00000001,80000003\n"),
            Some(cpus)
        );
        assert_eq!(CpuList::default().to_mask(), "00000000");
    }

    #[test]
    fn what_is_no_list_is_refused() {
        for text in ["3-1", "1-", "-1", "1,,2", "0x3", "0-4294967295", "8192"] {
            assert!(text.parse::<CpuList>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn both_notations_give_back_the_same_cpus(cpus in prop::collection::btree_set(0..200_u32, 0..80)) {
            let cpus = CpuList(cpus);
            prop_assert_eq!(&cpus.to_string().parse::<CpuList>().unwrap(), &cpus);
            prop_assert_eq!(CpuList::from_mask(&cpus.to_mask()), Some(cpus));
        }
    }
}
