//! A launch template's user data: as the EC2 API has it, or in CloudFormation.

use std::collections::{BTreeMap, HashMap};

use super::content::{looks_like_mime, mentions_eks};
use super::context::Context;
use super::findings::Findings;
use super::image::{self, AL2023, Image, Origin};
use super::launch::Launch;
use super::launcher::Launcher;
use super::nodes::NamedTypes;
use super::rules::{
    CLOUD_CONFIG_SYNTAX, CLUSTER_MISSING, ENCODING, NODECONFIG_KIND, NODECONFIG_MISSING,
    PREJOIN_CONFIG, USER_DATA_UNKNOWN, YAML_SYNTAX,
};
use super::unknown::{self, STAND_IN};
use crate::launch::system::other_os;
use prejoin_core::config::yaml::YamlNode;
use prejoin_core::finding::Mark;
use prejoin_core::source::encoding::{Unwrapped, decode_base64};
use prejoin_core::text::{Growth, Site, SourceBytes, SourceText};

/// The `Properties` of a stack's managed node groups, by the `LaunchTemplateData` that they use.
pub struct StackGroups<'a>(HashMap<*const YamlNode, Vec<&'a YamlNode>>);

impl<'a> StackGroups<'a> {
    pub fn of(stack: &'a YamlNode) -> Self {
        let resources = stack.entries_at("Resources");
        let mut templates = HashMap::new();
        let mut groups = HashMap::<_, Vec<_>>::new();
        for (id, resource) in resources {
            let Some(data) = resource.get("Properties.LaunchTemplateData") else {
                continue;
            };
            let keys = [
                ("Id", id.text()),
                ("Name", resource.text_at("Properties.LaunchTemplateName")),
            ];
            templates.extend(
                keys.into_iter()
                    .filter_map(|(key, value)| Some(((key, value?), data))),
            );
        }
        let of_groups = resources
            .iter()
            .filter(|(_, resource)| resource.text_at("Type") == Some("AWS::EKS::Nodegroup"));
        for group in of_groups.filter_map(|(_, resource)| resource.get("Properties")) {
            // The parser drops the tag of `!Ref Name`.
            let template = ["Id", "Name"].into_iter().find_map(|key| {
                let value = group.get("LaunchTemplate")?.get(key)?;
                templates.get(&(key, value.text().or(value.text_at("Ref"))?))
            });
            if let Some(data) = template {
                groups
                    .entry(std::ptr::from_ref(*data))
                    .or_default()
                    .push(group);
            }
        }
        Self(groups)
    }

    pub fn using(&self, data: &YamlNode) -> &[&'a YamlNode] {
        self.0
            .get(&std::ptr::from_ref(data))
            .map_or(&[], Vec::as_slice)
    }
}

/// What is known of a launch template beside its user data.
pub struct Template {
    pub types: NamedTypes,
    /// The AMI that it names.
    pub own_image: Option<Image>,
    /// The AMI types of the managed node groups that use it, one for each.
    pub group_images: Vec<Image>,
    /// False among resources of any kind, where it may as well be a bastion's.
    pub is_for_nodes: bool,
}

impl Template {
    fn image(&self) -> Image {
        let mut of_groups = self
            .group_images
            .iter()
            .filter(|image| image.system.is_some());
        let other = of_groups
            .clone()
            .find(|image| image.other_system().is_some());
        match (other, self.own_image) {
            (Some(other), _) => *other,
            (None, Some(own)) => own,
            (None, None) => of_groups.next().copied().unwrap_or(Image::named(AL2023)),
        }
    }

    /// For one that has no user data. Says whether it needs some.
    pub fn check_without_user_data(&self, site: Site<'_>, findings: &mut Findings) -> bool {
        let has_group = !self.group_images.is_empty();
        if !self
            .own_image
            .is_some_and(|image| has_group || image.origin == Origin::Stock)
        {
            return false;
        }
        let added = findings.add(
            &NODECONFIG_MISSING,
            site,
            "the launch template names an AMI and has no user data, so nothing gives the node its cluster",
            "add user data that names the cluster, which on AL2023 is a NodeConfig; or let a managed node group pick the AMI",
        );
        if !has_group {
            added.into_warning("unless the launch adds user data, the node does not join");
        }
        true
    }

