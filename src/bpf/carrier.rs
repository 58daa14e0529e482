//! An attach restarts the queues, which on ENA takes the carrier away for about 0.8 s. A neighbour's silence means
//! nothing in that time.

use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::model::Link;

use crate::kernel::Kernel;

const TIME_TO_RETURN: Duration = Duration::from_secs(3);

impl Kernel {
    /// Calls `ask` once the link has its carrier, and again if the carrier went away meanwhile.
    pub fn ask_with_carrier(&self, link: &Link, ask: impl Fn() -> bool) -> bool {
        let before = self.await_carrier(link);
        if ask() {
            return true;
        }
        let has_lost_carrier = before.is_some() && self.await_carrier(link) != before;
        has_lost_carrier && ask()
    }

    /// Gives the link's count of carrier changes, or `None` if it stays without a carrier.
    pub fn await_carrier(&self, link: &Link) -> Option<u32> {
        let settled = Deadline::after(TIME_TO_RETURN).wait_for(|| {
            match self.link_without_driver(link.id.index) {
                Ok(now) if now.has_carrier => Some(Some(now.carrier_changes)),
                Ok(now) if now.is_up() => None,
                _ => Some(None),
            }
        });
        settled.ok().flatten()
    }
}
