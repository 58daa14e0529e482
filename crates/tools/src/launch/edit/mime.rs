//! Puts prejoin's parts into one node's user data.

use super::slots::{Owner, Slots, Wanted, owner_of_script};
use super::{foreign, refusal};
use crate::launch::generate::{NewPart, SHELL_SCRIPT, UserData, check_size, mime};
use crate::launch::system::{is_for_al2, other_os, starts_as_mime};
use prejoin_core::config::yaml::{YamlNode, is_blank};
use prejoin_core::finding::{Explain, Finding, Result};
use prejoin_core::source::encoding::from_base64;
use prejoin_core::source::mime::{NODE_CONFIG, Part};
use prejoin_core::source::{ANNOTATION, Accept, Document, find};
use prejoin_core::text::{BOM, SourceText, has_line_starting};

/// Karpenter takes for a script whatever is neither MIME nor a YAML mapping.
pub fn edit(text: &str, wanted: &Wanted<'_>, is_for_karpenter: bool) -> Result<UserData> {
    check_system(text)?;
    let text = if starts_as_mime(text) {
        replace_parts(text, wanted)?
    } else {
        let mut parts = Vec::from_iter(bare_part(text.trim_start_matches(BOM), is_for_karpenter)?);
        // It keeps the document from being empty, and is replaced as any earlier config is.
        parts.push(wanted.payload(&[], &[""; 0])?.config_part());
        replace_parts(&mime(&parts), wanted)?
    };

    let warnings = check_size(text.len())?;
    // Reads it as the node will.
    let found = find("", text.as_bytes(), Accept::ExtensionBlockOnly).map_err(|error| Finding {
        mark: None,
        ..error.error()
    })?;
    if found.is_none_or(|found| !found.warnings.is_empty()) {
        return Err(refusal::config_in_users_part());
    }
    Ok(UserData { text, warnings })
}

pub fn check_system(text: &str) -> Result<()> {
    let system = match other_os(text) {
        Some((system, _)) => system,
        None if is_for_al2(text) => "Amazon Linux 2",
        None => return Ok(()),
    };
    let message = format!(
        "the user data is written for {system}, and prejoin runs only on Amazon Linux 2023"
    );
    Err(Finding::error(
        message,
        "move these nodes and their user data to AL2023 first",
    ))
}

fn bare_part(text: &str, is_for_karpenter: bool) -> Result<Option<NewPart>> {
    if text.trim().is_empty() {
        return Ok(None);
    } else if from_base64(text.trim().as_bytes()).is_some() {
        return Err(Finding::error(
            "the user data is encoded with base64",
            "decode it, and keep it as plain text",
        ));
    }
    let content_type = bare_type(text, is_for_karpenter)?;
    if has_line_starting(text, &["--//"]) {
        return Err(refusal::layout(
            "userData",
            "it is not MIME, and has a line that starts as a MIME boundary does",
        ));
    }
    Ok(Some(NewPart {
        content_type,
        body: text.to_owned(),
    }))
}

fn bare_type(text: &str, is_for_karpenter: bool) -> Result<&'static str> {
    let root = YamlNode::peek(text);
    if foreign::is_placeholder(text)
        || is_for_karpenter && !root.as_ref().is_some_and(YamlNode::has_entries)
    {
        foreign::check_is_no_reference(text)?;
    }
    if text.starts_with("#!") {
        Ok(SHELL_SCRIPT)
    } else if root.is_some() && !is_for_karpenter && text.contains(ANNOTATION) {
        // Such a file is most likely the config's source, and the edit would leave nothing of it.
        Err(refusal::config_in_users_part())
    } else if root
        .as_ref()
        .is_some_and(|root| root.is_of_kind("NodeConfig"))
    {
        Ok(NODE_CONFIG)
    } else if text.starts_with("#cloud-config\n") {
        Ok("text/cloud-config")
    } else if !is_for_karpenter {
        Err(refusal::unknown_content())
    } else if root.is_some_and(|root| root.has_entries()) || text.contains("node.eks.aws") {
        let fix =
            "start a script with a line such as `#!/bin/bash`; `prejoin lint` names other faults";
        Err(Finding::error(
            "`userData` is not MIME, a NodeConfig, or a script that starts with `#!`",
            fix,
        ))
    } else {
        Ok(SHELL_SCRIPT)
    }
}

