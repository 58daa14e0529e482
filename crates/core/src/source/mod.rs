//! Finds the config in whatever the operator has: a bare config, a NodeConfig, whole user data, or a manifest.
//!
//! `lint` reads user data through the same [`Unwrapped`], [`Document`] and [`Block`].

mod block;
mod document;
pub mod encoding;
mod error;
mod files;
mod found;
pub mod imds;
pub mod manifest;
pub mod mime;
mod policy;
mod search;
#[cfg(test)]
mod tests;

pub use self::block::{ANNOTATION, Block};
pub use self::document::Document;
pub use self::encoding::GZIP_MAGIC;

pub use self::error::{InputError, LoadError};
pub use self::files::{CONFIG_FILE, SAVED_USER_DATA};
pub use self::found::{Accept, Found, Loaded, find, find_in};
pub use self::policy::StatedPolicy;
pub use self::search::{Source, load, search};

/// For all of an instance's user data, before base64, and with what EKS or Karpenter adds.
pub const EC2_LIMIT: usize = 16384;
