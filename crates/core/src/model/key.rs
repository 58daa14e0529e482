//! The name of each value that a link has. It becomes text only for people and for files.

use std::fmt;
use std::str::FromStr;

use super::{Expected, is_made_of, keywords, one_word};

keywords!(
    /// A group of values that are read and written together, in the order in which they are applied.
    Kind, "a kind of setting" {
        Mtu = "mtu",
        Queues = "queues",
        Rings = "rings",
        Offloads = "offloads",
        TxQueueLength = "txQueueLength",
        Program = "program",
        Napi = "napi",
        Sysctl = "sysctl",
        Rss = "rss",
        Coalesce = "coalesce",
        Irq = "irq",
        Rps = "rps",
        Xps = "xps",
        /// No config sets it. It is lost with its queue, so prejoin puts it back with the queue.
        FlowSteering = "flowSteering",
    }
);

/// A number in a key is that of a queue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Mtu,
    Queues(Direction),
    Rings(Direction),
    /// By the kernel's name for the feature.
    Offload(String),
    TxQueueLength,
    Program,
    Napi(NapiKey),
    Sysctl(SysctlName),
    RssQueues,
    RssKey,
    RssFields(Flow),
    /// By the name that `ethtool -C` takes.
    Coalesce(String),
    /// The role tells a queue's interrupts apart, where it has several.
    Irq(u32, Option<IrqRole>),
    Rps(u32),
    Xps(u32),
    RpsFlowCount(u32),
    XpsRxQueues(u32),
}

keywords!(Direction, "combined, rx or tx" { Combined = "combined", Rx = "rx", Tx = "tx" });

keywords!(IrqRole, "rx, tx or xdp" { Rx = "rx", Tx = "tx", Xdp = "xdp" });

keywords!(NapiKey, "deferHardIrqs, groFlushTimeout or threaded" {
    DeferHardIrqs = "deferHardIrqs",
    GroFlushTimeout = "groFlushTimeout",
    Threaded = "threaded",
});

keywords!(
    /// A kind of flow, by ethtool's name.
    Flow, "tcp4, udp4, sctp4, ah4, tcp6, udp6, sctp6 or ah6" {
        Tcp4 = "tcp4",
        Udp4 = "udp4",
        Sctp4 = "sctp4",
        Ah4 = "ah4",
        Tcp6 = "tcp6",
        Udp6 = "udp6",
        Sctp6 = "sctp6",
        Ah6 = "ah6",
    }
);

/// A protocol and one plain word, so that it can name nothing but a file in an interface's own directory.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SysctlName {
    pub protocol: Protocol,
    word: String,
}

keywords!(Protocol, "ipv4 or ipv6" { Ipv4 = "ipv4", Ipv6 = "ipv6" });

impl SysctlName {
    pub fn new(protocol: Protocol, word: &str) -> Option<Self> {
        let is_word = (1..=64).contains(&word.len()) && is_made_of(word, "_");
        if is_word {
            Some(Self {
                protocol,
                word: word.to_owned(),
            })
        } else {
            None
        }
    }

    pub fn word(&self) -> &str {
        &self.word
    }
}

impl Kind {
    /// What drivers weigh before they take an XDP program, so that `xdp` alone manages it.
    pub const LIMITING_XDP: [Self; 2] = [Self::Mtu, Self::Queues];

    pub fn limits_xdp(self) -> bool {
        Self::LIMITING_XDP.contains(&self)
    }
}

impl Key {
    pub const COMBINED_QUEUES: Self = Self::Queues(Direction::Combined);

    pub fn kind(&self) -> Kind {
        match self {
            Self::Mtu => Kind::Mtu,
            Self::Queues(_) => Kind::Queues,
            Self::Rings(_) => Kind::Rings,
            Self::Offload(_) => Kind::Offloads,
            Self::TxQueueLength => Kind::TxQueueLength,
            Self::Program => Kind::Program,
            Self::Napi(_) => Kind::Napi,
            Self::Sysctl(_) => Kind::Sysctl,
            Self::RssQueues | Self::RssKey | Self::RssFields(_) => Kind::Rss,
            Self::Coalesce(_) => Kind::Coalesce,
            Self::Irq(..) => Kind::Irq,
            Self::Rps(_) => Kind::Rps,
            Self::Xps(_) => Kind::Xps,
            Self::RpsFlowCount(_) | Self::XpsRxQueues(_) => Kind::FlowSteering,
        }
    }

    /// The queue that the value belongs to.
    pub fn queue(&self) -> Option<(Direction, u32)> {
        match *self {
            Self::Irq(queue, _) | Self::Rps(queue) | Self::RpsFlowCount(queue) => {
                Some((Direction::Rx, queue))
            }
            Self::Xps(queue) | Self::XpsRxQueues(queue) => Some((Direction::Tx, queue)),
            _ => None,
        }
    }

