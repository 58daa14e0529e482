//! The daemon's loop: waits for something to happen, and hands it to the policy in `plan`.

mod checkup;
mod events;
mod hooks;
mod metrics;
mod pass;
mod policy;

use std::path::Path;
use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Explain, Finding};
use prejoin_core::model::{GateReport, NetworkFile};
use prejoin_core::plan::{Active, HookRuns};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until};

use self::events::Notification;
pub use self::events::Notifications;
use self::pass::Shell;
use self::policy::Event;
use crate::apply::{self, Host, Machine, NodeError, Originals, Proofs};
use crate::kernel::OsError;
use crate::pods::PluginRecord;
use crate::state::Record;
use crate::system::{OWED_PREFIX, systemd};

/// While the lock is someone else's, or udev has yet to name an interface.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);
/// A burst of events is written out once.
const REPORT_DELAY: Duration = Duration::from_millis(200);
const WHILE_ANOTHER_RUNS: Duration = Duration::from_secs(2);
const TIME_TO_RELOAD: Duration = Duration::from_secs(60);

/// Returns on SIGTERM or SIGINT, having touched no link on the way out.
pub fn run(machine: &Machine, metrics_file: &Path, check_interval: Duration) -> Result<(), NodeError> {
    Machine::refuse_huge_pages();
    machine.check_privilege()?;
    let _only_one = machine.store().lock_for("daemon")?;
    let cannot_start = |error| OsError::from(error).during("start the daemon");
    let metrics_file = std::path::absolute(metrics_file).map_err(cannot_start)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(cannot_start)?;
    runtime.block_on(serve(machine, &metrics_file, check_interval))
}

async fn serve(machine: &Machine, metrics_file: &Path, check_interval: Duration) -> Result<(), NodeError> {
    // Before the first listing, so that nothing falls between the two.
    let mut notifications = machine.notifications()?;
    let (mut check, mut heartbeat) =
        (interval(check_interval), interval(systemd::heartbeat_interval().unwrap_or(check_interval)));
    for timer in [&mut check, &mut heartbeat] {
        timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
    }
    let (reloaded, mut reloads) = mpsc::unbounded_channel();
    let start_reload = |file| reload_in_the_background(file, &reloaded);
    let mut shell = Shell::new(machine, &start_reload);
    let report = |shell: &mut Shell<'_>| shell.report(metrics_file).then(|| Instant::now() + WHILE_ANOTHER_RUNS);

    let mut checkup_due = checkup::due_in(machine).map(|delay| Instant::now() + delay);
    shell.pass();
    let mut report_due = report(&mut shell);
    systemd::notify_ready();
    tracing::info!("watching the interfaces");

    'serving: loop {
        tokio::select! {
            received = notifications.next() => for notification in received? {
                match notification {
                    Notification::Stop => break 'serving,
                    Notification::Link(event) => shell.notice(Event::Link(event)),
                    Notification::StateFile(name) => event_for(machine, &name).into_iter().for_each(|event| shell.notice(event)),
                    Notification::Overflow => shell.notice(Event::Tick),
                }
            },
            Some(event) = reloads.recv() => shell.notice(event),
            _ = check.tick() => {
                notifications.watch_networkd();
                shell.notice(Event::Tick);
            }
            _ = heartbeat.tick() => systemd::notify_alive(),
            () = sleep(RETRY_INTERVAL), if shell.policy.has_work() => {}
            () = until(report_due) => report_due = report(&mut shell),
            () = until(checkup_due) => {
                checkup_due = None;
                checkup::start();
            }
        }
        if shell.policy.has_work() {
            shell.pass();
            let soon = Instant::now() + REPORT_DELAY;
            report_due = Some(report_due.map_or(soon, |due| due.min(soon)));
        }
    }
    shell.report(metrics_file);
    Ok(())
}

fn event_for(host: &dyn Host, changed_file: &str) -> Option<Event> {
    match changed_file {
        Originals::FILE | Proofs::FILE => Some(Event::RecordsRead(apply::recorded_links(host))),
        Active::FILE | GateReport::FILE | HookRuns::FILE => Some(Event::StateChanged),
        PluginRecord::FILE => Some(Event::CniChanged),
        other => other.starts_with(OWED_PREFIX).then_some(Event::StateChanged),
    }
}

/// The wait for one interface's addresses must hold up neither the others nor the watchdog.
fn reload_in_the_background(file: NetworkFile, reloaded: &mpsc::UnboundedSender<Event>) {
    let (own_file, own_sender) = (file.clone(), reloaded.clone());
    let started = std::thread::Builder::new().spawn(move || {
        let failure = Machine::default().reload_networkd(&own_file.links, Deadline::after(TIME_TO_RELOAD)).err();
        own_sender.send(Event::Reloaded(own_file, failure.map(|error| error.error()))).is_ok()
    });
    if let Err(error) = started {
        let failure = Finding::error(format!("cannot start a reload of networkd: {error}"), "run `prejoin apply`");
        let _ = reloaded.send(Event::Reloaded(file, Some(failure)));
    }
}

async fn until(due: Option<Instant>) {
    match due {
        Some(due) => sleep_until(due).await,
        None => std::future::pending().await,
    }
}
