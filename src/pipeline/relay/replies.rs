//! The server's replies, matched against the queue on their way to the client.

use std::sync::atomic::Ordering::Relaxed;

use bytes::{Buf, BytesMut};

use super::admission::Execution;
use super::failures::Outcome;
use super::queue::{Asker, Expected, Own};
use super::{End, MAX_MESSAGE_BYTES, Relay, rows};
use crate::pipeline::{failure, holds};
use crate::problem::{Cause, Fact, Problem};
use crate::upstream::frames::{self, HEADER_BYTES};
use crate::upstream::{Fields, FrameError, ServerError};

/// The rows of one SELECT or cursor, over all its fetches.
const MAX_READ_ROWS: u64 = 1_000_000;

impl Relay {
    /// Deals with every whole reply that has arrived. Rows reach the socket only after this returns,
    /// and by then they are recorded.
    pub(super) async fn take_replies(&mut self) -> Result<(), End> {
        self.recorded_bytes = self.client.output.len();
        let taken = self.take_and_record().await;
        if let Err(end) = &taken
            && !matches!(end, End::ServerSaidWhy | End::ClientLeft)
        {
            self.client.output.truncate(self.recorded_bytes);
        }
        taken
    }

    async fn take_and_record(&mut self) -> Result<(), End> {
        loop {
            self.pass_flushes();
            let input = &mut self.server.link.input;
            let unwanted = self.unwanted_reply_bytes.min(input.len());
            input.advance(unwanted);
            self.unwanted_reply_bytes -= unwanted;
            match frames::header(input).map_err(out_of_step)? {
                Some((b'D', bytes)) if bytes > MAX_MESSAGE_BYTES => {
                    self.unwanted_reply_bytes = bytes;
                    let problem =
                        Problem::new(Cause::SizeLimit).with(Fact::Limit, MAX_MESSAGE_BYTES);
                    self.stop_answer(problem).await?;
                }
                Some((b'D', bytes)) if bytes <= input.len() => {
                    if self.take_rows().map_err(out_of_step)? == Rows::OverLimit {
                        let problem =
                            Problem::new(Cause::ReadRowLimit).with(Fact::Limit, MAX_READ_ROWS);
                        self.stop_answer(problem).await?;
                    }
                }
                Some((_, bytes)) if bytes <= input.len() => {
                    let frame = input.split_to(bytes);
                    self.take_reply(&frame).await?;
                }
                _ => return self.record_unfinished_read().await,
            }
        }
    }

    pub(super) async fn record_unfinished_read(&mut self) -> Result<(), End> {
        if let Some(Expected::Result(Execution {
            read: Some(read),
            rows: 1..,
            ..
        })) = self.queue.front_expected()
        {
            read.record_so_far(&self.agent, &mut self.seen).await?;
        }
        Ok(())
    }

    fn pass_flushes(&mut self) {
        while let Some(Expected::Flush) = self.queue.front_expected() {
            self.queue.pop();
            self.outbox.release(&mut self.client.output);
        }
    }

    /// Takes a whole run of rows in one go.
    fn take_rows(&mut self) -> Result<Rows, FrameError> {
        let input = &mut self.server.link.input;
        let run = frames::all(input).take_while(|frame| frame.tag == b'D');
        let execution = match self.queue.front_expected() {
            Some(Expected::Result(execution)) if execution.overrun.is_none() => execution,
            Some(Expected::Result(_) | Expected::Own(_)) => {
                let bytes = run.map(|frame| frame.raw.len()).sum();
                input.advance(bytes);
                return Ok(Rows::Taken);
            }
            _ => return Err(FrameError::Malformed),
        };
        let out = self.outbox.target(&mut self.client.output);
        let start = out.len();
        let hidden = execution.hidden_columns();
        let binary = execution
            .portal
            .as_ref()
            .is_some_and(|portal| portal.is_all_binary);
        let (tracked, rows_before) = execution.source.as_deref().map_or((&[][..], 0), |source| {
            (source.tracked(), source.rows_read.load(Relaxed))
        });
        let (mut taken_bytes, mut outcome) = (0, Rows::Taken);
        for frame in run {
            match &mut execution.read {
                Some(_) if rows_before + execution.rows >= MAX_READ_ROWS => {
                    outcome = Rows::OverLimit;
                    break;
                }
                Some(read) if hidden > 0 => {
                    rows::visible_values(frame.body, hidden, binary, tracked, read)?.put(out, b'D');
                }
                _ => out.extend_from_slice(frame.raw),
            }
            execution.rows += 1;
            taken_bytes += frame.raw.len();
        }
        if self.known.writes() > 0 || execution.write.is_some() {
            self.work.note_row(&out[start..]);
        }
        input.advance(taken_bytes);
        Ok(outcome)
    }

