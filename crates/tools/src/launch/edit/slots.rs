//! Which of a node's parts or commands are prejoin's, and where its new ones go.

use crate::launch::generate::{Installer, Payload, is_installer, mentions_installer};
use prejoin_core::config::Config;
use prejoin_core::finding::{Finding, Result};
use prejoin_core::source::CONFIG_FILE;
use prejoin_core::text::{code_lines, contains_any};

const GIVE_THE_BINARY: &str = "give --binary and --sha256 too; or --baked, if the AMI has prejoin";

/// What an edit is to put in.
pub struct Wanted<'a> {
    pub config: &'a Config,
    pub binary: Binary,
    /// Whether the file is known to be an overlay's patch.
    pub is_for_a_patch: bool,
}

pub enum Binary {
    Baked,
    Fetched(Installer),
    /// As each node class or group has it now.
    Kept,
}

impl Wanted<'_> {
    /// For a node that has these parts or commands.
    pub fn payload(&self, owners: &[Owner], bodies: &[impl AsRef<str>]) -> Result<Payload> {
        let stored = owners
            .iter()
            .zip(bodies)
            .rfind(|(owner, _)| **owner == Owner::Installer);
        let installer = match (&self.binary, stored) {
            (Binary::Fetched(installer), _) => Some(installer.clone()),
            (Binary::Kept, Some((_, script))) => {
                let unreadable =
                    || Finding::error("the installer's URL cannot be read", GIVE_THE_BINARY);
                Some(Installer::stored_in(script.as_ref()).ok_or_else(unreadable)?)
            }
            (Binary::Kept, None) if !owners.contains(&Owner::Config) => {
                return Err(Finding::error(
                    "the nodes have no prejoin yet, so there is no binary to keep",
                    GIVE_THE_BINARY,
                ));
            }
            (Binary::Kept | Binary::Baked, _) => None,
        };
        Ok(Payload::new(self.config, installer.as_ref()))
    }
}

/// What one of a node's parts or commands is to prejoin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    User,
    Config,
    Installer,
}

/// Where prejoin's parts go among those that are there. The number of parts stands for the end.
pub struct Slots {
    config: usize,
    installer: usize,
}

impl Slots {
    /// Each part stays where it was, since the user's scripts may rely on the order. The config goes first.
    pub fn among(owners: &[Owner]) -> Self {
        Self {
            config: owners
                .iter()
                .position(|owner| *owner != Owner::User)
                .unwrap_or(owners.len()),
            installer: owners
                .iter()
                .rposition(|owner| *owner == Owner::Installer)
                .unwrap_or(owners.len()),
        }
    }

    /// What goes in ahead of the part at `index`.
    pub fn at<T>(
        &self,
        index: usize,
        config: T,
        installer: Option<T>,
    ) -> impl Iterator<Item = T> + use<T> {
        let config = if index == self.config {
            Some(config)
        } else {
            None
        };
        config
            .into_iter()
            .chain(installer.filter(|_| index == self.installer))
    }
}

/// An installer that someone has added to cannot be replaced without losing that, nor kept beside a second one.
pub fn owner_of_script(script: &str) -> Result<Owner> {
    if is_installer(script) {
        Ok(Owner::Installer)
    } else if mentions_installer(script) {
        let message =
            "a script holds prejoin's installer, but with changes that replacing it would lose";
        Err(Finding::error(
            message,
            "move your own lines to a script of their own, and delete the installer",
        ))
    } else if writes_the_config(script) {
        Err(Finding::error(
            format!(
                "a script of yours may write {CONFIG_FILE}, and the node would use that and not this config"
            ),
            "move that config to the file that you give with -c, and take those lines out of the script",
        ))
    } else {
        Ok(Owner::User)
    }
}

/// A line that names the file or its directory counts, unless it plainly only looks.
fn writes_the_config(script: &str) -> bool {
    const HARMLESS: [&str; 9] = [
        "cat", "echo", "grep", "ls", "mkdir", "chmod", "rm", "test", "[",
    ];
    let (directory, file) = CONFIG_FILE.rsplit_once('/').unwrap_or_default();
    code_lines(script).any(|line| {
        let words: Vec<_> = line
            .split([' ', '\t', '"', '\'', '>', '=', ';', ')'])
            .collect();
        let is_named = |word: &&str| {
            *word == CONFIG_FILE
                || word.trim_end_matches('/') == directory
                    && contains_any(script, &[file, " sync ", "tar ", "--recursive", "cp -r"])
        };
        let only_looks = line
            .split_whitespace()
            .next()
            .is_some_and(|first| HARMLESS.contains(&first))
            && !contains_any(line, &[">", "|", "&", ";"]);
        words.iter().any(is_named) && !only_looks
            || line.contains("prejoin") && words.contains(&"--save")
    })
}
