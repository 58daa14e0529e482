//! Each kind's own rules, through the planner, on an interface like a c5.metal's.

use std::sync::Arc;

use super::Plan;
use crate::finding::{Severity, any_error};
use crate::model::*;
use crate::testing::{IN_TREE, ena, key, plan_of};

/// 96 CPUs on two nodes, of which 3 and 70 are offline.
fn card(local: Option<&str>, is_balanced: bool) -> ObservedLink {
    let cpus = |list: &str| list.parse().unwrap();
    let topology = Arc::new(Topology {
        present: cpus("0-95"),
        online: cpus("0-2,4-69,71-95"),
        local: local.map(cpus),
    });
    let per_queue = |kind: &str| -> Readings {
        let reading = |number: u32| {
            let interrupt = Some(Interrupt {
                number: 40 + number,
                effective: None,
                balanced: (40..43).filter(|_| is_balanced).collect(),
            });
            (
                key(&format!("{kind}.{number}")),
                Reading {
                    interrupt,
                    ..Reading::new(
                        Value::Cpus(cpus("none")),
                        Allowed::Among(Arc::clone(&topology)),
                    )
                },
            )
        };
        (0..8).map(reading).collect()
    };
    let feature = |(name, is_on, allowed)| {
        (
            key(&format!("offloads.{name}")),
            Reading::new(Value::Switch(is_on), allowed),
        )
    };
    let features = [
        ("rx-gro", true, Allowed::Any),
        ("rx-lro", false, Allowed::Fixed),
        ("tx-checksum-ipv4", true, Allowed::Any),
        ("tx-checksum-ipv6", true, Allowed::Any),
        ("tx-checksum-sctp", false, Allowed::Fixed),
    ];
    let mut card = ena(5, IN_TREE, 8);
    card.readings.extend([
        (Kind::Offloads, features.map(feature).into()),
        (
            Kind::Rss,
            [
                (
                    Key::RssQueues,
                    Reading::new(RssTable::default_value(), Allowed::Between(0..=7)),
                ),
                (
                    Key::RssKey,
                    Reading::new(Value::Bytes(vec![1; 40]), Allowed::Any),
                ),
            ]
            .into(),
        ),
        (Kind::Irq, per_queue("irq")),
        (Kind::Rps, per_queue("rps")),
        (Kind::Xps, per_queue("xps")),
    ]);
    card
}

fn plan_for(card: ObservedLink, settings: &str) -> Plan {
    plan_of(
        [card],
        &format!("interfaces: [{{match: {{driver: ena}}, {settings}}}]"),
    )
}

fn changes(settings: &str) -> Vec<String> {
    let plan = plan_for(card(Some("24-25,70-71"), false), settings);
    assert!(!any_error(&plan.findings), "{:?}", plan.findings);
    plan.changes()
        .map(|change| format!("{} {}", change.setting, change.to))
        .collect()
}

#[test]
fn what_a_card_cannot_do_is_refused_by_name_with_what_it_can() {
    for (settings, message, fix) in [
        ("rings: {rx: 1000}", "only powers of two", "use 512 or 1024"),
        ("rings: {rx: 100}", "only powers of two", "use 256 or 512"),
        ("rings: {tx: 2048}", "takes 256 to 1024", "give a value"),
        (
            "coalesce: {rx-frames: 8}",
            "has no coalesce.rx-frames",
            "adaptive-rx, tx-usecs",
        ),
        (
            "offloads: {lro: true}",
            "offloads.lro is fixed at false",
            "can change rx-gro, tx-checksum-ipv4, tx-checksum-ipv6",
        ),
        (
            "offloads: {tx-checksum-ip4: true}",
            "has no offloads.tx-checksum-ip4",
            "did you mean `tx-checksum-ipv4`?",
        ),
        (
            "offloads: {gr0: true}",
            "has no offloads.gr0",
            "did you mean `gro`?",
        ),
        (
            "offloads: {gro: true, rx-gro: false}",
            "different values",
            "keep one",
        ),
        (
            "xdp: native, rss: {queues: 3-5}",
            "names queue 4-5, and ens5 has only 0-3",
            "raise `queues`",
        ),
        (
            "rss: {key: 'be:ef'}",
            "rss.key has 2 bytes, and ens5 takes 40",
            "80 hexadecimal digits",
        ),
        (
            "rss: {fields: {udp4: sd}}",
            "has no rss.fields.udp4",
            "queues, key",
        ),
        (
            "irq: {cpus: 90-99}",
            "names CPU 96-99, and this machine has 0-95",
            "local",
        ),
        ("rps: {cpus: '3,70'}", "only CPUs that are offline", "local"),
    ] {
        let refusal = plan_for(card(None, false), settings).findings.remove(0);
        assert!(
            refusal.is_error() && refusal.message.contains(message) && refusal.fix.contains(fix),
            "{refusal}"
        );
    }
}

