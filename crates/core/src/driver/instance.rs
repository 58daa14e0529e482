//! EC2's instance types, as far as they decide what an ENA interface can do.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use crate::finding::{Explain, list};
use crate::model::quote;

/// Text, and not a table of pointers, so that it costs a process no memory until it is read.
const TABLE: &str = include_str!("instance_types.txt");
const SUGGESTIONS: usize = 3;
/// No name comes near this length, which bounds the time that a comparison takes.
const LONGEST_NAME: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct InstanceType {
    pub name: &'static str,
    pub cpus: u32,
    /// Of each interface, unless the launch asks for another number.
    pub queues: u32,
    /// The most that a launch can ask for, with `EnaQueueCount`.
    pub most_queues: u32,
}

#[derive(Debug, thiserror::Error)]
#[error("{} is not an instance type with ENA that this prejoin knows", quote(.0))]
pub struct UnknownInstanceType(String);

impl InstanceType {
    pub fn all() -> impl Iterator<Item = Self> {
        TABLE.lines().filter_map(Self::from_row)
    }

    /// No real type: it has the most of everything, so what it cannot do, none can.
    pub fn largest() -> Self {
        static LARGEST: LazyLock<InstanceType> = LazyLock::new(|| {
            let largest =
                InstanceType::largest_of(InstanceType::all()).expect("the table has rows");
            InstanceType {
                name: "any instance type",
                ..largest
            }
        });
        *LARGEST
    }

    /// The most of everything that any of `types` has, under the name of the first.
    pub fn largest_of(types: impl Iterator<Item = Self>) -> Option<Self> {
        types.reduce(|so_far, each| Self {
            name: so_far.name,
            cpus: so_far.cpus.max(each.cpus),
            queues: so_far.queues.max(each.queues),
            most_queues: so_far.most_queues.max(each.most_queues),
        })
    }

    /// As launched with this `EnaQueueCount`.
    pub fn with_queues(self, queues: u32) -> Self {
        let queues = queues.clamp(1, self.most_queues);
        Self {
            queues,
            most_queues: queues,
            ..self
        }
    }

    pub fn family(self) -> &'static str {
        self.name.split('.').next().unwrap_or_default()
    }

    pub fn size(self) -> &'static str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    /// The `c` of `c7gn.large`.
    pub fn category(self) -> &'static str {
        self.name
            .split(|c: char| !c.is_ascii_lowercase())
            .next()
            .unwrap_or_default()
    }

    /// The `7` of `c7gn.large`, and the `1` of `u-6tb1.metal`.
    pub fn generation(self) -> Option<&'static str> {
        let rest = &self.family()[self.category().len()..];
        let rest = match rest.split_once("tb") {
            Some((_, last)) if rest.starts_with('-') => last,
            _ => rest,
        };
        rest.split(|c: char| !c.is_ascii_digit())
            .next()
            .filter(|digits| !digits.is_empty())
    }

    /// As `uname -m` gives it. It goes by the name, where `g` after the generation is Graviton, so it also serves
    /// for a type that is newer than the table.
    pub fn architecture_of(name: &str) -> &'static str {
        let options = name
            .trim_start_matches(char::is_alphabetic)
            .trim_start_matches(char::is_numeric);
        if options.starts_with('g') || name.starts_with("a1.") || name.starts_with("p6e-gb") {
            "aarch64"
        } else {
            "x86_64"
        }
    }

    fn from_row(row: &'static str) -> Option<Self> {
        let mut words = row.split(' ');
        Some(Self {
            name: words.next()?,
            cpus: words.next()?.parse().ok()?,
            queues: words.next()?.parse().ok()?,
            most_queues: words.next()?.parse().ok()?,
        })
    }
}

impl FromStr for InstanceType {
    type Err = UnknownInstanceType;

    fn from_str(text: &str) -> Result<Self, UnknownInstanceType> {
        let name = text.trim().to_ascii_lowercase();
        let row = TABLE
            .find(&format!("\n{name} "))
            .and_then(|start| TABLE[start + 1..].lines().next());
        row.and_then(Self::from_row)
            .filter(|found| found.name == name)
            .ok_or(UnknownInstanceType(name))
    }
}

impl fmt::Display for InstanceType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

impl Explain for UnknownInstanceType {
    fn fix(&self) -> String {
        let given: String = self.0.chars().take(LONGEST_NAME).collect();
        let family = given.split('.').next();
        let mut ranked = Vec::new();
        for InstanceType { name, .. } in InstanceType::all() {
            let distance =
                strsim::osa_distance(&given.replace(['.', '_', ' '], ""), &name.replace('.', ""));
            let is_of_family = name.split('.').next() == family;
            // One slip may be anywhere. Beyond that, the family says more than the size.
            ranked.push((distance > 1 && !is_of_family, distance, !is_of_family, name));
        }
        ranked.sort_unstable();
        let nearest = list(ranked.iter().take(SUGGESTIONS).map(|(.., name)| name));
        format!(
            "the nearest names are {nearest}; for a newer type, name one with the same vCPUs and queues"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_read_and_found_by_its_name() {
        assert_eq!(
            InstanceType::all().count(),
            TABLE.lines().filter(|line| !line.starts_with('#')).count()
        );
        assert!(InstanceType::all().count() > 1300);
        for each in InstanceType::all() {
            assert_eq!(each.name.parse::<InstanceType>().unwrap(), each);
            assert!(
                1 <= each.queues
                    && each.queues <= each.most_queues
                    && each.most_queues <= each.cpus,
                "{each}"
            );
        }
    }

    /// From AWS's guide to ENA's queues, and from `ethtool -l` in public reports.
    #[test]
    fn the_table_agrees_with_other_sources() {
        for (name, queues) in [
            ("m5n.xlarge", 4),
            ("c5.4xlarge", 8),
            ("m5n.8xlarge", 32),
            (" M7i-flex.large", 1),
        ] {
            assert_eq!(
                name.parse::<InstanceType>().unwrap().queues,
                queues,
                "{name}"
            );
        }
    }

    #[test]
    fn a_name_gives_the_category_the_generation_and_the_architecture() {
        for (name, category, generation, architecture) in [
            ("c7gn.large", "c", "7", "aarch64"),
            ("g5.xlarge", "g", "5", "x86_64"),
            ("g5g.xlarge", "g", "5", "aarch64"),
            ("im4gn.large", "im", "4", "aarch64"),
            ("m7i-flex.large", "m", "7", "x86_64"),
            ("u-6tb1.56xlarge", "u", "1", "x86_64"),
            ("u7i-12tb.224xlarge", "u", "7", "x86_64"),
        ] {
            let known: InstanceType = name.parse().unwrap();
            assert_eq!(
                (known.category(), known.generation()),
                (category, Some(generation))
            );
            assert_eq!(InstanceType::architecture_of(name), architecture, "{name}");
        }
    }

    #[test]
    fn an_unknown_name_gets_the_nearest() {
        for (name, nearest) in [
            ("m5n.xlarg", "m5n.xlarge"),
            ("m5nxlarge", "m5n.xlarge"),
            ("c5.huge", "c5.large"),
        ] {
            let fix = name.parse::<InstanceType>().unwrap_err().fix();
            assert!(
                fix.starts_with(&format!("the nearest names are {nearest}")),
                "{fix}"
            );
        }
        for name in ["", "#", "m1.small", "m5n.xlarge 4"] {
            assert!(name.parse::<InstanceType>().is_err(), "{name}");
        }
    }
}
