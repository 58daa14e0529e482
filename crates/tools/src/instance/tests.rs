use proptest::prelude::*;

use super::{Instance, InstancePlan, RulePlan};
use prejoin_core::config::Config;
use prejoin_core::driver::{EnaRelease, InstanceType};
use prejoin_core::finding::{Severity, any_error};

fn plan_rules(instance_type: &str, ena: &str, rules: &str) -> InstancePlan {
    let config = Config::parse(&format!("interfaces: [{rules}]")).unwrap();
    Instance {
        instance_type: instance_type.parse().unwrap(),
        ena: ena.parse().unwrap(),
    }
    .plan(&config)
}

fn plan(instance_type: &str, ena: &str, settings: &str) -> InstancePlan {
    plan_rules(
        instance_type,
        ena,
        &format!("{{match: {{driver: ena}}, {settings}}}"),
    )
}

fn changes(plan: &InstancePlan) -> Vec<String> {
    plan.changes
        .iter()
        .map(|change| format!("{} {} {}", change.link, change.setting, change.to))
        .collect()
}

#[track_caller]
fn assert_says(plan: &InstancePlan, severity: Severity, words: &str) {
    let is_it = plan
        .findings
        .iter()
        .any(|found| found.severity == severity && found.message.contains(words));
    assert!(is_it, "{:#?}", plan.findings);
}

#[test]
fn the_values_follow_the_type_and_the_release() {
    for (instance_type, ena, xdp, wanted) in [
        (
            "m5n.xlarge",
            "in-tree",
            "native",
            &["ens5 mtu 3498", "ens5 queues.combined 2"][..],
        ),
        (
            "c5.metal",
            "2.13.3g",
            "frags",
            &["ens5 mtu 3498", "ens5 queues.combined 4"],
        ),
        ("c5.metal", "2.14", "frags", &["ens5 queues.combined 4"]),
        ("m7g.medium", "2.17.0", "native", &["ens5 mtu 3498"]),
        (
            "c5.metal",
            "2.17.2",
            "frags, prove: [zero-copy]",
            &["ens5 mtu 3498"],
        ),
    ] {
        let plan = plan(instance_type, ena, &format!("xdp: {xdp}"));
        assert!(
            changes(&plan) == wanted && !any_error(&plan.findings),
            "{plan:#?}"
        );
    }
}

#[test]
fn what_a_type_cannot_do_is_an_error() {
    for (instance_type, settings, words) in [
        ("m7g.medium", "xdp: native", "it has one queue"),
        ("m7g.medium", "xps: {cpus: 0}", "has no xps"),
        ("m5n.xlarge", "queues: {combined: 64}", "takes 1 to 4"),
        ("m5n.xlarge", "queues: {rx: 2}", "has no queues.rx"),
        ("m5n.xlarge", "irq: {cpus: 200-207}", "this machine has 0-3"),
        ("m5n.xlarge", "rss: {queues: 1-4}", "has only 0-3"),
        (
            "m5n.xlarge",
            "xdp: native, rss: {queues: 1-3}",
            "has only 0-1",
        ),
        ("m5n.xlarge", "rss: {key: 6d5a}", "takes 40"),
        (
            "m5n.xlarge",
            "rss: {fields: {udp4: sd}}",
            "has no rss.fields.udp4",
        ),
        (
            "m5n.xlarge",
            "xdp: frags, prove: [zero-copy], mtu: 9001",
            "cannot run zero-copy XDP with mtu 9001",
        ),
        ("m5n.xlarge", "rings: {rx: 3000}", "powers of two"),
        (
            "m5n.xlarge",
            "coalesce: {rx-frames: 1}",
            "has no coalesce.rx-frames",
        ),
    ] {
        assert_says(
            &plan(instance_type, "in-tree", settings),
            Severity::Error,
            words,
        );
        assert_says(
            &plan(
                instance_type,
                "in-tree",
                &format!("{settings}, required: false"),
            ),
            Severity::Warning,
            words,
        );
    }
}

