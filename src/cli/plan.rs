use std::collections::BTreeSet;

use prejoin_core::finding::{Finding, Severity, list};
use prejoin_core::model::{CpuList, Key, Kind, Value};
use prejoin_tools::instance::{Instance, InstancePlan, ModelledLink};
use serde::Serialize;

use super::arguments::{ConfigArg, InstanceArgs};
use super::node;
use super::output::{BOLD, CYAN, Cell, DIM, Exit, Failure, Format, GREEN, PLAIN, Page, RED, Report, YELLOW, cell};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  prejoin plan -c user-data.txt\n  prejoin plan --json | jq .changes\n  \
                        prejoin plan -c config.yaml --instance-type m5n.xlarge,c6in.8xlarge")]
#[command(mut_arg("instance_types", |types| types.requires("config").required(cfg!(not(target_os = "linux")))))]
#[command(mut_arg("release", |release| release.requires("instance_types")))]
pub struct Command {
    #[command(flatten)]
    config: ConfigArg,
    #[command(flatten)]
    instances: InstanceArgs,
    #[command(flatten)]
    format: Format,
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
        #[cfg(target_os = "linux")]
        if self.instances.instance_types.is_empty() {
            return node::plan_this_node(&self.config, self.format);
        }
        self.format.show(self.plan_offline())
    }

    fn plan_offline(&self) -> Result<OfflinePlan, Failure> {
        let (types, loaded) = (self.instances.types()?, self.config.load()?);
        let ena = self.instances.ena.unwrap_or_default();
        let plan = |instance_type| Instance { instance_type, ena }.plan(&loaded.config);
        let instances: Vec<_> = types.into_iter().map(plan).collect();
        let findings = loaded.warnings.into_iter().chain(gathered(&instances)).collect();
        Ok(OfflinePlan { source: loaded.source, instances, findings })
    }
}

fn gathered(instances: &[InstancePlan]) -> Vec<Finding> {
    let mut gathered: Vec<(&Finding, Vec<&str>)> = Vec::new();
    for InstancePlan { instance_type, findings, .. } in instances {
        for finding in findings {
            match gathered.iter_mut().find(|(earlier, _)| *earlier == finding) {
                Some((_, types)) => types.push(instance_type),
                None => gathered.push((finding, vec![instance_type])),
            }
        }
    }
    gathered.sort_by_key(|(finding, _)| finding.severity);
    let named = |(finding, types): (&Finding, Vec<_>)| Finding {
        message: format!("{}: {}", list(types), finding.message),
        ..finding.clone()
    };
    gathered.into_iter().map(named).collect()
}

impl Report for OfflinePlan {
    fn describe(&self, page: &mut Page) {
        page.line(DIM, format_args!("Config: {}", self.source)).gap();
        let mut rows = vec![
            self.row(cell(PLAIN, ""), |plan| cell(BOLD, plan.instance_type)),
            self.row(cell(DIM, "vCPUs"), |plan| cell(DIM, plan.vcpus)),
            self.row(cell(DIM, "queues"), |plan| cell(DIM, plan.queues)),
            self.row(cell(DIM, "ENA driver"), |plan| cell(DIM, &plan.ena)),
        ];
        let mut links: Vec<&ModelledLink> = Vec::new();
        for link in self.instances.iter().flat_map(|plan| &plan.links) {
            links.extend((!links.iter().any(|earlier| earlier.rule == link.rule)).then_some(link));
        }
        for link in links {
            rows.push(vec![cell(BOLD, format_args!("{}, by the rule for {}", link.name, link.rule))]);
            rows.extend(self.rows_under(link));
        }
        rows.push(self.row(
            cell(BOLD, "result"),
            |plan| match plan.findings.iter().map(|finding| finding.severity).min() {
                Some(Severity::Error) => cell(RED.bold(), "refused"),
                Some(Severity::Warning) => cell(YELLOW, "fits in part"),
                _ => cell(GREEN, "fits"),
            },
        ));
        page.table(rows);
    }

    fn findings(&self) -> &[Finding] {
        &self.findings
    }
}

impl OfflinePlan {
    fn row(&self, label: Cell, value: impl Fn(&InstancePlan) -> Cell) -> Vec<Cell> {
        std::iter::once(label).chain(self.instances.iter().map(value)).collect()
    }

    /// One row for each setting that the rule of `first` has on any of the types.
    fn rows_under(&self, first: &ModelledLink) -> Vec<Vec<Cell>> {
        let is_its = |link: &&ModelledLink| link.rule == first.rule;
        let wanted = self.instances.iter().flat_map(|plan| &plan.links).filter(is_its).flat_map(|link| &link.wanted);
        let keys = wanted.map(|target| &target.setting);
        // The first queue's key stands for all, of which there may be 128.
        let keys: BTreeSet<_> = keys.filter(|key| key.queue().is_none_or(|(_, queue)| queue == 0)).collect();
        let value = |plan: &InstancePlan, key: &Key| {
            let link = plan.links.iter().find(is_its)?;
            if key.queue().is_some() {
                return cpus_of_all_queues(link, key.kind()).map(|cpus| cell(GREEN, format_args!("CPU {cpus}")));
            }
            let target = link.wanted.iter().find(|target| target.setting == *key)?;
            Some(match plan.changes.iter().find(|change| change.link == link.name && change.setting == *key) {
                Some(change) => cell(GREEN, format_args!("{} -> {}", change.from, change.to)),
                None => cell(PLAIN, &target.value),
            })
        };
        let setting = |key: &Key| {
            let name = key.to_string();
            let label = cell(PLAIN, format_args!("  {}", name.strip_suffix(".0").unwrap_or(&name)));
            self.row(label, |plan| value(plan, key).unwrap_or_else(|| cell(DIM, "-")))
        };
        let xdp = first.xdp.map(|mode| {
            self.row(cell(PLAIN, "  xdp"), |plan| match plan.links.iter().find(is_its) {
                Some(link) if link.probe => cell(CYAN, mode),
                Some(_) => cell(RED, "not possible"),
                None => cell(DIM, "-"),
            })
        });
        keys.into_iter().map(setting).chain(xdp).collect()
    }
}

fn cpus_of_all_queues(link: &ModelledLink, kind: Kind) -> Option<CpuList> {
    let targets = link.wanted.iter().filter(|target| target.setting.kind() == kind);
    let lists = targets.filter_map(|target| if let Value::Cpus(cpus) = &target.value { Some(cpus) } else { None });
    Some(lists.flat_map(CpuList::iter).collect::<CpuList>()).filter(|cpus| !cpus.is_empty())
}
