//! What happens just before a statement runs, whichever protocol it came by.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use uuid::Uuid;

use super::Relay;
use super::names::Unsettled;
use super::prepared::Portal;
use super::refusal::Subject;
use super::session::{Assigned, Change, changes_settings};
use crate::pipeline::holds::{self, Stamp};
use crate::pipeline::ledger::{self, Run};
use crate::pipeline::values;
use crate::problem::{Cause, Problem, Result};
use crate::rules::{Argument, Assignment, Kind, Op, Statement, settings};

/// A statement that was sent to run.
#[derive(Default)]
pub struct Execution {
    /// `None`: the portal is unknown to us, so the server will refuse it.
    pub portal: Option<Arc<Portal>>,
    /// The read whose rows come back: the portal itself, or the cursor that it fetches from.
    pub source: Option<Arc<Portal>>,
    pub read: Option<ledger::Read>,
    pub write: Option<Box<Write>>,
    pub assigned: Vec<Assigned>,
    pub rows: u64,
    /// The characters before this statement in the Query that was sent.
    pub offset: usize,
    /// The answer passed a limit, and the rest of it is thrown away.
    pub overrun: Option<Box<Problem>>,
}

pub struct Write {
    pub change_id: Uuid,
    pub run: Arc<Run>,
    pub intent: Arc<str>,
    pub op: Op,
    pub statement: holds::Statement,
    pub portal: Arc<Portal>,
    /// It is its transaction's only write, and nothing comes between it and the commit.
    pub alone: bool,
    /// The row limit of its Execute, or 0.
    pub max_rows: usize,
    versions: String,
}

impl Relay {
    /// The portal that a FETCH or MOVE names now.
    pub(super) fn cursor_of(&self, kind: Option<&Kind>) -> Result<Option<Arc<Portal>>, Unsettled> {
        match kind {
            Some(Kind::Fetch { name } | Kind::Move { name }) => {
                self.portals.find(name.as_bytes(), self.queue.segment())
            }
            _ => Ok(None),
        }
    }

    /// Whether a statement of this kind may be sent now. All but plain reads wait for earlier segments.
    pub(super) fn may_send(&mut self, kind: Option<&Kind>) -> bool {
        let only_reads = kind.is_none_or(|kind| {
            matches!(kind, Kind::Read { .. } | Kind::Fetch { .. } | Kind::Show)
                && !changes_settings(kind)
        });
        only_reads || self.queue.try_make_exclusive()
    }

    /// Decides whether the statement runs, and from then on takes it that it will succeed.
    pub(super) async fn admit(
        &mut self,
        portal: &Arc<Portal>,
        cursor: Option<&Arc<Portal>>,
        ends_segment: bool,
    ) -> Result<Execution> {
        if let Some(cursor) = cursor {
            require_fetchable(portal, cursor)?;
        }
        let source = portal.source().cloned();
        let mut execution = Execution {
            portal: Some(Arc::clone(portal)),
            ..Execution::default()
        };
        if let Some(query) = source.as_deref().and_then(Portal::query) {
            // A portal can outlast a pause.
            if !self
                .agent
                .checker
                .is_current(&query.verdict, &self.ahead.settings().search_path)
            {
                Box::pin(self.agent.checker.admit(&self.agent)).await?;
            }
            execution.read = Some(ledger::Read::new(
                Arc::clone(&self.ahead.settings().run),
                Arc::clone(query.sql()),
                Arc::clone(&query.verdict.table_names),
                source
                    .as_deref()
                    .map(|source| values::readable(&source.params()))
                    .unwrap_or_default(),
            ));
        }
        execution.source = source;
        match (portal.kind(), portal.statement()) {
            (Some(kind), Some(statement)) if !is_plain_read(kind) => {
                Box::pin(self.admit_effects(&mut execution, portal, statement, ends_segment))
                    .await?;
            }
            _ => {}
        }
        Ok(execution)
    }

    async fn admit_effects(
        &mut self,
        execution: &mut Execution,
        portal: &Arc<Portal>,
        statement: &Statement,
        ends_segment: bool,
    ) -> Result<()> {
        let kind = &statement.verdict.kind;
        match kind {
            // A write or a `set_config` runs whole on its first Execute. Later ones only hand out its rows.
            Kind::Write(_) | Kind::Read { .. } if portal.has_run.load(Relaxed) => {}
            Kind::Write(_) => {
                let alone = ends_segment && !self.ahead.in_block() && self.ahead.writes() == 0;
                execution.write = Some(Box::new(self.admit_write(portal, statement, alone).await?));
                self.ahead.note_write();
            }
            Kind::Set(assignment) => {
                execution.assigned = self.admit_settings([assignment], portal).await?;
            }
            Kind::Read { settings, .. } => {
                execution.assigned = self.admit_settings(settings, portal).await?;
            }
            Kind::Begin if self.ahead.in_block() => {}
            Kind::Begin | Kind::Commit { chain: true } | Kind::Rollback { chain: true } => {
                self.seen = ledger::Seen::at_begin(&self.agent, &self.ahead.settings().run).await?;
            }
            Kind::Declare { name, .. } => {
                require_room(self.portals.has_room_for(name.as_bytes()), "open cursors")?;
                self.portals.propose(
                    name.as_bytes(),
                    self.queue.segment(),
                    Arc::new(portal.cursor()),
                );
            }
            // The guard numbers a transaction's rows in a setting, and refuses a number twice.
            Kind::ResetAll
                if self.ahead.writes() > 0 || self.own.applies_hold && self.ahead.in_block() =>
            {
                return Err(Problem::new(Cause::StatementNotAllowed)
                    .saying("RESET ALL cannot run in a transaction that has written: end the transaction first"));
            }
            Kind::Apply => self.own.applies_hold = true,
            Kind::Deallocate(_) | Kind::DiscardAll => self.own.stamp_is_prepared = false,
            _ => {}
        }
        self.ahead.follow(kind, &execution.assigned);
        Ok(())
    }

