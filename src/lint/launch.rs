//! One node's user data: how it is framed, and what its parts add up to.

use super::findings::Findings;
use super::node_config::{self, NodeConfig};
use super::parts::{self, Parts};
use super::rules::{
    BASE64_TWICE, ENCODING, MIME_REQUIRED, MIME_START, MIME_VERSION, NO_SCRIPTS, NODECONFIG_KIND, NODECONFIG_MISSING,
    OTHER_OS, TOO_LARGE,
};
use super::script::{self, Script};
use super::{extension, mime};
use crate::finding::Severity;
use crate::text::SourceText;
use crate::userdata::encoding::Unwrapped;
use crate::userdata::tree::{YamlNode, YamlValue};
use crate::userdata::{Document, EC2_LIMIT};

/// How far cloud-init looks for `MIME-Version:` (`convert_string` in `user_data.py`).
const CLOUD_INIT_WINDOW: usize = 4096;

/// Who has the user data between its author and EC2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launcher {
    /// Nobody: the node gets it as it is.
    Direct,
    /// Merges its own NodeConfig with MIME, and takes nothing else.
    ManagedNodeGroup,
    /// Wraps what is not MIME, writes the framing anew, and puts its own NodeConfig last.
    Karpenter,
    /// Decodes a NodeConfig into nodeadm's types, in any case of keys, and encodes it again.
    Eksctl,
    /// One that adds the cluster. The user data passes if any of them would take it.
    Unnamed,
}

pub struct Launch<'a, 'f> {
    launcher: Launcher,
    baked: bool,
    findings: &'a mut Findings<'f>,
}

impl<'a, 'f> Launch<'a, 'f> {
    pub fn new(launcher: Launcher, baked: bool, findings: &'a mut Findings<'f>) -> Self {
        Self { launcher, baked, findings }
    }

    pub fn check(mut self, delivered: &SourceText<Vec<u8>>) {
        self.check_size(delivered);
        let Some(Unwrapped { source, was_base64, .. }) = parts::unwrap(delivered, "decoded", self.findings) else {
            return;
        };
        if was_base64 && self.launcher == Launcher::Karpenter {
            let fix = "give it as plain text; Karpenter encodes it";
            let added = self.findings.add(&ENCODING, delivered.at_offset(0), "`userData` is base64", fix);
            return added.regrade(Severity::Error, "Karpenter takes it for a script, which cannot run");
        }
        let document =
            Document { has_transfer_encodings: self.launcher != Launcher::Karpenter, ..Document::read(&source) };
        let text = document.source.to_text();
        let parts =
            if mime::looks_like(&text.content) { self.read_mime(&source, &document) } else { self.read_bare(&text) };
        if was_base64 {
            let fix = "encode it once: drop one `base64encode`, or give plain text to a tool that encodes for you";
            let added =
                self.findings.add(&BASE64_TWICE, delivered.whole(), "the user data is base64-encoded twice", fix);
            if parts.is_whole && !parts.needs_cloud_init() {
                added.regrade(Severity::Note, "nodeadm copes, but cloud-init would run no script that is added");
            }
        }
        self.check_parts(&parts, Some(&document));
    }

    pub fn check_eksctl(mut self, commands: Vec<SourceText>, node_config: Option<SourceText>) {
        let mut parts = Parts::whole();
        parts.scripts.extend(commands.into_iter().map(Script::commands));
        match node_config {
            Some(text)
                if !YamlNode::parse(&text.content, &mut self.findings.growth)
                    .is_ok_and(|root| !root.entries().is_empty())
                    && !text.content.contains("NodeConfig") =>
            {
                let message = "`overrideBootstrapCommand` is not a NodeConfig, as on AL2023 it must be";
                let fix = "drop any call of AL2's bootstrap.sh, and move other commands to `preBootstrapCommands`";
                let added = self.findings.add(&NODECONFIG_KIND, text.at_offset(0), message, fix);
                added.regrade(Severity::Error, "eksctl refuses to create the node group");
                parts.scripts.push(Script::commands(text));
            }
            text => parts.node_configs.extend(text),
        }
        self.check_parts(&parts, None);
    }

    fn check_size(&mut self, delivered: &SourceText<Vec<u8>>) {
        let size = delivered.content.len();
        if size > EC2_LIMIT {
            let message = format!("the user data is {size} bytes, over EC2's limit of {EC2_LIMIT} (16 KB)");
            let fix = "download large files in a script, or bake them into the AMI";
            self.findings.add(&TOO_LARGE, delivered.whole(), message, fix);
        }
    }

