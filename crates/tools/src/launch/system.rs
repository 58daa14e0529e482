//! Tells which operating system an image has, and which one user data was written for.

use glob::Pattern;
use prejoin_core::config::yaml::YamlNode;
use prejoin_core::text::{BOM, code_lines, contains_any, first_line, starts_with_any};

use crate::table;

/// Systems, as `images.txt` names them.
pub const AL2023: &str = "AL2023";
pub const AL2: &str = "AL2";
pub const BOTTLEROCKET: &str = "Bottlerocket";
pub const UBUNTU: &str = "Ubuntu";
const WITHOUT_EKS: &str = "Amazon Linux without EKS's programs";
/// The owners by which EKS's own AMIs are selected.
pub const AMAZON: [&str; 2] = ["amazon", "602401143452"];
const CANONICAL: &str = "099720109477";
/// It bounds the time that a pattern takes.
const LONGEST_NAME: usize = 256;

/// That of an AMI family, an alias, an AMI's name or an SSM parameter.
pub fn system_named(name: &str) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    table::rows(include_str!("images.txt"))
        .find(|[_, patterns]| name.len() <= LONGEST_NAME && matches_any(patterns, &name))
        .map(|[system, _]| system)
        .filter(|system| !joins_in_another_way(system) || !name.contains("al2023"))
}

/// For one of an EC2NodeClass's `amiSelectorTerms`. The name of anyone else's AMI shows nothing.
pub fn system_selected_by(term: &YamlNode) -> Option<&'static str> {
    let owner = term.get("owner").and_then(YamlNode::scalar);
    if owner.is_some_and(|owner| !AMAZON.contains(&&*owner) && owner != CANONICAL) {
        return None;
    }
    system_named(name_in(term))
}

pub fn name_in(term: &YamlNode) -> &str {
    let name = term.find(|key| ["alias", "name", "ssmParameter"].contains(&key));
    name.map_or("", YamlNode::as_str)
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
    }) && !contains_any(
        text,
        &[
            "node.eks.aws",
            "-f /etc/eks/bootstrap.sh",
            "-x /etc/eks/bootstrap.sh",
        ],
    )
}

pub fn starts_as_mime(text: &str) -> bool {
    starts_with_any(
        &first_line(text.trim_start_matches(BOM)),
        &["mime-version", "content-type"],
    )
}
