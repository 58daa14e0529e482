//! Tells what user data was written as, and for which operating system.

use prejoin_core::text::{BOM, code_lines, first_line, starts_with_any};

/// The system that `text` is user data for, and the words that show it.
pub fn other_os(text: &str) -> Option<(&'static str, &'static str)> {
    const SIGNS: [(&str, &str); 5] = [
        ("Bottlerocket", "[settings"),
        ("Bottlerocket", "settings."),
        ("Windows", "<powershell>"),
        ("Windows", "<script>"),
        ("Windows", "<persist>"),
    ];
    let first = code_lines(text).next()?.trim();
    SIGNS.into_iter().find(|(_, sign)| first.starts_with(sign))
}

/// Whether `text` joins the node in AL2's way alone. An indented call may be in a branch that AL2023 does not take.
pub fn is_for_al2(text: &str) -> bool {
    text.lines().any(|line| {
        line.trim_start_matches("sudo ")
            .starts_with("/etc/eks/bootstrap.sh")
    }) && !text.contains("node.eks.aws")
}

pub fn starts_as_mime(text: &str) -> bool {
    starts_with_any(
        &first_line(text.trim_start_matches(BOM)),
        &["mime-version", "content-type"],
    )
}
