//! Prometheus's text format, as a file for `node_exporter`'s textfile collector.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::time::SystemTime;

use super::watch::Watch;
use crate::file::{FileError, replace_file};
use crate::node::Node;
use crate::node::gate::{GateReport, GateResult};
use crate::node::hooks::HookResult;

/// A name without its `prejoin_`, and its help. As Prometheus has it, a name that ends in `_total` is a counter.
type Family = (&'static str, &'static str);

const CONFIG_ACTIVE: Family = ("config_active", "Whether there is an active config to follow.");
const LAST_CHECK: Family = ("last_check_timestamp_seconds", "When the daemon last looked at the links.");
const IN_SYNC: Family = ("link_in_sync", "Whether the link has every value that the active config wants.");
const REPAIRS: Family = ("repairs_total", "Times that the daemon has put a setting back.");
const CONTESTED: Family = ("setting_contested", "Whether the setting differs, and the daemon has backed off from it.");
const GATE_SUCCESS: Family = ("gate_success", "Whether the gate passed in this boot.");
const GATE_DURATION: Family = ("gate_duration_seconds", "How long the gate took, hooks included.");
const HOOK_SUCCESS: Family = ("hook_success", "Whether the hook has succeeded.");
const ALLOWANCE: Family =
    ("ena_allowance_exceeded_total", "Packets that EC2 queued or dropped for passing an allowance.");
const CONNTRACK: Family = ("ena_conntrack_available_connections", "Connections that EC2 can still track.");
const RESETS: Family = ("ena_resets_total", "Device resets. Only AWS's release of the driver counts them.");
const FAULTS: Family = ("ena_faults_total", "Faults that make the driver reset the device, and resets that failed.");

#[derive(Debug, Default)]
pub struct Metrics(BTreeMap<Family, String>);

pub fn write(file: &Path, node: &Node, watch: &Watch<'_>) -> Result<(), FileError> {
    let mut metrics = Metrics::default();
    metrics.add(CONFIG_ACTIVE, &[], u8::from(watch.active.is_some()));
    metrics.add(LAST_CHECK, &[], watch.last_check.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs());
    for watched in watch.links.values() {
        let link = ("link", watched.link.name.as_str());
        watched.in_sync.into_iter().for_each(|in_sync| metrics.add(IN_SYNC, &[link], u8::from(in_sync)));
        for (setting, history) in &watched.ledger.settings {
            let labels = [link, ("setting", setting)];
            metrics.add(REPAIRS, &labels, history.repairs);
            metrics.add(CONTESTED, &labels, u8::from(watched.contested.contains(setting)));
        }
        metrics.add_ena(link.1, &node.machine.kernel.ena_statistics(&watched.link));
    }
    if let Ok(Some(gate)) = node.store.load::<GateReport>() {
        metrics.add(GATE_SUCCESS, &[], u8::from(gate.result == GateResult::Passed));
        metrics.add(GATE_DURATION, &[], gate.seconds);
        for hook in &gate.hooks {
            let has_succeeded = matches!(hook.result, HookResult::Succeeded | HookResult::AlreadyDone);
            metrics.add(HOOK_SUCCESS, &[("hook", &hook.name.to_string())], u8::from(has_succeeded));
        }
    }
    replace_file(file, metrics.text().as_bytes(), 0o644).map(drop)
}

impl Metrics {
    pub fn add_ena(&mut self, link: &str, statistics: &BTreeMap<String, u64>) {
        let link = ("link", link);
        for (name, value) in statistics {
            match (name.as_str(), name.strip_suffix("_allowance_exceeded")) {
                (_, Some(allowance)) => self.add(ALLOWANCE, &[link, ("allowance", allowance)], value),
                ("conntrack_allowance_available", _) => self.add(CONNTRACK, &[link], value),
                ("total_resets", _) => self.add(RESETS, &[link], value),
                (fault @ ("reset_fail" | "tx_timeout" | "wd_expired"), _) => {
                    self.add(FAULTS, &[link, ("fault", fault)], value)
                }
                _ => {}
            }
        }
    }

    fn add(&mut self, family: Family, labels: &[(&str, &str)], value: impl std::fmt::Display) {
        let escape = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels: Vec<_> = labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escape(text))).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        let _ = writeln!(self.0.entry(family).or_default(), "prejoin_{}{labels} {value}", family.0);
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        for ((name, help), samples) in &self.0 {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            let _ = write!(text, "# HELP prejoin_{name} {help}\n# TYPE prejoin_{name} {kind}\n{samples}");
        }
        text
    }
}
