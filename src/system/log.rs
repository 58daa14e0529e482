//! Where `tracing`'s events go: the journal or stderr, and for failures the console as well.
//!
//! A thread of its own writes them, so that a log which no one drains holds up nothing else.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{LazyLock, mpsc};
use std::time::Duration;
use std::{fmt, thread};

use nix::libc::{O_NOCTTY, O_NONBLOCK};
use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Finding, Severity, printable};
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Dispatch, Event, Level, Subscriber};
use tracing_journald::{Priority, PriorityMappings};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

const LEVEL_VARIABLE: &str = "PREJOIN_LOG";
const OWN_NAME: &str = "prejoin";
/// The field that puts an event under a hook's name.
const HOOK_FIELD: &str = "hook";
const TIME_TO_WRITE: Duration = Duration::from_secs(2);
const MOST_QUEUED_BYTES: usize = 1 << 20;

static QUEUED_BYTES: AtomicUsize = AtomicUsize::new(0);
static IS_STALLED: AtomicBool = AtomicBool::new(false);
static DROPPED_LINES: AtomicUsize = AtomicUsize::new(0);
static QUEUE: LazyLock<mpsc::Sender<Line>> = LazyLock::new(|| {
    let (queue, lines) = mpsc::channel();
    let _ = thread::Builder::new().spawn(|| write_all(lines));
    queue
});

struct Line {
    level: Level,
    speaker: String,
    text: String,
}

struct ToQueue;

/// Trouble that may come up at every turn of a loop, and is logged only when it is new.
#[derive(Debug, Default)]
pub struct Recurring(Vec<Finding>);

pub fn start(is_verbose: bool) {
    let given = std::env::var(LEVEL_VARIABLE)
        .ok()
        .filter(|level| !level.is_empty())
        .map(|level| level.parse());
    let level = if is_verbose {
        LevelFilter::DEBUG
    } else {
        given
            .clone()
            .and_then(Result::ok)
            .unwrap_or(LevelFilter::INFO)
    };
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(level).with(ToQueue),
    );
    if let Some(Err(_)) = given {
        finding(&Finding::warning(
            format!("{LEVEL_VARIABLE} is no level"),
            "set it to error, warn, info or debug",
        ));
    }
}

pub fn finding(finding: &Finding) {
    let level = match finding.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARN,
        Severity::Note => Level::INFO,
    };
    for line in format!("{}: {finding}", finding.severity).lines() {
        emit(level, line);
    }
}

pub fn findings<'a>(all: impl IntoIterator<Item = &'a Finding>) {
    for each in all {
        finding(each);
    }
}

/// Waits a little for what has been logged to be written.
pub fn flush() {
    wait_until_queued(0);
}

/// Gives up on `write` if it does not end soon. The process should then exit.
pub fn unless_stalled<T: Send + 'static>(write: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (done, result) = mpsc::channel();
    thread::Builder::new()
        .spawn(move || done.send(write()).is_ok())
        .ok()?;
    result.recv_timeout(TIME_TO_WRITE).ok()
}

/// Nodes that fail are terminated before anyone logs in, and only the console's output is kept.
pub fn to_console<'a>(findings: impl IntoIterator<Item = &'a Finding>) {
    let mut text = String::new();
    for finding in findings {
        for line in format!("{}: {finding}", finding.severity).lines() {
            text.extend(["prejoin: ", line, "\n"]);
        }
    }
    if text.is_empty() {
        return;
    }
    let console = File::options()
        .append(true)
        .custom_flags(O_NOCTTY | O_NONBLOCK)
        .open("/dev/console");
    let Ok(mut console) = console else { return };

    // A serial line that no one drains must not hold the boot.
    let mut left = text.as_bytes();
    let _ = Deadline::after(TIME_TO_WRITE)
        .uninterruptible()
        .wait_until(|| match console.write(left) {
            Ok(written) => {
                left = &left[written..];
                left.is_empty()
            }
            Err(error) => error.kind() != io::ErrorKind::WouldBlock,
        });
}

