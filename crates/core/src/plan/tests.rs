use proptest::prelude::*;

use super::*;
use crate::finding::any_error;
use crate::model::{
    AdminState, Conditions, Kind, ObservedLink, Peer, Platform, Proof, Reading, Release,
};
use crate::testing::{IN_TREE, PLATFORM, SMALLEST, ena, file_for, observed, plan_of, seeded, set};

const MTU: &str = "mtu";
const COMBINED: &str = "queues.combined";
const FRAGS: &str = "interfaces: [{match: {driver: ena}, xdp: frags}]";

fn changes(plan: &Plan) -> Vec<String> {
    plan.changes()
        .map(|change| format!("{} {} {}", change.link, change.setting, change.to))
        .collect()
}

fn plan_for(card: ObservedLink, config: &str) -> Plan {
    plan_of([card], config)
}

fn plan_on(platform: Platform, card: ObservedLink, config: &str) -> Plan {
    let config = Config::parse(config).unwrap();
    plan(
        &config,
        &Observed {
            platform,
            ..observed(&config, [card])
        },
    )
}

/// Beside ens6.
fn plan_under(file: NetworkFile, link: ObservedLink, config: &str) -> Plan {
    let config = Config::parse(config).unwrap();
    plan(
        &config,
        &Observed {
            network_files: vec![file],
            ..observed(&config, [link, ena(6, IN_TREE, 4)])
        },
    )
}

fn rule(settings: &str) -> String {
    format!("interfaces: [{{match: {{name: '*'}}, {settings}}}]")
}

fn with_driver(name: &str) -> ObservedLink {
    let mut card = ena(5, "1.0.0", 4);
    card.link.driver.name = name.to_owned();
    card
}

fn error(plan: &Plan) -> String {
    plan.findings
        .iter()
        .find(|finding| finding.is_error())
        .expect("an error")
        .to_string()
}

#[test]
fn the_smallest_config_gives_3498_and_half_the_queues_on_every_release_before_2_17() {
    for version in [
        IN_TREE,
        "6.12.22-27.96.amzn2023.x86_64",
        "2.1.0K",
        "2.12.3g",
        "2.13.3g",
        "2.14.1g",
        "2.16.1g",
    ] {
        assert_eq!(
            changes(&plan_for(ena(5, version, 4), SMALLEST)),
            ["ens5 mtu 3498", "ens5 queues.combined 2"]
        );
        assert_eq!(
            changes(&plan_for(ena(5, version, 8), SMALLEST)),
            ["ens5 mtu 3498", "ens5 queues.combined 4"]
        );
    }
}

#[test]
fn queues_are_left_alone_from_2_17() {
    for version in ["2.17.0g", "2.100.0g", "3.0.0g"] {
        for queues in [1, 4] {
            let plan = plan_for(ena(5, version, queues), SMALLEST);
            assert_eq!(changes(&plan), ["ens5 mtu 3498"]);
            assert!(!any_error(&plan.findings));
        }
    }
}

#[test]
fn a_kernel_release_that_ends_in_g_is_not_taken_for_one_of_aws() {
    assert_eq!(
        changes(&plan_for(ena(5, "6.12.0-debug", 4), FRAGS)),
        ["ens5 mtu 3498", "ens5 queues.combined 2"]
    );
}

#[test]
fn frags_leaves_the_mtu_alone_only_from_2_14() {
    assert_eq!(
        changes(&plan_for(ena(5, "2.14.0g", 4), FRAGS)),
        ["ens5 queues.combined 2"]
    );
    assert!(
        plan_for(ena(5, "2.14.0g", 4), FRAGS).findings.is_empty(),
        "no advice for an MTU that stays"
    );
    for version in ["2.13.3g", IN_TREE] {
        assert_eq!(
            changes(&plan_for(ena(5, version, 4), FRAGS)),
            ["ens5 mtu 3498", "ens5 queues.combined 2"]
        );
    }
}

#[test]
fn larger_pages_need_no_lower_mtu() {
    for page_size in [16384, 65536] {
        let plan = plan_on(
            Platform {
                page_size,
                ..PLATFORM
            },
            ena(5, IN_TREE, 4),
            SMALLEST,
        );
        assert_eq!(changes(&plan), ["ens5 queues.combined 2"]);
        assert_eq!(
            plan.links[0].targets[&Kind::Mtu][0].why.to_string(),
            "native XDP allows up to 15786"
        );
    }
}

