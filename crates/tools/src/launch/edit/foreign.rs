//! Text that another tool has yet to work on, and that an edit could therefore spoil.

use std::fs;
use std::path::Path;

use prejoin_core::config::yaml::YamlNode;
use prejoin_core::finding::{Finding, Mark, Result};
use prejoin_core::text::{code_lines, starts_with_any};

const PASTE: &str = "give --into the file that is filled in, or add to it what `user-data` prints";
/// Of Helm and of Terraform.
const KEYWORDS: [&str; 11] = [
    "if", "else", "end", "endif", "range", "for", "endfor", "with", "define", "include", "template",
];

pub fn is_placeholder(text: &str) -> bool {
    starts_with_any(text.trim_start(), &["$", "{{", "%{"])
}

/// For user data that is not MIME, and so would be taken for a script.
pub fn check_is_no_reference(text: &str) -> Result<()> {
    let text = text.trim();
    if is_placeholder(text) {
        let message = "the user data is a placeholder, which a template engine fills in later";
        return Err(Finding::error(message, PASTE));
    }
    // SOPS, vals, Argo CD's Vault plugin and their like each have a form of their own, and none looks like a command.
    let is_no_command = |line: &str| {
        let first = line.split_whitespace().next().unwrap_or_default();
        let program = first.split('=').next().unwrap_or_default();
        let is_a_program = program
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c));
        !is_a_program || first == line.trim() && !first.starts_with('/')
    };
    let is_ciphertext = text.starts_with("-----BEGIN");
    if !text.starts_with("#!")
        && (is_ciphertext || code_lines(text).next().is_some_and(is_no_command))
    {
        return Err(Finding::error(
            "the user data is not a script, but ciphertext or a reference that another tool resolves",
            "give --into the plain user data that it stands for; if it is a script, start it with `#!/bin/bash`",
        ));
    }
    Ok(())
}

/// prejoin's parts could land in a branch that is not taken, or in a loop.
pub fn check_has_no_logic(text: &str) -> Result<()> {
    let Some(index) = text.lines().position(is_logic) else {
        return Ok(());
    };
    Err(Finding {
        mark: Some(Mark {
            line: index + 1,
            column: 1,
        }),
        ..Finding::error(
            "the file has a template's logic, which decides what the user data will be",
            PASTE,
        )
    })
}

fn is_logic(line: &str) -> bool {
    let line = line.trim_start();
    let code = line.trim_start_matches(['#', ' ']);
    let inside = code
        .strip_prefix("{{")
        .or(code.strip_prefix("%{"))
        .unwrap_or_default();
    let mut words = inside
        .split([' ', '-', '~', '}'])
        .filter(|word| !word.is_empty());
    // Jinja and ytt have a sign for logic alone.
    starts_with_any(code, &["{% ", "{%-"])
        || line.starts_with("#@")
        || words.next().is_some_and(|word| KEYWORDS.contains(&word))
}

pub fn encrypted() -> Finding {
    Finding::error(
        "the document is encrypted with SOPS, and an edit would break its checksum",
        "decrypt it, run this, and encrypt it again",
    )
}

pub fn patch() -> Finding {
    Finding::error(
        "the node class is not whole, as in an overlay's patch, and a new `userData` would replace the base's",
        "give --into the base; or copy the base's `userData` here first, which is `userData: \"\"` if it has none",
    )
}

/// Whether it has what Karpenter's CRD requires.
pub fn is_whole_class(spec: &YamlNode) -> bool {
    let has_one_of = |keys: &[&str]| keys.iter().any(|key| spec.get(key).is_some());
    has_one_of(&["subnetSelectorTerms"])
        && has_one_of(&["securityGroupSelectorTerms"])
        && has_one_of(&["amiSelectorTerms", "amiFamily"])
        && has_one_of(&["role", "instanceProfile"])
}

/// Whether the kustomization beside the file has it among its patches.
pub fn is_listed_as_patch(path: &Path) -> bool {
    let names = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
    let text = names
        .iter()
        .find_map(|name| fs::read_to_string(path.with_file_name(name)).ok());
    let Some(root) = text.as_deref().and_then(YamlNode::peek) else {
        return false;
    };
    let patches = root
        .items_at("patches")
        .iter()
        .filter_map(|patch| patch.text_at("path"));
    let mut listed = patches.chain(
        root.items_at("patchesStrategicMerge")
            .iter()
            .map(YamlNode::as_str),
    );
    listed.any(|name| {
        path.file_name()
            .is_some_and(|own| own == name.trim_start_matches("./"))
    })
}
