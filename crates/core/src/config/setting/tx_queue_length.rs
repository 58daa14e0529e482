//! `txQueueLength`: the packets that may wait to be sent, which sizes qdiscs such as `pfifo_fast`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Resolved, Setting};
use crate::config::Count;
use crate::model::Key;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct TxQueueLength(Count);

impl Setting for TxQueueLength {
    fn resolve(given: Option<&Self>, context: &Context<'_>) -> Resolved {
        given.into_iter().map(|Self(packets)| context.exactly(Key::TxQueueLength, (*packets).into())).collect()
    }
}
