//! How one kind of setting is read and written.

use prejoin_core::model::{Link, Readings, Values};

use crate::kernel::error::KernelError;
use crate::kernel::sockets::Kernel;

type Read<T> = fn(&Kernel, &Link) -> Result<T, KernelError>;

pub struct Access {
    /// Every value of the kind that the link has, with its limits. A link without the feature has none.
    pub read: Read<Readings>,
    /// The values alone, where the limits cost much more to find, or `read` takes them from a `Link` that may be stale.
    pub values: Option<Read<Values>>,
    /// Sets the given values, and no others.
    pub write: fn(&Kernel, &Link, &Values) -> Result<(), KernelError>,
}
