//! kubelet's command line: nodeadm joins the entries with spaces, systemd splits them again, and pflag parses the
//! words.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::LazyLock;

use super::Layer;
use super::syntax::{self, DURATION_FIX};
use crate::lint::findings::Findings;
use crate::lint::node_config::placeholder;
use crate::lint::rules::KUBELET_FLAG;
use crate::table;
use prejoin_core::finding::nearest;
use prejoin_core::text::Site;
use prejoin_core::text::redact::{name, quoted};

/// A flag that only a later release has dropped still works on many nodes, and so gets a warning.
const OLDEST_RELEASE: u8 = 31;
/// From the changelog of 1.35, of which conda-forge has no binary.
const DROPPED_LATER: &str = "--pod-infra-container-image string 35";

static KNOWN: LazyLock<BTreeMap<&str, Known>> = LazyLock::new(|| {
    let lines = include_str!("flags.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .chain([DROPPED_LATER]);
    lines.filter_map(Known::parse).collect()
});

#[derive(Clone, Copy)]
struct Known {
    /// The type, as kubelet's `--help` names it.
    kind: &'static str,
    dropped_in: Option<u8>,
}

/// A flag that kubelet has, with a value of its type.
pub struct Flag<'a> {
    pub name: &'static str,
    pub value: String,
    entry: Site<'a>,
}

#[derive(Default)]
pub struct CommandLine<'a> {
    pub flags: Vec<Flag<'a>>,
    /// Whether an entry is left out, because it has a placeholder.
    pub is_partial: bool,
}

struct Word<'a> {
    text: String,
    entry: Site<'a>,
}

impl Known {
    fn parse(line: &'static str) -> Option<(&'static str, Self)> {
        let mut words = line.split(' ');
        Some((
            words.next()?,
            Self {
                kind: words.next()?,
                dropped_in: words.next().and_then(|n| n.parse().ok()),
            },
        ))
    }
}

impl Word<'_> {
    fn is_operand(&self) -> bool {
        !self.text.starts_with('-')
    }
}

impl<'a> Flag<'a> {
    pub fn site(&self) -> Site<'a> {
        self.entry.showing(self.name)
    }

    /// The keys and values of a flag that takes a map.
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = self.value.split(',').filter(|pair| !pair.is_empty());
        let pairs = pairs.map(|pair| pair.split_once(separator(self.name)).unwrap_or((pair, "")));
        pairs.map(|(key, value)| (key.trim(), value.trim()))
    }
}