    async fn take_reply(&mut self, frame: &[u8]) -> Result<(), End> {
        let (tag, body) = (frame[0], &frame[HEADER_BYTES..]);
        match (tag, self.queue.front_expected()) {
            (b'E', _) => Box::pin(self.take_error(ServerError::parse(body))).await?,
            (b'N', _) => Box::pin(self.take_notice(ServerError::parse(body))).await,
            (b'S', _) => {
                self.expect_parameter_changes();
                self.server.note_parameter(body);
            }
            (b'T', Some(Expected::Own(Own::Stamp | Own::Trailer))) => {}
            (b'T', Some(Expected::Result(execution))) => {
                let (columns, _) =
                    rows::visible_columns(body, execution.hidden_columns()).map_err(out_of_step)?;
                columns.put(self.out(), b'T');
            }
            (b'C' | b'I' | b's', Some(Expected::Result(_))) => self.take_completion(frame).await?,
            (b'Z', Some(&mut Expected::Ready(boundary))) => {
                self.queue.pop();
                self.take_ready(boundary, Fields::new(body).u8().map_err(out_of_step)?)
                    .await?;
            }
            _ => {
                let expected = self
                    .queue
                    .pop()
                    .ok_or(FrameError::Malformed)
                    .map_err(out_of_step)?
                    .expected;
                self.take_confirmation(frame, expected)
                    .map_err(out_of_step)?;
            }
        }
        Ok(())
    }

    async fn take_notice(&mut self, notice: ServerError) {
        match holds::Effect::from_notice(&notice) {
            Some(effect) => self.outcome = Outcome::Gated(effect),
            None => failure::notice(&self.agent, notice)
                .await
                .write(b'N', self.out()),
        }
    }

    /// The replies that are one frame each.
    fn take_confirmation(&mut self, frame: &[u8], expected: Expected) -> Result<(), FrameError> {
        let body = &frame[HEADER_BYTES..];
        let mut asked_by = Asker::Client;
        match (frame[0], expected) {
            (b'1', Expected::Parsed { asker, .. }) => {
                self.own.unnamed_is_lost &= !self.statements.next_is_unnamed();
                self.statements.confirm();
                asked_by = asker;
            }
            (b'2', Expected::Bound(Some(_))) => self.portals.confirm(),
            (b'3', Expected::StatementClosed(name)) => self.statements.remove(&name),
            (b'3', Expected::PortalClosed(name)) => self.portals.remove(&name),
            (
                b't',
                Expected::Parameters {
                    prepared: Some(prepared),
                    asker,
                },
            ) => {
                let mut fields = Fields::new(body);
                let types = (0..fields.u16()?)
                    .map(|_| fields.u32())
                    .collect::<Result<_, _>>()?;
                prepared.described_types.get_or_init(|| types);
                asked_by = asker;
            }
            (
                tag @ (b'T' | b'n'),
                Expected::Columns {
                    prepared,
                    hidden,
                    asker,
                },
            ) => {
                let columns = (tag == b'T')
                    .then(|| rows::visible_columns(body, hidden))
                    .transpose()?;
                if let Some(prepared) = prepared {
                    prepared
                        .shape
                        .get_or_init(|| columns.as_ref().map_or(0, |(_, shape)| *shape));
                }
                if let (Some((columns, _)), Asker::Client) = (columns, asker) {
                    columns.put(self.out(), b'T');
                    return Ok(());
                }
                asked_by = asker;
            }
            (b'C', Expected::Own(Own::Stamp)) => {
                if !self.known.in_block() {
                    self.outbox.keep();
                }
                asked_by = Asker::Relay;
            }
            (b'1', Expected::Own(Own::StampParsed))
            | (b'2' | b'3', Expected::Own(Own::Step))
            | (b'C', Expected::Own(Own::Trailer)) => asked_by = Asker::Relay,
            _ => return Err(FrameError::Malformed),
        }
        if asked_by == Asker::Client {
            self.out().extend_from_slice(frame);
        }
        Ok(())
    }

    pub(super) fn out(&mut self) -> &mut BytesMut {
        self.outbox.target(&mut self.client.output)
    }
}

#[derive(PartialEq, Eq)]
enum Rows {
    Taken,
    OverLimit,
}

fn out_of_step(_: FrameError) -> End {
    Problem::internal("the database sent a reply that the relay did not expect").into()
}
