//! A NodeConfig as nodeadm decodes it: the first document only, and with unknown keys dropped.

mod cluster;
pub mod containerd;
mod decoded;
mod keys;
pub mod kubelet;
mod placeholder;
mod schema;

pub use self::cluster::check_required;
pub use self::decoded::{NodeConfig, merged};
pub use self::schema::NODEADM_GATES;
use super::content::{holds_node_config, looks_like_config, sniff};
use super::findings::Findings;
use super::launcher::Launcher;
use super::rules::{
    LOCAL_STORAGE, NODECONFIG_EMPTY, NODECONFIG_KIND, SECOND_DOCUMENT, YAML_SYNTAX,
};
use prejoin_core::config::yaml::{self, YamlNode};
use prejoin_core::finding::{Explain, Mark};
use prejoin_core::text::SourceText;
use prejoin_core::text::redact::name;

const IDENTITY: [(&str, &str); 2] = [
    ("apiVersion", "node.eks.aws/v1alpha1"),
    ("kind", "NodeConfig"),
];

impl<'a> NodeConfig<'a> {
    /// `None`, after a finding, if it is not YAML or not a NodeConfig.
    pub fn decode(
        source: &'a SourceText,
        launcher: Launcher,
        findings: &mut Findings,
    ) -> Option<Self> {
        let root = match YamlNode::parse(&source.content, &mut findings.growth) {
            Ok(root) => root,
            Err(error) if placeholder::explains_fault_at(source, error.mark, findings) => {
                return None;
            }
            Err(error) => {
                let has_two_dashes = source.content.lines().any(|line| line.trim_end() == "--");
                let fix = if has_two_dashes {
                    "write `---`, not `--`"
                } else {
                    &error.fix()
                };
                findings.add(&YAML_SYNTAX, source.at(error.mark), error.to_string(), fix);
                return None;
            }
        };
        let mut config = Self {
            source,
            root,
            decodes: false,
        };
        if !config.check_identity(findings) {
            return None;
        }
        config.decodes = keys::check(source, &mut config.root, launcher, findings);
        config.check_tabs(findings);
        config.check_later_documents(findings);
        Some(config)
    }

    fn check_identity(&self, findings: &mut Findings) -> bool {
        let text = &self.source.content;
        if self.root.is_null() && sniff(text).is_none() {
            let fix = "remove the part, or any spare `---`; if a template fills it in, check that variable";
            findings.add(
                &NODECONFIG_EMPTY,
                self.source.at_offset(0),
                "the NodeConfig's document is empty",
                fix,
            );
            return false;
        }
        // These two keys alone are read in any case.
        let given = IDENTITY.map(|(key, wanted)| {
            (
                key,
                wanted,
                self.root.find(|name| name.eq_ignore_ascii_case(key)),
            )
        });
        let Some((key, wanted, given)) = given
            .into_iter()
            .find(|(_, wanted, given)| given.map(YamlNode::as_str) != Some(wanted))
        else {
            return true;
        };
        let fix = if holds_node_config(yaml::split_first_document(text).1) {
            "make the NodeConfig the first document: nodeadm reads no other".to_owned()
        } else if let Some(kind) = sniff(text) {
            format!("give this part `Content-Type: {kind}`")
        } else if looks_like_config(text) {
            "put this prejoin config in the annotation prejoin/config of a NodeConfig".to_owned()
        } else {
            format!("write `{key}: {wanted}`")
        };
        let (site, message) = match given {
            Some(node) => (node.site(self.source), format!("`{key}` is not `{wanted}`")),
            None => (
                self.at(&self.root),
                format!("nodeadm reads this as a NodeConfig, but it has no `{key}`"),
            ),
        };
        findings.add(&NODECONFIG_KIND, site, message, fix);
        false
    }

    /// Go's YAML parser refuses a leading tab even on a line that is otherwise blank. In JSON it does not.
    fn check_tabs(&self, findings: &mut Findings) {
        let (first, _) = yaml::split_first_document(&self.source.content);
        let refused = first
            .lines()
            .position(|line| line.starts_with('\t') && yaml::is_blank(line));
        if let Some(index) = refused
            && !first.trim_start().starts_with('{')
        {
            let site = self.source.at(Some(Mark {
                line: index + 1,
                column: 1,
            }));
            findings.add(
                &YAML_SYNTAX,
                site,
                "this line starts with a tab",
                "remove the tab",
            );
        }
    }

    fn check_later_documents(&self, findings: &mut Findings) {
        let (first, rest) = yaml::split_first_document(&self.source.content);
        if !yaml::is_blank(rest) {
            let site = self.source.at_offset(first.len()).showing(&rest[..3]);
            let fix = "merge what follows into the first, or give it a MIME part of its own";
            let added = findings.add(
                &SECOND_DOCUMENT,
                site,
                "a second YAML document starts here, and nodeadm reads only the first",
                fix,
            );
            if rest.contains("cluster") {
                added.hiding_a_node_config();
            }
        }
    }
}

/// Checks what decodes, and fails only later: in `nodeadm init`. kubelet has [`kubelet::check`].
pub fn check_values(configs: &[NodeConfig<'_>], launcher: Launcher, findings: &mut Findings) {
    // Karpenter's own NodeConfig comes last, and so names the cluster.
    if launcher != Launcher::Karpenter {
        cluster::check_values(configs, findings);
    }
    for config in configs {
        placeholder::check_settings(config, findings);
    }
    containerd::check(configs, findings);
    if let Some((site, strategy)) = merged(configs, "spec.instance.localStorage.strategy")
        && !["raid0", "raid10", "mount", "none"].contains(&strategy.to_ascii_lowercase().as_str())
    {
        let message = "`spec.instance.localStorage.strategy` is none that nodeadm knows";
        findings.add(
            &LOCAL_STORAGE,
            site.showing(name(strategy)),
            message,
            "write RAID0, RAID10 or Mount",
        );
    }
}
