//! Text that another tool has yet to work on, and that an edit could therefore spoil.

use std::fs;
use std::path::Path;

use prejoin_core::config::yaml::YamlNode;
use prejoin_core::finding::{Finding, Mark, Result};
use prejoin_core::text::{code_lines, starts_with_any};

pub const PASTE: &str = "keep the user data in a plain file that the template includes, as Helm does with `.Files.Get`, \
    and give --into that; or add to the template what `user-data` prints";
/// Of Helm and of Terraform: the words that open a block, those that close one, and the others that are logic.
const OPENING: [&str; 5] = ["if", "range", "for", "with", "define"];
const CLOSING: [&str; 3] = ["end", "endif", "endfor"];
const OTHERS: [&str; 3] = ["else", "include", "template"];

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

/// prejoin's parts could land in a branch that is not taken, or in a loop. Only what the edit has kept counts, since a
/// hook in prejoin's old part may look like logic.
pub fn check_has_no_logic(before: &str, after: &str) -> Result<()> {
    let Some(logic) = after.lines().find(|line| is_logic(line)) else {
        return Ok(());
    };
    let index = before.lines().position(|line| line.trim() == logic.trim());
    Err(Finding {
        mark: index.map(|index| Mark {
            line: index + 1,
            column: 1,
        }),
        ..Finding::error(
            "the file has a template's logic, which decides what the user data will be",
            PASTE,
        )
    })
}

/// A block that opens and closes inside one line, as in `docker inspect -f`, cannot reach prejoin's parts.
fn is_logic(line: &str) -> bool {
    let line = line.trim();
    let code = line.trim_start_matches(['#', ' ']);
    let mut keywords = Vec::new();
    for action in ["{{", "%{", "{%"]
        .iter()
        .flat_map(|sign| code.split(sign).skip(1))
    {
        keywords.extend(
            action
                .split([' ', '-', '~', '}'])
                .find(|word| !word.is_empty()),
        );
    }
    let count = |words: &[&str]| keywords.iter().filter(|word| words.contains(word)).count();
    let is_on_its_own =
        starts_with_any(code, &["{{", "%{"]) && count(&OPENING) + count(&OTHERS) > 0;
    let joins_the_next_line = line.ends_with("-}}") || line.ends_with("~}") && line.contains("%{");
    // Jinja and ytt have a sign for logic alone.
    starts_with_any(code, &["{% ", "{%-"])
        || line.starts_with("#@")
        || is_on_its_own
        || joins_the_next_line
        || count(&OPENING) != count(&CLOSING)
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
        "give --into the file that has the `userData`, or copy it here first; if no file has any, add `userData: \"\"` here",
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

/// Whether a kustomization beside the file, or above it, has it among its patches.
pub fn is_listed_as_patch(path: &Path) -> bool {
    let Ok(path) = path.canonicalize() else {
        return false;
    };
    let is_patch_in = |directory: &Path| {
        let patches = patches_in(directory);
        patches.iter().any(|patch| {
            directory
                .join(patch)
                .canonicalize()
                .is_ok_and(|patch| patch == path)
        })
    };
    path.ancestors().skip(1).any(is_patch_in)
}

fn patches_in(directory: &Path) -> Vec<String> {
    let names = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
    let text = names
        .iter()
        .find_map(|name| fs::read_to_string(directory.join(name)).ok());
    let Some(root) = text.as_deref().and_then(YamlNode::peek) else {
        return Vec::new();
    };
    let patches = root
        .items_at("patches")
        .iter()
        .filter_map(|patch| patch.text_at("path"));
    let older = root
        .items_at("patchesStrategicMerge")
        .iter()
        .map(YamlNode::as_str);
    patches.chain(older).map(str::to_owned).collect()
}
