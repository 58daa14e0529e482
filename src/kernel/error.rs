//! A failed request keeps the operation, the errno and the kernel's own text.

use std::io;

use nix::errno::Errno;

use crate::finding::Explain;

/// The kernel's answer to a request that it refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub errno: Errno,
    /// Netlink's extended acknowledgement.
    pub text: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot {operation}: {}", fault.errno.desc())]
pub struct KernelError {
    operation: String,
    pub fault: Fault,
    /// Where the caller knows better than the errno.
    fix: Option<String>,
}

impl Fault {
    /// `operation` completes "cannot …".
    pub fn during(self, operation: impl Into<String>) -> KernelError {
        KernelError { operation: operation.into(), fault: self, fix: None }
    }
}

impl From<Errno> for Fault {
    fn from(errno: Errno) -> Self {
        Self { errno, text: None }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        error.raw_os_error().map_or(Errno::EIO, Errno::from_raw).into()
    }
}

impl KernelError {
    pub fn with_fix(self, fix: String) -> Self {
        Self { fix: Some(fix), ..self }
    }

    pub fn link_is_gone(&self) -> bool {
        self.fault.errno == Errno::ENODEV
    }
}

impl Explain for KernelError {
    fn fix(&self) -> String {
        if let Some(fix) = &self.fix {
            return fix.clone();
        }
        match self.fault.errno {
            Errno::EPERM | Errno::EACCES => "run prejoin as root, for example with sudo; it needs CAP_NET_ADMIN and CAP_BPF",
            Errno::ENODEV => "the link was removed meanwhile; run prejoin again",
            Errno::EOPNOTSUPP => "the driver does not support this; leave it out of the link's rule",
            Errno::EINVAL | Errno::ERANGE | Errno::ENOSPC => {
                "choose a value that the driver takes; an attached XDP program narrows the choice, and `dmesg` may give the limit"
            }
            _ => "look in `dmesg` for the driver's reason",
        }
        .to_owned()
    }

    fn kernel_text(&self) -> Option<&str> {
        self.fault.text.as_deref()
    }
}
