//! The time of a line, from whichever stamp it has: the journal's, or else the program's own.

use std::time::{Duration, UNIX_EPOCH};

const DAY: u64 = 24 * 60 * 60;
const YEAR: u64 = 365 * DAY;
const MONTHS: &str = "JanFebMarAprMayJunJulAugSepOctNovDec";
const DAYS_BEFORE_MONTH: [u64; 12] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Time {
    clock: Clock,
    seconds: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Clock {
    Epoch,
    /// The stamps of syslog and klog have no year.
    InYear,
    Uptime,
}

impl Time {
    pub fn epoch(seconds: u64) -> Self {
        Self {
            clock: Clock::Epoch,
            seconds,
        }
    }

    /// `None` if the two cannot be compared, or `earlier` is later.
    pub fn since(self, earlier: Self) -> Option<Duration> {
        let seconds = if self.clock == earlier.clock && self.clock != Clock::InYear {
            self.seconds.checked_sub(earlier.seconds)
        } else {
            // With no year, January is taken to follow December.
            let gap = (self.within_year()? + YEAR - earlier.within_year()?) % YEAR;
            if gap < YEAR / 2 { Some(gap) } else { None }
        };
        seconds.map(Duration::from_secs)
    }

    pub fn plus(self, span: Duration) -> Self {
        Self {
            seconds: self.seconds.saturating_add(span.as_secs()),
            ..self
        }
    }

    /// False also where that cannot be told.
    pub fn is_after(self, other: Self) -> bool {
        self.since(other).is_some_and(|gap| !gap.is_zero())
    }

    fn within_year(self) -> Option<u64> {
        match self.clock {
            Clock::InYear => Some(self.seconds % YEAR),
            // From 1968 on, every fourth year is a leap year until 2100.
            Clock::Epoch => {
                let day = (self.seconds / DAY + 2 * 365 + 1) % (4 * 365 + 1);
                let day = if day > DAYS_BEFORE_MONTH[2] {
                    day - 1
                } else {
                    day
                };
                Some(day % 365 * DAY + self.seconds % DAY)
            }
            Clock::Uptime => None,
        }
    }

    /// The stamp that journalctl, syslog or the kernel put at the start of `line`, and what follows it.
    pub fn take(line: &str) -> Option<(Self, &str)> {
        match line.as_bytes() {
            [b'[', ..] => {
                let (stamp, rest) = line[1..].split_once("] ")?;
                Some((Self::in_brackets(stamp)?, rest))
            }
            [_, _, _, _, b'-', ..] => Self::take_iso(line),
            [b'0'..=b'9', ..] => {
                let (seconds, rest) = line
                    .split_once('.')
                    .filter(|(seconds, _)| seconds.len() == 10)?;
                Some((Self::epoch(seconds.parse().ok()?), rest.split_once(' ')?.1))
            }
            // `short-full` has a weekday before the date, and a zone after the time.
            [_, _, _, b' ', _, _, _, _, b'-', ..] => {
                let (time, rest) = Self::take_iso(&line[4..])?;
                Some((time, rest.split_once(' ')?.1))
            }
            _ => Self::take_syslog(line),
        }
    }

    /// The stamp that a program put in its own message: klog, containerd, the AWS SDK, zap or cloud-init.
    pub fn in_message(message: &str) -> Option<Self> {
        if let [b'I' | b'W' | b'E' | b'F', b'0' | b'1', _, _, _, b' ', ..] = message.as_bytes() {
            let month = message.get(1..3)?.parse::<usize>().ok()?.checked_sub(1)?;
            Self::in_year(month, message.get(3..5)?, message.get(6..)?)
        } else if let Some(rest) = message.strip_prefix("time=\"") {
            Self::iso(rest)
        } else if let Some(rest) = message.strip_prefix("SDK ") {
            Self::iso(&rest.replacen('/', "-", 2))
        } else if message.starts_with("{\"") {
            let (_, stamp) = message.split_once("\"ts\":")?;
            match stamp.strip_prefix('"') {
                Some(text) => Self::iso(text),
                None => stamp.get(..10)?.parse().ok().map(Self::epoch),
            }
        } else {
            Some(
                Self::take_rfc_1123(
                    message
                        .strip_prefix("Cloud-init v. ")?
                        .split_once(" at ")?
                        .1,
                )?
                .0,
            )
        }
    }

    /// Drops the zone: nodes keep UTC, and only differences matter.
    pub fn iso(text: &str) -> Option<Self> {
        let time = humantime::parse_rfc3339_weak(text.get(.."2026-03-03T09:00:05".len())?).ok()?;
        Some(Self::epoch(time.duration_since(UNIX_EPOCH).ok()?.as_secs()))
    }

    /// `Tue, 09 Jun 2026 09:00:05 +0200`, which kubectl prints in its user's zone.
    pub fn take_rfc_1123(text: &str) -> Option<(Self, &str)> {
        let (stamp, rest) = text.split_at_checked("Tue, 09 Jun 2026 09:00:05 +0200".len())?;
        let [_, day, month, year, time, zone] = stamp.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let local = Self::iso(&format!(
            "{year}-{:02}-{day}T{time}",
            month_index(month)? + 1
        ))?;
        let zone = zone.parse::<i16>().ok().map(i64::from)?;
        Some((
            Self::epoch(
                local
                    .seconds
                    .checked_add_signed(-60 * (zone / 100 * 60 + zone % 100))?,
            ),
            rest,
        ))
    }

    fn in_brackets(stamp: &str) -> Option<Self> {
        if let Some((uptime, _)) = stamp.trim_start().split_once('.')
            && let Ok(seconds) = uptime.parse()
        {
            return Some(Self {
                clock: Clock::Uptime,
                seconds,
            });
        }
        // `dmesg --ctime` has a weekday, syslog's stamp, and a year.
        Some(Self::take_syslog(stamp.get(4..)?)?.0)
    }

    fn take_iso(line: &str) -> Option<(Self, &str)> {
        Some((
            Self::iso(line)?,
            line["2026-03-03T09:00:05".len()..].split_once(' ')?.1,
        ))
    }

    fn take_syslog(line: &str) -> Option<(Self, &str)> {
        let (stamp, rest) = line.split_at_checked("Mar 03 09:00:05".len())?;
        let time = Self::in_year(
            month_index(stamp.get(..3)?)?,
            stamp.get(4..6)?,
            stamp.get(7..)?,
        )?;
        Some((time, rest.split_once(' ')?.1))
    }

    /// `time` starts as `09:00:05` does.
    fn in_year(month: usize, day: &str, time: &str) -> Option<Self> {
        let [hour, minute, second] =
            [0..2, 3..5, 6..8].map(|digits| time.get(digits)?.parse::<u64>().ok());
        let days =
            DAYS_BEFORE_MONTH.get(month)? + day.trim_start().parse::<u64>().ok()?.checked_sub(1)?;
        Some(Self {
            clock: Clock::InYear,
            seconds: ((days * 24 + hour?) * 60 + minute?) * 60 + second?,
        })
    }
}

fn month_index(name: &str) -> Option<usize> {
    MONTHS
        .as_bytes()
        .chunks(3)
        .position(|month| month == name.as_bytes())
}

/// `None` if either time is not known, or [`Time::since`] cannot tell.
pub fn elapsed(from: Option<Time>, to: Option<Time>) -> Option<Duration> {
    to?.since(from?)
}
