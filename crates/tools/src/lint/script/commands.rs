//! Commands that do harm, or nothing, on an AL2023 node. Each rule is one method, which looks at one command.

use std::collections::HashSet;

use super::al2::{self, BOOTSTRAP};
use super::command::{ShellCommand, is_nodeadm_init, sources};
use super::unavailable::Unavailable;
use super::{Script, containerd, variables};
use crate::lint::findings::{Added, Findings};
use crate::lint::image::Origin;
use crate::lint::launcher::Launcher;
use crate::lint::node_config::NodeConfig;
use crate::lint::rules::{
    AL2_BOOTSTRAP, AL2_PATH, CONTAINERD_DATA, NODEADM_INIT, PROXY_TOO_LATE, SCRIPT_DEADLOCK,
};
use prejoin_core::config::yaml::YamlNode;
use prejoin_core::finding::DiagnosticRule;
use prejoin_core::text::{Site, contains_any, starts_with_any};

/// What the rest of the user data says, which can make a command harmless.
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is a fact of its own, not a state"
)]
pub struct ScriptContext<'a> {
    unavailable: Unavailable<'a>,
    launcher: Launcher,
    has_cluster: bool,
    variables_in_use: HashSet<&'static str>,
    tells_systems_apart: bool,
    keeps_sandbox_image: bool,
    nodeadm_needs_no_proxy: bool,
}

/// One command, and where to report on it.
struct Checked<'a> {
    command: &'a ShellCommand,
    site: Site<'a>,
    context: &'a ScriptContext<'a>,
    findings: &'a mut Findings,
}

pub fn check(
    script: &Script,
    commands: &[ShellCommand],
    context: &ScriptContext<'_>,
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
        let site = script.source.at_offset(command.offset);
        variables::check(
            command,
            site,
            &context.variables_in_use,
            context.launcher,
            findings,
        );
        context.unavailable.check(command, site, findings);
        containerd::check_edit(command, site, findings);
        let mut checked = Checked {
            command,
            site,
            context,
            findings,
        };
        checked.al2_path();
        checked.nodeadm_init(script.runs_at_early_boot());
        checked.deadlock();
        checked.containerd_data();
        checked.late_proxy();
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

impl<'a> ScriptContext<'a> {
    pub fn new(
        scripts: &[Script],
        commands: impl Iterator<Item = &'a ShellCommand> + Clone,
        configs: &'a [NodeConfig<'_>],
        origin: Origin,
        launcher: Launcher,
        has_cluster: bool,
    ) -> Self {
        let mount_path = values(configs, "spec.instance.localStorage.mountPath").last();
        Self {
            unavailable: Unavailable::among(&commands, origin, mount_path.map(YamlNode::as_str)),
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

impl Checked<'_> {
    fn report(
        &mut self,
        rule: &DiagnosticRule,
        shown: &'static str,
        message: &str,
        fix: &str,
    ) -> Added<'_> {
        self.findings
            .add(rule, self.site.showing(shown), message, fix)
    }

    fn al2_path(&mut self) {
        let command = self.command;
        let launcher = self.context.launcher;
        if command
            .words
            .first()
            .is_some_and(|program| program == BOOTSTRAP.name)
        {
            let message =
                "the script calls AL2's bootstrap.sh, which AL2023 has replaced with a NodeConfig";
            self.report(
                &AL2_BOOTSTRAP,
                BOOTSTRAP.name,
                message,
                &BOOTSTRAP.fix(launcher),
            )
            .hiding_a_node_config();
        } else if let Some(path) = al2::PATHS
            .iter()
            .find(|path| command.used_words().any(|word| word == path.name))
        {
            let message = format!("{} is AL2's, and AL2023 does not use it", path.name);
            let added = self.report(&AL2_PATH, path.name, &message, &path.fix(launcher));
            if command.is_conditional {
                added.into_note("if this branch is taken, the command fails or has no effect");
            }
        }
    }

    fn nodeadm_init(&mut self, is_at_early_boot: bool) {
        let command = self.command;
        let skips_run = command
            .arguments()
            .any(|word| word.split(['=', ',']).any(|phase| phase == "run"));
        if !is_nodeadm_init(command) || skips_run {
            return;
        }
        // Without a NodeConfig in the user data, this call is all that joins the node.
        let fix = if !self.context.has_cluster {
            "first put the whole NodeConfig in the user data, as a MIME part of type application/node.eks.aws; \
             only then remove the call"
        } else if sources(command).any(|source| source.starts_with("file://")) {
            "move its settings to a NodeConfig part of the user data, and then remove the call"
        } else {
            "remove the call; nodeadm-run makes it once the scripts have ended"
        };
        let added = self.report(
            &NODEADM_INIT,
            "nodeadm init",
            "the script calls `nodeadm init` itself",
            fix,
        );
        if is_at_early_boot && !command.is_background {
            added.into_error("a boothook or `bootcmd` holds up the boot while nodeadm waits for containerd and kubelet, so the node may never join; if they start, it is before any script");
        }
    }

    /// These units are ordered after cloud-final, whose script would wait for them.
    fn deadlock(&mut self) {
        let command = self.command;
        let waits = !command.has("--no-block") && !command.is_background;
        for unit in ["nodeadm-run", "prejoin"] {
            if waits && command.starts_unit(unit) {
                let message = format!(
                    "the script waits for {unit}.service, which starts only after the scripts have ended"
                );
                self.report(
                    &SCRIPT_DEADLOCK,
                    unit,
                    &message,
                    "add `--no-block`, or leave the unit to the boot",
                );
            }
        }
    }

    fn containerd_data(&mut self) {
        if let Some(verb) = containerd::loss(self.command)
            && !self.context.keeps_sandbox_image
        {
            let message = format!(
                "the script {verb} {}, and keeps no copy of what is there",
                containerd::ROOT
            );
            let fix = "copy its content to the new disk first, or use `spec.instance.localStorage`";
            self.report(&CONTAINERD_DATA, containerd::ROOT, &message, fix);
        }
    }

    /// A proxy for the script's own downloads, or for containerd and kubelet, is in time.
    fn late_proxy(&mut self) {
        let command = self.command;
        let is_system_wide =
            command.targets().any(is_for_nodeadm) || command.has("set-environment");
        if is_system_wide
            && !self.context.nodeadm_needs_no_proxy
            && command.program() != "grep"
            && command.text().any(sets_proxy)
        {
            let message = "the proxy is set by cloud-init, which runs after nodeadm-config has called the EC2 API";
            let fix = "set HTTPS_PROXY and NO_PROXY under `spec.instance.environment.default` in the NodeConfig";
            self.report(&PROXY_TOO_LATE, "HTTPS_PROXY", message, fix);
        }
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