    pub fn check(self, user_data: &SourceBytes, context: &Context<'_>, findings: &mut Findings) {
        let unwrapped = Unwrapped::of(user_data, "", &mut Growth::default());
        let plain = unwrapped
            .as_ref()
            .map_or(user_data, |unwrapped| &unwrapped.source);
        let text = plain.to_text().content;
        let image = self.image();
        let names_an_ami = self.own_image.is_some();
        if let Some(system) = image.other_system() {
            return image::check_on_other_family(
                system,
                &text,
                names_an_ami,
                user_data.at_offset(0),
                findings,
            );
        }
        // An AMI that is only an id may be of any system.
        let joins_otherwise =
            names_an_ami && (text.contains("bootstrap.sh") || other_os(&text).is_some());
        let is_for_nodes = self.is_for_nodes
            || mentions_eks(&text)
            || names_an_ami && image.origin == Origin::Stock
            || !self.group_images.is_empty() && !joins_otherwise;
        if !is_for_nodes && !looks_like_mime(&text) {
            return image::report_unknown_system(&text, user_data.whole(), findings);
        }
        // EKS merges its own NodeConfig in only where it picks the AMI.
        let launcher = match (names_an_ami, context.options.fragment || !is_for_nodes) {
            (false, _) => Launcher::ManagedNodeGroup,
            (true, true) => Launcher::Unnamed,
            (true, false) => Launcher::Direct,
        };
        Launch::new(launcher, context.nodes(Some(self.types), image), findings).check(user_data);
    }

    pub fn check_encoded(
        self,
        encoded: &SourceText,
        how: &str,
        context: &Context<'_>,
        findings: &mut Findings,
    ) {
        if let Some(bytes) = decode_base64(encoded.bytes()) {
            return self.check(&encoded.derived(how, bytes), context, findings);
        }
        let message = "a launch template's user data must be base64";
        let added = findings.add(
            &ENCODING,
            encoded.at_offset(0),
            message,
            "encode it, as with `base64 -w0`",
        );
        added.into_error("EC2 refuses the launch template");
    }
}

/// Says whether `data` has user data.
pub fn check(
    document: &SourceText,
    data: &YamlNode,
    groups: &[&YamlNode],
    context: &Context<'_>,
    findings: &mut Findings,
) -> bool {
    let image_id = data.get("ImageId");
    let user_data = unwrap_functions(document, data)
        .filter(|(_, node)| !node.is_null() && node.text() != Some(""));
    if image_id.is_none() && user_data.is_none() {
        return false;
    }
    // `describe-instance-attribute` gives what a running instance has.
    let of_instance = user_data.as_ref().and_then(|(_, node)| node.get("Value"));
    // `!If` may leave the AMI to EKS.
    let is_conditional =
        image_id.is_some_and(|id| !id.items().is_empty() || id.get("Fn::If").is_some());
    let template = Template {
        types: named_types(data, groups),
        own_image: match image_id {
            Some(id) => Some(Image::named(id.text_at("Fn::Sub").unwrap_or(id.as_str()))),
            None => of_instance.map(|_| Image::default()),
        },
        group_images: groups
            .iter()
            .map(|group| Image::named(group.text_at("AmiType").unwrap_or_default()))
            .filter(|image| !is_conditional || image.system.is_some())
            .collect(),
        is_for_nodes: !context.is_in_tree,
    };
    let Some((functions, node)) = user_data else {
        let site = document.at(image_id.and_then(|id| id.mark));
        return !is_conditional && template.check_without_user_data(site, findings);
    };
    // `!Sub` may have a list: the text, and variables of its own.
    let node = of_instance
        .or(node
            .items()
            .first()
            .filter(|_| functions.last().is_some_and(|last| last == "Sub")))
        .unwrap_or(node);
    let text = node.embedded_in(document);
    match (
        &functions.iter().map(String::as_str).collect::<Vec<_>>()[..],
        text,
    ) {
        (_, Some(text)) if text.content.is_empty() => return false,
        ([], None) => return false,
        ([], Some(text)) if decode_base64(text.bytes()).is_some() => {
            template.check_encoded(
                &document.with(text.content),
                "UserData, decoded",
                context,
                findings,
            );
        }
        ([], Some(text)) => template.check_encoded(&text, "", context, findings),
        (["Base64"], Some(text)) => template.check(&text.to_bytes(), context, findings),
        (["Base64", "Sub"], Some(text)) => check_substituted(
            Template {
                is_for_nodes: false,
                ..template
            },
            &text,
            context,
            findings,
        ),
        _ => {
            let message =
                "CloudFormation builds this user data with a function that lint does not follow";
            let fix =
                "write it under `!Sub`, or lint the launch template once the stack has made it";
            findings.add(&USER_DATA_UNKNOWN, document.at(node.mark), message, fix);
        }
    }
    true
}

