//! The extended protocol's requests: Parse, Bind, Describe, Execute, Close, Flush and Sync.

use std::sync::Arc;

use bytes::Bytes;

use super::admission::{Execution, Write, require_room};
use super::names::Unsettled;
use super::prepared::{Arguments, OWN_NAME, Portal, Prepared};
use super::queue::{Asker, Boundary, Expected, Own};
use super::refusal::{Refusal, Subject};
use super::{End, Progress, Relay};
use crate::pipeline::holds;
use crate::problem::{Cause, Problem};
use crate::rules::{Kind, Statement};
use crate::upstream::frames::HEADER_BYTES;
use crate::upstream::{Fields, FrameError, send};

/// Why a request is not forwarded now.
pub enum Halt {
    /// It needs replies that have not come yet.
    Blocked,
    Refused(Box<Refusal>),
    Malformed,
}

pub type Step<T = ()> = Result<T, Halt>;

impl Relay {
    pub(super) async fn take_frame(&mut self, frame: &Bytes) -> Result<Progress, End> {
        let fields = Fields::new(&frame[HEADER_BYTES..]);
        let step = match frame[0] {
            b'Q' => return self.take_query(fields).await,
            b'P' => self.parse(fields).await,
            b'B' => self.bind(frame, fields).await,
            b'D' => self.describe(frame, fields).await,
            b'E' => self.execute(frame, fields).await,
            b'C' => self.close(frame, fields),
            _ => return self.take_other(frame),
        };
        match step {
            Ok(()) => {}
            Err(Halt::Blocked) => return Ok(Progress::Blocked),
            Err(Halt::Refused(refusal)) => self.refuse(*refusal),
            Err(Halt::Malformed) => return Err(FrameError::Malformed.into()),
        }
        Ok(Progress::Sent)
    }

    fn take_other(&mut self, frame: &[u8]) -> Result<Progress, End> {
        match frame[0] {
            b'H' => self.forward(frame, Expected::Flush),
            b'S' => self.sync(Asker::Client),
            b'F' => {
                let problem = Problem::new(Cause::FunctionNotAllowed)
                    .saying("fast-path function calls are not allowed");
                self.refuse_query(Refusal::bare(problem));
            }
            // Postgres, too, ignores what is left of a COPY that failed.
            b'd' | b'c' | b'f' => {}
            tag => {
                return Err(End::Violation(format!(
                    "invalid frontend message type {tag}"
                )));
            }
        }
        Ok(Progress::Sent)
    }

    async fn parse(&mut self, mut fields: Fields<'_>) -> Step {
        let (name, sql) = (client_name(fields.cstr()?)?, fields.cstr()?);
        let types = (0..fields.u16()?)
            .map(|_| fields.u32())
            .collect::<Result<_, _>>()?;
        require_room(self.statements.has_room_for(name), "prepared statements")?;
        let checked = self
            .check(sql)
            .await
            .and_then(|statements| only_statement(sql, statements));
        if name.is_empty() && checked.is_err() {
            // As after any Parse that fails, the unnamed statement is gone.
            send::close(&mut self.server.link.output, b'S', name);
            self.expect(Expected::Own(Own::Step));
        }
        let mut prepared = Prepared::new(checked.map_err(Halt::Refused)?, types);
        prepared.cursor_hidden = self
            .cursor_of(prepared.kind())?
            .map_or(0, |cursor| cursor.hidden_columns());
        self.note_definition(prepared.kind(), b'S', name);
        let prepared = Arc::new(prepared);
        self.send_parse(name, Arc::clone(&prepared), Asker::Client);
        // Should we ever prepare it again, its result must be shown to be the same.
        if !name.is_empty()
            && prepared
                .statement
                .as_ref()
                .is_some_and(Statement::is_rewritten)
        {
            self.ask_for_description(name, &prepared);
        }
        Ok(())
    }

