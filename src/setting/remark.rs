//! What a setting has to say when it cannot simply be resolved. Each kind may add remarks of its own.

use crate::config::XdpMode;
use crate::finding::{Explain, list};
use crate::plan::drivers::Cap;

pub type AnyRemark = Box<dyn Remark>;

pub trait Remark: Explain {
    fn weight(&self) -> Weight {
        Weight::Refusal
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    /// A refusal, after which a probe would only be refused as well.
    RulesOutXdp,
    Refusal,
    Warning,
    /// The setting waits for something, and fails nothing meanwhile.
    Wait,
}

/// The refusals that settings share.
#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    #[error("{link} has no {setting}")]
    Unsupported { link: String, setting: String, supported: Vec<String> },
    #[error("{setting} cannot be {wanted} on {link}, which takes {min} to {max}")]
    OutOfRange { link: String, setting: String, wanted: u32, min: u32, max: u32 },
    #[error("{link} cannot run {mode} XDP with {setting} {wanted}: the limit is {}", cap.limit)]
    ContradictsXdp { link: String, setting: String, wanted: u32, mode: XdpMode, cap: Cap },
}

impl<T: Remark + 'static> From<T> for AnyRemark {
    fn from(remark: T) -> Self {
        Box::new(remark)
    }
}

impl Remark for Unfit {
    fn weight(&self) -> Weight {
        if matches!(self, Self::ContradictsXdp { .. }) { Weight::RulesOutXdp } else { Weight::Refusal }
    }
}

impl Explain for Unfit {
    fn fix(&self) -> String {
        match self {
            Self::Unsupported { supported, .. } if supported.is_empty() => {
                "remove it, or give this link a rule of its own: its driver has no setting of that kind".to_owned()
            }
            Self::Unsupported { supported, .. } => {
                format!(
                    "use what the card has: {}",
                    list(supported.iter().filter_map(|setting| setting.rsplit('.').next()))
                )
            }
            Self::OutOfRange { min, max, .. } => format!("give a value from {min} to {max}"),
            Self::ContradictsXdp { setting, cap, .. } if setting == super::mtu::MTU => {
                format!("remove `mtu` to get {0}, and set AWS_VPC_ENI_MTU={0} on the VPC CNI", cap.ceiling)
            }
            Self::ContradictsXdp { setting, cap, .. } => format!("remove `{setting}` to get {}", cap.ceiling),
        }
    }
}
