//! Attaches the operator's program for good, with a `bpf_link` that is pinned, and so outlives every prejoin process.

use std::net::IpAddr;

use prejoin_core::finding::Finding;
use prejoin_core::model::Link;

use super::pins;
use crate::kernel::{Kernel, KernelError, ask};
use crate::system::log;

pub const PASS_REPLIES: &str =
    "have the program return XDP_PASS for ARP and IPv6 neighbour discovery";

pub enum Guarded {
    Kept,
    /// This gateway stopped answering, so the attach was undone.
    CutOff(IpAddr),
}

impl Kernel {
    /// The attach is pinned only once the gateway has answered through it, so no kill leaves the node cut off.
    pub fn attach_guarded(
        &self,
        link: &Link,
        label: &str,
        in_place_of: Option<&str>,
    ) -> Result<Guarded, KernelError> {
        let name = &link.name;
        let program = ask(format_args!("open the pinned program {label}"), || {
            pins::open_program(label)
        })
        .map_err(|error| error.with_fix("run `prejoin apply`, which loads and pins it again"))?;
        let gateways = self.answering_gateways(link);
        let trial = ask(format_args!("attach program {label} to {name}"), || {
            self.try_program(link, &program, in_place_of)
        })?;
        if let Some(gateway) = self.first_silent(link, &gateways) {
            drop(trial);
            // The kernel has given the gateway up, and learns it again from this.
            self.first_silent(link, &[gateway]);
            return Ok(Guarded::CutOff(gateway));
        }
        if gateways.is_empty() {
            log::finding(&Finding::warning(
                format!(
                    "no gateway answers on {name}, so it is not known whether program {label} lets traffic in"
                ),
                format!("once {name} is in use, check that its traffic arrives"),
            ));
        }
        ask(format_args!("pin the program on {name}"), || {
            trial.keep(link.id)
        })?;
        Ok(Guarded::Kept)
    }
}
