//! Which of a node's parts or commands are prejoin's, and where its new ones go.

use super::EditError;
use crate::launch::generate::{is_installer, mentions_installer};
use prejoin_core::finding::Finding;

#[derive(Debug)]
pub struct Edited {
    pub text: String,
    pub warnings: Vec<Finding>,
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
            config: owners.iter().position(|owner| *owner != Owner::User).unwrap_or(owners.len()),
            installer: owners.iter().rposition(|owner| *owner == Owner::Installer).unwrap_or(owners.len()),
        }
    }

    /// What goes in ahead of the part at `index`.
    pub fn at<'a, T>(
        &self,
        index: usize,
        config: &'a T,
        installer: Option<&'a T>,
    ) -> impl Iterator<Item = &'a T> + use<'a, T> {
        (index == self.config).then_some(config).into_iter().chain(installer.filter(|_| index == self.installer))
    }
}

/// An installer that someone has added to cannot be replaced without losing that, nor kept beside a second one.
pub fn owner_of_script(script: &str) -> Result<Owner, EditError> {
    match (is_installer(script), mentions_installer(script)) {
        (true, _) => Ok(Owner::Installer),
        (false, true) => Err(EditError::EditedInstaller),
        (false, false) => Ok(Owner::User),
    }
}
