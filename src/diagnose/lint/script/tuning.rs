//! Turns a script's `ip` and `ethtool` commands into the prejoin config that does the same, and keeps it so.

use std::collections::BTreeMap;

use super::shell::Command;
use crate::diagnose::lint::findings::Findings;
use crate::diagnose::lint::passage::Passage;
use crate::diagnose::lint::rules::ONE_SHOT_TUNING;
use crate::diagnose::redact::is_name;
use crate::finding::list;

/// ethtool's options, and the key of a rule that takes the same names.
const ETHTOOL: [(&[&str], &str); 4] = [
    (&["-L", "--set-channels"], "queues"),
    (&["-G", "--set-ring"], "rings"),
    (&["-C", "--coalesce"], "coalesce"),
    (&["-K", "--features", "--offload"], "offloads"),
];

/// One command's change to a card. A value is `None` where only the running script knows it.
struct Change<'a> {
    /// The key of a rule that the settings go under, if they do not stand in the rule itself.
    group: Option<&'static str>,
    settings: Vec<(&'a str, Option<&'a str>)>,
}

/// One finding for the script, with one config for all of its commands.
pub fn check(script: &Passage, commands: &[Command], findings: &mut Findings<'_>) {
    let changes: Vec<_> = commands.iter().filter_map(|command| Some((command, Change::of(command)?))).collect();
    let Some((first, _)) = changes.first() else { return };

    let mut groups: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    for (_, Change { group, settings }) in &changes {
        groups.entry(*group).or_default().extend(settings.iter().copied());
    }
    let mut rule = vec!["match: {driver: ena}".to_owned()];
    let (mut keys, mut unknown) = (Vec::new(), Vec::new());
    for (group, settings) in groups {
        let known: Vec<_> =
            settings.iter().filter_map(|(name, value)| Some(format!("{name}: {}", (*value)?))).collect();
        unknown.extend(settings.iter().filter(|(_, value)| value.is_none()).map(|(name, _)| group.unwrap_or(name)));
        if let Some(group) = group {
            keys.push(group);
            rule.extend((!known.is_empty()).then(|| format!("{group}: {{{}}}", known.join(", "))));
        } else {
            keys.extend(settings.keys());
            rule.extend(known);
        }
    }
    unknown.dedup();
    let rest = if unknown.is_empty() {
        String::new()
    } else {
        format!(", and add what the script works out ({})", list(unknown))
    };
    let fix = format!("use the prejoin config `interfaces: [{{{}}}]`{rest}", rule.join(", "));
    let message = format!("the script tunes a card with one-shot commands ({})", list(keys));
    findings.add(&ONE_SHOT_TUNING, script.at_offset(first.offset).showing(first.program()), message, fix);
}

impl<'a> Change<'a> {
    fn of(command: &'a Command) -> Option<Self> {
        let operands: Vec<_> = command.operands().filter(|word| *word != "dev").collect();
        let (link, group, words) = match (command.program(), &operands[..]) {
            ("ip", [object, "set" | "s", link, words @ ..]) if "link".starts_with(object) => (link, None, words),
            ("ifconfig", [link, words @ ..]) => (link, None, words),
            ("ethtool", [link, words @ ..]) => {
                let (_, group) =
                    ETHTOOL.iter().find(|(options, _)| options.iter().any(|option| command.has(option)))?;
                (link, Some(*group), words)
            }
            _ => return None,
        };
        let settings: Vec<_> = match group {
            Some(_) => {
                words.chunks_exact(2).filter(|pair| is_name(pair[0])).map(|pair| (pair[0], value(pair[1]))).collect()
            }
            None => words.windows(2).filter_map(|pair| Some((link_key(pair[0])?, value(pair[1])))).collect(),
        };
        let may_be_card = link.starts_with("en") || link.starts_with("eth") || link.starts_with('$');
        (may_be_card && !settings.is_empty()).then_some(Self { group, settings })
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
