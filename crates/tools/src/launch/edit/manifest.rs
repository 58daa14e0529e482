//! Puts prejoin's parts into an EC2NodeClass, or its commands into one of eksctl's node groups.

use std::ops::Range;

use serde_json::Value as Json;

use super::lines::{Entry, Lines};
use super::slots::{Owner, Slots, owner_of_script};
use super::{mime, refusal};
use crate::launch::generate::{Payload, UserData, check_size, indent};
use prejoin_core::config::YamlError;
use prejoin_core::config::yaml::{self, YamlNode, YamlValue};
use prejoin_core::finding::{Explain, Finding, Mark, Result, list, nearest};
use prejoin_core::source::manifest::{
    COMMANDS, Carrier, CarrierKind, OVERRIDE, config_written_by, documents, eksctl_size, family_of,
    may_have_carriers,
};
use prejoin_core::text::redact::quoted;
use prejoin_core::text::{BOM, Growth, SourceText};

const USER_DATA: &str = "userData";
const NOT_BLOCK_STYLE: &str = "it is in flow style or JSON, or is shared through an anchor";

/// One document of the file.
struct Page<'a> {
    text: &'a str,
    lines: Lines<'a>,
    lines_before: usize,
}

/// Where a node class's or group's document starts, and its number among those in that document.
#[derive(Clone, Copy)]
struct Place {
    start: usize,
    index: usize,
}

/// A document in which one key has a new value.
struct Rewritten {
    text: String,
    value: Json,
    warnings: Vec<Finding>,
}

/// `None` if `original` is no manifest.
pub fn edit(original: &str, payload: &Payload, names: &[String]) -> Result<Option<UserData>> {
    let (mark, body) = original
        .strip_prefix(BOM)
        .map_or(("", original), |body| (BOM, body));
    let newline = if body.contains("\r\n") { "\r\n" } else { "\n" };
    let mut text = body.replace("\r\n", "\n");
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
    let mut warnings = Vec::new();
    // From the end, so that the documents still to be edited stay where they are.

    for Place { start, index } in choose(&found, names)?.into_iter().rev() {
        let end = start + yaml::split_first_document(&text[start..]).0.len();
        let rewritten = Page::at(&text, start..end).edit(index, payload)?;
        text.replace_range(start..end, &rewritten.text);
        warnings.extend(rewritten.warnings);
    }
    Ok(Some(UserData {
        text: mark.to_owned() + &text.replace('\n', newline),
        warnings,
    }))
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

fn choose(found: &[(String, Place)], wanted: &[String]) -> Result<Vec<Place>> {
    let names: Vec<_> = found.iter().map(|(name, _)| name.as_str()).collect();
    let listed = list(names.iter().map(|name| quoted(name)));
    if let Some(name) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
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
    Ok(found
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.contains(name))
        .map(|(_, place)| *place)
        .collect())
}

impl<'a> Page<'a> {
    fn at(file: &'a str, range: Range<usize>) -> Self {
        let text = &file[range.clone()];
        Self {
            text,
            lines: Lines::of(text),
            lines_before: file[..range.start].lines().count(),
        }
    }

