//! The top level of `--help`, which lists the commands by job. clap has only one heading for them.

use std::fmt::Write;

use clap::{Command, CommandFactory};

use super::Cli;

const GROUPS: [(&str, &[&str]); 5] = [
    ("Try it", &["demo"]),
    ("Before you launch nodes", &["plan", "user-data", "lint", "config"]),
    ("On a node", &["status", "explain", "probe", "apply", "revert", "release"]),
    ("Set up a node (user data and systemd run these)", &["install", "uninstall", "gate", "daemon", "nri", "publish"]),
    ("For editors and shells", &["schema", "completions"]),
];

pub fn command() -> Command {
    let command = Cli::command();
    let (heading, literal) = (command.get_styles().get_header(), command.get_styles().get_literal());
    let mut listing = String::new();
    for (job, names) in GROUPS {
        // macOS has only some of them.
        let present: Vec<_> = names.iter().filter_map(|name| command.find_subcommand(name)).collect();
        if !present.is_empty() {
            let _ = write!(listing, "\n{heading}{job}:{heading:#}\n");
        }
        for each in present {
            let (name, about) = (each.get_name(), each.get_about().unwrap_or_default());
            let _ = writeln!(listing, "  {literal}{name:12}{literal:#} {about}");
        }
    }
    let options = format!("{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    command.help_template(format!("{{about-with-newline}}\n{{usage-heading}} {{usage}}\n{listing}\n{options}"))
}

#[test]
fn every_command_is_listed_once_and_fits_a_line() {
    let help = command().render_help().to_string();
    for each in Cli::command().get_subcommands().filter(|each| !each.is_hide_set()) {
        let lines: Vec<_> = help.lines().filter(|line| line.starts_with(&format!("  {} ", each.get_name()))).collect();
        assert!(matches!(lines[..], [line] if line.len() <= 80), "{}: {lines:?}", each.get_name());
    }
}
