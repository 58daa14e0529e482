//! Puts prejoin's parts into an EC2NodeClass, or its commands into one of eksctl's node groups.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde_json::Value as Json;

use super::lines::{Entry, Lines};
use super::slots::{Owner, Slots, Wanted, owner_of_script};
use super::{foreign, mime, refusal};
use crate::launch::generate::{UserData, check_size, indent};
use crate::launch::system::{joins_in_another_way, system_selected_by};
use prejoin_core::config::YamlError;
use prejoin_core::config::yaml::{self, YamlNode, YamlValue};
use prejoin_core::finding::{Explain, Finding, Mark, Result, list, nearest};
use prejoin_core::source::manifest::{
    COMMANDS, Carrier, CarrierKind, OVERRIDE, config_written_by, documents, eksctl_size, family_of,
    may_have_carriers,
};
use prejoin_core::text::redact::quoted;
use prejoin_core::text::{BOM, Growth, MAX_BYTES, SourceText};

const USER_DATA: &str = "userData";
const NOT_BLOCK_STYLE: &str = "it is in flow style or JSON, or is shared through an anchor";

/// One document of the file.
struct Page<'a> {
    text: &'a str,
    lines: Lines<'a>,
    /// The file up to here.
    before: &'a str,
}

/// Where a node class's or group's document starts, and its number among those in that document.
#[derive(Clone, Copy)]
struct Place {
    start: usize,
    index: usize,
}

/// The new value of one key, and the text that takes the place of these lines.
struct Rewritten {
    lines: Range<usize>,
    text: String,
    value: Json,
    warnings: Vec<Finding>,
}

/// `None` if `original` is no manifest.
pub fn edit(original: &str, wanted: &Wanted<'_>, names: &[String]) -> Result<Option<UserData>> {
    let (mark, body) = original
        .strip_prefix(BOM)
        .map_or(("", original), |body| (BOM, body));
    let newline = if body.contains("\r\n") { "\r\n" } else { "\n" };
    let text = body.replace("\r\n", "\n");
    if may_have_carriers(&text) && (text.contains('\r') || text.replace('\n', newline) != body) {
        return Err(Finding::error(
            "the file's lines do not all end alike",
            "end them all in LF, as `dos2unix` does",
        ));
    }
    let found = carriers(&text)?;
    if found.is_empty() {
        return Ok(None);
    }
    let mut edited = UserData {
        text: String::new(),
        warnings: Vec::new(),
    };
    let mut end = 0;
    for (start, indexes) in choose(&found, names)? {
        edited.text += &text[end..start];
        end = start + yaml::split_first_document(&text[start..]).0.len();
        Page::at(&text, start..end).edit(&indexes, wanted, &mut edited)?;
    }
    edited.text += &text[end..];
    edited.text = mark.to_owned() + &edited.text.replace('\n', newline);
    if edited.text.len() > MAX_BYTES {
        return Err(refusal::would_be_too_large());
    }
    Ok(Some(edited))
}

/// Each with its name.
fn carriers(text: &str) -> Result<Vec<(String, Place)>> {
    let mut found = Vec::new();
    let growth = &mut Growth::default();
    for range in documents(text).filter(|range| may_have_carriers(&text[range.clone()])) {
        let start = range.start;
        let root = YamlNode::parse(&text[range.clone()], growth)
            .map_err(|error| Page::at(text, range).syntax_error(&error))?;
        for (index, carrier) in Carrier::all_in(&root).iter().enumerate() {
            found.push((carrier.name().to_owned(), Place { start, index }));
        }
    }
    if growth.is_excessive() {
        Err(refusal::too_large())
    } else {
        Ok(found)
    }
}

/// Their numbers, by where their document starts.
fn choose(found: &[(String, Place)], wanted: &[String]) -> Result<BTreeMap<usize, Vec<usize>>> {
    let names: Vec<_> = found.iter().map(|(name, _)| name.as_str()).collect();
    let listed = list(names.iter().map(|name| quoted(name)));
    let known: BTreeSet<_> = names.iter().copied().collect();
    if let Some(name) = wanted.iter().find(|name| !known.contains(name.as_str())) {
        let fix = match nearest(name, names) {
            Some(meant) => format!("did you mean {}?", quoted(meant)),
            None => format!("name one of {listed}"),
        };
        return Err(refusal::no_such_name(name, &fix));
    } else if wanted.is_empty() && found.len() > 1 {
        let fix = "say which with --name, once for each that is to have prejoin";
        return Err(Finding::error(
            format!("the file has several node classes or groups: {listed}"),
            fix,
        ));
    }
    let wanted: BTreeSet<_> = wanted.iter().collect();
    let mut chosen = BTreeMap::<_, Vec<_>>::new();
    for (name, Place { start, index }) in found {
        if wanted.is_empty() || wanted.contains(name) {
            chosen.entry(*start).or_default().push(*index);
        }
    }
    Ok(chosen)
}

