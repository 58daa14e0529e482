//! What a driver means when it refuses an XDP program.

use nix::errno::Errno;
use prejoin_core::driver::{self, Obstacle, XdpLimits};
use prejoin_core::finding::{Explain, Finding};
use prejoin_core::model::{Driver, Link, ObservedLink, XdpMode, XdpUse};
use serde::{Deserialize, Serialize};

use super::host::Host;
use super::observe::read_for_xdp;
use crate::kernel::OsError;
use crate::state::{Record, Store};

/// The drivers that have refused frags in this boot. Only an attach tells: AWS's driver claims frags in its
/// `xdp_features` even where it was built without them, as it is on Linux 6.18.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WithoutFrags {
    pub drivers: Vec<Driver>,
}

impl Record for WithoutFrags {
    const FILE: &str = "without-frags.json";
}

impl WithoutFrags {
    /// A record that cannot be read only costs another refusal.
    pub fn load(store: &Store) -> Self {
        store.load().ok().flatten().unwrap_or_default()
    }

    fn add(store: &Store, driver: &Driver) {
        let mut known = Self::load(store);
        if !known.drivers.contains(driver) {
            known.drivers.push(driver.clone());
            // Without the record the refusal stands, and is reported.
            let _ = store.save(&known);
        }
    }
}

/// Puts numbers to a refusal, and records a driver that it shows to have no frags. `None` if the link is gone.
pub fn take_refusal(host: &dyn Host, link: &Link, mode: XdpMode, cause: &OsError) -> Option<Finding> {
    let observed = read_for_xdp(host, link.id.index).ok()?;
    let Link { name, driver, mtu, .. } = &observed.link;
    let found = obstacles(host, &observed, mode.into(), cause);
    let finding = if !found.is_empty() {
        let causes: Vec<_> = found.iter().map(Obstacle::to_string).collect();
        let fixes: Vec<_> = found.iter().map(Obstacle::fix).collect();
        Finding::error(format!("{name} cannot run {mode} XDP: {}", causes.join("; ")), fixes.join(", and "))
    } else if let [Obstacle::Mtu { cap, .. }] = obstacles(host, &observed, XdpUse::SingleBuffer, cause)[..] {
        WithoutFrags::add(host.store(), driver);
        let message = format!("{name} cannot run {mode} XDP at MTU {mtu}: its driver refuses frags on this kernel");
        Finding::error(message, format!("apply a rule with no `mtu`, to get {}", cap.ceiling))
    } else {
        Finding::error(format!("{name} cannot run {mode} XDP at MTU {mtu}: {}", cause.errno.desc()), fix_for(cause))
    };
    Some(Finding { kernel: cause.text.clone(), ..finding })
}

fn is_about_limits(cause: &OsError) -> bool {
    matches!(cause.errno, Errno::EINVAL | Errno::ERANGE | Errno::ENOSPC)
}

/// Those that can be behind this error.
fn obstacles(host: &dyn Host, observed: &ObservedLink, usage: XdpUse, cause: &OsError) -> Vec<Obstacle> {
    let driver = &observed.link.driver;
    let Some(limits) = XdpLimits::of(driver, host.platform(), usage).filter(|_| is_about_limits(cause)) else {
        return Vec::new();
    };
    let mut all = (driver::of(driver).xdp_obstacles)(observed, limits);
    all.retain(|found| cause.errno == Errno::ENOSPC || !matches!(found, Obstacle::PeerQueues { peer_tx: None, .. }));
    all
}

fn fix_for(cause: &OsError) -> &'static str {
    match cause.errno {
        Errno::EOPNOTSUPP => "use an interface whose driver supports XDP, or leave `xdp` out of this interface's rule",
        Errno::EBUSY | Errno::EEXIST => "another program attached at the same moment; run prejoin again",
        _ if is_about_limits(cause) => {
            "look in `dmesg` for the driver's limits, and give `mtu` and `queues` values within them"
        }
        _ => cause.fix().unwrap_or("look in `dmesg` for the driver's reason"),
    }
}
