//! Whether anything puts a `program.object` on the node.

use std::path::Path;

use super::command::{ShellCommand, Work};
use crate::lint::findings::Findings;
use crate::lint::image::Origin;
use crate::lint::rules::PREJOIN_OBJECT;
use prejoin_core::config::Config;
use prejoin_core::config::setting::ObjectSource;
use prejoin_core::source::CONFIG_FILE;
use prejoin_core::text::SourceText;

/// `commands` are all that run before the gate, without the installer's.
pub fn check(
    config: &Config,
    source: &SourceText,
    commands: &[ShellCommand],
    origin: Origin,
    findings: &mut Findings,
) {
    for rule in &config.interfaces {
        let Some(program) = &rule.program else {
            continue;
        };
        let Some(ObjectSource::File(path)) = &program.object else {
            continue;
        };
        if origin == Origin::Own
            || findings.is_full(&PREJOIN_OBJECT)
            || commands
                .iter()
                .any(|command| names_it(command, Path::new(&path.0)))
        {
            continue;
        }
        let added = findings.add(
            &PREJOIN_OBJECT,
            source.at(program.mark),
            "`program.object` is a path that EKS's AMI does not have, and no script names it",
            "give an s3:// or https:// URL with its `sha256`; if the AMI has the file, check with `prejoin lint --baked`",
        );
        if commands.iter().any(|command| {
            matches!(
                command.work(),
                Work::Unpacks | Work::Installs | Work::Unknown
            )
        }) {
            added.into_note("unless a package, an archive or another program brings the file, the program cannot be loaded");
        } else if !rule.is_required() {
            added.into_warning("the interface goes without the program");
        } else if origin == Origin::Unknown {
            added.into_warning("unless the AMI has the file, the node is not ready");
        }
    }
}

/// Whether `command` may write the file, or into a directory that it is in.
fn names_it(command: &ShellCommand, path: &Path) -> bool {
    if command
        .words
        .iter()
        .chain(&command.outputs)
        .any(|word| word == CONFIG_FILE)
    {
        return false;
    }
    let writes = !matches!(command.work(), Work::Leaves | Work::Removes);
    writes && command.arguments().any(|word| may_name(word, path))
        || command.outputs.iter().any(|word| may_name(word, path))
}

fn may_name(word: &str, path: &Path) -> bool {
    let word = word.rsplit('=').next().unwrap_or(word);
    word.contains(['$', '*'])
        || word == "."
        || !word.is_empty() && path.starts_with(word)
        || Path::new(word).file_name() == path.file_name()
}
