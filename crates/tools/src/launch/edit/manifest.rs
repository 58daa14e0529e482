//! Puts prejoin's parts into an EC2NodeClass, or its commands into one of eksctl's node groups.

use std::ops::Range;

use serde_json::Value as Json;

use super::lines::{Entry, Lines};
use super::slots::{Edited, Owner, Slots, owner_of_script};
use super::{EditError, mime};
use crate::launch::generate::{Payload, check_size, indent};
use prejoin_core::config::{YamlError, yaml};
use prejoin_core::finding::{Explain, Finding, Mark};
use prejoin_core::source::manifest::{
    COMMANDS, Carrier, CarrierKind, OVERRIDE, config_written_by, documents, eksctl_size, may_have_carriers,
};
use prejoin_core::source::tree::{YamlNode, YamlValue};
use prejoin_core::text::{Growth, SourceText};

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
pub fn edit(original: &str, payload: &Payload, names: &[String]) -> Result<Option<Edited>, EditError> {
    let (mark, body) = original.strip_prefix('\u{feff}').map_or(("", original), |body| ("\u{feff}", body));
    let newline = if body.contains("\r\n") { "\r\n" } else { "\n" };
    let mut text = body.replace("\r\n", "\n");
    if may_have_carriers(&text) && (text.contains('\r') || text.replace('\n', newline) != body) {
        return Err(EditError::MixedLineEnds);
    }
    let found = carriers(&text)?;
    if found.is_empty() {
        return Ok(None);
    }
    let mut warnings = Vec::new();
    let mut chosen = choose(&found, names)?;
    // From the end, so that the documents still to be edited stay where they are.
    chosen.reverse();
    for Place { start, index } in chosen {
        let end = start + yaml::split_first_document(&text[start..]).0.len();
        let rewritten = Page::at(&text, start..end).edit(index, payload)?;
        text.replace_range(start..end, &rewritten.text);
        warnings.extend(rewritten.warnings);
    }
    Ok(Some(Edited { text: mark.to_owned() + &text.replace('\n', newline), warnings }))
}

/// Each with its name.
fn carriers(text: &str) -> Result<Vec<(String, Place)>, EditError> {
    let (mut found, growth) = (Vec::new(), &mut Growth::default());
    for range in documents(text).filter(|range| may_have_carriers(&text[range.clone()])) {
        let root = YamlNode::parse(&text[range.clone()], growth);
        let root = root.map_err(|error| Page::at(text, range.clone()).syntax_error(&error))?;
        let carriers = Carrier::all_in(&root).into_iter().enumerate();
        found.extend(carriers.map(|(index, carrier)| (carrier.name().to_owned(), Place { start: range.start, index })));
    }
    if growth.is_excessive() { Err(EditError::FileTooLarge) } else { Ok(found) }
}

fn choose(found: &[(String, Place)], wanted: &[String]) -> Result<Vec<Place>, EditError> {
    let names: Vec<_> = found.iter().map(|(name, _)| name.clone()).collect();
    if let Some(name) = wanted.iter().find(|name| !names.contains(name)) {
        return Err(EditError::NoSuchName { name: name.clone(), names });
    } else if wanted.is_empty() && found.len() > 1 {
        return Err(EditError::WhichOne(names));
    }
    Ok(found.iter().filter(|(name, _)| wanted.is_empty() || wanted.contains(name)).map(|(_, place)| *place).collect())
}

impl<'a> Page<'a> {
    fn at(file: &'a str, range: Range<usize>) -> Self {
        let (lines_before, text) = (file[..range.start].lines().count(), &file[range]);
        Self { text, lines: Lines::of(text), lines_before }
    }

