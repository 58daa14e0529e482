//! One node's user data: how it is framed, and what its parts add up to.

use super::content::{holds_node_config, is_binary, looks_like_mime, sniff};
use super::findings::Findings;
use super::launcher::{Launcher, Owner};
use super::node_config::kubelet::{self, Layer, Registration, UNREGISTERED};
use super::node_config::{self, NodeConfig};
use super::nodes::Nodes;
use super::parts::{self, Parts};
use super::rules::{
    BASE64_TWICE, ENCODING, MIME_REQUIRED, MIME_START, MIME_VERSION, NO_JOIN, NO_SCRIPTS,
    NODECONFIG_KIND, NODECONFIG_MISSING, OTHER_OS,
};
use super::script::{self, Effects, NodeConfigFiles};
use super::{extension, launcher_checks, mime};
use crate::launch::generate::SHELL_SCRIPT;
use crate::launch::system::other_os;
use prejoin_core::config::yaml::YamlNode;
use prejoin_core::finding::{Diagnosis, Severity};
use prejoin_core::source::encoding::Unwrapped;
use prejoin_core::source::{Block, Document, InputError};
use prejoin_core::text::{SourceBytes, SourceText};

/// How far cloud-init looks for `MIME-Version:` (`convert_string` in `user_data.py`).
const CLOUD_INIT_WINDOW: usize = 4096;

pub struct Launch<'a> {
    launcher: Launcher,
    nodes: Nodes,
    owner: Option<Owner<'a>>,
    findings: &'a mut Findings,
}

impl<'a> Launch<'a> {
    pub fn new(launcher: Launcher, nodes: Nodes, findings: &'a mut Findings) -> Self {
        Self {
            launcher,
            nodes,
            owner: None,
            findings,
        }
    }

    pub fn within(self, owner: Owner<'a>) -> Self {
        Self {
            owner: Some(owner),
            ..self
        }
    }

    pub fn check(mut self, delivered: &SourceBytes) {
        launcher_checks::check_size(
            delivered.content.len(),
            delivered.whole(),
            self.launcher,
            self.findings,
        );
        let Some(Unwrapped {
            source, was_base64, ..
        }) = parts::unwrap(delivered, "decoded", self.findings)
        else {
            return;
        };
        if was_base64 && self.launcher == Launcher::Karpenter {
            let fix = "give it as plain text; Karpenter encodes it";
            let added = self.findings.add(
                &ENCODING,
                delivered.at_offset(0),
                "`userData` is base64",
                fix,
            );
            return added.into_error("Karpenter takes it for a script, which cannot run");
        }
        let document = Document {
            has_transfer_encodings: self.launcher != Launcher::Karpenter,
            ..Document::read(&source)
        };
        let text = document.source.to_text();
        let parts = if looks_like_mime(&text.content) {
            self.read_mime(&source, &document)
        } else {
            self.read_bare(&text)
        };
        if was_base64 {
            let fix = "encode it once: drop one `base64encode`, or give plain text to a tool that encodes for you";
            let added = self.findings.add(
                &BASE64_TWICE,
                delivered.whole(),
                "the user data is base64-encoded twice",
                fix,
            );
            if parts.is_whole && !parts.needs_cloud_init() {
                added.into_note("nodeadm copes, but cloud-init would run no script that is added");
            }
        }
        self.check_parts(&parts, Some(&document));
    }

    pub fn check_eksctl(mut self, commands: Vec<SourceText>, node_config: Option<SourceText>) {
        let parts = launcher_checks::eksctl_parts(commands, node_config, self.findings);
        self.check_parts(&parts, None);
    }

    /// For an EC2NodeClass that has settings for kubelet, and no user data.
    pub fn check_owner(mut self) {
        self.check_parts(&Parts::whole(), None);
    }

    fn read_mime(&mut self, saved: &SourceBytes, document: &Document) -> Parts {
        if saved.is_utf_16() {
            self.findings.add(
                &MIME_START,
                saved.whole(),
                "the file is UTF-16",
                "save it as UTF-8, without a BOM",
            );
            return Parts::default();
        } else if let Some(fault) = &document.fault {
            mime::report(fault, saved, self.findings);
            return Parts::default();
        }
        if self.launcher == Launcher::Karpenter {
            launcher_checks::check_karpenter_knows_mime(saved, self.findings);
        }
        let parts = Parts::of(document, self.findings);
        if self.launcher == Launcher::Direct && parts.is_whole && parts.needs_cloud_init() {
            self.check_cloud_init_reads(saved);
        }
        parts
    }

    fn check_cloud_init_reads(&mut self, document: &SourceBytes) {
        let start = &document.content[..document.content.len().min(CLOUD_INIT_WINDOW)];
        if !document
            .with(start.to_ascii_lowercase())
            .contains("mime-version:")
        {
            let message = "there is no `MIME-Version` header, by which cloud-init knows MIME";
            self.findings.add(
                &MIME_VERSION,
                document.at_offset(0),
                message,
                "add `MIME-Version: 1.0` as the first line",
            );
        } else if let Err(error) = str::from_utf8(&document.content) {
            let fix = "save the file as UTF-8, and put binary parts in base64";
            let added = self.findings.add(
                &ENCODING,
                document.at_offset(error.valid_up_to()),
                "this is not UTF-8",
                fix,
            );
            added.into_error(NO_SCRIPTS);
        }
    }

