//! The open connections, so that a cancel request or a shutdown can reach them.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

use crate::pipeline::relay::Interrupt;

/// Interrupts that may wait for one connection. More cancel requests than this add nothing.
const MAX_WAITING_INTERRUPTS: usize = 8;

/// What a client must show to cancel. It is ours, not the server's: the server's key outlives the
/// client, because its connection is reused.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub process_id: i32,
    pub secret: Box<[u8]>,
}

#[derive(Default)]
pub struct Registry {
    connections: Mutex<HashMap<Key, mpsc::Sender<Interrupt>>>,
}

/// Keeps a connection in the registry until it is dropped.
pub struct Entry<'a> {
    registry: &'a Registry,
    pub key: Key,
}

impl Key {
    pub fn new(process_id: i32, minor_version: u16) -> Self {
        // Protocol 3.2 made room for a longer secret. The first four bytes of a UUID are all random.
        let bytes = if minor_version >= 2 { 16 } else { 4 };
        Self {
            process_id,
            secret: Uuid::new_v4().as_bytes()[..bytes].into(),
        }
    }
}

impl Registry {
    pub fn enter(&self, key: Key) -> (Entry<'_>, mpsc::Receiver<Interrupt>) {
        let (sender, receiver) = mpsc::channel(MAX_WAITING_INTERRUPTS);
        self.connections.lock().insert(key.clone(), sender);
        (
            Entry {
                registry: self,
                key,
            },
            receiver,
        )
    }

    /// Returns once the cancel has been delivered, so it cannot hit the client's next statement.
    pub async fn cancel(&self, key: &Key) {
        let (delivered, wait) = oneshot::channel();
        if let Some(connection) = self.connections.lock().get(key) {
            connection.try_send(Interrupt::Cancel(delivered)).ok();
        } else {
            return;
        }
        wait.await.ok();
    }

    pub fn drain(&self) {
        for connection in self.connections.lock().values() {
            connection.try_send(Interrupt::Drain).ok();
        }
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        self.registry.connections.lock().remove(&self.key);
    }
}
