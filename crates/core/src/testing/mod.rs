//! What the unit tests share.

#![expect(clippy::unwrap_used, reason = "only tests run this")]

pub mod cases;

use proptest::test_runner::{Config as ProptestConfig, RngSeed};

use crate::config::Config;
use crate::model::{
    Allowed, Direction, Driver, Key, Kind, Link, LinkId, Mac, NetworkFile, Objects, ObservedLink,
    Platform, Reading, Release, Value,
};
use crate::plan::{Observed, Plan, plan};

pub const SMALLEST: &str = "interfaces: [{match: {driver: ena}, xdp: native}]";
pub const ADAPTIVE: &str = "coalesce.adaptive-rx";
pub const IN_TREE: &str = "6.1.0-59-amd64";
pub const OF_THE_AMI: &str = "2.17.2g";
pub const PLATFORM: Platform = Platform {
    page_size: 4096,
    kernel: Release(6, 12, 0),
    namespace: 0,
};

/// The same cases on every run.
pub fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(3498),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// An ENA interface as it is after boot: MTU 9001, and every queue in use. Its name is `ens{index}`.
pub fn ena(index: u8, version: &str, queues: u32) -> ObservedLink {
    let mac = Some(Mac([2, 0, 0, 0, 0, index]));
    let link = Link {
        id: LinkId {
            namespace: 0,
            index: index.into(),
            permanent_mac: mac,
        },
        name: format!("ens{index}"),
        mac,
        driver: Driver {
            name: "ena".to_owned(),
            version: version.to_owned(),
        },
        hardware: true,
        mtu: 9001,
        ..Link::default()
    };
    let readings = [
        (
            Kind::Mtu,
            [(Key::Mtu, Reading::number(9001, 128..=9216))].into(),
        ),
        (
            Kind::Queues,
            [(Key::COMBINED_QUEUES, Reading::number(queues, 1..=queues))].into(),
        ),
        (
            Kind::Rings,
            [
                (Key::Rings(Direction::Rx), Reading::number(1024, 1..=16384)),
                (Key::Rings(Direction::Tx), Reading::number(1024, 1..=1024)),
            ]
            .into(),
        ),
        (
            Kind::Coalesce,
            [
                (ADAPTIVE, Value::Switch(true)),
                ("coalesce.tx-usecs", Value::Number(64)),
            ]
            .map(|(setting, value)| (key(setting), Reading::new(value, Allowed::Any)))
            .into(),
        ),
    ];
    ObservedLink {
        link,
        peer: None,
        readings: readings.into(),
    }
}

pub fn key(text: &str) -> Key {
    text.parse().unwrap()
}

pub fn set(observed: &mut ObservedLink, setting: &str, value: Value) {
    let key = key(setting);
    if let (Key::Mtu, Some(mtu)) = (&key, value.number()) {
        observed.link.mtu = mtu;
    }
    observed
        .readings
        .get_mut(&key.kind())
        .unwrap()
        .get_mut(&key)
        .unwrap()
        .value = value;
}

/// As on Linux 6.12.
pub fn restart(observed: &mut ObservedLink) {
    observed.link.carrier_changes += 2;
    if observed.readings.contains_key(&Kind::Coalesce) {
        set(observed, ADAPTIVE, Value::Switch(true));
    }
}

/// A file that says `MTUBytes=9001`.
pub fn file_for(links: &[u32]) -> NetworkFile {
    NetworkFile {
        name: format!("{links:?}.network"),
        links: links.into(),
        ..NetworkFile::default()
    }
}

/// Of a link that a rule governs, only the kinds that the rule manages are read.
pub fn observed(config: &Config, links: impl Into<Vec<ObservedLink>>) -> Observed {
    let mut links = links.into();
    for each in &mut links {
        if let Some(rule) = config.rule_for(&each.link, None) {
            each.readings = rule
                .managed_kinds()
                .map(|kind| (kind, each.readings.remove(&kind).unwrap_or_default()))
                .collect();
        }
    }
    Observed {
        platform: PLATFORM,
        primary: None,
        objects: Objects::new(),
        links,
        proofs: Vec::new(),
        without_frags: Vec::new(),
        network_files: Vec::new(),
    }
}

pub fn plan_of(links: impl Into<Vec<ObservedLink>>, config: &str) -> Plan {
    let config = Config::parse(config).unwrap();
    plan(&config, &observed(&config, links))
}