    async fn admit_write(
        &self,
        portal: &Arc<Portal>,
        statement: &Statement,
        alone: bool,
    ) -> Result<Write> {
        let settings = self.ahead.settings();
        let intent = statement
            .intent()
            .map(Arc::from)
            .or_else(|| settings.intent.clone());
        Ok(Write {
            intent: intent.ok_or_else(|| Problem::new(Cause::IntentRequired))?,
            versions: ledger::versions_for_write(&self.agent, &settings.run, &self.seen).await?,
            change_id: Uuid::now_v7(),
            run: Arc::clone(&settings.run),
            op: statement.verdict.op(),
            statement: holds::Statement {
                sql: Arc::clone(statement.sql()),
                params: portal.params(),
                answer_form: portal.answer_form(),
            },
            portal: Arc::clone(portal),
            alone,
            max_rows: 0,
        })
    }

    async fn admit_settings(
        &self,
        assignments: impl IntoIterator<Item = &Assignment>,
        portal: &Portal,
    ) -> Result<Vec<Assigned>> {
        let startup = self.ahead.startup();
        let params = portal.params();
        let mut assigned = Vec::new();
        for Assignment { name, value, local } in assignments {
            let value = match value {
                Some(Argument::Text(text)) => Some(text.as_str()),
                // Text is the same bytes in either format.
                Some(Argument::Parameter(number)) => {
                    let param = params
                        .get(number.wrapping_sub(1))
                        .and_then(|param| param.value.as_deref());
                    param.map(crate::rules::utf8).transpose()?
                }
                None => None,
            };
            let change = match value {
                Some(value) => {
                    Change::of(&self.agent, settings::check(name, value)?, &startup.run).await?
                }
                None => Change::reset(name, startup),
            };
            assigned.extend(change.map(|change| Assigned {
                change,
                local: *local,
            }));
        }
        Ok(assigned)
    }
}

pub fn require_room(has_room: bool, what: &str) -> Result<()> {
    let (limit, bytes) = (super::names::MAX_NAMES, super::names::MAX_NAMED_BYTES);
    if has_room {
        Ok(())
    } else {
        Err(Problem::invalid(format!(
            "a connection can have {limit} {what}, of {bytes} bytes in all: close some"
        )))
    }
}

/// A FETCH or MOVE runs the portal that it names, past all that we do for an Execute.
fn require_fetchable(fetch: &Portal, cursor: &Arc<Portal>) -> Result<()> {
    let is_rebound = !fetch.has_run.load(Relaxed)
        && matches!(fetch.kind(), Some(Kind::Fetch { .. }))
        && !fetch
            .fetches_from
            .as_ref()
            .is_some_and(|bound| Arc::ptr_eq(bound, cursor));
    let why = if cursor.query().is_none() || !cursor.kind().is_none_or(is_plain_read) {
        "FETCH and MOVE work only on a cursor or on the portal of a plain SELECT"
    } else if is_rebound {
        "the cursor was opened after this FETCH was bound"
    } else {
        return Ok(());
    };
    Err(Problem::new(Cause::StatementNotAllowed).saying(why))
}

fn is_plain_read(kind: &Kind) -> bool {
    matches!(kind, Kind::Read { settings, .. } if settings.is_empty())
}

impl Execution {
    pub fn kind(&self) -> Option<&Kind> {
        self.portal.as_deref()?.kind()
    }

    pub fn hidden_columns(&self) -> usize {
        self.source.as_deref().map_or(0, Portal::hidden_columns)
    }
}

impl Write {
    pub fn stamp(&self) -> Stamp<'_> {
        Stamp {
            change_id: self.change_id,
            run_id: self.run.id,
            intent: &self.intent,
            op: self.op.as_str(),
            statement: &self.statement,
            target: match self.portal.kind() {
                Some(Kind::Write(write)) => write.table.as_ref().map(|table| table.oid),
                _ => None,
            },
            versions: &self.versions,
            alone: self.alone,
        }
    }

    pub fn subject(&self) -> Subject {
        Subject {
            change_id: Some(self.change_id),
            intent: Some(Arc::clone(&self.intent)),
            ..Subject::of(&self.portal)
        }
    }
}
