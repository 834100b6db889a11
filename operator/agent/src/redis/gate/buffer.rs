//! The bytes on their way in one direction of one connection. An idle connection has no buffer.
//!
//! A full buffer stops the reading, so the sender waits, or the engine applies its own output limits.

use std::{
    io,
    pin::{Pin, pin},
    sync::atomic::{AtomicUsize, Ordering},
    task::{Context, Poll, ready},
};

use larder_protocol::{gate::MAX_HEAD, memory::GATE_BUFFERS};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

/// Only while all buffers together have less than half of [`GATE_BUFFERS`]. The other half serves many more clients.
const MAX_SIZE: usize = 128 * 1024;
/// Once all buffers together exceed [`GATE_BUFFERS`], each may still have this much, so that slow clients stop no other.
const MIN_SIZE: usize = MAX_HEAD;
/// As much as the engine reads at once, so that the gate splits no pipeline that would have arrived whole. Valkey 9 leaves
/// a command unanswered if it arrives in two parts while an earlier one blocks.
const FIRST_READ: usize = 16 * 1024;

static TOTAL: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
pub struct Buffer {
    bytes: Vec<u8>,
    /// How many of the bytes may be written.
    pub cleared: usize,
    /// It follows the size of the last reads.
    read_size: usize,
    /// This buffer's part of `TOTAL`.
    counted: usize,
    needs_flush: bool,
}

impl Buffer {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn is_flushed(&self) -> bool {
        self.bytes.is_empty() && !self.needs_flush
    }

    /// After a write: whether bytes are left that the receiver has not taken.
    pub fn is_blocked(&self) -> bool {
        self.cleared > 0 || self.needs_flush
    }

    /// Returns the number of new bytes, which is 0 at the end of the stream. While the buffer is full it is pending, and
    /// whatever empties the buffer must lead to another call.
    pub fn poll_fill(
        &mut self,
        cx: &mut Context,
        from: &mut (impl AsyncRead + Unpin),
        has_priority: bool,
    ) -> Poll<usize> {
        let limit = match TOTAL.load(Ordering::Relaxed) as u64 {
            total if has_priority || total < GATE_BUFFERS / 2 => MAX_SIZE,
            total if total < GATE_BUFFERS => FIRST_READ,
            _ => MIN_SIZE,
        };
        let room = limit.saturating_sub(self.bytes.len()).min(self.read_size.max(FIRST_READ));
        if room == 0 {
            return Poll::Pending;
        }
        self.bytes.reserve_exact(room);
        // A reset ends the stream like a close does, and what was read before is still passed on.
        let read = ready!(pin!(from.read_buf(&mut self.bytes)).poll(cx)).unwrap_or(0);
        self.read_size = (read * if read >= room { 8 } else { 2 }).min(MAX_SIZE);
        Poll::Ready(read)
    }

    /// Adds bytes that may be written, after the others that may.
    pub fn insert_cleared(&mut self, bytes: &[u8]) {
        self.bytes.splice(self.cleared..self.cleared, bytes.iter().copied());
        self.cleared += bytes.len();
    }

    pub fn replace_last(&mut self, count: usize, with: &[u8]) {
        self.bytes.truncate(self.bytes.len() - count);
        self.bytes.extend(with);
    }

    /// Writes cleared bytes, and returns whether any have left the buffer.
    pub fn write(&mut self, cx: &mut Context, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<bool> {
        let mut written = 0;
        if self.cleared > 0
            && let Poll::Ready(count) = Pin::new(&mut *to).poll_write(cx, &self.bytes[..self.cleared])?
        {
            written = Some(count).filter(|count| *count > 0).ok_or(io::ErrorKind::WriteZero)?;
            self.bytes.drain(..written);
            (self.cleared, self.needs_flush) = (self.cleared - written, true);
        }
        if self.needs_flush {
            self.needs_flush = Pin::new(to).poll_flush(cx)?.is_pending();
        }
        Ok(written > 0)
    }

    /// Call this before the connection waits.
    pub fn trim(&mut self) {
        if self.bytes.len() < self.bytes.capacity() / 2 {
            self.bytes.shrink_to_fit();
        }
        let (before, now) = (std::mem::replace(&mut self.counted, self.bytes.capacity()), self.bytes.capacity());
        if before != now {
            TOTAL.fetch_add(now.wrapping_sub(before), Ordering::Relaxed);
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        TOTAL.fetch_sub(self.counted, Ordering::Relaxed);
    }
}
