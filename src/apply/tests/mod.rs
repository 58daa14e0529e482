mod host;

use std::time::Duration;

use nix::errno::Errno;
use prejoin_core::config::Config;
use prejoin_core::deadline::Deadline;
use prejoin_core::finding::Severity;
use prejoin_core::model::*;
use prejoin_core::plan::Active;
use prejoin_core::testing::{ADAPTIVE, IN_TREE, OF_THE_AMI, SMALLEST, ena, file_for, key, set};

use self::host::FakeHost;
use self::host::Mishap::{Ignores, LosesIt, Refuses, Rounds, TakesItAndFails};
use super::host::Host;
use super::pass::{Mode, Pass};
use super::refusal::take_refusal;
use super::restore::Restored;
use super::revert::Revert;
use super::tune::again_if_frags_are_refused;
use super::wanted::Wanted;
use crate::state::Lock;

const OPTIONAL: &str = "interfaces: [{match: {driver: ena}, xdp: native, required: false}]";
const BOOTED: [(u32, u32); 2] = [(9001, 4), (9001, 8)];
const TUNED: [(u32, u32); 2] = [(3498, 2), (3498, 4)];
const WRITES: usize = 4;

struct Bench {
    host: FakeHost,
}

impl Bench {
    fn new(prepare: impl FnOnce(&mut FakeHost)) -> Self {
        let mut host = FakeHost {
            links: vec![ena(5, IN_TREE, 4), ena(6, IN_TREE, 8)].into(),
            ..FakeHost::default()
        };
        prepare(&mut host);
        Self { host }
    }

    fn lock(&self) -> Lock {
        self.host
            .state()
            .lock(Deadline::after(Duration::from_secs(10)))
            .unwrap()
    }

    fn apply(&self, config: &str) -> Applied {
        self.apply_as(config, Mode::Manual, Duration::from_secs(60))
    }

    fn apply_as(&self, config: &str, mode: Mode, allowed: Duration) -> Applied {
        let config = Config::parse(config).unwrap();
        let wanted = Wanted {
            source: String::new(),
            config,
            primary: Ok(None),
            objects: Objects::new(),
        };
        let applied = again_if_frags_are_refused(self.host.state(), || {
            let records = self.host.state().link_records();
            let pass = Pass::plan(
                &self.host,
                mode,
                &wanted,
                &records,
                &self.host.links_where(&|_| true)?,
            )?;
            Ok(pass.apply(&self.lock(), true, Deadline::after(allowed)))
        });
        applied.unwrap()
    }

    fn revert(&self) -> Restored {
        Revert::prepare(&self.host)
            .unwrap()
            .run(&self.host, &self.lock())
            .unwrap()
    }
}

#[test]
fn a_second_apply_neither_writes_nor_probes() {
    let bench = Bench::new(|_| {});
    assert_eq!(bench.apply(SMALLEST).result, Outcome::Changed);
    assert_eq!(bench.apply(SMALLEST).result, Outcome::Unchanged);
    assert_eq!(bench.host.mtus_and_queues(), TUNED);
    assert_eq!(
        (bench.host.writes.get(), bench.host.probes.get()),
        (WRITES, 2)
    );
}

#[test]
fn undo_is_right_whichever_step_is_refused_rounded_or_ignored() {
    for step in 0..WRITES {
        for mishap in [Refuses, Rounds, Ignores, TakesItAndFails] {
            let bench = Bench::new(|host| host.mishaps = [(step, mishap)].into());
            let applied = bench.apply(SMALLEST);
            assert_eq!(
                (applied.result, bench.host.mtus_and_queues()),
                (Outcome::RolledBack, BOOTED.into()),
                "{step} {mishap:?}"
            );
            assert!(applied.changes.is_empty() && applied.findings[0].is_error());
            assert_eq!(bench.host.probes.get(), 0);
        }
    }
}

