//! The config's own text inside a document, and the way from a place in that text to the user's file.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::Spanned;

use super::encoding::Piece;
use super::{Accept, InputError, LoadError, policy};
use crate::config::{Config, YamlError, given, yaml};
use crate::finding::Mark;
use crate::model::OnFailure;

pub const ANNOTATION: &str = "prejoin/config";

#[derive(Clone, Debug)]
pub struct Block {
    document: Piece<String>,
    form: Form,
}

#[derive(Clone, Debug)]
enum Form {
    Bare,
    Annotation { text: String, written_at: Range<usize>, mark: Option<Mark> },
    Mapping { mark: Option<Mark> },
}

/// As much of a NodeConfig as it takes to find the block.
#[derive(Deserialize)]
struct Outline {
    metadata: Option<Metadata>,
    spec: Option<Spec>,
}

#[derive(Deserialize)]
struct Metadata {
    annotations: Option<Annotations>,
}

#[derive(Deserialize)]
struct Annotations {
    #[serde(rename = "prejoin/config", default, deserialize_with = "given")]
    config: Option<Spanned<Option<String>>>,
}

#[derive(Deserialize)]
struct Spec {
    #[serde(default, deserialize_with = "given")]
    prejoin: Option<Spanned<Option<IgnoredAny>>>,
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

    pub(super) fn in_document(document: &Piece<String>, accept: Accept) -> Result<Option<Self>, LoadError> {
        let text = document.content.trim_start();
        let (first, _) = yaml::split_first_document(text);
        if text.starts_with("#!") || text.starts_with("#cloud-") {
            Ok(None)
        } else if is_damaged_mime(text) {
            Err(document.error(InputError::DamagedMime, None))
        } else if is_node_config(first) {
            if document.mentions_prejoin() { Self::in_node_config(document) } else { Ok(None) }
        } else {
            let is_empty = is_blank(text);
            Ok((accept == Accept::Anything && !is_empty).then(|| Self { document: document.clone(), form: Form::Bare }))
        }
    }

    pub fn in_node_config(whole: &Piece<String>) -> Result<Option<Self>, LoadError> {
        // nodeadm never looks past the first document.
        let (first, _) = yaml::split_first_document(&whole.content);
        let document = Piece { file: whole.file.clone(), lines_before: whole.lines_before, content: first.to_owned() };
        let outline: Outline = yaml::parse_like_nodeadm(first).map_err(|error| document.yaml_error(error))?;

        let annotation = outline.metadata.and_then(|metadata| metadata.annotations?.config);
        let empty = |at| document.error(InputError::EmptyBlock, yaml::mark(at));
        let form = match (annotation, outline.spec.and_then(|spec| spec.prejoin)) {
            (None, None) => return Ok(None),
            (Some(_), Some(mapping)) => {
                return Err(
                    document.error(InputError::BothForms(policy::anywhere_in(first)), yaml::mark(mapping.defined))
                );
            }
            (None, Some(Spanned { value: None, defined, .. })) => return Err(empty(defined)),
            (None, Some(mapping)) => Form::Mapping { mark: yaml::mark(mapping.defined) },
            (Some(Spanned { value, defined, .. }), None) => {
                let text = value.filter(|text| !is_blank(text)).ok_or_else(|| empty(defined))?;
                let [start, length] =
                    [defined.span().offset(), defined.span().len()].map(|n| usize::try_from(n).unwrap_or(0));
                Form::Annotation { text, written_at: start..start + length, mark: yaml::mark(defined) }
            }
        };
        Ok(Some(Self { document, form }))
    }

