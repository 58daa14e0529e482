//! NRI's transport: two ttrpc connections, cut into chunks that share one socket. All numbers are big-endian.
//!
//! A chunk is a connection's number, a length and that many bytes. A ttrpc frame is a length, a stream's number, a
//! type, flags and a message. A frame may span chunks.

use std::io::{self, Read, Write};

use prost::Message;
use prost::bytes::Bytes;

use super::messages::{Request, Response};

/// containerd calls the plugin on the first connection, and is called on the second.
const RUNTIME_CALLS: u32 = 1;
const PLUGIN_CALLS: u32 = 2;
const REQUEST: u8 = 1;
const RESPONSE: u8 = 2;
const FIRST_STREAM: u32 = 1;
const NO_FLAGS: u8 = 0;
/// Four times ttrpc's own limit.
const LARGEST_MESSAGE: u32 = 16 << 20;

/// Reading it gives the bytes of containerd's calls, without their chunks.
pub struct Connection<S> {
    socket: S,
    left_in_chunk: u64,
}

pub struct Call {
    pub stream: u32,
    pub request: Request,
}

impl<S: Read + Write> Connection<S> {
    pub fn new(socket: S) -> Self {
        Self {
            socket,
            left_in_chunk: 0,
        }
    }

    /// For the plugin's only call. Its answer is not awaited: if containerd refuses, it closes the socket.
    pub fn call(&mut self, request: &Request) -> io::Result<()> {
        self.send(
            PLUGIN_CALLS,
            FIRST_STREAM,
            REQUEST,
            &request.encode_to_vec(),
        )
    }

    /// A request that cannot be decoded is given as an empty one, so that it is still answered.
    pub fn next_call(&mut self) -> io::Result<Call> {
        loop {
            let length = u32::from_be_bytes(read_array(self)?);
            let stream = u32::from_be_bytes(read_array(self)?);
            let [kind, _flags] = read_array(self)?;
            if length > LARGEST_MESSAGE {
                return Err(io::Error::other(format!(
                    "it sent a message of {length} bytes"
                )));
            }
            let mut message = vec![0; length as usize];
            self.read_exact(&mut message)?;
            if kind == REQUEST {
                return Ok(Call {
                    stream,
                    request: Request::decode(Bytes::from(message)).unwrap_or_default(),
                });
            }
        }
    }

    pub fn answer(&mut self, stream: u32, payload: Vec<u8>) -> io::Result<()> {
        self.send(
            RUNTIME_CALLS,
            stream,
            RESPONSE,
            &Response {
                payload: Some(payload),
            }
            .encode_to_vec(),
        )
    }

    fn send(&mut self, connection: u32, stream: u32, kind: u8, message: &[u8]) -> io::Result<()> {
        let frame = [
            &length_of(message)?[..],
            &stream.to_be_bytes(),
            &[kind, NO_FLAGS],
            message,
        ]
        .concat();
        self.socket
            .write_all(&[&connection.to_be_bytes()[..], &length_of(&frame)?, &frame].concat())
    }
}

impl<S: Read> Read for Connection<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.left_in_chunk == 0 {
            let connection = u32::from_be_bytes(read_array(&mut self.socket)?);
            let length = u32::from_be_bytes(read_array(&mut self.socket)?).into();
            if connection == RUNTIME_CALLS {
                self.left_in_chunk = length;
            } else {
                io::copy(&mut self.socket.by_ref().take(length), &mut io::sink())?;
            }
        }
        let count = self.socket.by_ref().take(self.left_in_chunk).read(buffer)?;
        self.left_in_chunk -= count as u64;
        Ok(count)
    }
}

fn read_array<const N: usize>(source: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    source.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn length_of(bytes: &[u8]) -> io::Result<[u8; 4]> {
    u32::try_from(bytes.len())
        .map(u32::to_be_bytes)
        .map_err(io::Error::other)
}
