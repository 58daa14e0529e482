//! One line of a log: when, who, and what. Knows journalctl's `short` formats, syslog, the console and bare text.

use std::time::{Duration, UNIX_EPOCH};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub time: Option<Time>,
    pub speaker: Speaker,
    /// With its indentation, which marks the sequel of a longer message.
    pub message: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Time {
    clock: Clock,
    seconds: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Clock {
    Epoch,
    /// syslog's stamps have no year.
    InYear,
    Uptime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Speaker {
    Systemd,
    Kernel,
    Nodeadm,
    Kubelet,
    Containerd,
    Prejoin,
    /// cloud-init, and any other name: a script may log under its own.
    Script,
    /// It logs what people type, which may be any of the words that rules look for.
    Auditor,
    /// The line does not say.
    Unnamed,
}

impl<'a> Entry<'a> {
    pub fn parse(line: &'a str) -> Self {
        let (time, rest) = Time::take(line).map_or((None, line), |(time, rest)| (Some(time), rest));
        let after_host = || rest.split_once(' ').filter(|_| time.is_some()).and_then(|(_, rest)| take_speaker(rest));
        let (speaker, message) = take_speaker(rest).or_else(after_host).unwrap_or((Speaker::Unnamed, rest));
        Self::new(time, speaker, message)
    }

    pub fn new(time: Option<Time>, speaker: Speaker, message: &'a str) -> Self {
        // On the console, and from nodeadm-run's drop-in, prejoin's words carry its name themselves.
        match message.strip_prefix("prejoin: ") {
            Some(message) if speaker != Speaker::Auditor => Self { time, speaker: Speaker::Prejoin, message },
            _ => Self { time, speaker, message },
        }
    }

    pub fn is_from(&self, speakers: &[Speaker]) -> bool {
        speakers.contains(&self.speaker) || self.speaker == Speaker::Unnamed && speakers != [Speaker::Prejoin]
    }
}

/// `name[pid]: `, or `name: ` for a name that is known.
fn take_speaker(text: &str) -> Option<(Speaker, &str)> {
    let (tag, message) = text.split_once(' ').unwrap_or((text, ""));
    let tag = tag.strip_suffix(':')?;
    match tag.strip_suffix(']').and_then(|tag| tag.split_once('[')) {
        Some((name, pid)) => pid.parse::<u32>().ok().map(|_| (Speaker::named(name), message)),
        None => Some((Speaker::named(tag), message))
            .filter(|(speaker, _)| *speaker != Speaker::Script || tag == "cloud-init"),
    }
}

impl Speaker {
    pub fn named(name: &str) -> Self {
        match name {
            "systemd" | "init" => Self::Systemd,
            // systemd's child, before it has executed the program.
            _ if name.starts_with('(') => Self::Systemd,
            "kernel" => Self::Kernel,
            "nodeadm" | "nodeadm-internal" => Self::Nodeadm,
            "kubelet" | "kubelet-eks.daemon" => Self::Kubelet,
            "containerd" => Self::Containerd,
            "prejoin" => Self::Prejoin,
            "sudo" | "sshd" | "audit" | "amazon-ssm-agent" => Self::Auditor,
            _ => Self::Script,
        }
    }
}

impl Time {
    pub fn epoch(seconds: u64) -> Self {
        Self { clock: Clock::Epoch, seconds }
    }

    /// `None` if the two are on different clocks, or `earlier` is later.
    pub fn since(self, earlier: Self) -> Option<Duration> {
        self.seconds.checked_sub(earlier.seconds).filter(|_| self.clock == earlier.clock).map(Duration::from_secs)
    }

    /// The stamp at the start of `line`, and what follows it.
    fn take(line: &str) -> Option<(Self, &str)> {
        match line.as_bytes() {
            [b'[', ..] => {
                let (stamp, rest) = line[1..].split_once("] ")?;
                Some((
                    Self { clock: Clock::Uptime, seconds: stamp.trim_start().split_once('.')?.0.parse().ok()? },
                    rest,
                ))
            }
            [_, _, _, _, b'-', ..] => Self::take_iso(line),
            [b'0'..=b'9', ..] => {
                let (seconds, rest) = line.split_once('.').filter(|(seconds, _)| seconds.len() == 10)?;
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

    /// Drops the zone: nodes keep UTC, and only differences matter.
    fn take_iso(line: &str) -> Option<(Self, &str)> {
        let (stamp, rest) = line.split_at_checked("2026-03-03T09:00:05".len())?;
        let time = humantime::parse_rfc3339_weak(stamp).ok()?.duration_since(UNIX_EPOCH).ok()?;
        Some((Self::epoch(time.as_secs()), rest.split_once(' ')?.1))
    }

    fn take_syslog(line: &str) -> Option<(Self, &str)> {
        const DAYS_BEFORE: [(&str, u64); 12] = [
            ("Jan", 0),
            ("Feb", 31),
            ("Mar", 59),
            ("Apr", 90),
            ("May", 120),
            ("Jun", 151),
            ("Jul", 181),
            ("Aug", 212),
            ("Sep", 243),
            ("Oct", 273),
            ("Nov", 304),
            ("Dec", 334),
        ];
        let (stamp, rest) = line.split_at_checked("Mar 03 09:00:05".len())?;
        let (_, days) = DAYS_BEFORE.iter().find(|(month, _)| stamp.starts_with(month))?;
        let field = |start: usize| stamp.get(start..start + 2)?.trim_start().parse::<u64>().ok();
        let seconds = (((days + field(4)?) * 24 + field(7)?) * 60 + field(10)?) * 60 + field(13)?;
        Some((Self { clock: Clock::InYear, seconds }, rest.split_once(' ')?.1))
    }
}
