//! The config's own text inside a document, and the way from a place in that text to the user's file.

use std::fmt;

use serde::Deserialize;

use super::{InputError, LoadError, StatedPolicy, policy};
use crate::config::yaml::{self, YamlNode, has_no_document};
use crate::config::{Config, YamlError};
use crate::finding::Mark;
use crate::text::SourceText;

pub const ANNOTATION: &str = "prejoin/config";

#[derive(Clone, Debug)]
pub struct Block {
    /// The marks of [`Self::parse_in_document`] count in this.
    pub document: SourceText,
    form: Form,
}

#[derive(Clone, Debug)]
enum Form {
    Bare,
    Annotation { text: String, mark: Option<Mark> },
    Mapping { mark: Option<Mark> },
}

#[derive(Deserialize)]
struct WithMapping {
    spec: SpecWithMapping,
}

#[derive(Deserialize)]
struct SpecWithMapping {
    prejoin: Config,
}

impl Block {
    pub fn is_extension(&self) -> bool {
        !matches!(self.form, Form::Bare)
    }

    pub fn bare(document: SourceText) -> Self {
        Self {
            document,
            form: Form::Bare,
        }
    }

    /// An error comes with its place in `whole`.
    pub fn in_node_config(whole: &SourceText) -> Result<Option<Self>, (InputError, Option<Mark>)> {
        // nodeadm never looks past the first document.
        let (first, _) = yaml::split_first_document(&whole.content);
        let root = yaml::tree_like_nodeadm(first).map_err(with_mark)?;
        check_outline(&root).map_err(with_mark)?;
        let annotation = root
            .get("metadata.annotations")
            .and_then(|annotations| annotations.entry(ANNOTATION));
        let mapping = root.get("spec").and_then(|spec| spec.entry("prejoin"));
        let form = match (annotation, mapping) {
            (None, None) => return Ok(None),
            (Some(_), Some((_, mapping))) => {
                return Err((
                    InputError::BothForms(policy::anywhere_in(first)),
                    mapping.mark,
                ));
            }
            (Some((_, value)), _) | (_, Some((_, value))) if value.is_null() => {
                return Err((InputError::EmptyBlock, value.mark));
            }
            (None, Some((_, mapping))) => Form::Mapping { mark: mapping.mark },
            (Some((_, value)), None) => match value.scalar() {
                None => {
                    return Err(with_mark(YamlError::not_text(
                        "`metadata.annotations.prejoin/config`",
                        value.mark,
                    )));
                }
                Some(text) if has_no_document(&text) => {
                    return Err((InputError::EmptyBlock, value.mark));
                }
                Some(text) => Form::Annotation {
                    text,
                    mark: value.mark,
                },
            },
        };
        Ok(Some(Self {
            document: whole.with(first.to_owned()),
            form,
        }))
    }

    /// With marks that count in the user's file.
    pub(super) fn parse(&self) -> Result<Config, LoadError> {
        let mut config = self
            .parse_in_document()
            .map_err(|(error, mark)| error.at(&self.document, mark))?;
        config.relocate(&self.document.name(), &|mark| {
            Some(self.document.in_file(mark))
        });
        Ok(config)
    }

    pub fn parse_in_document(&self) -> Result<Config, (InputError, Option<Mark>)> {
        if let Some(value) = self.value_with_stray_byte() {
            return Err((InputError::NotUtf8, value.mark.map(self.to_document())));
        }
        let parsed = match &self.form {
            Form::Bare => Config::parse(&self.document.content),
            Form::Annotation { text, .. } => Config::parse(text),
            Form::Mapping { .. } => yaml::parse(&self.document.content)
                .and_then(|WithMapping { spec }| spec.prejoin.checked()),
        };
        let in_document = self.to_document();
        let mut config = parsed.map_err(|error| {
            with_mark(YamlError {
                mark: error.mark.map(&in_document),
                ..error
            })
        })?;
        config.relocate("", &|mark| Some(in_document(mark)));
        Ok(config)
    }

    /// A stray byte in a comment, or in nodeadm's part of the document, is no fault of the config.
    fn value_with_stray_byte(&self) -> Option<YamlNode> {
        let text = self.text().unwrap_or(&self.document.content);
        if !has_stray_byte(text) {
            return None;
        }
        let root = YamlNode::peek(text)?;
        let config = if self.text().is_some() {
            &root
        } else {
            root.get("spec.prejoin")?
        };
        config
            .descendants()
            .into_iter()
            .find(|value| value.text().is_some_and(has_stray_byte))
            .cloned()
    }