#[test]
fn virtio_and_veth_get_3506_and_an_unknown_driver_only_a_probe() {
    for driver in ["virtio_net", "veth"] {
        assert_eq!(
            changes(&plan_for(with_driver(driver), &rule("xdp: native"))),
            ["ens5 mtu 3506"]
        );
        assert!(changes(&plan_for(with_driver(driver), &rule("xdp: frags"))).is_empty());
    }
    let old = Platform {
        kernel: Release(6, 1, 0),
        ..PLATFORM
    };
    assert_eq!(
        changes(&plan_on(
            old,
            with_driver("virtio_net"),
            &rule("xdp: frags")
        )),
        ["ens5 mtu 3506"]
    );

    let plan = plan_for(with_driver("mlx5_core"), &rule("xdp: native"));
    assert_eq!((changes(&plan).len(), plan.probes().count()), (0, 1));
}

#[test]
fn a_ceiling_never_raises_a_value() {
    let mut card = ena(5, IN_TREE, 8);
    set(&mut card, MTU, Value::Number(1500));
    set(&mut card, COMBINED, Value::Number(1));
    assert!(changes(&plan_for(card, SMALLEST)).is_empty());
}

#[test]
fn max_is_the_most_that_xdp_allows_and_half_is_at_least_one() {
    let mut card = ena(5, IN_TREE, 8);
    set(&mut card, COMBINED, Value::Number(1));
    let changed = |settings| changes(&plan_for(card.clone(), &rule(settings)));
    assert_eq!(
        changed("mtu: max, queues: {combined: max}"),
        ["ens5 mtu 9216", "ens5 queues.combined 8"]
    );
    assert_eq!(
        changed("xdp: native, mtu: max, queues: {combined: max}"),
        ["ens5 mtu 3498", "ens5 queues.combined 4"]
    );

    let plan = plan_for(ena(5, IN_TREE, 1), &rule("queues: {combined: half}"));
    assert_eq!(
        plan.links[0].targets[&Kind::Queues][0].value,
        Value::Number(1)
    );
}

#[test]
fn a_one_queue_card_cannot_before_2_17_and_still_gets_its_mtu_if_optional() {
    assert!(
        error(&plan_for(ena(5, "2.16.1g", 1), SMALLEST))
            .contains("it has one queue, and this release of its driver")
    );

    let plan = plan_for(ena(5, IN_TREE, 1), &rule("xdp: native, required: false"));
    assert_eq!(changes(&plan), ["ens5 mtu 3498"]);
    assert_eq!(
        (plan.findings[0].severity, plan.probes().count()),
        (Severity::Warning, 0)
    );
}

#[test]
fn a_value_that_cannot_be_is_refused_with_its_limit() {
    for (version, settings, expected) in [
        (
            IN_TREE,
            "xdp: native, mtu: 3499",
            "native XDP with mtu 3499: the limit is 3498",
        ),
        ("2.13.3g", "xdp: native, mtu: 9001", "the limit is 3502"),
        (
            IN_TREE,
            "xdp: native, queues: {combined: 3}",
            "queues.combined 3: the limit is 2",
        ),
        (IN_TREE, "queues: {combined: 5}", "takes 1 to 4"),
        (IN_TREE, "mtu: 9217", "takes 128 to 9216"),
        (IN_TREE, "mtu: 100", "takes 128 to 9216"),
        (
            IN_TREE,
            "queues: {rx: 2}",
            "use what the interface has: combined",
        ),
    ] {
        let error = error(&plan_for(ena(5, version, 4), &rule(settings)));
        assert!(error.contains(expected), "{settings}: {error}");
    }
    assert!(!any_error(
        &plan_for(ena(5, "2.13.3g", 4), &rule("xdp: native, mtu: 3502")).findings
    ));
}

#[test]
fn queues_change_on_a_down_ena_link_only_if_it_was_never_up() {
    let mut card = ena(5, IN_TREE, 4);
    card.link.state = AdminState::Down;
    let plan = plan_for(card.clone(), SMALLEST);
    assert!(error(&plan).contains("can crash"));
    assert_eq!(changes(&plan), ["ens5 mtu 3498"]);

    card.link.state = AdminState::NeverUp;
    let plan = plan_for(card, SMALLEST);
    assert!(!any_error(&plan.findings));
    assert!(plan.changes().all(|change| !change.restarts_queues));
}

