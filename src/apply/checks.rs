//! Runs the checks of the data path on an attached probe, and words what did not work.

use std::collections::BTreeMap;

use prejoin_core::driver;
use prejoin_core::finding::{Finding, Severity, add_new};
use prejoin_core::model::{Check, CheckResult, Link, Observation, XdpReport};

use crate::bpf::Attached;

/// `pass` comes first, unless there is no check at all.
pub fn each_check(
    checks: &[Check],
    observe: impl Fn(Check) -> Observation,
) -> BTreeMap<Check, Observation> {
    if checks.is_empty() {
        return BTreeMap::new();
    }
    [Check::Pass]
        .iter()
        .chain(checks)
        .map(|check| (*check, observe(*check)))
        .collect()
}

pub fn run_checks(
    probe: &dyn Attached,
    link: &Link,
    checks: &[Check],
) -> BTreeMap<Check, Observation> {
    each_check(checks, |check| {
        driver::known_to_crash(&link.driver, check)
            .map_or_else(|| probe.check(check), Observation::Dangerous)
    })
}

/// `weigh` says how much each result matters, if at all. Checks that were not tried for one reason share a finding.
pub fn check_findings(
    link: &Link,
    report: &XdpReport,
    weigh: impl Fn(Check, CheckResult) -> Option<Severity>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (&check, seen) in &report.observations {
        let Some(severity) = weigh(check, seen.result()) else {
            continue;
        };
        let name = &link.name;
        let reason = seen.reason(check);
        let message = match seen.result() {
            CheckResult::Works => continue,
            _ if *seen == Observation::NothingToRestOn => continue,
            CheckResult::NotTried => format!("XDP's data path on {name} was not checked: {reason}"),
            CheckResult::Failed => format!("the {check} check failed on {name}: {reason}"),
            CheckResult::Unsupported => format!("{check} is not supported on {name}: {reason}"),
        };
        add_new(
            &mut findings,
            [Finding::new(severity, message, fix(link, check, seen))],
        );
    }
    findings
}

fn fix(link: &Link, check: Check, seen: &Observation) -> &'static str {
    match (seen, check) {
        (Observation::Dangerous(_), _) => driver::FIX_FOR_A_CRASH,
        (Observation::Unsupported(_), Check::ZeroCopy) => {
            "use AF_XDP in copy mode, or a driver with zero-copy: for ENA, AWS's own release 2.13.1 or later"
        }
        (Observation::Unsupported(_), _) => "use a kernel that is built with CONFIG_XDP_SOCKETS",
        (Observation::Error(_), Check::ZeroCopy) => {
            "zero-copy takes no jumbo frames, so apply a rule with `prove: [zero-copy]` and no `mtu`; \
             and stop whatever else has an AF_XDP socket on the interface"
        }
        (Observation::Error(_), _) => {
            "run prejoin as root, and stop whatever else has an AF_XDP socket on the interface"
        }
        (Observation::Occupied(_), _) => {
            "check before that program is attached; if it is a rule's `program`, add `prove` to that rule"
        }
        (Observation::Noisy(_), _) => {
            "stop what floods the interface with ARP or neighbour discovery, and run it again"
        }
        (Observation::EffectMissing, Check::Tx | Check::Redirect) => {
            driver::of(&link.driver).fix_for_lost_frames
        }
        (Observation::EffectMissing, _) => {
            "look for errors in `ethtool -S` and `dmesg`, and try a newer release of the driver"
        }
        _ => "run it again once the interface is up, and its gateway or a neighbour answers",
    }
}

#[test]
fn a_release_that_is_known_to_crash_is_not_made_to_transmit() {
    struct Working;

    impl Attached for Working {
        fn traffic(&self) -> prejoin_core::model::Traffic {
            prejoin_core::model::Traffic::default()
        }

        fn check(&self, _: Check) -> Observation {
            Observation::EffectSeen
        }
    }
    let spared = |version| {
        let seen = run_checks(
            &Working,
            &prejoin_core::testing::ena(5, version, 4).link,
            &Check::OPTIONAL,
        );
        let is_named =
            |seen: &Observation| *seen == Observation::Dangerous(format!("ena {version}"));
        seen.into_iter()
            .filter(|(_, seen)| is_named(seen))
            .map(|(check, _)| check)
            .collect::<Vec<_>>()
    };
    assert_eq!(spared("2.13.0g"), [Check::Tx, Check::Redirect]);
    assert_eq!(
        [spared("2.13.1g"), spared("2.12.3g"), spared("2.13.0")],
        [[], [], []]
    );
}
