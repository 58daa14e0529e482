//! One simple command of a shell script.

use std::ops::Range;

use prejoin_core::text::{SourceText, is_code};

/// What a program does to the files that it is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    Leaves,
    Removes,
    Copies,
    Downloads,
    Unpacks,
    Installs,
    Unknown,
}

const PROGRAMS: [(Work, &str); 6] = [
    (
        Work::Leaves,
        "cat cd chmod chown cmp diff ethtool exit grep head ip journalctl ls mkdir modprobe nodeadm pushd restorecon set sha256sum sleep stat sysctl tail true wc",
    ),
    (Work::Removes, "rm rmdir"),
    (Work::Copies, "cp install ln mv tee touch"),
    (Work::Downloads, "aws curl wget"),
    (Work::Unpacks, "tar unzip"),
    (Work::Installs, "dnf rpm yum"),
];

#[derive(Clone, Debug, Default)]
pub struct ShellCommand {
    /// From the program on: assignments, keywords and wrappers such as `sudo` are taken off.
    pub words: Vec<String>,
    /// The files that output is redirected to.
    pub outputs: Vec<String>,
    /// Here-documents and here-strings, and the words of what is piped in.
    pub input: String,
    pub here_document: Option<HereDocument>,
    /// The names of the variables that are assigned before the program, or in place of one.
    pub assigned: Vec<String>,
    pub offset: usize,
    /// The code in its `$(…)` and backticks.
    pub substitutions: Vec<String>,
    /// Whether it is in an `if` or a `case`, after a test or `||`, or in a function that may not be called.
    pub is_conditional: bool,
    pub is_background: bool,
    /// Whether a `while` or an `until` repeats it for as long as what it asks about is not so.
    pub is_awaited: bool,
}

#[derive(Clone, Debug, Default)]
pub struct HereDocument {
    /// In the script.
    pub body: Range<usize>,
    /// Whether its end word is quoted, so that the shell expands nothing.
    pub is_quoted: bool,
    /// With `<<-`.
    pub drops_tabs: bool,
    /// `None` if it ends as it should.
    pub fault: Option<Unended>,
}

/// Why a here-document goes on to the end of the script.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unended {
    NoEndWord,
    SpaceAroundEndWord,
}

impl ShellCommand {
    /// Without its directory.
    pub fn program(&self) -> &str {
        self.words
            .first()
            .and_then(|path| path.rsplit('/').next())
            .unwrap_or_default()
    }

    pub fn work(&self) -> Work {
        if self.words.is_empty() || self.is_inert() || self.is_probe() {
            return Work::Leaves;
        }
        let program = self.program();
        let found = PROGRAMS
            .iter()
            .find(|(_, names)| names.split(' ').any(|name| name == program));
        found.map_or(Work::Unknown, |(work, _)| *work)
    }

    pub fn arguments(&self) -> impl DoubleEndedIterator<Item = &str> + Clone {
        self.words.iter().skip(1).map(String::as_str)
    }

    /// The arguments that are not options.
    pub fn operands(&self) -> impl DoubleEndedIterator<Item = &str> + Clone {
        self.arguments().filter(|word| !word.starts_with('-'))
    }

    pub fn has(&self, argument: &str) -> bool {
        self.arguments().any(|word| word == argument)
    }

    /// Whether its arguments are only text to print or to test.
    pub fn is_inert(&self) -> bool {
        matches!(
            self.program(),
            "echo" | "printf" | "logger" | "log" | ":" | "[" | "[[" | "test"
        )
    }

    /// Whether it only asks if a file or a program is there, or compares values.
    pub fn is_probe(&self) -> bool {
        matches!(
            self.program(),
            "[" | "[[" | "test" | "which" | "type" | "hash"
        ) || self.program() == "command" && (self.has("-v") || self.has("-V"))
    }

    pub fn is_test(&self) -> bool {
        self.is_probe() || self.program() == "grep"
    }

    /// The words that may name a file or a program that it needs.
    pub fn used_words(&self) -> impl Iterator<Item = &String> + Clone {
        let uses_words = self.is_awaited || !self.is_inert() && !self.is_probe();
        self.words
            .iter()
            .filter(move |_| uses_words)
            .chain(&self.outputs)
    }

    pub fn starts_unit(&self, unit: &str) -> bool {
        matches!(self.program(), "systemctl" | "service")
            && (self.has("start") || self.has("restart") || self.has("--now"))
            && self
                .operands()
                .any(|word| word.trim_end_matches(".service") == unit)
    }

    /// The code that it has another shell run.
    pub fn inner_code(&self) -> impl Iterator<Item = &str> {
        let code = match self.program() {
            "bash" | "sh" => self
                .arguments()
                .skip_while(|word| !is_option(word, 'c'))
                .nth(1)
                .or(Some(&self.input)),
            _ => None,
        };
        self.substitutions.iter().map(String::as_str).chain(code)
    }

    /// Takes on the circumstances of whatever runs it.
    pub fn run_within(&mut self, is_conditional: bool, is_background: bool) {
        self.is_conditional |= is_conditional;
        self.is_background |= is_background;
    }

    /// The here-document that it copies unchanged, and whether that is quoted.
    pub fn here_document(&self, script: &SourceText) -> Option<(SourceText, bool)> {
        let here = self
            .here_document
            .as_ref()
            .filter(|_| matches!(self.program(), "cat" | "tee"))?;
        let body = script.slice(here.body.clone()).to_text();
        let lines = body.content.split_inclusive('\n');
        let text = lines
            .map(|line| {
                if here.drops_tabs {
                    line.trim_start_matches('\t')
                } else {
                    line
                }
            })
            .collect();
        Some((body.with(text), here.is_quoted))
    }

    pub fn unended(&self) -> Option<Unended> {
        self.here_document.as_ref()?.fault
    }

    /// Its arguments and the lines of its input, without comments.
    pub fn text(&self) -> impl Iterator<Item = &str> {
        self.arguments()
            .chain(self.input.lines())
            .filter(|line| is_code(line))
    }

    /// The files that it writes.
    pub fn targets(&self) -> impl Iterator<Item = &str> {
        let writes_operands = matches!(self.program(), "tee" | "sed");
        let operands = self.operands().filter(move |_| writes_operands);
        self.outputs.iter().map(String::as_str).chain(operands)
    }
}

/// Whether `word` has the short option `letter`, alone or among others.
pub fn is_option(word: &str, letter: char) -> bool {
    word.starts_with('-') && !word.starts_with("--") && word.contains(letter)
}

pub fn is_nodeadm_init(command: &ShellCommand) -> bool {
    command.program() == "nodeadm" && command.has("init")
}

/// The URLs after `-c` and `--config-source`.
pub fn sources(command: &ShellCommand) -> impl Iterator<Item = &str> {
    command
        .arguments()
        .map(|word| word.split_once('=').map_or(word, |(_, url)| url))
        .filter(|word| word.contains("://"))
}
