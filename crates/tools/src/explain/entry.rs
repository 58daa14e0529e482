//! One line of a log: when, who, and what. Knows journalctl's `short` formats, syslog, the console and bare text.

use super::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogEntry<'a> {
    pub time: Option<Time>,
    pub source: LogSource,
    /// With its indentation, which marks the continuation of a longer message.
    pub message: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogSource {
    Systemd,
    Kernel,
    Nodeadm,
    /// nodeadm's boot hook and its udev-net-manager, which the join does not require.
    NodeadmHelper,
    Kubelet,
    Containerd,
    Prejoin,
    /// The VPC CNI's daemon.
    Ipamd,
    /// It also relays what the user's scripts print, so it counts as `Script` too.
    CloudInit,
    /// Any other name: a script or a hook may log under its own.
    Script,
    /// It logs what people type, which may be any of the words that rules look for.
    Auditor,
    /// The line does not say.
    Unnamed,
}

impl<'a> LogEntry<'a> {
    pub fn parse(line: &'a str) -> Self {
        // A paste from a ticket or a chat may be indented or quoted.
        let line = unquoted(line);
        let stamped = Time::take(line.trim_start_matches([' ', '\t', '>']));
        let (time, rest) = stamped.map_or((None, line), |(time, rest)| (Some(time), rest));
        let mut named = take_source(rest);
        // A stamp may be followed by the host's name.
        if named.is_none()
            && time.is_some()
            && let Some((_, after_host)) = rest.split_once(' ')
        {
            named = take_source(after_host);
        }
        let (source, message) = named.unwrap_or((LogSource::of_bare_line(rest), rest));
        Self::new(
            time.or_else(|| Time::in_message(message.trim_start())),
            source,
            message,
        )
    }

    pub fn new(time: Option<Time>, mut source: LogSource, mut message: &'a str) -> Self {
        // On the console, and from nodeadm-run's drop-in, prejoin's words carry its name themselves.
        if source != LogSource::Auditor
            && let Some(rest) = message.strip_prefix("prejoin: ")
        {
            source = LogSource::Prejoin;
            message = rest;
        }
        Self {
            time,
            source,
            message,
        }
    }

    pub fn is_from(&self, sources: &[LogSource]) -> bool {
        // The words of these are too common to be known without the name.
        let needs_name = matches!(
            sources,
            [LogSource::Prejoin | LogSource::NodeadmHelper | LogSource::Ipamd]
        );
        match self.source {
            LogSource::Unnamed => !needs_name,
            LogSource::CloudInit if sources.contains(&LogSource::Script) => true,
            source => sources.contains(&source),
        }
    }
}

/// Keeps the line's own indentation.
fn unquoted(mut line: &str) -> &str {
    while let Some(rest) = line.strip_prefix('>') {
        line = rest.strip_prefix(' ').unwrap_or(rest);
    }
    line
}

/// `name[pid]: `, or `name: ` for a name that is known.
fn take_source(text: &str) -> Option<(LogSource, &str)> {
    let (tag, message) = text.split_once(' ').unwrap_or((text, ""));
    let tag = tag.strip_suffix(':')?;
    if let Some((name, pid)) = tag.strip_suffix(']').and_then(|tag| tag.split_once('[')) {
        pid.parse::<u32>().ok()?;
        return Some((LogSource::named(name), message));
    }
    match LogSource::named(tag) {
        LogSource::Script => None,
        source => Some((source, message)),
    }
}

impl LogSource {
    /// ipamd and nodeadm both log zap's JSON, but ipamd's time is a string, and nodeadm's a number.
    fn of_bare_line(line: &str) -> Self {
        if line.trim_start().starts_with(r#"{"level":"#) && line.contains(r#"Z","caller":"#) {
            Self::Ipamd
        } else {
            Self::Unnamed
        }
    }

    pub fn named(name: &str) -> Self {
        match name {
            "systemd" | "init" => Self::Systemd,
            // systemd's child, before it has executed the program.
            _ if name.starts_with('(') => Self::Systemd,
            "kernel" => Self::Kernel,
            "nodeadm" => Self::Nodeadm,
            // The kernel keeps 15 characters of a process's name.
            _ if name.starts_with("nodeadm-interna") => Self::NodeadmHelper,
            "kubelet" | "kubelet-eks.daemon" => Self::Kubelet,
            "containerd" => Self::Containerd,
            "prejoin" => Self::Prejoin,
            "cloud-init" => Self::CloudInit,
            "sudo" | "sshd" | "audit" | "amazon-ssm-agent" => Self::Auditor,
            _ => Self::Script,
        }
    }
}
