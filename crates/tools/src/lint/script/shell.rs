//! Splits a shell script into simple commands, so that comments, strings and here-documents are not taken for code.
//!
//! It never fails, and expands only variables that the script gives a plain value.

use std::collections::HashMap;

use super::command::{HereDocument, ShellCommand, Unended, is_option};
use super::flow::{Flow, GroupKind};

/// It bounds what a script that doubles a variable again and again can cost.
const LONGEST_VALUE: usize = 256;
/// Variables may add this much to a script, or eight times its length if that is less. Then they stay as written.
const MOST_EXPANDED: usize = 1 << 16;

#[derive(Default)]
struct Parser<'a> {
    script: &'a str,
    position: usize,
    flow: Flow,
    current: ShellCommand,
    variables: HashMap<String, String>,
    expanded: usize,
    /// The end word of each here-document that starts on the next line, and the index of its command.
    pending: Vec<(String, usize, HereDocument)>,
}

/// Goes one level into substitutions, and into what is given to `sh` as an argument or as input.
pub fn parse(script: &str) -> Vec<ShellCommand> {
    let mut commands = Parser::read(script);
    let mut inner = Vec::new();
    for outer in &commands {
        for mut command in outer.inner_code().flat_map(Parser::read) {
            command.run_within(outer.is_conditional, outer.is_background);
            inner.push(ShellCommand {
                offset: outer.offset,
                here_document: None,
                ..command
            });
        }
    }
    commands.extend(inner);
    commands.sort_by_key(|command| command.offset);
    commands
}

impl<'a> Parser<'a> {
    fn read(script: &'a str) -> Vec<ShellCommand> {
        let mut parser = Self {
            script,
            ..Self::default()
        };
        while parser.step().is_some() {}
        parser.end_command();
        parser.flow.finish()
    }

