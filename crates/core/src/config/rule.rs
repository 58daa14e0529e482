//! One entry of `interfaces`: which links it governs, and what it asks of them.

use super::selector::{Selector, selector};
use super::setting::{
    Coalesce, Irq, Mtu, Napi, Offloads, Program, Queues, Resolved, Rings, Rps, Rss, Setting,
    SettingContext, Sysctl, TxQueueLength, Xps,
};
use super::{Flag, Located, mapping};
use crate::finding::Mark;
use crate::model::{Check, Inspection, Kind, XdpMode, one_word};

/// Ties each key of a rule to the [`Kind`] and the [`Setting`] of one name.
macro_rules! declare_rule {
    ($($(#[$doc:meta])* $key:ident: $kind:ident,)+) => {
        mapping! {
            /// Settings for the interfaces that match.
            pub struct Rule {
                #[serde(rename = "match", deserialize_with = "selector")]
                pub selector: Selector,
                /// Make this kind of XDP program attachable in driver mode, and prove it.
                pub xdp?: XdpMode,
                /// What must be seen to work on the wire, beyond the attach. Implies `xdp`.
                #[serde(default, skip_serializing_if = "Vec::is_empty")]
                prove: Vec<CheckName>,
                $(
                    $(#[$doc])*
                    pub $key?: Located<$kind>,
                )+
                /// If false, keep what works and warn of the rest, and accept that no interface matches. Default: true.
                required?: Flag,
            }
        }

        impl Rule {
            /// In the order in which they are applied.
            pub fn managed_kinds(&self) -> impl Iterator<Item = Kind> {
                let given = [$((Kind::$kind, self.$key.is_some())),+];
                given
                    .into_iter()
                    .filter(|(kind, is_given)| *is_given || self.wants_xdp() && kind.limits_xdp())
                    .map(|(kind, _)| kind)
            }

            /// What the rule wants of one kind, and where it says so.
            pub fn resolve(&self, kind: Kind, context: &SettingContext<'_>) -> (Resolved, Option<Mark>) {
                match kind {
                    $(Kind::$kind => match &self.$key {
                        Some(given) => (given.resolve(context), given.mark),
                        None => ($kind::resolve_unset(context), None),
                    },)+
                    Kind::FlowSteering => (Vec::new(), None),
                }
            }

            pub(super) fn relocate_settings(&mut self, to_file: &dyn Fn(Mark) -> Option<Mark>) {
                $(if let Some(setting) = &mut self.$key {
                    setting.relocate(to_file);
                })+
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
        match (self.xdp, object) {
            (Some(mode), _) => Some(mode),
            (None, Some(Ok(program))) => Some(program.mode),
            _ if self.wants_xdp() => Some(XdpMode::Native),
            _ => None,
        }
    }

    /// Each once, in the order in which they are run.
    pub fn checks(&self) -> Vec<Check> {
        Check::OPTIONAL
            .into_iter()
            .filter(|check| self.prove.contains(&CheckName(*check)))
            .collect()
    }
}

one_word! {
    CheckName,
    expected: Check::NAMES,
    schema: {"enum": Check::OPTIONAL.map(|check| check.to_string())},
    parse: |text| Check::named(text).map(Self),
    show: |Self(check)| check,
}
