//! Tells what user data was written as, and for which operating system.

use prejoin_core::text::{BOM, first_line, starts_with_any};

/// The system that `text` is user data for, and the words that show it.
pub fn other_os(text: &str) -> Option<(&'static str, &'static str)> {
    const SIGNS: [(&str, &str); 5] = [
        ("Bottlerocket", "[settings"),
        ("Bottlerocket", "settings."),
        ("Windows", "<powershell>"),
        ("Windows", "<script>"),
        ("Windows", "<persist>"),
    ];
    let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'))?;
    SIGNS.into_iter().find(|(_, sign)| first.starts_with(sign))
}

/// Whether `text` joins the node in AL2's way alone. An indented call may be in a branch that AL2023 does not take.
pub fn is_for_al2(text: &str) -> bool {
    let is_call = |line: &str| line.trim_start_matches("sudo ").starts_with("/etc/eks/bootstrap.sh");
    text.lines().any(is_call) && !text.contains("node.eks.aws")
}

pub fn starts_as_mime(text: &str) -> bool {
    starts_with_any(&first_line(text.trim_start_matches(BOM)), &["mime-version", "content-type"])
}
