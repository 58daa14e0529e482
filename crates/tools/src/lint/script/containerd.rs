//! What a script does to containerd's data, which holds the AMI's only copy of the sandbox image.

use super::command::ShellCommand;
use prejoin_core::text::contains_any;

pub const ROOT: &str = "/var/lib/containerd";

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
