//! The one way in which a link is probed, for `apply` and for `probe` alike, and the proofs that it leaves.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::observe::{read_for_xdp, with_program_name};
use crate::driver::{self, Obstacle, XdpLimits};
use crate::finding::{Explain, Finding};
use crate::linux::{Attachment, Errno, Host, OsError, ProbeError, Record, Store};
use crate::model::{Conditions, Link, ObservedLink, Platform, Proof, XdpMode, XdpReport};
use crate::plan::occupied;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Proofs {
    pub proofs: Vec<Proof>,
}

impl Record for Proofs {
    const FILE: &str = "proofs.json";
}

/// Another program in driver mode is proof in itself, and then nothing is attached.
pub fn probe<'a>(
    host: &'a dyn Host,
    link: &Link,
    mode: XdpMode,
) -> Result<(XdpReport, Option<Attachment<'a>>), Box<Finding>> {
    let (link, report) = (with_program_name(host, link.clone()), XdpReport::unproved(&link.name, mode));
    if let Some(program) = link.native_program() {
        return Ok((report.in_use(program.clone()), None));
    }
    occupied(&link).map_or(Ok(()), Err)?;
    match host.attach_probe(&link, mode) {
        Ok(attachment) => Ok((report.probed(attachment()), Some(attachment))),
        Err(error) => Err(Box::new(match (&error, read_for_xdp(host, link.id.index)) {
            (ProbeError::Refused(cause), Ok(observed)) => refusal(&observed, host.platform(), mode, cause),
            _ => error.error(),
        })),
    }
}

/// Puts numbers to a driver's refusal: the limit, the present value and the fix.
pub(super) fn refusal(observed: &ObservedLink, platform: Platform, mode: XdpMode, cause: &OsError) -> Finding {
    let Link { name, driver, mtu, .. } = &observed.link;
    let is_about_limits = matches!(cause.errno, Errno::EINVAL | Errno::ERANGE | Errno::ENOSPC);
    let limits = XdpLimits::of(driver, platform, mode).filter(|_| is_about_limits);
    let mut obstacles = limits.map(|limits| (driver::of(driver).xdp_obstacles)(observed, limits)).unwrap_or_default();
    obstacles
        .retain(|found| cause.errno == Errno::ENOSPC || !matches!(found, Obstacle::PeerQueues { peer_tx: None, .. }));

    let each = |text: fn(&Obstacle) -> String, joint| obstacles.iter().map(text).collect::<Vec<_>>().join(joint);
    let finding = if obstacles.is_empty() {
        let fix = match cause.errno {
            Errno::EOPNOTSUPP => {
                "use an interface whose driver supports XDP, or leave `xdp` out of this interface's rule"
            }
            Errno::EBUSY | Errno::EEXIST => "another program attached at the same moment; run prejoin again",
            _ if is_about_limits => {
                "look in `dmesg` for the driver's limits, and give `mtu` and `queues` values within them"
            }
            _ => cause.fix().unwrap_or("look in `dmesg` for the driver's reason"),
        };
        Finding::error(format!("{name} cannot run {mode} XDP at MTU {mtu}: {}", cause.errno.desc()), fix)
    } else {
        Finding::error(
            format!("{name} cannot run {mode} XDP: {}", each(Obstacle::to_string, "; ")),
            each(Obstacle::fix, ", and "),
        )
    };
    Finding { kernel: cause.text.clone(), ..finding }
}

impl Proofs {
    /// A proof that cannot be read only costs another probe.
    pub fn load(store: &Store) -> Self {
        store.load().ok().flatten().unwrap_or_default()
    }

    /// Takes the place of the last one for that link and mode.
    pub fn add(&mut self, conditions: Conditions) {
        self.proofs.retain(|old| (old.conditions.link, old.conditions.mode) != (conditions.link, conditions.mode));
        self.proofs.push(Proof { at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(), conditions });
    }
}
