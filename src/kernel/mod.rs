//! Reads and writes interfaces: netlink, ethtool and sysfs. It knows nothing of what prejoin has on record.

mod attribute;
pub mod error;
pub mod ethtool;
mod ioctl;
mod links;
mod netlink;
mod routes;
pub mod setting;
pub mod sockets;
mod sysfs;

pub use self::error::{KernelError, OsError, ask};
pub use self::links::{attributes_of, link_message, parse_link};
pub use self::netlink::{Message, Netlink};
pub use self::routes::DefaultRoute;
pub use self::sockets::Kernel;
