//! Reads and writes interfaces: netlink, ethtool and sysfs. It knows nothing of what prejoin has on record.

mod attribute;
mod error;
pub mod ethtool;
mod ioctl;
mod links;
mod netlink;
mod routes;
mod setting;
mod sockets;
mod sysfs;

pub use self::error::{KernelError, OsError, ask, check_privilege, unless_gone};
pub use self::links::{attributes_of, link_message, parse_link};
pub use self::netlink::{Message, Netlink};
pub use self::routes::DefaultRoute;
pub use self::sockets::Kernel;
