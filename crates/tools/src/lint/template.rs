//! A launch template's user data: as the EC2 API has it, or in CloudFormation.

use std::collections::{BTreeMap, HashMap};

use super::content::{looks_like_mime, mentions_eks};
use super::context::Context;
use super::findings::Findings;
use super::instances::NamedTypes;
use super::launch::Launch;
use super::launcher::Launcher;
use super::launcher_checks::report_other_family;
use super::rules::{
    CLOUD_CONFIG_SYNTAX, CLUSTER_MISSING, ENCODING, NODECONFIG_KIND, NODECONFIG_MISSING,
    NOT_AL2023, PREJOIN_CONFIG, USER_DATA_UNKNOWN, YAML_SYNTAX,
};
use super::unknown::{self, STAND_IN};
use prejoin_core::config::yaml::YamlNode;
use prejoin_core::finding::Mark;
use prejoin_core::source::encoding::{Unwrapped, decode_base64};
use prejoin_core::text::{Growth, SourceBytes, SourceText, starts_with_any};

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
    pub names_an_ami: bool,
    /// False among resources of any kind, where it may as well be a bastion's.
    pub is_for_nodes: bool,
}

impl Template {
    pub fn check(self, user_data: &SourceBytes, context: &Context<'_>, findings: &mut Findings) {
        let mut is_for_nodes = self.is_for_nodes;
        if !is_for_nodes {
            let unwrapped = Unwrapped::of(user_data, "", &mut Growth::default());
            let text = unwrapped
                .as_ref()
                .map_or(user_data, |unwrapped| &unwrapped.source)
                .to_text()
                .content;
            is_for_nodes = mentions_eks(&text);
            if !is_for_nodes && !looks_like_mime(&text) {
                let message =
                    "nothing in this user data shows that it is for an EKS node on AL2023";
                findings.add(
                    &NOT_AL2023,
                    user_data.whole(),
                    message,
                    "none is needed; if it is, lint the user data by itself",
                );
                return;
            }
        }
        // EKS merges its own NodeConfig in only where it picks the AMI.
        let launcher = match (self.names_an_ami, context.options.fragment || !is_for_nodes) {
            (false, _) => Launcher::ManagedNodeGroup,
            (true, true) => Launcher::Unnamed,
            (true, false) => Launcher::Direct,
        };
        Launch::new(launcher, context.nodes(self.types), findings).check(user_data);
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
    let Some((functions, node)) = unwrap_functions(document, data) else {
        return false;
    };
    let types = named_types(data, groups);
    // `describe-instance-attribute` gives what a running instance has.
    let of_instance = node.get("Value");
    let template = Template {
        types,
        names_an_ami: of_instance.or(data.get("ImageId")).is_some(),
        is_for_nodes: !context.is_in_tree,
    };
    // `!Sub` may have a list: the text, and variables of its own.
    let node = of_instance
        .or(node
            .items()
            .first()
            .filter(|_| functions.last().is_some_and(|last| last == "Sub")))
        .unwrap_or(node);
    let text = node.embedded_in(document);
    // Any other word may be a parameter's name.

    let family = groups
        .iter()
        .filter_map(|group| group.text_at("AmiType"))
        .find(|family| starts_with_any(family, &["AL2_", "BOTTLEROCKET_", "WINDOWS_"]));
    if let (Some(family), Some(text)) = (family, &text) {
        let plain = decode_base64(text.bytes()).unwrap_or_else(|| text.bytes().to_vec());
        report_other_family(
            family,
            &String::from_utf8_lossy(&plain),
            document.at(node.mark),
            findings,
        );
        return true;
    }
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
