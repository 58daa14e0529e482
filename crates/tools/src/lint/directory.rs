//! Finds, in a tree of any files, those that may be about nodes.

use std::fs;
use std::path::{Path, PathBuf};

use super::content::{TOP_KEYS, is_plan, looks_like_config, looks_like_manifest, mentions_eks};
use super::rules::NOTHING_TO_CHECK;
use prejoin_core::config::Config;
use prejoin_core::file::FileError;
use prejoin_core::finding::{Diagnosis, Severity};
use prejoin_core::source::manifest::COMMANDS;
use prejoin_core::text::contains_any;

/// Not those of templates, such as `tpl` and `j2`: what they render is what to check.
const EXTENSIONS: [&str; 9] = ["yaml", "yml", "json", "template", "txt", "mime", "userdata", "user-data", ""];
const OTHERS_CODE: [&str; 2] = ["node_modules", "vendor"];

/// In the order of their names. Hidden entries are left out, and links to directories, which could form a loop.
pub fn files_under(directory: &Path) -> Vec<Result<PathBuf, FileError>> {
    let (mut files, mut pending) = (Vec::new(), vec![directory.to_owned()]);
    while let Some(directory) = pending.pop() {
        let entries = fs::read_dir(&directory).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let entries = entries.map_err(|cause| files.push(Err(FileError::of("read", &directory)(cause))));
        for entry in entries.unwrap_or_default() {
            let (name, path) = (entry.file_name().to_string_lossy().to_lowercase(), entry.path());
            let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
            if name.starts_with('.') || OTHERS_CODE.contains(&&*name) {
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(path);
            } else if EXTENSIONS.contains(&extension) && path.is_file() {
                files.push(Ok(path));
            }
        }
    }
    files.sort_by(|a, b| path_of(a).cmp(path_of(b)));
    files
}

/// A run that checks nothing would otherwise look like one that found no fault.
pub fn nothing_found(directory: &str) -> Diagnosis {
    let fix = "check the path; to have a file checked whatever its name, give the file itself";
    let mut found = Diagnosis::new(&NOTHING_TO_CHECK, "no file in the tree is about nodes", fix).at(directory, None);
    found.regrade(Severity::Note, "there was nothing to check");
    found
}

fn path_of(found: &Result<PathBuf, FileError>) -> &Path {
    found.as_ref().unwrap_or_else(|error| &error.path)
}

/// Stricter than for a file that is named, which is taken to be meant for `lint` however damaged it is.
pub fn may_be_about_nodes(path: &str, text: &str) -> bool {
    const OF_MANIFESTS: [&str; 4] = ["karpenter.k8s.aws/", "karpenter.sh/", "eksctl.io/", "LaunchTemplateData"];
    let has_line = |start: &str| text.lines().any(|line| line.starts_with(start));
    let first = text.trim_start().lines().next().unwrap_or_default().to_ascii_lowercase();
    let is_mime = first.starts_with("mime-version") || first.starts_with("content-type");
    let is_manifest = contains_any(text, &OF_MANIFESTS) && looks_like_manifest(text);
    if is_mime || first.starts_with("#!") {
        return is_mime && mentions_eks(text);
    }
    let is_node_config = has_line("apiVersion: node.eks.aws/") && has_line("kind: NodeConfig");
    !text.contains('\0')
        && !is_prose(path, text)
        && (is_manifest || is_node_config || has_line(COMMANDS) || is_plan(text) || is_config(path, text))
}

pub fn is_config(path: &str, text: &str) -> bool {
    let has_line = |start: &str| text.lines().any(|line| line.starts_with(start));
    let is_named_for_us = Path::new(path).file_name().is_some_and(|name| name.to_string_lossy().contains("prejoin"));
    has_line("interfaces:") && text.contains("match:") && looks_like_config(text)
        || is_named_for_us && (has_line("hooks:") || has_line("interfaces:") || has_line("onFailure:"))
        || has_line("hooks:")
            && (has_line("onFailure:") || Config::parse(text).is_ok_and(|config| !config.hooks.is_empty()))
}

/// A README may quote a manifest. So a file whose name does not say YAML must start as such a document does.
fn is_prose(path: &str, text: &str) -> bool {
    const STARTS: [&str; 10] =
        ["---", "{", "apiVersion:", "kind:", "metadata:", "spec:", "version:", "AWSTemplate", "Resources:", COMMANDS];
    let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or_default();
    Path::new(path).extension().is_none_or(|extension| extension.eq_ignore_ascii_case("txt"))
        && !STARTS.iter().chain(&TOP_KEYS).any(|start| first.starts_with(start))
}
