//! The commands and files of a `#cloud-config` part.

use super::Script;
use super::invocation::Invocation;
use crate::lint::findings::Findings;
use crate::lint::rules::CLOUD_CONFIG_SYNTAX;
use prejoin_core::config::yaml::YamlNode;
use prejoin_core::text::SourceText;

pub fn scripts(part: &SourceText, findings: &mut Findings) -> Vec<Script> {
    let root = match YamlNode::parse(&part.content, &mut findings.growth) {
        Ok(root) => root,
        Err(error) => {
            findings.add_error(&CLOUD_CONFIG_SYNTAX, part.at(error.mark), &error);
            return Vec::new();
        }
    };
    let mut scripts = Vec::new();
    for (key, start) in [
        ("bootcmd", Invocation::BootCommands),
        ("runcmd", Invocation::Commands),
    ] {
        for entry in root.items_at(key) {
            let text = entry
                .text()
                .map_or_else(|| as_command_line(entry.items()), str::to_owned);
            scripts.push(Script {
                source: part.embedded(entry.mark, &text),
                start: start.clone(),
            });
        }
    }
    if let Some(packages) = root.get("packages") {
        let text = format!("dnf install {}", as_command_line(packages.items()));
        scripts.push(Script::commands(part.embedded(packages.mark, &text)));
    }
    scripts.extend(root.items_at("write_files").iter().filter_map(|file| {
        let start = Invocation::Written(file.text_at("path")?.to_owned());
        Some(Script {
            source: file.get("content")?.embedded_in(part)?,
            start,
        })
    }));
    scripts
}

fn as_command_line(words: &[YamlNode]) -> String {
    let quoted = words
        .iter()
        .map(|word| format!("'{}'", word.as_str().replace('\'', "")));
    quoted.collect::<Vec<_>>().join(" ")
}