    fn read_mime(&mut self, saved: &SourceText<Vec<u8>>, document: &Document) -> Parts {
        if saved.is_utf_16() {
            self.findings.add(&MIME_START, saved.whole(), "the file is UTF-16", "save it as UTF-8, without a BOM");
            return Parts::default();
        } else if let Some(fault) = &document.fault {
            mime::report(fault, saved, self.findings);
            return Parts::default();
        }
        let parts = Parts::of(document, self.findings);
        if self.launcher == Launcher::Direct && parts.is_whole && parts.needs_cloud_init() {
            self.check_cloud_init_reads(saved);
        }
        parts
    }

    fn check_cloud_init_reads(&mut self, document: &SourceText<Vec<u8>>) {
        let start = document.content[..document.content.len().min(CLOUD_INIT_WINDOW)].to_ascii_lowercase();
        if memchr::memmem::find(&start, b"mime-version:").is_none() {
            let message = "there is no `MIME-Version` header, by which cloud-init knows MIME";
            self.findings.add(
                &MIME_VERSION,
                document.at_offset(0),
                message,
                "add `MIME-Version: 1.0` as the first line",
            );
        } else if let Err(error) = str::from_utf8(&document.content) {
            let fix = "save the file as UTF-8, and put binary parts in base64";
            let added = self.findings.add(&ENCODING, document.at_offset(error.valid_up_to()), "this is not UTF-8", fix);
            added.regrade(Severity::Error, NO_SCRIPTS);
        }
    }

    fn read_bare(&mut self, text: &SourceText) -> Parts {
        if let Some((os, sign)) = parts::other_os(&text.content) {
            let message = format!("this is user data for {os}, not for AL2023");
            let fix = format!("launch a {os} AMI, or write a NodeConfig in its place");
            let added = self.findings.add(&OTHER_OS, text.at_offset(0).showing(sign), message, fix);
            match self.launcher {
                Launcher::ManagedNodeGroup => added.regrade(Severity::Note, "EKS picks the AMI, so it may be right"),
                Launcher::Direct => {}
                _ => added.regrade(Severity::Error, "the node uses none of it"),
            }
            return Parts::default();
        }
        if self.launcher == Launcher::ManagedNodeGroup {
            let message = "the template names no AMI, so it is for a managed node group, which takes only MIME";
            let fix = "wrap it in a multipart/mixed document, or add `ImageId`";
            self.findings.add(&MIME_REQUIRED, text.at_offset(0), message, fix);
        }
        let root = YamlNode::parse(&text.content, &mut self.findings.growth);
        let is_mapping = root.is_ok_and(|root| matches!(root.value, YamlValue::Map(_) | YamlValue::Null));
        let is_for_cloud_init = parts::sniff(&text.content).is_some();
        let mut parts = Parts::whole();
        if !is_for_cloud_init
            && (is_mapping || parts::holds_node_config(&text.content) || text.content.contains("apiVersion"))
        {
            parts.node_configs.push(text.clone());
            return parts;
        }
        if is_mapping && matches!(self.launcher, Launcher::Karpenter | Launcher::Unnamed) {
            let message = "this parses as a YAML mapping, so Karpenter will label it a NodeConfig";
            let fix = "wrap it in a multipart/mixed document, where the part states its type";
            self.findings.add(&NODECONFIG_KIND, text.at_offset(0), message, fix);
        }
        parts.add_for_cloud_init(parts::SHELL_SCRIPT, text.clone(), self.findings);
        parts
    }

    /// Under eksctl there is no `document` yet.
    fn check_parts(&mut self, parts: &Parts, document: Option<&Document>) {
        let decoded: Vec<_> =
            parts.node_configs.iter().map(|text| NodeConfig::decode(text, self.launcher, self.findings)).collect();
        let is_whole =
            parts.is_whole && decoded.iter().all(|config| config.as_ref().is_some_and(|config| config.decodes));
        let configs: Vec<_> = decoded.into_iter().flatten().collect();

        node_config::check_values(&configs, self.launcher, self.findings);
        let scripts = script::check(&parts.scripts, &configs, self.findings);
        let installs_prejoin = self.baked || scripts.installs_prejoin || parts.includes_more || !parts.is_whole;
        configs.iter().for_each(|config| extension::check_keys(config, self.launcher, self.findings));
        let for_gate = match document {
            Some(document) => extension::node_configs(document, self.findings),
            None => parts.node_configs.clone(),
        };
        let has_block = extension::check_blocks(&for_gate, self.launcher, installs_prejoin, self.findings);
        if let Some(document) = document.filter(|_| !has_block) {
            extension::check_misplaced(document, &for_gate, self.findings);
        }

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
                self.findings.add(&NODECONFIG_MISSING, whole.whole(), "the user data has no NodeConfig", fix);
            }
        }
        self.findings.settle();
    }
}
