//! `queues`: ethtool's channels. ENA and virtio have only `combined`; veth has only `rx` and `tx`.

use super::{Impact, Resolved, Setting, SettingContext, SettingIssue};
use crate::config::{Amount, mapping};
use crate::driver::Obstacle;
use crate::finding::Explain;
use crate::model::{Direction, Key};

mapping! {
    #[derive(Default)]
    pub struct Queues {
        /// Queues that both receive and transmit.
        combined?: Amount,
        /// Queues that only receive.
        rx?: Amount,
        /// Queues that only transmit.
        tx?: Amount,
    }
}

impl Setting for Queues {
    fn resolve(&self, context: &SettingContext<'_>) -> Resolved {
        let key = Key::COMBINED_QUEUES;
        let cap = context
            .xdp
            .and_then(|limits| limits.combined_queues(context.readings.get(&key)?.max()));
        let combined = match (self.combined, cap) {
            (_, Some(cap)) if cap.limit == 0 => {
                let message = format!(
                    "{} cannot run XDP in driver mode: {}",
                    context.link.name,
                    Obstacle::SingleQueue
                );
                Some(Err(SettingIssue::new(
                    Impact::RulesOutXdp,
                    message,
                    Obstacle::SingleQueue.fix(),
                )))
            }
            (Some(amount), _) => Some(context.amount(key, amount, cap)),
            (None, _) => context.at_most(key, cap).map(Ok),
        };
        let rx = self
            .rx
            .map(|amount| context.amount(Key::Queues(Direction::Rx), amount, None));
        let tx = self
            .tx
            .map(|amount| context.amount(Key::Queues(Direction::Tx), amount, None));
        [combined, rx, tx].into_iter().flatten().collect()
    }

    fn resolve_unset(context: &SettingContext<'_>) -> Resolved {
        Self::default().resolve(context)
    }
}