    fn edit(&self, index: usize, payload: &Payload) -> Result<Rewritten, EditError> {
        let root = YamlNode::parse(self.text, &mut Growth::default()).map_err(|error| self.syntax_error(&error))?;
        let carrier = Carrier::all_in(&root).swap_remove(index);
        self.check_family(&carrier)?;
        let (parent, key, rewritten) = match carrier.kind {
            CarrierKind::NodeClass => {
                let spec = carrier
                    .node
                    .get("spec")
                    .ok_or_else(|| self.refuse(USER_DATA, "there is no `spec`", carrier.node))?;
                (format!("{}/spec", carrier.pointer), USER_DATA, self.edit_user_data(spec, payload)?)
            }
            CarrierKind::NodeGroup => (carrier.pointer.clone(), COMMANDS, self.edit_commands(carrier.node, payload)?),
        };

        let meaning = |text: &str| {
            let mut root: Json = yaml::parse_like_nodeadm(text).ok()?;
            let value = root.pointer_mut(&parent)?.as_object_mut()?.remove(key);
            Some((root, value.map(without_last_line_ends)))
        };
        let wanted = meaning(self.text).map(|(rest, _)| (rest, Some(without_last_line_ends(rewritten.value.clone()))));
        if wanted.is_some() && meaning(&rewritten.text) == wanted {
            Ok(rewritten)
        } else {
            Err(self.refuse(key, NOT_BLOCK_STYLE, carrier.node))
        }
    }

    fn check_family(&self, carrier: &Carrier<'_>) -> Result<(), EditError> {
        let Some(node) = carrier.family() else { return Ok(()) };
        let names_the_cluster =
            carrier.node.text_at("spec.userData").is_some_and(|text| text.contains("apiServerEndpoint"));
        match node.as_str().split('@').next().unwrap_or_default() {
            family if family.ends_with("2023") || mime::is_placeholder(family) => Ok(()),
            "Custom" if names_the_cluster => Ok(()),
            "Custom" => Err(EditError::UnknownFamily(self.in_file(node.mark))),
            other => Err(EditError::OtherFamily(other.to_owned(), self.in_file(node.mark))),
        }
    }

    fn edit_user_data(&self, spec: &YamlNode, payload: &Payload) -> Result<Rewritten, EditError> {
        let (entry, old) = self.entry_or_end(spec, USER_DATA)?;
        let old_text = old.map_or(Some(""), YamlNode::text);
        let old_text = old_text.ok_or_else(|| self.refuse(USER_DATA, "it is not a string", spec))?;
        let Edited { text: value, warnings } = mime::edit(old_text, payload, true)?;
        let block = |spaces| indent(value.trim_end_matches('\n'), spaces);

        let text = if ["|", "|-", "|+"].contains(&entry.value) {
            let (lines, spaces) = self.lines.literal(&entry);
            self.lines.replacing(lines, &block(spaces.unwrap_or(entry.indent + 2)))
        } else {
            // A string in another style is written anew, which must not cost a comment or an anchor.
            let hashes = |text: &str| text.matches('#').count();
            let is_empty = old_text.is_empty() && entry.lines.len() <= 1;
            let written = self.lines.text(entry.lines.clone());
            if entry.value.starts_with(['&', '*', '!']) || !is_empty && hashes(&written) > hashes(old_text) {
                return Err(self.refuse(
                    USER_DATA,
                    "it is not written under `|`, and has a comment, an anchor or a tag",
                    spec,
                ));
            }
            let head = format!("{} |{}\n", head_of(&entry, USER_DATA), if is_empty { entry.comment } else { "" });
            self.lines.replacing(entry.lines.clone(), &(head + &block(entry.indent + 2)))
        };
        Ok(Rewritten { text, value: value.into(), warnings })
    }

