//! kubelet's arguments, and what prejoin adds to them.
//!
//! Several `--node-labels` add up. Taints never do: the last `--register-with-taints` replaces every earlier one and
//! the config's list, so ours has to repeat those that are in force.

use std::path::Path;

use prejoin_core::config::{given, yaml};
use prejoin_core::file::read_if_present;
use prejoin_core::finding::{Explain, Finding, Result};
use prejoin_core::model::Publication;
use serde::Deserialize;

use super::files::paths_matching;

pub const ARGUMENTS_VARIABLE: &str = "NODEADM_KUBELET_ARGS";
pub const TAINT: &str = "readiness.k8s.io/prejoin=failed:NoSchedule";
/// nodeadm's.
pub const ENVIRONMENT_FILE: &str = "/etc/eks/kubelet/environment";
const TAINTS_FLAG: &str = "--register-with-taints";
const CORRECT_THE_NODE_CONFIG: &str =
    "correct `spec.kubelet` in the NodeConfig; `prejoin lint` checks it";

/// The value of [`ARGUMENTS_VARIABLE`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KubeletArguments {
    text: String,
    words: Vec<String>,
}

/// As much of a `KubeletConfiguration`, or of a drop-in for one, as concerns taints.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KubeletConfig {
    #[serde(default, deserialize_with = "given")]
    register_with_taints: Option<TaintList>,
}

/// Null in a drop-in removes the list, as a JSON merge patch has it.
#[derive(Debug, Deserialize)]
struct TaintList(Option<Vec<Taint>>);

#[derive(Debug, Deserialize)]
struct Taint {
    key: String,
    value: Option<String>,
    effect: String,
}

impl KubeletArguments {
    pub fn new(text: &str) -> Result<Self> {
        Ok(Self {
            text: text.trim().to_owned(),
            words: split(text)?,
        })
    }

    /// As nodeadm, and any script after it, has left them.
    pub fn read() -> Result<Self> {
        Self::in_environment_file(&read_nodeadms(ENVIRONMENT_FILE)?)
    }

    /// nodeadm writes the value bare. Scripts that edit the file often put it in quotes.
    pub fn in_environment_file(file: &str) -> Result<Self> {
        let file = file.replace("\\\n", "");
        let mut assignments = file.lines().filter_map(|line| line.split_once('='));
        let Some((_, value)) = assignments.rfind(|(name, _)| name.trim() == ARGUMENTS_VARIABLE)
        else {
            let fix = "check that nodeadm-config has run, and that no script removes the variable";
            return Err(Finding::error(
                format!("kubelet's environment has no {ARGUMENTS_VARIABLE}"),
                fix,
            ));
        };
        let value = value.trim();
        if value.starts_with(['"', '\'']) {
            Self::new(&split(value)?.join(" "))
        } else {
            Self::new(value)
        }
    }

    /// Fails unless all that decides kubelet's taints reaches it through the variable. `command` is its `ExecStart=`.
    pub fn check_command(command: &str) -> Result<()> {
        let variable = format!("${ARGUMENTS_VARIABLE}");
        let (own, others): (Vec<_>, Vec<_>) = command
            .split_whitespace()
            .partition(|word| *word == variable);
        if own.is_empty() || others.into_iter().any(may_set_taints) {
            return Err(Finding::error(
                format!(
                    "kubelet's unit may take its taints from somewhere other than {ARGUMENTS_VARIABLE}"
                ),
                "keep nodeadm's ExecStart= in `systemctl cat kubelet`, and put flags in `spec.kubelet.flags`",
            ));
        }
        Ok(())
    }

    /// The config, and then its drop-ins in the order in which kubelet walks their directory.
    pub fn read_configs(&self) -> Result<Vec<KubeletConfig>> {
        let mut paths = Vec::new();
        if let Some(path) = self.value_of("--config").filter(|path| !path.is_empty()) {
            paths.push(path.to_owned());
        }
        if let Some(dir) = self.value_of("--config-dir").filter(|dir| !dir.is_empty()) {
            paths.extend(paths_matching(&format!(
                "{}/**/*.conf",
                glob::Pattern::escape(dir)
            )));
        }
        let mut configs = Vec::new();
        for path in paths {
            let config = yaml::parse_like_nodeadm(&read_nodeadms(&path)?);
            configs.push(config.map_err(|error| error.error().at(&path, error.mark))?);
        }
        Ok(configs)
    }

