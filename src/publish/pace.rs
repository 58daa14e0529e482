//! When the publisher may next ask the API server. A whole fleet runs this, so it errs toward silence.

use std::time::Duration;

use prejoin_core::deadline::back_off;

/// This many changes in a row go out at once. After that, each waits its turn.
const BURST: u32 = 12;
const TURN: Duration = Duration::from_secs(60);
const FIRST_RETRY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setback {
    /// It is likely to pass by itself.
    Unavailable,
    /// Someone has to change something.
    Refused,
}

/// Times count from any fixed moment.
#[derive(Debug, Default)]
pub struct Pace {
    /// When the changes so far would all have had their turns.
    turns_end: Duration,
    has_change: bool,
    failures: u32,
    retry_at: Option<Duration>,
}

impl Pace {
    pub fn changed(&mut self) {
        self.has_change = true;
    }

    /// Whether to make an attempt now. If so, its end must be told. A change that `withdraws_ready` never waits its
    /// turn, and comes only after one that did.
    pub fn begin(&mut self, now: Duration, withdraws_ready: bool) -> bool {
        let is_change_due = self.has_change && (withdraws_ready || self.has_a_turn(now));
        if is_change_due {
            self.turns_end = self.turns_end.max(now) + TURN;
        }
        let is_due = is_change_due || self.retry_at.is_some_and(|due| due <= now);
        if is_due {
            self.has_change = false;
            self.retry_at = None;
        }
        is_due
    }

    pub fn succeeded(&mut self) {
        self.failures = 0;
    }

    /// `chance` is from 0 to 1. It takes up to half off the wait, so that nodes which failed together drift apart.
    pub fn failed(&mut self, setback: Setback, now: Duration, chance: f64) {
        let longest = Duration::from_secs(if setback == Setback::Refused { 600 } else { 60 });
        let wait = back_off(FIRST_RETRY, self.failures, longest);
        self.failures = self.failures.saturating_add(1);
        self.retry_at = Some(now + wait.mul_f64(1.0 - chance / 2.0));
    }

    fn has_a_turn(&self, now: Duration) -> bool {
        self.turns_end <= now + TURN * (BURST - 1)
    }
}
