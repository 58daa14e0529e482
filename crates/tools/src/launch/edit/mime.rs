//! Puts prejoin's parts into one node's user data.

use super::EditError;
use super::slots::{Edited, Owner, Slots, owner_of_script};
use crate::launch::generate::{NewPart, Payload, SHELL_SCRIPT, check_size, mime};
use crate::launch::system::{is_for_al2, other_os, starts_as_mime};
use prejoin_core::finding::Explain;
use prejoin_core::source::encoding::from_base64;
use prejoin_core::source::mime::{NODE_CONFIG, Part};
use prejoin_core::source::tree::{YamlNode, is_blank};
use prejoin_core::source::{ANNOTATION, Accept, Document, find_in};
use prejoin_core::text::{Growth, SourceText, starts_with_any};

/// Karpenter takes for a script whatever is neither MIME nor a YAML mapping.
pub fn edit(text: &str, payload: &Payload, is_for_karpenter: bool) -> Result<Edited, EditError> {
    check_system(text)?;
    let wrapped;
    let document = if starts_as_mime(text) {
        text
    } else {
        // A placeholder keeps the document from being empty, and is replaced as any earlier config is.
        let own = bare_part(text.trim_start_matches('\u{feff}'), is_for_karpenter)?.into_iter();
        wrapped = mime(&own.chain([payload.config_part()]).collect::<Vec<_>>());
        &wrapped
    };
    let text = replace_parts(document, payload)?;

    // Reads it as the node will.
    let found =
        find_in(&SourceText::new("", text.clone().into_bytes()), Accept::ExtensionBlockOnly, &mut Growth::default());
    match found {
        Ok(Some(found)) if found.warnings.is_empty() => {}
        Ok(_) => return Err(EditError::ConfigInUsersPart),
        Err(error) => return Err(EditError::Syntax { message: error.to_string(), mark: None, fix: error.fix() }),
    }
    Ok(Edited { warnings: check_size(text.len())?.into_iter().collect(), text })
}

pub fn check_system(text: &str) -> Result<(), EditError> {
    let system = other_os(text).map(|(system, _)| system).or(is_for_al2(text).then_some("Amazon Linux 2"));
    system.map_or(Ok(()), |system| Err(EditError::OtherSystem(system)))
}

pub fn is_placeholder(text: &str) -> bool {
    starts_with_any(text.trim_start(), &["$", "{{", "%{"])
}

fn bare_part(text: &str, is_for_karpenter: bool) -> Result<Option<NewPart>, EditError> {
    let root = YamlNode::peek(text);
    let is_mapping = root.as_ref().is_some_and(|root| root.has_entries());
    let content_type = match root {
        _ if text.trim().is_empty() => return Ok(None),
        _ if from_base64(text.trim().as_bytes()).is_some() => return Err(EditError::Encoded),
        _ if text.starts_with("#!") => SHELL_SCRIPT,
        _ if is_placeholder(text) => return Err(EditError::Template),
        // Such a file is most likely the config's source, and the edit would leave nothing of it.
        Some(_) if !is_for_karpenter && text.contains(ANNOTATION) => return Err(EditError::ConfigInUsersPart),
        Some(root) if root.is_of_kind("NodeConfig") => NODE_CONFIG,
        _ if text.starts_with("#cloud-config\n") => "text/cloud-config",
        _ if is_for_karpenter && !is_mapping && !text.contains("node.eks.aws") => SHELL_SCRIPT,
        _ if is_for_karpenter => return Err(EditError::UnknownUserData),
        _ => return Err(EditError::UnknownContent),
    };
    if text.lines().any(|line| line.starts_with("--//")) {
        let why = "it is not MIME, and has a line that starts as a MIME boundary does";
        return Err(EditError::Layout { key: "userData", why, mark: None });
    }
    Ok(Some(NewPart { content_type, body: text.to_owned() }))
}

fn replace_parts(text: &str, payload: &Payload) -> Result<String, EditError> {
    let Document { fault, multipart, .. } = Document::read(&SourceText::new("", text.as_bytes().to_vec()));
    let multipart = multipart.unwrap_or_default();
    let of_parts = multipart.parts.iter().filter_map(|part| part.headers.fault.as_ref());
    if let Some(fault) = fault.iter().chain(&multipart.faults).chain(of_parts).next() {
        return Err(EditError::Syntax { message: fault.message.clone(), mark: None, fix: fault.fix.clone() });
    }
    let parts = &multipart.parts;
    let (first, last) = parts.first().zip(parts.last()).ok_or(EditError::UnknownContent)?;
    let boundary_before = |part: &Part| text[..part.range.start - 1].rfind('\n').map_or(0, |end| end + 1);
    let boundary = &text[boundary_before(first)..first.range.start];
    // A script's own lines must end in LF, whatever those of the framing do.
    let newline = if boundary.ends_with("\r\n") { "\r\n" } else { "\n" };
    let framed = |NewPart { content_type, body }| {
        format!("{boundary}Content-Type: {content_type}{newline}{newline}{body}{newline}")
    };
    let (config, installer) = (framed(payload.config_part()), payload.installer_part().map(framed));

    let closing = text[last.range.end..].find("--").map_or(text.len(), |offset| last.range.end + offset);
    let starts: Vec<_> = parts.iter().map(boundary_before).chain([closing]).collect();
    let owners = parts.iter().map(owner).collect::<Result<Vec<_>, _>>()?;
    let (slots, mut edited) = (Slots::among(&owners), text[..starts[0]].to_owned());
    for (index, start) in starts.iter().enumerate() {
        edited.extend(slots.at(index, &config, installer.as_ref()).map(String::as_str));
        if owners.get(index).is_none_or(|owner| *owner == Owner::User) {
            edited += &text[*start..starts.get(index + 1).copied().unwrap_or(text.len())];
        }
    }
    Ok(edited)
}

fn owner(part: &Part) -> Result<Owner, EditError> {
    let body = part.body("", true).to_text().content;
    if part.media_type.essence != NODE_CONFIG {
        return owner_of_script(&body);
    }
    let Some(root) = YamlNode::peek(&body) else { return Ok(Owner::User) };
    let is_own = root.keys().all(|key| matches!(key.as_str(), "apiVersion" | "kind" | "metadata"))
        && root.entries_at("metadata").len() == 1
        && matches!(root.entries_at("metadata.annotations"), [(key, _)] if key.as_str() == ANNOTATION)
        && is_blank(prejoin_core::config::yaml::split_first_document(&body).1);
    Ok(if is_own { Owner::Config } else { Owner::User })
}
