//! The taints that kubelet registers with. Lists never merge: the last flag wins, or else the last config.

use std::collections::HashSet;

use super::Layer;
use super::flags::Flag;
use super::labels::NAME_RULE;
use super::layer::Author;
use super::syntax::{is_label_value, is_qualified_name};
use crate::lint::findings::Findings;
use crate::lint::node_config::placeholder;
use crate::lint::rules::{KARPENTER_OVERRIDES, KARPENTER_TAINT, KUBELET_TAINT, TAINTS_REPLACED};
use crate::lint::unknown::STAND_IN;
use prejoin_core::config::yaml::YamlNode;
use prejoin_core::text::Site;
use prejoin_core::text::redact::{name, quoted};

/// Karpenter takes it off once it has given the Node its labels and other taints.
pub const UNREGISTERED: &str = "karpenter.sh/unregistered";
const KEY: &str = "registerWithTaints";
const TO_NODE_POOL: &str =
    "move these taints to the NodePool's `spec.template.spec.taints` or `startupTaints`";
const EFFECT_FIX: &str = "give it the effect NoSchedule, PreferNoSchedule or NoExecute";

pub struct TaintList<'a> {
    pub site: Site<'a>,
    author: Author,
    is_flag: bool,
    taints: Vec<Taint<'a>>,
}

struct Taint<'a> {
    site: Site<'a>,
    key: String,
    value: String,
    effect: String,
}

/// Gives the list in force.
pub fn check<'a>(
    layers: &[Layer<'a>],
    flags: &[Flag<'a>],
    findings: &mut Findings,
) -> Option<TaintList<'a>> {
    let mut lists: Vec<_> = layers.iter().filter_map(TaintList::in_config).collect();
    lists.extend(layers.iter().filter_map(TaintList::of_node_group));
    for flag in flags
        .iter()
        .filter(|flag| flag.name == "--register-with-taints")
    {
        let list = TaintList::in_flag(flag);
        list.check(findings);
        lists.push(list);
    }
    let in_force = lists.pop()?;
    if !in_force.is_flag && in_force.author == Author::User {
        in_force.check(findings);
    }
    let kept: HashSet<_> = in_force.taints.iter().map(|taint| &taint.key).collect();
    let has_unregistered = in_force.may_have_unregistered();
    if in_force.has_unknown_key() {
        return Some(in_force);
    }
    for earlier in lists {
        let lost = match earlier.author {
            Author::Karpenter if has_unregistered => None,
            Author::Karpenter => earlier.taints.first(),
            _ => earlier
                .taints
                .iter()
                .find(|taint| !kept.contains(&taint.key)),
        };
        if let Some(lost) = lost {
            report_loss(&lost.key, &earlier, &in_force, findings);
        }
    }
    Some(in_force)
}

fn report_loss(
    key: &str,
    earlier: &TaintList<'_>,
    in_force: &TaintList<'_>,
    findings: &mut Findings,
) {
    let later = if in_force.is_flag {
        "`--register-with-taints`"
    } else {
        "`registerWithTaints`"
    };
    let lost = quoted(key);
    if in_force.author == Author::Karpenter {
        let message = format!("Karpenter's own NodeConfig comes later, and replaces `{KEY}`");
        findings.add(&KARPENTER_OVERRIDES, earlier.site, message, TO_NODE_POOL);
    } else if earlier.author == Author::Karpenter {
        let message =
            format!("{later} replaces Karpenter's taints, so `{UNREGISTERED}:NoExecute` is lost");
        findings.add(
            &KARPENTER_TAINT,
            in_force.site,
            message,
            format!("{TO_NODE_POOL}, and remove {later}"),
        );
    } else if earlier.author == Author::Eksctl {
        let message = format!("{later} replaces the node group's `taints`, so {lost} is lost");
        let fix = format!("move these taints to the node group's `taints`, and remove {later}");
        findings
            .add(&TAINTS_REPLACED, in_force.site, message, fix)
            .about(key);
    } else {
        let winner = if in_force.author == Author::Eksctl {
            "the node group's `taints`"
        } else {
            later
        };
        let message =
            format!("the taint {lost} is lost, because {winner} replaces the list that it is in");
        findings
            .add(
                &TAINTS_REPLACED,
                earlier.site,
                message,
                format!("put all the taints in one list: {winner}"),
            )
            .about(key);
    }
}

