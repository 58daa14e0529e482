//! Plain data that every layer shares: links, settings' keys and values, steps and reports.

mod applied;
mod check;
mod cni;
mod conf_all;
mod cpus;
mod gate;
mod key;
mod link;
mod map;
mod object;
mod observed;
mod publication;
mod report;
mod rss;
mod scalar;
mod step;
mod value;
mod xdp;
mod xdp_mode;

pub use self::scalar::{Expected, Scalar, is_made_of, quote};
pub use self::{
    applied::*, check::*, cni::*, conf_all::*, cpus::*, gate::*, key::*, link::*, map::*,
    object::*, observed::*, publication::*, report::*, rss::*, step::*, value::*, xdp::*,
    xdp_mode::*,
};
pub use crate::{keywords, one_word, scalar};
