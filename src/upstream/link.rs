//! A socket with a buffer each way. All state is in the buffers, so every future here can be
//! dropped at any point and started again.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use super::Error;
use super::frames::{self, Frame, FrameError, HEADER_BYTES};

/// Reads start small, which keeps idle connections cheap, and double while they come back full.
const FIRST_READ_BYTES: usize = 4 << 10;
const LARGEST_READ_BYTES: usize = 256 << 10;
/// A buffer that has held more than this is given back once it is empty.
const KEPT_BUFFER_BYTES: usize = 1 << 20;

pub struct Link<S> {
    pub io: S,
    pub input: BytesMut,
    pub output: BytesMut,
    pub max_frame_bytes: usize,
    read_bytes: usize,
    input_is_oversized: bool,
    output_is_oversized: bool,
}

/// A frame that has been taken off a link.
#[derive(Clone, Debug)]
pub struct Message {
    pub tag: u8,
    pub raw: Bytes,
}

impl Message {
    pub fn body(&self) -> &[u8] {
        &self.raw[HEADER_BYTES..]
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Link<S> {
    pub fn new(io: S, max_frame_bytes: usize) -> Self {
        Self {
            io,
            input: BytesMut::new(),
            output: BytesMut::new(),
            max_frame_bytes,
            read_bytes: FIRST_READ_BYTES,
            input_is_oversized: false,
            output_is_oversized: false,
        }
    }

    pub fn peek(&self) -> Result<Option<Frame<'_>>, FrameError> {
        frames::first(&self.input, self.max_frame_bytes)
    }

    /// Reads once into `input`. Zero is the end of the stream.
    pub fn poll_fill(&mut self, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        if self.input_is_oversized && self.input.is_empty() {
            self.input = BytesMut::new();
            self.input_is_oversized = false;
        }
        if self.input.capacity() - self.input.len() < self.read_bytes / 2 {
            self.input.reserve(self.read_bytes);
        }
        let count = ready!(pin!(self.io.read_buf(&mut self.input)).poll(context))?;
        if self.input.len() == self.input.capacity() {
            self.read_bytes = (self.read_bytes * 2).min(LARGEST_READ_BYTES);
        }
        self.input_is_oversized |= self.input.len() > KEPT_BUFFER_BYTES;
        Poll::Ready(Ok(count))
    }

    /// Writes all of `output`.
    pub fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.output_is_oversized |= self.output.len() > KEPT_BUFFER_BYTES;
        while !self.output.is_empty() {
            match ready!(Pin::new(&mut self.io).poll_write(context, &self.output))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count if count == self.output.len() => self.output.clear(),
                count => self.output.advance(count),
            }
        }
        if std::mem::take(&mut self.output_is_oversized) {
            self.output = BytesMut::new();
        }
        Pin::new(&mut self.io).poll_flush(context)
    }

    pub async fn fill(&mut self) -> io::Result<usize> {
        poll_fn(|context| self.poll_fill(context)).await
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        poll_fn(|context| self.poll_flush(context)).await
    }

    /// Waits until `input` starts with a whole frame. `output` is written meanwhile: a peer that
    /// answers a long pipeline before it has read all of it would otherwise deadlock with us.
    pub async fn wait_for_frame(&mut self) -> Result<(u8, usize), Error> {
        self.wait_for_frame_within(self.max_frame_bytes).await
    }

    #[inline]
    pub async fn wait_for_frame_within(&mut self, max_bytes: usize) -> Result<(u8, usize), Error> {
        poll_fn(|context| {
            loop {
                if let Some(frame) = frames::first(&self.input, max_bytes)? {
                    return Poll::Ready(Ok((frame.tag, frame.raw.len())));
                }
                // A peer that has hung up may have said why, so reading goes on after a failed write.
                let written = self.poll_flush(context);
                match (self.poll_fill(context), written) {
                    (Poll::Ready(Ok(0)), _) => return Poll::Ready(Err(Error::closed())),
                    (Poll::Ready(Ok(_)), _) => {}
                    (Poll::Ready(Err(error)), _) | (_, Poll::Ready(Err(error))) => {
                        return Poll::Ready(Err(Error::Lost(error)));
                    }
                    (Poll::Pending, _) => return Poll::Pending,
                }
            }
        })
        .await
    }

    pub async fn next(&mut self) -> Result<Message, Error> {
        let (tag, bytes) = self.wait_for_frame().await?;
        let raw = self.input.split_to(bytes).freeze();
        Ok(Message { tag, raw })
    }
}
