//! Values that a template engine or a shell was meant to fill in.

use super::NodeConfig;
use crate::lint::findings::{Added, Findings};
use crate::lint::rules::{SHELL_SUBSTITUTION, UNRENDERED_TEMPLATE};
use prejoin_core::finding::{DiagnosticRule, Mark};
use prejoin_core::text::redact::is_name;
use prejoin_core::text::{Site, SourceText, code_lines};

/// Terraform and CloudFormation; Terraform's directives; Helm and Jinja; ERB; the shell.
const BRACKETS: [(&str, &str, &DiagnosticRule); 7] = [
    ("${", "}", &UNRENDERED_TEMPLATE),
    ("%{", "}", &UNRENDERED_TEMPLATE),
    ("{{", "}}", &UNRENDERED_TEMPLATE),
    ("{%", "%}", &UNRENDERED_TEMPLATE),
    ("<%", "%>", &UNRENDERED_TEMPLATE),
    ("$(", ")", &SHELL_SUBSTITUTION),
    ("`", "`", &SHELL_SUBSTITUTION),
];

struct Placeholder<'a> {
    rule: &'static DiagnosticRule,
    /// All of it where it only names a variable, else its opening.
    shown: &'a str,
}

impl<'a> Placeholder<'a> {
    fn bracketed(text: &'a str) -> Option<Self> {
        BRACKETS.into_iter().find_map(|(open, close, rule)| {
            let rest = &text[text.find(open)?..];
            let (inner, _) = rest[open.len()..]
                .split_once(close)
                .filter(|(inner, _)| !inner.is_empty())?;
            let length = if is_name(inner.trim()) {
                open.len() + inner.len() + close.len()
            } else {
                open.len()
            };
            Some(Self {
                rule,
                shown: &rest[..length],
            })
        })
    }

    /// Also `$NAME` and `<name>`, which only a value with a strict form can be said not to want.
    fn any(text: &'a str) -> Option<Self> {
        if let Some(found) = Self::bracketed(text) {
            Some(found)
        } else if text.split_once('$').is_some_and(|(_, name)| {
            name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        }) {
            Some(Self {
                rule: &SHELL_SUBSTITUTION,
                shown: "$",
            })
        } else if text.starts_with('<') && text.ends_with('>') {
            Some(Self {
                rule: &UNRENDERED_TEMPLATE,
                shown: "<",
            })
        } else {
            None
        }
    }

    fn report<'f>(
        &'f self,
        site: Site<'f>,
        subject: &str,
        findings: &'f mut Findings,
    ) -> Added<'f> {
        let (what, fix) = if *self.rule == SHELL_SUBSTITUTION {
            let fix = "write the value itself; for a flag of kubelet's that only the node knows, have a script add it \
                       to NODEADM_KUBELET_ARGS in /etc/eks/kubelet/environment";
            ("a shell substitution", fix)
        } else {
            (
                "an unrendered placeholder",
                "render the template, as with Terraform's `templatefile`, and lint the result",
            )
        };
        findings.add(
            self.rule,
            site.showing(self.shown),
            format!("{subject} has {what}"),
            fix,
        )
    }
}

pub fn is_in(text: &str) -> bool {
    Placeholder::any(text).is_some()
}

/// Reports a placeholder in the value at `path`, and says if there was one.
pub fn check(site: Site<'_>, value: &str, path: &str, findings: &mut Findings) -> bool {
    let Some(found) = Placeholder::any(value) else {
        return false;
    };
    found.report(site, &format!("`{path}`"), findings);
    true
}

/// Reports a placeholder on the line of a syntax or type error, as its likely cause, and says if there was one.
pub fn explains_fault_at(source: &SourceText, mark: Option<Mark>, findings: &mut Findings) -> bool {
    let Some(Mark { line, .. }) = mark else {
        return false;
    };
    let Some(found) = source.line(line).and_then(Placeholder::bracketed) else {
        return false;
    };
    found.report(
        source.at(Some(Mark { line, column: 1 })),
        "this line",
        findings,
    );
    true
}

/// The settings that have no check of their own. Annotations may hold scripts, and are left alone.
pub fn check_settings(config: &NodeConfig<'_>, findings: &mut Findings) {
    for path in [
        "spec.kubelet.config",
        "spec.kubelet.maxPodsExpression",
        "spec.instance",
        "spec.containerd.config",
    ] {
        let is_kubelets = path == "spec.kubelet.config";
        for node in config
            .root
            .get(path)
            .map(|node| node.descendants())
            .unwrap_or_default()
        {
            let mut code = code_lines(node.as_str());
            let Some(found) = code.find_map(if is_kubelets {
                Placeholder::any
            } else {
                Placeholder::bracketed
            }) else {
                continue;
            };
            let added = found.report(config.at(node), &format!("`{path}`"), findings);
            if !is_kubelets {
                added.into_warning("nodeadm passes it on as it is written");
            }
        }
    }
}
