//! The CNI of this node, and the MTU that it needs.

use prejoin_core::finding::Result;
use prejoin_core::model::{CniMode, Kind, ObservedLink, PodNetwork};
use prejoin_core::plan::{Active, Observed, cni};

use super::network::under_config;
use crate::kernel::Kernel;
use crate::state::{State, WithoutFrags};

/// The pods as they are now, and the MTU that a config needs of their CNI.
#[derive(Debug, Default)]
pub struct Cni {
    pub network: PodNetwork,
    pub wanted: Option<u32>,
}

impl Cni {
    /// It needs no capability.
    pub fn read(kernel: &Kernel, state: &State, active: &Active) -> Result<Self> {
        let config = &active.config.0;
        let network = under_config(kernel, state, config, active.primary)?;
        let mut links = Vec::new();
        for link in network
            .open_to_pods
            .iter()
            .chain(&network.host_only)
            .cloned()
        {
            let readings = [(Kind::Mtu, kernel.read(&link, Kind::Mtu).unwrap_or_default())].into();
            links.push(ObservedLink {
                link,
                peer: None,
                readings,
            });
        }
        let observed = Observed {
            platform: kernel.platform,
            primary: active.primary,
            objects: active.objects.clone(),
            links,
            proofs: Vec::new(),
            without_frags: state.read::<WithoutFrags>()?.drivers,
            network_files: Vec::new(),
        };
        Ok(Self {
            wanted: cni::wanted_mtu(config, &observed, &network),
            network,
        })
    }

    /// `None` where the active config has nothing to tell aws-node.
    pub fn to_tell(kernel: &Kernel, state: &State) -> Result<Option<Self>> {
        match state.find::<Active>()? {
            Some(active) if active.config.0.cni() == CniMode::Tell => {
                Ok(Some(Self::read(kernel, state, &active)?).filter(|cni| cni.wanted.is_some()))
            }
            _ => Ok(None),
        }
    }
}
