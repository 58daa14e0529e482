//! Proves XDP's data path with one node. The probe acts on a neighbour's replies, and the effect is looked for by
//! another route: on the wire, in a packet socket, or in an `AF_XDP` socket.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::error::Error;
use std::net::IpAddr;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use aya::maps::{Array, MapData, XskMap};
use prejoin_core::model::{Check, Link, Observation, PortAction};
use rustix::io::Errno;

use super::errors::root_cause;
use super::orders::{DROP, Orders, REDIRECT, SOLICITATION_SIZE, TO_SOCKET, TX};
use super::requests::Requests;
use super::socket::Socket;
use super::solicit::Asker;
use crate::kernel::Kernel;

const TRIES: u32 = 3;
/// The most replies that the probe acts on in one check.
const ROUND_TRIPS: u32 = 16;
/// For frames that are lost, and for replies to requests from before the count began.
const SLACK: u32 = 4;
const PATIENCE: Duration = Duration::from_millis(300);
/// A reply that the probe has seen is in the network stack long before this.
const TIME_TO_LEAK: Duration = Duration::from_millis(30);
const POLL_INTERVAL: Duration = Duration::from_millis(1);
/// The kernel frees a closed socket's queue in the background.
const TIME_TO_FREE_A_QUEUE: Duration = Duration::from_secs(3);
/// ENA's zero-copy needs frames of one page, and its pages end at this size.
const LARGEST_FRAME: usize = 16384;

type Checked = Result<Observation, Box<dyn Error>>;

/// The maps through which the acting probe is steered.
pub struct Controls {
    pub orders: RefCell<Array<MapData, Orders>>,
    pub sockets: RefCell<XskMap<MapData>>,
}

impl Controls {
    /// From here on the probe counts the neighbour's replies, and acts on the port.
    pub fn prepare(
        &self,
        link: &Link,
        asker: Option<&Asker>,
        port: Option<(PortAction, u16)>,
    ) -> Result<(), Box<dyn Error>> {
        let mut orders = self.read()?;
        if let Some((action, port)) = port {
            orders.port_action = if action == PortAction::Tx { TX } else { DROP };
            orders.port = port.to_be();
        }
        if let Some((asker, mac)) = asker.zip(link.mac) {
            match asker.neighbour {
                IpAddr::V4(address) => fill(&mut orders.neighbour, &address.octets()),
                IpAddr::V6(address) => fill(&mut orders.neighbour, &address.octets()),
            }
            fill(&mut orders.own_mac, &mac.0);
            let size = asker.frame.len().min(SOLICITATION_SIZE);
            orders.request[..size].copy_from_slice(&asker.frame[..size]);
        }
        Ok(self.orders.borrow_mut().set(0, orders, 0)?)
    }

    pub fn has_seen_a_reply(&self) -> bool {
        self.read().is_ok_and(|orders| orders.replies > 0)
    }

    /// For any check but `pass`, which must have worked.
    pub fn check(
        &self,
        kernel: &Kernel,
        link: &Link,
        neighbour: IpAddr,
        check: Check,
    ) -> Observation {
        tracing::debug!("kernel: check {check} on {}", link.name);
        let checked = self.run(kernel, link, neighbour, check);
        match self.order(0, 0).and(checked) {
            Ok(observation) => observation,
            Err(error) => Observation::Error(root_cause(&*error).to_string()),
        }
    }

    fn run(&self, kernel: &Kernel, link: &Link, neighbour: IpAddr, check: Check) -> Checked {
        let asker = Asker::new(kernel, link, neighbour)?;
        match check {
            Check::Pass | Check::Drop => self.drop_a_reply(kernel, link, neighbour),
            Check::Tx => self.send_replies_back(&asker, link, TX),
            Check::Redirect => self.send_replies_back(&asker, link, REDIRECT),
            Check::AfXdp | Check::ZeroCopy => {
                self.read_a_reply(kernel, &asker, link, check == Check::ZeroCopy)
            }
        }
    }

    fn drop_a_reply(&self, kernel: &Kernel, link: &Link, neighbour: IpAddr) -> Checked {
        self.order(DROP, ROUND_TRIPS)?;
        // With a socket from after the order, since what arrived before it proves nothing.
        std::thread::sleep(POLL_INTERVAL);
        let asker = Asker::new(kernel, link, neighbour)?;
        if !self.draw_a_reply(&asker)? {
            return Ok(Observation::Silent(neighbour));
        }
        Ok(if !asker.is_answered_within(TIME_TO_LEAK)? {
            Observation::EffectSeen
        } else if self.read()?.acted >= ROUND_TRIPS {
            Observation::Noisy(neighbour)
        } else {
            Observation::EffectMissing
        })
    }

