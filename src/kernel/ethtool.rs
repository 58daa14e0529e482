//! ethtool's netlink family (`Documentation/networking/ethtool-netlink.rst`).

use netlink_packet_core::{DefaultNla, Emitable, ParseableParametrized};
use netlink_packet_generic::constants::GENL_HDRLEN;
use netlink_packet_generic::ctrl::nlas::{GenlCtrlAttrs, McastGrpAttrs};
use netlink_packet_generic::ctrl::{GenlCtrl, GenlCtrlCmd};
use netlink_packet_generic::{GenlFamily, GenlMessage};
use netlink_sys::protocols::NETLINK_GENERIC;
use nix::errno::Errno;
use prejoin_core::finding::list;
use prejoin_core::model::{Link, Values};

use super::attribute::{self, Attributes};
use super::error::{KernelError, OsError, ask, set};
use super::netlink::Netlink;

const GENL_VERSION: u8 = 1;
const MONITOR_GROUP: &str = "monitor";
/// Every ethtool message has its header under this number.
const A_HEADER: u16 = 1;
const A_HEADER_DEV_INDEX: u16 = 1;

#[derive(Debug)]
pub struct Ethtool {
    socket: Netlink,
    family: u16,
    pub monitor_group: u32,
}

#[derive(Debug)]
struct Request {
    family: u16,
    command: u8,
    attributes: Vec<DefaultNla>,
}

/// The link that a notification is about.
pub fn link_of(payload: &[u8]) -> Option<u32> {
    Attributes::after(GENL_HDRLEN, payload)
        .nested(A_HEADER)
        .number(A_HEADER_DEV_INDEX)
}

impl Ethtool {
    pub fn open() -> Result<Self, OsError> {
        let socket = Netlink::open(NETLINK_GENERIC)?;
        let nlas = vec![GenlCtrlAttrs::FamilyName(Request::family_name().to_owned())];
        let reply = socket.get(GenlMessage::from_payload(GenlCtrl {
            cmd: GenlCtrlCmd::GetFamily,
            nlas,
        }))?;
        let reply =
            GenlMessage::<GenlCtrl>::parse_with_param(&reply[..], 0).map_err(|_| Errno::EBADMSG)?;
        let mut family = None;
        let mut monitor_group = None;
        for attribute in reply.payload.nlas {
            match attribute {
                GenlCtrlAttrs::FamilyId(id) => family = Some(id),
                GenlCtrlAttrs::McastGroups(groups) => monitor_group = id_of_monitor(&groups),
                _ => {}
            }
        }
        let (family, monitor_group) = family.zip(monitor_group).ok_or(Errno::EBADMSG)?;
        Ok(Self {
            socket,
            family,
            monitor_group,
        })
    }

    /// Gives the reply's attributes: none, from a driver that lacks the operation.
    pub fn get(&self, link: &Link, command: u8, what: &str) -> Result<Vec<u8>, KernelError> {
        ask(
            format_args!("read the {what} of {}", link.name),
            || match self.socket.get(self.request(link, command, Vec::new())) {
                Err(OsError {
                    errno: Errno::EOPNOTSUPP,
                    ..
                }) => Ok(Vec::new()),
                reply => Ok(Attributes::after(GENL_HDRLEN, &reply?).0.to_vec()),
            },
        )
    }

    /// `attributes` carry `values`.
    pub fn set(
        &self,
        link: &Link,
        command: u8,
        attributes: Vec<DefaultNla>,
        values: &Values,
    ) -> Result<(), KernelError> {
        let what = list(values.iter().map(|(key, value)| format!("{key} {value}")));
        set(format_args!("set {what} on {}", link.name), || {
            self.socket
                .change(self.request(link, command, attributes), 0)
        })
    }

    fn request(
        &self,
        link: &Link,
        command: u8,
        mut attributes: Vec<DefaultNla>,
    ) -> GenlMessage<Request> {
        attributes.insert(
            0,
            attribute::nest(
                A_HEADER,
                &[attribute::number(A_HEADER_DEV_INDEX, link.id.index)],
            ),
        );
        GenlMessage::from_payload(Request {
            family: self.family,
            command,
            attributes,
        })
    }
}

fn id_of_monitor(groups: &[Vec<McastGrpAttrs>]) -> Option<u32> {
    let name = McastGrpAttrs::Name(MONITOR_GROUP.into());
    let group = groups.iter().find(|group| group.contains(&name))?;
    group.iter().find_map(|attribute| {
        if let McastGrpAttrs::Id(id) = attribute {
            Some(*id)
        } else {
            None
        }
    })
}

impl GenlFamily for Request {
    fn family_name() -> &'static str {
        "ethtool"
    }

    fn family_id(&self) -> u16 {
        self.family
    }

    fn command(&self) -> u8 {
        self.command
    }

    fn version(&self) -> u8 {
        GENL_VERSION
    }
}

impl Emitable for Request {
    fn buffer_len(&self) -> usize {
        self.attributes.as_slice().buffer_len()
    }

    fn emit(&self, buffer: &mut [u8]) {
        self.attributes.as_slice().emit(buffer);
    }
}
