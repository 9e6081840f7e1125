//! A bounded set of connections to one target. A connection is lent to one borrower at a time, and
//! only to one who asks for the startup parameters that it was opened with.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Once, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Connection, Error, Target, frames};

/// An unused connection is closed after one or two of these.
const IDLE_TIME: Duration = Duration::from_mins(2);
const RESET_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    target: Target,
    size: usize,
    slots: Arc<Semaphore>,
    /// The most recently used is last.
    idle: Mutex<Vec<(Pooled, Instant)>>,
    reaper: Once,
}

struct Pooled {
    connection: Connection,
    startup: Vec<(String, String)>,
}

/// The right to one connection.
pub struct Slot {
    pool: Pool,
    _permit: OwnedSemaphorePermit,
}

/// A borrowed connection. Dropping it cancels what it runs and closes it, since nobody knows its
/// state; `keep` and `release` give it back.
pub struct Lease(Option<(Pooled, Slot)>);

impl Pool {
    pub fn new(target: Target, size: usize) -> Self {
        Self(Arc::new(Shared {
            target,
            size,
            slots: Arc::new(Semaphore::new(size)),
            idle: Mutex::default(),
            reaper: Once::new(),
        }))
    }

    pub fn in_use(&self) -> usize {
        self.0.size - self.0.slots.available_permits()
    }

    pub fn try_slot(&self) -> Option<Slot> {
        Some(Slot {
            _permit: self.0.slots.clone().try_acquire_owned().ok()?,
            pool: self.clone(),
        })
    }

    /// Waits its turn, first come first served.
    pub async fn slot(&self) -> Slot {
        let permit = self.0.slots.clone().acquire_owned().await;
        Slot {
            _permit: permit.expect("the semaphore is never closed"),
            pool: self.clone(),
        }
    }

    fn take_idle(&self, startup: &[(&str, &str)]) -> Option<Pooled> {
        let mut idle = self.0.idle.lock();
        let found = idle.iter().rposition(|(pooled, _)| {
            let opened_with = pooled.startup.iter();
            opened_with
                .map(|(name, value)| (name.as_str(), value.as_str()))
                .eq(startup.iter().copied())
        });
        if found.is_none() && !idle.is_empty() && idle.len() + self.in_use() > self.0.size {
            // The new connection takes the place of the one that has been idle longest.
            idle.remove(0);
        }
        found.map(|index| idle.remove(index).0)
    }

    fn put_idle(&self, pooled: Pooled) {
        self.0.idle.lock().push((pooled, Instant::now()));
        self.0.reaper.call_once(|| {
            tokio::spawn(close_unused(Arc::downgrade(&self.0)));
        });
    }
}

async fn close_unused(pool: Weak<Shared>) {
    loop {
        tokio::time::sleep(IDLE_TIME).await;
        let Some(pool) = pool.upgrade() else { return };
        pool.idle
            .lock()
            .retain(|(_, since)| since.elapsed() < IDLE_TIME);
    }
}

impl Slot {
    pub async fn connect(self, startup: &[(&str, &str)]) -> Result<Lease, Error> {
        while let Some(pooled) = self.pool.take_idle(startup) {
            if pooled.connection.is_usable() {
                return Ok(Lease(Some((pooled, self))));
            }
        }
        let pooled = Pooled {
            connection: Connection::open(&self.pool.0.target, startup).await?,
            startup: (startup.iter())
                .map(|&(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
        };
        Ok(Lease(Some((pooled, self))))
    }
}

impl Lease {
    /// Gives back a connection that has read every reply and holds no session state. A transaction
    /// that failed is rolled back in the background.
    pub fn keep(mut self) {
        if self.status != b'I' {
            self.keep_after(&["rollback"]);
        } else if let Some((pooled, slot)) = self.0.take() {
            slot.pool.put_idle(pooled);
        }
    }

    /// Gives back a connection that has read every reply, once it has been wiped in the background.
    pub fn release(self) {
        if self.status == b'I' {
            self.keep_after(&["discard all"]);
        } else {
            self.keep_after(&["rollback", "discard all"]);
        }
    }

    fn keep_after(mut self, statements: &'static [&str]) {
        if self.status == Connection::BUSY {
            return;
        }
        tokio::spawn(tokio::time::timeout(RESET_TIME, async move {
            for statement in statements {
                self.batch(statement).await.ok()?;
            }
            let (pooled, slot) = self.0.take()?;
            slot.pool.put_idle(pooled);
            Some(())
        }));
    }
}

impl Deref for Lease {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self
            .0
            .as_ref()
            .expect("only a consumed lease is empty")
            .0
            .connection
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self
            .0
            .as_mut()
            .expect("only a consumed lease is empty")
            .0
            .connection
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (Some(borrowed), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current())
        else {
            return;
        };
        // Postgres would run on after a hang-up. A pooler only passes on the cancel of a client that
        // is still there, so the socket stays open until it has.
        runtime.spawn(async move {
            borrowed.0.connection.canceller().cancel().await;
            drop(borrowed);
        });
    }
}

impl Drop for Pooled {
    /// Says goodbye if that takes no waiting, which keeps an error out of the server's log.
    fn drop(&mut self) {
        let link = &mut self.connection.link;
        if link.output.is_empty() {
            frames::put(&mut link.output, b'X', |_| ());
            let _ = link.poll_flush(&mut std::task::Context::from_waker(std::task::Waker::noop()));
        }
    }
}
