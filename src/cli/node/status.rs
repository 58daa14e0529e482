use prejoin_core::finding::{Finding, count};
use prejoin_core::model::{
    CniMode, CniStatus, LinkStatus, NodeReport, Readiness, SettingStatus, XdpStatus,
};
use prejoin_core::plan::Audience;
use prejoin_tools::cli::arguments::ConfigArg;
use prejoin_tools::cli::output::{Exit, Failure, Format, Report};
use prejoin_tools::cli::page::{BOLD, Cell, DIM, GREEN, PLAIN, Page, RED, YELLOW, cell};
use serde::Serialize;

use super::common::show;
use super::tables::{hook_row, link_heading};
use super::{gate, xdp};
use crate::apply::{HOOK_VARIABLE, Machine};

#[derive(Debug, clap::Args)]
#[command(mut_arg("config", |arg| arg.help("Compare with this source, not with the active config").long_help(None)))]
pub struct Command {
    #[command(flatten)]
    config: ConfigArg,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
#[serde(transparent)]
struct Status(NodeReport);

impl Command {
    pub fn run(&self) -> Exit {
        show(self.format, self.status().map(Status))
    }

    fn status(&self) -> Result<NodeReport, Failure> {
        let loaded = if self.config.config.is_some() {
            Some(self.config.load()?)
        } else {
            None
        };
        // A hook gets the same answer here as from its variable.
        let audience = if std::env::var_os(HOOK_VARIABLE).is_some() {
            Audience::Hook
        } else {
            Audience::Anyone
        };
        Ok(crate::status::status(
            &Machine::open()?,
            loaded.as_ref(),
            audience,
        )?)
    }
}

impl Report for Status {
    fn describe(&self, page: &mut Page) {
        let Self(report) = self;
        match report.readiness.reason {
            None if report.readiness == Readiness::ready() => {
                page.put(BOLD, "Ready:  ").line(GREEN.bold(), "yes")
            }
            None => page
                .put(BOLD, "Ready:  ")
                .put(GREEN.bold(), "yes")
                .line(PLAIN, format_args!(": {}", report.readiness.message)),
            Some(reason) => page
                .put(BOLD, "Ready:  ")
                .put(RED.bold(), format_args!("no, {reason}"))
                .line(PLAIN, format_args!(": {}", report.readiness.message)),
        };
        page.put(BOLD, "Config: ")
            .line(PLAIN, report.source.as_deref().unwrap_or("none is active"));
        page.put(BOLD, "Node:   ").line(
            PLAIN,
            if report.serving {
                "serving (kubelet has started)"
            } else {
                "kubelet has not started"
            },
        );
        page.put(BOLD, "Daemon: ").line(
            PLAIN,
            if report.daemon_running {
                "running"
            } else {
                "not running"
            },
        );
        if let Some(status) = &report.cni {
            page.put(BOLD, "CNI:    ").line(PLAIN, cni(status));
        }
        let (style, verdict) = report
            .gate
            .as_ref()
            .map_or(cell(PLAIN, "has not run in this boot"), gate::verdict);
        page.put(BOLD, "Gate:   ").line(style, verdict);
        if let Some(gate) = &report.gate {
            let errors = gate.findings.iter().filter(|finding| finding.is_error());
            page.table(errors.map(|finding| vec![cell(RED, &finding.message)]));
            page.gap()
                .section("Hooks:", gate.hooks.iter().map(hook_row));
        }
        for link in &report.links {
            describe_link(link, page.gap());
        }
        match (&report.source, report.in_sync) {
            (None, _) => page,
            (_, true) => page.gap().line(GREEN.bold(), "In sync."),
            (_, false) => page.gap().line(RED.bold(), "Not in sync."),
        };
    }

    fn findings(&self) -> &[Finding] {
        &self.0.findings
    }