#[test]
fn a_newer_release_is_named_only_where_it_changes_the_plan() {
    let newer = |plan: InstancePlan| -> Vec<_> {
        let messages = plan.findings.into_iter().map(|finding| finding.message);
        messages
            .filter_map(|message| Some(message.strip_prefix("with AWS's ENA driver ")?.to_owned()))
            .collect()
    };
    assert_eq!(
        newer(plan("m5n.xlarge", "in-tree", "xdp: frags")),
        [
            "2.14.0 or later, ens5 takes its rule with MTU 9001 and 2 queues",
            "2.17.2 or later, ens5 takes its rule with MTU 9001 and 4 queues"
        ]
    );
    assert_eq!(
        newer(plan("m7g.medium", "in-tree", "xdp: native")),
        ["2.17.2 or later, ens5 takes its rule with MTU 3498 and 1 queue"]
    );
    assert!(newer(plan("m5n.xlarge", "2.17", "xdp: native")).is_empty());
    assert!(newer(plan("m5n.xlarge", "in-tree", "mtu: 1500")).is_empty());
}

#[test]
fn what_cannot_be_known_is_said_and_not_guessed() {
    let plan = plan(
        "m5n.xlarge",
        "in-tree",
        "rings: {rx: max, tx: 512}, offloads: {gro: false}, irq: {cpus: local}",
    );
    for words in [
        "cannot be known offline",
        "the ring maxima",
        "`offloads`",
        "`local`",
    ] {
        assert_says(&plan, Severity::Note, words);
    }
    let wanted: Vec<_> = plan.links[0]
        .wanted
        .iter()
        .map(|target| target.setting.to_string())
        .collect();
    assert_eq!(wanted, ["rings.tx", "irq.0", "irq.1", "irq.2", "irq.3"]);
    assert!(plan.changes.is_empty() && !any_error(&plan.findings));
}

#[test]
fn a_program_implies_xdp_and_its_object_is_not_looked_for() {
    let program = "program: {object: /nowhere/lb.o}";
    let native = plan("m5n.xlarge", "2.14", &format!("{program}, prove: [tx]"));
    assert_eq!(
        changes(&native),
        ["ens5 mtu 3498", "ens5 queues.combined 2"]
    );
    for words in ["`program` is on the node", "takes frags", "`prove`"] {
        assert_says(&native, Severity::Note, words);
    }
    let jumbo = |ena, more| {
        any_error(&plan("m5n.xlarge", ena, &format!("{program}, mtu: 9001{more}")).findings)
    };
    assert_eq!(
        [
            jumbo("2.14", ""),
            jumbo("2.14", ", xdp: native"),
            jumbo("in-tree", "")
        ],
        [false, true, true]
    );
    assert_says(
        &plan("m7g.medium", "in-tree", program),
        Severity::Error,
        "it has one queue",
    );
    assert_says(
        &plan("m5n.xlarge", "2.13.0", "prove: [tx]"),
        Severity::Error,
        "can crash the kernel",
    );
}

#[test]
fn rss_napi_and_all_cpus_are_planned_and_sysctls_are_left_open() {
    let settings = "rss: {queues: 1-3}, napi: {deferHardIrqs: 2, threaded: true}, \
                    sysctl: {ipv4.rp_filter: 0}, rps: {cpus: all}";
    let plan = plan("m5n.xlarge", "in-tree", settings);
    let wanted: Vec<_> = plan.links[0]
        .wanted
        .iter()
        .map(|each| format!("{} {}", each.setting, each.value))
        .collect();
    for value in [
        "rss.queues 1-3",
        "napi.deferHardIrqs 2",
        "napi.threaded true",
        "rps.3 0-3",
    ] {
        assert!(wanted.contains(&value.to_owned()), "{wanted:?}");
    }
    assert_says(&plan, Severity::Note, "`sysctl`");
    assert!(!any_error(&plan.findings));
}

