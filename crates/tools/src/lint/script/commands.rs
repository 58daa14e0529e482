//! Commands that do harm, or nothing, on an AL2023 node. Each rule is one function, which looks at one command.

use std::collections::HashSet;

use super::al2::{self, BOOTSTRAP};
use super::command::{ShellCommand, is_nodeadm_init, sources};
use super::{Script, containerd, variables};
use crate::lint::findings::Findings;
use crate::lint::launcher::Launcher;
use crate::lint::node_config::NodeConfig;
use crate::lint::rules::{
    AL2_BOOTSTRAP, AL2_PATH, CONTAINERD_DATA, NODEADM_INIT, PROXY_TOO_LATE, SCRIPT_DEADLOCK,
};
use prejoin_core::config::yaml::YamlNode;
use prejoin_core::text::{Site, SourceText, contains_any, starts_with_any};

type Check = fn(&ShellCommand, Site<'_>, &ScriptContext, &mut Findings);

const CHECKS: [Check; 6] = [
    al2_path,
    al2_variable,
    nodeadm_init,
    deadlock,
    containerd_data,
    late_proxy,
];

/// What the rest of the user data says, which can make a command harmless.
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is a fact of its own, not a state"
)]
pub struct ScriptContext {
    launcher: Launcher,
    has_cluster: bool,
    variables_in_use: HashSet<&'static str>,
    tells_systems_apart: bool,
    keeps_sandbox_image: bool,
    nodeadm_needs_no_proxy: bool,
}

pub fn check(
    script: &SourceText,
    commands: &[ShellCommand],
    context: &ScriptContext,
    findings: &mut Findings,
) {
    // What follows `[ -f /etc/eks/bootstrap.sh ] || exit` is as good as a branch.
    let exit = commands.windows(2).position(|pair| {
        tells_systems_apart(&pair[0]) && pair[1].program() == "exit" && pair[1].is_conditional
    });
    for command in &commands[..exit.unwrap_or(commands.len())] {
        // Such a branch may be for another system.
        if command.is_conditional && context.tells_systems_apart {
            continue;
        }
        for check in CHECKS {
            check(command, script.at_offset(command.offset), context, findings);
        }
    }
}

fn tells_systems_apart(command: &ShellCommand) -> bool {
    command
        .words
        .iter()
        .any(|word| contains_any(word, &["os-release", "system-release"]))
        || command.is_probe() && command.arguments().any(is_only_on_one_system)
}

fn is_only_on_one_system(word: &str) -> bool {
    word.ends_with("nodeadm") || al2::PATHS.iter().any(|path| word.ends_with(path.name))
}

impl ScriptContext {
    pub fn new<'a>(
        scripts: &[Script],
        commands: impl Iterator<Item = &'a ShellCommand> + Clone,
        configs: &[NodeConfig<'_>],
        launcher: Launcher,
        has_cluster: bool,
    ) -> Self {
        Self {
            launcher,
            has_cluster,
            variables_in_use: variables::in_use(scripts),
            tells_systems_apart: commands.clone().any(tells_systems_apart),
            keeps_sandbox_image: containerd::keeps_sandbox_image(commands)
                || values(configs, "spec.containerd.config")
                    .any(|toml| toml.as_str().contains("sandbox")),
            nodeadm_needs_no_proxy: values(configs, "spec.featureGates.InstanceIdNodeName")
                .any(YamlNode::is_true)
                || values(configs, "spec.instance.environment.default")
                    .any(|names| names.find(mentions_proxy).is_some()),
        }
    }
}

