//! Walks a NodeConfig along the schema, for what nodeadm refuses and what it drops.

use super::kubelet::EMPTY_CGROUPS;
use super::schema::{self, MAP_BY_INSTANCE_ID, Shape, join};
use super::{NODEADM_GATES, placeholder};
use crate::lint::findings::{Findings, MOST};
use crate::lint::launcher::Launcher;
use crate::lint::rules::{
    CLUSTER_CA, KEY_CASE, KEY_MISPLACED, KEY_TWICE, KEY_UNKNOWN, NO_JOIN, NO_KUBELET, WRONG_TYPE,
};
use prejoin_core::config::yaml::{YamlNode, YamlValue};
use prejoin_core::finding::{list, nearest};
use prejoin_core::source::encoding::decode_base64;
use prejoin_core::text::SourceText;
use prejoin_core::text::redact::{is_name, quoted};

const KUBELET_CONFIG: &str = "spec.kubelet.config";

struct Walk<'a> {
    source: &'a SourceText,
    launcher: Launcher,
    findings: &'a mut Findings,
    decodes: bool,
    wrong_types: usize,
}

/// False if nodeadm cannot decode `root`. Under eksctl, keys in `root` get the case that eksctl gives them.
pub fn check(
    source: &SourceText,
    root: &mut YamlNode,
    launcher: Launcher,
    findings: &mut Findings,
) -> bool {
    let mut walk = Walk {
        source,
        launcher,
        findings,
        decodes: true,
        wrong_types: 0,
    };
    walk.value(root, &schema::NODE_CONFIG, "");
    walk.decodes
}

/// A key that has been dropped so far may keep the node from joining once it is read.
fn with_needs(fix: &str, path: &str) -> String {
    match path {
        "spec.kubelet.config.reservedSystemCPUs" => {
            format!("{fix} (you must then also {EMPTY_CGROUPS}, and run lint again)")
        }
        "spec.featureGates" | "spec.featureGates.InstanceIdNodeName" => {
            format!("{fix} (for `InstanceIdNodeName`, first {MAP_BY_INSTANCE_ID})")
        }
        _ if path.starts_with("spec.kubelet") => {
            format!("{fix} (then run lint again, to check what kubelet will get)")
        }
        _ => fix.to_owned(),
    }
}

/// Where a key that is at `path` belongs. The home that shares most of that path is the likeliest.
fn home_of(key: &str, value: &YamlNode, path: &str) -> Option<String> {
    // Under kubelet's `featureGates`, one of nodeadm's would stop kubelet.
    if key == "featureGates" && NODEADM_GATES.iter().any(|gate| value.get(gate).is_some()) {
        return Some("spec.featureGates".to_owned());
    }
    let homes = schema::homes_of(key, &schema::NODE_CONFIG, "");
    homes.into_iter().max_by_key(|home| {
        home.bytes()
            .zip(path.bytes())
            .take_while(|(a, b)| a == b)
            .count()
    })
}

