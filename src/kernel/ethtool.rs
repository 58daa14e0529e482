//! ethtool's netlink family (`Documentation/networking/ethtool-netlink.rst`).

use netlink_packet_core::{DefaultNla, Emitable, ParseableParametrized};
use netlink_packet_generic::constants::GENL_HDRLEN;
use netlink_packet_generic::ctrl::nlas::{GenlCtrlAttrs, McastGrpAttrs};
use netlink_packet_generic::ctrl::{GenlCtrl, GenlCtrlCmd};
use netlink_packet_generic::{GenlFamily, GenlMessage};
use netlink_sys::protocols::NETLINK_GENERIC;
use nix::errno::Errno;
use prejoin_core::finding::list;
use prejoin_core::model::{Allowed, Key, Link, Reading, Readings, Value, Values};

use super::attribute::{self, Attributes};
use super::error::{KernelError, OsError, ask, set};
use super::netlink::Netlink;
use super::sockets::Kernel;

const GENL_VERSION: u8 = 1;
const MONITOR_GROUP: &str = "monitor";
/// Every ethtool message has its header under this number.
const A_HEADER: u16 = 1;
const A_HEADER_DEV_INDEX: u16 = 1;

/// A pair of GET and SET messages that carry a flat list of values.
#[derive(Debug)]
pub struct Table {
    pub what: &'static str,
    pub get: u8,
    pub set: u8,
    /// Each key, with the number and the shape of its attribute.
    pub fields: Vec<(Key, u16, Shape)>,
}

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// A number whose maximum comes in this other attribute of the reply.
    UpTo(u16),
    Number,
    Switch,
}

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

impl Table {
    /// The kernel leaves out of its reply the fields that a driver does not have.
    pub fn read(self, kernel: &Kernel, link: &Link) -> Result<Readings, KernelError> {
        let reply = kernel.ethtool()?.get(link, self.get, self.what)?;
        let reading = |(key, attribute, shape)| {
            let number = Attributes(&reply).number(attribute)?;
            let reading = match shape {
                Shape::UpTo(maximum) => Reading::number(number, 1..=Attributes(&reply).number(maximum)?),
                Shape::Number => Reading::new(Value::Number(number), Allowed::Any),
                Shape::Switch => Reading::new(Value::Switch(number != 0), Allowed::Any),
            };
            Some((key, reading))
        };
        Ok(self.fields.into_iter().filter_map(reading).collect())
    }

    pub fn write(self, kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError> {
        let attributes = self.fields.iter().filter_map(|(key, attribute, _)| match values.get(key)? {
            Value::Switch(is_on) => Some(DefaultNla::new(*attribute, vec![u8::from(*is_on)])),
            value => Some(attribute::number(*attribute, value.number()?)),
        });
        kernel.ethtool()?.set(link, self.set, attributes.collect(), values)
    }
}

impl Kernel {
    pub fn ethtool(&self) -> Result<&Ethtool, KernelError> {
        if let Some(ethtool) = self.ethtool.get() {
            return Ok(ethtool);
        }
        let ethtool = ask("find ethtool's netlink family (CONFIG_ETHTOOL_NETLINK)", Ethtool::open)?;
        Ok(self.ethtool.get_or_init(|| ethtool))
    }
}

/// The link that a notification is about.
pub fn link_of(payload: &[u8]) -> Option<u32> {
    Attributes::after(GENL_HDRLEN, payload).nested(A_HEADER).number(A_HEADER_DEV_INDEX)
}

impl Ethtool {
    fn open() -> Result<Self, OsError> {
        let socket = Netlink::open(NETLINK_GENERIC)?;
        let nlas = vec![GenlCtrlAttrs::FamilyName(Request::family_name().to_owned())];
        let reply = socket.get(GenlMessage::from_payload(GenlCtrl { cmd: GenlCtrlCmd::GetFamily, nlas }))?;
        let reply = GenlMessage::<GenlCtrl>::parse_with_param(&reply[..], 0).map_err(|_| Errno::EBADMSG)?;
        let (mut family, mut monitor) = (None, None);
        for attribute in reply.payload.nlas {
            match attribute {
                GenlCtrlAttrs::FamilyId(id) => family = Some(id),
                GenlCtrlAttrs::McastGroups(groups) => {
                    monitor =
                        groups.into_iter().find(|group| group.contains(&McastGrpAttrs::Name(MONITOR_GROUP.into())));
                }
                _ => {}
            }
        }
        let id = |attribute| if let McastGrpAttrs::Id(id) = attribute { Some(id) } else { None };
        let (family, monitor_group) = family.zip(monitor.into_iter().flatten().find_map(id)).ok_or(Errno::EBADMSG)?;
        Ok(Self { socket, family, monitor_group })
    }

    /// Gives the reply's attributes: none, from a driver that lacks the operation.
    pub fn get(&self, link: &Link, command: u8, what: &str) -> Result<Vec<u8>, KernelError> {
        ask(format_args!("read the {what} of {}", link.name), || {
            match self.socket.get(self.request(link, command, Vec::new())) {
                Err(OsError { errno: Errno::EOPNOTSUPP, .. }) => Ok(Vec::new()),
                reply => Ok(Attributes::after(GENL_HDRLEN, &reply?).0.to_vec()),
            }
        })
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
            self.socket.change(self.request(link, command, attributes), 0)
        })
    }

    fn request(&self, link: &Link, command: u8, mut attributes: Vec<DefaultNla>) -> GenlMessage<Request> {
        attributes.insert(0, attribute::nest(A_HEADER, &[attribute::number(A_HEADER_DEV_INDEX, link.id.index)]));
        GenlMessage::from_payload(Request { family: self.family, command, attributes })
    }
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