    async fn bind(&mut self, frame: &Bytes, mut fields: Fields<'_>) -> Step {
        let (portal_name, name) = (client_name(fields.cstr()?)?, client_name(fields.cstr()?)?);
        let Some(prepared) = self.current_statement(name).await? else {
            self.forward(frame, Expected::Bound(None));
            return Ok(());
        };
        require_room(self.portals.has_room_for(portal_name), "open portals")?;
        let mut types = prepared.types().iter();
        let mut needs_types = false;
        let arguments = Arguments::walk(fields.rest(), |binary, value| {
            needs_types |= types.next().is_none_or(|&oid| oid == 0) && binary && value.is_some();
        })?;
        // A binary value cannot be recorded without its type.
        if needs_types || prepared.promised_shape.is_some() {
            self.require_description(name, &prepared)?;
        }
        if prepared
            .promised_shape
            .is_some_and(|promised| prepared.shape.get() != Some(&promised))
        {
            return Err(changed_result_type().into());
        }

        // A named portal can live long, and a slice would keep the whole read buffer alive.
        let rest = fields.rest();
        let kept = if portal_name.is_empty() {
            frame.slice_ref(rest)
        } else {
            Bytes::copy_from_slice(rest)
        };
        let cursor = self.cursor_of(prepared.kind())?;
        let mut portal = Portal::new(prepared, kept, cursor);
        portal.is_all_binary = arguments.is_all_binary();
        let portal = Arc::new(portal);
        let hidden = portal.source().map_or(0, |source| source.hidden_columns());
        self.note_definition(portal.kind(), b'P', portal_name);
        arguments.put_bind(&mut self.server.link.output, frame, hidden);
        self.portals
            .propose(portal_name, self.queue.segment(), Arc::clone(&portal));
        self.expect(Expected::Bound(Some(portal)));
        Ok(())
    }

    async fn describe(&mut self, frame: &[u8], mut fields: Fields<'_>) -> Step {
        let (target, name) = (fields.u8()?, client_name(fields.cstr()?)?);
        let asker = Asker::Client;
        let (prepared, hidden) = match target {
            b'S' => {
                let prepared = self.current_statement(name).await?;
                let hidden = prepared.as_deref().map_or(0, Prepared::hidden_columns);
                self.before_describe(prepared.as_deref().and_then(Prepared::kind), target, name);
                self.expect(Expected::Parameters {
                    prepared: prepared.clone(),
                    asker,
                });
                (prepared, hidden)
            }
            b'P' => {
                let portal = self.find_portal(name)?;
                self.before_describe(portal.as_deref().and_then(Portal::kind), target, name);
                let hidden = portal
                    .as_ref()
                    .and_then(Portal::source)
                    .map_or(0, |source| source.hidden_columns());
                let portal = portal.filter(|portal| !portal.is_cursor);
                (portal.map(|portal| Arc::clone(&portal.prepared)), hidden)
            }
            _ => return Err(Halt::Malformed),
        };
        self.forward(
            frame,
            Expected::Columns {
                prepared,
                hidden,
                asker,
            },
        );
        Ok(())
    }

    async fn execute(&mut self, frame: &[u8], mut fields: Fields<'_>) -> Step {
        let (name, max_rows) = (client_name(fields.cstr()?)?, fields.i32()?);
        let Some(portal) = self.find_portal(name)? else {
            self.forward(frame, Expected::Result(Execution::default()));
            return Ok(());
        };
        let cursor = self.cursor_of(portal.kind())?;
        let next_tag = self.inbox.next_tag(&self.client);
        let commits_writes =
            matches!(portal.kind(), Some(Kind::Commit { .. })) && self.ahead.writes() > 0;
        // What comes next says whether a write commits by itself. The client cannot be waiting
        // for us meanwhile: it is owed nothing before its Flush or Sync.
        let needs_next_tag = commits_writes || matches!(portal.kind(), Some(Kind::Write(_)));
        if !self.may_send(portal.kind()) || needs_next_tag && next_tag.is_none() {
            return Err(Halt::Blocked);
        }
        let ends_segment = next_tag == Some(b'S');
        let mut execution = self
            .admit(&portal, cursor.as_ref(), ends_segment)
            .await
            .map_err(|problem| {
                Halt::Refused(Box::new(Refusal {
                    problem,
                    subject: Subject::of(&portal),
                }))
            })?;
        if let Some(write) = &mut execution.write {
            write.max_rows = usize::try_from(max_rows).unwrap_or(0);
            self.send_stamp(write);
        }
        self.forward(frame, Expected::Result(execution));
        // If this commit is held and then approved, what follows it must still run, so it must not
        // be on its way. A Sync right after a COMMIT has nothing left to commit.
        if commits_writes && !ends_segment {
            self.sync(Asker::Relay);
        }
        Ok(())
    }

