//! Looks for every rule's words in each entry, in one pass.

use std::rc::Rc;

use aho_corasick::AhoCorasick;

use super::boot::{Boot, Line, Progress, Sighting};
use super::causes;
use super::chain::{self, MILESTONES, Stage, State, UNITS};
use super::entry::{Entry, Speaker};

const LONGEST_KEPT: usize = 2048;
const LONGEST_SEQUEL: usize = 12;
/// cloud-init's log has no other mark between boots.
const CLOUD_INIT_START: &str = "running 'init-local'";

/// What finding a pattern means. In this order an entry's hits are acted on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Hit {
    CloudInitStart,
    Unit(Stage),
    Milestone(usize),
    Cause(usize),
}

pub struct Scan {
    /// Built for each log and dropped with it, so that the daemon does not carry it.
    matcher: AhoCorasick,
    meanings: Vec<Hit>,
    file: Rc<str>,
    order: u64,
    boot: Boot,
    cloud_init_has_started: bool,
    /// The rule whose first line came last, and so may have a sequel.
    open: Option<&'static str>,
    /// Whether kubelet's latest message repeats what a pod's probe printed, which may be any words.
    quotes_a_pod: bool,
}

impl Scan {
    pub fn new(file: &str) -> Self {
        let units = UNITS.iter().map(|(words, stage)| (*words, Hit::Unit(*stage)));
        let milestones =
            MILESTONES.iter().enumerate().map(|(index, milestone)| (milestone.words, Hit::Milestone(index)));
        let causes = causes::ALL
            .iter()
            .enumerate()
            .flat_map(|(index, cause)| cause.signs.iter().map(move |words| (*words, Hit::Cause(index))));
        let (patterns, meanings): (Vec<_>, _) =
            units.chain(milestones).chain(causes).chain([(CLOUD_INIT_START, Hit::CloudInitStart)]).unzip();
        let matcher = AhoCorasick::new(patterns).expect("the patterns are few and short");
        Self {
            matcher,
            meanings,
            file: file.into(),
            order: 0,
            boot: Boot::default(),
            cloud_init_has_started: false,
            open: None,
            quotes_a_pod: false,
        }
    }

    /// Only the last boot counts.
    pub fn reboot(&mut self) {
        (self.boot, self.cloud_init_has_started, self.open) = (Boot::default(), false, None);
    }

    pub fn take(&mut self, number: usize, entry: Entry<'_>) {
        if starts_a_boot(&entry) {
            self.reboot();
        }
        self.order += 1;
        self.boot.end = entry.time.or(self.boot.end);
        self.continue_message(number, &entry);
        let is_kubelets = entry.is_from(&[Speaker::Kubelet]);
        if is_kubelets {
            self.boot.kubelet_end = entry.time.or(self.boot.kubelet_end);
            self.quotes_a_pod = if is_sequel(&entry) { self.quotes_a_pod } else { entry.message.contains(" output=") };
        }
        if only_quotes(&entry) || is_kubelets && self.quotes_a_pod {
            return;
        }
        let mut hits = Vec::new();
        for found in self.matcher.find_overlapping_iter(entry.message) {
            let hit = self.meanings[found.pattern()];
            if let Err(place) = hits.binary_search(&hit) {
                hits.insert(place, hit);
            }
        }
        for hit in hits {
            match hit {
                Hit::CloudInitStart if entry.is_from(&[Speaker::Script]) => {
                    if self.cloud_init_has_started {
                        self.reboot();
                    }
                    self.cloud_init_has_started = true;
                }
                Hit::Unit(stage) if entry.is_from(&[Speaker::Systemd]) => {
                    if let Some(reached) = chain::state_in(entry.message) {
                        self.advance(stage, reached, number, &entry);
                    }
                }
                Hit::Milestone(index) if entry.is_from(MILESTONES[index].speakers) => {
                    self.advance(MILESTONES[index].stage, MILESTONES[index].state, number, &entry);
                }
                // The first rule that recognises a line has it.
                Hit::Cause(index) if causes::ALL[index].recognises(&entry) => {
                    return self.sight(causes::ALL[index].rule.name, number, &entry);
                }
                _ => {}
            }
        }
    }

    pub fn finish(self) -> Boot {
        self.boot
    }

    fn advance(&mut self, stage: Stage, reached: State, number: usize, entry: &Entry<'_>) {
        // cloud-init says that it has finished even after a script has failed.
        if (stage, self.boot.state(stage), reached) == (Stage::Scripts, State::Failed, State::Done) {
            return;
        }
        let waited = chain::time_waited(entry.message).unwrap_or_default();
        self.boot.progress.insert(stage, Progress { state: reached, line: Some(self.line(number, entry)), waited });
    }

    fn sight(&mut self, rule: &'static str, number: usize, entry: &Entry<'_>) {
        let line = self.line(number, entry);
        if let Some(sighting) = self.boot.sightings.get_mut(rule) {
            sighting.add(line);
        } else {
            self.boot.sightings.insert(rule, Sighting::new(line));
            self.open = Some(rule);
        }
    }

    fn continue_message(&mut self, number: usize, entry: &Entry<'_>) {
        self.open = self.open.filter(|_| is_sequel(entry));
        let Some(rule) = self.open else { return };
        let line = self.line(number, entry);
        if let Some(sighting) = self.boot.sightings.get_mut(rule).filter(|seen| seen.sequel.len() < LONGEST_SEQUEL) {
            sighting.sequel.push(line);
        }
    }

    fn line(&self, number: usize, entry: &Entry<'_>) -> Line {
        let end = (0..=entry.message.len().min(LONGEST_KEPT)).rfind(|end| entry.message.is_char_boundary(*end));
        let message = entry.message[..end.unwrap_or(0)].to_owned();
        Line { file: Rc::clone(&self.file), number, order: self.order, time: self.boot.end, message }
    }
}

fn is_sequel(entry: &Entry<'_>) -> bool {
    entry.message.starts_with([' ', '\t'])
}

fn starts_a_boot(entry: &Entry<'_>) -> bool {
    let starts = |words| entry.message.starts_with(words);
    entry.is_from(&[Speaker::Kernel]) && (starts("Linux version ") || starts("-- Boot ") || starts("-- Reboot --"))
}

/// A shell's trace and nodeadm's dump of its config repeat user data, which is no evidence and may be secret.
fn only_quotes(entry: &Entry<'_>) -> bool {
    entry.message.starts_with('+') || entry.message.contains("Loaded configuration")
}
