//! `coalesce`: interrupt moderation, under the names that `ethtool -C` uses.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Resolved, Setting};
use crate::config::{Count, Flag, given};
use crate::model::{Key, Value};

macro_rules! declare {
    ($($field:ident $key:literal: $type:ident,)+) => {
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct Coalesce {
            $(
                #[serde(rename = $key, default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
                $field: Option<$type>,
            )+
        }

        impl Setting for Coalesce {
            fn resolve(given: Option<&Self>, context: &Context<'_>) -> Resolved {
                let all = given.into_iter().flat_map(|given| [$(($key, given.$field.map(Value::from))),+]);
                all.filter_map(|(name, value)| Some(context.exactly(Key::Coalesce(name.to_owned()), value?))).collect()
            }
        }
    };
}

declare! {
    adaptive_rx "adaptive-rx": Flag,
    adaptive_tx "adaptive-tx": Flag,
    rx_usecs "rx-usecs": Count,
    rx_frames "rx-frames": Count,
    rx_usecs_irq "rx-usecs-irq": Count,
    rx_frames_irq "rx-frames-irq": Count,
    tx_usecs "tx-usecs": Count,
    tx_frames "tx-frames": Count,
    tx_usecs_irq "tx-usecs-irq": Count,
    tx_frames_irq "tx-frames-irq": Count,
    stats_block_usecs "stats-block-usecs": Count,
    pkt_rate_low "pkt-rate-low": Count,
    rx_usecs_low "rx-usecs-low": Count,
    rx_frames_low "rx-frames-low": Count,
    tx_usecs_low "tx-usecs-low": Count,
    tx_frames_low "tx-frames-low": Count,
    pkt_rate_high "pkt-rate-high": Count,
    rx_usecs_high "rx-usecs-high": Count,
    rx_frames_high "rx-frames-high": Count,
    tx_usecs_high "tx-usecs-high": Count,
    tx_frames_high "tx-frames-high": Count,
    sample_interval "sample-interval": Count,
    cqe_mode_tx "cqe-mode-tx": Flag,
    cqe_mode_rx "cqe-mode-rx": Flag,
}
