//! The operator's programs: what their objects hold, and which are in force.

use prejoin_core::config::Config;
use prejoin_core::finding::{Finding, Result};
use prejoin_core::model::{ObjectProgram, Objects, XdpMode};
use prejoin_core::plan::Active;

use crate::bpf::{ObjectFile, PASS_REPLIES};
use crate::state::PinnedPrograms;

/// Reads the files as they are now.
pub fn inspect_objects(config: &Config) -> Objects {
    let mut objects = Objects::new();
    for (position, rule) in config.interfaces.iter().enumerate() {
        if let Some(given) = rule.program.as_ref().filter(|_| config.applies(rule)) {
            objects.insert(position, inspect(given, rule.xdp));
        }
    }
    objects
}

fn inspect(
    given: &prejoin_core::config::setting::Program,
    mode: Option<XdpMode>,
) -> Result<ObjectProgram> {
    let file = ObjectFile::read(&given.object.0, given.sha256.as_ref().map(|sum| &*sum.0))?;
    let program = file.program(given.name.as_ref().map(|name| &*name.0))?;
    if mode == Some(XdpMode::Frags) && program.mode == XdpMode::Native {
        return Err(Finding::error(
            format!(
                "the rule says `xdp: frags`, and program {} is not built for frags",
                program.name
            ),
            "put the program in the section `xdp.frags`, or remove `xdp` to get an MTU that it can take",
        ));
    }
    Ok(program)
}

/// Those that the config was put in force with. The files may have changed or gone since, which changes nothing.
pub fn objects_in_force(active: &Active, pinned: &PinnedPrograms) -> Objects {
    let mut objects = active.objects.clone();
    for found in objects.values_mut() {
        let Ok(program) = found else { continue };
        match pinned
            .labelled(&program.label())
            .map(|pinned| &pinned.has_cut_off)
        {
            Some(None) => {}
            Some(Some(link)) => {
                let message = format!(
                    "program {} cut {link} off from its gateway, and was taken off again",
                    program.name
                );
                *found = Err(Finding::error(
                    message,
                    format!("{PASS_REPLIES}; then run `prejoin apply`"),
                ));
            }
            None => {
                *found = Err(Finding::error(
                    format!("program {} is not loaded", program.name),
                    "run `prejoin apply`",
                ));
            }
        }
    }
    objects
}

/// Warns of files that would give another program than the one in force.
pub fn changed_objects(active: &Active) -> Vec<Finding> {
    let mut warnings = Vec::new();
    for ObjectProgram {
        path, name, sha256, ..
    } in active.objects.values().flatten()
    {
        let now = ObjectFile::read(path, None).and_then(|file| file.program(Some(name)));
        if now.is_ok_and(|now| now.sha256 != *sha256) {
            let message = format!("{path} has changed since program {name} was loaded from it");
            warnings.push(Finding::warning(
                message,
                "run `prejoin apply` to swap the new one in",
            ));
        }
    }
    warnings
}