    fn read_bare(&mut self, text: &SourceText) -> Parts {
        if is_binary(&text.content) {
            self.findings
                .add_error(&ENCODING, text.whole(), &InputError::Binary);
            return Parts::default();
        }
        if let Some((os, sign)) = other_os(&text.content) {
            let message = format!("this is user data for {os}, not for AL2023");
            let fix = format!("launch a {os} AMI, or write a NodeConfig in its place");
            let added = self
                .findings
                .add(&OTHER_OS, text.at_offset(0).showing(sign), message, fix);
            match self.launcher {
                Launcher::ManagedNodeGroup => {
                    added.into_note("EKS picks the AMI, so it may be right")
                }
                Launcher::Direct => {}
                _ => added.into_error("the node uses none of it"),
            }
            return Parts::default();
        }
        if self.launcher == Launcher::ManagedNodeGroup {
            let message = "the template names no AMI, so it is for a managed node group, which takes only MIME";
            let fix = "wrap it in a multipart/mixed document, or add `ImageId`";
            self.findings
                .add(&MIME_REQUIRED, text.at_offset(0), message, fix);
        }
        let root = YamlNode::parse(&text.content, &mut self.findings.growth);
        let is_mapping = root.is_ok_and(|root| root.may_be_mapping());
        let is_for_cloud_init = sniff(&text.content).is_some();
        let mut parts = Parts::whole();
        if !is_for_cloud_init
            && (is_mapping
                || holds_node_config(&text.content)
                || text.content.contains("apiVersion"))
        {
            parts.node_configs.push(text.clone());
            return parts;
        }
        if is_mapping && matches!(self.launcher, Launcher::Karpenter | Launcher::Unnamed) {
            let message = "this parses as a YAML mapping, so Karpenter will label it a NodeConfig";
            let fix = "wrap it in a multipart/mixed document, where the part states its type";
            self.findings
                .add(&NODECONFIG_KIND, text.at_offset(0), message, fix);
        }
        parts.add_for_cloud_init(SHELL_SCRIPT, text.clone(), self.findings);
        parts
    }

    /// Under eksctl there is no `document` yet.
    fn check_parts(&mut self, parts: &Parts, document: Option<&Document>) {
        let start = self.findings.len();
        let (configs, all_decode) = self.decode(&parts.node_configs, self.launcher);
        let is_whole = parts.is_whole && all_decode;
        let has_cluster = self.launcher != Launcher::Direct
            || node_config::merged(&configs, "spec.cluster.name").is_some();
        let scripts = script::check(
            &parts.scripts,
            &configs,
            self.launcher,
            has_cluster,
            &self.nodes,
            self.findings,
        );

        let written = &scripts.node_configs;
        let (drop_ins, given) = self.decode_written(written, has_cluster);
        let registration = self.check_kubelet(&configs, &drop_ins, &given, written);
        // Karpenter hands over the user data of the family `Custom` as it is.
        let is_custom_ami = self.launcher == Launcher::Direct && self.owner.is_some();
        if let (Registration::Untainted(taints), Some(document)) = (registration, document)
            && is_custom_ami
            && is_whole
            && !parts.includes_more
            && (has_cluster || written.is_given_whole)
            && !parts
                .scripts
                .iter()
                .any(|script| script.mentions(UNREGISTERED))
        {
            launcher_checks::report_missing_taint(
                taints,
                document.source.at_offset(0),
                self.findings,
            );
        }

        let installs_prejoin = self.nodes.have_prejoin
            || scripts.installs_prejoin
            || parts.includes_more
            || !parts.is_whole;
        for config in &configs {
            extension::check_keys(config, self.launcher, self.findings);
        }
        let for_gate = match document {
            Some(document) => extension::node_configs(document, self.findings),
            None => parts.node_configs.clone(),
        };
        let has_block = extension::check_blocks(
            &for_gate,
            self.launcher,
            installs_prejoin,
            &self.nodes,
            self.findings,
        );
        if !has_block && let Some(document) = document {
            extension::check_misplaced(document, &for_gate, self.findings);
        }
        self.check_config_against(&scripts, parts, &for_gate);

        if let Some(Document { source: whole, .. }) = document
            && is_whole
            && self.launcher == Launcher::Direct
            && !scripts.brings_node_config
        {
            if !configs.is_empty() {
                node_config::check_required(&configs, self.findings);
            } else if !self.findings.blame_for_missing("") {
                let fix = "add a MIME part of type application/node.eks.aws that names the cluster; \
                           if EKS or Karpenter adds it, pass --fragment";
                self.findings.add(
                    &NODECONFIG_MISSING,
                    whole.whole(),
                    "the user data has no NodeConfig",
                    fix,
                );
            }
        }
        self.findings.retract(start, |found| {
            written
                .drop_ins
                .iter()
                .chain(&written.given)
                .any(|file| file.casts_doubt_on(found))
        });
    }