#[test]
fn what_undo_cannot_put_back_is_listed_exactly_and_revert_finishes_it() {
    let settings = [
        ("ens5", "mtu"),
        ("ens5", "queues.combined"),
        ("ens6", "mtu"),
        ("ens6", "queues.combined"),
    ];
    for (step, expected) in settings.into_iter().enumerate() {
        for mishap in [Refuses, Rounds, Ignores] {
            let bench = Bench::new(|host| {
                (host.refused_probes, host.mishaps) =
                    (vec![1], [(2 * WRITES - 1 - step, mishap)].into());
            });
            let applied = bench.apply(SMALLEST);
            let [left] = &applied.not_undone[..] else {
                panic!("{applied:?}")
            };
            assert_eq!(
                (applied.result, (&*left.link, &*left.setting.to_string())),
                (Outcome::Partial, expected)
            );
            assert_eq!(
                left.from,
                bench.host.links.borrow()[step / 2]
                    .reading(&left.setting)
                    .unwrap()
                    .value
            );
            assert_eq!(applied.undone.len(), WRITES - 1);

            assert_eq!(bench.revert().changes.len(), 1);
            assert_eq!(bench.host.mtus_and_queues(), BOOTED);
        }
    }
}

#[test]
fn a_failure_gives_the_value_that_was_taken_or_the_kernels_words() {
    let first_finding = |mishap| {
        Bench::new(|host| host.mishaps = [(0, mishap)].into())
            .apply(SMALLEST)
            .findings
            .remove(0)
    };
    assert_eq!(
        first_finding(Rounds).message,
        "mtu on ens5 reads back as 3497, not 3498"
    );
    assert_eq!(first_finding(Refuses).kernel.as_deref(), Some("fake: no"));
}

#[test]
fn a_value_that_moves_after_its_step_fails_the_final_read_back() {
    let bench =
        Bench::new(|host| host.meddling = Some(|link| set(link, "mtu", Value::Number(1500))));
    assert_eq!(
        (bench.apply(SMALLEST).result, bench.host.mtus_and_queues()),
        (Outcome::RolledBack, BOOTED.into())
    );
}

#[test]
fn nothing_is_written_for_a_bad_value_a_probe_that_cannot_load_or_a_passed_deadline() {
    let second_is_bad =
        "interfaces: [{match: {name: ens5}, mtu: 1500}, {match: {name: ens6}, mtu: 9999}]";
    for (cannot_load, config, seconds) in [
        (false, second_is_bad, 60),
        (true, SMALLEST, 60),
        (false, SMALLEST, 0),
    ] {
        let bench = Bench::new(|host| host.cannot_load = cannot_load);
        let applied = bench.apply_as(config, Mode::Manual, Duration::from_secs(seconds));
        assert_eq!(
            (applied.result, bench.host.writes.get()),
            (Outcome::Refused, 0)
        );
    }
}

#[test]
fn a_drop_in_is_written_once_and_undone_like_a_setting() {
    let pinned = |bench: &Bench| bench.host.network_files.borrow()[0].pinned_mtu;
    let bench = Bench::new(|host| host.network_files.get_mut().push(file_for(&[5, 6])));
    bench.apply(SMALLEST);
    bench.apply(SMALLEST);
    assert_eq!((pinned(&bench), bench.host.reloads.get()), (Some(3498), 1));
    bench.revert();
    assert_eq!(
        (
            pinned(&bench),
            bench.host.reloads.get(),
            bench.host.mtus_and_queues()
        ),
        (None, 2, BOOTED.into())
    );

    for (failed_reloads, refused_probes) in [(vec![0], vec![]), (vec![], vec![1])] {
        let bench = Bench::new(|host| {
            host.network_files.get_mut().push(file_for(&[5, 6]));
            (host.failed_reloads, host.refused_probes) = (failed_reloads, refused_probes);
        });
        let applied = bench.apply(SMALLEST);
        assert_eq!(
            (applied.result, pinned(&bench), bench.host.mtus_and_queues()),
            (Outcome::RolledBack, None, BOOTED.into())
        );
        assert!(applied.drop_ins.is_empty());
    }
}

