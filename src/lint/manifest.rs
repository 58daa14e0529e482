//! Finds the user data in Karpenter's EC2NodeClass, eksctl's ClusterConfig and a launch template's JSON.

use super::Options;
use super::findings::Findings;
use super::launch::{Launch, Launcher};
use super::rules::{ENCODING, NOT_AL2023, NOTHING_TO_CHECK, UNREADABLE};
use crate::config::yaml;
use crate::finding::Explain;
use crate::text::redact::{name, quoted};
use crate::text::{Growth, SourceText};
use crate::userdata::encoding::decode_base64;
use crate::userdata::tree::YamlNode;

const NODE_GROUPS: [&str; 2] = ["nodeGroups", "managedNodeGroups"];
const COMMANDS: &str = "preBootstrapCommands";

struct Manifest<'a, 'f> {
    document: SourceText,
    options: &'a Options,
    findings: &'a mut Findings<'f>,
    has_user_data: bool,
}

/// False if `file` is no manifest.
pub fn check(file: &SourceText, options: &Options, findings: &mut Findings<'_>) -> bool {
    // A hook in a NodeConfig may have any of the words.
    let is_node_config = |root: YamlNode| root.text_at("kind") == Some("NodeConfig");
    if !file.content.lines().any(marks_a_manifest)
        || YamlNode::parse(&file.content, &mut Growth::default()).is_ok_and(is_node_config)
    {
        return false;
    }
    let mut manifest = Manifest { document: file.clone(), options, findings, has_user_data: false };
    let mut rest = file.content.as_str();
    while !rest.is_empty() {
        let start = file.content.len() - rest.len();
        let (document, later) = yaml::split_first_document(rest);
        rest = later;
        if document.lines().any(marks_a_manifest) {
            manifest.document = file.slice(start..start + document.len()).to_text();
            manifest.check_document();
        }
    }
    if !manifest.has_user_data {
        let fix = "lint reads `userData`, `preBootstrapCommands`, `overrideBootstrapCommand` and `UserData`: \
                   check the key's spelling and indentation";
        findings.add(&NOTHING_TO_CHECK, file.whole(), "the manifest has no user data", fix);
    }
    true
}

fn marks_a_manifest(line: &str) -> bool {
    let has = |word| line.contains(word);
    let is_kind = has("kind") && (has("EC2NodeClass") || has("ClusterConfig"));
    let is_template = has("\"UserData\"") || line.trim_start().starts_with("UserData:") || has("LaunchTemplateData");
    !line.trim_start().starts_with('#')
        && (is_kind || is_template || NODE_GROUPS.iter().chain([&COMMANDS]).any(|key| line.starts_with(key)))
}

