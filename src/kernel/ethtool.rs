//! ethtool's netlink family (`Documentation/networking/ethtool-netlink.rst`).

use netlink_packet_core::{DefaultNla, Emitable, NetlinkSerializable};
use netlink_sys::protocols::NETLINK_GENERIC;
use nix::errno::Errno;

use super::attribute::{self, Attributes};
use super::netlink::Netlink;
use super::{Fault, Kernel, KernelError};
use crate::finding::list;
use crate::link::Link;
use crate::setting::{Allowed, Reading, Readings, Value, Values};

/// `struct genlmsghdr`.
const HEADER_SIZE: usize = 4;
const GENL_ID_CTRL: u16 = 0x10;
const CTRL_CMD_GETFAMILY: u8 = 3;
const CTRL_ATTR_FAMILY_ID: u16 = 1;
const CTRL_ATTR_FAMILY_NAME: u16 = 2;
const CTRL_ATTR_MCAST_GROUPS: u16 = 7;
const CTRL_ATTR_MCAST_GRP_NAME: u16 = 1;
const CTRL_ATTR_MCAST_GRP_ID: u16 = 2;
/// Every ethtool message has its header under this number.
const A_HEADER: u16 = 1;
const A_HEADER_DEV_INDEX: u16 = 1;

/// A pair of GET and SET messages that carry a flat list of values.
#[derive(Debug)]
pub struct Table {
    pub what: &'static str,
    pub get: u8,
    pub set: u8,
    pub fields: &'static [Field],
}

#[derive(Debug)]
pub struct Field {
    setting: &'static str,
    attribute: u16,
    shape: Shape,
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    Bounded { maximum: u16 },
    Number,
    Switch,
}

#[derive(Debug)]
pub(super) struct Ethtool {
    socket: Netlink,
    family: u16,
    monitor_group: u32,
}

struct Request {
    family: u16,
    command: u8,
    attributes: Vec<DefaultNla>,
}

impl Field {
    /// A number whose maximum comes in another attribute of the reply.
    pub const fn bounded(setting: &'static str, attribute: u16, maximum: u16) -> Self {
        Self { setting, attribute, shape: Shape::Bounded { maximum } }
    }

    pub const fn number(setting: &'static str, attribute: u16) -> Self {
        Self { setting, attribute, shape: Shape::Number }
    }

    pub const fn switch(setting: &'static str, attribute: u16) -> Self {
        Self { setting, attribute, shape: Shape::Switch }
    }

    fn read(&self, reply: Attributes<'_>) -> Option<Reading> {
        let number = reply.number(self.attribute)?;
        Some(match self.shape {
            Shape::Bounded { maximum } => Reading::number(number, 1..=reply.number(maximum)?),
            Shape::Number => Reading::new(Value::Number(number), Allowed::Any),
            Shape::Switch => Reading::new(Value::Switch(number != 0), Allowed::Any),
        })
    }

    fn write(&self, values: &Values) -> Option<DefaultNla> {
        match values.get(self.setting)? {
            Value::Switch(is_on) => Some(DefaultNla::new(self.attribute, vec![u8::from(*is_on)])),
            value => Some(attribute::number(self.attribute, value.number()?)),
        }
    }
}

impl Kernel {
    /// The kernel leaves out of its reply the fields that a driver does not have.
    pub fn read_table(&self, link: &Link, table: &Table) -> Result<Readings, KernelError> {
        let reply = self.ethtool_get(link, table.get, table.what)?;
        Ok(table
            .fields
            .iter()
            .filter_map(|field| Some((field.setting.to_owned(), field.read(Attributes(&reply))?)))
            .collect())
    }

    pub fn write_table(&self, link: &Link, table: &Table, values: &Values) -> Result<(), KernelError> {
        let what = list(values.iter().map(|(setting, value)| format!("{setting} {value}")));
        self.ethtool_set(link, table.set, table.fields.iter().filter_map(|field| field.write(values)).collect(), &what)
    }

