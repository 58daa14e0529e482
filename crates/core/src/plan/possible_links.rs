//! ENA interfaces that an instance may have. Neither names nor addresses are known ahead, so those that the rules ask
//! for are tried too.

use crate::config::Config;
use crate::driver::{self, EnaRelease, ena_model};
use crate::model::{Kind, Link, LinkId, ObservedLink};

/// How many of an instance's interfaces are tried against a rule's `name`.
const DEVICES: u32 = 16;
/// More rules than fit into user data. Each name is tried against every rule, so their number needs a bound.
pub const MOST_NAMED: usize = 512;
pub const PRIMARY: LinkId = LinkId {
    namespace: 0,
    index: 2,
    permanent_mac: None,
};

pub fn possible_links(config: &Config, unnamed: &Link) -> Vec<Link> {
    let mut links = Vec::new();
    for naming in ena_model::NAMINGS {
        links.extend((0..DEVICES).map(|device| as_device(unnamed, device, naming(device))));
    }
    for rule in config.interfaces.iter().take(MOST_NAMED) {
        let mut asked_for = [0, 1]
            .map(|device| as_device(unnamed, device, ena_model::NAMINGS[0](device)))
            .to_vec();
        if let Some(pattern) = rule
            .selector
            .name()
            .filter(|name| name.starts_with("en") || name.starts_with("eth"))
        {
            asked_for.extend(
                [0, 1].map(|device| as_device(unnamed, device, pattern.replace(['*', '?'], "0"))),
            );
        }
        links.extend(asked_for.into_iter().map(|link| Link {
            mac: rule.selector.mac,
            ..link
        }));
    }
    links
}

/// Those that may yet be attached beside `present`, with only their MTU read.
pub fn later_links(config: &Config, present: &[ObservedLink]) -> Vec<ObservedLink> {
    let mut unnamed = EnaRelease::default().link();
    if let Some(real) = present.iter().find(|each| ena_model::is_ena(&each.link)) {
        unnamed.driver = real.link.driver.clone();
    }
    let mut links = possible_links(config, &unnamed);
    links.retain(|link| link.id != PRIMARY && !driver::is_named_by_a_cni(link));
    for ObservedLink { link: taken, .. } in present {
        links.retain(|link| {
            link.name != taken.name && link.mac.is_none_or(|mac| !taken.has_mac(mac))
        });
    }
    let readings = [(Kind::Mtu, ena_model::mtu_readings())];
    links
        .into_iter()
        .map(|link| ObservedLink {
            link,
            peer: None,
            readings: readings.clone().into(),
        })
        .collect()
}

fn as_device(unnamed: &Link, device: u32, name: String) -> Link {
    Link {
        id: LinkId {
            index: PRIMARY.index + device,
            ..PRIMARY
        },
        name,
        ..unnamed.clone()
    }
}