impl<'a> Page<'a> {
    fn at(file: &'a str, range: Range<usize>) -> Self {
        let text = &file[range.clone()];
        Self {
            text,
            lines: Lines::of(text),
            before: &file[..range.start],
        }
    }

    /// Adds the document to `edited`, with prejoin in the node classes or groups that have these numbers.
    fn edit(&self, indexes: &[usize], wanted: &Wanted<'_>, edited: &mut UserData) -> Result<()> {
        let root = YamlNode::parse(self.text, &mut Growth::default())
            .map_err(|error| self.syntax_error(&error))?;
        if let Some(sops) = root.get("sops") {
            return Err(self.placed(foreign::encrypted(), sops.mark));
        }
        let carriers = Carrier::all_in(&root);
        let mut changes = Vec::new();
        let mut size = edited.text.len();
        for carrier in indexes.iter().map(|index| &carriers[*index]) {
            let rewritten = self.edit_carrier(carrier, wanted)?;
            size += rewritten.text.len();
            if size > MAX_BYTES {
                return Err(refusal::would_be_too_large());
            }
            changes.push((carrier, rewritten));
        }
        let text = self
            .lines
            .replacing(changes.iter().map(|(_, new)| (&new.lines, &*new.text)));
        if text.len() > MAX_BYTES {
            return Err(refusal::would_be_too_large());
        }
        foreign::check_has_no_logic(self.text, &text)
            .map_err(|logic| self.placed(logic.clone(), logic.mark))?;
        self.check_meaning(&text, &changes)?;
        edited.text += &text;
        edited
            .warnings
            .extend(changes.into_iter().flat_map(|(_, new)| new.warnings));
        Ok(())
    }

    fn edit_carrier(&self, carrier: &Carrier<'_>, wanted: &Wanted<'_>) -> Result<Rewritten> {
        self.check_family(carrier)?;
        self.check_images(carrier)?;
        if carrier.kind == CarrierKind::NodeGroup {
            return self.edit_commands(carrier.node, wanted);
        }
        let Some(spec) = carrier.node.get("spec") else {
            return Err(self.refuse(USER_DATA, "there is no `spec`", carrier.node));
        };
        let rewritten = self.edit_user_data(spec, wanted)?;
        let is_new = spec.keys().all(|key| key.as_str() != USER_DATA);
        if is_new && (wanted.is_for_a_patch || !foreign::is_whole_class(spec)) {
            return Err(self.placed(foreign::patch(), spec.mark));
        }
        Ok(rewritten)
    }