pub fn errors_to_console(findings: &[Finding]) {
    to_console(findings.iter().filter(|finding| finding.is_error()));
}

/// Does not wait for a log that has stalled before.
fn wait_until_queued(bytes: usize) -> bool {
    let allowed = if IS_STALLED.load(Ordering::Relaxed) {
        Duration::ZERO
    } else {
        TIME_TO_WRITE
    };
    let deadline = Deadline::after(allowed).uninterruptible();
    let has_drained = deadline
        .wait_until(|| QUEUED_BYTES.load(Ordering::Acquire) <= bytes)
        .is_ok();
    IS_STALLED.store(!has_drained, Ordering::Relaxed);
    has_drained
}

impl Recurring {
    pub fn tell(&mut self, trouble: Vec<Finding>) {
        findings(trouble.iter().filter(|finding| !self.0.contains(finding)));
        self.0 = trouble;
    }
}

impl Line {
    fn size(&self) -> usize {
        size_of::<Self>() + self.text.len()
    }
}

impl<S: Subscriber> Layer<S> for ToQueue {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = Line {
            level: *event.metadata().level(),
            speaker: OWN_NAME.to_owned(),
            text: String::new(),
        };
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            *(if field.name() == HOOK_FIELD {
                &mut line.speaker
            } else {
                &mut line.text
            }) = printable(&format!("{value:?}"));
        });
        // A hook may print secrets. journald keeps this level, but by default forwards none of it to the console.
        if event.fields().any(|field| field.name() == HOOK_FIELD) {
            line.level = Level::DEBUG;
        }
        if QUEUED_BYTES.load(Ordering::Acquire) > MOST_QUEUED_BYTES
            && !wait_until_queued(MOST_QUEUED_BYTES / 2)
        {
            DROPPED_LINES.fetch_add(1, Ordering::Relaxed);
        } else {
            QUEUED_BYTES.fetch_add(line.size(), Ordering::AcqRel);
            let _ = QUEUE.send(line);
        }
    }
}

fn write_all(lines: mpsc::Receiver<Line>) {
    let mut journal: Option<(String, Option<Dispatch>)> = None;
    for line in lines {
        journal.take_if(|(speaker, _)| *speaker != line.speaker);
        match &journal
            .get_or_insert_with(|| (line.speaker.clone(), open_journal(&line.speaker)))
            .1
        {
            Some(journal) => {
                tracing::dispatcher::with_default(journal, || emit(line.level, &line.text))
            }
            None => drop(
                io::stderr().write_all(format!("{}: {}\n", line.speaker, line.text).as_bytes()),
            ),
        }
        if QUEUED_BYTES.fetch_sub(line.size(), Ordering::AcqRel) == line.size()
            && let dropped @ 1.. = DROPPED_LINES.swap(0, Ordering::Relaxed)
        {
            tracing::warn!("{dropped} lines were dropped, because this log was not read in time");
        }
    }
}

/// For prejoin's own lines, only under a unit whose output goes to the journal. Any other stderr may be the console.
fn open_journal(speaker: &str) -> Option<Dispatch> {
    let priorities = PriorityMappings {
        info: Priority::Informational,
        debug: Priority::Debug,
        ..PriorityMappings::new()
    };
    if speaker == OWN_NAME {
        std::env::var_os("JOURNAL_STREAM")?;
    }
    let layer = tracing_journald::layer().ok()?;
    Some(
        tracing_subscriber::registry()
            .with(
                layer
                    .with_syslog_identifier(speaker.into())
                    .with_priority_mappings(priorities),
            )
            .into(),
    )
}

/// `tracing` takes only a constant for a level.
fn emit(level: Level, text: &str) {
    match level {
        Level::ERROR => tracing::error!("{text}"),
        Level::WARN => tracing::warn!("{text}"),
        Level::INFO => tracing::info!("{text}"),
        _ => tracing::debug!("{text}"),
    }
}
