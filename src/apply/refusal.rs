//! What a driver means when it refuses an XDP program.

use nix::errno::Errno;
use prejoin_core::driver::{self, Obstacle, XdpLimits};
use prejoin_core::finding::{Explain, Finding};
use prejoin_core::model::{Link, ObservedLink, XdpMode, XdpUse};

use super::host::Host;
use super::observe::read_for_xdp;
use crate::kernel::OsError;
use crate::state::WithoutFrags;

/// Puts numbers to a refusal, and records a driver that it shows to have no frags. `None` if the link is gone.
pub fn take_refusal(
    host: &dyn Host,
    link: &Link,
    mode: XdpMode,
    cause: &OsError,
) -> Option<Finding> {
    let observed = read_for_xdp(host, link.id.index).ok()?;
    let Link {
        name, driver, mtu, ..
    } = &observed.link;
    let found = obstacles(host, &observed, mode.into(), cause);
    let finding = if !found.is_empty() {
        let causes: Vec<_> = found.iter().map(Obstacle::to_string).collect();
        let fixes: Vec<_> = found.iter().map(Obstacle::fix).collect();
        Finding::error(
            format!("{name} cannot run {mode} XDP: {}", causes.join("; ")),
            fixes.join(", and "),
        )
    } else if let [Obstacle::Mtu { cap, .. }] =
        obstacles(host, &observed, XdpUse::SingleBuffer, cause)[..]
    {
        // Without the record the refusal stands, and is reported.
        let _ = host.state().update(|known: &mut WithoutFrags| {
            if !known.drivers.contains(driver) {
                known.drivers.push(driver.clone());
            }
        });
        let message = format!(
            "{name} cannot run {mode} XDP at MTU {mtu}: its driver refuses frags on this kernel"
        );
        Finding::error(
            message,
            format!("apply a rule with no `mtu`, to get {}", cap.ceiling),
        )
    } else {
        Finding::error(
            format!(
                "{name} cannot run {mode} XDP at MTU {mtu}: {}",
                cause.errno.desc()
            ),
            fix_for(cause),
        )
    };
    Some(Finding {
        kernel: cause.text.clone(),
        ..finding
    })
}

fn is_about_limits(cause: &OsError) -> bool {
    matches!(cause.errno, Errno::EINVAL | Errno::ERANGE | Errno::ENOSPC)
}

/// Those that can be behind this error.
fn obstacles(
    host: &dyn Host,
    observed: &ObservedLink,
    usage: XdpUse,
    cause: &OsError,
) -> Vec<Obstacle> {
    let driver = &observed.link.driver;
    let Some(limits) =
        XdpLimits::of(driver, host.platform(), usage).filter(|_| is_about_limits(cause))
    else {
        return Vec::new();
    };
    let mut all = (driver::of(driver).xdp_obstacles)(observed, limits);
    all.retain(|found| {
        cause.errno == Errno::ENOSPC || !matches!(found, Obstacle::PeerQueues { peer_tx: None, .. })
    });
    all
}

fn fix_for(cause: &OsError) -> &'static str {
    match cause.errno {
        Errno::EOPNOTSUPP => {
            "use an interface whose driver supports XDP, or leave `xdp` out of this interface's rule"
        }
        Errno::EBUSY | Errno::EEXIST => {
            "another program attached at the same moment; run prejoin again"
        }
        _ if is_about_limits(cause) => {
            "look in `dmesg` for the driver's limits, and give `mtu` and `queues` values within them"
        }
        _ => cause
            .fix()
            .unwrap_or("look in `dmesg` for the driver's reason"),
    }
}
