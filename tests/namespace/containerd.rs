//! A stand-in for containerd's side of NRI, with its own protobuf code. The VM tests have the real one.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use crate::lab::*;

pub const SOCKET: &str = "/run/nri/nri.sock";

pub struct Containerd {
    stream: UnixStream,
    next_call: u32,
}

pub fn listen() -> UnixListener {
    sh(&format!("mkdir -p /run/nri; rm -f {SOCKET}"));
    UnixListener::bind(SOCKET).unwrap()
}

/// A length-delimited field.
pub fn field(number: u8, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoded = vec![number << 3 | 2];
    let mut length = bytes.as_ref().len();
    while length > 0x7f {
        encoded.push(u8::try_from(length & 0x7f).unwrap() | 0x80);
        length >>= 7;
    }
    encoded.push(length.try_into().unwrap());
    [&encoded, bytes.as_ref()].concat()
}

/// Of a message whose fields are all short and length-delimited.
fn fields(mut message: &[u8]) -> Vec<(u8, &[u8])> {
    let mut all = Vec::new();
    while let [key, length, rest @ ..] = message {
        let (value, later) = rest.split_at((*length).into());
        all.push((key >> 3, value));
        message = later;
    }
    all
}

/// Its id is its namespace.
pub fn pod(namespace: &str) -> Vec<u8> {
    field(1, [field(1, namespace), field(4, namespace)].concat())
}

pub fn container(id: &str, namespace: &str, name: &str, env: &[&str]) -> Vec<u8> {
    let env: Vec<_> = env.iter().flat_map(|entry| field(8, entry)).collect();
    field(
        2,
        [field(1, id), field(2, namespace), field(3, name), env].concat(),
    )
}

impl Containerd {
    /// Takes the plugin's registration, and configures it.
    pub fn accept(listener: &UnixListener) -> Self {
        listener.set_nonblocking(true).unwrap();
        let mut accepted = None;
        wait_until("the plugin connects", || {
            accepted = listener.accept().ok();
            accepted.is_some()
        });
        let mut containerd = Self {
            stream: accepted.unwrap().0,
            next_call: 1,
        };
        containerd
            .stream
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        assert!(String::from_utf8_lossy(&containerd.receive(2, 1)).contains("RegisterPlugin"));
        assert_eq!(containerd.call("Configure", &[]), [0x10, 8]);
        containerd
    }

    /// Gives the answer's payload, having checked that it has no status.
    pub fn call(&mut self, method: &str, payload: &[u8]) -> Vec<u8> {
        let request = [
            field(1, "nri.pkg.api.v1alpha1.Plugin"),
            field(2, method),
            field(3, payload),
        ]
        .concat();
        let frame = [
            &length_of(&request)[..],
            &self.next_call.to_be_bytes(),
            &[1, 0],
            &request,
        ]
        .concat();
        for chunk in frame.chunks(4096) {
            self.stream
                .write_all(&[&1_u32.to_be_bytes()[..], &length_of(chunk), chunk].concat())
                .unwrap();
        }
        let response = self.receive(1, self.next_call);
        self.next_call += 2;
        let [(2, payload)] = fields(&response)[..] else {
            panic!("{response:?}")
        };
        payload.to_vec()
    }

    /// Gives the variables that the plugin sets, as `NAME=value`.
    pub fn create(&mut self, namespace: &str, name: &str, env: &[&str]) -> Vec<String> {
        let id = format!("c{}", self.next_call);
        let answer = self.call(
            "CreateContainer",
            &[pod(namespace), container(&id, namespace, name, env)].concat(),
        );
        let variables = fields(&answer)
            .into_iter()
            .flat_map(|(_, adjustment)| fields(adjustment));
        let parts = variables.map(|(_, variable)| {
            fields(variable)
                .into_iter()
                .map(|(_, text)| text)
                .collect::<Vec<_>>()
        });
        parts
            .map(|parts| String::from_utf8(parts.join(&b'=')).unwrap())
            .collect()
    }

    /// As EKS installs it.
    pub fn create_aws_node(&mut self) -> Vec<String> {
        self.create("kube-system", "aws-node", &["AWS_VPC_ENI_MTU=9001"])
    }

    fn receive(&mut self, connection: u32, stream: u32) -> Vec<u8> {
        let mut headers = [0; 18];
        self.stream.read_exact(&mut headers).unwrap();
        let [on, _, length, of] =
            [0, 4, 8, 12].map(|at| u32::from_be_bytes(headers[at..at + 4].try_into().unwrap()));
        assert_eq!((on, of), (connection, stream));
        let mut message = vec![0; length as usize];
        self.stream.read_exact(&mut message).unwrap();
        message
    }
}

fn length_of(bytes: &[u8]) -> [u8; 4] {
    u32::try_from(bytes.len()).unwrap().to_be_bytes()
}
