//! A plugin of containerd's Node Resource Interface, which lowers the MTU in aws-node's environment as it starts.
//!
//! It sees the secrets of every container, and an error would keep any of them from starting. So it logs nothing of
//! a request, and where it cannot decide, it answers "no change".

mod messages;
mod socket;
#[cfg(test)]
mod tests;
mod wire;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io::{self, ErrorKind, Read, Write};

use prejoin_core::finding::Result;
use prejoin_core::model::{AwsNode, CniMtus, ENI_MTU_VARIABLE, POD_MTU_VARIABLE, VPC_MTU};
use prejoin_core::plan::cni::{FITS, TOLD, mtu_to_tell};
use prost::Message;

use self::messages::{
    Adjustment, CONTAINER_STOPPED, ConfigureResponse, Container, CreateContainer,
    CreateContainerResponse, ONLY_CREATE_CONTAINER, RUNTIME_SERVICE, RegisterPlugin, Request,
    Synchronize, SynchronizeResponse, Variable,
};
use self::socket::NriSocket;
use self::wire::{Call, Connection};
use crate::kernel::Kernel;
use crate::pods::{Cni, NRI_SOCKET};
use crate::state::{PluginRecord, State};
use crate::system::{log, refuse_huge_pages};

const NAMESPACE: &str = "kube-system";
const CONTAINER: &str = "aws-node";

struct Plugin<'a> {
    state: &'a State,
    /// The MTU to tell an aws-node that starts now.
    decide: &'a dyn Fn() -> Option<u32>,
    record: PluginRecord,
    listing: Listing,
}

/// What `Synchronize` has listed so far. It comes in parts, and a container may come before its pod.
#[derive(Default)]
struct Listing {
    system_pods: BTreeSet<String>,
    /// With the id of each one's pod.
    candidates: Vec<(String, AwsNode)>,
}

/// Runs until it is killed.
pub fn run_plugin(kernel: &Kernel, state: &State) -> Result<Infallible> {
    refuse_huge_pages();
    let _only_one = state.lock_for("nri")?;
    Plugin::new(state, &|| decide(kernel, state)).run()
}

/// By the config and the pods as they are at this moment.
fn decide(kernel: &Kernel, state: &State) -> Option<u32> {
    let Cni { wanted, network } = Cni::to_tell(kernel, state)
        .inspect_err(log::finding)
        .ok()??;
    let wanted = wanted?;
    let mtu = mtu_to_tell(wanted, &network);
    if mtu != wanted {
        tracing::warn!(
            "MTU {wanted} would cut off the running pods, which have {mtu}, so aws-node keeps that"
        );
    }
    if mtu < VPC_MTU { Some(mtu) } else { None }
}

impl<'a> Plugin<'a> {
    fn new(state: &'a State, decide: &'a dyn Fn() -> Option<u32>) -> Self {
        // containerd lists what runs, so the plugin has the whole record anew.
        let earlier = state.read().inspect_err(log::finding).unwrap_or_default();
        let record = PluginRecord {
            pid: std::process::id(),
            is_connected: false,
            ..earlier
        };
        Self {
            state,
            decide,
            record,
            listing: Listing::default(),
        }
    }

    fn run(&mut self) -> ! {
        self.save();
        tracing::info!("waiting for containerd on {NRI_SOCKET}");
        loop {
            let Err(error) = self.serve(NriSocket::connect());
            if self.record.is_connected {
                if error.kind() == ErrorKind::UnexpectedEof {
                    tracing::info!("containerd has closed the connection");
                } else {
                    tracing::warn!("lost the connection to containerd: {error}");
                }
                self.record.is_connected = false;
                self.save();
            }
            NriSocket::pause();
        }
    }

