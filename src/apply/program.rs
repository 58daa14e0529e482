//! The operator's programs: what their objects hold, and which are in force.

use prejoin_core::config::Config;
use prejoin_core::finding::{Explain, Finding};
use prejoin_core::model::{Inspection, ObjectProgram, Objects, XdpMode};
use prejoin_core::plan::Active;

use super::host::Host;
use crate::bpf::{PASS_REPLIES, PinnedPrograms};

/// Reads the files as they are now.
pub fn inspect_objects(host: &dyn Host, config: &Config) -> Objects {
    let with_program =
        config.interfaces.iter().enumerate().filter_map(|(at, rule)| Some((at, rule, rule.program.as_ref()?)));
    with_program
        .filter(|(_, rule, _)| config.applies(rule))
        .map(|(position, rule, given)| {
            let (name, sha256) = (given.name.as_ref().map(|name| &*name.0), given.sha256.as_ref().map(|sum| &*sum.0));
            let found = match host.inspect_object(&given.object.0, name, sha256) {
                Err(error) => Err(error.error()),
                Ok(program) if rule.xdp == Some(XdpMode::Frags) && program.mode == XdpMode::Native => {
                    Err(Finding::error(
                        format!("the rule says `xdp: frags`, and program {} is not built for frags", program.name),
                        "put the program in the section `xdp.frags`, or remove `xdp` to get an MTU that it can take",
                    ))
                }
                Ok(program) => Ok(program),
            };
            (position, found)
        })
        .collect()
}

/// Those that the config was put in force with. The files may have changed or gone since, which changes nothing.
pub fn objects_in_force(host: &dyn Host, active: &Active) -> Objects {
    let pinned = if active.objects.is_empty() { PinnedPrograms::default() } else { PinnedPrograms::load(host.store()) };
    let fault = |program: &ObjectProgram| match pinned.labelled(&program.label()).map(|pinned| &pinned.has_cut_off) {
        Some(None) => None,
        Some(Some(link)) => Some(Finding::error(
            format!("program {} cut {link} off from its gateway, and was taken off again", program.name),
            format!("{PASS_REPLIES}; then run `prejoin apply`"),
        )),
        None => Some(Finding::error(format!("program {} is not loaded", program.name), "run `prejoin apply`")),
    };
    let mut objects = active.objects.clone();
    for found in objects.values_mut() {
        if let Some(finding) = found.as_ref().ok().and_then(fault) {
            *found = Err(finding);
        }
    }
    objects
}

/// Warns of files that would give another program than the one in force.
pub fn changed_objects(host: &dyn Host, active: &Active) -> Vec<Finding> {
    let changed = |old: &Inspection| {
        let old = old.as_ref().ok()?;
        host.inspect_object(&old.path, Some(&old.name), None).ok().filter(|now| now.sha256 != old.sha256)?;
        let message = format!("{} has changed since program {} was loaded from it", old.path, old.name);
        Some(Finding::warning(message, "run `prejoin apply` to swap the new one in"))
    };
    active.objects.values().filter_map(changed).collect()
}

/// Unpins what neither a link nor the config in force has any use for.
pub fn tidy_pins(host: &dyn Host) -> Option<Finding> {
    let objects = host.store().load::<Active>().ok()?.map(|active| active.objects).unwrap_or_default();
    let wanted: Vec<_> = objects.values().flatten().map(ObjectProgram::label).collect();
    host.tidy_pins(&wanted).err().map(|error| error.warning())
}