#[test]
fn a_short_name_sets_what_it_can_of_its_group_and_a_named_member_wins() {
    assert_eq!(
        changes("offloads: {tx: off, lro: off}"),
        [
            "offloads.tx-checksum-ipv4 false",
            "offloads.tx-checksum-ipv6 false"
        ]
    );
    assert_eq!(
        changes("offloads: {tx-checksumming: off, tx-checksum-ipv4: on}"),
        ["offloads.tx-checksum-ipv6 false"]
    );
    assert_eq!(
        changes("offloads: {gro: 'false'}"),
        ["offloads.rx-gro false"]
    );
}

#[test]
fn cpus_go_only_to_the_queues_that_will_be_there_and_offline_ones_are_passed_over() {
    let tuned = |settings| changes(&format!("xdp: native, {settings}")).split_off(2);
    assert_eq!(
        tuned("irq: {cpus: '2-3,69-70,95'}"),
        ["irq.0 2", "irq.1 69", "irq.2 95", "irq.3 2"]
    );
    assert_eq!(
        tuned("irq: {cpus: local}"),
        ["irq.0 24", "irq.1 25", "irq.2 71", "irq.3 24"]
    );
    assert_eq!(tuned("rps: {cpus: all}")[3], "rps.3 0-2,4-69,71-95");
    assert_eq!(
        tuned("rps: {cpus: 64-71}"),
        [0, 1, 2, 3].map(|queue| format!("rps.{queue} 64-69,71"))
    );
    assert_eq!(
        tuned("xps: {cpus: 4-9}"),
        ["xps.0 4,8", "xps.1 5,9", "xps.2 6", "xps.3 7"]
    );
    assert_eq!(
        tuned("xps: {cpus: 0-1}"),
        ["xps.0 0", "xps.1 1", "xps.2 0", "xps.3 1"]
    );
}

#[test]
fn local_is_every_online_cpu_where_there_is_no_numa_node() {
    assert_eq!(
        plan_for(card(None, false), "rps: {cpus: local}")
            .changes()
            .next()
            .unwrap()
            .to
            .to_string(),
        "0-2,4-69,71-95"
    );
}

#[test]
fn an_rss_table_over_every_queue_is_the_kernels_default_and_needs_no_write() {
    assert_eq!(
        [changes("rss: {queues: all}"), changes("rss: {queues: 0-7}")],
        [Vec::<String>::new(), Vec::new()]
    );
    assert_eq!(changes("rss: {queues: 1-7}"), ["rss.queues 1-7"]);
}

#[test]
fn irqbalance_gets_a_warning_with_the_irqs_to_exempt() {
    let plan = plan_for(card(None, true), "queues: {combined: 2}, irq: {cpus: 0}");
    assert_eq!(
        (plan.findings[0].severity, plan.changes().count()),
        (Severity::Warning, 3)
    );
    assert!(
        plan.findings[0]
            .fix
            .contains("`--banirq=40 --banirq=41 --banirq=42`")
    );
}

#[test]
fn irq_waits_for_a_down_link_and_fails_nothing() {
    let mut card = card(None, false);
    card.link.state = AdminState::NeverUp;
    card.readings.insert(Kind::Irq, Readings::new());
    assert_eq!(
        plan_for(card, "irq: {cpus: 0}").findings[0].severity,
        Severity::Note
    );
}