#[test]
fn revert_gives_a_link_its_own_mtu_and_not_networkds() {
    let bench = Bench::new(|host| {
        host.network_files.get_mut().push(file_for(&[5]));
        set(&mut host.links.get_mut()[0], "mtu", Value::Number(1500));
    });
    bench.apply(SMALLEST);
    bench.revert();
    assert_eq!(bench.host.mtus_and_queues(), [(1500, 4), BOOTED[1]]);
}

#[test]
fn a_node_that_joins_anyway_keeps_every_setting_that_read_back() {
    let keep = |bench: &Bench, config| {
        bench
            .apply_as(config, Mode::Boot(OnFailure::Join), Duration::from_secs(60))
            .result
    };
    let bench = Bench::new(|host| host.mishaps = [(1, Rounds)].into());
    assert_eq!(
        (keep(&bench, SMALLEST), bench.host.mtus_and_queues()),
        (Outcome::Partial, vec![(3498, 4), TUNED[1]])
    );

    let bench = Bench::new(|_| {});
    let too_many_for_one = "interfaces: [{match: {driver: ena}, mtu: 1500, queues: {combined: 6}}]";
    assert_eq!(
        (keep(&bench, too_many_for_one), bench.host.mtus_and_queues()),
        (Outcome::Partial, vec![(1500, 4), (1500, 6)])
    );
}

#[test]
fn an_optional_rule_keeps_what_works_and_puts_back_what_was_rounded() {
    let bench = Bench::new(|host| host.mishaps = [(1, Rounds)].into());
    let applied = bench.apply(OPTIONAL);
    assert_eq!(
        (applied.result, bench.host.mtus_and_queues()),
        (Outcome::Changed, vec![(3498, 4), TUNED[1]])
    );
    assert_eq!(
        applied
            .xdp
            .iter()
            .map(|xdp| xdp.attached)
            .collect::<Vec<_>>(),
        [false, true]
    );
    assert_eq!(applied.findings[0].severity, Severity::Warning);
}

#[test]
fn undo_goes_back_one_run_and_revert_to_the_first() {
    let bench = Bench::new(|host| host.refused_probes = vec![0]);
    bench.apply("interfaces: [{match: {driver: ena}, mtu: 5000}]");
    assert_eq!(
        (bench.apply(SMALLEST).result, bench.host.mtus_and_queues()),
        (Outcome::RolledBack, vec![(5000, 4), (5000, 8)])
    );
    assert_eq!(
        (bench.apply(SMALLEST).result, bench.host.mtus_and_queues()),
        (Outcome::Changed, TUNED.into())
    );
    assert_eq!(
        (bench.revert().changes.len(), bench.host.mtus_and_queues()),
        (WRITES, BOOTED.into())
    );
    assert!(bench.revert().changes.is_empty());
}

#[test]
fn revert_follows_a_rename_and_spares_a_stranger_with_the_same_index() {
    let bench = Bench::new(|_| {});
    bench.apply(SMALLEST);
    bench.host.links.borrow_mut()[0].link.name = "renamed".to_owned();
    bench.host.links.borrow_mut()[1].link.id.permanent_mac = None;
    assert!(
        bench
            .revert()
            .findings
            .iter()
            .all(|finding| finding.message.starts_with("ens6 has left"))
    );
    assert_eq!(bench.host.mtus_and_queues(), [BOOTED[0], TUNED[1]]);
}

#[test]
fn revert_does_not_change_the_queues_of_a_down_ena_link() {
    let bench = Bench::new(|_| {});
    bench.apply(SMALLEST);
    bench.host.links.borrow_mut()[0].link.state = AdminState::Down;
    assert!(bench.revert().findings[0].message.contains("can crash"));
    assert_eq!(bench.host.mtus_and_queues(), [(9001, 2), BOOTED[1]]);
}

