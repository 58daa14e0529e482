//! The record by which the daemon tells the publisher what the Node is to show, and that it is still at work.

use std::time::Duration;

use prejoin_core::finding::Result;
use prejoin_core::model::{NodeReport, Publication};

use super::own_node::FOLLOWED;
use crate::state::{Record, State, ToPublish};
use crate::system::since_boot;

/// What the publisher makes of the record.
#[derive(Debug)]
pub enum HandedOver {
    Confirmed(Option<Publication>),
    /// The daemon may be starting along with the publisher.
    NotKnownYet,
    /// With what the Node is to show for that.
    Unconfirmed(Option<Publication>),
}

pub fn hand_over(state: &State, report: &NodeReport) -> Result<()> {
    // A Node that has said "ready" must not go on saying so once the config is gone.
    let publishes = report
        .publish
        .unwrap_or_else(|| is_followed() || last_publication(state).is_some());
    let publication = if publishes {
        Some(Publication::of(report))
    } else {
        None
    };
    state.replace(&ToPublish::confirmed_now(publication))
}

/// Says that what was last handed over still stands, and whether that could be said. After a missed turn it cannot,
/// since only a new report shows what has happened meanwhile.
pub fn confirm(state: &State) -> bool {
    match state.find::<ToPublish>() {
        Ok(Some(last)) if last.is_confirmed_within(2 * ToPublish::CONFIRMED_EVERY) => state
            .replace(&ToPublish::confirmed_now(last.publication))
            .is_ok(),
        _ => false,
    }
}

/// `started` is when the publisher did.
pub fn read_handed_over(state: &State, started: Duration) -> HandedOver {
    match state.find::<ToPublish>() {
        Ok(Some(last)) if last.is_confirmed_within(ToPublish::TRUSTED_FOR) => {
            HandedOver::Confirmed(last.publication)
        }
        Ok(Some(last)) if last.was_ever_confirmed() => not_watched(last),
        _ if since_boot() < started + ToPublish::TRUSTED_FOR => HandedOver::NotKnownYet,
        Ok(Some(last)) => not_watched(last),
        _ if is_followed() => HandedOver::Unconfirmed(Some(Publication::not_watched(None))),
        _ => HandedOver::Unconfirmed(None),
    }
}

fn not_watched(last: ToPublish) -> HandedOver {
    HandedOver::Unconfirmed(
        last.publication
            .map(|last| Publication::not_watched(Some(last))),
    )
}

/// The conditions of `prejoin-publish.path`.
pub fn has_anything_to_watch(state: &State) -> bool {
    state.has_mark(ToPublish::FILE) || is_followed()
}

pub fn is_followed() -> bool {
    State::lasting().has_mark(FOLLOWED)
}

fn last_publication(state: &State) -> Option<Publication> {
    state.find::<ToPublish>().ok()??.publication
}
