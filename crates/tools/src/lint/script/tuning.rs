//! Turns a script's `ip` and `ethtool` commands into the prejoin config that does the same, and keeps it so.

use std::collections::BTreeMap;

use super::command::ShellCommand;
use crate::lint::findings::Findings;
use crate::lint::rules::ONE_SHOT_TUNING;
use prejoin_core::config::Config;
use prejoin_core::finding::list;
use prejoin_core::text::redact::is_name;
use prejoin_core::text::{SourceText, starts_with_any};

/// ethtool's options, and the key of a rule that takes the same names.
const ETHTOOL: [(&[&str], &str); 4] = [
    (&["-L", "--set-channels"], "queues"),
    (&["-G", "--set-ring"], "rings"),
    (&["-C", "--coalesce"], "coalesce"),
    (&["-K", "--features", "--offload"], "offloads"),
];

/// One command's change to an interface. A value is `None` where only the running script knows it.
struct Tuning<'a> {
    /// The key of a rule that the settings go under, if they do not stand in the rule itself.
    group: Option<&'static str>,
    settings: Vec<(&'a str, Option<&'a str>)>,
}

/// One finding for the script, with one config for all of its commands.
pub fn check(script: &SourceText, commands: &[ShellCommand], findings: &mut Findings) {
    let changes: Vec<_> = commands
        .iter()
        .filter_map(|command| Some((command, Tuning::of(command)?)))
        .collect();
    let Some((first, _)) = changes.first() else {
        return;
    };

    let mut groups: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    for (_, Tuning { group, settings }) in &changes {
        groups
            .entry(*group)
            .or_default()
            .extend(settings.iter().copied());
    }
    let mut keys = Vec::new();
    let mut entries = Vec::new();
    let mut left_out = Vec::new();
    for (group, settings) in groups {
        let mut written = Vec::new();
        for (name, value) in settings {
            keys.push(group.unwrap_or(name));
            let setting = value.map(|value| format!("{name}: {value}"));
            match setting.filter(|setting| Config::parse(&config(&entry(group, setting))).is_ok()) {
                Some(setting) => written.push(setting),
                None => left_out.push(name),
            }
        }
        if !written.is_empty() {
            entries.push(entry(group, &written.join(", ")));
        }
    }
    keys.dedup();
    let rest = if left_out.is_empty() {
        String::new()
    } else {
        format!("; not carried over: {}", list(left_out))
    };
    let fix = format!(
        "use the prejoin config `{}`{rest}",
        config(&entries.join(", "))
    );
    let message = format!(
        "the script tunes an interface with one-shot commands ({})",
        list(keys)
    );
    findings.add(
        &ONE_SHOT_TUNING,
        script.at_offset(first.offset).showing(first.program()),
        message,
        fix,
    );
}

fn entry(group: Option<&str>, settings: &str) -> String {
    group.map_or_else(
        || settings.to_owned(),
        |group| format!("{group}: {{{settings}}}"),
    )
}

fn config(entries: &str) -> String {
    let comma = if entries.is_empty() { "" } else { ", " };
    format!("interfaces: [{{match: {{driver: ena}}{comma}{entries}}}]")
}

impl<'a> Tuning<'a> {
    fn of(command: &'a ShellCommand) -> Option<Self> {
        let operands: Vec<_> = command.operands().filter(|word| *word != "dev").collect();
        let (link, group, words) = match (command.program(), &operands[..]) {
            ("ip", [object, "set" | "s", link, words @ ..]) if "link".starts_with(object) => {
                (link, None, words)
            }
            ("ifconfig", [link, words @ ..]) => (link, None, words),
            ("ethtool", [link, words @ ..]) => {
                let (_, group) = ETHTOOL
                    .iter()
                    .find(|(options, _)| options.iter().any(|option| command.has(option)))?;
                (link, Some(*group), words)
            }
            _ => return None,
        };
        let settings: Vec<_> = match group {
            Some(_) => words
                .chunks_exact(2)
                .filter(|pair| is_name(pair[0]))
                .map(|pair| (pair[0], value(pair[1])))
                .collect(),
            None => words
                .windows(2)
                .filter_map(|pair| Some((link_key(pair[0])?, value(pair[1]))))
                .collect(),
        };
        if starts_with_any(link, &["en", "eth", "$"]) && !settings.is_empty() {
            Some(Self { group, settings })
        } else {
            None
        }
    }
}

fn link_key(word: &str) -> Option<&'static str> {
    match word {
        "mtu" => Some("mtu"),
        "txqueuelen" | "txqlen" | "qlen" => Some("txQueueLength"),
        _ => None,
    }
}

fn value(word: &str) -> Option<&str> {
    match word {
        "on" => Some("true"),
        "off" => Some("false"),
        _ if word.parse::<u32>().is_ok() => Some(word),
        _ if word.replace(' ', "").contains("/2)") => Some("half"),
        _ => None,
    }
}
