//! `revert`: back to what the links had before prejoin first changed them in this boot.

use prejoin_core::finding::{Explain, Finding};
use prejoin_core::model::{DropIn, Link};
use prejoin_core::plan::{Active, Disruption, disruptions};

use super::host::Host;
use super::originals::Originals;
use super::program::tidy_pins;
use super::restore::{Restored, pending_changes, pending_drop_ins, restore};
use crate::pods;
use crate::state::{Lock, StoreError};

/// What there is to put back, found once so that consent covers just what is then done.
pub struct Revert {
    pub disruptions: Vec<Disruption>,
    own: Originals,
    of_other_namespaces: Originals,
    drop_ins: Vec<DropIn>,
}

impl Revert {
    pub fn prepare(host: &dyn Host, links: &[Link]) -> Result<Self, Box<Finding>> {
        host.store().check_writable::<Active>().map_err(|error| error.error())?;
        let mut all = host.store().load::<Originals>().map_err(|error| error.error())?.unwrap_or_default();
        all.follow(host, links);
        let own = all.take_those_of(host);
        let drop_ins = pending_drop_ins(host, &own);
        let network = pods::read(host, &|link| own.has_mtu_of(link)).map_err(|error| error.error())?;
        let disruptions = disruptions(&pending_changes(host, &own), &drop_ins, network.largest_pod_mtu());
        Ok(Self { disruptions, own, of_other_namespaces: all, drop_ins })
    }

    /// It must have been prepared under the same lock.
    pub fn run(self, host: &dyn Host, _: &Lock) -> Result<Restored, StoreError> {
        // First, or the daemon would take what follows for drift.
        host.store().remove::<Active>()?;
        let mut restored = restore(host, &self.own, self.drop_ins);
        for away in restored.left.links.iter().filter(|original| original.link(host) == Ok(None)) {
            let message = format!("{} has left this network namespace, or was deleted", away.name);
            restored.findings.push(Finding::note(message, "if it comes back, run `prejoin revert` again"));
        }
        restored.findings.extend(tidy_pins(host));
        let left = self.of_other_namespaces.and(&restored.left);
        let saved = if left.is_empty() { host.store().remove::<Originals>() } else { host.store().save(&left) };
        restored.findings.extend(saved.err().map(|error| error.error()));
        Ok(Restored { result: restored.outcome(), ..restored })
    }
}
