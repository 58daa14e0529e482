use std::time::Duration;

use tempfile::TempDir;

use super::keeper::{News, Round, Watched};
use super::metrics::Metrics;
use crate::config::Config;
use crate::link::AdminState;
use crate::node::{Active, SavedConfig};
use crate::setting::Value;
use crate::store::Store;
use crate::testing::{FakeHost, IN_TREE, Mishap, SMALLEST, ena, restart, set};

const TUNED: [(u32, u32); 1] = [(3498, 2)];
const BOOTED: [(u32, u32); 1] = [(9001, 4)];

struct Bench {
    host: FakeHost,
    dir: TempDir,
    active: Active,
    watched: Watched,
    is_serving: bool,
    arrived: Option<Duration>,
}

impl Bench {
    fn serving(repair: &str) -> Self {
        let card = ena(5, IN_TREE, 4);
        let config = SavedConfig(Config::parse(&format!("repair: {repair}\n{SMALLEST}")).unwrap());
        Self {
            watched: Watched::new(card.link.clone(), None),
            host: FakeHost::with([card]),
            dir: tempfile::tempdir().unwrap(),
            active: Active { source: String::new(), config, primary: None },
            is_serving: true,
            arrived: None,
        }
    }

    fn look_at(&mut self, seconds: u64) -> News {
        let store = Store::at(self.dir.path());
        self.watched.link = self.host.cards.borrow()[0].link.clone();
        let round = Round {
            host: &self.host,
            store: &store,
            lock: &store.try_lock().unwrap().unwrap(),
            active: &self.active,
            others: &|| vec![5],
            is_serving: &|| self.is_serving,
            cni_disagrees: false,
            now: Duration::from_secs(seconds),
            arrived: self.arrived,
        };
        self.watched.reconcile(&round).unwrap()
    }

    fn drift(&mut self) {
        set(&mut self.host.cards.get_mut()[0], "mtu", Value::Number(9001));
    }
}

#[test]
fn what_is_repaired_depends_on_the_mode_and_on_whether_the_node_serves() {
    for (repair, is_serving, expected) in
        [("safe", false, TUNED), ("safe", true, BOOTED), ("all", true, TUNED), ("none", false, BOOTED)]
    {
        let mut bench = Bench { is_serving, ..Bench::serving(repair) };
        bench.look_at(100);
        assert_eq!((bench.host.state(), bench.watched.in_sync), (expected.into(), Some(expected == TUNED)), "{repair}");
        assert_eq!(bench.host.probes.get(), 0);
    }
}

#[test]
fn the_cni_is_named_with_its_fix_and_only_once() {
    let mut bench = Bench::serving("safe");
    let said = bench.look_at(100).findings;
    assert!(said[0].message.contains("the CNI") && said[0].fix.contains("AWS_VPC_ENI_MTU=3498"));
    assert!(said[1].fix.contains("--allow-disruption"));
    assert!(bench.look_at(101).findings.is_empty());
}

#[test]
fn a_link_is_new_for_30_seconds_or_until_it_has_been_up() {
    for (now, state, expected) in
        [(129, AdminState::Up, TUNED), (130, AdminState::Up, BOOTED), (999, AdminState::NeverUp, TUNED)]
    {
        let mut bench = Bench { arrived: Some(Duration::from_secs(100)), ..Bench::serving("safe") };
        bench.host.cards.get_mut()[0].link.state = state;
        bench.look_at(now);
        assert_eq!(bench.host.state(), expected);
    }
}

#[test]
fn with_repair_off_a_new_link_is_still_tuned_once() {
    let mut bench = Bench { arrived: Some(Duration::from_secs(100)), ..Bench::serving("none") };
    bench.look_at(100);
    bench.drift();
    bench.look_at(101);
    assert_eq!(bench.host.state(), [(9001, 2)]);
}