    fn serve(&mut self, socket: impl Read + Write) -> io::Result<Infallible> {
        let mut connection = Connection::new(socket);
        self.listing = Listing::default();
        connection.call(&Request {
            service: RUNTIME_SERVICE.to_owned(),
            method: "RegisterPlugin".to_owned(),
            payload: RegisterPlugin {
                name: "prejoin".to_owned(),
                index: "10".to_owned(),
            }
            .encode_to_vec()
            .into(),
        })?;
        loop {
            let Call { stream, request } = connection.next_call()?;
            let payload = request.payload;
            let answer = match request.method.as_str() {
                "Configure" => self.configure().encode_to_vec(),
                "Synchronize" => self
                    .synchronize(Message::decode(payload).unwrap_or_default())
                    .encode_to_vec(),
                "CreateContainer" => self
                    .create(&Message::decode(payload).unwrap_or_default())
                    .encode_to_vec(),
                _ => Vec::new(),
            };
            connection.answer(stream, answer)?;
        }
    }

    fn configure(&mut self) -> ConfigureResponse {
        tracing::info!("connected to containerd");
        self.record.is_connected = true;
        self.save();
        ConfigureResponse {
            events: ONLY_CREATE_CONTAINER,
        }
    }

    /// Learns what an aws-node has that started while the plugin was away.
    fn synchronize(
        &mut self,
        Synchronize {
            pods,
            containers,
            more,
        }: Synchronize,
    ) -> SynchronizeResponse {
        let system_pods = pods.into_iter().filter(|pod| pod.namespace == NAMESPACE);
        self.listing
            .system_pods
            .extend(system_pods.map(|pod| pod.id));
        for container in containers.into_iter().flat_map(Container::decode) {
            if container.name == CONTAINER && container.state != CONTAINER_STOPPED {
                self.listing.candidates.push((
                    container.pod_id.clone(),
                    aws_node(&container, mtus_of(&container)),
                ));
            }
        }
        if !more {
            let Listing {
                system_pods,
                candidates,
            } = std::mem::take(&mut self.listing);
            let running = candidates
                .into_iter()
                .find(|(pod, _)| system_pods.contains(pod))
                .map(|(_, found)| found);
            if running.as_ref().map(|it| &it.container)
                != self.record.aws_node.as_ref().map(|it| &it.container)
            {
                self.record.told = None;
            }
            self.record.aws_node = running;
            self.save();
        }
        // containerd drops a plugin that does not echo this.
        SynchronizeResponse { more }
    }

    fn create(
        &mut self,
        CreateContainer { pod, container }: &CreateContainer,
    ) -> CreateContainerResponse {
        if pod.namespace != NAMESPACE || container.name != CONTAINER {
            return CreateContainerResponse::default();
        }
        let given = mtus_of(container);
        let mut told = (self.decide)();
        if told.take_if(|mtu| *mtu >= given.largest()).is_some() {
            tracing::info!("{FITS}, {}", given.largest());
        }
        let lowered = told.map_or(given, |mtu| given.at_most(mtu));
        self.record.aws_node = Some(aws_node(container, lowered));
        self.record.told = told;
        self.save();
        let Some(mtu) = told else {
            return CreateContainerResponse::default();
        };
        tracing::info!("{TOLD} {mtu}");

        // containerd refuses the container if two plugins set one variable, so only what is too large is set.
        let mut env = Vec::new();
        if lowered.eni_mtu != given.eni_mtu {
            env.push(Variable {
                key: ENI_MTU_VARIABLE.to_owned(),
                value: mtu.to_string(),
            });
        }
        if lowered.pod_mtu != given.pod_mtu {
            env.push(Variable {
                key: POD_MTU_VARIABLE.to_owned(),
                value: mtu.to_string(),
            });
        }
        CreateContainerResponse {
            adjust: Some(Adjustment { env }),
        }
    }

    fn save(&self) {
        if let Err(error) = self.state.replace(&self.record) {
            log::finding(&error.into_warning());
        }
    }
}

fn mtus_of(container: &Container) -> CniMtus {
    CniMtus::of_environment(&container.env)
}

fn aws_node(container: &Container, mtus: CniMtus) -> AwsNode {
    AwsNode {
        container: container.id.clone(),
        mtus: Some(mtus),
    }
}
