//! The arguments and the output of these tools, and the page that every command of prejoin prints on.

pub mod arguments;
pub mod config;
mod diagnosis;
pub mod explain;
pub mod lint;
pub mod output;
pub mod page;
pub mod plan;
pub mod user_data;
mod wrap;