    /// `text` must mean what the document does, but for the new values.
    fn check_meaning(&self, text: &str, changes: &[(&Carrier<'_>, Rewritten)]) -> Result<()> {
        let [mut before, mut after] =
            [self.text, text].map(|text| yaml::parse_like_nodeadm::<Json>(text).ok());
        let refuse =
            |carrier: &Carrier<'_>| self.refuse(key_of(carrier), NOT_BLOCK_STYLE, carrier.node);
        for (carrier, rewritten) in changes {
            take_value(&mut before, carrier);
            if take_value(&mut after, carrier)
                != Some(without_last_line_ends(rewritten.value.clone()))
            {
                return Err(refuse(carrier));
            }
        }
        match changes.first() {
            Some((carrier, _)) if before != after => Err(refuse(carrier)),
            _ => Ok(()),
        }
    }

    fn check_images(&self, carrier: &Carrier<'_>) -> Result<()> {
        for term in carrier.node.items_at("spec.amiSelectorTerms") {
            if let Some(system) =
                system_selected_by(term).filter(|system| joins_in_another_way(system))
            {
                let message = format!(
                    "this term selects an AMI of {system}, and prejoin runs only on Amazon Linux 2023"
                );
                return Err(self.error(
                    term.mark,
                    &message,
                    "select an AL2023 AMI first, as with `alias: al2023@latest`",
                ));
            }
        }
        Ok(())
    }

    fn check_family(&self, carrier: &Carrier<'_>) -> Result<()> {
        let Some(node) = family_of(carrier.node) else {
            return Ok(());
        };
        let names_the_cluster = carrier
            .node
            .text_at("spec.userData")
            .is_some_and(|text| text.contains("apiServerEndpoint"));
        match node.as_str().split('@').next().unwrap_or_default() {
            family if family.ends_with("2023") || foreign::is_placeholder(family) => Ok(()),
            "Custom" if names_the_cluster => Ok(()),
            "Custom" => Err(self.error(
                node.mark,
                "the AMI family is `Custom`, and there is no NodeConfig to show that the AMI is Amazon Linux 2023",
                "add the NodeConfig that names the cluster first: Karpenter adds none for `Custom`",
            )),
            other => {
                let message =
                    format!("the AMI family is {}, and prejoin runs only on Amazon Linux 2023", quoted(other));
                Err(self.error(node.mark, &message, "move these nodes to AL2023 first, or pick others with --name"))
            }
        }
    }

    fn edit_user_data(&self, spec: &YamlNode, wanted: &Wanted<'_>) -> Result<Rewritten> {
        let (entry, old) = self.entry_or_end(spec, USER_DATA)?;
        let old_text = old.map_or(Some(""), YamlNode::text);
        let old_text =
            old_text.ok_or_else(|| self.refuse(USER_DATA, "it is not a string", spec))?;
        let UserData {
            text: value,
            warnings,
        } = mime::edit(old_text, wanted, true)?;
        let block = value.trim_end_matches('\n');

        let (lines, text) = if ["|", "|-", "|+"].contains(&entry.value) {
            let (lines, spaces) = self.lines.literal(&entry);
            (lines, indent(block, spaces.unwrap_or(entry.indent + 2)))
        } else {
            // A string in another style is written anew, which must not cost a comment or an anchor.
            let is_empty = old_text.is_empty() && entry.lines.len() <= 1;
            let written = self.lines.text(entry.lines.clone());
            if entry.value.starts_with(['&', '*', '!'])
                || !is_empty && written.matches('#').count() > old_text.matches('#').count()
            {
                return Err(self.refuse(
                    USER_DATA,
                    "it is not written under `|`, and has a comment, an anchor or a tag",
                    spec,
                ));
            }
            let head = format!(
                "{} |{}\n",
                head_of(&entry, USER_DATA),
                if is_empty { entry.comment } else { "" }
            );
            (entry.lines.clone(), head + &indent(block, entry.indent + 2))
        };
        Ok(Rewritten {
            lines,
            text,
            value: value.into(),
            warnings,
        })
    }

    fn edit_commands(&self, group: &YamlNode, wanted: &Wanted<'_>) -> Result<Rewritten> {
        let node_config = group.text_at(OVERRIDE).unwrap_or_default();
        if node_config.contains("prejoin/config") {
            return Err(refusal::config_in_users_part());
        }
        if let Some(template) = group.get("launchTemplate") {
            let message = "the node group has a `launchTemplate`, and eksctl refuses `preBootstrapCommands` beside one";
            let fix = "give --into the MIME document that is the launch template's user data";
            return Err(self.error(template.mark, message, fix));
        }
        mime::check_system(node_config)?;
        let (entry, old) = self.entry_or_end(group, COMMANDS)?;
        let old: Option<Vec<_>> = match old.map(|list| &list.value) {
            None => Some(Vec::new()),
            Some(YamlValue::List(items)) => items.iter().map(YamlNode::text).collect(),
            Some(_) => None,
        };
        let old = old.ok_or_else(|| self.refuse(COMMANDS, "it is not a list of strings", group))?;
        let items = self.lines.items(&entry);
        if items.len() != old.len()
            || old.is_empty() && !["", "[]", "null", "~"].contains(&entry.value)
        {
            return Err(self.refuse(COMMANDS, NOT_BLOCK_STYLE, group));
        }
        let (lines, text, commands) = self.replace_commands(&entry, &items, &old, wanted)?;
        let warnings = check_size(eksctl_size(
            commands
                .iter()
                .map(String::as_str)
                .chain(group.text_at(OVERRIDE)),
        ))?;
        Ok(Rewritten {
            lines,
            text,
            value: commands.into(),
            warnings,
        })
    }

    /// Gives the lines to replace, their new text, and the commands that it is meant to hold. `items` are the lines of the `old` ones.
    fn replace_commands(
        &self,
        entry: &Entry<'_>,
        items: &[Range<usize>],
        old: &[&str],
        wanted: &Wanted<'_>,
    ) -> Result<(Range<usize>, String, Vec<String>)> {
        let owners = old
            .iter()
            .copied()
            .map(owner_of_command)
            .collect::<Result<Vec<_>>>()?;
        let slots = Slots::among(&owners);
        let payload = wanted.payload(&owners, old)?;
        let config = payload.config_command();
        let installer = payload
            .installer
            .as_ref()
            .map(|script| (Owner::Installer, script));
        let spaces = items
            .first()
            .map_or(entry.indent + 2, |item| self.lines.indent_at(item.start));
        let start = items.first().map_or(entry.lines.start, |item| item.start);
        let mut end = start;
        let mut written = String::new();
        if old.is_empty() {
            end = entry.lines.end.min(start + 1);
            written = format!("{}{}\n", head_of(entry, COMMANDS), entry.comment);
        }
        let mut commands = Vec::new();
        for index in 0..=old.len() {
            // The comments between two items.
            written += &self
                .lines
                .text(end..items.get(index).map_or(end, |item| item.start));
            for (owner, command) in slots.at(index, (Owner::Config, &config), installer) {
                // The line that starts one of prejoin's items keeps its comment.
                let earlier = owners
                    .iter()
                    .position(|found| *found == owner)
                    .map(|index| items[index].start);
                let head = earlier
                    .map(|line| self.lines.text(line..line + 1))
                    .filter(|line| line.trim_start().starts_with("- | #"));
                written += &head.unwrap_or_else(|| indent("- |", spaces));
                written += &indent(command, spaces + 2);
                commands.push(command.clone());
            }
            let Some(item) = items.get(index) else { break };
            if owners[index] == Owner::User {
                written.extend([self.lines.text(item.clone()).trim_end_matches('\n'), "\n"]);
                commands.push(old[index].to_owned());
            }
            end = item.end;
        }
        Ok((start..end, written, commands))
    }

    /// The entry for `key` and its value. If there is none, an entry of no lines after the mapping's last.
    fn entry_or_end<'n>(
        &self,
        mapping: &'n YamlNode,
        key: &str,
    ) -> Result<(Entry<'a>, Option<&'n YamlNode>)> {
        let entry = match mapping
            .keys()
            .filter(|given| given.as_str() == key)
            .collect::<Vec<_>>()[..]
        {
            [] => mapping
                .keys()
                .max_by_key(|key| key.mark)
                .and_then(|last| self.lines.entry(last))
                .map(|last| Entry {
                    lines: last.lines.end..last.lines.end,
                    indent: last.indent,
                    ..Entry::default()
                }),
            [only] => self.lines.entry(only),
            [.., last] => return Err(self.refuse(key, "it is given twice", last)),
        };
        Ok((
            entry.ok_or_else(|| self.refuse(key, NOT_BLOCK_STYLE, mapping))?,
            mapping.get(key),
        ))
    }

    fn refuse(&self, key: &str, why: &str, near: &YamlNode) -> Finding {
        let mut refusal = refusal::layout(key, why);
        if self.text.contains("{{") {
            foreign::PASTE.clone_into(&mut refusal.fix);
        }
        self.placed(refusal, near.mark)
    }

    fn syntax_error(&self, error: &YamlError) -> Finding {
        if self.text.contains("{{") {
            return self.error(
                error.mark,
                "this is a template, and not valid YAML until it is rendered",
                foreign::PASTE,
            );
        }
        self.error(error.mark, &error.to_string(), &error.fix())
    }

    fn error(&self, mark: Option<Mark>, message: &str, fix: &str) -> Finding {
        self.placed(Finding::error(message, fix), mark)
    }

    /// `mark` is in this document.
    fn placed(&self, finding: Finding, mark: Option<Mark>) -> Finding {
        let mark = mark.map(|mark| Mark {
            line: mark.line + self.before.lines().count(),
            ..mark
        });
        Finding { mark, ..finding }
    }
}

fn head_of(entry: &Entry<'_>, key: &str) -> String {
    if entry.head.is_empty() {
        format!("{}{key}:", " ".repeat(entry.indent))
    } else {
        entry.head.to_owned()
    }
}

/// Takes the key that prejoin edits out of what a document means.
fn take_value(root: &mut Option<Json>, carrier: &Carrier<'_>) -> Option<Json> {
    let mut parent = root.as_mut()?.pointer_mut(&carrier.pointer)?;
    if carrier.kind == CarrierKind::NodeClass {
        parent = parent.get_mut("spec")?;
    }
    let value = parent.as_object_mut()?.remove(key_of(carrier))?;
    Some(without_last_line_ends(value))
}

fn key_of(carrier: &Carrier<'_>) -> &'static str {
    match carrier.kind {
        CarrierKind::NodeClass => USER_DATA,
        CarrierKind::NodeGroup => COMMANDS,
    }
}

fn owner_of_command(command: &str) -> Result<Owner> {
    match config_written_by(&SourceText::new("", command.to_owned())) {
        Some(_) => Ok(Owner::Config),
        None => owner_of_script(command),
    }
}

/// How a block's last lines end depends on its header and on what follows it, and means nothing to a node.
fn without_last_line_ends(value: Json) -> Json {
    match value {
        Json::String(text) => text.trim_end_matches('\n').into(),
        Json::Array(items) => items.into_iter().map(without_last_line_ends).collect(),
        other => other,
    }
}
