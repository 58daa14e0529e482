//! `program`: a `bpf_link` that is pinned, and so outlives every prejoin process.

use nix::errno::Errno;
use prejoin_core::finding::Finding;
use prejoin_core::model::{Allowed, Key, Link, Reading, Readings, Value, Values};

use super::Access;
use crate::bpf::{PinnedPrograms, pins};
use crate::kernel::error::{KernelError, OsError, ask};
use crate::kernel::sockets::Kernel;
use crate::state::Store;
use crate::system::log;

pub const ACCESS: Access = Access { read, values: None, write };

/// Another loader's program reads as none: it is not prejoin's to change or to put back.
fn read(kernel: &Kernel, link: &Link) -> Result<Readings, KernelError> {
    let pinned = PinnedPrograms::load(&Store::default());
    let label = pinned.on(&kernel.link_without_driver(link.id.index)?).map(|program| program.label.clone());
    Ok([(Key::Program, Reading::new(label.map_or(Value::Absent, Value::Text), Allowed::Any))].into())
}

/// The attach is pinned only once the gateway has answered through it, so no kill leaves the node cut off.
fn write(kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError> {
    let name = &link.name;
    let Some(Value::Text(label)) = values.get(&Key::Program) else {
        return ask(format_args!("detach the program from {name}"), || pins::detach(link.id));
    };
    let program = ask(format_args!("open the pinned program {label}"), || pins::open_program(label))
        .map_err(|error| error.with_fix("run `prejoin apply`, which loads and pins it again"))?;
    let link = kernel.link(link.id.index)?;
    let gateways = kernel.answering_gateways(&link);
    let trial = ask(format_args!("attach program {label} to {name}"), || kernel.try_in_place_of_ours(&link, &program))?;
    if let Some(gateway) = kernel.first_silent(&link, &gateways) {
        drop(trial);
        // The kernel has given the gateway up, and learns it again from this.
        kernel.first_silent(&link, &[gateway]);
        PinnedPrograms::mark_as_cutting_off(&Store::default(), label, name);
        let error = OsError::from(Errno::ENETUNREACH).during(format!("keep program {label} on {name}"));
        return Err(error
            .because(format!("{gateway} stopped answering, so the attach was undone"))
            .with_fix(pins::PASS_REPLIES));
    }
    if gateways.is_empty() {
        let message =
            format!("no gateway answers on {name}, so it is not known whether program {label} lets traffic in");
        log::finding(&Finding::warning(message, format!("once {name} is in use, check that its traffic arrives")));
    }
    ask(format_args!("pin the program on {name}"), || trial.keep(link.id))
}