impl<'f> Manifest<'_, 'f> {
    fn check_document(&mut self) {
        let root = match YamlNode::parse(&self.document.content, &mut self.findings.growth) {
            Ok(root) => root,
            Err(error) => {
                let is_template = self.document.content.contains("{{");
                let fix = if is_template { "render the template first".to_owned() } else { error.fix() };
                self.findings.add(&UNREADABLE, self.document.at(error.mark), error.to_string(), fix);
                self.has_user_data = true;
                return;
            }
        };
        // A node group by itself, as `prejoin user-data` prints it.
        self.check_node_group(&root);
        // Lists, and the AWS CLI's answers, hold them further down.
        for node in root.descendants() {
            if node.text_at("kind") == Some("EC2NodeClass") {
                self.check_node_class(node);
            }
            NODE_GROUPS.into_iter().flat_map(|key| node.items_at(key)).for_each(|group| self.check_node_group(group));
            self.check_launch_template(node);
        }
    }

    fn check_node_class(&mut self, class: &YamlNode) {
        let Some(user_data) = class.get("spec.userData").and_then(|node| self.string(node)) else { return };
        let terms = class.items_at("spec.amiSelectorTerms");
        let family = class.get("spec.amiFamily").or_else(|| terms.iter().find_map(|term| term.get("alias")));
        // For a custom AMI, Karpenter adds nothing.
        let is_custom = family.and_then(YamlNode::text) == Some("Custom") && user_data.content.contains("node.eks.aws");
        if is_custom || self.is_al2023(family) {
            let launcher = if is_custom { Launcher::Direct } else { Launcher::Karpenter };
            self.launch(launcher).check(&user_data.to_bytes());
        }
    }

    fn check_node_group(&mut self, group: &YamlNode) {
        let commands: Vec<_> = group.items_at(COMMANDS).iter().filter_map(|command| self.string(command)).collect();
        let node_config = group.get("overrideBootstrapCommand").and_then(|node| self.string(node));
        if (node_config.is_some() || !commands.is_empty()) && self.is_al2023(group.get("amiFamily")) {
            self.launch(Launcher::Eksctl).check_eksctl(commands, node_config);
        }
    }

    fn check_launch_template(&mut self, data: &YamlNode) {
        // `describe-instance-attribute` gives what a running instance has.
        let of_instance = data.get("UserData.Value");
        let for_cloudformation = data.get("UserData.Fn::Base64");
        let Some(node) = of_instance.or(for_cloudformation).or(data.get("UserData")) else { return };
        let tags = self.tags_of_user_data(data);
        // Only CloudFormation knows what its other functions give.
        if tags.iter().any(|tag| tag != "!Base64") {
            return;
        }
        let Some(text) = self.string(node) else { return };
        let user_data = if for_cloudformation.is_some() || !tags.is_empty() {
            text.to_bytes()
        } else if let Some(bytes) = decode_base64(text.bytes()) {
            self.document.derived("UserData, decoded", bytes)
        } else {
            let (site, fix) = (self.document.at(node.mark), "encode it, as with `base64 -w0`");
            let added = self.findings.add(&ENCODING, site, "a launch template's `UserData` must be base64", fix);
            return added.regrade(ENCODING.severity, "EC2 refuses the launch template");
        };
        // EKS merges its own NodeConfig in only where it picks the AMI.
        let launcher = match (of_instance.or(data.get("ImageId")), self.options.fragment) {
            (None, _) => Launcher::ManagedNodeGroup,
            (Some(_), true) => Launcher::Unnamed,
            (Some(_), false) => Launcher::Direct,
        };
        self.launch(launcher).check(&user_data);
    }

    /// The parser drops tags, so they are read from the lines of the keys.
    fn tags_of_user_data(&self, data: &YamlNode) -> Vec<String> {
        let own = data.entries().iter().filter(|(key, _)| key.text() == Some("UserData"));
        let keys = own.flat_map(|(key, value)| value.entries().iter().map(|(inner, _)| inner).chain([key]));
        let lines = keys.filter_map(|key| self.document.line(key.mark?.line));
        // One line of JSON may hold thousands of such keys.
        let starts = lines.map(|line| line.chars().take(256).collect::<String>());
        let values = starts.filter_map(|line| Some(line.split_once(": ")?.1.split_whitespace().next()?.to_owned()));
        values.filter(|word| word.starts_with('!')).collect()
    }

    fn string(&mut self, node: &YamlNode) -> Option<SourceText> {
        let text = node.text().filter(|text| !text.is_empty())?;
        self.has_user_data = true;
        Some(self.document.embedded(node.mark, text))
    }

    /// AL2023 is each tool's default.
    fn is_al2023(&mut self, family: Option<&YamlNode>) -> bool {
        let Some((mark, family)) = family.and_then(|node| Some((node.mark, node.text()?))) else { return true };
        let family = family.split('@').next().unwrap_or_default();
        let is_al2023 = family.ends_with("2023");
        if !is_al2023 {
            let message = format!("this user data is for {}, and lint knows only AL2023", quoted(family));
            let fix = "none is needed; to try it against AL2023, change the family in a copy";
            self.findings.add(&NOT_AL2023, self.document.at(mark).showing(name(family)), message, fix);
        }
        is_al2023
    }

    fn launch(&mut self, launcher: Launcher) -> Launch<'_, 'f> {
        Launch::new(launcher, self.options.baked, self.findings)
    }
}