#[test]
fn roles_pass_over_pod_links_and_secondary_cards_may_come_later() {
    let mut pod = with_driver("veth");
    (pod.link.hardware, pod.link.id.index) = (false, 9);
    let config = Config::parse("interfaces: [{match: {role: secondary}, mtu: 1500}]").unwrap();
    let plan_among = |cards: &[ObservedLink]| {
        let primary = Some(cards[0].link.id);
        plan(
            &config,
            &Observed {
                primary,
                links: cards.to_vec(),
                ..observed(&config, [])
            },
        )
    };
    assert_eq!(
        changes(&plan_among(&[
            ena(5, IN_TREE, 4),
            pod.clone(),
            ena(6, IN_TREE, 4)
        ])),
        ["ens6 mtu 1500"]
    );
    assert!(plan_among(&[ena(5, IN_TREE, 4), pod]).findings.is_empty());
}

#[test]
fn the_primary_stays_so_when_a_reload_of_its_driver_gives_it_a_new_index() {
    let config = Config::parse("interfaces: [{match: {role: primary}, mtu: 1500}]").unwrap();
    let links = [ena(5, IN_TREE, 4), ena(6, IN_TREE, 4)];
    let primary = Some(crate::model::LinkId {
        index: 6,
        ..links[0].link.id
    });
    let governed = links.map(|each| config.rule_for(&each.link, primary).is_some());
    assert_eq!(governed, [true, false]);
}

#[test]
fn a_rule_that_matches_nothing_lists_the_links_unless_optional() {
    assert!(
        error(&plan_for(with_driver("vif"), SMALLEST))
            .contains("the interfaces here are ens5 (vif)")
    );
    assert!(
        plan_for(
            with_driver("vif"),
            "interfaces: [{match: {driver: ena}, required: false}]"
        )
        .findings
        .is_empty()
    );
}

#[test]
fn a_proof_holds_only_for_its_own_conditions() {
    let config = Config::parse(SMALLEST).unwrap();
    let mut tuned = ena(5, IN_TREE, 4);
    set(&mut tuned, MTU, Value::Number(3498));
    set(&mut tuned, COMBINED, Value::Number(2));
    let probes = |conditions| {
        let observed = Observed {
            proofs: vec![Proof {
                at: String::new(),
                conditions,
                checks: [].into(),
            }],
            ..observed(&config, [tuned.clone()])
        };
        plan(&config, &observed).probes().count()
    };
    assert_eq!(probes(Conditions::of(&tuned, XdpMode::Native)), 0);
    assert_eq!(probes(Conditions::of(&tuned, XdpMode::Frags)), 1);
    let others: [fn(&mut ObservedLink); 5] = [
        |card| {
            card.peer = Some(Peer {
                name: String::new(),
                mtu: 1500,
                tx_queues: None,
            })
        },
        |card| set(card, MTU, Value::Number(1500)),
        |card| set(card, COMBINED, Value::Number(1)),
        |card| card.link.id.index += 1,
        |card| card.link.driver.version.push('1'),
    ];
    for change in others {
        let mut other = tuned.clone();
        change(&mut other);
        assert_eq!(probes(Conditions::of(&other, XdpMode::Native)), 1);
    }
}

#[test]
fn a_managed_mtu_gets_a_drop_in_even_if_the_link_has_it_already() {
    let drop_ins = |config: &str, mtu, pinned_mtu| {
        let mut link = ena(5, IN_TREE, 4);
        set(&mut link, MTU, Value::Number(mtu));
        let plan = plan_under(
            NetworkFile {
                pinned_mtu,
                ..file_for(&[5])
            },
            link,
            config,
        );
        plan.drop_ins
            .iter()
            .map(|drop_in| drop_in.to)
            .collect::<Vec<_>>()
    };
    assert_eq!(drop_ins(SMALLEST, 9001, None), [Some(3498)]);
    assert_eq!(drop_ins(SMALLEST, 3498, None), [Some(3498)]);
    assert_eq!(drop_ins(SMALLEST, 9001, Some(5000)), [Some(3498)]);
    assert_eq!(drop_ins(&rule("mtu: 1500"), 1500, Some(3498)), [Some(1500)]);
    assert_eq!(drop_ins(SMALLEST, 1500, Some(3498)), []);
    assert_eq!(drop_ins(&rule("queues: {combined: 1}"), 9001, None), []);
}

