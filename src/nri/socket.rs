//! containerd's NRI socket. Every wait on it feeds the unit's watchdog, so only a plugin that hangs is killed.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use crate::pods::NRI_SOCKET;
use crate::system::systemd;

/// containerd starts containers without a plugin that is not connected.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

pub struct NriSocket {
    stream: UnixStream,
    watchdog: Watchdog,
}

struct Watchdog {
    interval: Option<Duration>,
    fed: Instant,
}

impl NriSocket {
    /// Waits for as long as it takes. With NRI turned off, the socket's file may be there all the same.
    pub fn connect() -> Self {
        let mut watchdog = Watchdog {
            interval: systemd::heartbeat_interval(),
            fed: Instant::now(),
        };
        systemd::notify_alive();
        loop {
            if let Ok(stream) = UnixStream::connect(NRI_SOCKET)
                && stream.set_read_timeout(watchdog.interval).is_ok()
            {
                return Self { stream, watchdog };
            }
            watchdog.feed_if_due();
            Self::pause();
        }
    }

    /// Between two tries.
    pub fn pause() {
        std::thread::sleep(RETRY_INTERVAL);
    }
}

impl Read for NriSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            self.watchdog.feed_if_due();
            match self.stream.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                read => return read,
            }
        }
    }
}

impl Write for NriSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

impl Watchdog {
    fn feed_if_due(&mut self) {
        if self
            .interval
            .is_some_and(|interval| self.fed.elapsed() >= interval)
        {
            systemd::notify_alive();
            self.fed = Instant::now();
        }
    }
}
