//! Words the YAML parser's errors for an operator, quoting nothing that could be a secret.

use serde_path_to_error::{Path, Segment};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Error as Saphyr, Location};

use crate::finding::{Explain, Mark, list, nearest};
use crate::model::quote;

pub const MAX_DEPTH: usize = 32;
pub const MAX_ALIASES: usize = 1000;
/// Counted after aliases have been expanded.
pub const MAX_NODES: usize = 100_000;

/// What a value must be, and how to write that.
type Shape = (&'static str, &'static str);
const MAPPING: Shape = ("a mapping", "as `key: value` lines");
const LIST: Shape = ("a list", "with `- ` before each entry");
const TEXT: Shape = ("text", "in quotes, or indented under a `|`");

/// How the names begin, in lower case and without `-` and `_`.
const FEATURES_WITHOUT_A_KEY: &str = "ntuple flowsteering flowdirector flowrule privflag privateflag txpush rxpush \
    pushbuf llq largellq qdisc bql bytequeuelimit pause flowcontrol tunable rxcopybreak ethtool";

#[derive(Debug, thiserror::Error)]
#[error("{error}")]
pub struct YamlError {
    pub error: Box<ConfigError>,
    pub mark: Option<Mark>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("unknown key {} in {parent}", quote(key))]
    UnknownKey {
        key: String,
        parent: String,
        known: Vec<&'static str>,
    },
    #[error("{parent} has the key {key} twice")]
    DuplicateKey { key: String, parent: String },
    #[error("{parent} has no `{key}`")]
    MissingKey { key: &'static str, parent: String },
    #[error("{path} cannot be {found}")]
    WrongValue {
        path: String,
        found: String,
        expected: String,
    },
    #[error("{path} must be {}", shape.0)]
    WrongShape { path: String, shape: Shape },
    #[error("there are two hooks named {name}")]
    DuplicateHook { name: String },
    #[error("hook {name} needs either a `run` or a `command`, and not an empty one")]
    HookAction { name: String },
    #[error("hook {name} cannot have both `once` and `when: eachLink`")]
    OnceForEachLink { name: String },
    #[error(
        "`program` needs either `object` or `pinned`, and `name` and `sha256` go only with `object`"
    )]
    ObjectOrPinned,
    #[error("`program.object` is a URL, and there is no `sha256`")]
    UrlWithoutChecksum,
    #[error("there is more than one YAML document")]
    SecondDocument,
    #[error("the YAML is nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("the YAML has more than {MAX_ALIASES} aliases")]
    TooManyAliases,
    #[error(
        "the YAML is too large: with its aliases expanded it may have {MAX_NODES} values and 4 MiB of text"
    )]
    TooLarge,
    #[error("this is not valid YAML: {0}")]
    Syntax(String),
}

impl YamlError {
    pub fn not_a_mapping(path: &str, mark: Option<Mark>) -> Self {
        Self {
            error: Box::new(ConfigError::WrongShape {
                path: path.to_owned(),
                shape: MAPPING,
            }),
            mark,
        }
    }

    pub fn not_text(path: &str, mark: Option<Mark>) -> Self {
        Self {
            error: Box::new(ConfigError::WrongShape {
                path: path.to_owned(),
                shape: TEXT,
            }),
            mark,
        }
    }

    pub(super) fn new(error: &Saphyr, path: &Path) -> Self {
        let cause = error.original_error();
        let mark = cause.location().or(error.location()).and_then(mark);
        Self {
            error: Box::new(ConfigError::new(cause, path)),
            mark,
        }
    }
}