fn named_types(data: &YamlNode, groups: &[&YamlNode]) -> NamedTypes {
    let queues = data
        .items_at("NetworkInterfaces")
        .first()
        .and_then(|primary| primary.get("EnaQueueCount")?.scalar()?.parse().ok());
    let of_groups = groups
        .iter()
        .flat_map(|group| group.items_at("InstanceTypes"))
        .filter_map(YamlNode::text);
    NamedTypes {
        queues,
        ..NamedTypes::of(of_groups.chain(data.text_at("InstanceType")))
    }
}

/// The names of the functions around the user data, outermost first, and what the innermost is given.
fn unwrap_functions<'a>(
    document: &SourceText,
    data: &'a YamlNode,
) -> Option<(Vec<String>, &'a YamlNode)> {
    let mut entry = data.entry("UserData")?;
    let mut functions = Vec::new();
    loop {
        let (key, value) = entry;
        functions.extend(tag_after(document, key));
        match value.entries() {
            [only @ (name, _)] if name.as_str() == "Ref" || name.as_str().starts_with("Fn::") => {
                functions.push(name.as_str().trim_start_matches("Fn::").to_owned());
                entry = only;
            }
            _ => return Some((functions, value)),
        }
    }
}

/// The parser drops tags, so it is read from the key's line, or from the next if that ends at the colon.
fn tag_after(document: &SourceText, key: &YamlNode) -> Option<String> {
    // One line of JSON may hold thousands of such keys, and has no tags.
    const FURTHEST: usize = 256;
    let mark = key.mark.filter(|mark| mark.column < FURTHEST)?;
    let rest: String = document
        .line(mark.line)?
        .chars()
        .skip(mark.column - 1 + key.text()?.len())
        .take(FURTHEST)
        .collect();
    let rest = rest.split_once(':')?.1.split(" #").next()?.trim();
    let value = if rest.is_empty() {
        document
            .line(mark.line + 1)?
            .chars()
            .take(FURTHEST)
            .collect()
    } else {
        rest.to_owned()
    };
    Some(
        value
            .split_whitespace()
            .next()?
            .strip_prefix('!')?
            .to_owned(),
    )
}

/// Nothing is said that a variable's value could make untrue.
fn check_substituted(
    template: Template,
    text: &SourceText,
    context: &Context<'_>,
    findings: &mut Findings,
) {
    let mut substituted = String::new();
    let mut unknown_lines = BTreeMap::new();
    let mut may_add_lines = false;
    for (line, number) in text.content.split_inclusive('\n').zip(1..) {
        let (filled, has_variable) = substitute(line);
        let is_all_unknown = has_variable && filled.trim() == STAND_IN;
        substituted += if is_all_unknown { "\n" } else { &filled };
        may_add_lines |= is_all_unknown;
        if has_variable {
            unknown_lines.insert(text.line_in_file(number), filled);
        }
    }
    let before = findings.len();
    template.check(&text.with(substituted.into_bytes()), context, findings);
    let retracted = findings.retract(before, |found| {
        if [CLUSTER_MISSING.name, NODECONFIG_MISSING.name].contains(&found.diagnosis.rule) {
            return may_add_lines;
        }
        let line =
            unknown::line_in(text, &found.diagnosis).and_then(|line| unknown_lines.get(&line));
        line.is_some_and(|line| unknown::casts_doubt(line, found))
    });
    let ends_reading = [
        PREJOIN_CONFIG,
        YAML_SYNTAX,
        NODECONFIG_KIND,
        CLOUD_CONFIG_SYNTAX,
    ]
    .map(|rule| rule.name);
    for found in retracted
        .iter()
        .filter(|found| ends_reading.contains(&found.rule))
    {
        let site = text.at(unknown::line_in(text, found).map(|line| Mark {
            line: line - text.line_in_file(0),
            column: 1,
        }));
        let message = "lint cannot read past the variable on this line";
        let fix = "lint a copy that has a value in its place, or the launch template once the stack has made it";
        findings
            .add(&USER_DATA_UNKNOWN, site, message, fix)
            .into_note("the rest of this YAML was not checked");
    }
}

/// `${!Name}` is CloudFormation's way to write `${Name}`.
fn substitute(line: &str) -> (String, bool) {
    let mut pieces = line.split("${");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    let mut has_variable = false;
    for piece in pieces {
        match (piece.strip_prefix('!'), piece.split_once('}')) {
            (None, Some((_, rest))) => {
                filled.extend([STAND_IN, rest]);
                has_variable = true;
            }
            (literal, _) => filled.extend(["${", literal.unwrap_or(piece)]),
        }
    }
    (filled, has_variable)
}
