//! Plans the networkd drop-ins that keep a managed MTU from being set back.

use serde::{Deserialize, Serialize};

use super::{Card, LinkPlan, Problem};
use crate::finding::list;
use crate::setting::Why;

/// A `.network` file, and the links that it governs, by index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NetworkFile {
    pub name: String,
    pub links: Vec<u32>,
    /// The MTU in prejoin's drop-in for it.
    pub pinned_mtu: Option<u32>,
}

/// A change to prejoin's drop-in for one file. `None` is no drop-in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DropIn {
    pub network_file: String,
    pub from: Option<u32>,
    pub to: Option<u32>,
    #[serde(skip)]
    pub links: Vec<u32>,
}

impl DropIn {
    pub fn links_of(drop_ins: &[Self]) -> Vec<u32> {
        drop_ins.iter().flat_map(|drop_in| drop_in.links.clone()).collect()
    }
}

impl NetworkFile {
    pub fn toward(&self, mtu: Option<u32>) -> Option<DropIn> {
        let drop_in =
            || DropIn { network_file: self.name.clone(), from: self.pinned_mtu, to: mtu, links: self.links.clone() };
        (self.pinned_mtu != mtu).then(drop_in)
    }

    /// A drop-in sets the MTU of every link under the file, so they must all be content with it.
    pub(super) fn plan(&self, plans: &[LinkPlan], cards: &[Card]) -> Result<Option<DropIn>, Problem> {
        let plan_of = |card: &Card| plans.iter().find(|plan| plan.card.link.id == card.link.id);
        let sharers: Vec<_> = cards.iter().filter(|card| self.links.contains(&card.link.id.index)).collect();
        let managed = |card: &Card| plan_of(card).and_then(|plan| self.mtu_to_pin(plan));
        let Some(mtu) = sharers.iter().find_map(|card| managed(card)) else { return Ok(None) };

        let wanted = |card: &Card| managed(card).unwrap_or(card.link.mtu);
        if sharers.iter().all(|card| wanted(card) == mtu) {
            return Ok(self.toward(Some(mtu)));
        }
        let wishes = list(sharers.iter().map(|card| format!("{} {}", card.link.name, wanted(card))));
        Err(Problem::SharedNetworkFile { file: self.name.clone(), wishes })
    }

    /// Under a ceiling any lower MTU will do, so someone's lowering it is no reason for a reload.
    fn mtu_to_pin(&self, plan: &LinkPlan) -> Option<u32> {
        let target = plan.mtu_target()?;
        match (target.why, self.pinned_mtu) {
            (Why::XdpCeiling(_, ceiling), Some(pinned)) if pinned <= ceiling => Some(pinned),
            _ => target.value.number(),
        }
    }
}
