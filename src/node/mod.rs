//! What is particular to an EKS node: its boot, its networkd, and whether it is serving.

mod active;
pub mod gate;
pub mod hooks;
pub mod install;
pub mod log;
pub mod networkd;
pub mod primary;
pub mod process;
pub mod serving;
pub mod systemd;
mod tune;
pub mod udev;

pub use self::active::{Active, SavedConfig};
use self::install::NoSystemd;
use self::process::ToolError;
use self::serving::NeedsConsent;
use crate::file::FileError;
use crate::finding::Explain;
use crate::host::Machine;
use crate::kernel::KernelError;
use crate::store::{Store, StoreError};

pub struct Node {
    pub machine: Machine,
    pub store: Store,
}

#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error(transparent)]
    Kernel(#[from] KernelError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Tool(#[from] ToolError),
    #[error(transparent)]
    NeedsConsent(#[from] NeedsConsent),
    #[error(transparent)]
    NoSystemd(#[from] NoSystemd),
}

impl Node {
    pub fn open() -> Result<Self, NodeError> {
        Ok(Self { machine: Machine::open()?, store: Store::default() })
    }
}

impl NodeError {
    pub fn needs_consent(&self) -> bool {
        matches!(self, Self::NeedsConsent(_))
    }

    fn cause(&self) -> &dyn Explain {
        match self {
            Self::Kernel(error) => error,
            Self::Store(error) => error,
            Self::File(error) => error,
            Self::Tool(error) => error,
            Self::NeedsConsent(error) => error,
            Self::NoSystemd(error) => error,
        }
    }
}

impl Explain for NodeError {
    fn fix(&self) -> String {
        self.cause().fix()
    }

    fn kernel_text(&self) -> Option<&str> {
        self.cause().kernel_text()
    }
}