    fn rest(&self) -> &'a str {
        &self.script[self.position..]
    }

    fn next(&mut self) -> Option<char> {
        let c = self.rest().chars().next()?;
        self.position += c.len_utf8();
        Some(c)
    }

    fn eat(&mut self, text: &str) -> bool {
        let is_next = self.rest().starts_with(text);
        self.position += if is_next { text.len() } else { 0 };
        is_next
    }

    fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|c| !is_wanted(c)).unwrap_or(rest.len());
        self.position += length;
        &rest[..length]
    }

    fn step(&mut self) -> Option<()> {
        self.take_while(|c| c == ' ' || c == '\t');
        match self.rest().chars().next()? {
            '#' => drop(self.take_while(|c| c != '\n')),
            '\\' if self.eat("\\\n") => {}
            '\n' => {
                self.next();
                self.end_command();
                self.flow.end_list();
                self.read_here_documents();
            }
            '|' if !self.rest().starts_with("||") => {
                self.next();
                let input = self.current.words.join(" ") + "\n";
                self.end_command();
                self.current.input = input;
            }
            // Arithmetic, whose `<<` is a shift.
            '(' if self.rest().starts_with("((") => drop(self.bracketed('(', ')')),
            '<' | '>' => self.redirection(),
            '&' if self.eat("&>") => self.redirection(),
            '|' | '&' | ';' | '(' | ')' => self.operator(),
            _ => {
                if self.current.words.is_empty() {
                    self.current.offset = self.position;
                }
                let word = self.word();
                let is_descriptor =
                    matches!(word.as_str(), "1" | "2") && self.rest().starts_with('>');
                if !is_descriptor {
                    self.current.words.push(word);
                }
            }
        }
        Some(())
    }

    fn operator(&mut self) {
        if self.eat("()") || self.eat("( )") {
            let name = self.current.words.pop().unwrap_or_default();
            self.current.words.pop_if(|word| word == "function");
            self.end_command();
            return self.flow.declare(&name);
        }
        self.end_command();
        match self.next() {
            Some('|') if self.eat("|") => self.flow.or(),
            Some('&') if self.eat("&") => self.flow.and(),
            Some('&') => self.flow.detach_list(),
            Some('(') => self.flow.open(GroupKind::Subshell),
            Some(')') => self.flow.close(GroupKind::Subshell),
            _ => self.flow.end_list(),
        }
    }

    fn redirection(&mut self) {
        let operator = self.take_while(|c| "<>&".contains(c));
        let drops_tabs = self.eat("-");
        self.take_while(|c| c == ' ' || c == '\t');
        let is_quoted = self.rest().starts_with(['\'', '"', '\\']);
        let word = self.word();
        match operator {
            "<<" => self.pending.push((
                word,
                self.flow.commands.len(),
                HereDocument {
                    body: 0..0,
                    is_quoted,
                    drops_tabs,
                    fault: None,
                },
            )),
            "<<<" => self.current.input += &word,
            "" | ">" | ">>" => self.current.outputs.push(word),
            _ => {}
        }
    }

    fn read_here_documents(&mut self) {
        for (end, index, mut here) in std::mem::take(&mut self.pending) {
            here.body = self.position..self.position;
            let mut body = String::new();
            // After `<<`, what is no word may be a shift.
            if end.starts_with(|c: char| c.is_alphabetic() || c == '_') {
                here.fault = Some(Unended::NoEndWord);
            }
            while !self.rest().is_empty() {
                let line = self.take_while(|c| c != '\n');
                self.next();
                if line.trim_start_matches(|c| c == '\t' && here.drops_tabs) == end {
                    here.fault = None;
                    break;
                } else if line.trim() == end {
                    here.fault = Some(Unended::SpaceAroundEndWord);
                }
                body.extend([line, "\n"]);
                here.body.end = self.position;
            }
            // The next command too, for `cat <<EOF | tee FILE`.
            let is_piped_on =
                self.flow.commands.get(index).is_some_and(|command| {
                    command.program() == "cat" && command.outputs.is_empty()
                });
            for (command, is_reader) in self
                .flow
                .commands
                .iter_mut()
                .skip(index)
                .zip([true, is_piped_on])
            {
                command.input += &body;
                if is_reader {
                    command.here_document = Some(here.clone());
                }
            }
        }
    }

    fn word(&mut self) -> String {
        let mut word = String::new();
        let mut is_quoted = false;
        while is_quoted || !self.rest().starts_with(|c| " \t\n;&|<>()".contains(c)) {
            match self.next() {
                None => break,
                Some('"') => is_quoted = !is_quoted,
                Some('\'') if !is_quoted => {
                    word += self.take_while(|c| c != '\'');
                    self.next();
                }
                Some('\\') => word.extend(self.next().filter(|c| *c != '\n')),
                Some('`') => {
                    let code = self.take_while(|c| c != '`');
                    self.current.substitutions.push(code.to_owned());
                    word.extend(["$(", code, ")"]);
                    self.next();
                }
                Some('$') => self.expansion(&mut word),
                Some(c) => word.push(c),
            }
        }
        word
    }

    /// What follows a `$`. It stays as written unless it names a known variable.
    fn expansion(&mut self, word: &mut String) {
        let written = match self.rest().chars().next() {
            Some('(') => self.bracketed('(', ')'),
            Some('{') => self.bracketed('{', '}'),
            _ => self.take_while(is_variable_character),
        };
        if written.starts_with('(') {
            self.current.substitutions.push(written.to_owned());
        }
        match self.variables.get(written.trim_matches(['{', '}'])) {
            Some(value)
                if self.expanded + value.len() <= MOST_EXPANDED.min(8 * self.script.len()) =>
            {
                self.expanded += value.len();
                *word += value;
            }
            _ => word.extend(["$", written]),
        }
    }

    fn bracketed(&mut self, open: char, close: char) -> &'a str {
        let start = self.position;
        let mut depth = 0_usize;
        let mut quote = None;
        while let Some(c) = self.next() {
            match quote {
                _ if c == '\\' && quote != Some('\'') => drop(self.next()),
                Some(opened) => quote = quote.filter(|_| c != opened),
                None if c == '"' || c == '\'' => quote = Some(c),
                None if c == open => depth += 1,
                None if c == close && depth == 1 => break,
                None if c == close => depth -= 1,
                None => {}
            }
        }
        &self.script[start..self.position]
    }

    fn end_command(&mut self) {
        let mut command = std::mem::take(&mut self.current);
        let mut start = 0;
        while let Some(length) = self.prefix_length(&command.words[start..]) {
            start = command.words.len().min(start + length);
        }
        let has = |word: &str| command.words[..start].iter().any(|given| given == word);
        let is_negated = command.words.iter().any(|word| word == "!");
        command.is_awaited = has(if is_negated { "while" } else { "until" });
        let assigned = command
            .words
            .drain(..start)
            .filter_map(|word| Some(word.split_once('=')?.0.to_owned()));
        command.assigned = assigned.collect();
        if !command.words.is_empty()
            || !command.assigned.is_empty()
            || !command.outputs.is_empty()
            || !command.substitutions.is_empty()
        {
            self.flow.push(command);
        }
    }

    /// How many of `words` make up a keyword, an assignment or a wrapper at their start.
    fn prefix_length(&mut self, words: &[String]) -> Option<usize> {
        let (first, rest) = words.split_first()?;

        if let Some((name, value)) = first
            .split_once('=')
            .filter(|(name, _)| name.chars().all(is_variable_character))
        {
            let value = if value.len() <= LONGEST_VALUE {
                value.to_owned()
            } else {
                format!("${name}")
            };
            self.variables.insert(name.to_owned(), value);
            return Some(1);
        }

        match first.rsplit('/').next()? {
            "if" | "case" => self.flow.open(GroupKind::Branch),
            "fi" | "esac" => self.flow.close(GroupKind::Branch),
            "{" | "do" => self.flow.open(GroupKind::Block),
            "}" | "done" => self.flow.close(GroupKind::Block),
            "then" | "else" | "elif" | "while" | "until" | "!" => {}
            "function" => {
                self.flow.declare(rest.first()?);
                return Some(2);
            }
            "export" | "local" | "readonly" | "declare" | "sudo" | "env" | "exec" | "nohup"
            | "time" => {
                return Some(1 + options(rest));
            }
            "bash" | "sh" | "source" | "." if names_a_file(rest) => {
                return Some(1 + options(rest));
            }
            "timeout" => return Some(2 + options(rest)),
            "cloud-init-per" => return Some(3),
            _ => return None,
        }
        Some(1)
    }
}

fn is_variable_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// How many `arguments` are options, before the first that is none.
fn options(arguments: &[String]) -> usize {
    arguments
        .iter()
        .take_while(|word| word.starts_with('-'))
        .count()
}

/// Whether a shell with these arguments reads its code from a file.
fn names_a_file(arguments: &[String]) -> bool {
    let options = options(arguments);
    // Two further, for `-o pipefail -c`.
    arguments.len() > options
        && arguments[0] != "-s"
        && !arguments
            .iter()
            .take(options + 2)
            .any(|word| is_option(word, 'c'))
}
