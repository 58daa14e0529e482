//! Which of a node's parts or commands are prejoin's, and where its new ones go.

use crate::launch::generate::{is_installer, mentions_installer};
use prejoin_core::finding::{Finding, Result};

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
    } else {
        Ok(Owner::User)
    }
}
