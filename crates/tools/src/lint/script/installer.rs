//! prejoin's own installer, judged by the commands that the shell will make of it.

use super::command::{ShellCommand, Unended};
use crate::launch::generate::{ARCHITECTURES, mentions_installer};
use crate::lint::findings::Findings;
use crate::lint::nodes::Nodes;
use crate::lint::rules::{PREJOIN_INSTALLER, PREJOIN_POLICY};
use prejoin_core::model::OnFailure;
use prejoin_core::text::SourceText;

const POLICY_FLAG: &str = "--on-failure";
const REGENERATE: &str = "generate it again, with `prejoin user-data --into FILE`";

/// A policy that a script gives to `prejoin install`. It holds where the config cannot be read.
#[derive(Debug)]
pub struct GivenPolicy {
    policy: OnFailure,
    script: SourceText,
    offset: usize,
}

pub fn check(
    script: &SourceText,
    commands: &[ShellCommand],
    nodes: &Nodes,
    findings: &mut Findings,
) -> Option<GivenPolicy> {
    let is_ours = mentions_installer(&script.content);
    let install = commands.iter().rfind(|command| {
        (is_ours || command.program().contains("prejoin"))
            && command.arguments().next() == Some("install")
            && policy_given_to(command).is_some()
    });
    let policy = install.and_then(|install| policy_given_to(install)?.parse().ok());
    if is_ours && let Some((problem, fix)) = damage(&script.content, install, policy, commands) {
        let site = script.at_offset(install.map_or(0, |install| install.offset));
        findings.add(
            &PREJOIN_INSTALLER,
            site,
            format!("prejoin's installer is damaged: {problem}"),
            fix,
        );
    } else if is_ours {
        check_architectures(script, nodes, findings);
    }
    Some(GivenPolicy {
        policy: policy?,
        script: script.clone(),
        offset: install?.offset,
    })
}

/// The installer has an arm of a `case` for each architecture. That of a baked AMI has none.
fn check_architectures(script: &SourceText, nodes: &Nodes, findings: &mut Findings) {
    let arms = ARCHITECTURES.map(|name| script.content.find(&format!("{name}) ")));
    let Some(offset) = arms.into_iter().flatten().next() else {
        return;
    };
    for (name, arm) in ARCHITECTURES.into_iter().zip(arms) {
        if arm.is_none() {
            nodes.check_lack_of(name, script.at_offset(offset), findings);
        }
    }
}

fn damage(
    script: &str,
    install: Option<&ShellCommand>,
    policy: Option<OnFailure>,
    commands: &[ShellCommand],
) -> Option<(&'static str, String)> {
    let has_no_sum = commands
        .iter()
        .find(|command| command.program() == "sha256sum")
        .is_some_and(|check| check.input.starts_with(' '));
    match install {
        None if commands
            .iter()
            .any(|command| command.unended() == Some(Unended::SpaceAroundEndWord)) =>
        {
            Some((
                "a here-document never ends, since the line that should end it is indented",
                format!("take the indentation off the script's lines, or {REGENERATE}"),
            ))
        }
        None => Some((
            "it is cut short, or its lines were joined",
            format!("{REGENERATE}, and keep it under `|` in YAML"),
        )),
        Some(install)
            if install.program().is_empty()
                || has_no_sum
                || policy_given_to(install) == Some("") =>
        {
            Some((
                "its variables are empty, as `envsubst` leaves them",
                format!("{REGENERATE}: that writes installer 2, which has no variables"),
            ))
        }
        Some(_) if policy.is_none() => Some((
            "`--on-failure` is not given a policy",
            REGENERATE.to_owned(),
        )),
        Some(_)
            if script
                .lines()
                .filter_map(checksum)
                .any(|sum| sum.len() != 64) =>
        {
            Some(("a checksum does not have 64 digits", REGENERATE.to_owned()))
        }
        Some(_) => None,
    }
}

/// From `x86_64) sum=HEX ;;` in installer 1, or `x86_64) echo HEX ;;` in installer 2.
fn checksum(line: &str) -> Option<&str> {
    let (architecture, rest) = line.trim().strip_suffix(" ;;")?.split_once(") ")?;
    let sum = rest.strip_prefix("sum=").or(rest.strip_prefix("echo "))?;
    if ARCHITECTURES.contains(&architecture) && sum.chars().all(|c| c.is_ascii_hexdigit()) {
        Some(sum)
    } else {
        None
    }
}

fn policy_given_to(install: &ShellCommand) -> Option<&str> {
    let mut rest = install
        .arguments()
        .skip_while(|word| !word.starts_with(POLICY_FLAG));
    rest.next()?
        .split_once('=')
        .map(|(_, policy)| policy)
        .or(rest.next())
        .or(Some(""))
}

impl GivenPolicy {
    pub fn check_against(&self, wanted: OnFailure, findings: &mut Findings) {
        let given = self.policy;
        if given != wanted {
            let message = format!(
                "prejoin is installed with the policy `{given}`, and the config's `onFailure` is `{wanted}`"
            );
            let fix =
                format!("{REGENERATE}; in a script of your own, write `{POLICY_FLAG} {wanted}`");
            findings.add(
                &PREJOIN_POLICY,
                self.script.at_offset(self.offset).showing(POLICY_FLAG),
                message,
                fix,
            );
        }
    }
}
