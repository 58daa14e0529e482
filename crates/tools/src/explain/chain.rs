//! The stages of a node's boot, and the lines that show how far each got.

use std::fmt;
use std::time::Duration;

use serde::{Serialize, Serializer};

use super::entry::LogSource;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Config,
    /// With `bootcmd`.
    Boothooks,
    Scripts,
    Gate,
    Run,
    Kubelet,
    Registered,
    Ready,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    NotSeen,
    Running,
    /// For kubelet, which does not end, this means started.
    Done,
    Failed,
    /// What it requires failed.
    Skipped,
}

/// Words of a program's own, and the state of a stage that they show.
pub type Milestone = (&'static str, Stage, State);

pub const MILESTONES: &[(&[LogSource], &[Milestone])] = &[
    (
        NODEADM,
        &[
            ("Ensuring daemon is running", Stage::Run, State::Running),
            (
                r#"Daemon is running {"name": "kubelet"}"#,
                Stage::Kubelet,
                State::Done,
            ),
        ],
    ),
    (
        &[LogSource::Script],
        &[
            ("running 'modules:final'", Stage::Scripts, State::Running),
            (
                "Failed to run module scripts",
                Stage::Scripts,
                State::Failed,
            ),
            ("Exited with error on line", Stage::Scripts, State::Failed),
            (". Datasource DataSource", Stage::Scripts, State::Done),
            (
                "Job for kubelet.service failed",
                Stage::Kubelet,
                State::Failed,
            ),
        ],
    ),
    (
        &[LogSource::Kubelet],
        &[
            ("Attempting to register node", Stage::Kubelet, State::Done),
            (
                "Successfully registered node",
                Stage::Registered,
                State::Done,
            ),
            ("as it just became ready", Stage::Ready, State::Done),
            (r#"event="NodeReady""#, Stage::Ready, State::Done),
        ],
    ),
];

pub const NODEADM: &[LogSource] = &[LogSource::Nodeadm, LogSource::Script];
/// What the logs show of the node's AMI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Image {
    Al2,
    Al2023,
    /// AL2 or Ubuntu, on which bootstrap.sh has run.
    Bootstrapped,
}

/// In the versions of cloud-init and the kernel, and in bootstrap.sh's output.
pub const IMAGES: &[(&str, Image)] = &[
    (".amzn2.", Image::Al2),
    (".amzn2 ", Image::Al2),
    (".amzn2023.", Image::Al2023),
    ("Cloud-init v. 22.2.2 ", Image::Al2023),
    ("[eks-bootstrap]", Image::Bootstrapped),
    (
        "multi-user.target.wants/kubelet.service",
        Image::Bootstrapped,
    ),
];

/// nodeadm ends both of its phases with these words.
pub const NODEADM_DONE: [&str; 2] = [" done! {", r#""msg":"done!""#];
/// The API server gives pods only to a node that has registered, which a late excerpt shows in no other way.
pub const POD_ASSIGNED: &str = r#""SyncLoop ADD" source="api" pods=[""#;

/// Each unit by its name, and by the descriptions that an older systemd, or the console, gives in its place.
pub const UNITS: &[(&str, Stage)] = &[
    ("nodeadm-config.service", Stage::Config),
    ("EKS Nodeadm Config", Stage::Config),
    ("cloud-init.service", Stage::Boothooks),
    ("cloud-init-network.service", Stage::Boothooks),
    (
        "Initial cloud-init job (metadata service crawler)",
        Stage::Boothooks,
    ),
    ("Cloud-init: Network Stage", Stage::Boothooks),
    ("cloud-final.service", Stage::Scripts),
    ("Execute cloud user/final scripts", Stage::Scripts),
    ("Cloud-init: Final Stage", Stage::Scripts),
    ("prejoin.service", Stage::Gate),
    (
        "Prepare network interfaces before the node joins",
        Stage::Gate,
    ),
    // Nodes that run release 0.1.0 have this description.
    ("Prepare network cards before the node joins", Stage::Gate),
    ("nodeadm-run.service", Stage::Run),
    ("EKS Nodeadm Run", Stage::Run),
    ("kubelet.service", Stage::Kubelet),
    ("Kubernetes Kubelet", Stage::Kubelet),
    ("kubelet-eks.daemon", Stage::Kubelet),
];

impl Stage {
    pub const ALL: [Self; 8] = [
        Self::Config,
        Self::Boothooks,
        Self::Scripts,
        Self::Gate,
        Self::Run,
        Self::Kubelet,
        Self::Registered,
        Self::Ready,
    ];

    pub fn unit(self) -> Option<&'static str> {
        UNITS
            .iter()
            .find(|(_, stage)| *stage == self)
            .map(|(unit, _)| *unit)
    }
}

/// What a message of systemd's says of the unit that it names.
pub fn state_in(message: &str) -> Option<State> {
    // The console has `[  OK  ]` or the like in front.
    let message = message
        .strip_prefix('[')
        .and_then(|rest| rest.split_once("] "))
        .map_or(message, |(_, rest)| rest)
        .trim_start();
    if message.starts_with("Starting ")
        || message.contains(" running for ")
        || message.contains("/start running (")
    {
        Some(State::Running)
    } else if message.starts_with("Finished ") || message.starts_with("Started ") {
        Some(State::Done)
    } else if message.contains("Dependency failed for ") {
        Some(State::Skipped)
    } else if message.contains("Failed to start ")
        || message.contains(": Failed with result ")
        || message.ends_with(".service failed.")
    {
        Some(State::Failed)
    } else {
        None
    }
}

/// The time in the console's `A start job is running for … (5min 3s / no limit)`.
pub fn time_waited(message: &str) -> Option<Duration> {
    humantime::parse_duration(message.rsplit_once('(')?.1.split_once(" / ")?.0).ok()
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Config => "nodeadm-config",
            Self::Boothooks => "cloud-init",
            Self::Scripts => "cloud-final",
            Self::Gate => "prejoin",
            Self::Run => "nodeadm-run",
            Self::Kubelet => "kubelet",
            Self::Registered => "registered",
            Self::Ready => "ready",
        })
    }
}

impl Serialize for Stage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