#[test]
fn another_program_in_driver_mode_is_named_and_not_probed_over() {
    let program = Program {
        id: 7,
        name: None,
        mode: AttachMode::Driver,
    };
    let bench = Bench::new(|host| host.links.get_mut()[0].link.program = Some(program));
    let applied = bench.apply(SMALLEST);
    assert_eq!(
        applied.xdp[0].program.as_ref().unwrap().to_string(),
        "program cil_xdp_entry (id 7)"
    );
    assert_eq!(bench.host.probes.get(), 1);
}

const WHOLE_CARD: &str = "interfaces: [{match: {name: ens5}, xdp: native, rings: {rx: max}, coalesce: {adaptive-rx: false, tx-usecs: 8}}]";

fn with_adaptive_off(host: &mut FakeHost) {
    set(&mut host.links.get_mut()[0], ADAPTIVE, Value::Switch(false));
}

#[test]
fn what_a_restart_wipes_is_set_after_the_probe_and_put_back_last() {
    let bench = Bench::new(with_adaptive_off);
    let before = bench.host.links.borrow()[0].readings.clone();
    assert_eq!(bench.apply(WHOLE_CARD).result, Outcome::Changed);
    assert_eq!(
        bench.host.links.borrow()[0]
            .reading(&key(ADAPTIVE))
            .unwrap()
            .value,
        Value::Switch(false)
    );
    assert_eq!(bench.apply(WHOLE_CARD).result, Outcome::Unchanged);
    bench.revert();
    assert_eq!(bench.host.links.borrow()[0].readings, before);
}

#[test]
fn undo_restores_the_whole_card_whichever_of_its_steps_fails() {
    for step in 0..WRITES {
        for mishap in [Refuses, Rounds, Ignores, TakesItAndFails] {
            let bench = Bench::new(|host| {
                with_adaptive_off(host);
                host.mishaps = [(step, mishap)].into();
            });
            let before = bench.host.links.borrow()[0].readings.clone();
            assert_eq!(
                bench.apply(WHOLE_CARD).result,
                Outcome::RolledBack,
                "{step} {mishap:?}"
            );
            assert_eq!(
                bench.host.links.borrow()[0].readings,
                before,
                "{step} {mishap:?}"
            );
        }
    }
}

#[test]
fn a_value_that_has_vanished_is_not_read_back() {
    let message = |bench: Bench, config| bench.apply(config).findings.remove(0).message;
    let at_its_write = Bench::new(|host| host.mishaps = [(0, LosesIt)].into());
    assert_eq!(
        message(
            at_its_write,
            "interfaces: [{match: {name: ens5}, rings: {rx: 512}}]"
        ),
        "rings.rx on ens5 reads back as absent, not 512"
    );
    let before_the_end =
        Bench::new(|host| host.meddling = Some(|link| drop(link.readings.remove(&Kind::Rings))));
    assert_eq!(
        message(before_the_end, WHOLE_CARD),
        "rings.rx on ens5 reads back as absent, not 16384"
    );
    let with_a_restart =
        Bench::new(|host| host.meddling = Some(|link| drop(link.readings.remove(&Kind::Coalesce))));
    assert_eq!(
        message(with_a_restart, WHOLE_CARD),
        "ens5 has no coalesce.adaptive-rx"
    );
}

#[test]
fn the_mtu_is_put_back_again_after_a_reload_that_a_revert_left_owed() {
    let bench = Bench::new(|host| {
        (*host.network_files.get_mut(), host.failed_reloads) = (vec![file_for(&[5])], vec![1]);
        set(&mut host.links.get_mut()[0], "mtu", Value::Number(1500));
    });
    bench.apply(SMALLEST);
    assert_eq!(
        [(); 3].map(|()| bench.revert().result),
        [Outcome::Partial, Outcome::Changed, Outcome::Unchanged]
    );
    assert_eq!(
        (bench.host.reloads.get(), bench.host.mtus_and_queues()[0]),
        (3, (1500, 4))
    );
}