    fn edit_commands(&self, group: &YamlNode, payload: &Payload) -> Result<Rewritten, EditError> {
        let node_config = group.text_at(OVERRIDE).unwrap_or_default();
        if node_config.contains("prejoin/config") {
            return Err(EditError::ConfigInUsersPart);
        }
        if let Some(template) = group.get("launchTemplate") {
            return Err(EditError::LaunchTemplate(self.in_file(template.mark)));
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
        if items.len() != old.len() || old.is_empty() && !["", "[]", "null", "~"].contains(&entry.value) {
            return Err(self.refuse(COMMANDS, NOT_BLOCK_STYLE, group));
        }
        let owner = |command: &&str| match config_written_by(&SourceText::new("", (*command).to_owned())) {
            Some(_) => Ok(Owner::Config),
            None => owner_of_script(command),
        };
        let owners = old.iter().map(owner).collect::<Result<Vec<_>, _>>()?;

        let spaces = items.first().map_or(entry.indent + 2, |item| self.lines.indent_at(item.start));
        // The line that starts one of prejoin's items keeps its comment.
        let head = |owner| {
            let item = owners.iter().position(|found| *found == owner).map(|index| items[index].start);
            let line = item.map(|number| self.lines.text(number..number + 1));
            line.filter(|line| line.trim_start().starts_with("- | #")).unwrap_or_else(|| indent("- |", spaces))
        };
        let (slots, config) = (Slots::among(&owners), (head(Owner::Config), payload.config_command()));
        let installer = payload.installer().map(|script| (head(Owner::Installer), script.clone()));
        let start = items.first().map_or(entry.lines.start, |item| item.start);
        let mut written =
            if old.is_empty() { format!("{}{}\n", head_of(&entry, COMMANDS), entry.comment) } else { String::new() };
        let (mut commands, mut end) = (Vec::new(), if old.is_empty() { entry.lines.end.min(start + 1) } else { start });
        for index in 0..=old.len() {
            // The comments between two items.
            written += &self.lines.text(end..items.get(index).map_or(end, |item| item.start));
            for (head, command) in slots.at(index, &config, installer.as_ref()) {
                written.extend([head.clone(), indent(command, spaces + 2)]);
                commands.push(command.as_str());
            }
            let Some(item) = items.get(index) else { break };
            if owners[index] == Owner::User {
                written.extend([self.lines.text(item.clone()).trim_end_matches('\n'), "\n"]);
                commands.push(old[index]);
            }
            end = item.end;
        }
        let size = eksctl_size(commands.iter().copied().chain(group.text_at(OVERRIDE)));
        let warnings = check_size(size)?.into_iter().collect();
        Ok(Rewritten { text: self.lines.replacing(start..end, &written), value: commands.into(), warnings })
    }

    /// The entry for `key` and its value. If there is none, an entry of no lines after the mapping's last.
    fn entry_or_end<'n>(
        &self,
        mapping: &'n YamlNode,
        key: &'static str,
    ) -> Result<(Entry<'a>, Option<&'n YamlNode>), EditError> {
        let keys = || mapping.entries().iter().map(|(key, _)| key);
        let entry = match keys().filter(|given| given.as_str() == key).collect::<Vec<_>>()[..] {
            [] => keys().max_by_key(|key| key.mark).and_then(|last| self.lines.entry(last)).map(|last| Entry {
                lines: last.lines.end..last.lines.end,
                indent: last.indent,
                head: "",
                value: "",
                comment: "",
            }),
            [only] => self.lines.entry(only),
            [.., last] => return Err(self.refuse(key, "it is given twice", last)),
        };
        Ok((entry.ok_or_else(|| self.refuse(key, NOT_BLOCK_STYLE, mapping))?, mapping.get(key)))
    }

    fn refuse(&self, key: &'static str, why: &'static str, near: &YamlNode) -> EditError {
        EditError::Layout { key, why, mark: self.in_file(near.mark) }
    }

    fn syntax_error(&self, error: &YamlError) -> EditError {
        let for_template = "a template is not YAML until it is rendered: paste in what `user-data` prints";
        let fix = if self.text.contains("{{") { for_template.to_owned() } else { error.fix() };
        EditError::Syntax { message: error.to_string(), mark: self.in_file(error.mark), fix }
    }

    fn in_file(&self, mark: Option<Mark>) -> Option<Mark> {
        mark.map(|mark| Mark { line: mark.line + self.lines_before, ..mark })
    }
}

fn head_of(entry: &Entry<'_>, key: &str) -> String {
    if entry.head.is_empty() { format!("{}{key}:", " ".repeat(entry.indent)) } else { entry.head.to_owned() }
}

/// How a block's last lines end depends on its header and on what follows it, and means nothing to a node.
fn without_last_line_ends(value: Json) -> Json {
    match value {
        Json::String(text) => text.trim_end_matches('\n').into(),
        Json::Array(items) => items.into_iter().map(without_last_line_ends).collect(),
        other => other,
    }
}