    fn exit(&self) -> Exit {
        Exit::unless(self.0.has_failed)
    }
}

fn cni(status: &CniStatus) -> String {
    let mut parts = Vec::new();
    if let Some(mtu) = status.wanted {
        parts.push(format!("needs MTU {mtu}"));
        parts.push(match status.mode {
            CniMode::Tell => format!("the NRI plugin is {}", status.plugin),
            CniMode::Leave => "the config says `cni: leave`".to_owned(),
        });
    }
    let told = status.told.map_or("was told nothing".to_owned(), |mtu| {
        format!("was told {mtu}")
    });
    parts.push(match status.aws_node {
        Some(has) if has.of_pods() == has.eni_mtu => {
            format!("aws-node {told}, and has {}", has.eni_mtu)
        }
        Some(has) => format!(
            "aws-node {told}, and has {}, with {} for pods",
            has.eni_mtu,
            has.of_pods()
        ),
        None => "no aws-node is known to run".to_owned(),
    });
    parts.join("; ")
}

fn describe_link(link: &LinkStatus, page: &mut Page) {
    let down = if link.up { "" } else { ", down" };
    let unmanaged = if link.managed {
        ""
    } else {
        ", no rule matches it"
    };
    link_heading(
        page,
        &link.name,
        &link.driver,
        &format!("{down}{unmanaged}"),
    );
    let mut rows = Vec::new();
    if !link.settings.is_empty() {
        rows.push(
            ["setting", "wanted", "actual", "state"]
                .map(|word| cell(DIM, word))
                .into(),
        );
    }
    rows.extend(link.settings.iter().map(setting));
    rows.extend(xdp_row(&link.xdp));
    for (check, result) in &link.xdp.checks {
        rows.push(vec![
            cell(PLAIN, format_args!("xdp.{check}")),
            xdp::result(*result),
        ]);
    }
    for (name, has_succeeded) in &link.hooks {
        let result = if *has_succeeded {
            cell(GREEN, "succeeded")
        } else {
            cell(RED, "failed")
        };
        rows.push(vec![cell(PLAIN, format_args!("hook {name}")), result]);
    }
    page.table(rows);
    let counters = link.counters.iter();
    page.table(counters.map(|(name, value)| {
        vec![
            cell(DIM, name),
            cell(if *value > 0 { PLAIN } else { DIM }, value),
        ]
    }));
}

fn setting(setting: &SettingStatus) -> Vec<Cell> {
    let (style, state) = match (setting.in_sync, setting.contested) {
        (true, _) => (GREEN, "ok"),
        (_, true) => (RED, "contested"),
        _ => (YELLOW, "differs"),
    };
    let repairs = if setting.repairs > 0 {
        format!(", after {}", count(setting.repairs, "repair"))
    } else {
        String::new()
    };
    let lagging = setting
        .effective
        .as_ref()
        .filter(|effective| setting.in_sync && Some(*effective) != setting.wanted.cpus());
    let lag = lagging
        .map(|effective| format!(", on CPU {effective} until its next interrupt"))
        .unwrap_or_default();
    let actual = setting
        .actual
        .as_ref()
        .map_or("-".to_owned(), ToString::to_string);
    vec![
        cell(PLAIN, &setting.setting),
        cell(PLAIN, &setting.wanted),
        cell(style, actual),
        cell(style, format_args!("{state}{repairs}{lag}")),
    ]
}

fn xdp_row(xdp: &XdpStatus) -> Option<Vec<Cell>> {
    let program = xdp
        .program
        .as_ref()
        .map(|program| format!("{program} is attached in {} mode", program.mode));
    let proof = match (&xdp.last_proof, xdp.wanted) {
        (_, Some(mode)) if xdp.refused => Some(format!("{mode} wanted, and refused")),
        (Some(proof), _) if xdp.proved => {
            Some(format!("{} proved at {}", proof.conditions.mode, proof.at))
        }
        (Some(proof), _) => Some(format!("last proved at {}, with other settings", proof.at)),
        (None, Some(mode)) if !xdp.proved => Some(format!("{mode} wanted, not probed")),
        (None, _) => None,
    };
    let parts: Vec<_> = program.into_iter().chain(proof).collect();
    if parts.is_empty() {
        return None;
    }
    let style = match (xdp.proved, xdp.refused) {
        (true, _) => GREEN,
        (false, true) => RED,
        (false, false) => PLAIN,
    };
    Some(vec![cell(PLAIN, "xdp"), cell(style, parts.join("; "))])
}