    fn edit(&self, index: usize, payload: &Payload) -> Result<Rewritten> {
        let root = YamlNode::parse(self.text, &mut Growth::default())
            .map_err(|error| self.syntax_error(&error))?;
        let carrier = Carrier::all_in(&root).swap_remove(index);
        self.check_family(&carrier)?;
        let (parent, key, rewritten) = match carrier.kind {
            CarrierKind::NodeClass => {
                let spec = carrier
                    .node
                    .get("spec")
                    .ok_or_else(|| self.refuse(USER_DATA, "there is no `spec`", carrier.node))?;
                (
                    format!("{}/spec", carrier.pointer),
                    USER_DATA,
                    self.edit_user_data(spec, payload)?,
                )
            }
            CarrierKind::NodeGroup => (
                carrier.pointer.clone(),
                COMMANDS,
                self.edit_commands(carrier.node, payload)?,
            ),
        };

        match (
            split_off(self.text, &parent, key),
            split_off(&rewritten.text, &parent, key),
        ) {
            (Some((before, _)), Some((after, Some(value))))
                if before == after && value == without_last_line_ends(rewritten.value.clone()) =>
            {
                Ok(rewritten)
            }
            _ => Err(self.refuse(key, NOT_BLOCK_STYLE, carrier.node)),
        }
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
            family if family.ends_with("2023") || mime::is_placeholder(family) => Ok(()),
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

    fn edit_user_data(&self, spec: &YamlNode, payload: &Payload) -> Result<Rewritten> {
        let (entry, old) = self.entry_or_end(spec, USER_DATA)?;
        let old_text = old.map_or(Some(""), YamlNode::text);
        let old_text =
            old_text.ok_or_else(|| self.refuse(USER_DATA, "it is not a string", spec))?;
        let UserData {
            text: value,
            warnings,
        } = mime::edit(old_text, payload, true)?;
        let block = value.trim_end_matches('\n');

        let text = if ["|", "|-", "|+"].contains(&entry.value) {
            let (lines, spaces) = self.lines.literal(&entry);
            self.lines
                .replacing(lines, &indent(block, spaces.unwrap_or(entry.indent + 2)))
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
            self.lines.replacing(
                entry.lines.clone(),
                &(head + &indent(block, entry.indent + 2)),
            )
        };
        Ok(Rewritten {
            text,
            value: value.into(),
            warnings,
        })
    }

    fn edit_commands(&self, group: &YamlNode, payload: &Payload) -> Result<Rewritten> {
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
        let (text, commands) = self.replace_commands(&entry, &items, &old, payload)?;
        let warnings = check_size(eksctl_size(
            commands
                .iter()
                .map(String::as_str)
                .chain(group.text_at(OVERRIDE)),
        ))?;
        Ok(Rewritten {
            text,
            value: commands.into(),
            warnings,
        })
    }

    /// Gives the document, and the commands that it is meant to have. `items` are the lines of the `old` ones.
    fn replace_commands(
        &self,
        entry: &Entry<'_>,
        items: &[Range<usize>],
        old: &[&str],
        payload: &Payload,
    ) -> Result<(String, Vec<String>)> {
        let owners = old
            .iter()
            .copied()
            .map(owner_of_command)
            .collect::<Result<Vec<_>>>()?;
        let slots = Slots::among(&owners);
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
        Ok((self.lines.replacing(start..end, &written), commands))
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
        Finding {
            mark: self.in_file(near.mark),
            ..refusal::layout(key, why)
        }
    }

    fn syntax_error(&self, error: &YamlError) -> Finding {
        let for_template =
            "a template is not YAML until it is rendered: paste in what `user-data` prints";
        let fix = if self.text.contains("{{") {
            for_template
        } else {
            &error.fix()
        };
        self.error(error.mark, &error.to_string(), fix)
    }

    fn error(&self, mark: Option<Mark>, message: &str, fix: &str) -> Finding {
        Finding {
            mark: self.in_file(mark),
            ..Finding::error(message, fix)
        }
    }

    fn in_file(&self, mark: Option<Mark>) -> Option<Mark> {
        mark.map(|mark| Mark {
            line: mark.line + self.lines_before,
            ..mark
        })
    }
}

fn head_of(entry: &Entry<'_>, key: &str) -> String {
    if entry.head.is_empty() {
        format!("{}{key}:", " ".repeat(entry.indent))
    } else {
        entry.head.to_owned()
    }
}

/// What a document means without the `key` of the mapping at `parent`, and that key's value.
fn split_off(document: &str, parent: &str, key: &str) -> Option<(Json, Option<Json>)> {
    let mut root: Json = yaml::parse_like_nodeadm(document).ok()?;
    let value = root.pointer_mut(parent)?.as_object_mut()?.remove(key);
    Some((root, value.map(without_last_line_ends)))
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
