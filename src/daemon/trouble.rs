//! Trouble that may come up at every check, and is logged only when it is new.

use prejoin_core::finding::Finding;

use crate::system::log;

#[derive(Debug, Default)]
pub struct Recurring(Vec<Finding>);

impl Recurring {
    pub fn tell(&mut self, trouble: Vec<Finding>) {
        log::findings(trouble.iter().filter(|finding| !self.0.contains(finding)));
        self.0 = trouble;
    }
}