impl<'a> CommandLine<'a> {
    pub fn parse(layers: &[Layer<'a>], findings: &mut Findings) -> Self {
        let mut line = Self::default();
        let mut words = line.split(layers, findings).into_iter().peekable();
        while let Some(Word { text, entry }) = words.next() {
            let Some((given, attached)) = split_flag(&text) else {
                if text != "--" || words.peek().is_some() {
                    let fix = "start each flag with `--`, and put no space inside its value";
                    findings.add(
                        &KUBELET_FLAG,
                        entry,
                        "`spec.kubelet.flags` has a word that is not a flag",
                        fix,
                    );
                }
                continue;
            };

            let Some((name, kind)) = look_up(given, entry, findings) else {
                words.next_if(|word| attached.is_none() && word.is_operand());
                continue;
            };
            let value = match attached {
                Some(value) => Ok(value.to_owned()),
                None if kind != "bool" => words
                    .next()
                    .map(|word| word.text)
                    .ok_or(("has no value", "VALUE")),
                None => match words.next_if(Word::is_operand) {
                    Some(word) if word.text == "false" => {
                        Err(("takes no separate word as its value", "false"))
                    }
                    Some(_) => Err(("takes no separate word as its value", "true")),
                    None => Ok("true".to_owned()),
                },
            };
            let (message, fix) = match value.map(|value| (refusal(name, kind, &value), value)) {
                Ok((None, value)) => {
                    line.flags.push(Flag { name, value, entry });
                    continue;
                }
                Ok((Some(fix), _)) => (
                    format!("kubelet refuses the value of `{name}`"),
                    fix.to_owned(),
                ),
                Err((problem, value)) => (
                    format!("`{name}` {problem}"),
                    format!("write `{name}={value}`"),
                ),
            };
            findings.add(&KUBELET_FLAG, entry.showing(name), message, fix);
        }
        line
    }

    /// As systemd reads an environment file, and then splits `$NODEADM_KUBELET_ARGS`.
    fn split(&mut self, layers: &[Layer<'a>], findings: &mut Findings) -> Vec<Word<'a>> {
        let entries = layers
            .iter()
            .flat_map(|layer| layer.flags.iter().map(|entry| (layer.source, entry)));
        let mut entries = entries
            .filter_map(|(source, entry)| Some((source.at(entry.mark), entry.text()?)))
            .peekable();
        let mut words = Vec::new();
        let mut word = None;
        let mut quote = None;
        while let Some((entry, text)) = entries.next() {
            if placeholder::check(entry, text, "spec.kubelet.flags", findings) {
                // It may be the value of the flag before it.
                words.pop_if(|word: &mut Word<'_>| {
                    word.text.starts_with('-') && !word.text.contains('=')
                });
                self.is_partial = true;
                continue;
            }
            let text = text.replace("\\\n", "");
            if text
                .split_once('\n')
                .is_some_and(|(_, rest)| !rest.trim().is_empty() || entries.peek().is_some())
            {
                let fix = "give each flag an entry of its own, on one line and without `|` or `>`";
                let added = findings.add(
                    &KUBELET_FLAG,
                    entry,
                    "this entry of `spec.kubelet.flags` has a line break",
                    fix,
                );
                added.into_warning("kubelet gets none of the flags after the break");
            }
            for c in text.chars().chain([' ']) {
                if quote.is_none() && c.is_ascii_whitespace() {
                    words.extend(word.take());
                    continue;
                }
                let word = word.get_or_insert_with(|| Word {
                    text: String::new(),
                    entry,
                });
                match quote {
                    None if c == '"' || c == '\'' => quote = Some(c),
                    Some(open) if open == c => quote = None,
                    _ => word.text.push(c),
                }
            }
        }
        words.extend(word.map(|word| Word {
            text: word.text.trim_end().to_owned(),
            ..word
        }));
        words
    }
}

/// The flag with its dashes, and the value in the same word. `-v` is the only short flag that takes one.
fn split_flag(word: &str) -> Option<(&str, Option<&str>)> {
    match word.strip_prefix("-v") {
        Some("") => Some(("--v", None)),
        Some(level) if !level.starts_with(char::is_alphabetic) => {
            Some(("--v", level.strip_prefix('=').or(Some(level))))
        }
        _ if !word.starts_with('-') || word == "-" || word == "--" => None,
        _ => Some(
            word.split_once('=')
                .map_or((word, None), |(flag, value)| (flag, Some(value))),
        ),
    }
}

/// The flag's name and type. `None`, after a finding, if no kubelet starts with it.
fn look_up(
    given: &str,
    entry: Site<'_>,
    findings: &mut Findings,
) -> Option<(&'static str, &'static str)> {
    let site = entry.showing(name(given));
    let spelled = format!("--{}", given.trim_start_matches('-').replace('_', "-"));
    let known = KNOWN
        .get_key_value(spelled.as_str())
        .filter(|_| given.len() == spelled.len());
    let foreign = table::rows(include_str!("foreign-flags.txt"))
        .find(|[flag, _]| *flag == spelled)
        .map(|[_, fix]| fix);
    match known {
        Some((&("--help" | "--version"), _)) => {
            findings.add(
                &KUBELET_FLAG,
                site,
                format!("with `{spelled}`, kubelet only prints a text"),
                "remove it",
            );
        }
        Some((
            name,
            Known {
                kind,
                dropped_in: None,
            },
        )) => return Some((name, kind)),
        Some((
            name,
            Known {
                kind,
                dropped_in: Some(release),
            },
        )) => {
            let message = format!("kubelet 1.{release} and later have no flag `{name}`");
            let added = findings.add(&KUBELET_FLAG, site, message, foreign.unwrap_or("remove it"));
            if *release > OLDEST_RELEASE {
                added.into_warning("on those releases kubelet exits, and the node does not join");
                return Some((name, kind));
            }
        }
        None if findings.is_full(&KUBELET_FLAG) => {}
        None => {
            let current = KNOWN
                .iter()
                .filter(|(_, known)| known.dropped_in.is_none())
                .map(|(name, _)| *name);
            let meant = nearest(&spelled, current).map(|meant| format!("write `{meant}`"));
            let fix = foreign.or(meant.as_deref()).unwrap_or("remove it");
            findings.add(
                &KUBELET_FLAG,
                site,
                format!("kubelet has no flag {}", quoted(given)),
                fix,
            );
        }
    }
    None
}

/// The fix, if pflag refuses `value`. It does so even where a later flag replaces this one.
fn refusal(name: &str, kind: &str, value: &str) -> Option<&'static str> {
    let mut pairs = value
        .split(',')
        .filter(|pair| !pair.is_empty())
        .map(|pair| pair.split_once(separator(name)));
    let (is_valid, fix) = match kind {
        "bool" => (syntax::boolean(value).is_some(), "give it true or false"),
        "int32" => (
            syntax::integer(value).is_some_and(|n| i32::try_from(n).is_ok()),
            "give it a whole number",
        ),
        "int64" => (syntax::integer(value).is_some(), "give it a whole number"),
        "level" => (
            !value.starts_with(['+', '-']) && value.parse::<i32>().is_ok(),
            "give it a whole number from 0",
        ),
        "duration" => (syntax::seconds(value).is_some(), DURATION_FIX),
        "ip" => (
            value.is_empty() || value.parse::<IpAddr>().is_ok(),
            "give it an IP address",
        ),
        "mapStringBool" => (
            pairs.all(|pair| pair.is_some_and(|(_, on)| syntax::boolean(on.trim()).is_some())),
            "write `NAME=true` or `NAME=false`, with commas between several",
        ),
        "mapStringString" if separator(name) == '<' => (
            pairs.all(|pair| pair.is_some()),
            "write thresholds such as `memory.available<100Mi`, with commas between",
        ),
        "mapStringString" if name != "--node-labels" => (
            pairs.all(|pair| pair.is_some()),
            "write `KEY=VALUE`, with commas between several",
        ),
        _ => return None,
    };
    if is_valid { None } else { Some(fix) }
}

fn separator(name: &str) -> char {
    if matches!(name, "--eviction-hard" | "--eviction-soft") {
        '<'
    } else {
        '='
    }
}
