//! A header's type and parameters, and the first thing in them that Go's `mime.ParseMediaType` refuses.

use std::collections::HashMap;

use crate::text::unquoted_separator;

pub const NODE_CONFIG: &str = "application/node.eks.aws";

/// What is wrong, and its fix.
type Refusal = (&'static str, &'static str);

const MALFORMED: Refusal = (
    "is malformed",
    "write it as `type/subtype`, without quotes, and with `;` before each parameter",
);
const MALFORMED_PARAMETER: Refusal = (
    "has a malformed parameter",
    r#"write each as `; name="value"`, in straight quotes: `boundary="//"`, not `boundary=//`"#,
);

#[derive(Debug, Default)]
pub struct MediaType {
    /// In lower case.
    pub essence: String,
    parameters: HashMap<String, String>,
    pub problem: Option<Refusal>,
}

impl MediaType {
    pub fn parse(header: &str) -> Self {
        let mut pieces = header.trim_end().split_terminator(unquoted_separator(';'));
        let essence = pieces
            .next()
            .unwrap_or_default()
            .trim()
            .to_ascii_lowercase();
        let mut problem = if essence.splitn(2, '/').all(is_token) {
            None
        } else {
            Some(MALFORMED)
        };
        let mut parameters = HashMap::new();
        for piece in pieces {
            let (name, written) = piece.split_once('=').unwrap_or_default();
            let name = name.trim();
            let written = written.trim();
            let unquoted = unquoted(written);
            if !is_token(name) || unquoted.is_none() && !is_token(written) {
                problem.get_or_insert(MALFORMED_PARAMETER);
            }
            let value = unquoted.unwrap_or_else(|| written.to_owned());
            if parameters
                .insert(name.to_ascii_lowercase(), value.clone())
                .is_some_and(|earlier| earlier != value)
            {
                problem.get_or_insert(("has a parameter twice", "keep one of the two"));
            }
        }
        Self {
            essence,
            parameters,
            problem,
        }
    }

    /// Also in RFC 2231's forms, in which Python writes a long one: `name*0=…; name*1*=%2F` and `name*=utf-8''…`.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let pieces =
            (0..self.parameters.len()).map_while(|index| self.piece(&format!("{name}*{index}")));
        self.piece(name)
            .or_else(|| pieces.reduce(|start, more| start + &more))
    }

    fn piece(&self, key: &str) -> Option<String> {
        if let Some(plain) = self.parameters.get(key) {
            return Some(plain.clone());
        }
        let mut runs = self
            .parameters
            .get(&format!("{key}*"))?
            .rsplit('\'')
            .next()?
            .split('%');
        let mut text = runs.next()?.to_owned();
        for run in runs {
            text.push(u8::from_str_radix(run.get(..2)?, 16).ok()?.into());
            text += &run[2..];
        }
        Some(text)
    }

    pub fn is_multipart(&self) -> bool {
        self.essence.starts_with("multipart/")
    }
}

/// `None` unless all of `written` is one quoted string.
fn unquoted(written: &str) -> Option<String> {
    let mut characters = written.strip_prefix('"')?.chars();
    let mut value = String::new();
    loop {
        match characters.next()? {
            '"' if characters.as_str().is_empty() => return Some(value),
            '"' => return None,
            '\\' if characters.as_str().starts_with(is_special) => value.push(characters.next()?),
            c => value.push(c),
        }
    }
}

pub fn is_token(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_ascii_graphic() && !is_special(c))
}

/// RFC 2045's `tspecials`.
fn is_special(c: char) -> bool {
    r#"()<>@,;:\"/[]?="#.contains(c)
}
