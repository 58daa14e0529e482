//! kubelet's arguments, and what prejoin adds to them.
//!
//! Several `--node-labels` add up. Taints never do: the last `--register-with-taints` replaces every earlier one and
//! the config's list, so ours has to repeat those that are in force.

use prejoin_core::config::given;
use prejoin_core::finding::Explain;
use prejoin_core::model::Publication;
use serde::Deserialize;

pub const ARGUMENTS_VARIABLE: &str = "NODEADM_KUBELET_ARGS";
pub const TAINT: &str = "readiness.k8s.io/prejoin=failed:NoSchedule";
const TAINTS_FLAG: &str = "--register-with-taints";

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

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum KubeletError {
    #[error("kubelet's environment has no {ARGUMENTS_VARIABLE}")]
    NoArguments,
    #[error("kubelet's {ARGUMENTS_VARIABLE} has a quote that is not closed")]
    OpenQuote,
    #[error("one of kubelet's taints has a character that Kubernetes does not allow in a taint")]
    InvalidTaint,
    #[error("kubelet's unit may take its taints from somewhere other than {ARGUMENTS_VARIABLE}")]
    OtherCommand,
}

impl KubeletArguments {
    pub fn new(text: &str) -> Result<Self, KubeletError> {
        Ok(Self { text: text.trim().to_owned(), words: split(text).ok_or(KubeletError::OpenQuote)? })
    }

    /// nodeadm writes the value bare. Scripts that edit the file often put it in quotes.
    pub fn in_environment_file(file: &str) -> Result<Self, KubeletError> {
        let file = file.replace("\\\n", "");
        let assigned = |line: &'_ str| {
            let (name, value) = line.split_once('=')?;
            (name.trim() == ARGUMENTS_VARIABLE).then(|| value.trim().to_owned())
        };
        let value = file.lines().rev().find_map(assigned).ok_or(KubeletError::NoArguments)?;
        if value.starts_with(['"', '\'']) {
            Self::new(&split(&value).ok_or(KubeletError::OpenQuote)?.join(" "))
        } else {
            Self::new(&value)
        }
    }

    /// Fails unless all that decides kubelet's taints reaches it through the variable. `command` is its `ExecStart=`.
    pub fn check_command(command: &str) -> Result<(), KubeletError> {
        let own = format!("${ARGUMENTS_VARIABLE}");
        let is_in_the_way = |word: &str| {
            word != own && word.contains('$')
                || [TAINTS_FLAG, "--config"].iter().any(|flag| flag_name(word).starts_with(flag))
        };
        let words = || command.split_whitespace();
        if words().any(|word| word == own) && !words().any(is_in_the_way) {
            Ok(())
        } else {
            Err(KubeletError::OtherCommand)
        }
    }

    /// The last value of a flag, in either of its forms.
    pub fn value_of(&self, flag: &str) -> Option<&str> {
        let position = self.words.iter().rposition(|word| flag_name(word) == flag)?;
        let attached = self.words[position].split_once('=').map(|(_, value)| value);
        attached.or_else(|| self.words.get(position + 1).map(String::as_str))
    }

    pub fn labels_flag(publication: &Publication) -> String {
        let labels: Vec<_> = publication.labels().map(|(key, value)| format!("{key}={value}")).collect();
        format!("--node-labels={}", labels.join(","))
    }

    /// With [`TAINT`] and every taint in force. `configs` is kubelet's config, and then its drop-ins in their order.
    pub fn taints_flag(&self, configs: &[KubeletConfig]) -> Result<String, KubeletError> {
        let mut taints: Vec<_> = if let Some(flag) = self.value_of(TAINTS_FLAG) {
            flag.split(',').filter(|taint| !taint.is_empty()).map(str::to_owned).collect()
        } else {
            let last = configs.iter().rev().find_map(|config| config.register_with_taints.as_ref());
            last.iter().flat_map(|list| list.0.iter().flatten()).map(Taint::written).collect()
        };
        if !taints.concat().chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:".contains(c)) {
            return Err(KubeletError::InvalidTaint);
        }
        // kubelet refuses a key and effect that it is given twice.
        taints.retain(|taint| key_and_effect(taint) != key_and_effect(TAINT));
        taints.push(TAINT.to_owned());
        Ok(format!("{TAINTS_FLAG}={}", taints.join(",")))
    }

    /// An `EnvironmentFile=` that gives the variable again, with `flags` at its end.
    pub fn environment_with(&self, flags: &[String]) -> String {
        let quoted =
            ['\\', '"', '$', '`'].iter().fold(self.text.clone(), |text, c| text.replace(*c, &format!("\\{c}")));
        format!("{ARGUMENTS_VARIABLE}=\"{quoted} {}\"\n", flags.join(" "))
    }
}

/// systemd splits a variable as a shell does, except that it knows no comments.
fn split(text: &str) -> Option<Vec<String>> {
    shlex::split(&text.replace(" #", " \\#"))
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
        let value = self.value.as_ref().filter(|value| !value.is_empty()).map(|value| format!("={value}"));
        format!("{}{}:{}", self.key, value.unwrap_or_default(), self.effect)
    }
}

impl Explain for KubeletError {
    fn fix(&self) -> String {
        match self {
            Self::NoArguments => "check that nodeadm-config has run, and that no script removes the variable",
            Self::OpenQuote | Self::InvalidTaint => {
                "correct `spec.kubelet` in the NodeConfig; `prejoin lint` checks it"
            }
            Self::OtherCommand => {
                "keep nodeadm's ExecStart= in `systemctl cat kubelet`, and put flags in `spec.kubelet.flags`"
            }
        }
        .to_owned()
    }
}