    /// The config as its author wrote it, where it is a text of its own.
    pub fn text(&self) -> Option<&str> {
        match &self.form {
            Form::Bare => Some(&self.document.content),
            Form::Annotation { text, .. } => Some(text),
            Form::Mapping { .. } => None,
        }
    }

    /// The policy of a config that may be invalid, or not even YAML.
    pub fn stated_policy(&self) -> StatedPolicy {
        self.text().map_or_else(
            || policy::anywhere_in(&self.document.content),
            policy::of_config,
        )
    }

    /// From a place in the config's own text to that in the document.
    fn to_document(&self) -> impl Fn(Mark) -> Mark {
        let places = self.places();
        move |mark| {
            let next = places.partition_point(|(in_value, _)| *in_value < mark);
            places
                .get(next)
                .or(places.last())
                .map_or(mark, |(_, written)| *written)
        }
    }

    /// Where each visible character of an annotation is in its value, and in the document. YAML's string styles
    /// differ only in white space and escapes, so the n-th of one is the n-th of the other.
    fn places(&self) -> Vec<(Mark, Mark)> {
        let Form::Annotation {
            text,
            mark: Some(start),
        } = &self.form
        else {
            return Vec::new();
        };
        let value: Vec<_> = marked(text).filter(|(_, c)| !c.is_whitespace()).collect();
        let written = marked(&self.document.content).skip_while(|(mark, _)| mark < start);
        let visible = written
            .clone()
            .map(|(_, c)| c)
            .filter(|c| !c.is_whitespace());
        let is_verbatim = visible.take(value.len()).eq(value.iter().map(|(_, c)| *c));
        value
            .into_iter()
            .map(|(mark, _)| mark)
            .zip(visible_places(written, is_verbatim))
            .collect()
    }
}

/// A list in place of one of these mappings would hide the block without a word.
fn check_outline(root: &YamlNode) -> Result<(), YamlError> {
    if !root.may_be_mapping() {
        return Err(YamlError::not_a_mapping("the config", root.mark));
    }
    for path in ["metadata", "metadata.annotations", "spec"] {
        if let Some(node) = root.get(path).filter(|node| !node.may_be_mapping()) {
            return Err(YamlError::not_a_mapping(&format!("`{path}`"), node.mark));
        }
    }
    Ok(())
}

fn has_stray_byte(text: &str) -> bool {
    text.contains(char::REPLACEMENT_CHARACTER)
}

fn marked(text: &str) -> impl Iterator<Item = (Mark, char)> + Clone {
    let lines = text.split_inclusive('\n').zip(1..);
    lines.flat_map(|(text, line)| {
        text.chars()
            .zip(1..)
            .map(move |(c, column)| (Mark { line, column }, c))
    })
}

/// Where each visible character of a string's value is written. A `verbatim` string has no quotes or escapes.
fn visible_places(mut written: impl Iterator<Item = (Mark, char)>, verbatim: bool) -> Vec<Mark> {
    let quote = if verbatim {
        None
    } else {
        written.next().map(|(_, quote)| quote)
    };
    let mut places = Vec::new();
    while let Some((at, c)) = written.next() {
        let value = match (quote, c) {
            (Some('\''), '\'') => written.next().map(|(_, c)| c),
            (Some('"'), '\\') => match written.next().map(|(_, c)| c) {
                Some('n' | 'r' | 't') => None,
                Some(size @ ('x' | 'u' | 'U')) => {
                    let digits = written.by_ref().take(match size {
                        'x' => 2,
                        'u' => 4,
                        _ => 8,
                    });
                    u32::from_str_radix(&digits.map(|(_, c)| c).collect::<String>(), 16)
                        .ok()
                        .and_then(char::from_u32)
                }
                other => other,
            },
            _ => Some(c),
        };
        places.extend(value.filter(|c| !c.is_whitespace()).map(|_| at));
    }
    places
}

fn with_mark(error: YamlError) -> (InputError, Option<Mark>) {
    let mark = error.mark;
    (error.into(), mark)
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.document.name())?;
        let (form, mark) = match &self.form {
            Form::Bare => return Ok(()),
            Form::Annotation { mark, .. } => (ANNOTATION, mark),
            Form::Mapping { mark } => ("spec.prejoin", mark),
        };
        write!(f, ", {form}")?;
        mark.map_or(Ok(()), |mark| {
            write!(f, " at line {}", self.document.in_file(mark).line)
        })
    }
}
