//! The scripts that cloud-init runs: after nodeadm-config, and before nodeadm-run.

mod al2;
mod called;
mod cloud_config;
mod command;
mod commands;
mod config_file;
mod containerd;
mod flow;
mod installer;
mod invocation;
pub mod object;
mod paths;
mod shell;
mod tuning;
mod unavailable;
mod variables;
mod written;

use self::called::Called;
pub use self::cloud_config::scripts as in_cloud_config;
use self::command::{ShellCommand, Unended, Work, is_nodeadm_init};
use self::commands::ScriptContext;
use self::installer::GivenPolicy;
use self::invocation::Invocation;
pub use self::invocation::Script;
pub use self::written::NodeConfigFiles;
use super::findings::Findings;
use super::launcher::Launcher;
use super::node_config::NodeConfig;
use super::nodes::Nodes;
use super::rules::{SCRIPT_HERE_DOCUMENT, SCRIPT_SHEBANG};
use crate::launch::generate::mentions_installer;
use prejoin_core::text::SourceText;

/// What the scripts do that bears on the rest of the user data.
#[derive(Debug, Default)]
pub struct Effects {
    pub installs_prejoin: bool,
    /// Whether one runs `nodeadm init` on a config of its own.
    pub brings_node_config: bool,
    pub node_configs: NodeConfigFiles,
    /// The prejoin config that one writes to a file. On the node, that goes before any in a NodeConfig.
    pub config_file: Option<SourceText>,
    pub policies: Vec<GivenPolicy>,
    /// Those of every script but prejoin's installer. `None` if one is in another language.
    pub commands: Option<Vec<ShellCommand>>,
}

/// `has_cluster` says whether nodeadm-config finds the cluster without the scripts.
pub fn check(
    scripts: &[Script],
    configs: &[NodeConfig<'_>],
    launcher: Launcher,
    has_cluster: bool,
    nodes: &Nodes,
    findings: &mut Findings,
) -> Effects {
    let mut effects = Effects::default();
    let mut parsed = Vec::new();
    for script in scripts {
        parsed.push((script, within_limit(script, || script.parse(), findings)));
    }
    let called = Called::among(&parsed);
    for each in &called {
        parsed.push((
            &each.script,
            within_limit(&each.script, || each.parse(), findings),
        ));
    }
    let mut all = parsed.iter().flat_map(|(_, commands)| commands);
    let context = ScriptContext::new(
        scripts,
        all.clone(),
        configs,
        nodes.image.origin,
        launcher,
        has_cluster,
    );
    for (script, commands) in &parsed {
        check_shebang(script, findings);
        check_here_documents(script, commands, findings);
        commands::check(script, commands, &context, findings);
        effects.config_file =
            config_file::check(&script.source, commands, nodes, findings).or(effects.config_file);
        if !matches!(script.start, Invocation::Written(_)) {
            effects
                .policies
                .extend(installer::check(&script.source, commands, nodes, findings));
        }
        tuning::check(&script.source, commands, findings);
        // What another language does cannot be told.
        effects.installs_prejoin |=
            commands.is_empty() && !script.is_shell() && script.source.content.contains("prejoin");
    }
    effects.installs_prejoin |= all.clone().any(installs_prejoin);
    // One that is damaged has been reported.
    effects.installs_prejoin |= scripts
        .iter()
        .any(|script| mentions_installer(&script.source.content));
    effects.node_configs = NodeConfigFiles::in_scripts(&parsed);
    effects.brings_node_config = all.any(|command| {
        is_nodeadm_init(command) && command.arguments().any(|word| word.contains("file://"))
    });
    if scripts.iter().all(Script::is_shell) {
        parsed.retain(|(script, _)| !mentions_installer(&script.source.content));
        effects.commands = Some(
            parsed
                .into_iter()
                .flat_map(|(_, commands)| commands)
                .collect(),
        );
    }
    effects
}

/// Variables can make more commands of a script than it has room for.
fn within_limit(
    script: &Script,
    parse: impl Fn() -> Vec<ShellCommand>,
    findings: &mut Findings,
) -> Vec<ShellCommand> {
    if findings.growth.is_excessive() {
        return Vec::new();
    }
    let commands = parse();
    let excess = commands
        .len()
        .saturating_sub(script.source.content.len() / 2);
    findings.growth.add(size_of::<ShellCommand>() * excess);
    commands
}

fn check_here_documents(script: &Script, commands: &[ShellCommand], findings: &mut Findings) {
    let found = commands
        .iter()
        .find_map(|command| Some((command.offset, command.unended()?)));
    // The installer has a rule of its own.
    let Some((offset, fault)) = found.filter(|_| !mentions_installer(&script.source.content))
    else {
        return;
    };
    let fix = match fault {
        Unended::NoEndWord => "after its text, add a line with only the word that follows `<<`",
        Unended::SpaceAroundEndWord => "remove the white space around the word that ends it",
    };
    findings.add(
        &SCRIPT_HERE_DOCUMENT,
        script.source.at_offset(offset),
        "this here-document never ends",
        fix,
    );
}

fn check_shebang(script: &Script, findings: &mut Findings) {
    let text = script.text();
    if text.starts_with("#!")
        || !matches!(script.start, Invocation::Executed | Invocation::Boothook)
    {
        return;
    }
    let (message, fix) = if text.trim_start().starts_with("#!") {
        (
            "the script has white space before its `#!`",
            "make `#!` its first two characters",
        )
    } else {
        ("the script has no `#!` line", "start it with `#!/bin/bash`")
    };
    let added = findings.add(&SCRIPT_SHEBANG, script.source.at_offset(0), message, fix);
    // AWS's own examples have boothooks without one, so its build of cloud-init may differ.
    if matches!(script.start, Invocation::Boothook) {
        added.into_note("upstream's cloud-init cannot execute such a boothook");
    }
}

/// Generous, since an installer can take many forms: only fetching the binary, or writing its config, is not one.
fn installs_prejoin(command: &ShellCommand) -> bool {
    let mentions = command
        .words
        .iter()
        .any(|word| word.contains("prejoin") && !word.contains(".log"));
    let runs_install = command.operands().next() == Some("install");
    if command.program() == "prejoin" {
        return runs_install || command.has("gate") || command.has("apply");
    }
    match command.work() {
        Work::Downloads => {
            mentions
                && command
                    .arguments()
                    .any(|word| word.contains(".sh") && !word.contains(".sha"))
        }
        Work::Installs | Work::Unknown => {
            mentions || command.program().contains('$') && runs_install
        }
        Work::Leaves | Work::Removes | Work::Copies | Work::Unpacks => false,
    }
}