impl<'a> TaintList<'a> {
    /// Karpenter looks for the key and the effect.
    pub fn may_have_unregistered(&self) -> bool {
        self.has_unknown_key()
            || self.taints.iter().any(|taint| {
                taint.key == UNREGISTERED && ["NoExecute", STAND_IN].contains(&&*taint.effect)
            })
    }

    fn has_unknown_key(&self) -> bool {
        self.taints.iter().any(|taint| taint.key.contains(STAND_IN))
    }

    fn in_config(layer: &Layer<'a>) -> Option<Self> {
        let (site, taints) = if layer.author == Author::Karpenter {
            let site = layer.source.whole();
            (
                site,
                vec![Taint::parse(site, &format!("{UNREGISTERED}:NoExecute"))],
            )
        } else {
            let (key, list) = layer.config?.entry(KEY)?;
            (
                layer.source.at(key.mark).showing(KEY),
                Taint::all_in(layer, list),
            )
        };
        Some(Self {
            site,
            author: layer.author,
            is_flag: false,
            taints,
        })
    }

    /// eksctl gives them as a flag, ahead of the user's own.
    fn of_node_group(layer: &Layer<'a>) -> Option<Self> {
        let list = layer.group_taints?;
        let site = layer.source.at(list.mark);
        let mut taints = Taint::all_in(layer, list);
        taints.extend(
            list.keys()
                .filter_map(|key| Some(Taint::parse(site, key.text()?))),
        );
        if taints.is_empty() {
            None
        } else {
            Some(Self {
                site,
                author: Author::Eksctl,
                is_flag: true,
                taints,
            })
        }
    }

    /// As for `kubectl taint`, a `-` at the end asks for a removal. kubelet ignores those.
    fn in_flag(flag: &Flag<'a>) -> Self {
        let written = flag
            .value
            .split(',')
            .filter(|taint| !flag.value.is_empty() && !taint.ends_with('-'));
        let taints = written
            .map(|taint| Taint::parse(flag.site(), taint))
            .collect();
        Self {
            site: flag.site(),
            author: Author::User,
            is_flag: true,
            taints,
        }
    }

    fn check(&self, findings: &mut Findings) {
        let mut seen = HashSet::new();
        for Taint {
            site,
            key,
            value,
            effect,
        } in &self.taints
        {
            // kubelet checks the config's list less closely than a flag's, and leaves the rest to the API server.
            let (fix, is_checked_in_config) = if key.is_empty() && self.is_flag {
                (
                    "write `KEY=VALUE:EFFECT` or `KEY:EFFECT`, with no comma after the last",
                    true,
                )
            } else if !matches!(
                effect.as_str(),
                "NoSchedule" | "PreferNoSchedule" | "NoExecute"
            ) {
                (EFFECT_FIX, !effect.is_empty())
            } else if !is_qualified_name(key) || !is_label_value(value) {
                (NAME_RULE, true)
            } else if !seen.insert((key, effect)) {
                ("give a key only once with each effect", false)
            } else {
                continue;
            };
            let by_kubelet = self.is_flag || is_checked_in_config;
            let who = if by_kubelet {
                "kubelet"
            } else {
                "the API server"
            };
            let message = format!("{who} refuses the taint {}", quoted(key));
            let added = findings.add(&KUBELET_TAINT, site.showing(name(key)), message, fix);
            if !by_kubelet {
                added.into_error("kubelet cannot register the node");
            }
        }
    }
}

impl<'a> Taint<'a> {
    fn parse(site: Site<'a>, written: &str) -> Self {
        let (pair, effect) = written.split_once(':').unwrap_or((written, ""));
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Self {
            site,
            key: key.to_owned(),
            value: value.to_owned(),
            effect: effect.to_owned(),
        }
    }

    /// Without those that another rule has reported.
    fn all_in(layer: &Layer<'a>, list: &YamlNode) -> Vec<Self> {
        let mut taints = Vec::new();
        for item in list.items().iter().filter(|item| item.has_entries()) {
            if let [Some(key), Some(value), Some(effect)] =
                ["key", "value", "effect"].map(|key| field(item, key))
            {
                taints.push(Self {
                    site: layer.source.at(item.mark),
                    key,
                    value,
                    effect,
                });
            }
        }
        taints
    }
}

fn field(taint: &YamlNode, key: &str) -> Option<String> {
    taint
        .get(key)
        .map_or(Some(""), YamlNode::text)
        .filter(|text| !placeholder::is_in(text))
        .map(str::to_owned)
}
