//! Finds the user data in Karpenter's EC2NodeClass, eksctl's ClusterConfig and a launch template.

use super::content::{API_GROUPS, has_api_group, is_near, looks_like_manifest, mentions_eks};
use super::context::Context;
use super::findings::Findings;
use super::image::{self, AL2023, Image, Origin, check_on_other_family};
use super::launch::Launch;
use super::launcher::{Launcher, Owner};
use super::nodes::NamedTypes;
use super::rules::{EKSCTL_LAUNCH_TEMPLATE, KEY_TWICE, NOTHING_TO_CHECK, UNREADABLE, WRONG_TYPE};
use super::template::{self, StackGroups};
use super::unknown;
use super::{eksctl_keys, launcher_checks};
use crate::launch::system::other_os;
use prejoin_core::config::yaml::YamlNode;
use prejoin_core::finding::Explain;
use prejoin_core::source::InputError;
use prejoin_core::source::manifest::{
    COMMANDS, NODE_CLASS, NODE_GROUPS, OVERRIDE, documents, family_of,
};
use prejoin_core::text::redact::{name, quoted};
use prejoin_core::text::{MAX_BYTES, SourceText, contains_any, has_line_starting, starts_with_any};

const USER_DATA: &str = "userData";
const CUSTOM: &str = "Custom";

struct Manifest<'a> {
    document: SourceText,
    context: &'a Context<'a>,
    findings: &'a mut Findings,
    seen: Seen,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Seen {
    /// False for what only mentions such a kind, as a CRD or a kustomization does.
    pub is_about_nodes: bool,
    /// Or something in its place that has been reported.
    pub has_user_data: bool,
}

pub fn check(file: &SourceText, context: &Context<'_>, findings: &mut Findings) -> Seen {
    let mut manifest = Manifest {
        document: file.with(String::new()),
        context,
        findings,
        seen: Seen::default(),
    };
    for range in
        documents(&file.content).filter(|range| looks_like_manifest(&file.content[range.clone()]))
    {
        manifest.document = file.slice(range).to_text();
        manifest.check_document();
    }
    manifest.seen
}

pub fn note_no_user_data(file: &SourceText, message: &str, findings: &mut Findings) {
    let fix = "Karpenter, eksctl and EKS write the user data for an AMI that they pick; a launch template that names an EKS AMI needs its own";
    findings
        .add(&NOTHING_TO_CHECK, file.whole(), message, fix)
        .into_note("there was nothing to check");
}

