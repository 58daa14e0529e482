//! One entry of `interfaces`: which links it governs, and what it asks of them.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::selector::{Selector, selector};
use super::setting::{
    Coalesce, Context, Irq, Mtu, Napi, Offloads, Program, Queues, Resolved, Rings, Rps, Rss, Setting, Sysctl,
    TxQueueLength, Xps,
};
use super::{Flag, Located, given};
use crate::finding::Mark;
use crate::model::{Check, Expected, Inspection, Kind, Scalar, XdpMode, scalar};

/// Ties each key of a rule to the [`Kind`] and the [`Setting`] of one name.
macro_rules! declare_rule {
    ($($(#[$doc:meta])* $key:ident: $kind:ident,)+) => {
        /// Settings for the interfaces that match.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, rename_all = "camelCase")]
        pub struct Rule {
            #[serde(rename = "match", deserialize_with = "selector")]
            pub selector: Selector,
            /// Make this kind of XDP program attachable in driver mode, and prove it.
            #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
            pub xdp: Option<XdpMode>,
            /// What must be seen to work on the wire, beyond the attach. Implies `xdp`.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            prove: Vec<CheckName>,
            $(
                $(#[$doc])*
                #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
                pub $key: Option<Located<$kind>>,
            )+
            /// If false, keep what works and warn of the rest, and accept that no interface matches. Default: true.
            #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
            required: Option<Flag>,
        }

        impl Rule {
            /// In the order in which they are applied.
            pub fn managed_kinds(&self) -> impl Iterator<Item = Kind> {
                let all = [$((Kind::$kind, self.$key.is_some())),+].into_iter();
                all.filter(|(kind, is_given)| *is_given || self.wants_xdp() && kind.limits_xdp()).map(|(kind, _)| kind)
            }

            /// What the rule wants of one kind, and where it says so.
            pub fn resolve(&self, kind: Kind, context: &Context<'_>) -> (Resolved, Option<Mark>) {
                match kind {
                    $(Kind::$kind => {
                        ($kind::resolve(self.$key.as_deref(), context), self.$key.as_ref().and_then(|given| given.mark))
                    })+
                    Kind::FlowSteering => (Vec::new(), None),
                }
            }

            pub(super) fn relocate_settings(&mut self, to_file: &dyn Fn(Mark) -> Option<Mark>) {
                $(self.$key.iter_mut().for_each(|setting| setting.relocate(to_file));)+
            }
        }
    };
}

declare_rule! {
    /// The MTU in bytes, or max. With `xdp` and no `mtu`, it is lowered to what the driver allows.
    mtu: Mtu,
    /// Queue counts, as for `ethtool -L`. With `xdp` and no `queues`, they are lowered to what the driver allows.
    queues: Queues,
    /// Descriptors in each queue, as for `ethtool -G`: a number, max or half.
    rings: Rings,
    /// Features to turn on or off, by the kernel's names or the short ones of `ethtool -K`.
    offloads: Offloads,
    /// The length of the transmit queue, in packets.
    tx_queue_length: TxQueueLength,
    /// Your own XDP program, to attach in driver mode and keep attached. Implies `xdp`.
    program: Program,
    /// When the kernel polls the queues, as busy polling needs it.
    napi: Napi,
    /// The interface's own keys under net.ipv4.conf and net.ipv6.conf, as in `{ipv4.rp_filter: 0}`.
    sysctl: Sysctl,
    /// How received flows are spread over the queues.
    rss: Rss,
    /// Interrupt moderation, by the names of `ethtool -C`.
    coalesce: Coalesce,
    /// The CPUs that take the queues' interrupts: one for each queue, round robin.
    irq: Irq,
    /// The CPUs over which each RX queue spreads its packets.
    rps: Rps,
    /// The CPUs to deal out over the TX queues.
    xps: Xps,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct CheckName(Check);

impl Rule {
    pub fn is_required(&self) -> bool {
        self.required != Some(Flag(false))
    }

    pub fn wants_xdp(&self) -> bool {
        self.xdp.is_some() || self.program.is_some() || !self.prove.is_empty()
    }

    /// Without `xdp`, the mode is that of the rule's program.
    pub fn xdp_mode(&self, object: Option<&Inspection>) -> Option<XdpMode> {
        let of_program = || Some(object?.as_ref().ok()?.mode);
        self.xdp.or_else(of_program).or(self.wants_xdp().then_some(XdpMode::Native))
    }

    /// Each once, in the order in which they are run.
    pub fn checks(&self) -> Vec<Check> {
        Check::OPTIONAL.into_iter().filter(|check| self.prove.contains(&CheckName(*check))).collect()
    }
}

impl FromStr for CheckName {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        Check::named(text).map(Self).ok_or(Expected)
    }
}

impl fmt::Display for CheckName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Scalar for CheckName {
    const EXPECTED: &str = Check::NAMES;

    fn schema() -> schemars::Schema {
        schemars::json_schema!({"enum": Check::OPTIONAL.map(|check| check.to_string())})
    }
}

scalar!(CheckName);