#[test]
fn after_three_repairs_in_ten_minutes_it_backs_off_until_they_have_passed() {
    let mut bench = Bench::serving("all");
    let repaired = [0, 10, 20, 30, 599, 600, 605].map(|now| {
        bench.drift();
        bench.look_at(now);
        assert_eq!(bench.watched.contested.contains("mtu"), bench.host.state() != TUNED);
        bench.host.state() == TUNED
    });
    assert_eq!(repaired, [true, true, true, false, false, true, false]);
}

#[test]
fn a_write_that_fails_is_not_tried_again_at_its_own_events() {
    let mut bench = Bench::serving("all");
    bench.host.mishaps = [(0, Mishap::Rounds)].into();
    assert!(bench.look_at(100).findings[0].message.contains("reads back as 3497"));
    let writes = bench.host.writes.get();
    bench.look_at(100);
    assert_eq!((bench.host.writes.get(), bench.watched.in_sync), (writes, Some(false)));

    bench.watched.allow_retries();
    bench.look_at(130);
    assert_eq!(bench.host.state(), TUNED);
}

#[test]
fn a_write_that_keeps_failing_is_given_up_with_the_kernels_words_and_not_blamed_on_a_rival() {
    let mut bench = Bench::serving("all");
    bench.host.mishaps = (1..9).map(|write| (write, Mishap::Refuses)).collect();
    for now in 100..105 {
        bench.watched.allow_retries();
        bench.look_at(now);
    }
    assert_eq!((bench.host.writes.get(), bench.watched.contested.len()), (1 + 3, 0));
    assert_eq!(
        bench.watched.ledger.settings["queues.combined"].failure.as_ref().unwrap().kernel.as_deref(),
        Some("fake: no")
    );
}

#[test]
fn networkd_is_not_reloaded_for_a_new_link_that_shares_its_file_with_one_that_serves() {
    let mut bench = Bench { arrived: Some(Duration::from_secs(100)), ..Bench::serving("safe") };
    bench.host.cards.get_mut().push(ena(6, IN_TREE, 4));
    bench.host.govern(&[5, 6]);
    bench.look_at(100);
    assert_eq!((bench.host.reloads.get(), bench.host.state()[0]), (0, TUNED[0]));
}

#[test]
fn networkd_is_reloaded_for_a_new_link_once_it_is_up_and_never_for_an_old_one() {
    let mut bench = Bench::serving("safe");
    bench.host.govern(&[5]);
    bench.look_at(100);
    bench.arrived = Some(Duration::from_secs(100));
    bench.host.cards.get_mut()[0].link.state = AdminState::NeverUp;
    bench.look_at(100);
    assert_eq!(bench.host.reloads.get(), 0);

    bench.host.cards.get_mut()[0].link.state = AdminState::Up;
    bench.look_at(101);
    bench.look_at(102);
    assert_eq!((bench.host.reloads.get(), bench.host.state(), bench.watched.in_sync), (1, TUNED.into(), Some(true)));
}

#[test]
fn a_links_name_stays_text_in_a_metric() {
    let mut metrics = Metrics::default();
    metrics.add_ena("a\"}\\", &[("bw_in_allowance_exceeded".to_owned(), 7), ("suspend".to_owned(), 1)].into());
    let lines: Vec<_> = metrics.text().lines().skip(1).map(str::to_owned).collect();
    let sample = r#"prejoin_ena_allowance_exceeded_total{link="a\"}\\",allowance="bw_in"} 7"#;
    assert_eq!(lines, ["# TYPE prejoin_ena_allowance_exceeded_total counter", sample]);
}

#[test]
fn what_other_peoples_restarts_wipe_is_repaired_every_time_even_while_serving() {
    let mut bench = Bench::serving("safe");
    bench.active.config.0 =
        Config::parse("interfaces: [{match: {driver: ena}, coalesce: {adaptive-rx: false}}]").unwrap();
    for now in 100..110 {
        restart(&mut bench.host.cards.get_mut()[0]);
        assert_eq!(bench.look_at(now).changes.len(), 1);
    }
}
