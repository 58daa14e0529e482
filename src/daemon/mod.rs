//! The daemon: waits for events, and has the links that they concern looked at.

mod checkup;
mod keeper;
pub mod ledger;
mod metrics;
pub mod policy;
#[cfg(test)]
mod tests;
mod watch;

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use sd_notify::NotifyState;
use tokio::io::unix::AsyncFdReadyGuard;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until};

use self::watch::Watch;
use crate::finding::Explain;
use crate::kernel::{self, Fault, Kernel, KernelError, Subscription, readiness};
use crate::node::log::Recurring;
use crate::node::networkd::LINK_STATES;
use crate::node::{Active, Node, NodeError, log};
use crate::store::Record;

/// While the lock is someone else's, or udev has yet to name a card.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);
/// A burst of events is written out once.
const PUBLISH_DELAY: Duration = Duration::from_millis(200);
/// A storm of events must not keep repairs waiting.
const DATAGRAMS_PER_TURN: usize = 256;

type Ready<'a> = io::Result<AsyncFdReadyGuard<'a, OwnedFd>>;

#[derive(Debug)]
pub struct Options {
    pub metrics_file: PathBuf,
    pub interval: Duration,
}

/// Returns on SIGTERM or SIGINT, having touched no card on the way out.
pub fn run(node: &Node, options: &Options) -> Result<(), NodeError> {
    kernel::check_privilege()?;
    let _only_one = node.store.lock_for_daemon()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(cannot_wait)?;
    runtime.block_on(serve(node, options))
}

async fn serve(node: &Node, options: &Options) -> Result<(), NodeError> {
    let kernel = &node.machine.kernel;
    // Before the first scan, so that nothing falls between the two.
    let (links, settings) = (Kernel::subscribe_to_links()?, kernel.subscribe_to_ethtool()?);
    let files = Files::watch(&node.store.path("")).map_err(cannot_wait)?;
    let links_ready = readiness(&links).map_err(cannot_wait)?;
    let settings_ready = readiness(&settings).map_err(cannot_wait)?;
    let files_ready = readiness(&files.0).map_err(cannot_wait)?;
    let mut terminate = signal(SignalKind::terminate()).map_err(cannot_wait)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(cannot_wait)?;
    let mut check = interval(options.interval);
    let mut heartbeat = interval(sd_notify::watchdog_enabled().map_or(options.interval, |allowed| allowed / 4));
    for timer in [&mut check, &mut heartbeat] {
        timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
    }

    let mut checkup_due = checkup::due_in(&node.store).map(|delay| Instant::now() + delay);
    let mut watch = Watch::new(node);
    let mut publisher = Publisher { node, file: &options.metrics_file, due: None, trouble: Recurring::default() };
    watch.work();
    publisher.publish(&watch);
    // Outside a unit there is no one to tell.
    let _ = sd_notify::notify(&[NotifyState::Ready]);
    log::info("watching the links");

    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            ready = links_ready.readable() => receive(kernel, &links, ready, &mut watch)?,
            ready = settings_ready.readable() => receive(kernel, &settings, ready, &mut watch)?,
            ready = files_ready.readable() => files.receive(ready, &mut watch)?,
            _ = check.tick() => {
                files.watch_networkd();
                watch.look_at_all();
            }
            _ = heartbeat.tick() => drop(sd_notify::notify(&[NotifyState::Watchdog])),
            () = sleep(RETRY_INTERVAL), if watch.has_work() => {}
            () = sleep_until(publisher.due.unwrap_or_else(Instant::now)), if publisher.due.is_some() => publisher.publish(&watch),
            () = sleep_until(checkup_due.unwrap_or_else(Instant::now)), if checkup_due.is_some() => {
                checkup_due = None;
                checkup::start();
            }
        }
        if watch.has_work() {
            watch.work();
            publisher.due.get_or_insert_with(|| Instant::now() + PUBLISH_DELAY);
        }
    }
    publisher.publish(&watch);
    Ok(())
}

fn receive(
    kernel: &Kernel,
    subscription: &Subscription,
    ready: Ready<'_>,
    watch: &mut Watch<'_>,
) -> Result<(), KernelError> {
    let mut ready = ready.map_err(cannot_wait)?;
    for _ in 0..DATAGRAMS_PER_TURN {
        if !kernel.next_events(subscription, &mut |event| watch.notice(event))? {
            ready.clear_ready();
            break;
        }
    }
    Ok(())
}

fn cannot_wait(error: io::Error) -> KernelError {
    Fault::from(error).during("wait for events")
}

/// The active config, and networkd's word on each link. Both are replaced by renaming.
struct Files(Inotify);

impl Files {
    fn watch(run_dir: &Path) -> io::Result<Self> {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?;
        inotify.add_watch(run_dir, AddWatchFlags::IN_MOVED_TO | AddWatchFlags::IN_DELETE)?;
        Ok(Self(inotify))
    }

    /// networkd may start later, or never.
    fn watch_networkd(&self) {
        let _ = self.0.add_watch(LINK_STATES, AddWatchFlags::IN_MOVED_TO);
    }

    fn receive(&self, ready: Ready<'_>, watch: &mut Watch<'_>) -> Result<(), KernelError> {
        let Ok(events) = ready.map_err(cannot_wait)?.try_io(|_| Ok(self.0.read_events()?)) else { return Ok(()) };
        for event in events.map_err(cannot_wait)? {
            match event.name.as_ref().and_then(|name| name.to_str()) {
                Some(Active::FILE) => watch.look_at_config(),
                Some(name) => name.parse().into_iter().for_each(|index| watch.look_at(index)),
                // The queue has overflowed.
                None => watch.look_at_all(),
            }
        }
        Ok(())
    }
}

struct Publisher<'a> {
    node: &'a Node,
    file: &'a Path,
    due: Option<Instant>,
    trouble: Recurring,
}

impl Publisher<'_> {
    /// Tuning matters more than telling of it, so a failure here is only logged, and only once.
    fn publish(&mut self, watch: &Watch<'_>) {
        self.due = None;
        let ledger = self.node.store.save(&watch.ledger()).err().map(|error| error.warning());
        let metrics = metrics::write(self.file, self.node, watch).err().map(|error| error.warning());
        self.trouble.tell(ledger.or(metrics));
    }
}