    /// As it is written inside its kind's mapping in a config.
    pub fn short_name(&self) -> String {
        match self {
            Self::Queues(direction) | Self::Rings(direction) => direction.to_string(),
            Self::Offload(name) | Self::Coalesce(name) => name.clone(),
            Self::Napi(name) => name.to_string(),
            Self::Sysctl(name) => name.to_string(),
            Self::RssQueues => "queues".to_owned(),
            Self::RssKey => "key".to_owned(),
            Self::RssFields(flow) => format!("fields.{flow}"),
            whole => whole.to_string(),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mtu => f.write_str("mtu"),
            Self::Queues(direction) => write!(f, "queues.{direction}"),
            Self::Rings(direction) => write!(f, "rings.{direction}"),
            Self::Offload(name) => write!(f, "offloads.{name}"),
            Self::TxQueueLength => f.write_str("txQueueLength"),
            Self::Program => f.write_str("program"),
            Self::Napi(name) => write!(f, "napi.{name}"),
            Self::Sysctl(name) => write!(f, "sysctl.{name}"),
            Self::RssQueues | Self::RssKey | Self::RssFields(_) => {
                write!(f, "rss.{}", self.short_name())
            }
            Self::Coalesce(name) => write!(f, "coalesce.{name}"),
            Self::Irq(queue, None) => write!(f, "irq.{queue}"),
            Self::Irq(queue, Some(role)) => write!(f, "irq.{queue}.{role}"),
            Self::Rps(queue) => write!(f, "rps.{queue}"),
            Self::Xps(queue) => write!(f, "xps.{queue}"),
            Self::RpsFlowCount(queue) => write!(f, "rpsFlowCount.{queue}"),
            Self::XpsRxQueues(queue) => write!(f, "xpsRxQueues.{queue}"),
        }
    }
}

impl FromStr for Key {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        Ok(match text.split_once('.').unwrap_or((text, "")) {
            ("mtu", "") => Self::Mtu,
            ("queues", direction) => Self::Queues(direction.parse()?),
            ("rings", direction) => Self::Rings(direction.parse()?),
            ("offloads", name) => Self::Offload(name.to_owned()),
            ("txQueueLength", "") => Self::TxQueueLength,
            ("program", "") => Self::Program,
            ("napi", name) => Self::Napi(name.parse()?),
            ("sysctl", name) => Self::Sysctl(name.parse()?),
            ("rss", "queues") => Self::RssQueues,
            ("rss", "key") => Self::RssKey,
            ("rss", rest) => {
                Self::RssFields(rest.strip_prefix("fields.").ok_or(Expected)?.parse()?)
            }
            ("coalesce", name) => Self::Coalesce(name.to_owned()),
            ("irq", rest) => match rest.split_once('.') {
                Some((digits, role)) => Self::Irq(digits.parse()?, Some(role.parse()?)),
                None => Self::Irq(rest.parse()?, None),
            },
            ("rps", digits) => Self::Rps(digits.parse()?),
            ("xps", digits) => Self::Xps(digits.parse()?),
            ("rpsFlowCount", digits) => Self::RpsFlowCount(digits.parse()?),
            ("xpsRxQueues", digits) => Self::XpsRxQueues(digits.parse()?),
            _ => return Err(Expected),
        })
    }
}

one_word! {
    Key,
    expected: "a setting's name, such as mtu or irq.3",
}

one_word! {
    SysctlName,
    expected: "ipv4.NAME or ipv6.NAME, such as ipv4.rp_filter for net.ipv4.conf.INTERFACE.rp_filter; \
               set a key of the whole machine in /etc/sysctl.d",
    schema: {"type": "string", "pattern": "^ipv[46]\\.[A-Za-z0-9_]{1,64}$"},
    parse: |text| {
        let (protocol, word) = text.split_once('.')?;
        Self::new(protocol.parse().ok()?, word)
    },
    show: |Self { protocol, word }| format!("{protocol}.{word}"),
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_stored_key_keeps_its_text(
        text in "mtu|program|txQueueLength|(queues|rings)\\.(rx|tx|combined)|(offloads|coalesce)\\.[a-z.-]{1,9}\
                 |irq\\.[1-9]0?(\\.(rx|tx|xdp))?|(rps|xps|rpsFlowCount|xpsRxQueues)\\.[0-9]\
                 |napi\\.(threaded|deferHardIrqs)|sysctl\\.ipv[46]\\.[a-z_]{1,9}|rss\\.(queues|key|fields\\.udp[46])",
    ) {
        proptest::prop_assert_eq!(text.parse::<Key>().unwrap().to_string(), text);
    }

    #[test]
    fn a_sysctls_name_is_one_file_name_whatever_is_written(text in "(net\\.)?ipv[456]\\.[a-c_./ \n\0]{0,6}") {
        if let Ok(name) = text.parse::<SysctlName>() {
            let parts: Vec<_> = std::path::Path::new(name.word()).components().collect();
            proptest::prop_assert_eq!(parts, [std::path::Component::Normal(name.word().as_ref())]);
        }
    }
}