impl ConfigError {
    fn new(error: &Saphyr, path: &Path) -> Self {
        let mut segments: Vec<_> = path.iter().filter(|segment| is_users(segment)).collect();
        if let Saphyr::SerdeUnknownField { field, .. } = error {
            segments.pop_if(|last| matches!(last, Segment::Map { key } if key == field));
        }
        let path = show(&segments);
        match error {
            Saphyr::SerdeUnknownField {
                field, expected, ..
            } => Self::UnknownKey {
                key: field.clone(),
                parent: path,
                known: expected.clone(),
            },
            Saphyr::SerdeMissingField { field, .. } => Self::MissingKey {
                key: field,
                parent: path,
            },
            Saphyr::SerdeInvalidValue {
                unexpected,
                expected,
                ..
            } => Self::WrongValue {
                path,
                found: unexpected.clone(),
                expected: expected.clone(),
            },
            Saphyr::Message { msg, .. } if msg.starts_with("duplicate field ") => {
                Self::DuplicateKey {
                    key: msg["duplicate field ".len()..].to_owned(),
                    parent: path,
                }
            }
            Saphyr::Unexpected {
                expected: "mapping start",
                ..
            } => Self::WrongShape {
                path,
                shape: MAPPING,
            },
            Saphyr::Unexpected {
                expected: "sequence start",
                ..
            } => Self::WrongShape { path, shape: LIST },
            Saphyr::Unexpected {
                expected: "string scalar",
                ..
            }
            | Saphyr::NullIntoString { .. } => Self::WrongShape { path, shape: TEXT },
            Saphyr::MultipleDocuments { .. } => Self::SecondDocument,
            Saphyr::Budget {
                breach: BudgetBreach::Depth { .. },
                ..
            } => Self::TooDeep,
            Saphyr::Budget {
                breach: BudgetBreach::Aliases { .. },
                ..
            } => Self::TooManyAliases,
            Saphyr::Budget { .. } | Saphyr::AliasReplayLimitExceeded { .. } => Self::TooLarge,
            Saphyr::ExternalMessage { msg, .. } if msg.contains("recursion limit") => Self::TooDeep,
            Saphyr::ExternalMessage { msg, .. } | Saphyr::Message { msg, .. } => {
                Self::Syntax(without_quotations(msg))
            }
            Saphyr::UnknownAnchor { .. } => Self::Syntax(
                "an alias has no anchor; a value that starts with * needs quotes".to_owned(),
            ),
            other => {
                let text = other.to_string();
                Self::Syntax(without_quotations(
                    text.split(" at line ").next().unwrap_or_default(),
                ))
            }
        }
    }
}

/// `Located` shows up in a path as a mapping with the key `value`.
fn is_users(segment: &Segment) -> bool {
    match segment {
        Segment::Map { key } => key != "value",
        Segment::Unknown => false,
        _ => true,
    }
}

fn show(segments: &[&Segment]) -> String {
    let mut path = String::new();
    for segment in segments {
        if matches!(segment, Segment::Map { .. }) && !path.is_empty() {
            path.push('.');
        }
        path += &segment.to_string();
    }
    if path.is_empty() {
        "the config".to_owned()
    } else {
        format!("`{path}`")
    }
}

fn is_for_a_hook(key: &str) -> bool {
    let plain = key.to_ascii_lowercase().replace(['-', '_'], "");
    FEATURES_WITHOUT_A_KEY
        .split(' ')
        .any(|feature| plain.starts_with(feature))
        || plain == "tc"
}

/// The parser quotes input in backticks and double quotes; single quotes hold one character.
fn without_quotations(message: &str) -> String {
    message
        .split(['`', '"'])
        .next()
        .unwrap_or_default()
        .trim_end()
        .to_owned()
}

impl Explain for YamlError {
    fn fix(&self) -> String {
        match &*self.error {
            ConfigError::UnknownKey { key, parent, .. } if parent.contains("interfaces") && is_for_a_hook(key) => {
                "prejoin has no key for that. Set it in a hook with `when: eachLink`, which runs for each interface, \
                 with its name in PREJOIN_INTERFACE"
                    .to_owned()
            }
            ConfigError::UnknownKey { key, known, .. } => match nearest(key, known.iter().copied()) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => format!("remove it, or check its indentation; the keys here are {}", list(known)),
            },
            ConfigError::DuplicateKey { .. } => "keep one of the two".to_owned(),
            ConfigError::MissingKey { key: "match", .. } => {
                "say which interfaces it is for, as in `match: {driver: ena}`".to_owned()
            }
            ConfigError::MissingKey { key, .. } => format!("add `{key}`"),
            ConfigError::WrongValue { expected, .. } => format!("write {expected}"),
            ConfigError::WrongShape { shape: (_, how), .. } => format!("write it {how}"),
            ConfigError::DuplicateHook { .. } => "rename one of them".to_owned(),
            ConfigError::ObjectOrPinned => {
                "give the file as `object`, or as `pinned` a program that your own loader has pinned".to_owned()
            }
            ConfigError::UrlWithoutChecksum => "add what `sha256sum` prints for the file, as `sha256`".to_owned(),
            ConfigError::HookAction { .. } => {
                "give a script as `run: |`, or a program as `command: [program, argument]`".to_owned()
            }
            ConfigError::OnceForEachLink { .. } => {
                "remove `once`, and put what must happen only once in a hook of its own".to_owned()
            }
            ConfigError::SecondDocument => "merge the documents, or remove the `---` and what follows it".to_owned(),
            ConfigError::TooDeep | ConfigError::TooManyAliases | ConfigError::TooLarge => {
                "check that this is the right file; real configs stay far below that limit".to_owned()
            }
            ConfigError::Syntax(_) => {
                "check the indentation, quotes and brackets there; indent with spaces, not tabs".to_owned()
            }
        }
    }
}

pub fn mark(location: Location) -> Option<Mark> {
    let line = usize::try_from(location.line())
        .ok()
        .filter(|line| *line > 0)?;
    Some(Mark {
        line,
        column: usize::try_from(location.column()).ok()?,
    })
}