    /// The probe turns each reply into a new request, so a reply to that shows that the frame has left.
    fn send_replies_back(&self, asker: &Asker, link: &Link, action: u32) -> Checked {
        let mut requests = Requests::like_those_of(asker, link)?;
        self.order(action, ROUND_TRIPS)?;
        let at_start = self.read()?.replies;
        // The replies are read first, so that the request of each is counted too.
        let mut to_the_probe = || {
            let replies = self.read().map_or(0, |now| now.replies - at_start);
            replies.saturating_sub(requests.so_far())
        };

        let started = Instant::now();
        let enough = ROUND_TRIPS - SLACK;
        let mut most = 0;
        for _ in 0..TRIES {
            asker.send()?;
            while most < enough && wait(PATIENCE, || to_the_probe() > most) {
                most += 1;
            }
            if most == enough {
                break;
            }
        }
        if most < enough {
            let has_acted = self.read()?.acted > 0;
            return Ok(if has_acted {
                Observation::EffectMissing
            } else {
                Observation::Silent(asker.neighbour)
            });
        }

        // Replies to the probe end with its budget. Those that no one asked for go on.
        let goes_on = wait(TIME_TO_LEAK.max(2 * started.elapsed()), || {
            to_the_probe() > ROUND_TRIPS + SLACK
        });
        Ok(if goes_on {
            Observation::Noisy(asker.neighbour)
        } else {
            Observation::EffectSeen
        })
    }

    /// Replies need not keep to one queue, so each queue that gets one also gets a socket.
    fn read_a_reply(
        &self,
        kernel: &Kernel,
        asker: &Asker,
        link: &Link,
        zero_copy: bool,
    ) -> Checked {
        let mut sockets = BTreeMap::new();
        self.order(TO_SOCKET, ROUND_TRIPS)?;
        for _ in 0..ROUND_TRIPS {
            let Orders {
                queue,
                replies,
                acted,
                ..
            } = self.read()?;
            if acted >= TRIES {
                break;
            }
            if let Entry::Vacant(vacant) = sockets.entry(queue) {
                let socket = match bind(link, queue, zero_copy) {
                    Err(errno @ (Errno::OPNOTSUPP | Errno::AFNOSUPPORT)) => {
                        return Ok(Observation::Unsupported(errno.to_string()));
                    }
                    Err(errno) => {
                        return Ok(Observation::Error(format!(
                            "cannot bind a socket to queue {queue}: {errno}"
                        )));
                    }
                    Ok(socket) => vacant.insert(socket),
                };
                self.sockets
                    .borrow_mut()
                    .set(queue, socket.descriptor.as_raw_fd(), 0)?;
                // A zero-copy bind restarts the queues too.
                kernel.await_carrier(link);
            }
            asker.send()?;
            let mut has_arrived = false;
            wait(PATIENCE, || {
                has_arrived = sockets
                    .values()
                    .filter_map(Socket::first_frame)
                    .any(|frame| asker.is_answer_in(frame));
                let went_elsewhere = self
                    .read()
                    .is_ok_and(|now| now.replies > replies && !sockets.contains_key(&now.queue));
                has_arrived || went_elsewhere
            });
            if has_arrived {
                return Ok(Observation::EffectSeen);
            }
        }
        Ok(if self.read()?.acted > 0 {
            Observation::EffectMissing
        } else {
            Observation::Silent(asker.neighbour)
        })
    }

    /// Asks until the probe has acted on a reply, and says whether it has.
    fn draw_a_reply(&self, asker: &Asker) -> Result<bool, Box<dyn Error>> {
        for _ in 0..TRIES {
            asker.send()?;
            if wait(PATIENCE, || self.read().is_ok_and(|now| now.acted > 0)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn order(&self, reply_action: u32, budget: u32) -> Result<(), Box<dyn Error>> {
        let orders = Orders {
            reply_action,
            budget,
            acted: 0,
            ..self.read()?
        };
        Ok(self.orders.borrow_mut().set(0, orders, 0)?)
    }

    fn read(&self) -> Result<Orders, aya::maps::MapError> {
        self.orders.borrow().get(&0, 0)
    }
}

fn fill(words: &mut [u16], bytes: &[u8]) {
    for (word, bytes) in words.iter_mut().zip(bytes.as_chunks().0) {
        *word = u16::from_ne_bytes(*bytes);
    }
}

fn bind(link: &Link, queue: u32, zero_copy: bool) -> Result<Socket, Errno> {
    let frame_size =
        u32::try_from(rustix::param::page_size().min(LARGEST_FRAME)).map_err(|_| Errno::RANGE)?;
    let socket = Socket::new(frame_size)?;
    let mut bound = Err(Errno::BUSY);
    wait(TIME_TO_FREE_A_QUEUE, || {
        bound = socket.bind(link.id.index, queue, zero_copy);
        bound != Err(Errno::BUSY)
    });
    bound.map(|()| socket)
}

/// Whether it came to hold in time.
fn wait(time: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let end = Instant::now() + time;
    loop {
        let is_late = Instant::now() > end;
        match holds() {
            false if !is_late => std::thread::sleep(POLL_INTERVAL),
            held => return held,
        }
    }
}
