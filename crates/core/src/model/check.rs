//! Checks of XDP's data path. Their JSON is part of the interface.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::{Program, keywords};

/// In the order in which they are run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Check {
    /// Never asked for: every other check rests on it.
    Pass,
    Drop,
    Tx,
    Redirect,
    AfXdp,
    ZeroCopy,
}

keywords!(CheckResult, "a result" {
    Works = "works",
    Failed = "failed",
    Unsupported = "unsupported",
    NotTried = "not-tried",
});

keywords!(PortAction, "drop or tx" { Drop = "drop", Tx = "tx" });

pub type CheckResults = BTreeMap<Check, CheckResult>;

/// What came of one check.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Observation {
    EffectSeen,
    /// The probe did its part, and the effect did not follow.
    EffectMissing,
    /// The kernel's reason.
    Unsupported(String),
    /// The driver's release, which is known to crash.
    Dangerous(String),
    /// Why the check could not be set up.
    Error(String),
    NoOneToAsk,
    Silent(IpAddr),
    /// It sends so many other replies that those to the check cannot be told from them.
    Noisy(IpAddr),
    Occupied(Program),
    /// An attach or the `pass` check has failed.
    NothingToRestOn,
}

impl Check {
    pub const OPTIONAL: [Self; 5] = [
        Self::Drop,
        Self::Tx,
        Self::Redirect,
        Self::AfXdp,
        Self::ZeroCopy,
    ];
    pub const NAMES: &str = "drop, tx, redirect, af-xdp or zero-copy";

    pub fn named(name: &str) -> Option<Self> {
        Self::OPTIONAL
            .into_iter()
            .find(|check| check.name() == name.trim())
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Drop => "drop",
            Self::Tx => "tx",
            Self::Redirect => "redirect",
            Self::AfXdp => "af-xdp",
            Self::ZeroCopy => "zero-copy",
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl CheckResult {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Unsupported)
    }
}

impl Observation {
    pub fn result(&self) -> CheckResult {
        match self {
            Self::EffectSeen => CheckResult::Works,
            Self::EffectMissing | Self::Error(_) => CheckResult::Failed,
            Self::Unsupported(_) | Self::Dangerous(_) => CheckResult::Unsupported,
            Self::NoOneToAsk
            | Self::Silent(_)
            | Self::Noisy(_)
            | Self::Occupied(_)
            | Self::NothingToRestOn => CheckResult::NotTried,
        }
    }

    pub fn reason(&self, check: Check) -> String {
        let reason = match (self, check) {
            (Self::EffectSeen, Check::Pass) => {
                "a reply went through the probe to the network stack"
            }
            (Self::EffectSeen, Check::Drop) => "a dropped reply did not reach the network stack",
            (Self::EffectSeen, Check::Tx) => "requests sent with XDP_TX drew replies",
            (Self::EffectSeen, Check::Redirect) => "requests sent with XDP_REDIRECT drew replies",
            (Self::EffectSeen, Check::AfXdp) => "a reply was read from an AF_XDP socket",
            (Self::EffectSeen, Check::ZeroCopy) => "a reply was read from a zero-copy socket",
            (Self::EffectMissing, Check::Pass) => {
                "replies arrive without the probe, but not through it"
            }
            (Self::EffectMissing, Check::Drop) => "a dropped reply still reached the network stack",
            (Self::EffectMissing, Check::Tx) => "requests sent with XDP_TX drew no replies",
            (Self::EffectMissing, Check::Redirect) => {
                "requests sent with XDP_REDIRECT drew no replies"
            }
            (Self::EffectMissing, Check::AfXdp | Check::ZeroCopy) => {
                "replies sent to the socket never arrived there"
            }
            (Self::Unsupported(cause), _) => {
                return format!("the kernel refuses such a socket: {cause}");
            }
            (Self::Dangerous(release), _) => {
                return format!("{release} can crash the kernel when XDP transmits");
            }
            (Self::Error(cause), _) => cause,
            (Self::NoOneToAsk, _) => "the interface is down, or has no gateway or neighbour to ask",
            (Self::Silent(neighbour), _) => return format!("{neighbour} did not reply"),
            (Self::Noisy(neighbour), _) => {
                return format!("{neighbour} sends too many other replies");
            }
            (Self::Occupied(program), _) => return format!("XDP {program} is attached"),
            (Self::NothingToRestOn, _) => "no packet is known to get through the probe",
        };
        reason.to_owned()
    }
}
