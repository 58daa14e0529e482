//! The scripts that the user data writes, and then has run.

use super::command::ShellCommand;
use super::invocation::{Invocation, Script};
use super::paths::{self, Step};
use crate::launch::generate::mentions_installer;

/// Each costs a pass over all the commands.
const MOST_FILES: usize = 32;

pub struct Called {
    pub script: Script,
    is_conditional: bool,
    /// Also where a unit runs it, at a time that cannot be told.
    is_background: bool,
}

impl Called {
    pub fn among(parsed: &[(&Script, Vec<ShellCommand>)]) -> Vec<Self> {
        let steps: Vec<_> = parsed
            .iter()
            .filter(|(script, _)| !mentions_installer(&script.source.content))
            .flat_map(|(script, commands)| paths::steps(script, commands))
            .collect();
        let writers = steps
            .iter()
            .filter(|step| !step.targets.is_empty() && !step.command.input.is_empty());
        writers
            .take(MOST_FILES)
            .filter_map(|writer| Self::written_by(writer, &steps))
            .collect()
    }

    fn written_by(writer: &Step<'_>, steps: &[Step<'_>]) -> Option<Self> {
        let source = match writer.script.start {
            Invocation::Written(_) => writer.script.source.clone(),
            _ => writer.command.here_document(&writer.script.source)?.0,
        };
        let path = writer.targets.iter().find(|path| *path != "/dev/null")?;
        let caller = steps.iter().find(|step| runs(step, path));
        if caller.is_none() && !steps.iter().any(|step| has_unit_run(step.command, path)) {
            return None;
        }
        let is_early = caller.is_some_and(|step| step.script.runs_at_early_boot());
        let start = if is_early {
            Invocation::BootCommands
        } else {
            Invocation::Commands
        };
        Some(Self {
            script: Script { source, start },
            is_conditional: caller.unwrap_or(writer).command.is_conditional,
            is_background: caller.is_none_or(|step| step.command.is_background),
        })
    }

    pub fn parse(&self) -> Vec<ShellCommand> {
        let mut commands = self.script.parse();
        for command in &mut commands {
            command.run_within(self.is_conditional, self.is_background);
        }
        commands
    }
}

/// By its path, or by its name if it is in a directory of programs.
fn runs(step: &Step<'_>, path: &str) -> bool {
    step.command.words.first().is_some_and(|program| {
        step.resolve(program) == path
            || path
                .strip_suffix(program)
                .is_some_and(|directory| directory.ends_with("bin/"))
    })
}

fn has_unit_run(command: &ShellCommand, path: &str) -> bool {
    let mut lines = command.input.lines();
    lines.any(|line| {
        line.trim_start().starts_with("ExecStart")
            && line.split(['=', ' ']).any(|word| word == path)
    })
}
