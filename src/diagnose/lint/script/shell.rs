//! Splits a shell script into simple commands, so that comments, strings and here-documents are not taken for code.
//!
//! It never fails, and expands only variables that the script gives a plain value.

use std::collections::HashMap;

/// It bounds what a script that doubles a variable again and again can cost.
const LONGEST_VALUE: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct Command {
    /// From the program on: assignments, keywords and wrappers such as `sudo` are taken off.
    pub words: Vec<String>,
    /// The files that output is redirected to.
    pub outputs: Vec<String>,
    /// Here-documents and here-strings, and the words of what is piped in.
    pub input: String,
    pub offset: usize,
    /// Whether it is inside an `if` or a `case`.
    pub is_conditional: bool,
    pub is_background: bool,
}

#[derive(Default)]
struct Parser<'a> {
    script: &'a str,
    position: usize,
    commands: Vec<Command>,
    current: Command,
    variables: HashMap<String, String>,
    /// The end word of each here-document that starts on the next line, and the index of its command.
    pending: Vec<(String, usize)>,
    depth: usize,
    /// The code in `$(…)`, backticks and `sh -c`, with its offset, and whether it is conditional.
    inner: Vec<(String, usize, bool)>,
}

/// Goes one level into substitutions and `sh -c`.
pub fn parse(script: &str) -> Vec<Command> {
    let Parser { mut commands, inner, .. } = Parser::read(script);
    for (code, offset, is_conditional) in inner {
        let placed =
            |command: Command| Command { offset, is_conditional: is_conditional || command.is_conditional, ..command };
        commands.extend(Parser::read(&code).commands.into_iter().map(placed));
    }
    commands.sort_by_key(|command| command.offset);
    commands
}

impl Command {
    /// Without its directory.
    pub fn program(&self) -> &str {
        self.words.first().and_then(|path| path.rsplit('/').next()).unwrap_or_default()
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
        matches!(self.program(), "echo" | "printf" | "logger" | "log" | ":" | "[" | "[[" | "test")
    }

    /// The files that it writes.
    pub fn targets(&self) -> impl Iterator<Item = &str> {
        let operands = self.operands().filter(|_| matches!(self.program(), "tee" | "sed"));
        self.outputs.iter().map(String::as_str).chain(operands)
    }
}

impl<'a> Parser<'a> {
    fn read(script: &'a str) -> Self {
        let mut parser = Self { script, ..Self::default() };
        while parser.step().is_some() {}
        parser.end_command();
        parser
    }

    fn keep_inner(&mut self, code: &str) {
        // The command's keywords are counted only at its end.
        let is_conditional = self.depth > 0 || self.current.words.first().is_some_and(|word| word == "if");
        self.inner.push((code.to_owned(), self.current.offset, is_conditional));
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
                self.read_here_documents();
            }
            '|' if !self.rest().starts_with("||") => {
                self.next();
                let input = self.current.words.join(" ");
                self.end_command();
                self.current.input = input;
            }
            // Arithmetic, whose `<<` is a shift.
            '(' if self.rest().starts_with("((") => drop(self.bracketed('(', ')')),
            '<' | '>' => self.redirection(),
            '&' if self.eat("&>") => self.redirection(),
            '|' | '&' | ';' | '(' | ')' => {
                if !self.eat("||") && !self.eat("&&") {
                    self.current.is_background = self.next() == Some('&');
                }
                self.end_command();
            }
            _ => {
                if self.current.words.is_empty() {
                    self.current.offset = self.position;
                }
                let word = self.word();
                let is_descriptor = matches!(word.as_str(), "1" | "2") && self.rest().starts_with('>');
                self.current.words.extend((!is_descriptor).then_some(word));
            }
        }
        Some(())
    }

    fn redirection(&mut self) {
        let operator = self.take_while(|c| "<>&".contains(c));
        self.eat("-");
        self.take_while(|c| c == ' ' || c == '\t');
        let word = self.word();
        match operator {
            "<<" => self.pending.push((word, self.commands.len())),
            "<<<" => self.current.input += &word,
            "" | ">" | ">>" => self.current.outputs.push(word),
            _ => {}
        }
    }

    fn read_here_documents(&mut self) {
        for (end, index) in std::mem::take(&mut self.pending) {
            let mut body = String::new();
            while !self.rest().is_empty() {
                let line = self.take_while(|c| c != '\n');
                self.next();
                if line.trim() == end {
                    break;
                }
                body.extend([line, "\n"]);
            }
            // The next command too, for `cat <<EOF | tee FILE`.
            self.commands.iter_mut().skip(index).take(2).for_each(|command| command.input += &body);
        }
    }

    fn word(&mut self) -> String {
        let (mut word, mut is_quoted) = (String::new(), false);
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
                    self.keep_inner(code);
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
            self.keep_inner(written);
        }
        match self.variables.get(written.trim_matches(['{', '}'])) {
            Some(value) => *word += value,
            None => word.extend(["$", written]),
        }
    }

    fn bracketed(&mut self, open: char, close: char) -> &'a str {
        let (start, mut depth, mut quote) = (self.position, 0_usize, None);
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
        command.words.drain(..start);
        command.is_conditional = self.depth > 0;
        if matches!(command.program(), "bash" | "sh") {
            let code = command.arguments().skip_while(|word| *word != "-c").nth(1);
            self.inner.extend(code.map(|code| (code.to_owned(), command.offset, command.is_conditional)));
        }
        if !command.words.is_empty() || !command.outputs.is_empty() {
            self.commands.push(command);
        }
    }

    /// How many of `words` make up a keyword, an assignment or a wrapper at their start.
    fn prefix_length(&mut self, words: &[String]) -> Option<usize> {
        let (first, rest) = words.split_first()?;
        let options = rest.iter().take_while(|word| word.starts_with('-')).count();
        if let Some((name, value)) = first.split_once('=').filter(|(name, _)| name.chars().all(is_variable_character)) {
            let value = if value.len() <= LONGEST_VALUE { value.to_owned() } else { format!("${name}") };
            self.variables.insert(name.to_owned(), value);
            return Some(1);
        }
        match first.rsplit('/').next()? {
            "if" | "case" => self.depth += 1,
            "fi" | "esac" => self.depth = self.depth.saturating_sub(1),
            "then" | "else" | "elif" | "do" | "while" | "until" | "!" | "{" | "}" => {}
            "export" | "local" | "readonly" | "declare" | "sudo" | "env" | "exec" | "nohup" | "time" => {
                return Some(1 + options);
            }
            "bash" | "sh" | "source" | "." if rest.len() > options && !rest.iter().any(|word| word == "-c") => {
                return Some(1 + options);
            }
            "timeout" => return Some(2 + options),
            "cloud-init-per" => return Some(3),
            _ => return None,
        }
        Some(1)
    }
}

fn is_variable_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
