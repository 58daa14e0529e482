//! Follows a script's lists, groups and functions, to tell which commands may not run and which are not waited for.

use std::collections::HashSet;
use std::ops::Range;

use super::command::ShellCommand;

/// It bounds how often one command is marked.
const DEEPEST: usize = 64;

#[derive(Default)]
pub struct Flow {
    pub commands: Vec<ShellCommand>,
    list: List,
    groups: Vec<Group>,
    /// The function whose body is the next group.
    declared: Option<String>,
    functions: Vec<(String, Range<usize>)>,
}

/// Commands joined by `&&`, `||` and `|`.
#[derive(Clone, Copy, Default)]
struct List {
    start: usize,
    is_guarded: bool,
    awaits_command: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GroupKind {
    /// `if` or `case`.
    Branch,
    /// Braces, or a loop's body.
    Block,
    Subshell,
}

struct Group {
    kind: GroupKind,
    start: usize,
    outer: List,
    function: Option<String>,
    is_conditional: bool,
}

impl Flow {
    pub fn push(&mut self, command: ShellCommand) {
        self.commands.push(ShellCommand {
            is_conditional: self.is_conditional(),
            ..command
        });
        self.list.awaits_command = false;
    }

    /// After anything but a test, `&&` only stops at a failure, and what follows is meant to run.
    pub fn and(&mut self) {
        self.list.is_guarded |= self.commands[self.list.start..]
            .last()
            .is_some_and(ShellCommand::is_test);
        self.list.awaits_command = true;
    }

    pub fn or(&mut self) {
        self.list.is_guarded = true;
        self.list.awaits_command = true;
    }

    pub fn end_list(&mut self) {
        if !self.list.awaits_command {
            self.start_list();
        }
    }

    pub fn detach_list(&mut self) {
        for command in &mut self.commands[self.list.start..] {
            command.is_background = true;
        }
        self.start_list();
    }

    pub fn declare(&mut self, function: &str) {
        self.declared = Some(function.to_owned());
    }

    pub fn open(&mut self, kind: GroupKind) {
        if self.groups.len() < DEEPEST {
            let is_conditional = kind == GroupKind::Branch || self.is_conditional();
            let function = self.declared.take();
            self.groups.push(Group {
                kind,
                start: self.commands.len(),
                outer: self.list,
                function,
                is_conditional,
            });
            self.start_list();
        }
    }

    /// The `)` after a pattern of `case` closes nothing.
    pub fn close(&mut self, kind: GroupKind) {
        if let Some(group) = self.groups.pop_if(|group| group.kind == kind) {
            self.list = List {
                awaits_command: false,
                ..group.outer
            };
            self.functions.extend(
                group
                    .function
                    .map(|name| (name, group.start..self.commands.len())),
            );
        }
    }

    /// A function's body runs as its calls do. Callers are taken to come after what they call.
    pub fn finish(mut self) -> Vec<ShellCommand> {
        let mut surely_called = HashSet::new();
        let mut waited_for = HashSet::new();
        let mut unread = self.commands.len();
        for (name, body) in self.functions.into_iter().rev() {
            for call in self.commands.get(body.end..unread).unwrap_or_default() {
                if !call.is_conditional {
                    surely_called.insert(call.program().to_owned());
                }
                if !call.is_background {
                    waited_for.insert(call.program().to_owned());
                }
            }
            unread = body.end;
            for command in &mut self.commands[body] {
                command.run_within(!surely_called.contains(&name), !waited_for.contains(&name));
            }
        }
        self.commands
    }

    fn start_list(&mut self) {
        self.list = List {
            start: self.commands.len(),
            ..List::default()
        };
    }

    fn is_conditional(&self) -> bool {
        self.list.is_guarded || self.groups.last().is_some_and(|group| group.is_conditional)
    }
}
