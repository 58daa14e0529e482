//! The daemon's loop: waits for something to happen, makes a pass, and reports.

mod checkup;
mod events;
mod hooks;
mod metrics;
mod pass;
mod policy;
mod report;

use std::io;
use std::path::Path;
use std::time::Duration;

use prejoin_core::finding::Result;
use prejoin_core::model::GateReport;
use prejoin_core::plan::{Active, HookRuns};
use tokio::sync::mpsc;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval, sleep, sleep_until};

use self::events::{Notification, Notifications};
use self::pass::Repairer;
use self::report::Reporter;
use crate::apply::Machine;
use crate::kernel::{KernelError, OsError, check_privilege};
use crate::state::{OWED_PREFIX, Originals, PluginRecord, Proofs, Record, ToPublish};
use crate::system::{refuse_huge_pages, since_boot, systemd};

/// While the lock is someone else's, or udev has yet to name an interface.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);
/// A burst of events is written out once.
const REPORT_DELAY: Duration = Duration::from_millis(200);
const WHILE_ANOTHER_RUNS: Duration = Duration::from_secs(2);

/// Returns on SIGTERM or SIGINT, having touched no link on the way out.
pub fn run_daemon(machine: &Machine, metrics_file: &Path, check_interval: Duration) -> Result<()> {
    refuse_huge_pages();
    check_privilege()?;
    let _only_one = machine.state.lock_for("daemon")?;
    let reporter = Reporter::new(std::path::absolute(metrics_file).map_err(cannot_start)?);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(cannot_start)?;
    runtime.block_on(serve(machine, reporter, check_interval))
}

async fn serve(machine: &Machine, mut reporter: Reporter, check_interval: Duration) -> Result<()> {
    // Before the first listing, so that nothing falls between the two.
    let mut notifications = Notifications::open(&machine.kernel, &machine.state)?;
    let mut check = every(check_interval);
    let mut heartbeat = every(systemd::heartbeat_interval().unwrap_or(check_interval));
    let mut confirmation = every(ToPublish::CONFIRMED_EVERY);
    let mut checkup_due = checkup::due_in(&machine.state).map(|delay| Instant::now() + delay);
    let (reloaded, mut reloads) = mpsc::unbounded_channel();
    let mut repairer = Repairer::new(machine, reloaded);

    repairer.pass();
    let mut report_due = report(&mut reporter, &repairer);
    systemd::notify_ready();
    tracing::info!("watching the interfaces");

    'serving: loop {
        tokio::select! {
            received = notifications.next() => for notification in received? {
                match notification {
                    Notification::Stop => break 'serving,
                    Notification::Link(event) => repairer.policy.notice(event, since_boot()),
                    Notification::StateFile(name) => notice_file(&mut repairer, &name),
                    Notification::Overflow => repairer.policy.check_all(since_boot()),
                }
            },
            Some(reloaded) = reloads.recv() => repairer.end_reload(reloaded),
            _ = check.tick() => {
                notifications.watch_networkd();
                repairer.policy.check_all(since_boot());
            }
            _ = heartbeat.tick() => systemd::notify_alive(),
            _ = confirmation.tick() => if !reporter.confirm(&machine.state) {
                report_due = report(&mut reporter, &repairer);
            },
            () = sleep(RETRY_INTERVAL), if repairer.policy.has_work() => {}
            () = until(report_due) => report_due = report(&mut reporter, &repairer),
            () = until(checkup_due) => {
                checkup_due = None;
                checkup::start();
            }
        }
        if repairer.policy.has_work() {
            repairer.pass();
            let soon = Instant::now() + REPORT_DELAY;
            report_due = Some(report_due.map_or(soon, |due| due.min(soon)));
        }
    }
    reporter.report(&repairer);
    Ok(())
}

/// Gives the time of the next report, if one is due without any event.
fn report(reporter: &mut Reporter, repairer: &Repairer<'_>) -> Option<Instant> {
    if reporter.report(repairer) {
        Some(Instant::now() + WHILE_ANOTHER_RUNS)
    } else {
        None
    }
}

fn notice_file(repairer: &mut Repairer<'_>, name: &str) {
    match name {
        Originals::FILE | Proofs::FILE => repairer.note_recorded_links(),
        Active::FILE | GateReport::FILE | HookRuns::FILE => repairer.policy.wake(),
        // aws-node has started, or the plugin has come or gone.
        PluginRecord::FILE => repairer.policy.look_at_all(),
        _ if name.starts_with(OWED_PREFIX) => repairer.policy.wake(),
        _ => {}
    }
}

fn cannot_start(error: io::Error) -> KernelError {
    OsError::from(error).during("start the daemon")
}

fn every(period: Duration) -> Interval {
    let mut timer = interval(period);
    timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
    timer
}

async fn until(due: Option<Instant>) {
    match due {
        Some(due) => sleep_until(due).await,
        None => std::future::pending().await,
    }
}
