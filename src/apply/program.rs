//! The operator's programs: what their objects hold, and which are in force.

use std::path::Path;

use prejoin_core::config::Config;
use prejoin_core::config::setting::{ObjectSource, Program, without_credentials};
use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Finding, Result};
use prejoin_core::model::{ObjectProgram, Objects, Origin, XdpMode};
use prejoin_core::plan::Active;

use super::copies;
use super::script::{fingerprint, run_setup};
use super::updates::one_that_worked;
use crate::bpf::{ObjectFile, PASS_REPLIES, inspect_pin};
use crate::state::{Lock, PinnedPrograms, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Nothing is written.
    Look,
    Apply,
    Boot,
}

/// Reads the files and pins as they are now, and fetches what is at a URL.
pub fn inspect_objects(
    state: &State,
    config: &Config,
    purpose: Purpose,
    deadline: Deadline,
) -> Objects {
    let mut objects = Objects::new();
    for (position, rule) in config.interfaces.iter().enumerate() {
        let Some(given) = rule.program.as_ref().filter(|_| config.applies(rule)) else {
            continue;
        };
        if let Some(source) = &given.object {
            let found = inspect_object(given, source, purpose, deadline);
            objects.insert(
                position,
                found.and_then(|program| check_mode(program, rule.xdp)),
            );
        } else if let Some(pin) = &given.pinned {
            objects.insert(
                position,
                inspect_pinned(state, given, &pin.0, rule.xdp.unwrap_or(XdpMode::Native)),
            );
        }
    }
    objects
}

/// Runs each `setup` that is to pin a program, and reads what it has pinned.
pub fn run_loaders(state: &State, _: &Lock, objects: &mut Objects, deadline: Deadline) {
    for found in objects.values_mut() {
        if let Ok(program) = found
            && program.origin == Origin::AwaitsSetup
        {
            *found = run_loader(state, program, deadline);
        }
    }
}

fn run_loader(
    state: &State,
    ObjectProgram {
        path, mode, setup, ..
    }: &ObjectProgram,
    deadline: Deadline,
) -> Result<ObjectProgram> {
    // Another rule may have the same.
    if let Some(script) = setup
        .as_ref()
        .filter(|script| !has_pinned(state, script, path))
    {
        run_setup(state, path, script, &[], deadline)?;
        state.update(|pinned: &mut PinnedPrograms| {
            drop(pinned.loaders.insert(path.clone(), fingerprint(script)))
        })?;
    }
    inspect_pin(path, *mode)
}

fn has_pinned(state: &State, script: &str, path: &str) -> bool {
    let loaders = state.read::<PinnedPrograms>().unwrap_or_default().loaders;
    loaders.get(path) == Some(&fingerprint(script))
        && !matches!(Path::new(path).try_exists(), Ok(false))
}

fn inspect_pinned(
    state: &State,
    given: &Program,
    path: &str,
    mode: XdpMode,
) -> Result<ObjectProgram> {
    if given
        .setup
        .as_ref()
        .is_none_or(|script| has_pinned(state, script, path))
    {
        return inspect_pin(path, mode);
    }
    Ok(ObjectProgram {
        path: path.to_owned(),
        name: path.to_owned(),
        sha256: String::new(),
        mode,
        origin: Origin::AwaitsSetup,
        maps: [].into(),
        setup: given.setup.clone(),
    })
}

fn inspect_object(
    given: &Program,
    source: &ObjectSource,
    purpose: Purpose,
    deadline: Deadline,
) -> Result<ObjectProgram> {
    let name = given.name.as_ref().map(|name| &*name.0);
    let sha256 = given.sha256.as_ref().map(|sum| &*sum.0);
    let mut program = match source {
        ObjectSource::File(path) => ObjectFile::read(&path.0, sha256)?.program(name)?,
        ObjectSource::Url(url) => {
            inspect_url(url, sha256.unwrap_or_default(), name, purpose, deadline)?
        }
    };
    if purpose == Purpose::Boot
        && sha256.is_none()
        && let Some(worked) = one_that_worked(&program)
    {
        tracing::warn!(
            "the update to {} was undone, so {} is used",
            program.label(),
            worked.label()
        );
        program = worked;
    }
    program.setup.clone_from(&given.setup);
    Ok(program)
}

fn inspect_url(
    url: &str,
    sha256: &str,
    name: Option<&str>,
    purpose: Purpose,
    deadline: Deadline,
) -> Result<ObjectProgram> {
    let copy = copies::path_of(sha256);
    let download;
    let mut file = if let Ok(file) = ObjectFile::read(&copy, Some(sha256)) {
        file
    } else {
        // What comes after it needs time too.
        download = copies::download(url, sha256, deadline.within(deadline.left() * 3 / 4))?;
        ObjectFile::read(&download.path, Some(sha256))?
    };
    let shown = without_credentials(url);
    file.source = &shown;
    let program = file.program(name)?;
    if purpose != Purpose::Look {
        copies::keep(&file)?;
    }
    Ok(ObjectProgram {
        path: copy.clone(),
        ..program
    })
}

fn check_mode(program: ObjectProgram, of_rule: Option<XdpMode>) -> Result<ObjectProgram> {
    if of_rule == Some(XdpMode::Frags) && program.mode == XdpMode::Native {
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
                    "program {} cut {link} off from its gateway or the API server, and was taken off again",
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
