//! What is known of the nodes that get the user data being checked.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::findings::Findings;
use super::image::{Image, Origin};
use super::requirements::{Admitted, Requirements};
use super::rules::{INSTANCE_TYPE_UNKNOWN, PREJOIN_ARCHITECTURE};
use prejoin_core::driver::{EnaRelease, InstanceType};
use prejoin_core::finding::list;
use prejoin_core::text::Site;

/// More instance types than this are summed up.
pub const MOST_LISTED: usize = 6;

#[derive(Debug, Default)]
pub struct Nodes {
    /// From the command line. They go before any that a manifest names.
    pub given: Vec<InstanceType>,
    /// `None` for a file that has no place for types, such as bare user data.
    pub named: Option<NamedTypes>,
    pub image: Image,
    pub ena: Option<EnaRelease>,
    /// In their AMI.
    pub have_prejoin: bool,
}

/// The instance types in a manifest.
#[derive(Debug, Default)]
pub struct NamedTypes {
    pub names: Vec<String>,
    pub pools: Vec<Rc<Requirements>>,
    /// A launch template's `EnaQueueCount`.
    pub queues: Option<u32>,
}

pub type Types = BTreeMap<InstanceType, Admitted>;

impl NamedTypes {
    /// Leaves out what is no name, such as eksctl's `mixed`, a template's variable or a parameter's name.
    pub fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let names = names.into_iter().filter(|name| is_type_name(name));
        Self {
            names: names.map(str::to_owned).collect(),
            ..Self::default()
        }
    }

    fn all_names(&self) -> impl Iterator<Item = &String> {
        let listed = self.pools.iter().flat_map(|pool| pool.listed());
        self.names
            .iter()
            .chain(listed.filter(|name| is_type_name(name)))
    }
}

fn is_type_name(name: &str) -> bool {
    name.contains('.')
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
}

impl Nodes {
    /// The manifest's, unless the command line has others.
    fn named(&self) -> Option<&NamedTypes> {
        self.named.as_ref().filter(|_| self.given.is_empty())
    }

    /// Those that are in prejoin's table.
    pub fn types(&self) -> Types {
        let mut types: Types = self
            .given
            .iter()
            .map(|each| (*each, Admitted::Yes))
            .collect();
        if let Some(named) = self.named() {
            let known = named.names.iter().filter_map(|name| name.parse().ok());
            types.extend(known.map(|each| (each, Admitted::Yes)));
            for each in InstanceType::all().take_while(|_| !named.pools.is_empty()) {
                let best = named.pools.iter().map(|pool| pool.admit(each)).max();
                if let Some(admitted @ (Admitted::Maybe | Admitted::Yes)) = best
                    && self.image.runs_on(each)
                {
                    types.insert(each, admitted);
                }
            }
        }
        match self.named.as_ref().and_then(|named| named.queues) {
            Some(queues) => types
                .into_iter()
                .map(|(each, admitted)| (each.with_queues(queues), admitted))
                .collect(),
            None => types,
        }
    }

    /// Says what a config cannot be checked on.
    pub fn report_unchecked(&self, types: &Types, site: Site<'_>, findings: &mut Findings) {
        let Some(named) = self.named() else { return };
        for name in named.all_names() {
            if let Err(error) = name.parse::<InstanceType>()
                && !findings.is_full(&INSTANCE_TYPE_UNKNOWN)
            {
                findings.add_error(&INSTANCE_TYPE_UNKNOWN, site, &error);
            }
        }
        if types.is_empty() {
            let (why, fix) = if named.pools.is_empty() {
                (
                    "none is known for these nodes",
                    "run `prejoin lint` with --instance-type, or lint an EC2NodeClass with its NodePools",
                )
            } else {
                (
                    "the NodePools admit none that prejoin knows",
                    "check their requirements against each other and the AMI, or run `prejoin lint` with --instance-type",
                )
            };
            findings
                .add(
                    &INSTANCE_TYPE_UNKNOWN,
                    site,
                    format!("no instance type was checked: {why}"),
                    fix,
                )
                .into_note("only what fails on every type is reported");
        }
    }

    /// For an installer that has no checksum for `architecture`.
    pub fn check_lack_of(&self, architecture: &str, site: Site<'_>, findings: &mut Findings) {
        let mut types: BTreeMap<_, _> = self
            .types()
            .into_iter()
            .map(|(each, admitted)| (each.name, admitted))
            .collect();
        let names = self.named().into_iter().flat_map(|named| &named.names);
        types.extend(names.map(|name| (name.as_str(), Admitted::Yes)));
        let count = types.len();
        types.retain(|name, _| InstanceType::architecture_of(name) == architecture);
        let whose = if !types.is_empty() {
            summed_up(&types.keys().copied().collect(), count)
        } else if self.image.architecture == Some(architecture) {
            "the AMI".to_owned()
        } else {
            return;
        };
        let added = findings.add(
            &PREJOIN_ARCHITECTURE,
            site,
            format!("the installer has no checksum for {architecture}, the architecture of {whose}"),
            format!("give `prejoin user-data` a --sha256 for {architecture} too, or keep the nodes to the other architecture"),
        );
        let has_pools = self.named().is_some_and(|named| !named.pools.is_empty());
        if has_pools && types.len() < count {
            if self.image.origin != Origin::Stock {
                added.into_note(
                    "if an AMI for that architecture is selected, prejoin is not installed there",
                );
            } else if !types.values().any(|admitted| *admitted == Admitted::Yes) {
                added.into_warning(MAY_BE_RULED_OUT);
            }
        }
    }
}

pub const MAY_BE_RULED_OUT: &str =
    "it fails there, unless a requirement that lint does not read rules those types out";

/// `some` of `count` types in all.
pub fn summed_up(some: &BTreeSet<&str>, count: usize) -> String {
    match some.first() {
        Some(first) if count > MOST_LISTED && some.len() > 1 => {
            format!(
                "{} of the {count} instance types, such as {first}",
                some.len()
            )
        }
        _ => list(some),
    }
}
