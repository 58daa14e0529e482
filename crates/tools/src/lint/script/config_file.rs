//! A prejoin config that a script writes from a here-document, as it must under eksctl.

use super::command::ShellCommand;
use crate::lint::extension;
use crate::lint::findings::Findings;
use crate::lint::nodes::Nodes;
use prejoin_core::source::CONFIG_FILE;
use prejoin_core::text::SourceText;

/// Gives the config, where it can be told.
pub fn check(
    script: &SourceText,
    commands: &[ShellCommand],
    nodes: &Nodes,
    findings: &mut Findings,
) -> Option<SourceText> {
    let writers: Vec<_> = commands
        .iter()
        .filter(|command| command.targets().any(|path| path == CONFIG_FILE))
        .collect();
    // What several commands put together, or another program filters, cannot be told.
    let [writer] = writers[..] else { return None };
    let (config, is_quoted) = writer.here_document(script)?;
    let line = script.content.get(writer.offset..)?.lines().next()?;
    let is_literal = is_quoted || !config.content.contains(['$', '`', '\\']);
    let is_whole = !line.contains(">>") && !writer.has("-a") && !config.content.is_empty();
    if !is_literal || !is_whole {
        return None;
    }
    extension::check_bare(&config, nodes, findings);
    Some(config)
}
