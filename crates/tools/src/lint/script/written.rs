//! Each NodeConfig that a script writes, from a here-document or with cloud-config's `write_files`.

use std::collections::{BTreeMap, BTreeSet};

use super::Script;
use super::command::{ShellCommand, is_nodeadm_init, sources};
use super::invocation::Invocation;
use super::paths::{self, Step};
use crate::lint::findings::Recorded;
use crate::lint::unknown::{self, STAND_IN};
use prejoin_core::text::SourceText;

const DROP_IN_DIRECTORY: &str = "/etc/eks/nodeadm.d";
/// Each file costs a pass over all the commands.
const MOST_FILES: usize = 16;

#[derive(Debug)]
pub struct Written {
    pub source: SourceText,
    /// The file's lines that the shell fills in, by their number.
    unknown_lines: BTreeMap<usize, String>,
    /// Whether the shell may add whole lines, and so any key.
    may_grow: bool,
    /// Whether some nodes may not write it.
    pub is_guarded: bool,
}

#[derive(Debug, Default)]
pub struct NodeConfigFiles {
    /// In the order in which nodeadm-run merges them over the user data.
    pub drop_ins: Vec<Written>,
    /// Whether there may be more of them, or more in them, than can be told.
    pub has_unknown_drop_in: bool,
    /// Those that a script gives to `nodeadm init`.
    pub given: Vec<Written>,
    /// Whether `given` is all that this call reads, with every key in sight.
    pub is_given_whole: bool,
}

type ByPath<'a> = BTreeMap<&'a String, Option<Written>>;
type Parsed<'a> = [(&'a Script, Vec<ShellCommand>)];

impl NodeConfigFiles {
    pub fn in_scripts(parsed: &Parsed<'_>) -> Self {
        let steps: Vec<_> = parsed
            .iter()
            .flat_map(|(script, commands)| paths::steps(script, commands))
            .collect();

        let call = steps
            .iter()
            .find(|step| is_nodeadm_init(step.command) && sources(step.command).next().is_some());
        let mut files = Self {
            is_given_whole: call.is_some(),
            ..Self::default()
        };
        let mut drop_ins = read(DROP_IN_DIRECTORY, &steps);

        let urls = call
            .into_iter()
            .flat_map(|call| sources(call.command).map(move |source| (call, source)));
        for (call, source) in urls.take(MOST_FILES) {
            let found = source
                .strip_prefix("file://")
                .map(|path| read(&call.resolve(path), &steps))
                .unwrap_or_default();
            drop_ins.retain(|path, _| !found.contains_key(path));
            files.is_given_whole &= !found.is_empty() && are_whole(&found);
            files.given.extend(found.into_values().flatten());
        }
        // As by `cp` or `curl -o`.
        let may_add_one = steps
            .iter()
            .flat_map(Step::handled)
            .any(|word| word.contains(DROP_IN_DIRECTORY));
        files.has_unknown_drop_in = !are_whole(&drop_ins) || may_add_one;
        Self {
            drop_ins: drop_ins.into_values().flatten().collect(),
            ..files
        }
    }

    /// The number of the drop-in that `text` is, if some nodes may not write it.
    pub fn guard_of(&self, text: &SourceText) -> Option<usize> {
        self.drop_ins
            .iter()
            .position(|file| file.is_guarded && std::ptr::eq(&raw const file.source, text))
    }
}

/// What nodeadm finds at `source`.
fn read<'a>(source: &str, steps: &'a [Step<'_>]) -> ByPath<'a> {
    let paths: BTreeSet<_> = steps
        .iter()
        .flat_map(|step| &step.targets)
        .filter(|path| is_read_from(source, path))
        .collect();
    paths
        .into_iter()
        .take(MOST_FILES)
        .map(|path| (path, Written::at(path, steps)))
        .collect()
}

fn are_whole(files: &ByPath<'_>) -> bool {
    files
        .values()
        .all(|file| file.as_ref().is_some_and(|file| !file.may_grow))
}

/// Of a directory, nodeadm reads the YAML and JSON files that are directly in it.
fn is_read_from(source: &str, path: &str) -> bool {
    let name = path
        .strip_prefix(source.trim_end_matches('/'))
        .and_then(|rest| rest.strip_prefix('/'));
    let extension = name
        .filter(|name| !name.contains('/'))
        .and_then(|name| name.rsplit('.').next());
    path == source || matches!(extension, Some("yaml" | "yml" | "json"))
}

impl Written {
    /// `None` if the content cannot be told, as when a second command adds to the file or edits it.
    fn at(path: &str, steps: &[Step<'_>]) -> Option<Self> {
        let mut writers = steps.iter().filter(|step| step.may_change(path));
        let Step {
            script,
            command: writer,
            ..
        } = writers.next().filter(|_| writers.next().is_none())?;
        if matches!(script.start, Invocation::Written(_)) {
            return Some(Self::literal(script.source.clone()));
        }
        let (body, is_quoted) = writer.here_document(&script.source)?;
        let written = if is_quoted {
            Self::literal(body)
        } else {
            Self::expanded(&body)
        };
        Some(Self {
            is_guarded: writer.is_conditional,
            ..written
        })
    }

    fn literal(source: SourceText) -> Self {
        Self {
            source,
            unknown_lines: BTreeMap::new(),
            may_grow: false,
            is_guarded: false,
        }
    }

    fn expanded(body: &SourceText) -> Self {
        let mut written = Self::literal(body.with(String::new()));
        for (line, number) in body.content.lines().zip(1..) {
            let filled = fill_in(line);
            if filled != line {
                written
                    .unknown_lines
                    .insert(body.line_in_file(number), filled.clone());
            }
            let is_all_unknown = filled.trim_start().starts_with(STAND_IN);
            let is_open_ended = [":", "-"]
                .iter()
                .any(|before| filled.ends_with(&format!("{before}{STAND_IN}")));
            written.may_grow |= is_all_unknown || is_open_ended && !filled.contains(": ");
            written
                .source
                .content
                .extend([if is_all_unknown { "" } else { &filled }, "\n"]);
        }
        written
    }

    /// Whether what the shell fills in could make `found` untrue.
    pub fn casts_doubt_on(&self, found: &Recorded) -> bool {
        let Some(line) = unknown::line_in(&self.source, &found.diagnosis) else {
            return false;
        };
        let first = self.source.line_in_file(1);
        if self.may_grow && (first..first + self.source.content.lines().count()).contains(&line) {
            return true;
        }
        let is_about_absence = found.diagnosis.rule == crate::lint::rules::CLUSTER_MISSING.name;
        !is_about_absence
            && self
                .unknown_lines
                .get(&line)
                .is_some_and(|filled| unknown::casts_doubt(filled, found))
    }
}

/// Puts the stand-in for each variable and substitution.
fn fill_in(line: &str) -> String {
    let mut filled = String::new();
    let mut rest = line;
    while let Some(start) = rest.find(['$', '`']) {
        let (before, expansion) = rest.split_at(start);
        let last = match expansion.as_bytes() {
            [b'`', ..] => expansion[1..].find('`').map(|end| end + 1),
            [_, b'{', ..] => expansion.find('}'),
            [_, b'(', ..] => expansion.rfind(')'),
            _ => expansion[1..].find(|c: char| !c.is_alphanumeric() && c != '_'),
        };
        filled.extend([before, STAND_IN]);
        rest = last.map_or("", |last| &expansion[last + 1..]);
    }
    filled + rest
}
