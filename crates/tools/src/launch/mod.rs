//! Puts prejoin into what launches a node: new user data, or an edit of what the operator has.

pub mod edit;
pub mod generate;
pub mod system;
pub mod to_do;
