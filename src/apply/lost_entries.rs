//! Tells a plan which entries of maps an update of the operator's programs cannot keep.

use prejoin_core::finding::Finding;
use prejoin_core::model::{Link, ObjectProgram};
use prejoin_core::plan::Plan;

use crate::bpf::{PinnedProgram, users_of};
use crate::state::PinnedPrograms;

pub fn add_lost_entries(plan: &mut Plan, pinned: &PinnedPrograms, links: &[Link]) {
    let wanted: Vec<_> = plan
        .programs
        .iter()
        .map(|wanted| wanted.program.clone())
        .collect();
    let running: Vec<_> = links
        .iter()
        .filter_map(|link| pinned.label_on(link))
        .collect();
    let mut leaving: Vec<_> = pinned.programs.iter().collect();
    leaving.retain(|old| wanted.iter().all(|new| new.label() != old.label));

    let mut without_heir = leaving.clone();
    // One that runs already is not loaded again, and so takes nothing over.
    for new in wanted.iter().filter(|new| !running.contains(&new.label())) {
        if let Some(old) = pinned.predecessor(new, &plan.replaced_by(new)) {
            compare(plan, old, new, &leaving);
            without_heir.retain(|other| other.label != old.label);
        }
    }
    for old in without_heir {
        let Some(new) = wanted
            .iter()
            .find(|new| plan.replaced_by(new).contains(&&*old.label))
        else {
            continue;
        };
        for map in old.maps.keys().filter(|map| !old.shared.contains(map)) {
            plan.lose_entries(
                new,
                map,
                "its interfaces go to a program that has other maps",
            );
        }
    }
}

fn compare(plan: &mut Plan, old: &PinnedProgram, new: &ObjectProgram, leaving: &[&PinnedProgram]) {
    let is_leaving = |id: &u32| leaving.iter().any(|program| program.id == *id);
    for (map, definition) in &old.maps {
        let next = new.maps.get(map).copied();
        if let Some(cause) = definition.loss_in(next) {
            plan.lose_entries(new, map, cause);
        } else if next != Some(*definition)
            && old.shared.contains(map)
            && !users_of(map).iter().all(is_leaving)
        {
            let cause = "it is made anew, and another program goes on with the old one until that is loaded again";
            plan.lose_entries(new, map, cause);
        }
    }
    if old.has_variables {
        plan.findings.push(Finding::warning(
            format!(
                "the global variables of program {} (.data and .bss) start afresh in the update",
                old.name
            ),
            "keep what must last in a map, or write it again in `setup`",
        ));
    }
}
