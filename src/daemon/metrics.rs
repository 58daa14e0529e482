//! Prometheus's text format, as a file for `node_exporter`'s textfile collector.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::SystemTime;

use prejoin_core::driver::ena::Counter;
use prejoin_core::model::{GateResult, NodeReport};

use crate::state::{RepairHistory, Repairable};

/// A name without its `prejoin_`, and its help. As Prometheus has it, a name that ends in `_total` is a counter.
type Family = (&'static str, &'static str);

const READY: Family = (
    "ready",
    "Whether the node is ready, as `prejoin status` has it.",
);
const INFO: Family = (
    "info",
    "The release of prejoin, and a short hash of the program that it has attached.",
);
const CONFIG_ACTIVE: Family = (
    "config_active",
    "Whether there is an active config to follow.",
);
const LAST_CHECK: Family = (
    "last_check_timestamp_seconds",
    "When the daemon last looked at the interfaces.",
);
const IN_SYNC: Family = (
    "link_in_sync",
    "Whether the interface has every value that the config wants, and XDP was not refused.",
);
const REPAIRS: Family = (
    "repairs_total",
    "Times that the daemon has put a setting back.",
);
const CONTESTED: Family = (
    "setting_contested",
    "Whether the setting differs, and the daemon has backed off from it.",
);
const GATE_SUCCESS: Family = ("gate_success", "Whether the gate passed in this boot.");
const GATE_DURATION: Family = (
    "gate_duration_seconds",
    "How long the gate took, hooks included.",
);
const LINK_HOOK_SUCCESS: Family = (
    "link_hook_success",
    "Whether the eachLink hook succeeded the last time.",
);
const HOOK_SUCCESS: Family = ("hook_success", "Whether the hook has succeeded.");
const ALLOWANCE: Family = (
    "ena_allowance_exceeded_total",
    "Packets that EC2 queued or dropped for passing an allowance.",
);
const CONNTRACK: Family = (
    "ena_conntrack_available_connections",
    "Connections that EC2 can still track.",
);
const RESETS: Family = (
    "ena_resets_total",
    "Device resets. Only AWS's release of the driver counts them.",
);
const FAULTS: Family = (
    "ena_faults_total",
    "Faults that make the driver reset the device, and resets that failed.",
);

#[derive(Debug, Default)]
struct Metrics(BTreeMap<Family, String>);

pub fn text(
    report: &NodeReport,
    history: &RepairHistory,
    has_config: bool,
    last_check: SystemTime,
) -> String {
    let mut metrics = Metrics::default();
    metrics.add(READY, &[], u8::from(report.readiness.ready));
    let program = report.program_hash.as_deref().unwrap_or("none");
    metrics.add(
        INFO,
        &[("version", env!("CARGO_PKG_VERSION")), ("program", program)],
        1,
    );
    metrics.add(CONFIG_ACTIVE, &[], u8::from(has_config));
    metrics.add(
        LAST_CHECK,
        &[],
        last_check
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default()
            .as_secs(),
    );
    for status in &report.links {
        let link = ("link", status.name.as_str());
        if status.managed {
            metrics.add(IN_SYNC, &[link], u8::from(status.in_sync));
        }
        for (subject, attempts) in history
            .of_link(status.id)
            .into_iter()
            .flat_map(|link| &link.settings)
        {
            let labels = [link, ("setting", &subject.to_string())];
            let is_contested = status
                .settings
                .iter()
                .any(|found| found.contested && Repairable::from(&found.setting) == *subject);
            metrics.add(REPAIRS, &labels, attempts.repairs);
            metrics.add(CONTESTED, &labels, u8::from(is_contested));
        }
        for (hook, has_succeeded) in &status.hooks {
            metrics.add(
                LINK_HOOK_SUCCESS,
                &[link, ("hook", &hook.to_string())],
                u8::from(*has_succeeded),
            );
        }
        for (name, value) in &status.counters {
            metrics.add_counter(&status.name, name, *value);
        }
    }
    if let Some(gate) = &report.gate {
        metrics.add(
            GATE_SUCCESS,
            &[],
            u8::from(gate.result == GateResult::Passed),
        );
        metrics.add(GATE_DURATION, &[], gate.seconds);
        for hook in gate.hooks.iter().filter(|hook| hook.link.is_none()) {
            metrics.add(
                HOOK_SUCCESS,
                &[("hook", &hook.name.to_string())],
                u8::from(hook.has_succeeded()),
            );
        }
    }
    metrics.text()
}

impl Metrics {
    fn add_counter(&mut self, link: &str, name: &str, value: u64) {
        let link = ("link", link);
        match Counter::named(name) {
            Some(Counter::AllowanceExceeded(allowance)) => {
                self.add(ALLOWANCE, &[link, ("allowance", allowance)], value)
            }
            Some(Counter::ConnectionsAvailable) => self.add(CONNTRACK, &[link], value),
            Some(Counter::Resets) => self.add(RESETS, &[link], value),
            Some(Counter::Fault) => self.add(FAULTS, &[link, ("fault", name)], value),
            Some(Counter::Other) | None => {}
        }
    }

    fn add(&mut self, family: Family, labels: &[(&str, &str)], value: impl std::fmt::Display) {
        let labels: Vec<_> = labels
            .iter()
            .map(|(name, text)| format!("{name}=\"{}\"", escape(text)))
            .collect();
        let labels = if labels.is_empty() {
            String::new()
        } else {
            format!("{{{}}}", labels.join(","))
        };
        let _ = writeln!(
            self.0.entry(family).or_default(),
            "prejoin_{}{labels} {value}",
            family.0
        );
    }

    fn text(&self) -> String {
        let mut text = String::new();
        for ((name, help), samples) in &self.0 {
            let kind = if name.ends_with("_total") {
                "counter"
            } else {
                "gauge"
            };
            let _ = write!(
                text,
                "# HELP prejoin_{name} {help}\n# TYPE prejoin_{name} {kind}\n{samples}"
            );
        }
        text
    }
}

fn escape(text: &str) -> String {
    text.replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n")
}

#[test]
fn a_links_name_stays_text_in_a_metric() {
    let mut metrics = Metrics::default();
    for name in ["bw_in_allowance_exceeded", "suspend"] {
        metrics.add_counter("a\"}\\", name, 7);
    }
    let lines: Vec<_> = metrics.text().lines().skip(1).map(str::to_owned).collect();
    let sample = r#"prejoin_ena_allowance_exceeded_total{link="a\"}\\",allowance="bw_in"} 7"#;
    assert_eq!(
        lines,
        [
            "# TYPE prejoin_ena_allowance_exceeded_total counter",
            sample
        ]
    );
}

#[test]
fn enas_counters_give_the_metrics_of_the_manual() {
    let mut metrics = Metrics::default();
    for counter in [
        "pps_allowance_exceeded",
        "conntrack_allowance_available",
        "total_resets",
        "wd_expired",
    ] {
        metrics.add_counter("ens5", counter, 1);
    }
    let text = metrics.text();
    let samples = text.lines().filter(|line| !line.starts_with('#'));
    let written: std::collections::BTreeSet<_> = samples
        .filter_map(|sample| sample.split('{').next())
        .collect();
    let in_backticks = include_str!("../../docs/daemon.md").split('`');
    assert_eq!(
        written,
        in_backticks
            .filter(|word| word.starts_with("prejoin_ena_"))
            .collect()
    );
}