    pub fn parse(&self) -> Result<Config, LoadError> {
        let parsed = match &self.form {
            Form::Bare => Config::parse(&self.document.content),
            Form::Annotation { text, .. } => Config::parse(text),
            Form::Mapping { .. } => {
                yaml::parse(&self.document.content).and_then(|WithMapping { spec }| spec.prejoin.checked())
            }
        };
        let places = self.places();
        let in_document = |mark: Mark| {
            let next = places.partition_point(|(in_value, _)| *in_value < mark);
            places.get(next).or(places.last()).map_or(mark, |(_, written)| *written)
        };
        let mut config = parsed.map_err(|YamlError { error, mark }| {
            self.document.yaml_error(YamlError { error, mark: mark.map(in_document) })
        })?;
        config.relocate(&self.document.file, &|mark| Some(self.document.in_file(in_document(mark))));
        Ok(config)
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
    pub fn on_failure(&self) -> Option<OnFailure> {
        self.text().map_or_else(|| policy::anywhere_in(&self.document.content), policy::of_config)
    }

    /// Where each visible character of an annotation is in its value, and in the document. YAML's string styles
    /// differ only in white space and escapes, so the n-th of one is the n-th of the other.
    fn places(&self) -> Vec<(Mark, Mark)> {
        let Form::Annotation { text, written_at, .. } = &self.form else { return Vec::new() };
        let is_visible = |(_, c): &(Mark, char)| !c.is_whitespace();
        let value = || marked(text).filter(is_visible);
        let written = || marked(&self.document.content).skip(written_at.start).take(written_at.len());
        let is_verbatim = written().filter(is_visible).map(|(_, c)| c).eq(value().map(|(_, c)| c));
        value().map(|(mark, _)| mark).zip(visible_places(written(), is_verbatim)).collect()
    }
}

fn marked(text: &str) -> impl Iterator<Item = (Mark, char)> {
    let lines = text.split_inclusive('\n').zip(1..);
    lines.flat_map(|(text, line)| text.chars().zip(1..).map(move |(c, column)| (Mark { line, column }, c)))
}

/// Where each visible character of a string's value is written. A `verbatim` string has no quotes or escapes.
fn visible_places(mut written: impl Iterator<Item = (Mark, char)>, verbatim: bool) -> Vec<Mark> {
    let quote = if verbatim { None } else { written.next().map(|(_, quote)| quote) };
    let mut places = Vec::new();
    while let Some((at, c)) = written.next() {
        let value = match (quote, c) {
            (Some('\''), '\'') => written.next().map(|(_, c)| c),
            (Some('"'), '\\') => match written.next().map(|(_, c)| c) {
                Some('n' | 'r' | 't') => None,
                Some(size @ ('x' | 'u' | 'U')) => {
                    let digits = written.by_ref().take(if size == 'x' {
                        2
                    } else if size == 'u' {
                        4
                    } else {
                        8
                    });
                    u32::from_str_radix(&digits.map(|(_, c)| c).collect::<String>(), 16).ok().and_then(char::from_u32)
                }
                other => other,
            },
            _ => Some(c),
        };
        places.extend(value.filter(|c| !c.is_whitespace()).map(|_| at));
    }
    places
}

fn is_blank(yaml: &str) -> bool {
    yaml.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#') || line == "---")
}

fn is_node_config(document: &str) -> bool {
    const KEYS: [&str; 2] = ["apiversion", "kind"];
    let lower = document.to_ascii_lowercase();
    let names_the_group = document.contains("node.eks.aws/");
    let has_a_key =
        |keys: BTreeMap<String, Option<IgnoredAny>>| keys.keys().any(|key| KEYS.contains(&&*key.to_ascii_lowercase()));
    // Most bare configs have none of the words, and are spared a parse.
    (names_the_group || KEYS.iter().any(|key| lower.contains(key)))
        && yaml::parse_like_nodeadm(document).map_or(names_the_group, has_a_key)
}

/// MIME framing that [`super::mime`] did not take for MIME.
fn is_damaged_mime(text: &str) -> bool {
    text.lines().any(|line| {
        let line = line.to_ascii_lowercase();
        line.starts_with("content-type:") || line.starts_with("mime-version:")
    })
}

impl Piece<String> {
    fn yaml_error(&self, error: YamlError) -> LoadError {
        let mark = error.mark;
        self.error(error, mark)
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.document.file)?;
        let (form, mark) = match &self.form {
            Form::Bare => return Ok(()),
            Form::Annotation { mark, .. } => (ANNOTATION, mark),
            Form::Mapping { mark } => ("spec.prejoin", mark),
        };
        write!(f, ", {form}")?;
        mark.map_or(Ok(()), |mark| write!(f, " at line {}", self.document.in_file(mark).line))
    }
}