fn values<'a>(configs: &'a [NodeConfig<'_>], path: &str) -> impl Iterator<Item = &'a YamlNode> {
    configs
        .iter()
        .filter_map(move |config| config.root.get(path))
}

fn al2_path(
    command: &ShellCommand,
    site: Site<'_>,
    context: &ScriptContext,
    findings: &mut Findings,
) {
    if command
        .words
        .first()
        .is_some_and(|program| program == BOOTSTRAP.name)
    {
        let message =
            "the script calls AL2's bootstrap.sh, which AL2023 has replaced with a NodeConfig";
        let added = findings.add(
            &AL2_BOOTSTRAP,
            site.showing(BOOTSTRAP.name),
            message,
            BOOTSTRAP.fix(context.launcher),
        );
        return added.hiding_a_node_config();
    }
    let uses_words = !command.is_inert() && !command.is_probe();
    let used = command
        .words
        .iter()
        .filter(|_| uses_words)
        .chain(&command.outputs);
    if let Some(path) = al2::PATHS
        .iter()
        .find(|path| used.clone().any(|word| word == path.name))
    {
        let message = format!("{} is AL2's, and AL2023 does not use it", path.name);
        let added = findings.add(
            &AL2_PATH,
            site.showing(path.name),
            message,
            path.fix(context.launcher),
        );
        if command.is_conditional {
            added.into_note("if this branch is taken, the command fails or has no effect");
        }
    }
}

fn al2_variable(
    command: &ShellCommand,
    site: Site<'_>,
    context: &ScriptContext,
    findings: &mut Findings,
) {
    variables::check(
        command,
        site,
        &context.variables_in_use,
        context.launcher,
        findings,
    );
}

fn nodeadm_init(
    command: &ShellCommand,
    site: Site<'_>,
    context: &ScriptContext,
    findings: &mut Findings,
) {
    let skips_run = command
        .arguments()
        .any(|word| word.split(['=', ',']).any(|phase| phase == "run"));
    if is_nodeadm_init(command) && !skips_run {
        let has_own_config = sources(command).any(|source| source.starts_with("file://"));
        // Without a NodeConfig in the user data, this call is all that joins the node.
        let fix = if !context.has_cluster {
            "first put the whole NodeConfig in the user data, as a MIME part of type application/node.eks.aws; \
             only then remove the call"
        } else if has_own_config {
            "move its settings to a NodeConfig part of the user data, and then remove the call"
        } else {
            "remove the call; nodeadm-run makes it once the scripts have ended"
        };
        findings.add(
            &NODEADM_INIT,
            site.showing("nodeadm init"),
            "the script calls `nodeadm init` itself",
            fix,
        );
    }
}

/// These units are ordered after cloud-final, whose script would wait for them.
fn deadlock(command: &ShellCommand, site: Site<'_>, _: &ScriptContext, findings: &mut Findings) {
    let starts = command.has("start") || command.has("restart") || command.has("--now");
    let waits = command.program() == "systemctl"
        && starts
        && !command.has("--no-block")
        && !command.is_background;
    let unit = ["nodeadm-run", "prejoin"].into_iter().find(|unit| {
        command
            .operands()
            .any(|word| word.trim_end_matches(".service") == *unit)
    });
    if let Some(unit) = unit.filter(|_| waits) {
        let message = format!(
            "the script waits for {unit}.service, which starts only after the scripts have ended"
        );
        findings.add(
            &SCRIPT_DEADLOCK,
            site.showing(unit),
            message,
            "add `--no-block`, or leave the unit to the boot",
        );
    }
}

fn containerd_data(
    command: &ShellCommand,
    site: Site<'_>,
    context: &ScriptContext,
    findings: &mut Findings,
) {
    if let Some(verb) = containerd::loss(command).filter(|_| !context.keeps_sandbox_image) {
        let message = format!(
            "the script {verb} {}, and keeps no copy of what is there",
            containerd::ROOT
        );
        let fix = "copy its content to the new disk first, or use `spec.instance.localStorage`";
        findings.add(
            &CONTAINERD_DATA,
            site.showing(containerd::ROOT),
            message,
            fix,
        );
    }
}

/// A proxy for the script's own downloads, or for containerd and kubelet, is in time.
fn late_proxy(
    command: &ShellCommand,
    site: Site<'_>,
    context: &ScriptContext,
    findings: &mut Findings,
) {
    let is_system_wide = command.targets().any(is_for_nodeadm) || command.has("set-environment");

    if is_system_wide
        && !context.nodeadm_needs_no_proxy
        && command.program() != "grep"
        && command.text().any(sets_proxy)
    {
        let message = "the proxy is set by cloud-init, which runs after nodeadm-config has called the EC2 API";
        let fix = "set HTTPS_PROXY and NO_PROXY under `spec.instance.environment.default` in the NodeConfig";
        findings.add(&PROXY_TOO_LATE, site.showing("HTTPS_PROXY"), message, fix);
    }
}

fn is_for_nodeadm(file: &str) -> bool {
    file == "/etc/environment"
        || starts_with_any(
            file,
            &["/etc/systemd/system.conf", "/etc/systemd/system/nodeadm"],
        )
}

/// A pattern that finds the setting, to remove it, has no address after the `=`.
fn sets_proxy(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let mut values = ["http_proxy=", "https_proxy="]
        .into_iter()
        .flat_map(|name| text.split(name).skip(1));
    !text.ends_with("/d")
        && values.any(|value| {
            value
                .trim_start_matches(['"', '\''])
                .starts_with(|c: char| c.is_ascii_alphanumeric() || "$%[{".contains(c))
        })
}

fn mentions_proxy(text: &str) -> bool {
    contains_any(&text.to_ascii_lowercase(), &["http_proxy", "https_proxy"])
}