impl Walk<'_> {
    fn value(&mut self, node: &mut YamlNode, shape: &Shape, path: &str) {
        if !shape.admits(&node.value) {
            return self.wrong_type(node, shape, path);
        }
        for key in node.repeated_keys() {
            let message = format!("the key {} is given twice", quoted(key.as_str()));
            self.findings
                .add(&KEY_TWICE, key.site(self.source), message, "merge the two")
                .about(key.as_str());
        }
        match (shape, &mut node.value) {
            (Shape::ListOf(inner), YamlValue::List(items)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.value(item, inner, &format!("{path}[{index}]"));
                }
            }
            (_, YamlValue::Map(entries)) => {
                for (key, value) in entries {
                    self.entry(key, value, shape, path);
                }
            }
            (Shape::Base64, YamlValue::Text(text)) if decode_base64(text.as_bytes()).is_none() => {
                self.not_base64(node);
            }
            _ => {}
        }
    }

    fn entry(&mut self, key: &mut YamlNode, value: &mut YamlNode, parent: &Shape, path: &str) {
        let given = key.as_str().to_owned();
        let fields = match parent {
            Shape::Fields(fields) | Shape::Kubelet(fields) => fields,
            Shape::MapOf(inner) => {
                return self.value(
                    value,
                    inner,
                    &join(path, if is_name(&given) { &given } else { "…" }),
                );
            }
            _ => return,
        };
        let Some((known, shape)) = fields
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(&given))
        else {
            return self.stray(key, value, parent, path);
        };
        let inner = join(path, known);
        // eksctl's decoder ignores the case of a struct's fields, but not that of a map's keys.
        let is_in_map = path.starts_with(KUBELET_CONFIG) || path == "spec.featureGates";
        let is_corrected = self.launcher == Launcher::Eksctl && !is_in_map;
        if is_corrected {
            key.value = YamlValue::Text(known.clone());
        } else if *known != given && !matches!(inner.as_str(), "apiVersion" | "kind") {
            let message = format!("keys are case-sensitive, and `{given}` is not `{known}`");
            let site = self.source.at(key.mark).showing(&given);
            self.findings
                .add(
                    &KEY_CASE,
                    site,
                    message,
                    with_needs(&format!("write `{known}`"), &inner),
                )
                .hiding(&inner);
        }
        self.value(value, shape, &inner);
    }

    fn stray(&mut self, key: &YamlNode, value: &YamlNode, parent: &Shape, path: &str) {
        let given = key.as_str();
        let site = key.site(self.source);
        let place = if path.is_empty() {
            "the top level".to_owned()
        } else {
            format!("`{path}`")
        };
        let is_open = matches!(parent, Shape::Kubelet(_));
        let names = parent.fields().iter().map(|(name, _)| name.as_str());
        let home = home_of(given, value, path).filter(|home| !is_open || home.starts_with("spec."));

        if let Some(home) = home {
            let fix = match home.rsplit_once('.') {
                Some((parent, _)) => format!("it belongs under `{parent}`: check its indentation"),
                None => "it belongs at the top level: check its indentation".to_owned(),
            };
            let message = format!("{} is not a key of {place}", quoted(given));
            self.findings
                .add(&KEY_MISPLACED, site, message, with_needs(&fix, &home))
                .hiding(&home);
            return;
        }
        // Of the keys that only kubelet knows, none is this close to a common one.
        if !is_open
            || is_name(given)
                && names
                    .clone()
                    .any(|known| strsim::damerau_levenshtein(given, known) <= 2)
        {
            let synonym = schema::SYNONYMS
                .iter()
                .find(|(synonym, _)| synonym.eq_ignore_ascii_case(given));
            let meant = synonym
                .map(|(_, path)| (*path).to_owned())
                .or_else(|| Some(join(path, nearest(given, names.clone())?)));
            let fix = match &meant {
                Some(meant) => with_needs(&format!("did you mean `{meant}`?"), meant),
                None => format!("remove it; the keys here are {}", list(names)),
            };
            let added = self
                .findings
                .add(
                    &KEY_UNKNOWN,
                    site,
                    format!("unknown key {} in {place}", quoted(given)),
                    fix,
                )
                .about(given);
            if let Some(meant) = meant {
                added.hiding(&meant);
            }
        }
    }

    fn wrong_type(&mut self, node: &YamlNode, shape: &Shape, path: &str) {
        let is_kubelets = path
            .strip_prefix(KUBELET_CONFIG)
            .is_some_and(|rest| !rest.is_empty());
        let is_scalar = matches!(node.value, YamlValue::Number(_) | YamlValue::Bool(_));
        // eksctl's decoder makes a string of a scalar where it wants one.
        if self.launcher == Launcher::Eksctl
            && !is_kubelets
            && is_scalar
            && matches!(shape, Shape::Text)
        {
            return;
        }
        self.decodes &= is_kubelets;
        if is_kubelets && node.text().is_some_and(placeholder::is_in) {
            return;
        }
        // Each costs a search of its line, and one line may hold them all.
        self.wrong_types += 1;
        if self.wrong_types > MOST
            || !is_scalar && placeholder::explains_fault_at(self.source, node.mark, self.findings)
        {
            return;
        }
        let fix = match shape {
            Shape::Fields(fields) => format!(
                "indent its keys under it: {}",
                list(fields.iter().map(|(name, _)| name))
            ),
            Shape::Text | Shape::Base64 if is_scalar => "put it in quotes".to_owned(),
            Shape::Text | Shape::Base64 => {
                "write `|` after the key, or put the value in quotes".to_owned()
            }
            Shape::Bool => "write true or false, without quotes".to_owned(),
            Shape::Number => "write a number, without quotes".to_owned(),
            Shape::ListOf(_) => "put each entry on its own line, after `- `".to_owned(),
            _ => "write it as `key: value` lines, with no `|` or `-` before them".to_owned(),
        };
        let message = format!("`{path}` is {}, and must be {}", node.kind(), shape.kind());
        let added = self
            .findings
            .add(&WRONG_TYPE, self.source.at(node.mark), message, fix);
        added.into_error(if is_kubelets { NO_KUBELET } else { NO_JOIN });
    }

    fn not_base64(&mut self, node: &YamlNode) {
        self.decodes = false;
        let site = self.source.at(node.mark);
        let text = node.as_str();
        if !placeholder::check(
            site,
            text,
            "spec.cluster.certificateAuthority",
            self.findings,
        ) {
            let what = if text.contains("-----BEGIN") {
                "PEM, and must be the base64 of it"
            } else {
                "not valid base64"
            };
            let message = format!("`spec.cluster.certificateAuthority` is {what}");
            self.findings
                .add(&CLUSTER_CA, site, message, super::cluster::CA_FIX)
                .into_error(NO_JOIN);
        }
    }
}
