//! Hands each part to its reader: nodeadm goes by the declared type alone, cloud-init by the content too.

use std::collections::HashSet;

use super::content::{
    BOOTHOOK, CLOUD_CONFIG, PREFIXES, holds_node_config, is_binary, looks_like_mime, sniff,
};
use super::findings::Findings;
use super::mime;
use super::rules::{
    ENCODING, MIME_NESTED, NODECONFIG_WRONG_PART, OTHER_OS, PART_FILENAME, PART_IGNORED,
};
use super::script::{self, Script};
use crate::launch::generate::SHELL_SCRIPT;
use crate::launch::system::other_os;
use prejoin_core::finding::nearest;
use prejoin_core::source::encoding::{Unwrapped, gunzip};
use prejoin_core::source::mime::{MediaType, Multipart, NODE_CONFIG, Part};
use prejoin_core::source::{Document, InputError};
use prejoin_core::text::redact::{name, quoted};
use prejoin_core::text::{MAX_BYTES, SourceBytes, SourceText, contains_any, first_line};

const PLAIN: &str = "text/plain";
const MAX_NESTING: usize = 4;

#[derive(Debug, Default)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is a fact of its own, not a state"
)]
pub struct Parts {
    pub node_configs: Vec<SourceText>,
    pub scripts: Vec<Script>,
    /// Whether cloud-init has work that cannot be seen from here, such as a URL to include.
    pub includes_more: bool,
    /// False if a fault kept some of the user data from being read.
    pub is_whole: bool,
    has_cloud_config: bool,
    filenames: HashSet<String>,
    has_transfer_encodings: bool,
    unpacked: usize,
}

impl Parts {
    pub fn whole() -> Self {
        Self {
            is_whole: true,
            ..Self::default()
        }
    }

    pub fn of(document: &Document, findings: &mut Findings) -> Self {
        let Some(multipart) = &document.multipart else {
            return Self::default();
        };
        let mut parts = Self {
            has_transfer_encodings: document.has_transfer_encodings,
            ..Self::whole()
        };
        let of_parts = multipart
            .parts
            .iter()
            .filter_map(|part| Some((part.headers.fault.as_ref()?, &part.source)));
        for (fault, source) in of_parts.chain(
            multipart
                .faults
                .iter()
                .map(|fault| (fault, &document.source)),
        ) {
            parts.is_whole &= !mime::report(fault, source, findings);
        }
        for (part, number) in multipart
            .parts
            .iter()
            .zip(1..)
            .filter(|(part, _)| part.headers.fault.is_none())
        {
            parts.add(part, &format!("part {number}, decoded"), 0, findings);
        }
        parts
    }

    pub fn needs_cloud_init(&self) -> bool {
        !self.scripts.is_empty() || self.has_cloud_config || self.includes_more
    }

    fn add(&mut self, part: &Part, how: &str, depth: usize, findings: &mut Findings) {
        // Many small parts may each unpack to the limit.
        if self.unpacked > MAX_BYTES {
            self.is_whole = false;
            return;
        }
        let declared = part.media_type.essence.as_str();
        let body = part.body(how, self.has_transfer_encodings);
        if declared == NODE_CONFIG && depth == 0 {
            self.add_node_config(&body, how, findings);
        } else if declared == NODE_CONFIG {
            let site = part.source.at_offset(0);
            let fix = "move the part to the outermost multipart";
            findings
                .add(
                    &MIME_NESTED,
                    site,
                    "this NodeConfig is in a nested multipart",
                    fix,
                )
                .hiding_a_node_config();
        } else if let Some(boundary) = part
            .media_type
            .parameter("boundary")
            .filter(|_| part.media_type.is_multipart())
        {
            // Only cloud-init reads this level, and it forgives what nodeadm would not.
            let nested = Multipart::split(&body, &boundary, 0);
            for part in nested
                .parts
                .iter()
                .filter(|part| depth < MAX_NESTING && part.headers.fault.is_none())
            {
                self.add(part, how, depth + 1, findings);
            }
        } else {
            let is_compressed = declared.contains("zip") || declared.contains("compress");
            let unpacked = if is_compressed {
                gunzip(&body, how, &mut findings.growth).unwrap_or_default()
            } else {
                None
            };
            let declared = if unpacked.is_some() || declared.is_empty() {
                PLAIN
            } else {
                declared
            };
            let body = unpacked.unwrap_or(body).to_text();
            self.unpacked += body.content.len();
            if !is_misfiled(part, declared, &body, findings) {
                self.check_filename(part, findings);
                self.add_for_cloud_init(declared, body, findings);
            }
        }
    }

    fn add_node_config(&mut self, body: &SourceBytes, how: &str, findings: &mut Findings) {
        if let Some(Unwrapped { source, .. }) = unwrap(body, how, findings) {
            let text = source.to_text();
            if source.is_utf_16() {
                findings.add(
                    &ENCODING,
                    source.whole(),
                    "this NodeConfig is UTF-16",
                    "save it as UTF-8",
                );
            } else if is_binary(&text.content) {
                findings.add_error(&ENCODING, source.whole(), &InputError::Binary);
            } else {
                self.unpacked += source.content.len();
                self.node_configs.push(text);
                return;
            }
        }
        self.is_whole = false;
    }