    fn close(&mut self, frame: &[u8], mut fields: Fields<'_>) -> Step {
        let expected = match (fields.u8()?, client_name(fields.cstr()?)?) {
            (b'S', name) => Expected::StatementClosed(name.into()),
            (b'P', name) => Expected::PortalClosed(name.into()),
            _ => return Err(Halt::Malformed),
        };
        self.forward(frame, expected);
        Ok(())
    }

    pub(super) fn sync(&mut self, asker: Asker) {
        if asker == Asker::Client {
            self.inbox.note_sync();
        }
        send::sync(&mut self.server.link.output);
        self.expect(Expected::Ready(Boundary::Sync(asker)));
    }

    /// The stamp has a name and a portal of its own: the client's unnamed ones are in use.
    fn send_stamp(&mut self, write: &Write) {
        if !self.own.stamp_is_prepared {
            self.own.stamp_is_prepared = true;
            send::close(&mut self.server.link.output, b'S', OWN_NAME);
            send::parse(
                &mut self.server.link.output,
                OWN_NAME,
                holds::STAMP_SQL,
                &[],
            );
            self.expect(Expected::Own(Own::Step));
            self.expect(Expected::Own(Own::StampParsed));
        }
        let out = &mut self.server.link.output;
        send::bind(out, OWN_NAME, OWN_NAME, &write.stamp().params(), &[]);
        send::execute(out, OWN_NAME, 0);
        send::close(out, b'P', OWN_NAME);
        for own in [Own::Step, Own::Stamp, Own::Step] {
            self.expect(Expected::Own(own));
        }
    }

    fn forward(&mut self, frame: &[u8], expected: Expected) {
        self.server.link.output.extend_from_slice(frame);
        self.expect(expected);
    }

    pub(super) fn expect(&mut self, expected: Expected) {
        self.queue.push(expected, self.inbox.place(), false);
    }
}

fn client_name(name: &[u8]) -> Step<&[u8]> {
    if name == OWN_NAME.as_bytes() {
        return Err(Problem::invalid(format!(
            "the name {OWN_NAME:?} is Basalt's own: choose another"
        ))
        .into());
    }
    Ok(name)
}

fn only_statement(
    sql: &[u8],
    mut statements: Vec<Statement>,
) -> Result<Option<Statement>, Box<Refusal>> {
    if statements.len() <= 1 {
        return Ok(statements.pop());
    }
    let problem = Problem::new(Cause::MultipleStatements)
        .saying("cannot insert multiple commands into a prepared statement")
        .with_sql_state("42601");
    Err(Box::new(Refusal {
        problem,
        subject: Subject::of_text(sql),
    }))
}

/// Drivers know this error by Postgres's state and words, and answer it by preparing again.
fn changed_result_type() -> Problem {
    Problem::new(Cause::SqlError)
        .saying(super::report::CHANGED_RESULT_TYPE)
        .with_sql_state("0A000")
}

impl From<Problem> for Halt {
    fn from(problem: Problem) -> Self {
        Self::Refused(Box::new(Refusal::bare(problem)))
    }
}

impl From<FrameError> for Halt {
    fn from(_: FrameError) -> Self {
        Self::Malformed
    }
}

impl From<Unsettled> for Halt {
    fn from(_: Unsettled) -> Self {
        Self::Blocked
    }
}