    /// The last value of a flag, in either of its forms.
    pub fn value_of(&self, flag: &str) -> Option<&str> {
        let position = self
            .words
            .iter()
            .rposition(|word| flag_name(word) == flag)?;
        let attached = self.words[position].split_once('=').map(|(_, value)| value);
        attached.or_else(|| self.words.get(position + 1).map(String::as_str))
    }

    pub fn labels_flag(publication: &Publication) -> String {
        let labels: Vec<_> = publication
            .labels()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        format!("--node-labels={}", labels.join(","))
    }

    /// With [`TAINT`] and every taint in force. `configs` is kubelet's config, and then its drop-ins in their order.
    pub fn taints_flag(&self, configs: &[KubeletConfig]) -> Result<String> {
        let mut taints: Vec<_> = if let Some(flag) = self.value_of(TAINTS_FLAG) {
            flag.split(',')
                .filter(|taint| !taint.is_empty())
                .map(str::to_owned)
                .collect()
        } else {
            let last = configs
                .iter()
                .rev()
                .find_map(|config| config.register_with_taints.as_ref());
            last.iter()
                .flat_map(|list| list.0.iter().flatten())
                .map(Taint::written)
                .collect()
        };
        if !taints
            .concat()
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./=:".contains(c))
        {
            let message =
                "one of kubelet's taints has a character that Kubernetes does not allow in a taint";
            return Err(Finding::error(message, CORRECT_THE_NODE_CONFIG));
        }
        // kubelet refuses a key and effect that it is given twice.
        taints.retain(|taint| key_and_effect(taint) != key_and_effect(TAINT));
        taints.push(TAINT.to_owned());
        Ok(format!("{TAINTS_FLAG}={}", taints.join(",")))
    }

    /// An `EnvironmentFile=` that gives the variable again, with `flags` at its end.
    pub fn environment_with(&self, flags: &[String]) -> String {
        let mut quoted = self.text.clone();
        for special in ['\\', '"', '$', '`'] {
            quoted = quoted.replace(special, &format!("\\{special}"));
        }
        format!("{ARGUMENTS_VARIABLE}=\"{quoted} {}\"\n", flags.join(" "))
    }
}

/// systemd splits a variable as a shell does, except that it knows no comments.
fn split(text: &str) -> Result<Vec<String>> {
    shlex::split(&text.replace(" #", " \\#")).ok_or_else(|| {
        let message = format!("kubelet's {ARGUMENTS_VARIABLE} has a quote that is not closed");
        Finding::error(message, CORRECT_THE_NODE_CONFIG)
    })
}

fn read_nodeadms(path: &str) -> Result<String> {
    let Some(bytes) = read_if_present(Path::new(path))? else {
        return Err(Finding::error(
            format!("there is no {path}"),
            "run this on an EKS node, after nodeadm-config",
        ));
    };
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn may_set_taints(word: &str) -> bool {
    let flag = flag_name(word);
    word.contains('$') || flag.starts_with(TAINTS_FLAG) || flag.starts_with("--config")
}

/// kubelet reads `_` in a flag's name as `-`.
fn flag_name(word: &str) -> String {
    word.split('=').next().unwrap_or_default().replace('_', "-")
}

fn key_and_effect(taint: &str) -> (Option<&str>, Option<&str>) {
    (taint.split(['=', ':']).next(), taint.rsplit(':').next())
}

impl Taint {
    fn written(&self) -> String {
        let value = self
            .value
            .as_ref()
            .filter(|value| !value.is_empty())
            .map(|value| format!("={value}"));
        format!("{}{}:{}", self.key, value.unwrap_or_default(), self.effect)
    }
}
