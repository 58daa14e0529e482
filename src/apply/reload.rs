//! Reloads networkd. A link whose file has changed drops its leases, so this waits for it to be as it was.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use prejoin_core::deadline::{Deadline, Stopped};
use prejoin_core::finding::{Finding, Result};

use crate::kernel::{DefaultRoute, Kernel};
use crate::state::{PUBLIC, State};
use crate::system::{LinkState, tool};

/// A route that was added by hand may never come back, so it is waited for only so long, and fails nothing.
const TIME_FOR_OTHER_ROUTES: Duration = Duration::from_secs(3);
/// A link counts as configured with its first lease, and that of the other family may come this much later.
const QUIET_TIME: Duration = Duration::from_secs(1);
const TIME_TO_FALL_QUIET: Duration = Duration::from_secs(5);
const TIME_TO_NOTICE: Duration = Duration::from_secs(2);
const TIME_TO_RECONFIGURE: Duration = Duration::from_secs(25);

/// A link before the reload.
struct Before {
    index: u32,
    of_networkd: LinkState,
    leases: Vec<IpAddr>,
    /// The kinds of address and default route that must come back.
    awaited: BTreeSet<String>,
}

pub fn reload_and_wait(
    kernel: &Kernel,
    state: &State,
    links: &[u32],
    deadline: Deadline,
) -> Result<()> {
    // networkd 252 can lose an address for good if it reloads while it acquires that lease. Where DHCP does not
    // answer at all, this wait runs out.
    let _ = deadline
        .within(TIME_TO_FALL_QUIET)
        .wait_until(|| !links.iter().any(|&index| may_be_acquiring(kernel, index)));

    let mut routes = kernel.default_routes()?;
    routes.retain(|route| links.contains(&route.index));
    let mut before = Vec::new();
    for &index in links {
        let Some(of_networkd) = LinkState::of(index) else {
            continue;
        };
        let leases = kernel.leased_addresses(index).unwrap_or_default();
        let mut awaited = learnt(index, &leases, &routes);
        // What a failed reload has lost is no longer there to be seen by the next one.
        awaited.extend(
            state
                .read_plain(&awaited_file(index))?
                .unwrap_or_default()
                .lines()
                .map(str::to_owned),
        );
        state.write_plain(
            &awaited_file(index),
            &Vec::from_iter(awaited.clone()).join("\n"),
            PUBLIC,
        )?;
        before.push(Before {
            index,
            of_networkd,
            leases,
            awaited,
        });
    }
    let deadline = deadline.within(TIME_TO_RECONFIGURE);
    tool("networkctl", &["reload"], deadline)?;

    // networkd answers before it acts, so the old addresses may still be there. It does not act at all
    // if the files are once more as it last read them, so this wait may run out.
    let _ = deadline
        .within(TIME_TO_NOTICE)
        .wait_until(|| before.iter().all(Before::has_been_noticed));

    for link in before {
        tracing::debug!(
            "waiting for interface {} to have {:?} and {:?} again",
            link.index,
            link.leases,
            link.awaited
        );
        if let Err(stopped) = deadline.wait_until(|| link.is_back(kernel)) {
            return Err(not_back(kernel, state, link.index, stopped));
        }
        state.remove_plain(&awaited_file(link.index))?;
    }
    let _ = deadline.within(TIME_FOR_OTHER_ROUTES).wait_until(|| {
        let present = kernel.default_routes().unwrap_or_default();
        routes.iter().all(|old| {
            present
                .iter()
                .any(|new| new.index == old.index && new.is_ipv4 == old.is_ipv4)
        })
    });
    Ok(())
}

fn may_be_acquiring(kernel: &Kernel, index: u32) -> bool {
    let Some(of_networkd) = LinkState::of(index) else {
        return false;
    };
    let is_quiet = of_networkd.is_configured && of_networkd.is_unchanged_for(QUIET_TIME);
    !is_quiet && kernel.link(index).is_ok_and(|link| link.is_up())
}

impl Before {
    fn has_been_noticed(&self) -> bool {
        LinkState::of(self.index).as_ref() != Some(&self.of_networkd)
    }

    /// The route of a router advertisement can come a second after the addresses.
    fn is_back(&self, kernel: &Kernel) -> bool {
        let Some(now) = LinkState::of(self.index) else {
            return true;
        };
        let leases = kernel.leased_addresses(self.index).unwrap_or_default();
        (now.is_configured || !self.of_networkd.is_configured)
            && self.leases.iter().all(|address| leases.contains(address))
            && self.awaited.is_subset(&learnt(
                self.index,
                &leases,
                &kernel.default_routes().unwrap_or_default(),
            ))
    }
}

fn awaited_file(index: u32) -> String {
    format!("reload-awaits.{index}")
}

/// The kinds of address and default route that the link has from DHCP or a router.
fn learnt(index: u32, leases: &[IpAddr], routes: &[DefaultRoute]) -> BTreeSet<String> {
    let routes = routes
        .iter()
        .filter(|route| route.index == index && route.is_learnt);
    let addresses = leases
        .iter()
        .map(|address| format!("{} address", family(address.is_ipv4())));
    addresses
        .chain(routes.map(|route| format!("{} default route", family(route.is_ipv4))))
        .collect()
}

fn family(is_ipv4: bool) -> &'static str {
    if is_ipv4 { "IPv4" } else { "IPv6" }
}

fn not_back(kernel: &Kernel, state: &State, index: u32, stopped: Stopped) -> Finding {
    let link = kernel
        .link(index)
        .map_or_else(|_| format!("interface {index}"), |link| link.name);
    Finding::error(
        format!(
            "after networkd's reload, {link} did not get its addresses and default routes back before {stopped}"
        ),
        format!(
            "see `networkctl status {link}`, and check that DHCP and the router answer on that subnet; \
             if they are gone on purpose, delete {}",
            state.path(&awaited_file(index)).display()
        ),
    )
}
