//! Attaches the operator's program, and keeps it only if those who answered before still do.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use prejoin_core::finding::Finding;
use prejoin_core::model::Link;
use socket2::{Domain, Socket, Type};

use super::pins;
use crate::kernel::{Kernel, KernelError, ask};
use crate::system::{api_server_addresses, log};

pub const PASS_REPLIES: &str = "have the program return XDP_PASS for ARP, IPv6 neighbour discovery and TCP from the API server; \
     if a map decides that, fill it in `setup`";

/// Long enough for TCP to send its SYN again, which it does after a second.
const TIME_TO_CONNECT: Duration = Duration::from_millis(1500);
const TRIES_AFTER_THE_ATTACH: u32 = 2;

/// One whom the node must not be cut off from.
#[derive(Clone, Copy, Debug)]
pub enum Witness {
    Gateway(IpAddr),
    ApiServer(SocketAddr),
}

pub enum Guarded {
    Kept,
    /// So the attach was undone.
    CutOff(Witness),
}

impl Kernel {
    /// A first attach is pinned only once the witnesses have answered through it, so no kill leaves the node cut off.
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
        let witnesses = self.witnesses(link);
        let trial = ask(format_args!("attach program {label} to {name}"), || {
            self.try_program(link, &program, in_place_of)
        })?;
        if let Some(lost) = self.first_lost(link, &witnesses) {
            drop(trial);
            // The kernel may have given the gateway up, and learns it again from this.
            self.first_lost(link, &[lost]);
            return Ok(Guarded::CutOff(lost));
        }
        if witnesses.is_empty() {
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

    /// Those who answer through the link now.
    pub fn witnesses(&self, link: &Link) -> Vec<Witness> {
        let mut all: Vec<_> = self
            .answering_gateways(link)
            .into_iter()
            .map(Witness::Gateway)
            .collect();
        // The daemon's sandbox allows no such socket.
        if link.is_up() && Socket::new(Domain::IPV4, Type::STREAM, None).is_ok() {
            let reached = api_server_addresses()
                .iter()
                .find(|server| self.connects(link, **server));
            all.extend(reached.copied().map(Witness::ApiServer));
        }
        all
    }

    /// `link` is as it was before the attach.
    pub fn first_lost(&self, link: &Link, witnesses: &[Witness]) -> Option<Witness> {
        witnesses.iter().copied().find(|witness| match *witness {
            Witness::Gateway(gateway) => !self.still_answers(link, gateway),
            Witness::ApiServer(server) => !self.ask_with_carrier(link, || {
                (0..TRIES_AFTER_THE_ATTACH).any(|_| self.connects(link, server))
            }),
        })
    }

    /// From the link's own address, by which policy routing picks a secondary interface's table.
    fn connects(&self, link: &Link, server: SocketAddr) -> bool {
        tracing::debug!("kernel: connect to {server} through {}", link.name);
        let addresses = self.addresses(link.id.index).unwrap_or_default();
        let own = addresses.into_iter().find(|own| match own {
            IpAddr::V4(_) => server.is_ipv4(),
            IpAddr::V6(own) => server.is_ipv6() && !own.is_unicast_link_local(),
        });
        let Some(own) = own else { return false };
        let connected =
            Socket::new(Domain::for_address(server), Type::STREAM, None).and_then(|socket| {
                socket.bind_device(Some(link.name.as_bytes()))?;
                socket.bind(&SocketAddr::new(own, 0).into())?;
                socket.connect_timeout(&server.into(), TIME_TO_CONNECT)
            });
        connected.is_ok()
    }
}

impl Witness {
    pub fn address(self) -> IpAddr {
        match self {
            Self::Gateway(address) => address,
            Self::ApiServer(address) => address.ip(),
        }
    }
}

impl fmt::Display for Witness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gateway(address) => address.fmt(f),
            Self::ApiServer(address) => write!(f, "the API server at {address}"),
        }
    }
}
