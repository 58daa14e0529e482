//! Tells which operating system an image has, and which one user data was written for.

use glob::Pattern;
use prejoin_core::text::{BOM, code_lines, first_line, starts_with_any};

use crate::table;

/// Systems, as `images.txt` names them.
pub const AL2023: &str = "AL2023";
pub const AL2: &str = "AL2";
pub const BOTTLEROCKET: &str = "Bottlerocket";
pub const UBUNTU: &str = "Ubuntu";
const WITHOUT_EKS: &str = "Amazon Linux without EKS's programs";
/// It bounds the time that a pattern takes.
const LONGEST_NAME: usize = 256;

/// That of an AMI family, an alias, an AMI's name or an SSM parameter.
pub fn system_named(name: &str) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    table::rows(include_str!("images.txt"))
        .find(|[_, patterns]| name.len() <= LONGEST_NAME && matches_any(patterns, &name))
        .map(|[system, _]| system)
}

fn matches_any(patterns: &str, name: &str) -> bool {
    let mut patterns = patterns.split(' ').flat_map(Pattern::new);
    patterns.any(|pattern| pattern.matches(name))
}

/// Than AL2023 does.
pub fn joins_in_another_way(system: &str) -> bool {
    ![AL2023, WITHOUT_EKS].contains(&system)
}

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
