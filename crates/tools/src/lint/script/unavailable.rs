//! What does not exist yet, or at all, when a script runs.

use super::command::{ShellCommand, Work, is_nodeadm_init};
use crate::lint::findings::Findings;
use crate::lint::image::Origin;
use crate::lint::rules::{SCRIPT_DEADLOCK, SCRIPT_MISSING_PROGRAM, SCRIPT_TOO_EARLY};
use crate::table;
use prejoin_core::text::redact::quoted;
use prejoin_core::text::{Site, contains_any};

const DO_IT_LATER: &str =
    "do it in a unit that is ordered after nodeadm-run, or in a hook with `when: afterKubelet`";

pub struct Unavailable<'a> {
    /// Those of `unavailable.txt` whose need no command meets: a name, and that need.
    rows: Vec<[&'a str; 2]>,
    /// Whether any command could end a loop whose condition never holds.
    has_way_out: bool,
}

impl<'a> Unavailable<'a> {
    /// `mount_path` is the NodeConfig's place for the local disks.
    pub fn among<'c>(
        commands: &(impl Iterator<Item = &'c ShellCommand> + Clone),
        origin: Origin,
        mount_path: Option<&'a str>,
    ) -> Self {
        let own_row = mount_path
            .filter(|path| path.starts_with('/') && path.len() > 1)
            .map(|path| [path.trim_end_matches('/'), "disks", ""]);
        let mut rows = Vec::new();
        for [name, need, package] in table::rows(include_str!("unavailable.txt")).chain(own_row) {
            let is_met = commands.clone().any(|command| match need {
                "install" => origin == Origin::Own || installs(command, &[name, package]),
                _ if is_nodeadm_init(command) => true,
                "disks" => matches!(command.program(), "mount" | "mdadm" | "setup-local-disks"),
                // kubelet's unit wants containerd's.
                unit => command.starts_unit(unit) || command.starts_unit("kubelet"),
            });
            if !is_met {
                rows.push([name, need]);
            }
        }
        let has_way_out = commands.clone().any(|command| {
            matches!(command.program(), "break" | "exit" | "return" | "timeout")
                || command.words.iter().any(|word| {
                    contains_any(word, &["-lt", "-le", "-gt", "-ge", "-eq", "SECONDS", "++"])
                })
        });
        Self { rows, has_way_out }
    }

    pub fn check(&self, command: &ShellCommand, site: Site<'_>, findings: &mut Findings) {
        let Some(&[name, need]) = self.rows.iter().find(|[name, _]| uses(command, name)) else {
            return;
        };
        let shown = quoted(name);
        let (rule, message, fix) = match need {
            "install" => (
                &SCRIPT_MISSING_PROGRAM,
                format!("EKS's AMI has no {shown}, and no script installs it"),
                "install it first; for containers the AMI has nerdctl and ctr, which work once containerd runs",
            ),
            _ if command.is_background
                || command
                    .arguments()
                    .any(|word| ["--version", "config", "login"].contains(&word)) =>
            {
                return;
            }
            "disks" => (
                &SCRIPT_TOO_EARLY,
                format!(
                    "the script uses {shown}, and nodeadm-run sets up the local disks only after the scripts"
                ),
                DO_IT_LATER,
            ),
            unit => (
                &SCRIPT_TOO_EARLY,
                format!(
                    "{shown} needs {unit} to run, and nodeadm-run starts that only after the scripts"
                ),
                DO_IT_LATER,
            ),
        };
        let is_endless = command.is_awaited && !command.is_conditional && !self.has_way_out;
        let rule = if is_endless && need != "install" {
            &SCRIPT_DEADLOCK
        } else {
            rule
        };
        let added = findings.add(rule, site.showing(name), message, fix);
        if command.is_conditional {
            added.into_note("if this branch is taken, the command does not do its work");
        }
    }
}

fn installs(command: &ShellCommand, names: &[&str]) -> bool {
    let brings_files = !matches!(command.work(), Work::Leaves | Work::Removes | Work::Unknown);
    let mut programs = command.outputs.iter().filter(|path| path.contains("bin/"));
    brings_files && command.arguments().any(|word| contains_any(word, names))
        || programs.any(|path| contains_any(path, names))
}

fn uses(command: &ShellCommand, name: &str) -> bool {
    if let Some(unit) = name.strip_suffix(".service") {
        command.is_awaited
            && command.program() == "systemctl"
            && (command.has(unit) || command.has(name))
    } else if name.starts_with('/') {
        // A link may be made before what it points to.
        let mut paths = command.used_words().filter(|_| command.program() != "ln");
        paths.any(|word| {
            word.strip_prefix(name)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        })
    } else {
        command.program() == name
    }
}
