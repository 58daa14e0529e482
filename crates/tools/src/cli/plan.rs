use std::collections::BTreeSet;

use crate::instance::{Instance, InstancePlan, ModelledLink};
use prejoin_core::finding::{Finding, Severity, list};
use prejoin_core::model::{CpuList, Key, Kind};
use serde::Serialize;

use super::arguments::{ConfigArg, InstanceArgs};
use super::output::{Exit, Failure, Format, Report};
use super::page::{BOLD, CYAN, Cell, DIM, GREEN, PLAIN, Page, RED, YELLOW, cell};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  prejoin plan -c user-data.txt\n  prejoin plan --json | jq .changes\n  \
                        prejoin plan -c config.yaml --instance-type m5n.xlarge,c6in.8xlarge"
)]
#[command(mut_arg("instance_types", |types| types.requires("config").required(cfg!(not(target_os = "linux")))))]
#[command(mut_arg("release", |release| release.requires("instance_types")))]
pub struct Command {
    #[command(flatten)]
    pub config: ConfigArg,
    #[command(flatten)]
    pub instances: InstanceArgs,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Debug, Serialize)]
struct OfflinePlan {
    source: String,
    instances: Vec<InstancePlan>,
    /// Those of the config, and then those of the instances, each once and with the types that it is about.
    findings: Vec<Finding>,
}

impl Command {
    pub fn run(&self) -> Exit {
        self.format.show(self.plan_offline())
    }

    fn plan_offline(&self) -> Result<OfflinePlan, Failure> {
        let types = self.instances.types()?;
        let loaded = self.config.load()?;
        let ena = self.instances.ena.unwrap_or_default();
        let instances: Vec<_> = types
            .into_iter()
            .map(|instance_type| Instance { instance_type, ena }.plan(&loaded.config))
            .collect();
        let findings = loaded
            .warnings
            .into_iter()
            .chain(gathered(&instances))
            .collect();
        Ok(OfflinePlan {
            source: loaded.source,
            instances,
            findings,
        })
    }
}

fn gathered(instances: &[InstancePlan]) -> Vec<Finding> {
    let mut gathered: Vec<(&Finding, Vec<&str>)> = Vec::new();
    for InstancePlan {
        instance_type,
        findings,
        ..
    } in instances
    {
        for finding in findings {
            match gathered.iter_mut().find(|(earlier, _)| *earlier == finding) {
                Some((_, types)) => types.push(instance_type),
                None => gathered.push((finding, vec![instance_type])),
            }
        }
    }
    gathered.sort_by_key(|(finding, _)| finding.severity);
    let named = gathered.into_iter().map(|(finding, types)| Finding {
        message: format!("{}: {}", list(types), finding.message),
        ..finding.clone()
    });
    named.collect()
}

impl Report for OfflinePlan {
    fn describe(&self, page: &mut Page) {
        page.line(DIM, format_args!("Config: {}", self.source))
            .gap();
        let mut rows = vec![
            self.row(cell(PLAIN, ""), |plan| cell(BOLD, plan.instance_type)),
            self.row(cell(DIM, "vCPUs"), |plan| cell(DIM, plan.vcpus)),
            self.row(cell(DIM, "queues"), |plan| cell(DIM, plan.queues)),
            self.row(cell(DIM, "ENA driver"), |plan| cell(DIM, &plan.ena)),
        ];
        let mut rules = BTreeSet::new();
        for link in self.instances.iter().flat_map(|plan| &plan.links) {
            if rules.insert(&link.rule) {
                rows.push(vec![cell(
                    BOLD,
                    format_args!("{}, by the rule for {}", link.name, link.rule),
                )]);
                rows.extend(self.rows_under(link));
            }
        }
        rows.push(self.row(cell(BOLD, "result"), |plan| {
            match plan.findings.iter().map(|finding| finding.severity).min() {
                Some(Severity::Error) => cell(RED.bold(), "refused"),
                Some(Severity::Warning) => cell(YELLOW, "fits in part"),
                _ => cell(GREEN, "fits"),
            }
        }));
        page.table(rows);
    }

    fn findings(&self) -> &[Finding] {
        &self.findings
    }
}

impl OfflinePlan {
    fn row(&self, label: Cell, value: impl Fn(&InstancePlan) -> Cell) -> Vec<Cell> {
        std::iter::once(label)
            .chain(self.instances.iter().map(value))
            .collect()
    }

    /// One row for each setting that the rule of `first` has on any of the types.
    fn rows_under(&self, first: &ModelledLink) -> Vec<Vec<Cell>> {
        let links = self
            .instances
            .iter()
            .filter_map(|plan| link_under(plan, &first.rule));
        let keys = links
            .flat_map(|link| &link.wanted)
            .map(|target| &target.setting);
        // The first queue's key stands for all, of which there may be 128.
        let keys: BTreeSet<_> = keys
            .filter(|key| key.queue().is_none_or(|(_, queue)| queue == 0))
            .collect();
        let mut rows = Vec::new();
        for key in keys {
            let name = match key {
                Key::Irq(_, None) | Key::Rps(_) | Key::Xps(_) => key.kind().to_string(),
                _ => key.to_string(),
            };
            let label = cell(PLAIN, format_args!("  {name}"));
            rows.push(self.row(label, |plan| {
                value_of(plan, &first.rule, key).unwrap_or_else(|| cell(DIM, "-"))
            }));
        }
        if let Some(mode) = first.xdp {
            rows.push(self.row(cell(PLAIN, "  xdp"), |plan| {
                match link_under(plan, &first.rule) {
                    Some(link) if link.probe => cell(CYAN, mode),
                    Some(_) => cell(RED, "not possible"),
                    None => cell(DIM, "-"),
                }
            }));
        }
        rows
    }
}

fn link_under<'a>(plan: &'a InstancePlan, rule: &str) -> Option<&'a ModelledLink> {
    plan.links.iter().find(|link| link.rule == rule)
}

fn value_of(plan: &InstancePlan, rule: &str, key: &Key) -> Option<Cell> {
    let link = link_under(plan, rule)?;
    if key.queue().is_some() {
        return cpus_of_all_queues(link, key.kind())
            .map(|cpus| cell(GREEN, format_args!("CPU {cpus}")));
    }
    let target = link.wanted.iter().find(|target| target.setting == *key)?;
    Some(
        match plan
            .changes
            .iter()
            .find(|change| change.link == link.name && change.setting == *key)
        {
            Some(change) => cell(GREEN, format_args!("{} -> {}", change.from, change.to)),
            None => cell(PLAIN, &target.value),
        },
    )
}

fn cpus_of_all_queues(link: &ModelledLink, kind: Kind) -> Option<CpuList> {
    let targets = link
        .wanted
        .iter()
        .filter(|target| target.setting.kind() == kind);
    let lists = targets.filter_map(|target| target.value.cpus());
    Some(lists.flat_map(CpuList::iter).collect::<CpuList>()).filter(|cpus| !cpus.is_empty())
}
