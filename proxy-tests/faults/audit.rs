//! An independent record of what clients were told, to hold against the table and the ledger.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;

use parking_lot::Mutex;
use serde_json::json;

use super::caller::{Caller, Told};
use crate::harness::{Sql, Stack, text, wait_until};

pub struct Audit {
    pub run: String,
    last_token: AtomicU64,
    reads: Mutex<Vec<(String, Told)>>,
    writes: Mutex<Vec<(u64, Told)>>,
}

impl Audit {
    pub fn start(stack: &Stack) -> Self {
        Self {
            run: stack.mcp().start_run("Keep busy"),
            last_token: AtomicU64::default(),
            reads: Mutex::default(),
            writes: Mutex::default(),
        }
    }

    pub fn read(&self, caller: &mut Caller) -> Told {
        let sql = format!(
            "select id, {} as token from events where id = 1",
            self.next_token()
        );
        let told = caller.read(&sql);
        self.reads.lock().push((sql, told));
        told
    }

    pub fn write(&self, caller: &mut Caller) -> Told {
        let token = self.next_token();
        let told = caller.write(&format!("insert into events (token) values ({token})"));
        self.writes.lock().push((token, told));
        told
    }

    /// Keeps both doors busy while `fault` strikes `times` times, each time after every client
    /// has been served again.
    pub fn under_load(&self, stack: &mut Stack, times: usize, mut fault: impl FnMut(&mut Stack)) {
        let callers: Vec<_> = (0..2)
            .flat_map(|_| Caller::both(stack, &self.run))
            .collect();
        let served: Vec<_> = callers.iter().map(|_| AtomicU64::default()).collect();
        let over = AtomicBool::new(false);
        thread::scope(|scope| {
            let _stop = StopOnDrop(&over);
            for (caller, served) in callers.into_iter().zip(&served) {
                scope.spawn(|| self.keep_busy(caller, served, &over));
            }
            for round in 0..=times {
                for count in &served {
                    count.store(0, Ordering::SeqCst);
                }
                wait_until("every client to be served", || {
                    served.iter().all(|count| count.load(Ordering::SeqCst) >= 5)
                });
                if round < times {
                    fault(stack);
                }
            }
        });
    }

    fn keep_busy(&self, mut caller: Caller, served: &AtomicU64, over: &AtomicBool) {
        // Polling paces a client while there is no service.
        while !over.load(Ordering::SeqCst) {
            wait_until("service to return", || {
                over.load(Ordering::SeqCst)
                    || [self.read(&mut caller), self.write(&mut caller)] == [Told::Done; 2]
            });
            served.fetch_add(1, Ordering::SeqCst);
        }
    }

    /// What was acknowledged is there once, what was refused is not there, and nothing is there twice.
    #[track_caller]
    pub fn verify(&self, stack: &Stack) {
        let mut admin = stack.admin();
        let applied = tally(admin.rows("select token from events where token > 0"));
        for (token, told) in self.writes.lock().iter() {
            let times = applied.get(&token.to_string()).copied().unwrap_or(0);
            assert!(
                fits(*told, times),
                "write {token} was {told:?} and applied {times} times"
            );
        }

        let (reads, recorded_writes) = self.ledger(stack);
        assert_eq!(
            recorded_writes, applied,
            "the ledger and the table should agree"
        );
        for (sql, told) in self.reads.lock().iter() {
            let times = reads.get(sql).copied().unwrap_or(0);
            // A read is recorded before its answer leaves, so one that failed may be recorded too.
            let told = if *told == Told::Done {
                Told::Done
            } else {
                Told::Unknown
            };
            assert!(
                fits(told, times),
                "`{sql}` was {told:?} and recorded {times} times"
            );
        }
    }

    /// The run's answered statements, and the tokens of its inserted rows.
    fn ledger(&self, stack: &Stack) -> (HashMap<String, usize>, HashMap<String, usize>) {
        let (mut mcp, mut reads, mut writes) = (stack.mcp(), Vec::new(), Vec::new());
        let mut arguments = json!({ "runId": self.run, "limit": 200 });
        loop {
            let page = mcp.call("run_history", arguments.clone());
            let records = page["items"].as_array().expect("items");
            for record in records
                .iter()
                .filter(|record| record["status"] == "APPLIED")
            {
                match text(&record["op"]) {
                    "SELECT" => reads.push(text(&record["statement"]).to_owned()),
                    _ => writes.push(record["rowChanges"][0]["after"]["token"].to_string()),
                }
            }
            if page["nextCursor"].is_null() {
                return (tally(reads), tally(writes));
            }
            arguments["cursor"] = page["nextCursor"].clone();
        }
    }

    fn next_token(&self) -> u64 {
        self.last_token.fetch_add(1, Ordering::SeqCst) + 1
    }
}

/// Whether a client that was told this can live with its statement having happened so often.
pub fn fits(told: Told, times: usize) -> bool {
    match told {
        Told::Done => times == 1,
        Told::Failed => times == 0,
        Told::Unknown => times <= 1,
    }
}

fn tally(items: Vec<String>) -> HashMap<String, usize> {
    let mut counts = HashMap::new();
    for item in items {
        *counts.entry(item).or_default() += 1;
    }
    counts
}

/// Ends the load even when the test fails, or the scope would wait for ever.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
    }
}
