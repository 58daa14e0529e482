//! `--help`, completions and man pages.

use std::fmt::Write;
use std::path::Path;

use clap::Command;
use prejoin_core::file::FileError;
use prejoin_core::finding::Explain;
use prejoin_tools::cli::output::{Exit, complain, print};

const GROUPS: [(&str, &[&str]); 5] = [
    ("Try it", &["demo"]),
    (
        "Before you launch nodes",
        &["plan", "user-data", "lint", "config"],
    ),
    (
        "On a node",
        &["status", "explain", "probe", "apply", "revert", "release"],
    ),
    (
        "Set up a node (user data and systemd run these)",
        &["install", "uninstall", "gate", "daemon", "nri", "publish"],
    ),
    ("For editors and shells", &["schema", "completions"]),
];

/// Lists the commands by job. clap has only one heading for them.
pub fn grouped(command: Command) -> Command {
    let heading = command.get_styles().get_header();
    let literal = command.get_styles().get_literal();
    let mut listing = String::new();
    for (job, names) in GROUPS {
        // macOS has only some of them.
        let present: Vec<_> = names
            .iter()
            .filter_map(|name| command.find_subcommand(name))
            .collect();
        if !present.is_empty() {
            let _ = write!(listing, "\n{heading}{job}:{heading:#}\n");
        }
        for each in present {
            let name = each.get_name();
            let about = each.get_about().unwrap_or_default();
            let _ = writeln!(listing, "  {literal}{name:12}{literal:#} {about}");
        }
    }
    let options = format!("{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    command.help_template(format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n{listing}\n{options}"
    ))
}

pub fn print_completions(mut command: Command, shell: clap_complete::Shell) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "prejoin", &mut script);
    print(&String::from_utf8_lossy(&script))
}

pub fn write_man_pages(command: Command, dir: &Path) -> Exit {
    let Err(error) = clap_mangen::generate_to(command, dir).map_err(FileError::of("write in", dir))
    else {
        return Exit::Done;
    };
    complain(&[error.error()]);
    Exit::Failed
}
