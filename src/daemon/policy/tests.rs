use std::collections::BTreeSet;
use std::time::Duration;

use prejoin_core::config::Config;
use prejoin_core::finding::Finding;
use prejoin_core::model::{
    AdminState, Applied, AwsNode, Change, CniMtus, Key, Link, LinkEvent, NetworkFile, ObservedLink,
    Pod, PodNetwork, Value,
};
use prejoin_core::plan::{Active, Observed, Plan, plan_for};
use prejoin_core::testing::{IN_TREE, SMALLEST, ena, file_for, observed, restart, set};

use super::*;
use crate::state::RepairHistory;

const TUNED: (u32, u32) = (3498, 2);
const BOOTED: (u32, u32) = (9001, 4);

/// The policy, and a stand-in for the daemon's pass that has links as plain data.
#[derive(Default)]
struct Bench {
    policy: Policy,
    links: Vec<ObservedLink>,
    files: Vec<NetworkFile>,
    is_serving: bool,
    network: PodNetwork,
    refused: Vec<Key>,
    last: Done,
}

/// What one pass did.
#[derive(Default)]
struct Done {
    applied: Vec<Plan>,
    reloaded: Vec<NetworkFile>,
    forgotten: BTreeSet<u32>,
    reported: Vec<Finding>,
}

