//! Plans the networkd drop-ins that keep a managed MTU from being set back.

use super::LinkPlan;
use crate::finding::{Finding, list};
use crate::model::{DropIn, Link, NetworkFile, ObservedLink, Why};

/// A drop-in sets the MTU of every link under the file, so they must all be content with it.
pub fn plan(
    file: &NetworkFile,
    plans: &[LinkPlan],
    links: &[ObservedLink],
) -> Result<Option<DropIn>, Finding> {
    let sharers = links
        .iter()
        .map(|observed| &observed.link)
        .filter(|link| file.links.contains(&link.id.index));
    let Some(mtu) = sharers
        .clone()
        .find_map(|link| mtu_to_pin(file, link, plans))
    else {
        return Ok(file.toward(file.pinned_mtu));
    };
    let wishes = sharers.map(|link| {
        (
            &link.name,
            mtu_to_pin(file, link, plans).unwrap_or(link.mtu),
        )
    });
    if wishes.clone().all(|(_, wanted)| wanted == mtu) {
        return Ok(file.toward(Some(mtu)));
    }
    let wishes = list(wishes.map(|(name, wanted)| format!("{name} {wanted}")));
    let message = format!(
        "networkd has one file, {}, for interfaces that want different MTUs: {wishes}",
        file.name
    );
    Err(Finding::error(
        message,
        "give them all one MTU, or give each a .network file of its own",
    ))
}

/// Under a ceiling any lower MTU will do, so someone's lowering it is no reason for a reload.
fn mtu_to_pin(file: &NetworkFile, link: &Link, plans: &[LinkPlan]) -> Option<u32> {
    let target = plans
        .iter()
        .find(|plan| plan.link().id == link.id)?
        .mtu_target()?;
    match (target.why, file.pinned_mtu) {
        (Why::XdpCeiling(_, ceiling), Some(pinned)) if pinned <= ceiling => Some(pinned),
        _ => target.value.number(),
    }
}
