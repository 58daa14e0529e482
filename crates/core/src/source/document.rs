//! User data without its base64 and gzip, and the texts in it that may hold a config.

use super::encoding::Unwrapped;
use super::mime::{self, MimeFault, Multipart, NODE_CONFIG};
use super::{InputError, LoadError, policy};
use crate::config::yaml::{self, YamlNode, has_no_document};
use crate::finding::Mark;
use crate::text::{
    Growth, MAX_BYTES, SourceBytes, SourceText, contains_any, has_line_starting, starts_with_any,
};

/// What the gate and `lint` both read.
#[derive(Debug)]
pub struct Document {
    pub source: SourceBytes,
    /// What keeps nodeadm from reading the top headers as those of a multipart.
    pub fault: Option<MimeFault>,
    /// Also in spite of that fault, where the meaning is plain.
    pub multipart: Option<Multipart>,
    /// Karpenter keeps no header of a part but its type.
    pub has_transfer_encodings: bool,
}

/// A line that looks as if it was meant to start an extension block.
#[derive(Debug)]
pub struct Misplaced {
    pub source: SourceText,
    pub mark: Mark,
    /// Elsewhere it may be a script's own business, and is only a warning.
    pub is_in_node_config: bool,
}

impl Misplaced {
    pub fn error(&self) -> LoadError {
        let Self {
            ref source,
            mark,
            is_in_node_config,
        } = *self;
        let policy = policy::anywhere_in(&source.content);
        LoadError::Misplaced {
            file: source.name(),
            mark: source.in_file(mark),
            policy,
            is_in_node_config,
        }
    }
}

impl Document {
    pub fn read(saved: &SourceBytes) -> Self {
        let source = saved.unmarked();
        let (multipart, fault) = mime::read(&source);
        Self {
            fault: mime::start_fault(&saved.content).or(fault),
            source,
            multipart,
            has_transfer_encodings: true,
        }
    }

    /// User data that does not is none of prejoin's business, even if it is broken.
    pub fn mentions_prejoin(&self) -> bool {
        self.source.contains("prejoin")
    }

    /// Those that mention prejoin, in order. Like nodeadm, it does not look into nested parts.
    pub fn node_configs(&self, growth: &mut Growth) -> Result<Vec<SourceText>, LoadError> {
        let Some(multipart) = &self.multipart else {
            let text = if self.mentions_prejoin() {
                self.bare_yaml()?
            } else {
                None
            };
            return Ok(text
                .into_iter()
                .filter(|text| is_node_config(&text.content))
                .collect());
        };
        if multipart.as_meant().is_empty() {
            return Err(InputError::NoParts.at(&self.source, None));
        }
        let mut texts = Vec::new();
        let mut total = 0;
        for (part, number) in multipart.as_meant().iter().zip(1..) {
            if part.source.content.starts_with(b" ") {
                return Err(
                    InputError::IndentedHeader.at(&part.source, Some(Mark { line: 1, column: 1 }))
                );
            } else if part.media_type.essence != NODE_CONFIG {
                continue;
            }
            let how = format!("part {number}, decoded");
            let body = part.body(&how, self.has_transfer_encodings);
            let body = Unwrapped::of(&body, &how, growth)?
                .read_on(&how, growth)?
                .unmarked();
            total += body.content.len();
            if total > MAX_BYTES {
                return Err(InputError::TooLarge.at(&self.source, None));
            } else if body.contains("prejoin") {
                texts.push(as_yaml(&body)?);
            }
        }
        // Each part may expand to YAML's limits, so their sum needs one too.
        for text in texts.iter().filter(|text| text.contains("*")) {
            let _ = YamlNode::parse(&text.content, growth);
        }
        if growth.is_excessive() {
            return Err(InputError::GrowsTooMuch.at(&self.source, None));
        }
        Ok(texts)
    }

    /// All of it, if it can only be meant for a config.
    pub fn bare_config(&self) -> Result<Option<SourceText>, LoadError> {
        Ok(self
            .bare_yaml()?
            .filter(|text| !has_no_document(&text.content) && !is_node_config(&text.content)))
    }

    /// For where no config was found.
    pub fn misplaced_block(&self, node_configs: &[SourceText]) -> Option<Misplaced> {
        let in_a_part = node_configs.iter().find_map(|text| near_miss(text, true));
        in_a_part.or_else(|| near_miss(&self.source.to_text(), self.is_bare_yaml()))
    }

    pub(super) fn is_bare_yaml(&self) -> bool {
        let start = self.source.content.trim_ascii_start();
        self.multipart.is_none() && !start.starts_with(b"#!") && !start.starts_with(b"#cloud-")
    }

    fn bare_yaml(&self) -> Result<Option<SourceText>, LoadError> {
        if !self.is_bare_yaml() {
            return Ok(None);
        }
        let text = as_yaml(&self.source)?;
        if has_line_starting(
            &text.content.trim_start().to_ascii_lowercase(),
            &["content-type:", "mime-version:"],
        ) {
            return Err(InputError::DamagedMime.at(&text, None));
        }
        Ok(Some(text))
    }
}

fn as_yaml(source: &SourceBytes) -> Result<SourceText, LoadError> {
    if source
        .content
        .iter()
        .any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace() && *byte != 0x1b)
    {
        Err(InputError::Binary.at(source, None))
    } else {
        Ok(source.to_yaml())
    }
}

fn is_node_config(text: &str) -> bool {
    const KEYS: [&str; 2] = ["apiversion", "kind"];
    let (first, _) = yaml::split_first_document(text.trim_start());
    let lower = first.to_ascii_lowercase();
    let names_the_group = first.contains("node.eks.aws/");
    // Most bare configs have none of the words, and are spared a parse.
    if !names_the_group && !contains_any(&lower, &KEYS) {
        return false;
    }
    match yaml::tree_like_nodeadm(first) {
        Ok(root) if root.may_be_mapping() => root
            .keys()
            .any(|key| KEYS.contains(&&*key.as_str().to_ascii_lowercase())),
        _ => names_the_group,
    }
}

/// A line that starts as an extension block does: `prejoin:` or `prejoin/…:`, with the value on the lines below.
fn near_miss(source: &SourceText, is_in_node_config: bool) -> Option<Misplaced> {
    for (text, line) in source.content.lines().zip(1..) {
        let Some((key, value)) = text.split_once(':') else {
            continue;
        };
        let name = key.trim().trim_matches(['"', '\'']).to_ascii_lowercase();
        let is_key = name == "prejoin" || starts_with_any(&name, &["prejoin/", "prejoin."]);
        let starts_a_block = value
            .trim()
            .chars()
            .next()
            .is_none_or(|first| "|>{\"#".contains(first));
        if is_key && starts_a_block {
            let mark = Mark {
                line,
                column: 1 + key.len() - key.trim_start().len(),
            };
            return Some(Misplaced {
                source: source.clone(),
                mark,
                is_in_node_config,
            });
        }
    }
    None
}
