//! The only code that talks to the machine, and the only code that may be `unsafe`. The layers above reach it
//! through [`Host`].

mod api_server;
mod attribute;
mod bpf;
mod error;
mod ethtool;
mod events;
mod host;
pub mod install;
mod ioctl;
mod kernel;
mod kubeconfig;
mod links;
pub mod log;
mod machine;
mod netlink;
mod networkd;
mod nri_socket;
mod process;
mod routes;
pub mod sandbox;
mod setting;
mod store;
mod sysfs;
pub mod systemd;
mod unit_timeout;

pub use nix::errno::Errno;

pub use self::api_server::{ApiError, ApiServer};
pub use self::bpf::pins::PASS_REPLIES;
pub use self::bpf::{Attached, Attachment, ObjectError, PinnedPrograms, ProbeError, ProbeTask};
pub use self::error::{KernelError, OsError};
pub use self::events::{Notification, Notifications};
pub use self::host::{Attacher, Host};
use self::kernel::Kernel;
pub use self::machine::Machine;
pub use self::networkd::{NetworkdError, OWED_PREFIX};
pub use self::nri_socket::{NRI_SOCKET, NriSocket};
pub use self::process::{RunError, tool};
pub use self::routes::DefaultRoute;
pub use self::store::{LASTING_DIR, Lock, Record, Store, StoreError};
pub use self::unit_timeout::UnitTimeout;
