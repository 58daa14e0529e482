//! A script, and how it is started.

use super::command::ShellCommand;
use super::shell;
use prejoin_core::text::{SourceText, code_lines};

#[derive(Debug)]
pub struct Script {
    pub source: SourceText,
    pub start: Invocation,
}

#[derive(Clone, Debug)]
pub enum Invocation {
    /// By `execve`, as it is.
    Executed,
    /// By `execve`, without `#cloud-boothook` and the white space after it.
    Boothook,
    /// By a shell that someone else names.
    Commands,
    /// The same, and as early as a boothook: a cloud-config's `bootcmd`.
    BootCommands,
    /// Not at all: it is the content of this file.
    Written(String),
}

impl Script {
    pub fn executed(source: SourceText) -> Self {
        Self {
            source,
            start: Invocation::Executed,
        }
    }

    pub fn boothook(source: SourceText) -> Self {
        Self {
            source,
            start: Invocation::Boothook,
        }
    }

    pub fn commands(source: SourceText) -> Self {
        Self {
            source,
            start: Invocation::Commands,
        }
    }

    pub fn mentions(&self, word: &str) -> bool {
        self.code().any(|line| line.contains(word))
    }

    /// Its lines, without comments.
    pub fn code(&self) -> impl Iterator<Item = &str> {
        code_lines(&self.source.content).filter_map(|line| line.split(" # ").next())
    }

    pub fn text(&self) -> &str {
        let text = self.source.content.as_str();
        match self.start {
            Invocation::Boothook => text
                .trim_start()
                .trim_start_matches("#cloud-boothook")
                .trim_start(),
            _ => text,
        }
    }

    pub fn runs_at_early_boot(&self) -> bool {
        matches!(self.start, Invocation::Boothook | Invocation::BootCommands)
    }

    pub fn is_shell(&self) -> bool {
        let interpreter = self
            .text()
            .trim_start()
            .lines()
            .next()
            .and_then(|line| line.strip_prefix("#!"));
        interpreter.is_none_or(|line| line.split_whitespace().any(|word| word.ends_with("sh")))
    }

    pub fn parse(&self) -> Vec<ShellCommand> {
        let text = &self.source.content;
        match &self.start {
            Invocation::Written(path) => {
                vec![ShellCommand {
                    outputs: vec![path.clone()],
                    input: text.clone(),
                    ..ShellCommand::default()
                }]
            }
            _ if self.is_shell() => shell::parse(text),
            _ => Vec::new(),
        }
    }
}
