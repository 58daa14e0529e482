//! The commands and files of a `#cloud-config` part.

use super::{Script, Start};
use crate::diagnose::lint::findings::Findings;
use crate::diagnose::lint::passage::Passage;
use crate::diagnose::lint::rules::CLOUD_CONFIG_SYNTAX;
use crate::diagnose::lint::tree::Node;
use crate::finding::Explain;

pub fn scripts(part: &Passage, findings: &mut Findings<'_>) -> Vec<Script> {
    let root = match Node::parse(&part.content) {
        Ok(root) => root,
        Err(error) => {
            findings.add(&CLOUD_CONFIG_SYNTAX, part.at(error.mark), error.to_string(), error.fix());
            return Vec::new();
        }
    };
    let items = |key| root.get(key).map_or(&[][..], Node::items);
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

fn as_command_line(words: &[Node]) -> String {
    let quoted = words.iter().map(|word| format!("'{}'", word.text().unwrap_or_default().replace('\'', "")));
    quoted.collect::<Vec<_>>().join(" ")
}
