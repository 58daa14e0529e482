//! Which files a script's commands write, or may change.

use super::Script;
use super::command::{ShellCommand, Work};

/// It bounds what a script that goes deeper again and again can cost.
const LONGEST_DIRECTORY: usize = 256;

/// A command, and the directory that the script has changed to before it. That is empty until the first `cd`.
pub struct Step<'a> {
    pub script: &'a Script,
    pub command: &'a ShellCommand,
    directory: String,
    /// The files that it writes.
    pub targets: Vec<String>,
}

pub fn steps<'a>(script: &'a Script, commands: &'a [ShellCommand]) -> Vec<Step<'a>> {
    let mut steps = Vec::new();
    let mut directory = String::new();
    for command in commands {
        let targets = command
            .targets()
            .map(|target| resolve(&directory, target))
            .collect();
        steps.push(Step {
            script,
            command,
            directory: directory.clone(),
            targets,
        });
        if matches!(command.program(), "cd" | "pushd" | "popd") {
            let next = command
                .operands()
                .next()
                .map(|path| resolve(&directory, path));
            directory = next
                .filter(|path| path.len() <= LONGEST_DIRECTORY)
                .unwrap_or_else(|| "$PWD".to_owned());
        }
    }
    steps
}

impl Step<'_> {
    pub fn resolve(&self, path: &str) -> String {
        resolve(&self.directory, path)
    }

    /// The arguments that may name a file for it to change.
    pub fn handled(&self) -> impl Iterator<Item = &str> {
        // What `tee` writes is among the targets.
        let may_change = self.command.work() != Work::Leaves && self.command.program() != "tee";
        self.command.arguments().filter(move |_| may_change)
    }

    pub fn may_change(&self, path: &str) -> bool {
        self.targets.iter().any(|target| target == path)
            || self.handled().any(|word| may_name(word, path))
    }
}

fn resolve(directory: &str, path: &str) -> String {
    let whole = if path.starts_with(['/', '$', '~']) || directory.is_empty() {
        path
    } else {
        &format!("{directory}/{path}")
    };
    let names: Vec<_> = whole
        .split('/')
        .filter(|name| !matches!(*name, "" | "."))
        .collect();
    format!(
        "{}{}",
        if whole.starts_with('/') { "/" } else { "" },
        names.join("/")
    )
}

/// Generous: a pattern goes by its two ends, and a relative path by its last name.
fn may_name(word: &str, path: &str) -> bool {
    const WILDCARDS: [char; 6] = ['*', '?', '[', ']', '{', '}'];
    let name = path.rsplit('/').next().unwrap_or_default();
    let is_absolute = word.starts_with('/') && path.starts_with('/') && !word.contains('$');
    let (pattern, text) = if is_absolute {
        (word, path)
    } else {
        (word.rsplit('/').next().unwrap_or_default(), name)
    };
    let ends = pattern
        .split_once(WILDCARDS)
        .zip(pattern.rsplit_once(WILDCARDS));
    // A lone `{}`, or what a variable stands for, says nothing about this file.
    let ends = ends.filter(|_| pattern.contains(['*', '?', '.']));
    ends.map_or(pattern == text, |((start, _), (_, end))| {
        text.starts_with(start) && text.ends_with(end)
    })
}