    pub fn add_for_cloud_init(
        &mut self,
        declared: &str,
        body: SourceText,
        findings: &mut Findings,
    ) {
        match effective_type(declared, &body.content) {
            _ if body.content.trim().is_empty() => {}
            BOOTHOOK => self.scripts.push(Script::boothook(body)),
            CLOUD_CONFIG => {
                self.has_cloud_config = true;
                self.scripts
                    .extend(script::in_cloud_config(&body, findings));
            }
            kind if is_script(kind) => self.scripts.push(Script::executed(body)),
            kind => self.includes_more |= is_handled(kind),
        }
    }

    fn check_filename(&mut self, part: &Part, findings: &mut Findings) {
        let Some(field) = part.headers.get("Content-Disposition") else {
            return;
        };
        let disposition = MediaType::parse(&field.value);
        let counts = disposition.problem.is_none() && part.media_type.essence == SHELL_SCRIPT;
        if let Some(filename) = disposition.parameter("filename")
            && counts
            && !self.filenames.insert(filename.clone())
        {
            let site = part.source.at_offset(field.offset).showing(name(&filename));
            let message = format!(
                "an earlier script also has the filename {}",
                quoted(&filename)
            );
            findings.add(&PART_FILENAME, site, message, "give each its own, or none");
        }
    }
}

/// `None`, after a finding, if nodeadm would not arrive at text.
pub fn unwrap(wrapped: &SourceBytes, how: &str, findings: &mut Findings) -> Option<Unwrapped> {
    let (message, fix) = match Unwrapped::of(wrapped, how, &mut findings.growth) {
        Ok(unwrapped) if !unwrapped.has_more_layers() => return Some(unwrapped),
        Ok(_) => (
            "this has more layers of base64 and gzip than nodeadm takes off",
            "encode it once",
        ),
        Err(_) => (
            "the gzip data is damaged, or unpacks to more than 1 MiB",
            "compress it again, and keep the result from being handled as text",
        ),
    };
    findings.add(&ENCODING, wrapped.at_offset(0), message, fix);
    None
}

/// Reports a part that no reader takes for what it is.
fn is_misfiled(part: &Part, declared: &str, body: &SourceText, findings: &mut Findings) -> bool {
    let text = &body.content;
    let header = part.source.at_offset(
        part.headers
            .get("Content-Type")
            .map_or(0, |field| field.offset),
    );
    let header = header.showing(name(&part.media_type.essence));

    let slip = match part.headers.lost_content_type() {
        Some(fault) => Some(format!("{}: {}", fault.message, fault.fix)),
        None if first_line(text).starts_with("content-type:") => {
            Some("remove the blank line before its headers".to_owned())
        }
        None => None,
    };
    let has = if part.media_type.essence.is_empty() {
        "no type".to_owned()
    } else {
        format!("the type {}", quoted(&part.media_type.essence))
    };

    if sniff(text).is_none() && looks_like_mime(text) && text.contains("multipart/") {
        let message = format!("a whole MIME document is nested in a part with {has}");
        let fix = "make its parts parts of the outer document; give a tool that builds MIME only their bodies";
        findings
            .add(&MIME_NESTED, body.at_offset(0), message, fix)
            .hiding_a_node_config();
    } else if sniff(text).is_none()
        && holds_node_config(text)
        && !contains_any(text, &["<<", "write_files:"])
    {
        let fix = slip.unwrap_or_else(|| format!("give the part `Content-Type: {NODE_CONFIG}`"));
        findings
            .add(
                &NODECONFIG_WRONG_PART,
                header,
                format!("this NodeConfig is in a part with {has}"),
                fix,
            )
            .hiding_a_node_config();
    } else if let Some((os, sign)) = other_os(text) {
        let message = format!("this part is user data for {os}, not for AL2023");
        let added = findings.add(
            &OTHER_OS,
            body.at_offset(0).showing(sign),
            message,
            "remove it, or write a NodeConfig in its place",
        );
        added.into_warning("the node uses none of it");
    } else if !is_handled(effective_type(declared, text)) && !text.trim().is_empty() {
        let meant = sniff(text).or_else(|| nearest(declared, PREFIXES.map(|(_, kind)| kind)));
        // A type of the user's own may have a reader of the user's own.
        if meant.is_some() || declared == PLAIN {
            let fix = slip.unwrap_or_else(|| {
                format!(
                    "give the part `Content-Type: {}`",
                    meant.unwrap_or(SHELL_SCRIPT)
                )
            });
            findings.add(
                &PART_IGNORED,
                header,
                format!("cloud-init does not run this part, which has {has}"),
                fix,
            );
        }
    } else {
        return false;
    }
    true
}

/// Follows `_process_msg` in cloud-init's `user_data.py`.
fn effective_type<'a>(declared: &'a str, body: &str) -> &'a str {
    sniff(body)
        .filter(|_| matches!(declared, PLAIN | SHELL_SCRIPT | "text/x-not-multipart"))
        .unwrap_or(declared)
}

fn is_script(kind: &str) -> bool {
    matches!(
        kind.strip_prefix(SHELL_SCRIPT),
        Some("" | "-per-boot" | "-per-instance" | "-per-once")
    )
}

fn is_handled(kind: &str) -> bool {
    is_script(kind) || PREFIXES.iter().any(|(_, handled)| *handled == kind)
}