impl Manifest<'_> {
    fn check_document(&mut self) {
        let Some(root) = self.parse() else { return };

        // A node group by itself, as `prejoin user-data` prints it.
        if root.get(COMMANDS).or(root.get(OVERRIDE)).is_some() {
            self.check_node_group(&root);
        }
        self.check_repeats(&root, |key| NODE_GROUPS.contains(&key));
        self.seen.has_user_data |= eksctl_keys::check(&root, &self.document, self.findings);
        let groups = StackGroups::of(&root);
        // Lists, and the AWS CLI's answers, hold them further down.
        for node in root.descendants() {
            self.seen.is_about_nodes |= node
                .text_at("apiVersion")
                .is_some_and(|version| starts_with_any(version, &API_GROUPS))
                && node.get("metadata").is_some()
                || node.get("LaunchTemplateData").is_some();
            if node.is_of_kind(NODE_CLASS) && node.get("spec").or(node.get("metadata")).is_some() {
                self.check_node_class(node);
            }
            for group in NODE_GROUPS.into_iter().flat_map(|key| node.items_at(key)) {
                self.check_node_group(group);
            }
            self.seen.has_user_data |= template::check(
                &self.document,
                node,
                groups.using(node),
                self.context,
                self.findings,
            );
        }
        self.seen.is_about_nodes |= self.seen.has_user_data;
    }

    fn parse(&mut self) -> Option<YamlNode> {
        let text = &self.document.content;

        if has_line_starting(text, &["kind: CustomResourceDefinition"]) {
            return None;
        }
        let (message, fix, mark) = if text.len() > MAX_BYTES {
            (
                InputError::TooLarge.to_string(),
                "split it into several YAML documents".to_owned(),
                None,
            )
        } else {
            match YamlNode::parse(text, &mut self.findings.growth) {
                Ok(root) => return Some(root),
                Err(error) => (error.to_string(), error.fix(), error.mark),
            }
        };
        let is_surely_ours = has_api_group(text, &API_GROUPS)
            || has_line_starting(text, &["Resources:"])
            || text.len() <= MAX_BYTES && text.contains("\"LaunchTemplateData\"");
        let is_template = contains_any(text, &["{{", "%{ "])
            || unknown::has_directive(text)
            || mark
                .and_then(|mark| self.document.line(mark.line))
                .is_some_and(|line| line.contains("${"));
        let site = self.document.at(mark);
        match (self.context.is_in_tree, is_template) {
            (true, _) if !is_surely_ours => return None,
            (true, true) => unknown::note_template("manifest", site, self.findings),
            (false, true) => {
                drop(
                    self.findings
                        .add(&UNREADABLE, site, message, "render the template first"),
                )
            }
            (_, false) => drop(self.findings.add(&UNREADABLE, site, message, fix)),
        }
        self.seen = Seen {
            is_about_nodes: true,
            has_user_data: true,
        };
        None
    }

    fn check_node_class(&mut self, class: &YamlNode) {
        let spec = class.get("spec").unwrap_or(class);
        // Such as a chart's values, which only borrow the keys.
        if self.context.is_in_tree && class.get("spec").is_none() {
            return;
        }
        let before = self.findings.len();
        let image = Image::of_node_class(class, &self.document, self.findings);
        self.seen.has_user_data |= self.findings.len() > before;
        if self.is_templated(spec, &[USER_DATA]) {
            return;
        }
        self.check_keys(spec, &[USER_DATA]);
        self.check_repeats(spec, |key| key == USER_DATA);
        let family = family_of(class);
        let Some(user_data) = class
            .get("spec.userData")
            .and_then(|node| self.string(node))
        else {
            return self.check_without_user_data(class, image);
        };
        let text = &user_data.content;
        // For a custom AMI, Karpenter adds nothing.
        let is_custom = class.text_at("spec.amiFamily") == Some(CUSTOM);
        let other = match family {
            // A patch leaves the family to its base.
            None => other_os(text).map(|(os, _)| os),
            Some(_) if is_custom => image.other_system(),
            Some(_) => None,
        };
        if let Some(system) = other {
            return check_on_other_family(
                system,
                text,
                is_custom,
                user_data.at_offset(0),
                self.findings,
            );
        }
        let launcher =
            if is_custom && (image.system == Some(AL2023) || text.contains("node.eks.aws")) {
                Launcher::Direct
            } else if self.is_al2023(family, text) {
                Launcher::Karpenter
            } else {
                return;
            };
        let name = class.text_at("metadata.name").unwrap_or_default();
        let types = self.context.pools.types_for(name, self.context.path);
        self.launch(launcher, class, types, image)
            .check(&user_data.to_bytes());
    }

    fn check_without_user_data(&mut self, class: &YamlNode, image: Image) {
        let is_patch = self.context.is_in_tree && class.get("spec.amiSelectorTerms").is_none();
        if self.check_misplaced(class) || is_patch {
            return;
        }
        let family = family_of(class);
        let written = family.and_then(YamlNode::text);
        if written == Some(CUSTOM) {
            let site = self
                .document
                .at(family.and_then(|family| family.mark))
                .showing(CUSTOM);
            launcher_checks::report_custom_without_user_data(
                site,
                image.origin == Origin::Stock,
                self.findings,
            );
            self.seen.has_user_data = true;
        } else if class.get("spec.kubelet").is_some()
            && written.is_none_or(|name| Image::named(name).system == Some(AL2023))
        {
            self.launch(Launcher::Karpenter, class, NamedTypes::default(), image)
                .check_owner();
            self.seen.has_user_data = true;
        }
    }

    /// In a tree, notes user data that a template is to fill in. A file that is named must be rendered.
    fn is_templated(&mut self, mapping: &YamlNode, keys: &[&str]) -> bool {
        let mut values = keys.iter().filter_map(|key| mapping.get(key));
        let found = values.find(|value| self.context.is_in_tree && unknown::is_templated(value));
        if let Some(value) = found {
            unknown::note_template("user data", self.document.at(value.mark), self.findings);
            self.seen.has_user_data = true;
        }
        found.is_some()
    }

    /// Follows eksctl's `ValidateManagedNodeGroup`.
    fn check_launch_template(&mut self, group: &YamlNode) {
        let given = [
            (COMMANDS, !group.items_at(COMMANDS).is_empty()),
            (OVERRIDE, group.get(OVERRIDE).is_some()),
        ];
        let Some(template) = group.get("launchTemplate") else {
            return;
        };
        for (key, _) in given.into_iter().filter(|(_, is_given)| *is_given) {
            let message = format!("a node group with `launchTemplate` cannot have `{key}`");
            let fix = "move its content into the launch template's user data, as MIME parts; \
                       `prejoin user-data --into` adds prejoin to such a file";
            self.findings.add(
                &EKSCTL_LAUNCH_TEMPLATE,
                self.document.at(template.mark),
                message,
                fix,
            );
            self.seen.has_user_data = true;
        }
    }

    fn check_node_group(&mut self, group: &YamlNode) {
        self.check_launch_template(group);
        if self.is_templated(group, &[COMMANDS, OVERRIDE]) {
            return;
        }
        self.check_keys(group, &[COMMANDS, OVERRIDE]);
        self.check_repeats(group, |_| true);
        if let Some(key) = group
            .keys()
            .find(|key| eksctl_keys::is_user_data(key.as_str()))
        {
            self.report_unread(
                key,
                &format!("eksctl has no key {}", quoted(key.as_str())),
                eksctl_keys::FOR_USER_DATA,
            );
        }
        // As when a command has a colon and a space in it, and no quotes around it.
        for entry in group
            .items_at(COMMANDS)
            .iter()
            .filter(|entry| entry.has_entries() || !entry.items().is_empty())
        {
            let message = format!(
                "this entry of `{COMMANDS}` is {}, and must be a string",
                entry.kind()
            );
            let added = self.findings.add(
                &WRONG_TYPE,
                self.document.at(entry.mark),
                message,
                "write it under `- |`",
            );
            added.into_error("eksctl refuses the file");
            self.seen.has_user_data = true;
        }
        let commands: Vec<_> = group
            .items_at(COMMANDS)
            .iter()
            .filter_map(|command| self.string(command))
            .collect();
        let node_config = group.get(OVERRIDE).and_then(|node| self.string(node));
        let lists =
            ["instanceTypes", "instancesDistribution.instanceTypes"].map(|key| group.items_at(key));
        let types = lists.into_iter().flatten().chain(group.get("instanceType"));
        let types = NamedTypes::of(types.filter_map(YamlNode::text));
        let all: String = commands
            .iter()
            .chain(&node_config)
            .map(|text| text.content.as_str())
            .collect();
        // eksctl puts it in a NodeConfig of its own.
        let has_settings = group.get("kubeletExtraConfig").is_some();
        self.seen.has_user_data |= has_settings;
        if (has_settings || !all.is_empty()) && self.is_al2023(group.get("amiFamily"), &all) {
            let selector = group.text_at("instanceSelector.cpuArchitecture");
            let image = Image {
                architecture: selector.and_then(image::architecture_in),
                ..Image::named(
                    group
                        .text_at("ami")
                        .filter(|ami| !ami.starts_with("auto"))
                        .unwrap_or(AL2023),
                )
            };
            self.launch(Launcher::Eksctl, group, types, image)
                .check_eksctl(commands, node_config);
        }
    }

    /// A slip in one of the `known` keys would otherwise pass for a manifest without user data.
    fn check_keys(&mut self, mapping: &YamlNode, known: &[&str]) {
        for &wanted in known {
            let shape = if wanted == COMMANDS {
                "a list"
            } else {
                "a string"
            };
            for (key, value) in mapping
                .entries()
                .iter()
                .filter(|(key, _)| is_near(key.as_str(), wanted))
            {
                if key.as_str() != wanted {
                    self.report_unread(
                        key,
                        &format!("{} is not `{wanted}`", quoted(key.as_str())),
                        &format!("write `{wanted}`"),
                    );
                } else if value.kind() != shape && !value.is_null() {
                    self.report_unread(
                        key,
                        &format!("`{wanted}` is {}", value.kind()),
                        &format!("write it as {shape}"),
                    );
                }
            }
        }
    }

    fn check_repeats(&mut self, mapping: &YamlNode, counts: impl Fn(&str) -> bool) {
        for key in mapping.repeated_keys().filter(|key| counts(key.as_str())) {
            let message = format!("{} is given twice", quoted(key.as_str()));
            self.findings
                .add(
                    &KEY_TWICE,
                    key.site(&self.document),
                    message,
                    "merge the two",
                )
                .about(key.as_str());
        }
    }

    /// Says whether it is.
    fn check_misplaced(&mut self, class: &YamlNode) -> bool {
        let mut entries = class.descendants().into_iter().flat_map(YamlNode::entries);

        let found =
            entries.find(|(key, value)| key.as_str() == USER_DATA && !value.as_str().is_empty());
        if let Some((key, _)) = found {
            self.report_unread(
                key,
                "`userData` is not a key of `spec` here",
                "check its indentation",
            );
        }
        found.is_some()
    }

    fn report_unread(&mut self, key: &YamlNode, message: &str, fix: &str) {
        let site = key.site(&self.document);
        self.findings
            .add(&NOTHING_TO_CHECK, site, message, fix)
            .into_error("no node gets this user data");
        self.findings.settle();
        self.seen.has_user_data = true;
    }

    fn string(&mut self, node: &YamlNode) -> Option<SourceText> {
        let text = node
            .embedded_in(&self.document)
            .filter(|text| !text.content.is_empty())?;
        self.seen.has_user_data = true;
        Some(text)
    }

    /// AL2023 is each tool's default.
    fn is_al2023(&mut self, family: Option<&YamlNode>, user_data: &str) -> bool {
        let Some((mark, family)) = family.and_then(|node| Some((node.mark, node.text()?))) else {
            return true;
        };
        let family = family.split('@').next().unwrap_or_default();
        // Where a variable names the family, only the user data can tell.
        let is_al2023 = Image::named(family).system == Some(AL2023)
            || family.contains(['$', '{']) && mentions_eks(user_data);
        if !is_al2023 {
            check_on_other_family(
                family,
                user_data,
                false,
                self.document.at(mark).showing(name(family)),
                self.findings,
            );
            self.findings.settle();
        }
        is_al2023
    }

    fn launch<'s>(
        &'s mut self,
        launcher: Launcher,
        node: &'s YamlNode,
        types: NamedTypes,
        image: Image,
    ) -> Launch<'s> {
        Launch::new(
            launcher,
            self.context.nodes(Some(types), image),
            self.findings,
        )
        .within(Owner {
            document: &self.document,
            node,
        })
    }
}
