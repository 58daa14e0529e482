//! What a script does to containerd's config, and to its data, which holds the AMI's only copy of the sandbox image.

use super::command::ShellCommand;
use crate::lint::findings::Findings;
use crate::lint::node_config::containerd::{IGNORED, NEW_TABLES, OLD_TABLE, USE_HOSTS};
use crate::lint::rules::CONTAINERD_CONFIG;
use prejoin_core::finding::Severity;
use prejoin_core::text::{Site, contains_any};

pub const ROOT: &str = "/var/lib/containerd";

/// nodeadm-config has written the file before any script runs: with containerd 2, always as version 3.
pub fn check_edit(command: &ShellCommand, site: Site<'_>, findings: &mut Findings) {
    if !command
        .targets()
        .any(|file| file == "/etc/containerd/config.toml")
    {
        return;
    }
    let text = command.text().collect::<String>().replace(['\\', ' '], "");
    let has_new_table = contains_any(&text, &NEW_TABLES);
    // A file with a version replaces nodeadm's, and is not merged with it.
    let is_whole = contains_any(&text, &["version=2", "version=3"]);
    if has_new_table && !is_whole && text.contains("registry.mirrors") {
        let message = "the script adds `registry.mirrors`, which containerd refuses beside nodeadm's `config_path`";
        let added = findings.add(&CONTAINERD_CONFIG, site, message, USE_HOSTS);
        if command.is_conditional {
            added.into_warning("if this branch is taken, the node does not join");
        }
    } else if !has_new_table && text.contains(OLD_TABLE) && !text.contains("version=2") {
        let message = format!(
            "the script edits containerd's config under `{OLD_TABLE}`, which version 3 of that file no longer uses"
        );
        let fix = if text.contains("registry.mirrors") {
            USE_HOSTS
        } else {
            "move the settings to the NodeConfig's `spec.containerd.config`, where nodeadm migrates them"
        };
        let added = findings.add(&CONTAINERD_CONFIG, site, message, fix);
        added.regrade(
            if command.is_conditional {
                Severity::Note
            } else {
                Severity::Warning
            },
            IGNORED,
        );
    }
}

/// How `command` puts the data out of reach, as a verb.
pub fn loss(command: &ShellCommand) -> Option<&'static str> {
    match command.program() {
        "mount" if mount_point(command).is_some_and(covers_root) => Some("mounts over"),
        "rm" if command.operands().any(covers_root) => Some("removes"),
        _ if command.targets().any(|file| file == "/etc/fstab") && writes_entry(command) => {
            Some("has /etc/fstab mount over")
        }
        _ => None,
    }
}

/// Whether the commands copy the data, or fetch the image again.
pub fn keeps_sandbox_image<'a>(mut commands: impl Iterator<Item = &'a ShellCommand>) -> bool {
    let mut works_there = false;
    commands.any(|command| match command.program() {
        "cd" | "pushd" | "for" => {
            works_there |= command.operands().any(holds_data);
            false
        }
        "cp" | "mv" | "rsync" if command.operands().next_back().is_some_and(is_aside) => false,
        "cp" | "mv" | "rsync" | "tar" => works_there || command.arguments().any(holds_data),
        "cache-pause-container" => true,
        _ => command.words.iter().any(|word| word.contains("pause")) && !command.is_inert(),
    })
}

fn covers_root(path: &str) -> bool {
    matches!(path.trim_end_matches(['/', '*', '.']), ROOT | "/var/lib")
}

fn holds_data(word: &str) -> bool {
    let path = word.rsplit('=').next().unwrap_or(word);
    // Only the running script knows what a variable or a pattern stands for.
    let may_match = path
        .split_once(['$', '*', '{'])
        .is_some_and(|(fixed, _)| fixed.starts_with("/var/lib") && ROOT.starts_with(fixed));
    covers_root(path)
        || may_match
        || path
            .strip_prefix(ROOT)
            .is_some_and(|rest| rest.starts_with('/'))
}

/// A backup such as `containerd.old` helps only if it is copied back.
fn is_aside(path: &str) -> bool {
    let suffix = path.strip_prefix(ROOT).filter(|_| !holds_data(path));
    suffix.is_some_and(|suffix| contains_any(suffix, &["old", "bak", "backup", "orig"]))
}

/// `None` also where an existing mount is only changed.
fn mount_point(command: &ShellCommand) -> Option<&str> {
    const TAKE_A_VALUE: [&str; 6] = ["-o", "-t", "-L", "-U", "--options", "--types"];
    if command
        .arguments()
        .any(|word| word.starts_with("--make-") || word.contains("remount"))
    {
        return None;
    }
    let pair = command
        .words
        .windows(2)
        .rfind(|pair| !TAKE_A_VALUE.contains(&&*pair[0]) && !pair[1].starts_with('-'))?;
    Some(&pair[1])
}

/// An entry's first field is what is mounted, and not where.
fn writes_entry(command: &ShellCommand) -> bool {
    let words = command.words.join(" ");
    words.lines().chain(command.input.lines()).any(|line| {
        let mut fields = line
            .split_whitespace()
            .skip_while(|word| matches!(*word, "echo" | "printf") || word.starts_with('-'));
        fields.next().is_some_and(|source| !source.starts_with('#')) && fields.any(covers_root)
    })
}
