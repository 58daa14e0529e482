//! Breaks long lines at the ends of words, for a terminal. Piped output keeps each message on one line.

use std::io::{IsTerminal, stderr, stdout};

/// Longer lines are hard to read, however wide the window.
const WIDEST: usize = 110;

pub fn terminal_width() -> Option<usize> {
    let (columns, _) =
        terminal_size::terminal_size_of(stdout()).filter(|_| stderr().is_terminal())?;
    Some(usize::from(columns.0).min(WIDEST))
}

/// Each line follows `indent` columns of something else. What stands in backticks stays whole, so that it can be copied.
pub fn lines(text: &str, indent: usize, width: usize) -> Vec<String> {
    let mut is_quoted = false;
    let words = text.split(|c| {
        is_quoted ^= c == '`';
        c == ' ' && !is_quoted
    });
    let mut lines = Vec::<String>::new();
    for word in words {
        match lines.last_mut() {
            Some(line) if indent + line.chars().count() + 1 + word.chars().count() <= width => {
                line.extend([" ", word])
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

#[test]
fn words_and_commands_are_never_broken() {
    let wrapped = lines(
        "bring it up with `ip link set ens5 up`, and run prejoin again",
        5,
        20,
    );
    assert_eq!(
        wrapped,
        [
            "bring it up",
            "with",
            "`ip link set ens5 up`,",
            "and run prejoin",
            "again"
        ]
    );
}
