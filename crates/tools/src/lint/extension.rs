//! prejoin's own config: bare, or as the extension block of a NodeConfig.

use super::findings::Findings;
use super::instances;
use super::launcher::Launcher;
use super::node_config::NodeConfig;
use super::nodes::Nodes;
use super::rules::{
    PREJOIN_ANNOTATION, PREJOIN_CONFIG, PREJOIN_EKSCTL, PREJOIN_ENCODING, PREJOIN_NOT_INSTALLED,
    PREJOIN_SHADOWED,
};
use prejoin_core::config::yaml::YamlNode;
use prejoin_core::finding::{Explain, nearest};
use prejoin_core::source::{ANNOTATION, Block, Document, InputError};
use prejoin_core::text::SourceText;
use prejoin_core::text::redact::quoted;

pub fn check_bare(source: &SourceText, nodes: &Nodes, findings: &mut Findings) {
    if findings.growth.is_excessive() {
        return;
    }
    match Document::read(&source.to_bytes()).bare_config() {
        Ok(_) => check_block(&Block::bare(source.clone()), nodes, findings),
        Err(error) => findings.add_error(&PREJOIN_CONFIG, source.whole(), &error),
    }
}

/// Those in which the gate will look for its config.
pub fn node_configs(document: &Document, findings: &mut Findings) -> Vec<SourceText> {
    match document.node_configs(&mut findings.growth) {
        Ok(texts) => return texts,
        Err(_) if !document.mentions_prejoin() || findings.has_error() => {}
        Err(error) => findings.add_error(&PREJOIN_CONFIG, document.source.whole(), &error),
    }
    Vec::new()
}

/// Says whether there is a block.
pub fn check_blocks(
    node_configs: &[SourceText],
    launcher: Launcher,
    is_installed: bool,
    nodes: &Nodes,
    findings: &mut Findings,
) -> bool {
    let has_error = findings.has_error();
    let mut blocks = Vec::new();
    for source in node_configs {
        let root = YamlNode::parse(&source.content, &mut findings.growth).unwrap_or_default();
        let annotation = root.key_at("metadata.annotations", ANNOTATION);
        if findings.growth.is_excessive() || launcher == Launcher::Eksctl && annotation.is_none() {
            continue;
        }
        let mark = annotation
            .or(root.key_at("spec", "prejoin"))
            .and_then(|key| key.mark);
        match Block::in_node_config(source) {
            Ok(block) => blocks.extend(block.map(|block| (Some(block), source.at(mark)))),
            // nodeadm stumbles over the same YAML, which another rule has said.
            Err((InputError::Yaml(_), _)) if has_error => {}
            Err((error, place)) => {
                findings.add_error(&PREJOIN_CONFIG, source.at(place.or(mark)), &error);
                blocks.push((None, source.at(mark)));
            }
        }
    }
    let Some((winner, site)) = blocks.pop() else {
        return false;
    };
    for (_, site) in blocks {
        findings.add(
            &PREJOIN_SHADOWED,
            site,
            "a later NodeConfig has a prejoin config too",
            "keep one of the two",
        );
    }
    if let Some(block) = winner {
        check_block(&block, nodes, findings);
    }
    if !is_installed {
        let fix =
            "add the script that `prejoin user-data` prints; if the AMI has prejoin, pass --baked";
        findings.add(
            &PREJOIN_NOT_INSTALLED,
            site,
            "there is a prejoin config, but no script installs prejoin",
            fix,
        );
    }
    true
}

/// For user data with no block.
pub fn check_misplaced(document: &Document, node_configs: &[SourceText], findings: &mut Findings) {
    let Some(near) = document
        .misplaced_block(node_configs)
        .filter(|_| !findings.has_error())
    else {
        return;
    };
    let error = near.error();
    let added = findings.add(
        &PREJOIN_CONFIG,
        near.source.at(Some(near.mark)),
        error.to_string(),
        error.fix(),
    );
    if !near.is_in_node_config {
        added.into_warning("prejoin tunes no interface");
    }
}

fn check_block(block: &Block, nodes: &Nodes, findings: &mut Findings) {
    let source = &block.document;
    // An annotation has aliases of its own.
    drop(YamlNode::parse(
        block.text().unwrap_or_default(),
        &mut findings.growth,
    ));
    match block.parse_in_document() {
        Ok(config) => instances::check(&config, source, nodes, findings),
        Err((error @ InputError::NotUtf8, mark)) => {
            findings.add_error(&PREJOIN_ENCODING, source.at(mark), &error)
        }
        Err((error, mark)) => findings.add_error(&PREJOIN_CONFIG, source.at(mark), &error),
    }
}

/// Reports the blocks that do not reach the gate.
pub fn check_keys(config: &NodeConfig<'_>, launcher: Launcher, findings: &mut Findings) {
    if !config.decodes {
        return;
    }
    for path in ["metadata.annotations", "metadata.labels"] {
        for (key, _) in config.root.entries_at(path) {
            let given = key.as_str();
            if is_near_miss(given) && (path, given) != ("metadata.annotations", ANNOTATION) {
                let message = format!("{} in `{path}` is not prejoin's annotation", quoted(given));
                let fix = format!("write `{ANNOTATION}`, under `metadata.annotations`");
                findings.add(&PREJOIN_ANNOTATION, key.site(config.source), message, fix);
            }
        }
    }
    if launcher == Launcher::Eksctl
        && let Some(key) = config.root.key_at("spec", "prejoin")
    {
        let fix = format!("move it into the annotation `{ANNOTATION}`, as a string under `|`");
        findings.add(
            &PREJOIN_EKSCTL,
            key.site(config.source),
            "eksctl drops `spec.prejoin`",
            fix,
        );
    }
}

fn is_near_miss(key: &str) -> bool {
    let lower = key.to_ascii_lowercase();
    lower == "prejoin"
        || lower.contains("prejoin") && lower.contains("conf")
        || nearest(key, [ANNOTATION]).is_some()
}
