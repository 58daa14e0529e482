//! `txQueueLength`: the packets that may wait to be sent, which sizes qdiscs such as `pfifo_fast`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Resolved, Setting, SettingContext};
use crate::config::Count;
use crate::model::Key;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct TxQueueLength(Count);

impl Setting for TxQueueLength {
    fn resolve(&self, context: &SettingContext<'_>) -> Resolved {
        vec![context.exactly(Key::TxQueueLength, self.0.into())]
    }
}
