//! What follows from a statement that has completed, and from a server that is ready again.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::admission::Execution;
use super::failures::Outcome;
use super::queue::{Asker, Boundary, Expected};
use super::report;
use super::session::changes_settings;
use super::{End, Relay};
use crate::pipeline::ledger::{Read, Seen};
use crate::pipeline::metrics;
use crate::problem::Channel;
use crate::rules::Kind;
use crate::upstream::Fields;
use crate::upstream::frames::HEADER_BYTES;

impl Relay {
    /// `CommandComplete`, `EmptyQueryResponse` or `PortalSuspended`.
    pub(super) async fn take_completion(&mut self, frame: &[u8]) -> Result<(), End> {
        let Some(Expected::Result(mut execution)) = self.queue.pop().map(|entry| entry.expected)
        else {
            return Ok(());
        };
        self.inbox.note_answer();
        if let Some(read) = execution.read.take() {
            self.record_read(read, &execution).await?;
        }
        if execution.overrun.is_some() {
            return self.refuse_late(execution);
        }
        let count = rows_in_tag(frame).unwrap_or(execution.rows);
        if count == 0 {
            self.warn_if_rows_are_hidden(&execution).await;
        }
        self.follow(execution, count);
        self.outbox.note_completion();
        self.out().extend_from_slice(frame);
        Ok(())
    }

    pub(super) async fn record_read(
        &mut self,
        read: Read,
        execution: &Execution,
    ) -> Result<(), End> {
        let Some(source) = &execution.source else {
            return Ok(());
        };
        let rows_before = source.rows_read.fetch_add(execution.rows, Relaxed);
        // The fetch that finds a cursor at its end says nothing new.
        if execution.rows > 0 || rows_before == 0 {
            read.finish(&self.agent, &mut self.seen, execution.rows)
                .await?;
        }
        Ok(())
    }

    async fn warn_if_rows_are_hidden(&mut self, execution: &Execution) {
        let portal = match (&execution.source, &execution.write) {
            (Some(source), _) if source.rows_read.load(Relaxed) == 0 => source,
            (_, Some(write)) => &write.portal,
            _ => return,
        };
        let Some(statement) = portal
            .statement()
            .filter(|statement| statement.verdict.has_row_security())
        else {
            return;
        };
        for warning in Box::pin(self.agent.checker.rls_warnings(
            &self.agent,
            &statement.verdict,
            Channel::Wire,
        ))
        .await
        {
            report::put_warning(self.out(), &warning);
        }
    }

    /// Brings our picture of the connection up to a statement that succeeded.
    fn follow(&mut self, execution: Execution, rows: u64) {
        let Some(portal) = execution.portal else {
            return;
        };
        let Some(kind) = portal.kind() else { return };
        let has_run = portal.has_run.swap(true, Relaxed);
        if let Some(write) = execution.write.filter(|_| !has_run) {
            self.known.note_write();
            self.work.note_write(*write, rows);
        }
        match kind {
            Kind::Commit { .. } => self.end_transaction(!self.known.has_failed()),
            Kind::Rollback { .. } => self.end_transaction(false),
            Kind::Declare { .. } => self.portals.confirm(),
            Kind::Close(Some(name)) => self.portals.remove(name.as_bytes()),
            Kind::Close(None) => self
                .portals
                .retain_named(|other| std::ptr::eq(other, &raw const *portal)),
            Kind::Deallocate(Some(name)) => self.statements.remove(name.as_bytes()),
            Kind::Deallocate(None) => self.statements.retain_named(|_| false),
            Kind::DiscardAll => {
                self.statements.retain_named(|_| false);
                self.portals.retain_named(|_| false);
            }
            _ => {}
        }
        self.known.follow(kind, &execution.assigned);
        if changes_settings(kind) {
            self.work.note_setting(Arc::clone(&portal));
        }
        self.work.follow(&self.known);
    }

    fn end_transaction(&mut self, committed: bool) {
        if committed && !self.work.writes().is_empty() {
            self.agent.metrics.count(metrics::Outcome::Write);
            self.agent.metrics.rows_written(self.work.rows_written());
        }
        self.work.clear();
        self.portals.retain_named(|portal| {
            let holdable = portal.is_cursor
                && matches!(
                    portal.prepared.kind(),
                    Some(Kind::Declare { hold: true, .. })
                );
            portal
                .outlives_transaction
                .fetch_or(holdable && committed, Relaxed)
                || holdable && committed
        });
    }

    pub(super) async fn take_ready(&mut self, boundary: Boundary, status: u8) -> Result<(), End> {
        self.server.status = status;
        if matches!(boundary, Boundary::Query(_)) {
            self.statements.remove(b"");
            self.portals.remove(b"");
        }
        let reported_error = match std::mem::replace(&mut self.outcome, Outcome::Fine) {
            Outcome::Fine | Outcome::Gated(_) | Outcome::TryingAgain => false,
            Outcome::Reported => true,
            Outcome::Held(held) => !Box::pin(self.settle_hold(*held)).await?,
        };
        self.outbox.release(&mut self.client.output);
        self.follow_status(self.server.status);

        match boundary {
            Boundary::Sync(Asker::Relay) if reported_error => self.inbox.discard_until_sync(),
            Boundary::Query(Asker::Relay) if reported_error => {
                self.inbox.drop_deferred();
                self.put_ready();
            }
            Boundary::Sync(Asker::Relay) | Boundary::Query(Asker::Relay) => {}
            Boundary::Sync(Asker::Client) | Boundary::Query(Asker::Client) => self.put_ready(),
        }
        Ok(())
    }

    fn follow_status(&mut self, status: u8) {
        let failed = self.known.has_failed();
        if status == b'I' {
            self.end_transaction(!failed);
            self.seen = Seen::default();
            self.own.applies_hold = false;
        }
        self.known.follow_status(status);
        // Only plain reads can have been sent since, so nothing that `ahead` knows is lost.
        if failed {
            self.ahead = self.known.clone();
        } else {
            self.ahead.follow_status(status);
        }
        self.queue.end_exclusive();
    }

    pub(super) fn expect_parameter_changes(&mut self) {
        self.told_parameters
            .get_or_insert_with(|| self.server.parameters.clone());
    }

    /// As Postgres does, it first reports the parameters that differ from what the client last heard.
    fn put_ready(&mut self) {
        if let Some(told) = self.told_parameters.take() {
            for (name, value) in self
                .server
                .parameters
                .iter()
                .filter(|now| !told.contains(now))
            {
                report::put_parameter(&mut self.client.output, name, value);
            }
        }
        self.client
            .output
            .extend_from_slice(&[b'Z', 0, 0, 0, 5, self.server.status]);
        self.inbox
            .note_ready(self.queue.is_empty() && !self.queue.is_mid_segment());
    }
}

/// The count that ends a tag such as `UPDATE 12`.
fn rows_in_tag(frame: &[u8]) -> Option<u64> {
    let tag = Fields::new(&frame[HEADER_BYTES..]).str().ok()?;
    tag.rsplit_once(' ')?.1.parse().ok()
}