    /// Also says whether nodeadm decodes them all.
    fn decode<'s>(
        &mut self,
        texts: impl IntoIterator<Item = &'s SourceText>,
        launcher: Launcher,
    ) -> (Vec<NodeConfig<'s>>, bool) {
        let decoded: Vec<_> = texts
            .into_iter()
            .map(|text| NodeConfig::decode(text, launcher, self.findings))
            .collect();
        let all_decode = decoded
            .iter()
            .all(|config| config.as_ref().is_some_and(|config| config.decodes));
        let configs: Vec<_> = decoded.into_iter().flatten().collect();
        node_config::check_values(&configs, launcher, self.findings);
        (configs, all_decode)
    }

    /// The drop-ins, and what a script gives to `nodeadm init`. No launcher touches either.
    fn decode_written<'s>(
        &mut self,
        files: &'s NodeConfigFiles,
        has_cluster: bool,
    ) -> (Vec<NodeConfig<'s>>, Vec<NodeConfig<'s>>) {
        let start = self.findings.len();
        let (drop_ins, _) = self.decode(
            files.drop_ins.iter().map(|file| &file.source),
            Launcher::Direct,
        );
        self.findings.regrade_since(
            start,
            stops_nodeadm,
            Severity::Error,
            "nodeadm-run fails, and the node does not join",
        );

        let start = self.findings.len();
        let (given, all_decode) = self.decode(
            files.given.iter().map(|file| &file.source),
            Launcher::Direct,
        );
        if all_decode && files.is_given_whole {
            node_config::check_required(&given, self.findings);
        }
        let (severity, effect) = if has_cluster {
            (
                Severity::Warning,
                "the script's `nodeadm init` fails, and the node joins without this file",
            )
        } else {
            (
                Severity::Error,
                "the script's `nodeadm init` fails, and the node does not join",
            )
        };
        self.findings
            .regrade_since(start, stops_nodeadm, severity, effect);
        (drop_ins, given)
    }

    fn check_kubelet<'s>(
        &mut self,
        parts: &'s [NodeConfig<'s>],
        drop_ins: &'s [NodeConfig<'s>],
        given: &'s [NodeConfig<'s>],
        files: &NodeConfigFiles,
    ) -> Registration<'s>
    where
        'a: 's,
    {
        let mut layers: Vec<_> = parts.iter().map(Layer::of).collect();
        match (self.launcher, self.owner) {
            (Launcher::Eksctl, Some(Owner { document, node })) => {
                layers.insert(0, Layer::of_node_group(document, node))
            }
            (Launcher::Karpenter, Some(Owner { document, node })) => {
                for config in parts {
                    launcher_checks::check_karpenter_overrides(config, node, self.findings);
                }
                layers.push(Layer::of_node_class(document, node));
            }
            _ => {}
        }
        // A guarded drop-in may be one arm of an `if`, so it is never merged with another.
        let mut branches: Vec<_> = drop_ins
            .iter()
            .filter_map(|config| files.guard_of(config.source))
            .map(Some)
            .collect();
        let is_whole = branches.is_empty() && !files.has_unknown_drop_in;
        if branches.is_empty() {
            branches.push(None);
        }
        let mut registration = Registration::Unknown;
        for branch in branches {
            let taken = drop_ins
                .iter()
                .filter(|config| [None, branch].contains(&files.guard_of(config.source)))
                .map(Layer::of);
            let layers: Vec<_> = layers.iter().copied().chain(taken).collect();
            registration = kubelet::check(&layers, is_whole, self.findings);
        }
        // A script's own call starts kubelet first, and with nothing but what it is given.
        let own: Vec<_> = given.iter().map(Layer::of).collect();
        if own.is_empty() {
            registration
        } else {
            kubelet::check(&own, files.is_given_whole, self.findings)
        }
    }

    fn check_config_against(
        &mut self,
        scripts: &Effects,
        parts: &Parts,
        node_configs: &[SourceText],
    ) {
        if self.findings.growth.is_excessive() {
            return;
        }
        let block = match &scripts.config_file {
            Some(text) => Some(Block::bare(text.clone())),
            None => node_configs
                .iter()
                .rev()
                .find_map(|text| Block::in_node_config(text).ok()?),
        };
        let Some(block) = block else { return };
        let Ok(config) = block.parse_in_document() else {
            return;
        };
        if let Some(commands) = &scripts.commands
            && parts.is_whole
            && !parts.includes_more
            && !self.nodes.have_prejoin
        {
            script::object::check(
                &config,
                &block.document,
                commands,
                self.nodes.image.origin,
                self.findings,
            );
        }
        for given in &scripts.policies {
            given.check_against(config.on_failure(), self.findings);
        }
    }
}

fn stops_nodeadm(found: &Diagnosis) -> bool {
    found.effect == NO_JOIN
}
