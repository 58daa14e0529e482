//! prejoin's own config: bare, or as the extension block of a NodeConfig.

use super::findings::Findings;
use super::launch::Launcher;
use super::node_config::NodeConfig;
use super::rules::{
    CNI_MTU, PREJOIN_ANNOTATION, PREJOIN_CONFIG, PREJOIN_EKSCTL, PREJOIN_NOT_INSTALLED, PREJOIN_SHADOWED,
    PREJOIN_XDP_MTU,
};
use super::source_text::SourceText;
use super::tree::YamlNode;
use crate::config::{Config, Located, Rule};
use crate::driver::{XdpLimits, ena};
use crate::finding::{Explain, nearest};
use crate::model::{Link, Platform, Release};
use crate::plan::CniAdvice;
use crate::text::redact::{name, quoted};
use crate::userdata::{ANNOTATION, Block, Piece};

const TOP_KEYS: [&str; 5] = ["interfaces", "hooks", "onFailure", "timeout", "repair"];

/// Goes by the lines, since the YAML may be broken.
pub fn looks_like_config(text: &str) -> bool {
    let keys = text.lines().filter_map(|line| Some(line.split_once(':')?.0.trim_matches([' ', '{', '"'])));
    let keys: Vec<_> = keys.filter(|key| !key.starts_with('#') && key.len() < 32).collect();
    let has = |wanted: &[&str]| keys.iter().any(|key| nearest(key, wanted.iter().copied()).is_some());
    let first_is_ours = keys.first().is_some_and(|key| *key == "version" || nearest(key, TOP_KEYS).is_some());
    let is_manifest = text.contains("apiVersion") || keys.contains(&"spec");
    first_is_ours && (keys.len() == 1 || has(&TOP_KEYS)) || !is_manifest && has(&["interfaces", "- match"])
}

pub fn check_bare(passage: &SourceText, findings: &mut Findings<'_>) {
    match Config::parse(&passage.content) {
        Ok(config) => check_mtu(&config, passage, findings),
        Err(error) => drop(findings.add(&PREJOIN_CONFIG, passage.at(error.mark), error.to_string(), error.fix())),
    }
}

pub fn check(configs: &[NodeConfig<'_>], launcher: Launcher, is_installed: bool, findings: &mut Findings<'_>) {
    let mut blocks: Vec<_> = configs
        .iter()
        .filter(|config| config.decodes)
        .filter_map(|config| Some((config, find_key(config, launcher, findings)?)))
        .collect();
    let Some((winner, key)) = blocks.pop() else { return };
    for (loser, key) in blocks {
        findings.add(
            &PREJOIN_SHADOWED,
            loser.at(key),
            "a later NodeConfig has a prejoin config too",
            "keep one of the two",
        );
    }
    let passage = winner.passage;
    let piece = Piece { file: String::new(), lines_before: 0, content: passage.content.clone() };
    match Block::in_node_config(&piece).and_then(|block| block.map(|block| block.parse()).transpose()) {
        Ok(config) => config.iter().for_each(|config| check_mtu(config, passage, findings)),
        Err(error) => {
            let mark = error.place().and_then(|(_, mark)| mark).or(key.mark);
            findings.add(&PREJOIN_CONFIG, passage.at(mark), error.to_string(), error.fix());
        }
    }
    if !is_installed {
        let fix = "add the script that `prejoin user-data` prints; if the AMI has prejoin, pass --baked";
        findings.add(
            &PREJOIN_NOT_INSTALLED,
            winner.at(key),
            "there is a prejoin config, but no script installs prejoin",
            fix,
        );
    }
}

/// The key of the block that reaches the node. Reports those that do not.
fn find_key<'a>(config: &'a NodeConfig<'_>, launcher: Launcher, findings: &mut Findings<'_>) -> Option<&'a YamlNode> {
    let keys = |path| {
        config
            .root
            .get(path)
            .map_or(&[][..], YamlNode::entries)
            .iter()
            .map(|(key, _)| (key, key.text().unwrap_or_default()))
    };
    let mut found = None;
    for path in ["metadata.annotations", "metadata.labels"] {
        for (key, given) in keys(path) {
            if given == ANNOTATION && path == "metadata.annotations" {
                found = Some(key);
            } else if is_near_miss(given) {
                let message = format!("{} in `{path}` is not prejoin's annotation", quoted(given));
                let fix = format!("write `{ANNOTATION}`, under `metadata.annotations`");
                findings.add(&PREJOIN_ANNOTATION, config.at(key).showing(name(given)), message, fix);
            }
        }
    }
    match keys("spec").find(|(_, given)| *given == "prejoin") {
        Some((key, given)) if launcher == Launcher::Eksctl => {
            let fix = format!("move it into the annotation `{ANNOTATION}`, as a string under `|`");
            findings.add(&PREJOIN_EKSCTL, config.at(key).showing(given), "eksctl drops `spec.prejoin`", fix);
            found
        }
        mapping => found.or(mapping.map(|(key, _)| key)),
    }
}

fn is_near_miss(key: &str) -> bool {
    let lower = key.to_ascii_lowercase();
    lower == "prejoin" || lower.contains("prejoin") && lower.contains("conf") || nearest(key, [ANNOTATION]).is_some()
}

/// What `plan` would say of the MTU on the node, as far as the config alone decides it.
fn check_mtu(config: &Config, passage: &SourceText, findings: &mut Findings<'_>) {
    let driver = ena::most_lenient();
    let platform = Platform { page_size: 4096, kernel: Release::default(), namespace: 0 };
    let card = Link { name: "ens5".to_owned(), driver, hardware: true, ..Link::default() };
    let is_for_ena =
        |rule: &&Located<Rule>| [None, Some(card.id)].into_iter().any(|primary| rule.selector.matches(&card, primary));

    let Some(rule) = config.interfaces.iter().find(is_for_ena) else { return };
    let cap = rule.xdp.and_then(|mode| XdpLimits::of(&card.driver, platform, mode)?.mtu);
    let given = rule.mtu.as_ref().and_then(|mtu| mtu.to_string().parse::<u32>().ok());
    let shown = given.map_or_else(|| "xdp".to_owned(), |mtu| mtu.to_string());
    let site =
        passage.at(rule.mtu.as_ref().filter(|_| given.is_some()).map_or(rule.mark, |mtu| mtu.mark)).showing(&shown);
    if let Some((mtu, cap)) = given.zip(cap).filter(|(mtu, cap)| *mtu > cap.limit) {
        let fix = format!("remove `mtu` to get {}, or use `xdp: frags`", cap.ceiling);
        findings.add(&PREJOIN_XDP_MTU, site, format!("ENA cannot run native XDP at MTU {mtu}"), fix);
    } else if let Some(advice) = given.or(cap.map(|cap| cap.ceiling)).and_then(CniAdvice::for_mtu) {
        findings.add(&CNI_MTU, site, advice.to_string(), advice.fix());
    }
}
