//! The commands and files of a `#cloud-config` part.

use super::{Script, Start};
use crate::finding::Explain;
use crate::lint::findings::Findings;
use crate::lint::rules::CLOUD_CONFIG_SYNTAX;
use crate::lint::source_text::SourceText;
use crate::lint::tree::YamlNode;

pub fn scripts(part: &SourceText, findings: &mut Findings<'_>) -> Vec<Script> {
    let root = match YamlNode::parse(&part.content) {
        Ok(root) => root,
        Err(error) => {
            findings.add(&CLOUD_CONFIG_SYNTAX, part.at(error.mark), error.to_string(), error.fix());
            return Vec::new();
        }
    };
    let items = |key| root.get(key).map_or(&[][..], YamlNode::items);
    let commands = items("bootcmd").iter().chain(items("runcmd")).map(|entry| {
        let text = entry.text().map_or_else(|| as_command_line(entry.items()), str::to_owned);
        Script::commands(part.embedded(entry.mark, &text))
    });
    let files = items("write_files").iter().filter_map(|file| {
        let content = file.get("content")?;
        let start = Start::Written(file.text_at("path")?.to_owned());
        Some(Script { passage: part.embedded(content.mark, content.text()?), start })
    });
    commands.chain(files).collect()
}

fn as_command_line(words: &[YamlNode]) -> String {
    let quoted = words.iter().map(|word| format!("'{}'", word.text().unwrap_or_default().replace('\'', "")));
    quoted.collect::<Vec<_>>().join(" ")
}
