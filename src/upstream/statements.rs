//! The statements that a connection keeps prepared, which saves Postgres parsing and planning them.

use foldhash::HashMap;

use super::{Connection, Error, Param, send};

/// Past this many, those that came only once are dropped; and all are, if that frees less than half.
const MAX_STATEMENTS: usize = 64;

#[derive(Default)]
pub struct Statements {
    /// Unknown until it is asked. A pooler could run a name on a backend that has another statement under it.
    is_direct: Option<bool>,
    by_sql: HashMap<Box<str>, Statement>,
    /// What the statements were prepared under. See [`Connection::keep_statements_of`].
    epoch: u64,
    /// To be closed with the next request, outside any that could skip it.
    unwanted: Vec<String>,
    names_used: u64,
}

struct Statement {
    type_oids: Vec<u32>,
    /// Most text is sent only once, so it is prepared when it comes again.
    name: Option<String>,
}

impl Statements {
    /// After an error, which may have skipped a Parse or come from an outdated plan.
    pub(super) fn forget(&mut self) {
        let names = self.by_sql.drain().filter_map(|(_, known)| known.name);
        self.unwanted.extend(names);
    }
}

impl Connection {
    /// Must come first in a request that uses [`Self::bind_kept`]. A new `epoch` drops what was kept.
    pub async fn keep_statements_of(&mut self, epoch: u64) -> Result<(), Error> {
        if self.statements.is_direct.is_none() {
            self.statements.is_direct = Some(Box::pin(self.is_direct()).await?);
        }
        let kept = &mut self.statements;
        let was_full = kept.by_sql.len() > MAX_STATEMENTS;
        if was_full {
            kept.by_sql.retain(|_, known| known.name.is_some());
        }
        if kept.epoch != epoch || was_full && kept.by_sql.len() > MAX_STATEMENTS / 2 {
            kept.epoch = epoch;
            kept.forget();
        }
        for name in kept.unwanted.drain(..) {
            send::close(&mut self.link.output, b'S', name);
        }
        Ok(())
    }

    /// For a borrower who could otherwise run them by name.
    pub async fn drop_kept_statements(&mut self) -> Result<(), Error> {
        if self.statements.names_used > 0 {
            self.statements = Statements::default();
            self.batch("deallocate all").await?;
        }
        Ok(())
    }

    /// Binds `sql` to the unnamed portal. True if it was prepared in an earlier request.
    pub fn bind_kept(&mut self, sql: &str, params: &[Param]) -> bool {
        let (kept, out) = (&mut self.statements, &mut self.link.output);
        let type_oids = send::declared_types(params);
        let known = kept.by_sql.get_mut(sql);
        let Some(known) = known.filter(|known| known.type_oids == type_oids) else {
            if kept.is_direct == Some(true) {
                let name = None;
                let replaced = kept
                    .by_sql
                    .insert(sql.into(), Statement { type_oids, name });
                kept.unwanted.extend(replaced.and_then(|old| old.name));
            }
            send::unnamed(out, sql, params, &[]);
            return false;
        };
        let was_prepared = known.name.is_some();
        let name = known.name.get_or_insert_with(|| {
            kept.names_used += 1;
            let name = format!("basalt.{}", kept.names_used);
            send::parse(out, &name, sql, &type_oids);
            name
        });
        send::bind(out, "", name, params, &[]);
        was_prepared
    }

    /// Runs one of our own statements, with text results and no description of them.
    pub fn send_kept(&mut self, sql: &str, params: &[Param]) {
        self.bind_kept(sql, params);
        send::execute(&mut self.link.output, "", 0);
    }
}
