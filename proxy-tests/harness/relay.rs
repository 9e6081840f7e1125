//! A loopback TCP relay that can delay traffic and cut connections at a chosen step.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::free_port;

/// Which half of a round trip a cut swallows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lose {
    /// The server never hears it.
    Request,
    /// The server acts on it and the client never learns so.
    Reply,
}

pub struct Relay {
    pub port: u16,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    server_port: u16,
    delay: Duration,
    round_trips: u64,
    /// The number of the round trip to break, and how.
    planned_cut: Option<(u64, Lose)>,
    links: Vec<Arc<Link>>,
    closed: bool,
}

impl Relay {
    pub fn to(server_port: u16) -> Self {
        let port = free_port();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).expect("the port is free");
        let shared = Arc::new(Mutex::new(Shared {
            server_port,
            ..Shared::default()
        }));
        let relay = Self {
            port,
            shared: Arc::clone(&shared),
        };
        thread::spawn(move || {
            for client in listener
                .incoming()
                .flatten()
                .take_while(|_| !shared.lock().closed)
            {
                let server_port = shared.lock().server_port;
                if let Ok(server) = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port)) {
                    Link::open(client, server, &shared);
                }
            }
        });
        relay
    }

    /// The delay in each direction.
    pub fn set_delay(&self, one_way: Duration) {
        self.shared.lock().delay = one_way;
    }

    /// How often, over all connections, a client has spoken first or after the server.
    pub fn round_trips(&self) -> u64 {
        self.shared.lock().round_trips
    }

    /// Cuts every open connection.
    pub fn cut(&self) {
        self.shared
            .lock()
            .links
            .drain(..)
            .for_each(|link| link.cut());
    }

    /// Cuts every open connection, and leads new ones to another server.
    pub fn redirect(&self, server_port: u16) {
        self.shared.lock().server_port = server_port;
        self.cut();
    }

    /// Lets `round_trips` more pass, then cuts the connection that starts the next.
    pub fn cut_after(&self, round_trips: u64, lose: Lose) {
        let mut shared = self.shared.lock();
        shared.planned_cut = Some((shared.round_trips + round_trips + 1, lose));
    }

    /// Calls off a planned cut, and tells whether it was still to come.
    pub fn spare(&self) -> bool {
        self.shared.lock().planned_cut.take().is_some()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.lock().closed = true;
        self.cut();
        // Wakes the listener so that it sees the flag.
        TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).ok();
    }
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    awaiting_reply: AtomicBool,
    losing_reply: AtomicBool,
}

impl Link {
    fn open(client: TcpStream, server: TcpStream, shared: &Arc<Mutex<Shared>>) {
        for stream in [&client, &server] {
            stream.set_nodelay(true).ok();
        }
        let (awaiting_reply, losing_reply) = Default::default();
        let link = Arc::new(Self {
            client,
            server,
            awaiting_reply,
            losing_reply,
        });
        shared.lock().links.push(Arc::clone(&link));
        for upstream in [true, false] {
            let (link, shared) = (Arc::clone(&link), Arc::clone(shared));
            thread::spawn(move || {
                link.pump(upstream, &shared);
                link.cut();
                shared
                    .lock()
                    .links
                    .retain(|other| !Arc::ptr_eq(other, &link));
            });
        }
    }

    /// Reads and writes on separate threads, so that a delay does not limit throughput.
    fn pump(&self, upstream: bool, shared: &Mutex<Shared>) {
        let (mut from, mut to) = if upstream {
            (&self.client, &self.server)
        } else {
            (&self.server, &self.client)
        };
        let (in_flight, arrivals) = mpsc::channel::<(Instant, Vec<u8>)>();
        thread::scope(|scope| {
            scope.spawn(move || {
                for (due, bytes) in arrivals {
                    thread::sleep(due.saturating_duration_since(Instant::now()));
                    to.write_all(&bytes).ok();
                }
            });
            let mut chunk = vec![0; 64 * 1024];
            while let Ok(length @ 1..) = from.read(&mut chunk) {
                let passes = if upstream {
                    self.pass_request(shared)
                } else {
                    self.pass_reply()
                };
                if !passes {
                    break;
                }
                let due = Instant::now() + shared.lock().delay;
                in_flight.send((due, chunk[..length].to_vec())).ok();
            }
            drop(in_flight);
        });
    }

    fn pass_request(&self, shared: &Mutex<Shared>) -> bool {
        if self.awaiting_reply.swap(true, Ordering::SeqCst) {
            return true;
        }
        let mut shared = shared.lock();
        shared.round_trips += 1;
        let current = shared.round_trips;
        let lose = shared
            .planned_cut
            .take_if(|(at, _)| *at == current)
            .map(|(_, lose)| lose);
        self.losing_reply
            .store(lose == Some(Lose::Reply), Ordering::SeqCst);
        lose != Some(Lose::Request)
    }

    fn pass_reply(&self) -> bool {
        self.awaiting_reply.store(false, Ordering::SeqCst);
        !self.losing_reply.load(Ordering::SeqCst)
    }

    fn cut(&self) {
        for stream in [&self.client, &self.server] {
            stream.shutdown(Shutdown::Both).ok();
        }
    }
}