#[test]
fn a_network_file_shared_by_links_that_want_different_mtus_is_refused() {
    let plan = |config| plan_under(file_for(&[5, 6]), ena(5, IN_TREE, 4), config);
    assert_eq!(plan(SMALLEST).drop_ins.len(), 1);
    assert!(
        error(&plan("interfaces: [{match: {name: ens5}, mtu: 1500}]"))
            .contains("ens5 1500, ens6 9001")
    );
}

#[test]
fn each_kind_of_stacked_link_is_foreseen_as_the_kernel_moves_it_and_its_ipv6_is_guarded() {
    let stacked = |index, driver: &str, mtu, lower, master| {
        let mut each = ena(index, "", 1);
        (
            each.link.driver.name,
            each.link.mtu,
            each.link.lower,
            each.link.master,
        ) = (driver.to_owned(), mtu, lower, master);
        each.readings = [(
            Kind::Mtu,
            [(
                Key::Mtu,
                Reading::number(mtu, if index == 9 { 1280 } else { 68 }..=9001),
            )]
            .into(),
        )]
        .into();
        each
    };
    let links = [
        stacked(5, "bond", 9001, None, None),
        stacked(6, "ena", 9001, None, Some(5)),
        stacked(7, "vlan", 1500, Some(5), None),
        stacked(8, "ipvlan", 1500, Some(5), None),
        stacked(9, "macsec", 1468, Some(7), Some(10)),
        stacked(10, "bridge", 1468, None, None),
        stacked(11, "vxlan", 8951, Some(5), None),
    ];
    let plan = |mtu| {
        plan_of(
            links.clone(),
            &format!("interfaces: [{{match: {{name: ens5}}, mtu: {mtu}}}]"),
        )
    };
    let moved = |mtu| {
        list(
            plan(mtu)
                .side_effects
                .iter()
                .map(|change| format!("{} {}", change.link, change.to)),
        )
    };
    assert_eq!(moved(3498), "ens6 3498, ens8 3498");
    assert_eq!(
        moved(1400),
        "ens6 1400, ens7 1400, ens8 1400, ens9 1368, ens10 1368"
    );
    assert!(
        error(&plan(1300)).contains(
            "mtu 1268 would make the kernel delete the IPv6 addresses and routes of ens9"
        )
    );
}

fn any_card() -> impl Strategy<Value = ObservedLink> {
    let version = prop::sample::select(vec![IN_TREE, "2.12.0g", "2.13.3g", "2.14.0g", "2.17.0g"]);
    (version, 1..=32_u32, 128..=9216_u32, any::<u32>()).prop_map(
        |(version, maximum, mtu, queues)| {
            let mut card = ena(5, version, maximum);
            set(&mut card, MTU, Value::Number(mtu));
            set(&mut card, COMBINED, Value::Number(queues % maximum + 1));
            card
        },
    )
}

fn any_rule() -> impl Strategy<Value = String> {
    "(xdp: (native|frags), )?(mtu: ([1-9][0-9]{2,3}|max), )?(queues: \\{combined: ([1-9]|1[0-9]|max|half)\\}, )?required: true"
        .prop_map(|settings| rule(&settings))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..seeded() })]

    #[test]
    fn an_accepted_plan_is_within_limits_and_leaves_nothing_to_do(mut card in any_card(), config in any_rule()) {
        let plan = plan_for(card.clone(), &config);
        if any_error(&plan.findings) {
            prop_assert!(plan.findings.iter().all(|finding| !finding.fix.is_empty()));
            return Ok(());
        }
        for change in plan.changes() {
            prop_assert!(card.reading(&change.setting).unwrap().range().contains(&change.to.number().unwrap()));
            prop_assert!(config.contains("xdp") || config.contains(change.setting.to_string().split('.').next().unwrap()));
            set(&mut card, &change.setting.to_string(), change.to.clone());
        }
        let version = card.link.driver.version.as_str();
        if config.contains("native") {
            let limit = if [IN_TREE, "2.12.0g"].contains(&version) { 3498 } else { 3502 };
            prop_assert!(card.link.mtu <= limit);
        }
        if config.contains("xdp") && version != "2.17.0g" {
            prop_assert!(2 * card.number(&Key::COMBINED_QUEUES).unwrap() <= card.reading(&Key::COMBINED_QUEUES).unwrap().max());
        }
        prop_assert!(changes(&plan_for(card, &config)).is_empty());
    }
}
