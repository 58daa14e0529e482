//! What a plan can say of XDP on a link, and which of its limits apply.

use std::fmt;

use crate::config::Rule;
use crate::driver::XdpLimits;
use crate::finding::Finding;
use crate::model::{AttachMode, Check, Link, Program, XdpMode, XdpUse};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum XdpPlan {
    Probe,
    /// The probe has attached under the conditions that the plan leads to.
    Proved,
    /// The rule's own program attaches, which is proof enough.
    ByProgram,
    /// Someone's program runs in driver mode, which is proof enough.
    InUse(Program),
    /// A finding says why.
    Impossible,
}

impl fmt::Display for XdpPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Probe => f.write_str("to be proved by a probe"),
            Self::Proved => f.write_str("proved earlier"),
            Self::ByProgram => f.write_str("proved by the program's attach"),
            Self::InUse(program) => write!(f, "in use by {program}"),
            Self::Impossible => f.write_str("not possible"),
        }
    }
}

/// A rule that names its MTU keeps it, and so fails on a driver without frags.
pub(super) fn usage(rule: &Rule, mode: XdpMode, has_refused_frags: bool) -> XdpUse {
    let names_its_mtu = rule.mtu.as_ref().is_some_and(|mtu| mtu.bytes().is_some());
    match mode {
        XdpMode::Frags if rule.checks().contains(&Check::ZeroCopy) => XdpUse::ZeroCopy,
        XdpMode::Frags if has_refused_frags && !names_its_mtu => XdpUse::SingleBuffer,
        _ => mode.into(),
    }
}

/// Says why a rule with frags gets a lower MTU after all.
pub(super) fn fallback(link: &Link, limits: XdpLimits) -> Option<Finding> {
    if limits.usage != XdpUse::SingleBuffer {
        return None;
    }
    let ceiling = limits.mtu?.ceiling;
    let message = format!(
        "the driver of {} refuses frags, so its MTU is at most {ceiling}",
        link.name
    );
    let fix = "to keep the larger MTU, use a kernel on which the driver has frags: for ENA, one before Linux 6.18";
    Some(Finding::warning(message, fix))
}

/// Why no program can attach in driver mode, where another is in the way.
pub fn occupied(Link { name, program, .. }: &Link) -> Option<Finding> {
    let program = program
        .as_ref()
        .filter(|program| program.mode == AttachMode::Generic)?;
    Some(Finding::error(
        format!(
            "{name} runs XDP {program} in generic mode, and the kernel allows none in driver mode beside it"
        ),
        "have its owner detach it, or attach it in driver mode; prejoin never displaces a program",
    ))
}
