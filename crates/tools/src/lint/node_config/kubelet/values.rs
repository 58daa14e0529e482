//! What kubelet refuses in one setting by itself.

use super::flags::Flag;
use super::settings::{Form, Setting, Settings, TABLE, Value};
use super::syntax::{self, DURATION_FIX};
use crate::lint::findings::Findings;
use crate::lint::node_config::NODEADM_GATES;
use crate::lint::node_config::schema::MAP_BY_INSTANCE_ID;
use crate::lint::rules::{KUBELET_FEATURE_GATE, KUBELET_FLAG, KUBELET_VALUE};
use prejoin_core::finding::{list, nearest};
use prejoin_core::text::redact::quoted;

const QUANTITY_FIX: &str = "give it a quantity such as `500Mi`, `1Gi` or `100m`";
const RESOURCES: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pid"];
const SIGNALS: [&str; 9] = [
    "memory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "containerfs.available",
    "containerfs.inodesFree",
    "pid.available",
    "allocatableMemory.available",
];

pub fn check(settings: &Settings<'_>, findings: &mut Findings) {
    for (key, setting, form) in TABLE
        .iter()
        .filter_map(|(key, _, form)| Some((*key, settings.get(key)?, *form)))
    {
        if let Some(fix) = setting
            .value
            .text
            .as_deref()
            .and_then(|text| refusal(form, text))
        {
            report(setting, &fix, findings);
        }
        for (name, value) in &setting.entries {
            if key == "featureGates" {
                check_gate(name, value, findings);
            } else {
                check_entry(key, setting, name, value, findings);
            }
        }
    }
}

pub fn report(setting: &Setting<'_>, fix: &str, findings: &mut Findings) {
    findings.add(
        &KUBELET_VALUE,
        setting.value.site,
        format!("kubelet refuses the value of {}", setting.label),
        fix,
    );
}

/// It has no key in the config, and nodeadm gives it too.
pub fn check_cloud_provider(flags: &[Flag<'_>], findings: &mut Findings) {
    let last = flags.iter().rfind(|flag| flag.name == "--cloud-provider");
    if let Some(flag) = last.filter(|flag| !["", "external"].contains(&flag.value.as_str())) {
        let fix = "remove it; nodeadm gives kubelet `--cloud-provider=external`";
        findings.add(
            &KUBELET_FLAG,
            flag.site(),
            "kubelet has no built-in cloud provider",
            fix,
        );
    }
}

fn refusal(form: Form, text: &str) -> Option<String> {
    let fix = match form {
        Form::Whole(least, most)
            if !text
                .parse()
                .is_ok_and(|number| (least..=most).contains(&number)) =>
        {
            return Some(match (least, most) {
                (i32::MIN, _) => "give it a whole number".to_owned(),
                (_, i32::MAX) => format!("give it a whole number from {least} up"),
                _ => format!("give it a whole number from {least} to {most}"),
            });
        }
        Form::OneOf(words) if words.split(' ').all(|word| word != text) => {
            return Some(one_of(text, &words.split(' ').collect::<Vec<_>>()));
        }
        Form::Duration if syntax::seconds(text).is_none() => DURATION_FIX,
        Form::Quantity if syntax::quantity(text).is_none() => QUANTITY_FIX,
        Form::Cpus if !text.is_empty() && !syntax::is_cpu_list(text) => {
            "list CPUs as in `0-1,8`, without spaces"
        }
        _ => return None,
    };
    Some(fix.to_owned())
}

pub fn one_of(given: &str, words: &[&str]) -> String {
    nearest(given, words.iter().copied()).map_or_else(
        || format!("write one of these: {}", list(words)),
        |meant| format!("write `{meant}`"),
    )
}

fn check_gate(name: &str, value: &Value<'_>, findings: &mut Findings) {
    if let Some(gate) = NODEADM_GATES
        .iter()
        .find(|gate| gate.eq_ignore_ascii_case(name))
    {
        let message =
            format!("`{gate}` is a feature gate of nodeadm's, and kubelet does not know it");
        let needs = if *gate == "InstanceIdNodeName" {
            format!(", and {MAP_BY_INSTANCE_ID}")
        } else {
            String::new()
        };
        let fix = format!("move `{gate}` to `spec.featureGates`{needs}");
        findings.add(&KUBELET_FEATURE_GATE, value.site, message, fix);
    }
}

fn check_entry(
    key: &str,
    setting: &Setting<'_>,
    name: &str,
    value: &Value<'_>,
    findings: &mut Findings,
) {
    let names = if key.ends_with("Reserved") {
        &RESOURCES[..]
    } else {
        &SIGNALS
    };
    if !names.contains(&name) {
        if !findings.is_full(&KUBELET_VALUE) {
            let message = format!("kubelet knows no {} in {}", quoted(name), setting.label);
            findings.add(&KUBELET_VALUE, value.site, message, one_of(name, names));
        }
        return;
    }
    let Some(text) = value.text.as_deref() else {
        return;
    };
    let share = syntax::percentage(text);
    let amount = syntax::quantity(text);
    let (is_valid, fix) = match key {
        "evictionHard" | "evictionSoft" => (
            share.is_some_and(|share| (0.0..=100.0).contains(&share))
                || amount.is_some_and(|amount| amount > 0.0),
            "give it a percentage, or a quantity above zero such as `500Mi`; `0%` turns it off",
        ),
        "evictionMinimumReclaim" => (
            share.is_some_and(|share| share > 0.0) || amount.is_some_and(|amount| amount >= 0.0),
            "give it a percentage above zero, or a quantity such as `500Mi`",
        ),
        "evictionSoftGracePeriod" => (
            syntax::seconds(text).is_some_and(|seconds| seconds >= 0.0),
            DURATION_FIX,
        ),
        _ => (amount.is_some_and(|amount| amount >= 0.0), QUANTITY_FIX),
    };
    if !is_valid {
        let message = format!("kubelet refuses the value of `{name}` in {}", setting.label);
        findings.add(&KUBELET_VALUE, value.site, message, fix);
    }
}
