//! `coalesce`: interrupt moderation, under the names that `ethtool -C` uses.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Readings, Resolved, Setting, Value, Values};
use crate::config::{Count, Flag, given};
use crate::kernel::ethtool::{Field, Table};
use crate::kernel::{Kernel, KernelError};
use crate::link::Link;

/// Each line gives a key, its type, and its number among `ETHTOOL_A_COALESCE_*`.
macro_rules! declare {
    ($($field:ident $key:literal: $type:ident = $width:ident($attribute:literal),)+) => {
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct Coalesce {
            $(
                #[serde(rename = $key, default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
                $field: Option<$type>,
            )+
        }

        const FIELDS: &[Field] = &[$(Field::$width(concat!("coalesce.", $key), $attribute)),+];

        impl Coalesce {
            fn values(&self) -> impl Iterator<Item = (&'static str, Value)> {
                let all = [$((concat!("coalesce.", $key), self.$field.map(Value::from))),+];
                all.into_iter().filter_map(|(setting, value)| Some((setting, value?)))
            }
        }
    };
}

declare! {
    adaptive_rx "adaptive-rx": Flag = switch(11),
    adaptive_tx "adaptive-tx": Flag = switch(12),
    rx_usecs "rx-usecs": Count = number(2),
    rx_frames "rx-frames": Count = number(3),
    rx_usecs_irq "rx-usecs-irq": Count = number(4),
    rx_frames_irq "rx-frames-irq": Count = number(5),
    tx_usecs "tx-usecs": Count = number(6),
    tx_frames "tx-frames": Count = number(7),
    tx_usecs_irq "tx-usecs-irq": Count = number(8),
    tx_frames_irq "tx-frames-irq": Count = number(9),
    stats_block_usecs "stats-block-usecs": Count = number(10),
    pkt_rate_low "pkt-rate-low": Count = number(13),
    rx_usecs_low "rx-usecs-low": Count = number(14),
    rx_frames_low "rx-frames-low": Count = number(15),
    tx_usecs_low "tx-usecs-low": Count = number(16),
    tx_frames_low "tx-frames-low": Count = number(17),
    pkt_rate_high "pkt-rate-high": Count = number(18),
    rx_usecs_high "rx-usecs-high": Count = number(19),
    rx_frames_high "rx-frames-high": Count = number(20),
    tx_usecs_high "tx-usecs-high": Count = number(21),
    tx_frames_high "tx-frames-high": Count = number(22),
    sample_interval "sample-interval": Count = number(23),
    cqe_mode_tx "cqe-mode-tx": Flag = switch(24),
    cqe_mode_rx "cqe-mode-rx": Flag = switch(25),
}

/// `ETHTOOL_MSG_COALESCE_*`.
const COALESCE: Table = Table { what: "coalescing", get: 19, set: 20, fields: FIELDS };

impl Setting for Coalesce {
    /// Linux 6.12's `ena_up` turns `adaptive-rx` on.
    const FOLLOWS_QUEUES: bool = true;

    fn resolve(given: Option<&Self>, context: &Context<'_>) -> Resolved {
        given.into_iter().flat_map(Self::values).map(|(setting, value)| Ok(context.exactly(setting, value)?)).collect()
    }

    fn read(kernel: &Kernel, link: &Link) -> Result<Readings, KernelError> {
        kernel.read_table(link, &COALESCE)
    }

    fn write(kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError> {
        kernel.write_table(link, &COALESCE, values)
    }
}
