//! `demo`: the main job on throw-away links, through the same code as the real commands.

mod sandbox;

use std::net::Ipv4Addr;
use std::time::Duration;

use prejoin_core::config::Config;
use prejoin_core::finding::any_error;
use prejoin_core::model::{Applied, Check, Key, Kind, Mac, Outcome, Value, XdpMode, XdpReport};
use prejoin_core::plan::Plan;
use prejoin_core::source::Loaded;
use serde::Serialize;

use self::sandbox::End;
use crate::apply::{Consent, Machine, NotBegun, apply_by_hand, preview};
use crate::bpf::ProbeTask;
use crate::probe::{ProbeRequest, Probed, run_probe};

pub const BOOT_MTU: u32 = 9001;
pub const BOOT_QUEUES: u32 = 4;
const TUNED_MTU: u32 = 3498;
const FLOWS: u32 = 64;

/// veth has no `combined` queues and no queue rule, so this spells out what ENA's rules would give.
pub const CONFIG: &str = "\
interfaces:
  - match: {name: ens*}
    xdp: native
    mtu: 3498
    queues: {rx: half, tx: half}
";

/// The indexes leave room for the fallback devices, such as `tunl0`, that some kernels put in each new namespace.
const ENDS: [End; 2] = [
    End {
        name: "ens5",
        index: 105,
        mac: Mac([2, 0, 0, 0, 0, 5]),
        address: Ipv4Addr::new(192, 0, 2, 5),
    },
    End {
        name: "ens6",
        index: 106,
        mac: Mac([2, 0, 0, 0, 0, 6]),
        address: Ipv4Addr::new(192, 0, 2, 6),
    },
];

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Demo {
    pub before: Probed,
    #[serde(skip)]
    pub plan: Plan,
    pub apply: Applied,
    pub after: Probed,
    pub checked: Probed,
    pub second_apply: Applied,
}

pub fn run_demo() -> Result<Demo, NotBegun> {
    sandbox::enter()?;
    let machine = &Machine::open()?;
    let kernel = &machine.kernel;
    sandbox::add_pair(kernel, &ENDS, BOOT_MTU, BOOT_QUEUES)?;
    let peer = &ENDS[1];
    // A veth takes the frames that its peer's program transmits only if it has GRO on.
    let gro = [(Key::Offload("rx-gro".into()), Value::Switch(true))];
    kernel.write(&kernel.link(peer.index)?, Kind::Offloads, &gro.into())?;
    let loaded = &Loaded {
        config: Config::parse(CONFIG).expect("the demo's config is valid"),
        source: "the demo".to_owned(),
        text: CONFIG.to_owned(),
        is_extension: false,
        warnings: Vec::new(),
    };

    let before = probe(machine, &[], None, &mut |_| {})?;
    let plan = preview(machine, loaded)?.plan;
    let apply = apply_by_hand(machine, loaded, &Consent::default(), false)?;
    let mut sent = None;
    let after = probe(machine, &[], Some(Duration::from_millis(200)), &mut |_| {
        sent.get_or_insert_with(|| sandbox::send_flows(peer, TUNED_MTU, FLOWS));
    })?;
    sent.transpose()?;
    let checked = probe(machine, &Check::OPTIONAL, None, &mut |_| {})?;
    let second_apply = apply_by_hand(machine, loaded, &Consent::default(), false)?;
    Ok(Demo {
        before,
        plan,
        apply,
        after,
        checked,
        second_apply,
    })
}

fn probe(
    machine: &Machine,
    checks: &[Check],
    duration: Option<Duration>,
    watch: &mut dyn FnMut(&[XdpReport]),
) -> Result<Probed, NotBegun> {
    let request = ProbeRequest {
        links: &[ENDS[0].name.to_owned()],
        task: ProbeTask {
            checks: checks.into(),
            ..ProbeTask::plain(XdpMode::Native)
        },
        required_checks: Vec::new(),
        object: None,
        duration,
    };
    run_probe(machine, &request, &Consent::default(), watch)
}

impl Demo {
    /// Whether each act went as the demo says that it does.
    pub fn went_well(&self) -> bool {
        any_error(&self.before.findings)
            && self.apply.result == Outcome::Changed
            && self.after.links.iter().any(|link| link.saw_traffic)
            && !any_error(&self.checked.findings)
            && self.second_apply.result == Outcome::Unchanged
    }
}