fn at(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

impl Bench {
    fn new(config: &str, is_serving: bool) -> Self {
        let mut bench = Self {
            policy: Policy::new(RepairHistory::default()),
            links: vec![ena(5, IN_TREE, 4)],
            is_serving,
            ..Self::default()
        };
        bench.policy.follow(Some(Active::new(
            "",
            &Config::parse(config).unwrap(),
            None,
            [].into(),
        )));
        bench
    }

    fn serving(repair: &str) -> Self {
        Self::new(&format!("repair: {repair}\n{SMALLEST}"), true)
    }

    /// Gives the link's MTU and queues after it.
    fn pass(&mut self, seconds: u64) -> (u32, u32) {
        let now = at(seconds);
        if self.policy.needs_listing() {
            self.policy
                .take_listing(vec![self.links[0].link.clone()], |_| None, now);
        }
        let work = self.policy.take_work();
        self.last = Done {
            forgotten: work.deleted,
            ..Done::default()
        };
        if !work.reloaded.is_empty() {
            self.files[0].is_reload_owed = false;
        }
        for index in work.dirty {
            self.repair(index, now);
        }
        self.last.reloaded = self
            .files
            .iter()
            .filter(|file| file.is_reload_owed)
            .cloned()
            .collect();
        self.last.reported.extend(self.policy.choose_reloads(
            &mut self.last.reloaded,
            self.is_serving,
            now,
        ));
        (
            self.links[0].link.mtu,
            self.links[0].number(&Key::COMBINED_QUEUES).unwrap(),
        )
    }

    fn repair(&mut self, index: u32, now: Duration) {
        let config = &self.policy.active().unwrap().config.0;
        let observed = Observed {
            network_files: self.files.clone(),
            ..observed(config, self.links.clone())
        };
        let mut plan = plan_for(index, config, &observed);
        let mut found = Inspected {
            link: self.links[0].link.clone(),
            network_file: self.files.first().cloned(),
            is_serving: self.is_serving,
            network: PodNetwork::default(),
        };
        if found.concerns_pods(&plan) {
            found.network = PodNetwork {
                open_to_pods: vec![found.link.clone()],
                ..self.network.clone()
            };
        }
        let decision = self.policy.decide(found, &mut plan, now);
        self.last.reported.extend(decision.findings);
        if decision.applies {
            let applied = self.apply(&plan);
            self.last
                .reported
                .extend(self.policy.record(index, &applied, now));
            self.last.applied.push(plan);
        }
    }

    fn apply(&mut self, plan: &Plan) -> Applied {
        let mut applied = Applied {
            drop_ins: plan.drop_ins.clone(),
            ..Applied::default()
        };
        for change @ Change { setting, to, .. } in plan.changes() {
            if self.refused.contains(setting) {
                applied.failures.push((
                    setting.clone(),
                    Finding::error(format!("cannot set {setting}"), ""),
                ));
            } else {
                set(&mut self.links[0], &setting.to_string(), to.clone());
                applied.changes.push(change.clone());
            }
        }
        applied.findings = applied
            .failures
            .iter()
            .rev()
            .map(|(_, finding)| finding.clone())
            .collect();
        for drop_in in &plan.drop_ins {
            self.files[0].pinned_mtu = drop_in.to;
            self.files[0].is_reload_owed = true;
        }
        applied
    }

    fn after(&mut self, seconds: u64, event: LinkEvent) -> (u32, u32) {
        self.policy.notice(event, at(seconds));
        self.pass(seconds)
    }

    fn look_at(&mut self, seconds: u64) -> (u32, u32) {
        self.after(seconds, LinkEvent::SettingChanged(5))
    }

    fn check_at(&mut self, seconds: u64) -> (u32, u32) {
        self.policy.check_all(at(seconds));
        self.pass(seconds)
    }

    fn end_reload_at(&mut self, seconds: u64, has_worked: bool) -> (u32, u32) {
        self.policy
            .end_reload(self.files[0].clone(), has_worked, at(seconds));
        self.pass(seconds)
    }

    fn arrive_at(&mut self, seconds: u64) {
        let link = self.links[0].link.clone().into();
        self.policy.notice(
            LinkEvent::Changed {
                link,
                has_arrived: true,
            },
            at(seconds),
        );
    }

    fn drift(&mut self) {
        set(&mut self.links[0], "mtu", Value::Number(9001));
    }

    /// It gives the interface its own MTU as it starts.
    fn start_aws_node(&mut self, mtu: u32) {
        let mtus = Some(CniMtus {
            eni_mtu: mtu,
            pod_mtu: None,
        });
        self.network.aws_node = Some(AwsNode {
            container: String::new(),
            mtus,
        });
        set(&mut self.links[0], "mtu", Value::Number(mtu));
    }

    fn reported(&self) -> Vec<&Finding> {
        self.last.reported.iter().collect()
    }

    fn applies(&self) -> bool {
        !self.last.applied.is_empty()
    }

    fn reloads(&self) -> bool {
        !self.last.reloaded.is_empty()
    }

    fn was_idle(&self) -> bool {
        !self.applies()
            && !self.reloads()
            && self.last.forgotten.is_empty()
            && self.last.reported.is_empty()
    }
}

#[test]
fn what_is_repaired_depends_on_the_mode_and_on_whether_the_node_serves() {
    for (repair, is_serving, expected) in [
        ("safe", false, TUNED),
        ("safe", true, BOOTED),
        ("all", true, TUNED),
        ("none", false, BOOTED),
    ] {
        let mut bench = Bench {
            is_serving,
            ..Bench::serving(repair)
        };
        assert_eq!(bench.look_at(100), expected, "{repair}");
        assert!(
            bench
                .last
                .applied
                .iter()
                .all(|plan| plan.probes().count() == 0)
        );
    }
}

#[test]
fn the_cni_is_named_with_its_fix_and_only_once() {
    let mut bench = Bench::serving("safe");
    bench.look_at(100);
    let said = bench.reported();
    assert!(said[0].message.contains("the CNI") && said[0].fix.contains("restart the CNI's pod"));
    assert!(said[1].fix.contains("--allow-disruption"));
    bench.look_at(101);
    assert!(bench.was_idle());
}

#[test]
fn a_link_is_new_for_30_seconds_or_until_it_has_been_up() {
    for (now, state, expected) in [
        (129, AdminState::Up, TUNED),
        (130, AdminState::Up, BOOTED),
        (999, AdminState::NeverUp, TUNED),
    ] {
        let mut bench = Bench::serving("safe");
        bench.links[0].link.state = state;
        bench.arrive_at(100);
        assert_eq!(bench.look_at(now), expected);
    }
}

#[test]
fn with_repair_off_a_new_link_is_still_tuned_once() {
    let mut bench = Bench::serving("none");
    bench.arrive_at(100);
    bench.look_at(100);
    bench.drift();
    assert_eq!(bench.look_at(101), (9001, 2));
}

#[test]
fn after_three_repairs_in_ten_minutes_it_backs_off_until_they_have_passed() {
    let mut bench = Bench::serving("all");
    let repaired = [0, 10, 20, 30, 599, 600, 605].map(|now| {
        bench.drift();
        bench.look_at(now) == TUNED
    });
    assert_eq!(repaired, [true, true, true, false, false, true, false]);
    assert!(bench.reported()[0].message.contains("is contested"));
}

#[test]
fn a_write_that_fails_is_tried_again_only_at_the_periodic_check_and_three_times_in_all() {
    let mut bench = Bench {
        refused: vec![Key::Mtu],
        ..Bench::serving("all")
    };
    assert_eq!((bench.look_at(100), bench.reported().len()), ((9001, 2), 1));
    bench.look_at(100);
    assert!(!bench.applies());
    for (now, tries) in [(130, true), (160, true), (190, false)] {
        bench.check_at(now);
        assert_eq!(
            (bench.applies(), bench.reported()),
            (tries, vec![]),
            "the failure is not blamed on another program"
        );
    }
    bench.refused.clear();
    assert_eq!(bench.check_at(700), TUNED);
}

#[test]
fn what_an_interface_refused_before_it_was_ever_up_is_tried_again_as_it_comes_up() {
    let mut bench = Bench {
        refused: vec![Key::COMBINED_QUEUES],
        ..Bench::serving("safe")
    };
    bench.links[0].link.state = AdminState::NeverUp;
    bench.arrive_at(100);
    for now in [100, 130, 160, 190] {
        assert_eq!(bench.check_at(now), (3498, 4));
    }
    bench.refused.clear();
    bench.links[0].link.state = AdminState::Up;
    assert_eq!(bench.look_at(191), TUNED);
}

#[test]
fn each_setting_keeps_its_own_failure_even_where_one_name_starts_with_another() {
    let mut bench = Bench::new(
        "interfaces: [{match: {driver: ena}, irq: {cpus: 0}}]",
        false,
    );
    let cpus = || "0-1".parse().unwrap();
    let allowed = prejoin_core::model::Allowed::Among(
        prejoin_core::model::Topology {
            present: cpus(),
            online: cpus(),
            local: None,
        }
        .into(),
    );
    bench.refused = vec![Key::Irq(1, None), Key::Irq(10, None)];
    let readings = bench.refused.iter().map(|key| {
        (
            key.clone(),
            prejoin_core::model::Reading::new(Value::Cpus(cpus()), allowed.clone()),
        )
    });
    bench.links[0]
        .readings
        .insert(prejoin_core::model::Kind::Irq, readings.collect());
    bench.look_at(100);
    let failures = bench
        .policy
        .history()
        .remove(0)
        .settings
        .into_values()
        .map(|attempts| attempts.failure.unwrap().message);
    assert_eq!(
        failures.collect::<Vec<_>>(),
        ["cannot set irq.1", "cannot set irq.10"]
    );
}

#[test]
fn what_other_peoples_restarts_reset_is_repaired_every_time_even_while_serving() {
    let mut bench = Bench::new(
        "interfaces: [{match: {driver: ena}, coalesce: {adaptive-rx: false}}]",
        true,
    );
    for now in 100..110 {
        restart(&mut bench.links[0]);
        bench.look_at(now);
        assert!(bench.applies());
    }
}

#[test]
fn a_write_that_a_restart_overtook_is_tried_again_at_once_but_not_without_end() {
    let mut bench = Bench::new(
        "interfaces: [{match: {driver: ena}, coalesce: {adaptive-rx: false}}]",
        true,
    );
    let mut tries_after_a_restart = |is_refused: bool| {
        bench.refused =
            Vec::from_iter(is_refused.then(|| prejoin_core::testing::key("coalesce.adaptive-rx")));
        restart(&mut bench.links[0]);
        bench.look_at(100);
        let has_tried = bench.applies();
        bench.look_at(100);
        has_tried
    };
    assert_eq!(
        [true, false, true, false, true, false, true, false].map(&mut tries_after_a_restart),
        [true; 8]
    );
    assert_eq!(
        [true; 4].map(tries_after_a_restart),
        [true, true, false, false]
    );
}

#[test]
fn networkd_is_not_reloaded_for_a_new_link_that_shares_its_file_with_one_that_serves() {
    let mut bench = Bench {
        files: vec![file_for(&[5, 6])],
        ..Bench::serving("safe")
    };
    bench.links.push(ena(6, IN_TREE, 4));
    bench.arrive_at(100);
    assert_eq!((bench.look_at(100), bench.reloads()), (TUNED, false));
}

#[test]
fn networkd_is_reloaded_once_for_a_new_link_that_is_up_and_never_for_an_old_one() {
    let mut bench = Bench {
        files: vec![file_for(&[5])],
        ..Bench::serving("safe")
    };
    let reloads = [
        (AdminState::Up, false),
        (AdminState::NeverUp, true),
        (AdminState::Up, true),
        (AdminState::Up, true),
    ]
    .map(|(state, is_new)| {
        bench.links[0].link.state = state;
        if is_new {
            bench.arrive_at(100);
        }
        bench.look_at(100);
        bench.reloads()
    });
    assert_eq!(reloads, [false, false, true, false]);
    assert_eq!(bench.end_reload_at(101, true), TUNED);
    assert_eq!(
        (bench.reloads(), bench.files[0].is_reload_owed),
        (false, false)
    );
}

#[test]
fn a_reload_that_another_run_left_owed_waits_for_consent_and_is_retried_at_the_periodic_check() {
    let owed = NetworkFile {
        is_reload_owed: true,
        ..file_for(&[])
    };
    let mut bench = Bench {
        files: vec![owed],
        ..Bench::new("{}", true)
    };
    bench.look_at(100);
    assert!(!bench.reloads() && bench.reported()[0].fix.contains("--allow-disruption"));
    bench.is_serving = false;
    let steps: [fn(&mut Bench) -> _; 5] = [
        |bench| bench.pass(101),
        |bench| bench.check_at(101),
        |bench| bench.end_reload_at(101, false),
        |bench| bench.pass(101),
        |bench| bench.check_at(101),
    ];
    let reloads = steps.map(|step| {
        step(&mut bench);
        bench.reloads()
    });
    assert_eq!(reloads, [true, false, false, false, true]);
}

#[test]
fn only_a_deleted_link_with_records_is_forgotten_and_a_pods_link_makes_no_work() {
    let mut bench = Bench::serving("all");
    bench.policy.recorded = [5, 7].into();
    bench.pass(100);
    bench.policy.notice(
        LinkEvent::Changed {
            link: Link::default().into(),
            has_arrived: true,
        },
        at(100),
    );
    bench.policy.notice(
        LinkEvent::Removed {
            index: 0,
            is_deleted: true,
        },
        at(100),
    );
    assert!(!bench.policy.has_work());
    bench.after(
        101,
        LinkEvent::Removed {
            index: 5,
            is_deleted: false,
        },
    );
    assert!(bench.was_idle());
    bench.after(
        102,
        LinkEvent::Removed {
            index: 7,
            is_deleted: true,
        },
    );
    assert_eq!(bench.last.forgotten, [7].into());
}

#[test]
fn under_no_mode_is_an_interface_lowered_below_the_pods_or_the_cni_even_when_it_is_new() {
    for repair in ["safe", "all", "none"] {
        for (pod, aws_node, expected) in
            [(9001, 3498, 9001), (3498, 9001, 9001), (3498, 3498, 3498)]
        {
            let mut bench = Bench {
                files: vec![file_for(&[5])],
                ..Bench::serving(repair)
            };
            bench.start_aws_node(aws_node);
            bench.network.pods.push(Pod { index: 9, mtu: pod });
            bench.drift();
            bench.arrive_at(100);
            assert_eq!(bench.look_at(100).0, expected, "{repair} {pod} {aws_node}");
            assert!(
                bench.files[0]
                    .pinned_mtu
                    .is_none_or(|pinned| pinned == expected)
            );
        }
    }
}

#[test]
fn the_drop_in_follows_the_cni_up_at_once_and_down_only_after_it() {
    let file = NetworkFile {
        pinned_mtu: Some(3498),
        ..file_for(&[5])
    };
    let mut bench = Bench {
        files: vec![file],
        ..Bench::serving("safe")
    };
    for (now, mtu) in [(100, 9001), (200, 3498)] {
        bench.start_aws_node(mtu);
        bench.policy.look_at_all();
        assert_eq!(bench.pass(now).0, mtu);
        assert_eq!(
            (bench.files[0].pinned_mtu, bench.reloads()),
            (Some(mtu), true)
        );
        bench.end_reload_at(now, true);
        assert!(!bench.applies() && !bench.reloads());
    }
}

#[test]
fn an_interface_that_is_to_have_more_than_aws_node_was_told_is_raised_again() {
    let mut bench = Bench::new("interfaces: [{match: {driver: ena}, mtu: 9001}]", true);
    bench.start_aws_node(3498);
    assert_eq!(bench.look_at(100).0, 9001);
}
