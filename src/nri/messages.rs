//! The few fields of ttrpc's and NRI's protobuf messages that the plugin uses. All others are skipped.
//!
//! A container's environment holds its secrets, so no message can be printed.

use prost::Message;
use prost::bytes::Bytes;

pub const RUNTIME_SERVICE: &str = "nri.pkg.api.v1alpha1.Runtime";
/// The bit of `CREATE_CONTAINER` in a plugin's mask of events.
pub const ONLY_CREATE_CONTAINER: i32 = 1 << 3;
pub const CONTAINER_STOPPED: i32 = 4;

#[derive(Message)]
#[prost(skip_debug)]
pub struct Request {
    #[prost(string, tag = 1)]
    pub service: String,
    #[prost(string, tag = 2)]
    pub method: String,
    #[prost(bytes = "bytes", tag = 3)]
    pub payload: Bytes,
}

/// It has no status, since an error would keep the container from starting.
#[derive(Message)]
pub struct Response {
    #[prost(bytes = "vec", optional, tag = 2)]
    pub payload: Option<Vec<u8>>,
}

#[derive(Message)]
pub struct RegisterPlugin {
    #[prost(string, tag = 1)]
    pub name: String,
    /// Two digits, by which containerd orders its plugins.
    #[prost(string, tag = 2)]
    pub index: String,
}

#[derive(Message)]
pub struct ConfigureResponse {
    #[prost(int32, tag = 2)]
    pub events: i32,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct Synchronize {
    #[prost(message, repeated, tag = 1)]
    pub pods: Vec<PodSandbox>,
    /// Each is a [`Container`]. Decoding one at a time keeps a node's worth of variables out of memory.
    #[prost(bytes = "bytes", repeated, tag = 2)]
    pub containers: Vec<Bytes>,
    #[prost(bool, tag = 3)]
    pub more: bool,
}

#[derive(Message)]
pub struct SynchronizeResponse {
    #[prost(bool, tag = 2)]
    pub more: bool,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct CreateContainer {
    #[prost(message, required, tag = 1)]
    pub pod: PodSandbox,
    #[prost(message, required, tag = 2)]
    pub container: Container,
}

#[derive(Message)]
pub struct CreateContainerResponse {
    #[prost(message, optional, tag = 1)]
    pub adjust: Option<Adjustment>,
}

#[derive(Message)]
pub struct PodSandbox {
    #[prost(string, tag = 1)]
    pub id: String,
    #[prost(string, tag = 4)]
    pub namespace: String,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct Container {
    #[prost(string, tag = 1)]
    pub id: String,
    #[prost(string, tag = 2)]
    pub pod_id: String,
    #[prost(string, tag = 3)]
    pub name: String,
    #[prost(int32, tag = 4)]
    pub state: i32,
    /// As bytes, so that one value which is not UTF-8 does not hide the rest.
    #[prost(bytes = "bytes", repeated, tag = 8)]
    pub env: Vec<Bytes>,
}

#[derive(Message)]
pub struct Adjustment {
    #[prost(message, repeated, tag = 4)]
    pub env: Vec<Variable>,
}

#[derive(Message)]
pub struct Variable {
    #[prost(string, tag = 1)]
    pub key: String,
    #[prost(string, tag = 2)]
    pub value: String,
}
