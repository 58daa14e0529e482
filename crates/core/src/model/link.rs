//! What prejoin knows of a link, and of the machine it is on. Plain data.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{keywords, one_word};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Link {
    pub id: LinkId,
    pub name: String,
    pub mac: Option<Mac>,
    pub driver: Driver,
    /// False for pod veths, bridges, tunnels and `lo`.
    pub hardware: bool,
    pub mtu: u32,
    pub min_mtu: u32,
    /// `None` where the driver sets no limit.
    pub max_mtu: Option<u32>,
    pub tx_queue_length: u32,
    pub state: AdminState,
    /// Whether the kernel transmits on it, which can be up to a second after the driver has reported a carrier.
    pub has_carrier: bool,
    pub carrier_changes: u32,
    pub program: Option<Program>,
    /// The index of the link that it was made on, as a VLAN is.
    pub lower: Option<u32>,
    /// The index of the bridge or bond that it is a port of.
    pub master: Option<u32>,
    /// Whether its peer or its lower link is in another network namespace.
    pub reaches_other_namespace: bool,
}

/// The kernel's word that something has happened. Each is only a prompt to read the link again.
#[derive(Debug)]
pub enum LinkEvent {
    /// The link is as the message has it, so the driver of a hardware link is not known.
    Changed {
        link: Box<Link>,
        has_arrived: bool,
    },
    /// Unless it `is_deleted`, it has moved to another namespace.
    Removed {
        index: u32,
        is_deleted: bool,
    },
    SettingChanged(u32),
    /// Events were lost, and anything may have happened.
    Overrun,
}

/// Names one link for a whole boot, through renames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LinkId {
    /// The network namespace's cookie. Namespaces share `/run`, but each numbers its own links.
    pub namespace: u64,
    pub index: u32,
    pub permanent_mac: Option<Mac>,
}

impl LinkId {
    /// A device gets a new index when its driver is loaded again.
    pub fn is_same_device(self, other: Self) -> bool {
        self == other
            || self.permanent_mac.is_some()
                && Self {
                    index: other.index,
                    ..self
                } == other
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Driver {
    pub name: String,
    /// Empty for a virtual link. An in-tree driver gives the kernel's release.
    pub version: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AdminState {
    #[default]
    Up,
    Down,
    NeverUp,
}

/// An XDP program on a link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    pub id: u32,
    /// Known only with `CAP_SYS_ADMIN`.
    pub name: Option<String>,
    pub mode: AttachMode,
}

keywords!(AttachMode, "driver, generic or offload" { Driver = "driver", Generic = "generic", Offload = "offload" });

/// The far end of a veth, on which its XDP limits depend.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Peer {
    pub name: String,
    pub mtu: u32,
    /// Unknown for a peer in another namespace.
    pub tx_queues: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Platform {
    pub page_size: u32,
    pub kernel: Release,
    /// As in [`LinkId`].
    pub namespace: u64,
}

/// The first three numbers of a version such as `2.14.1g` or `6.12.22-27.96.amzn2023`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u32, pub u32, pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mac(pub [u8; 6]);

impl Link {
    pub fn has_mac(&self, mac: Mac) -> bool {
        [self.mac, self.id.permanent_mac].contains(&Some(mac))
    }

    pub fn is_up(&self) -> bool {
        self.state == AdminState::Up
    }

    /// The program attached in driver mode, which is proof in itself.
    pub fn native_program(&self) -> Option<&Program> {
        self.program
            .as_ref()
            .filter(|program| program.mode == AttachMode::Driver)
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.driver.name)
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "program {name} (id {})", self.id),
            None => write!(f, "program {}", self.id),
        }
    }
}

impl Release {
    pub fn parse(version: &str) -> Self {
        let mut numbers = version
            .split(|c: char| !c.is_ascii_digit())
            .map_while(|digits| digits.parse().ok());
        let [major, minor, patch] = std::array::from_fn(|_| numbers.next().unwrap_or(0));
        Self(major, minor, patch)
    }
}

one_word! {
    Mac,
    expected: "a MAC address such as 02:1a:2b:3c:4d:5e",
    schema: {"type": "string", "pattern": "^[0-9A-Fa-f]{2}([:-][0-9A-Fa-f]{2}){5}$"},
    parse: |text| {
        let octets = text.trim().split([':', '-']).map(parse_octet);
        octets.collect::<Option<Vec<_>>>()?.try_into().ok().map(Self)
    },
    show: |Self(octets)| octets.map(|octet| format!("{octet:02x}")).join(":"),
}

fn parse_octet(digits: &str) -> Option<u8> {
    let is_hex = digits.len() == 2 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    if is_hex {
        u8::from_str_radix(digits, 16).ok()
    } else {
        None
    }
}
