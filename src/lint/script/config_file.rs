//! A prejoin config that a script writes from a here-document, as it must under eksctl.

use super::command::ShellCommand;
use crate::lint::extension;
use crate::lint::findings::Findings;
use crate::text::SourceText;
use crate::userdata::CONFIG_FILE;

pub fn check(script: &SourceText, commands: &[ShellCommand], findings: &mut Findings<'_>) {
    let writers: Vec<_> = commands.iter().filter(|command| command.targets().any(|path| path == CONFIG_FILE)).collect();
    // What several commands put together, or another program filters, cannot be told.
    let [writer] = writers[..] else { return };
    let Some((line, rest)) = script.content.get(writer.offset..).and_then(|text| text.split_once('\n')) else { return };
    let Some((_, end_word)) = line.split_once("<<") else { return };
    let is_literal = end_word.trim_start().starts_with(['\'', '"']) || !writer.input.contains(['$', '`', '\\', '\t']);
    let is_whole = matches!(writer.program(), "cat" | "tee") && !line.contains(">>") && !writer.has("-a");
    if is_literal && is_whole && !writer.input.is_empty() && rest.starts_with(&writer.input) {
        let start = script.content.len() - rest.len();
        extension::check_bare(&script.slice(start..start + writer.input.len()).to_text(), findings);
    }
}