#[test]
fn a_probe_that_the_deadline_cut_off_stands_as_refused() {
    let bench = Bench::new(|_| {});
    bench.apply_as(SMALLEST, Mode::Boot(OnFailure::Join), Duration::ZERO);
    let refusals = || {
        bench
            .host
            .state()
            .find::<Active>()
            .unwrap()
            .unwrap()
            .refusals
            .len()
    };
    assert_eq!(
        (refusals(), bench.apply(SMALLEST).result, refusals()),
        (2, Outcome::Changed, 0)
    );
}

#[test]
fn a_refusal_gives_every_cause_with_its_numbers_and_only_for_an_errno_that_means_a_limit() {
    let explain = |driver: &str, peer, errno: Errno| {
        let mut observed = ObservedLink {
            peer,
            ..ena(5, IN_TREE, 8)
        };
        observed.link.driver.name = driver.to_owned();
        let host = FakeHost {
            links: vec![observed.clone()].into(),
            ..FakeHost::default()
        };
        take_refusal(&host, &observed.link, XdpMode::Native, &errno.into()).unwrap()
    };
    let both = explain("ena", None, Errno::EINVAL);
    assert!(both.message.ends_with(
        "its MTU is 9001, and the limit is 3498; it uses 8 of 8 queues, and the limit is 4"
    ));
    assert!(both.fix.contains("`mtu: 3498`") && both.fix.contains("{combined: 4}"));
    assert!(
        explain("ena", None, Errno::ENOMEM)
            .fix
            .starts_with("free some memory")
    );

    let peer = Peer {
        name: "far".to_owned(),
        mtu: 4000,
        tx_queues: None,
    };
    assert!(
        explain("veth", Some(peer), Errno::ERANGE)
            .message
            .ends_with("far has MTU 4000, and the limit is 3506")
    );
    assert!(
        explain("e1000", None, Errno::EOPNOTSUPP)
            .fix
            .contains("driver supports XDP")
    );
}

#[test]
fn a_queue_count_that_is_taken_despite_einval_stands_only_on_an_interface_that_was_never_up() {
    let config = "interfaces: [{match: {name: ens5}, queues: {combined: 2}}]";
    for (state, mishap, outcome, queues) in [
        (AdminState::NeverUp, TakesItAndFails, Outcome::Changed, 2),
        (AdminState::NeverUp, Refuses, Outcome::RolledBack, 4),
        (AdminState::Up, TakesItAndFails, Outcome::RolledBack, 4),
    ] {
        let bench = Bench::new(|host| {
            host.links.get_mut()[0].link.state = state;
            host.mishaps = [(0, mishap)].into();
        });
        assert_eq!(
            (
                bench.apply(config).result,
                bench.host.mtus_and_queues()[0].1
            ),
            (outcome, queues),
            "{state:?} {mishap:?}"
        );
    }
}

#[test]
fn a_driver_that_refuses_frags_gets_the_mtu_of_one_buffer_unless_the_rule_names_one() {
    for mode in [Mode::Manual, Mode::Boot(OnFailure::Join)] {
        let tune = |settings: &str| {
            let bench = Bench::new(|host| host.links = vec![ena(5, OF_THE_AMI, 4)].into());
            let config = format!("interfaces: [{{match: {{driver: ena}}, {settings}}}]");
            (
                bench.apply_as(&config, mode, Duration::from_secs(60)),
                bench.host.mtus_and_queues()[0].0,
            )
        };
        let (applied, mtu) = tune("xdp: frags");
        assert!(
            applied.succeeded() && applied.xdp[0].proof.is_some() && mtu == 3498,
            "{applied:?}"
        );
        assert!(
            applied.findings[0]
                .message
                .contains("refuses frags, so its MTU is at most 3498")
        );

        let (applied, mtu) = tune("xdp: frags, mtu: 9001");
        assert!(!applied.succeeded() && mtu == 9001, "{applied:?}");
        assert!(
            applied.findings[0]
                .message
                .contains("its driver refuses frags on this kernel")
        );
    }
}
