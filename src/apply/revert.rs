//! `revert`: back to what the links had before prejoin first changed them in this boot.

use std::collections::BTreeMap;

use prejoin_core::config::Config;
use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Finding, Result, warning_of};
use prejoin_core::model::{DropIn, Key, Kind, Value};
use prejoin_core::plan::{Active, disruptions};

use super::consent::{Consent, NotBegun};
use super::host::Host;
use super::machine::Machine;
use super::originals::{follow_links, is_away};
use super::restore::{Restored, pending_changes, pending_drop_ins, restore};
use crate::kernel::check_privilege;
use crate::pods::{read_network, start_or_stop_plugin};
use crate::state::{Lock, Originals, PinnedPrograms};

/// What there is to put back, found once so that consent covers just what is then done.
pub struct Revert {
    own: Originals,
    of_other_namespaces: Originals,
    drop_ins: Vec<DropIn>,
}

pub fn revert(machine: &Machine, consent: &Consent) -> Result<Restored, NotBegun> {
    check_privilege()?;
    let lock = machine
        .state
        .lock(Deadline::after(Config::default().timeout()))?;
    let restored = Revert::with_consent(machine, consent)?.run(machine, &lock)?;
    start_or_stop_plugin(&machine.kernel, &machine.state);
    Ok(restored)
}

impl Revert {
    /// Fails where [`revert`] would before it changes anything.
    pub fn with_consent(machine: &Machine, consent: &Consent) -> Result<Self, NotBegun> {
        let revert = Self::prepare(machine)?;
        if !consent.may_disturb(&machine.state) {
            let pods = read_network(&machine.kernel, &machine.state, &|link| {
                revert.own.has(link, &Key::Mtu)
            })?;
            let changes = pending_changes(machine, &revert.own);
            consent.check(
                &machine.state,
                &disruptions(&changes, &revert.drop_ins, pods.largest_pod_mtu()),
            )?;
        }
        Ok(revert)
    }

    pub fn prepare(host: &dyn Host) -> Result<Self> {
        host.state().check_replaceable::<Active>()?;
        host.state().find::<PinnedPrograms>()?;
        let mut all: Originals = host.state().read()?;
        let links = host.links_where(&|_| true)?;
        follow_links(host, &mut all, &links);
        // Whatever the record has, or has lost, a program that prejoin has attached is no link's original.
        let mut programs = Originals::default();
        for link in links.iter().filter(|link| link.program.is_some()) {
            if host.values(link, Kind::Program)?.get(&Key::Program) != Some(&Value::Absent) {
                programs.add(Originals::of(
                    link,
                    0,
                    [(Key::Program, Value::Absent)].into(),
                ));
            }
        }
        for mut original in programs.links {
            match all.links.iter_mut().find(|known| known.id == original.id) {
                Some(known) => known.values.append(&mut original.values),
                None => all.keep(original),
            }
        }
        let namespace = host.platform().namespace;
        let own = Originals {
            links: all
                .links
                .extract_if(.., |original| original.id.namespace == namespace)
                .collect(),
            drop_ins: if host.owns_run() {
                std::mem::take(&mut all.drop_ins)
            } else {
                BTreeMap::new()
            },
        };
        Ok(Self {
            drop_ins: pending_drop_ins(host, &own),
            own,
            of_other_namespaces: all,
        })
    }

    /// It must have been prepared under the same lock.
    pub fn run(self, host: &dyn Host, _: &Lock) -> Result<Restored> {
        let state = host.state();
        // First, or the daemon would take what follows for drift.
        state.remove::<Active>()?;
        let mut restored = restore(host, &self.own, self.drop_ins);
        for away in restored
            .left
            .links
            .iter()
            .filter(|original| is_away(host, original))
        {
            let message = format!(
                "{} has left this network namespace, or was deleted",
                away.name
            );
            restored.findings.push(Finding::note(
                message,
                "if it comes back, run `prejoin revert` again",
            ));
        }
        restored.findings.extend(warning_of(host.tidy_pins()));
        let left = self.of_other_namespaces.and(&restored.left);
        let saved = if left.is_empty() {
            state.remove::<Originals>()
        } else {
            state.replace(&left)
        };
        restored.findings.extend(saved.err());
        Ok(Restored {
            result: restored.outcome(),
            ..restored
        })
    }
}