    /// Gives the reply's attributes: none, from a driver that lacks the operation.
    pub(super) fn ethtool_get(&self, link: &Link, command: u8, what: &str) -> Result<Vec<u8>, KernelError> {
        let ethtool = self.ethtool()?;
        match ethtool.socket.get(ethtool.request(link, command, [])) {
            Ok(reply) => Ok(Attributes::after(HEADER_SIZE, &reply).0.to_vec()),
            Err(Fault { errno: Errno::EOPNOTSUPP, .. }) => Ok(Vec::new()),
            Err(fault) => Err(fault.during(format!("read the {what} of {}", link.name))),
        }
    }

    pub(super) fn ethtool_set(
        &self,
        link: &Link,
        command: u8,
        attributes: Vec<DefaultNla>,
        what: &str,
    ) -> Result<(), KernelError> {
        let ethtool = self.ethtool()?;
        let changed = ethtool.socket.change(ethtool.request(link, command, attributes), 0);
        changed.map_err(|fault| fault.during(format!("set {what} on {}", link.name)))
    }

    pub(super) fn ethtool_monitor_group(&self) -> Result<u32, KernelError> {
        Ok(self.ethtool()?.monitor_group)
    }

    fn ethtool(&self) -> Result<&Ethtool, KernelError> {
        if let Some(ethtool) = self.ethtool.get() {
            return Ok(ethtool);
        }
        let ethtool =
            Ethtool::open().map_err(|fault| fault.during("find ethtool's netlink family (CONFIG_ETHTOOL_NETLINK)"))?;
        Ok(self.ethtool.get_or_init(|| ethtool))
    }
}

/// The link that a notification is about.
pub(super) fn link_of(payload: &[u8]) -> Option<u32> {
    Attributes::after(HEADER_SIZE, payload).nested(A_HEADER).number(A_HEADER_DEV_INDEX)
}

impl Ethtool {
    fn open() -> Result<Self, Fault> {
        let socket = Netlink::open(NETLINK_GENERIC)?;
        let name = attribute::text(CTRL_ATTR_FAMILY_NAME, "ethtool");
        let reply =
            socket.get(Request { family: GENL_ID_CTRL, command: CTRL_CMD_GETFAMILY, attributes: vec![name] })?;
        let reply = Attributes::after(HEADER_SIZE, &reply);
        let family = reply.number(CTRL_ATTR_FAMILY_ID).and_then(|id| id.try_into().ok());
        let mut groups = reply.nested(CTRL_ATTR_MCAST_GROUPS).iter().map(|(_, group)| Attributes(group));
        let monitor = groups.find(|group| group.bytes(CTRL_ATTR_MCAST_GRP_NAME) == Some(b"monitor\0"));
        let (family, monitor_group) =
            family.zip(monitor.and_then(|group| group.number(CTRL_ATTR_MCAST_GRP_ID))).ok_or(Errno::EBADMSG)?;
        Ok(Self { socket, family, monitor_group })
    }

    fn request(&self, link: &Link, command: u8, attributes: impl IntoIterator<Item = DefaultNla>) -> Request {
        let header = attribute::nest(A_HEADER, &[attribute::number(A_HEADER_DEV_INDEX, link.id.index)]);
        Request { family: self.family, command, attributes: [header].into_iter().chain(attributes).collect() }
    }
}

impl NetlinkSerializable for Request {
    fn message_type(&self) -> u16 {
        self.family
    }

    fn buffer_len(&self) -> usize {
        HEADER_SIZE + self.attributes.as_slice().buffer_len()
    }

    fn serialize(&self, buffer: &mut [u8]) {
        const VERSION: u8 = 1;
        let (header, attributes) = buffer.split_at_mut(HEADER_SIZE);
        header.copy_from_slice(&[self.command, VERSION, 0, 0]);
        self.attributes.as_slice().emit(attributes);
    }
}
