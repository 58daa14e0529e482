//! A request to the kernel is logged, and if it fails keeps the operation, the errno and the kernel's own text.

use std::{fmt, io};

use nix::errno::Errno;
use prejoin_core::file::fix_for;
use prejoin_core::finding::Explain;
use rustix::thread::{CapabilitySet, capabilities};

/// The kernel's answer to a request that it refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OsError {
    pub errno: Errno,
    /// Netlink's extended acknowledgement.
    pub text: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot {operation}: {}", reason.as_deref().unwrap_or(cause.errno.desc()))]
pub struct KernelError {
    operation: String,
    pub cause: OsError,
    /// These two are set where the caller knows better than the errno alone.
    reason: Option<String>,
    fix: Option<String>,
}

/// Makes one request. `operation` completes "cannot …".
pub fn ask<T>(
    operation: impl fmt::Display,
    request: impl FnOnce() -> Result<T, OsError>,
) -> Result<T, KernelError> {
    tracing::debug!("kernel: {operation}");
    request()
        .map_err(|cause| cause.during(operation.to_string()))
        .inspect_err(|error| tracing::debug!("kernel: {error}"))
}

/// As [`ask`], for a request that carries a setting's value.
pub fn set(
    operation: impl fmt::Display,
    request: impl FnOnce() -> Result<(), OsError>,
) -> Result<(), KernelError> {
    ask(operation, request).map_err(|error| match error.cause.errno {
        Errno::EINVAL | Errno::ERANGE | Errno::ENOSPC | Errno::EOVERFLOW => error.with_fix(
            "choose a value that the driver accepts; an attached XDP program lowers some limits, and `dmesg` may give the limit",
        ),
        Errno::EOPNOTSUPP => error.with_fix("the driver does not support this; leave it out of the interface's rule"),
        _ => error,
    })
}

/// `None` for a link that has been deleted, or has left the namespace.
pub fn unless_gone<T>(result: Result<T, KernelError>) -> Result<Option<T>, KernelError> {
    match result {
        Err(error) if error.cause.errno == Errno::ENODEV => Ok(None),
        other => other.map(Some),
    }
}

/// Fails without `CAP_NET_ADMIN`, so that its lack is named before anything else goes wrong.
pub fn check_privilege() -> Result<(), KernelError> {
    if lacks(CapabilitySet::NET_ADMIN) {
        return Err(OsError::from(Errno::EPERM).during("change network interfaces"));
    }
    Ok(())
}

/// Where the kernel will not tell, the first write will.
fn lacks(wanted: CapabilitySet) -> bool {
    capabilities(None).is_ok_and(|held| !held.effective.contains(wanted))
}

impl OsError {
    pub fn during(self, operation: impl Into<String>) -> KernelError {
        KernelError {
            operation: operation.into(),
            cause: self,
            reason: None,
            fix: None,
        }
    }

    /// For an errno that means the same whatever the request was.
    pub fn fix(&self) -> Option<&'static str> {
        Some(match self.errno {
            Errno::EPERM | Errno::EACCES
                if lacks(CapabilitySet::NET_ADMIN | CapabilitySet::BPF) =>
            {
                "run prejoin as root, for example with sudo; it needs CAP_NET_ADMIN and CAP_BPF"
            }
            Errno::EPERM | Errno::EACCES => {
                "prejoin has its capabilities, so run it outside any user namespace or sandbox, and check SELinux's log"
            }
            Errno::ENETDOWN => "bring the interface up, and run prejoin again",
            Errno::ENODEV => "the interface was removed meanwhile; run prejoin again",
            Errno::EAGAIN | Errno::EINTR => {
                "interfaces or routes kept changing; run prejoin again when fewer pods come and go"
            }
            Errno::EROFS => "mount /sys and /proc writable, as they are outside a container",
            Errno::ENOMEM | Errno::EMFILE | Errno::ENFILE => fix_for(&self.errno.into())?,
            _ => return None,
        })
    }
}

impl From<Errno> for OsError {
    fn from(errno: Errno) -> Self {
        Self { errno, text: None }
    }
}

impl From<io::Error> for OsError {
    fn from(error: io::Error) -> Self {
        error
            .raw_os_error()
            .map_or(Errno::EIO, Errno::from_raw)
            .into()
    }
}

impl KernelError {
    pub fn with_fix(self, fix: impl Into<String>) -> Self {
        Self {
            fix: Some(fix.into()),
            ..self
        }
    }

    pub fn because(self, reason: String) -> Self {
        Self {
            reason: Some(reason),
            ..self
        }
    }
}

impl Explain for KernelError {
    fn fix(&self) -> String {
        self.fix
            .as_deref()
            .or(self.cause.fix())
            .unwrap_or("look in `dmesg` for the kernel's reason")
            .to_owned()
    }

    fn kernel_text(&self) -> Option<&str> {
        self.cause.text.as_deref()
    }
}