#[test]
fn a_rule_is_planned_only_on_the_types_that_it_is_for() {
    let typed = "{match: {instanceType: ['c5.*', m5n.large]}, mtu: 3001}";
    let rules = format!("{typed}, {{match: {{driver: ena}}, mtu: 3002}}");
    for (instance_type, wanted) in [("c5.metal", 3001), ("m5n.large", 3001), ("c5n.large", 3002)] {
        assert_eq!(
            changes(&plan_rules(instance_type, "in-tree", &rules)),
            [format!("ens5 mtu {wanted}")]
        );
    }
    assert!(
        plan_rules("c5n.large", "in-tree", &rules)
            .findings
            .iter()
            .all(|found| found.message.contains("CNI"))
    );
    assert_says(
        &plan_rules("c5n.large", "in-tree", typed),
        Severity::Note,
        "no rule is for this instance type",
    );
}

#[test]
fn more_queues_are_offered_where_a_launch_can_ask_for_them() {
    assert_says(
        &plan("m6i.8xlarge", "in-tree", "queues: {combined: 16}"),
        Severity::Note,
        "up to 32 queues",
    );
}

#[test]
fn every_rule_that_can_govern_an_interface_is_planned() {
    let rules = [
        "mac: '02:00:00:00:00:01'",
        "name: 'enp7*'",
        "name: ens7",
        "role: primary",
        "role: secondary",
        "name: lo",
    ];
    let rules: Vec<_> = rules
        .iter()
        .zip(3001..)
        .map(|(by, mtu)| format!("{{match: {{{by}}}, mtu: {mtu}}}"))
        .collect();
    let plan = plan_rules("m5n.xlarge", "in-tree", &rules.join(", "));
    assert_eq!(
        changes(&plan),
        [
            "ens5 mtu 3004",
            "ens6 mtu 3005",
            "ens7 mtu 3003",
            "ens5 mtu 3001",
            "enp70 mtu 3002"
        ]
    );
    assert_says(&plan, Severity::Note, "{name: lo} governs no ENA interface");
}

#[test]
fn a_required_rule_that_matches_nothing_is_a_warning() {
    let plan = |rules| plan_rules("m5.large", "in-tree", rules);
    assert_says(
        &plan("{match: {driver: enaa}, mtu: 3000}"),
        Severity::Warning,
        "matches no interface",
    );
    for rules in [
        "{match: {driver: enaa}, mtu: 3000, required: false}",
        "{match: {driver: enaa, role: secondary}, mtu: 3000}",
        "{match: {driver: enaa, instanceType: 'c5.*'}, mtu: 3000}",
        "{match: {driver: ena}, mtu: 3000}, {match: {role: primary}, mtu: 3000}",
    ] {
        assert!(
            plan(rules)
                .findings
                .iter()
                .all(|found| found.severity == Severity::Note),
            "{rules}"
        );
    }
}

#[test]
fn only_a_release_of_the_driver_is_taken_for_one() {
    for text in ["", "2", "6.12.22", "2.x", "2.14.1.1", "latest"] {
        assert!(text.parse::<EnaRelease>().is_err(), "{text}");
    }
}

proptest! {
    #![proptest_config(prejoin_core::testing::seeded())]

    /// `lint` relies on it where it knows no instance type.
    #[test]
    fn what_fits_any_type_fits_the_most_lenient(
        instance_type in prop::sample::select(InstanceType::all().collect::<Vec<_>>()),
        settings in "xdp: (native|frags), mtu: (1500|3502|9001|max), queues: \\{combined: ([1-9]|max|half)\\}, \
                     xps: \\{cpus: [1-9]\\}",
        by in "driver: ena|instanceType: '[cm]?\\*'",
        ena in "in-tree|2\\.1[2-7]",
    ) {
        let config = Config::parse(&format!("interfaces: [{{match: {{{by}}}, {settings}}}]")).unwrap();
        let fit = |plans: Vec<RulePlan<'_>>| !plans.is_empty() && plans.iter().all(|each| !each.plan.is_refused());
        let instance = Instance { instance_type, ena: ena.parse().unwrap() };
        prop_assert!(!fit(instance.plan_rules(&config)) || fit(Instance::plan_leniently(&config, None)));
    }
}
