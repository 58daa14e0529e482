//! The variables that only AL2's bootstrap.sh read.

use std::collections::HashSet;

use super::Script;
use super::al2::VARIABLES;
use super::command::ShellCommand;
use crate::lint::findings::Findings;
use crate::lint::launcher::Launcher;
use crate::lint::rules::AL2_VARIABLE;
use prejoin_core::text::{Site, starts_with_any};

/// Those that the scripts use themselves, or name in a unit that they write.
pub fn in_use(scripts: &[Script]) -> HashSet<&'static str> {
    VARIABLES
        .iter()
        .map(|variable| variable.name)
        .filter(|name| is_used(name, scripts))
        .collect()
}

fn is_used(name: &str, scripts: &[Script]) -> bool {
    let forms = [
        format!("${name}"),
        format!("${{{name}"),
        format!("\"{name}\""),
        format!("'{name}'"),
    ];
    let mut lines = scripts.iter().flat_map(Script::code);
    lines.any(|line| forms.iter().any(|form| line.contains(form)) && !leads_nowhere(line, name))
}

/// Whether `line` only adds to the variable, or prints it. An indented `echo` may be in a group whose output is kept.
fn leads_nowhere(line: &str, name: &str) -> bool {
    let assigned = line.trim().trim_start_matches("export ").strip_prefix(name);
    let adds = assigned.is_some_and(|rest| {
        rest.starts_with("=\"") && rest.ends_with('"') && rest.matches('"').count() == 2
    });
    let prints = starts_with_any(line, &["echo ", "printf ", "logger "]);
    adds || prints && !line.contains(['>', '|', ';', '&', '(', '`', '\\'])
}

/// A variable is set in the script, or in a file that it writes.
pub fn check(
    command: &ShellCommand,
    site: Site<'_>,
    in_use: &HashSet<&str>,
    launcher: Launcher,
    findings: &mut Findings,
) {
    let writes = command
        .targets()
        .any(|path| path.starts_with("/etc/") && !path.starts_with("/etc/eks/bootstrap.sh"));
    let lines = command.text().filter(|_| writes);
    let words = lines.flat_map(|line| line.split([' ', '\t', '"', '\'', '\n']));
    let written =
        words.filter_map(|word| Some(word.trim_start_matches("Environment=").split_once('=')?.0));
    // In `NAME=value program`, it is for that program.
    let assigned = command
        .assigned
        .iter()
        .map(String::as_str)
        .filter(|_| command.words.is_empty());
    for given in assigned
        .chain(written)
        .filter(|given| !in_use.contains(given))
    {
        if let Some(variable) = VARIABLES.iter().find(|variable| variable.name == given) {
            let message = format!("the script sets `{given}`, which only AL2's bootstrap.sh reads");
            findings.add(
                &AL2_VARIABLE,
                site.showing(given),
                message,
                variable.fix(launcher),
            );
        }
    }
}
