//! `txQueueLength`: `IFLA_TXQLEN`, which sizes qdiscs such as `pfifo_fast`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Reading, Readings, Resolved, Setting, Value, Values};
use crate::config::Count;
use crate::kernel::{Kernel, KernelError};
use crate::link::Link;

const SETTING: &str = "txQueueLength";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct TxQueueLength(Count);

impl Setting for TxQueueLength {
    fn resolve(given: Option<&Self>, context: &Context<'_>) -> Resolved {
        given.into_iter().map(|Self(packets)| Ok(context.exactly(SETTING, (*packets).into())?)).collect()
    }

    fn read(_: &Kernel, link: &Link) -> Result<Readings, KernelError> {
        Ok([(SETTING.to_owned(), Reading::number(link.tx_queue_length, 0..=u32::MAX))].into())
    }

    fn values(kernel: &Kernel, link: &Link) -> Result<Values, KernelError> {
        Ok([(SETTING.to_owned(), Value::Number(kernel.link_without_driver(link.id.index)?.tx_queue_length))].into())
    }

    fn write(kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError> {
        values.get(SETTING).and_then(Value::number).map_or(Ok(()), |packets| kernel.set_tx_queue_length(link, packets))
    }
}