fn replace_parts(text: &str, wanted: &Wanted<'_>) -> Result<String> {
    let Document {
        fault, multipart, ..
    } = Document::read(&SourceText::new("", text.as_bytes().to_vec()));
    let multipart = multipart.unwrap_or_default();
    let of_parts = multipart
        .parts
        .iter()
        .filter_map(|part| part.headers.fault.as_ref());
    if let Some(fault) = fault.iter().chain(&multipart.faults).chain(of_parts).next() {
        return Err(Finding::error(&fault.message, &fault.fix));
    }
    let parts = &multipart.parts;
    let (first, last) = parts
        .first()
        .zip(parts.last())
        .ok_or_else(refusal::unknown_content)?;
    let bodies: Vec<_> = parts
        .iter()
        .map(|part| part.body("", true).to_text().content)
        .collect();
    let owners = parts
        .iter()
        .zip(&bodies)
        .map(|(part, body)| owner(part, body));
    let owners = owners.collect::<Result<Vec<_>>>()?;
    let payload = wanted.payload(&owners, &bodies)?;
    let boundary = &text[boundary_before(first, text)..first.range.start];
    let config = framed(&payload.config_part(), boundary);
    let installer = payload.installer_part().map(|part| framed(&part, boundary));

    let closing = text[last.range.end..]
        .find("--")
        .map_or(text.len(), |offset| last.range.end + offset);
    let starts: Vec<_> = parts
        .iter()
        .map(|part| boundary_before(part, text))
        .chain([closing])
        .collect();
    let slots = Slots::among(&owners);
    let mut edited = text[..starts[0]].to_owned();
    for (index, start) in starts.iter().enumerate() {
        edited.extend(slots.at(index, config.as_str(), installer.as_deref()));
        if owners.get(index).is_none_or(|owner| *owner == Owner::User) {
            edited += &text[*start..starts.get(index + 1).copied().unwrap_or(text.len())];
        }
    }
    Ok(edited)
}

fn boundary_before(part: &Part, text: &str) -> usize {
    text[..part.range.start - 1]
        .rfind('\n')
        .map_or(0, |end| end + 1)
}

fn framed(NewPart { content_type, body }: &NewPart, boundary: &str) -> String {
    // A script's own lines must end in LF, whatever those of the framing do.
    let newline = if boundary.ends_with("\r\n") {
        "\r\n"
    } else {
        "\n"
    };
    format!("{boundary}Content-Type: {content_type}{newline}{newline}{body}{newline}")
}

fn owner(part: &Part, body: &str) -> Result<Owner> {
    if part.media_type.essence != NODE_CONFIG {
        return owner_of_script(body);
    }
    let Some(root) = YamlNode::peek(body) else {
        return Ok(Owner::User);
    };
    if root.get("spec.hybrid").is_some() {
        return Err(Finding::error(
            "this is a hybrid node's config, which `nodeadm init` reads from a file, and not an EC2 node's user data",
            "leave it as it is: prejoin is for EC2 nodes on Amazon Linux 2023",
        ));
    }
    let is_own = root
        .keys()
        .all(|key| matches!(key.as_str(), "apiVersion" | "kind" | "metadata"))
        && root.entries_at("metadata").len() == 1
        && matches!(root.entries_at("metadata.annotations"), [(key, _)] if key.as_str() == ANNOTATION)
        && is_blank(prejoin_core::config::yaml::split_first_document(body).1);
    Ok(if is_own { Owner::Config } else { Owner::User })
}
