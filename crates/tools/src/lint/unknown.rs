//! Text that a shell, CloudFormation or a template engine has yet to fill in.

use super::findings::{Findings, Recorded};
use super::rules;
use prejoin_core::config::yaml::YamlNode;
use prejoin_core::finding::{Diagnosis, DiagnosticRule, Finding, printable};
use prejoin_core::text::redact::is_name;
use prejoin_core::text::{Site, SourceText, contains_any, starts_with_any};

/// For a variable. It is a name, a word and base64 at once, so that what is around it can still be read.
pub const STAND_IN: &str = "unknown0";

/// These go by a key or a command's name, whatever value comes after it.
const ABOUT_NAMES: [DiagnosticRule; 10] = [
    rules::KEY_CASE,
    rules::KEY_MISPLACED,
    rules::KEY_TWICE,
    rules::KEY_UNKNOWN,
    rules::TAINTS_REPLACED,
    rules::KARPENTER_TAINT,
    rules::AL2_BOOTSTRAP,
    rules::AL2_PATH,
    rules::AL2_VARIABLE,
    rules::PROXY_TOO_LATE,
];

/// These go by a value or by syntax, which a placeholder on the line can spoil.
const ABOUT_FORM: [DiagnosticRule; 11] = [
    rules::NOTHING_TO_CHECK,
    rules::ENCODING,
    rules::MIME_HEADER,
    rules::MIME_CONTENT_TYPE,
    rules::NODECONFIG_KIND,
    rules::YAML_SYNTAX,
    rules::WRONG_TYPE,
    rules::CONTAINERD_TOML,
    rules::LOCAL_STORAGE,
    rules::PREJOIN_CONFIG,
    rules::CLOUD_CONFIG_SYNTAX,
];

/// Whether rendering `file` as a template may put `found` right.
pub fn is_due_to_placeholder(file: &SourceText, found: &Diagnosis) -> bool {
    let line = line_in(file, found).and_then(|number| file.line(number));
    found.rule == rules::UNRENDERED_TEMPLATE.name
        || ABOUT_FORM.iter().any(|rule| rule.name == found.rule)
            && line.is_some_and(|line| contains_any(line, &["${", "{{", "%{", "{%", "<%"]))
}

/// Whether what the stand-ins in `line` stand for could make `found`, which is on that line, untrue.
pub fn casts_doubt(line: &str, found: &Recorded) -> bool {
    let rule = found.diagnosis.rule;
    if rule == rules::YAML_SYNTAX.name {
        return line
            .trim_end()
            .strip_suffix(STAND_IN)
            .is_none_or(|key| !key.ends_with(": ") || key.contains(STAND_IN));
    }
    // A name that is too long to show may have a stand-in too.
    found
        .subject
        .as_ref()
        .is_some_and(|name| name.contains(STAND_IN) || !is_name(name))
        || !ABOUT_NAMES
            .iter()
            .any(|about_names| about_names.name == rule)
}

/// Whether a line starts with a directive of Helm's, Jinja's or Terraform's, and so may add or drop other lines.
pub fn has_directive(text: &str) -> bool {
    text.lines()
        .any(|line| starts_with_any(line.trim_start(), &["{{", "{%", "%{"]))
}

/// Whether a template is to fill in this user data, or this list of commands. YAML reads `{{ a }}` as two mappings.
pub fn is_templated(value: &YamlNode) -> bool {
    value
        .text()
        .is_some_and(|text| text.trim_start().starts_with('$') || has_directive(text))
        || is_braced(value)
        || value.items().iter().any(is_braced)
}

/// The line of `source`'s file that `found` is on, if it is in that file.
pub fn line_in(source: &SourceText, found: &Diagnosis) -> Option<usize> {
    let Finding { file, mark, .. } = &found.finding;
    if *file == Some(printable(&source.name())) {
        Some(mark.as_ref()?.line)
    } else {
        None
    }
}

pub fn note_template(what: &str, site: Site<'_>, findings: &mut Findings) {
    let fix = "lint what it renders, as with `helm template . | prejoin lint -`";
    findings.add(
        &rules::USER_DATA_UNKNOWN,
        site,
        format!("this {what} is a template"),
        fix,
    );
}

fn is_braced(node: &YamlNode) -> bool {
    node.keys().any(YamlNode::has_entries)
}
