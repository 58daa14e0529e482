//! When work must stop: at a time, or sooner if someone asks.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::finding::Explain;

static STOP_ASKED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

const TIME_TO_PRINT: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    at: Instant,
    allowed: Duration,
    interruptible: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stopped {
    #[error("the time allowed, {}, ran out", humantime::format_duration(*.0))]
    TimedOut(Duration),
    #[error("prejoin was told to stop")]
    Interrupted,
}

/// Turns SIGINT and SIGTERM into a request that deadlines report between steps, and disarms SIGHUP.
/// Handlers, unlike `SIG_IGN` or a mask, are not inherited by child processes.
pub fn stop_only_between_steps() -> io::Result<()> {
    signal_hook::flag::register(SIGINT, Arc::clone(&STOP_ASKED))?;
    signal_hook::flag::register(SIGTERM, Arc::clone(&STOP_ASKED))?;
    signal_hook::flag::register(SIGHUP, Arc::default())?;
    Ok(())
}

/// For work that has nothing to finish: SIGINT and SIGTERM end the process at once, with success.
pub fn exit_when_told_to_stop() -> io::Result<()> {
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(
            signal,
            0,
            Arc::new(AtomicBool::new(true)),
        )?;
    }
    Ok(())
}

/// For work that nobody wants once the terminal has gone.
pub fn stop_at_hangup_too() -> io::Result<()> {
    signal_hook::flag::register(SIGHUP, Arc::clone(&STOP_ASKED)).map(drop)
}

/// For work that is done, while its result is printed. An output that no one reads must not outlast a request to stop.
pub fn exit_soon_after_a_stop(code: i32) {
    let watch = move || {
        while !STOP_ASKED.load(Ordering::Relaxed) {
            std::thread::sleep(TIME_TO_PRINT / 10);
        }
        std::thread::sleep(TIME_TO_PRINT);
        std::process::exit(code)
    };
    // Without the thread, the process still ends when its output is read or closed.
    let _ = std::thread::Builder::new().spawn(watch);
}

/// The wait before a retry: `first`, doubled so many times, and at most `longest`.
pub fn back_off(first: Duration, doublings: u32, longest: Duration) -> Duration {
    first
        .saturating_mul(2_u32.saturating_pow(doublings))
        .min(longest)
}

impl Deadline {
    pub fn after(allowed: Duration) -> Self {
        Self {
            at: Instant::now() + allowed,
            allowed,
            interruptible: true,
        }
    }

    /// For cleaning up, which a signal must not cut short.
    pub fn uninterruptible(self) -> Self {
        Self {
            interruptible: false,
            ..self
        }
    }

    /// This deadline, or `allowed` from now if that is sooner.
    pub fn within(self, allowed: Duration) -> Self {
        let sooner = Self {
            interruptible: self.interruptible,
            ..Self::after(allowed)
        };
        if sooner.at < self.at { sooner } else { self }
    }

    pub fn left(self) -> Duration {
        self.at.saturating_duration_since(Instant::now())
    }

    pub fn check(self) -> Result<(), Stopped> {
        if self.interruptible && STOP_ASKED.load(Ordering::Relaxed) {
            Err(Stopped::Interrupted)
        } else if self.left().is_zero() {
            Err(Stopped::TimedOut(self.allowed))
        } else {
            Ok(())
        }
    }

    /// Polls until `ready` gives a value. It is asked at least once.
    pub fn wait_for<T>(self, mut ready: impl FnMut() -> Option<T>) -> Result<T, Stopped> {
        loop {
            if let Some(value) = ready() {
                return Ok(value);
            }
            self.check()?;
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    pub fn wait_until(self, mut holds: impl FnMut() -> bool) -> Result<(), Stopped> {
        self.wait_for(|| if holds() { Some(()) } else { None })
    }

    pub fn sleep(self, duration: Duration) -> Result<(), Stopped> {
        let end = Instant::now() + duration;
        self.wait_until(|| Instant::now() >= end)
    }
}

impl Explain for Stopped {
    fn fix(&self) -> String {
        match self {
            Self::TimedOut(_) => {
                "raise the config's `timeout`, and look in `dmesg` for a driver that is stuck"
            }
            Self::Interrupted => "run prejoin again",
        }
        .to_owned()
    }
}
