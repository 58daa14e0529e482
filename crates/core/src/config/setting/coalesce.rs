//! `coalesce`: interrupt moderation, under the names that `ethtool -C` uses.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Resolved, Setting, SettingContext};
use crate::config::{Count, Flag, given};
use crate::model::Key;

macro_rules! declare {
    ($($field:ident: $type:ident,)+) => {
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, rename_all = "kebab-case")]
        pub struct Coalesce {
            $(
                #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
                $field: Option<$type>,
            )+
        }

        impl Setting for Coalesce {
            fn resolve(&self, context: &SettingContext<'_>) -> Resolved {
                let mut resolved = Vec::new();
                $(if let Some(value) = self.$field {
                    let name = stringify!($field).replace('_', "-");
                    resolved.push(context.exactly(Key::Coalesce(name), value.into()));
                })+
                resolved
            }
        }
    };
}

declare! {
    adaptive_rx: Flag,
    adaptive_tx: Flag,
    rx_usecs: Count,
    rx_frames: Count,
    rx_usecs_irq: Count,
    rx_frames_irq: Count,
    tx_usecs: Count,
    tx_frames: Count,
    tx_usecs_irq: Count,
    tx_frames_irq: Count,
    stats_block_usecs: Count,
    pkt_rate_low: Count,
    rx_usecs_low: Count,
    rx_frames_low: Count,
    tx_usecs_low: Count,
    tx_frames_low: Count,
    pkt_rate_high: Count,
    rx_usecs_high: Count,
    rx_frames_high: Count,
    tx_usecs_high: Count,
    tx_frames_high: Count,
    sample_interval: Count,
    cqe_mode_tx: Flag,
    cqe_mode_rx: Flag,
}
