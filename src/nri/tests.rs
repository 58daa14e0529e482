//! The expected bytes are those that containerd 1.7, 2.1 and 2.2 accepted.

use std::io::{self, Cursor, Read, Write};

use prejoin_core::testing::seeded;
use prejoin_core::text::hex;
use proptest::prelude::*;

use super::messages::{CreateContainer, Request};
use super::*;
use crate::state::State;

const REGISTER: &str = "00000002000000470000003d0000000101000a1c6e72692e706b672e6170692e7631616c706861312e52756e74696d65\
                        120e5265676973746572506c7567696e1a0d0a077072656a6f696e12023130";
const CONFIGURED: &str = "000000010000000e0000000400000001020012021008";
const BOTH_MTUS: &str = "00000001000000380000002e000000050200122c0a2a22170a0f4157535f5650435f454e495f4d5455120433343938\
                         220f0a07504f445f4d5455120433343938";
const NO_CHANGE: &str = "000000010000000c000000020000000702001200";

struct Socket {
    input: Cursor<Vec<u8>>,
    output: Vec<u8>,
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read(buffer)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.output.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// All that the plugin sends, until `input` ends.
fn replies_to(input: Vec<u8>) -> String {
    let dir = tempfile::tempdir().unwrap();
    let mut socket = Socket {
        input: Cursor::new(input),
        output: Vec::new(),
    };
    let Err(_) = Plugin::new(&State::at(dir.path()), &|| Some(3498)).serve(&mut socket);
    hex(&socket.output)
}

fn frame(stream: u32, method: &str, payload: Vec<u8>) -> Vec<u8> {
    let request = Request {
        service: String::new(),
        method: method.to_owned(),
        payload: payload.into(),
    };
    let length = u32::try_from(request.encoded_len()).unwrap();
    [
        &length.to_be_bytes()[..],
        &stream.to_be_bytes(),
        &[1, 0],
        &request.encode_to_vec(),
    ]
    .concat()
}

fn chunk(connection: u32, bytes: &[u8]) -> Vec<u8> {
    [
        &connection.to_be_bytes()[..],
        &u32::try_from(bytes.len()).unwrap().to_be_bytes(),
        bytes,
    ]
    .concat()
}

fn creation(namespace: &str, env: &[&'static [u8]]) -> Vec<u8> {
    let mut request = CreateContainer::default();
    request.pod.namespace = namespace.to_owned();
    request.container.name = CONTAINER.to_owned();
    request.container.env = env.iter().map(|entry| (*entry).into()).collect();
    request.encode_to_vec()
}

#[test]
fn a_message_past_the_limit_ends_the_connection_unread() {
    assert_eq!(replies_to(chunk(1, &[0xff; 10])), REGISTER);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_answers_are_the_same_however_the_calls_are_cut_into_chunks(size in 1..200_usize, other: Vec<u8>) {
        let env: [&[u8]; 3] = [b"AWS_VPC_ENI_MTU=9001", b"SECRET=\xff", b"POD_MTU=8000"];
        let calls = [
            frame(1, "Configure", Vec::new()),
            frame(5, "CreateContainer", creation(NAMESPACE, &env)),
            frame(7, "CreateContainer", creation("default", &env)),
        ];
        let input = calls.concat().chunks(size).flat_map(|part| [chunk(1, part), chunk(2, &other)].concat()).collect();
        prop_assert_eq!(replies_to(input), [REGISTER, CONFIGURED, BOTH_MTUS, NO_CHANGE].concat());
    }

    #[test]
    fn whatever_is_asked_of_it_the_plugin_answers_without_an_error(
        method in "CreateContainer|StateChange|Shutdown|",
        payload: Vec<u8>,
    ) {
        prop_assert_eq!(replies_to(chunk(1, &frame(7, &method, payload))), [REGISTER, NO_CHANGE].concat());
    }
}
