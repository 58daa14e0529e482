//! Settings that kubelet refuses together. Often one of the two is a default: kubelet's own, or nodeadm's.

use super::settings::{Setting, Settings};
use super::{syntax, values};
use crate::lint::findings::Findings;
use crate::lint::rules::{KUBELET_CLASH, KUBELET_VALUE};
use prejoin_core::finding::list;
use prejoin_core::text::redact::quoted;

type Check = fn(&Settings<'_>, &mut Findings) -> Option<()>;

/// Each stops, with `None`, where a setting that it needs is not given or cannot be read.
const CHECKS: [Check; 11] = [
    reserved_cpus,
    static_cpu_policy,
    static_memory_policy,
    image_thresholds,
    image_ages,
    image_pulls,
    soft_evictions,
    shutdown,
    enforcement,
    quota_period,
    serving_certificate,
];

pub const EMPTY_CGROUPS: &str =
    "set `systemReservedCgroup: \"\"` and `kubeReservedCgroup: \"\"` in `spec.kubelet.config`";

pub fn check(settings: &Settings<'_>, findings: &mut Findings) {
    for check in CHECKS {
        check(settings, findings);
    }
}

fn report(setting: &Setting<'_>, problem: &str, fix: &str, findings: &mut Findings) {
    findings.add(
        &KUBELET_CLASH,
        setting.value.site,
        format!("{} {problem}", setting.label),
        fix,
    );
}

/// nodeadm sets both.
fn has_cgroup(settings: &Settings<'_>, key: &str) -> Option<bool> {
    settings.read(key, true, |text| Some(!text.is_empty()))
}

fn is_word(setting: &Setting<'_>, word: &str) -> bool {
    setting.value.text.as_deref() == Some(word)
}

fn gate(settings: &Settings<'_>, name: &str, default: bool) -> Option<bool> {
    settings
        .entry("featureGates", name)
        .map_or(Some(default), |value| {
            syntax::boolean(value.text.as_deref()?)
        })
}

fn reserved_cpus(settings: &Settings<'_>, findings: &mut Findings) -> Option<()> {
    let cpus = settings
        .get("reservedSystemCPUs")
        .filter(|cpus| !is_word(cpus, ""))?;
    let cgroups = ["systemReservedCgroup", "kubeReservedCgroup"];
    let set: Vec<_> = cgroups
        .into_iter()
        .filter(|key| has_cgroup(settings, key) == Some(true))
        .collect();
    if set.is_empty() {
        return None;
    }
    let flags: Vec<_> = set
        .iter()
        .filter_map(|key| settings.get(key))
        .filter(|cgroup| cgroup.is_flag)
        .collect();
    let mut fix = if flags.is_empty() {
        EMPTY_CGROUPS.to_owned()
    } else {
        format!(
            "remove {}, and {EMPTY_CGROUPS}",
            list(flags.iter().map(|flag| &flag.label))
        )
    };
    // kubelet cannot enforce a reservation that has no cgroup.
    if let Some(enforced) = settings.get("enforceNodeAllocatable") {
        let levels: Vec<_> = enforced
            .items
            .iter()
            .filter(|level| level.contains("-reserved"))
            .map(|level| quoted(level))
            .collect();
        if !levels.is_empty() {
            fix = format!(
                "{fix}; also take {} out of {}",
                list(levels),
                enforced.label
            );
        }
    }
    let whose = if set.iter().all(|key| settings.get(key).is_none()) {
        ", which nodeadm sets"
    } else {
        ""
    };
    report(
        cpus,
        &format!("cannot be used with `{}`{whose}", set.join("` or `")),
        &fix,
        findings,
    );
    Some(())
}

fn static_cpu_policy(settings: &Settings<'_>, findings: &mut Findings) -> Option<()> {
    let policy = settings
        .get("cpuManagerPolicy")
        .filter(|policy| is_word(policy, "static"))?;

    // nodeadm reserves some, until a flag replaces its whole map.
    let has_nodeadms = settings
        .get("kubeReserved")
        .is_none_or(|reserved| !reserved.is_flag);
    let names_cpus = settings.read("reservedSystemCPUs", false, |text| Some(!text.is_empty()))?;
    let fix = "add some to what is reserved for kubelet, as in `--kube-reserved=cpu=100m`";
    if !names_cpus
        && !reserves_cpu(settings, "kubeReserved", has_nodeadms)?
        && !reserves_cpu(settings, "systemReserved", false)?
    {
        report(policy, "is `static`, and no CPU is reserved", fix, findings);
    }
    Some(())
}

fn reserves_cpu(settings: &Settings<'_>, key: &str, default: bool) -> Option<bool> {
    let Some(cpu) = settings.entry(key, "cpu") else {
        return Some(default);
    };
    Some(syntax::quantity(cpu.text.as_deref()?)? > 0.0)
}

fn static_memory_policy(settings: &Settings<'_>, findings: &mut Findings) -> Option<()> {
    let policy = settings
        .get("memoryManagerPolicy")
        .filter(|policy| is_word(policy, "Static"))?;
    let fix = "set `reservedMemory` to the sum of the memory in `kubeReserved`, `systemReserved` and `evictionHard`";
    if settings
        .get("reservedMemory")
        .is_none_or(|reserved| reserved.items.is_empty())
    {
        report(
            policy,
            "is `Static`, and `reservedMemory` is not set",
            fix,
            findings,
        );
    }
    Some(())
}

fn image_thresholds(settings: &Settings<'_>, findings: &mut Findings) -> Option<()> {
    const LOW: &str = "imageGCLowThresholdPercent";
    const HIGH: &str = "imageGCHighThresholdPercent";
    let low = settings.read(LOW, 80, percent)?;
    let high = settings.read(HIGH, 85, percent)?;
    let (setting, problem, fix) = match (settings.get(LOW), settings.get(HIGH)) {
        _ if low < high => return None,
        (None, given) => (
            given?,
            format!("is {high}, which is not above the low threshold's default of {low}"),
            format!("also set `{LOW}`, to less than {high}"),
        ),
        (Some(given), None) => (
            given,
            format!("is {low}, which is not below the high threshold's default of {high}"),
            format!("also set `{HIGH}`, to more than {low}"),
        ),
        (Some(given), Some(other)) => (
            given,
            format!("is {low}, which is not below {}", other.label),
            format!("make it less than {high}"),
        ),
    };
    report(setting, &problem, &fix, findings);
    Some(())
}

fn percent(text: &str) -> Option<u8> {
    text.parse().ok().filter(|number| *number <= 100)
}

fn image_ages(settings: &Settings<'_>, findings: &mut Findings) -> Option<()> {
    const DEFAULT_LEAST: f64 = 120.0;
    let most = settings.read("imageMaximumGCAge", 0.0, syntax::seconds)?;
    let least = settings.read("imageMinimumGCAge", DEFAULT_LEAST, syntax::seconds)?;
    // In the config, zero stands for the default.
    let is_default = least == 0.0
        && settings
            .get("imageMinimumGCAge")
            .is_some_and(|least| !least.is_flag);
    let least = if is_default {
        DEFAULT_LEAST
    } else {
        least.max(0.0)
    };
    if most != 0.0 && most <= least {
        report(
            settings.get("imageMaximumGCAge")?,
            "is not above `imageMinimumGCAge`",
            &format!("make it more than `{least}s`"),
            findings,
        );
    }
    Some(())
}

fn image_pulls(settings: &Settings<'_>, findings: &mut Findings) -> Option<()> {
    let is_serial = settings.read("serializeImagePulls", false, syntax::boolean)?;
    let at_once: i32 = settings.read("maxParallelImagePulls", 1, |text| text.parse().ok())?;
    let setting = settings.get("serializeImagePulls")?;
    if is_serial && at_once > 1 {
        report(
            setting,
            "is true, and `maxParallelImagePulls` is above 1",
            "remove one of the two",
            findings,
        );
    }
    Some(())
}

fn soft_evictions(settings: &Settings<'_>, findings: &mut Findings) -> Option<()> {
    let soft = settings.get("evictionSoft")?;
    // A flag hides the config's grace periods.
    let periods = settings
        .get("evictionSoftGracePeriod")
        .map_or("`evictionSoftGracePeriod`", |given| &given.label);
    for (signal, value) in &soft.entries {
        let is_off = matches!(value.text.as_deref(), Some("0%" | "100%"));
        if !is_off && settings.entry("evictionSoftGracePeriod", signal).is_none() {
            let message = format!("{} in {} has no grace period", quoted(signal), soft.label);
            findings.add(
                &KUBELET_CLASH,
                value.site,
                message,
                format!("give it one in {periods}, such as `1m`"),
            );
        }
    }
    Some(())
}

/// From Kubernetes 1.34 on, nodeadm sets the two periods to 150 and 30 seconds. Before that, both are zero.
fn shutdown(settings: &Settings<'_>, findings: &mut Findings) -> Option<()> {
    const ALL: &str = "shutdownGracePeriod";
    const CRITICAL: &str = "shutdownGracePeriodCriticalPods";
    let by_priority = settings
        .get("shutdownGracePeriodByPodPriority")
        .filter(|list| !list.items.is_empty());
    let [clashes_before, clashes_since] = [(0.0, 0.0), (150.0, 30.0)].map(|(all, critical)| {
        let all = settings.read(ALL, all, syntax::seconds)?;
        let critical = settings.read(CRITICAL, critical, syntax::seconds)?;
        Some(critical > all || by_priority.is_some() && all > 0.0)
    });
    let clashes_before = clashes_before?;
    let clashes_since = clashes_since?;
    for setting in [ALL, CRITICAL]
        .into_iter()
        .filter_map(|key| settings.get(key))
    {
        let seconds = syntax::seconds(setting.value.text.as_deref()?)?;
        if seconds != 0.0 && seconds < 1.0 {
            values::report(setting, "give it `0s`, or a second or more", findings);
        }
    }
    let (setting, message, fix) = match by_priority {
        _ if !clashes_before && !clashes_since => return None,
        Some(list) => (
            list,
            format!("{} cannot be used with `{ALL}`", list.label),
            format!("set `{ALL}: 0s` and `{CRITICAL}: 0s`"),
        ),
        None => (
            settings.get(CRITICAL).or(settings.get(ALL))?,
            format!("`{CRITICAL}` is longer than `{ALL}`, of which it is a part"),
            format!("set both, and make `{CRITICAL}` the shorter"),
        ),
    };
    let added = findings.add(&KUBELET_CLASH, setting.value.site, message, fix);
    if !clashes_before {
        let effect =
            "from Kubernetes 1.34 on, nodeadm's defaults are 150s and 30s, and kubelet then exits";
        added.into_warning(effect);
    } else if !clashes_since {
        added.into_warning("before Kubernetes 1.34 both default to zero, and kubelet then exits");
    }
    Some(())
}

fn enforcement(settings: &Settings<'_>, findings: &mut Findings) -> Option<()> {
    const LEVELS: [&str; 6] = [
        "pods",
        "system-reserved",
        "kube-reserved",
        "system-reserved-compressible",
        "kube-reserved-compressible",
        "none",
    ];
    let given = settings.get("enforceNodeAllocatable");
    let levels = given.map_or(vec!["pods"], |given| {
        given.items.iter().map(String::as_str).collect()
    });
    if settings.read("cgroupsPerQOS", true, syntax::boolean) == Some(false)
        && levels.iter().any(|l| *l != "none")
    {
        let problem = "is false, and `enforceNodeAllocatable` needs those cgroups";
        report(
            settings.get("cgroupsPerQOS")?,
            problem,
            "remove it, or set `enforceNodeAllocatable: [none]`",
            findings,
        );
    }
    let given = given?;
    if let Some(unknown) = levels.iter().find(|level| !LEVELS.contains(level)) {
        let message = format!("kubelet knows no {} in {}", quoted(unknown), given.label);
        findings.add(
            &KUBELET_VALUE,
            given.value.site,
            message,
            values::one_of(unknown, &LEVELS),
        );
    }

    if let Some(twice) = LEVELS.into_iter().find(|level| count(&levels, level) > 1) {
        report(
            given,
            &format!("has `{twice}` twice"),
            "keep one of the two",
            findings,
        );
    } else if count(&levels, "none") == 1 && levels.len() > 1 {
        report(
            given,
            "has `none` beside other entries",
            "remove `none`",
            findings,
        );
    }
    for (level, key) in [
        ("system-reserved", "systemReservedCgroup"),
        ("kube-reserved", "kubeReservedCgroup"),
    ] {
        if count(&levels, level) > 0 && has_cgroup(settings, key) == Some(false) {
            report(
                given,
                &format!("has `{level}`, and `{key}` is empty"),
                &format!("remove `{level}`"),
                findings,
            );
        }
    }
    Some(())
}

fn count(levels: &[&str], start: &str) -> usize {
    levels
        .iter()
        .filter(|level| level.starts_with(start))
        .count()
}

fn quota_period(settings: &Settings<'_>, findings: &mut Findings) -> Option<()> {
    const GATE: &str = "CustomCPUCFSQuotaPeriod";
    let period = settings.get("cpuCFSQuotaPeriod")?;
    let seconds = syntax::seconds(period.value.text.as_deref()?)?;
    if !(0.001..=1.0).contains(&seconds) {
        values::report(period, "give it a time from `1ms` to `1s`", findings);
    } else if (seconds - 0.1).abs() > 1e-10 && !gate(settings, GATE, false)? {
        let fix = format!("set `{GATE}: true` in `spec.kubelet.config.featureGates`");
        report(
            period,
            "is not 100ms, and that needs a feature gate",
            &fix,
            findings,
        );
    }
    Some(())
}

fn serving_certificate(settings: &Settings<'_>, findings: &mut Findings) -> Option<()> {
    const GATE: &str = "RotateKubeletServerCertificate";
    if !gate(settings, GATE, true)? && settings.read("serverTLSBootstrap", true, syntax::boolean)? {
        let message =
            format!("`{GATE}` is off, and `serverTLSBootstrap`, which nodeadm turns on, needs it");
        findings.add(
            &KUBELET_CLASH,
            settings.entry("featureGates", GATE)?.site,
            message,
            "remove that feature gate",
        );
    }
    Some(())
}
