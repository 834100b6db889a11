//! Copies one client's commands to the engine, and the replies back. The two directions never wait for each other, since a
//! client may send a long pipeline before it reads.

use std::{
    collections::VecDeque,
    future::poll_fn,
    io,
    net::IpAddr,
    pin::Pin,
    sync::{Arc, atomic::Ordering},
    task::{Context, Poll},
    time::Duration,
};

use larder_protocol::gate::{Barrier, Hold, Release, Routing, Session, Ticket};
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    time::{sleep, timeout},
};

use super::{
    buffer::Buffer,
    reply_size::ReplySizeGuard,
    slow_reader::SlowReader,
    state::{Gate, GateState},
    upstream::Upstreams,
};
use crate::{redis::clock, stream::Stream};

/// A client that the engine has disconnected is closed once it has read nothing for this long.
const LINGER: Duration = Duration::from_secs(10);

/// What the clients of one engine process share.
pub struct RelayContext {
    pub gate: Arc<Gate>,
    pub upstreams: Upstreams,
    pub reply_size: ReplySizeGuard,
}

pub struct Relay {
    context: Arc<RelayContext>,
    session: Session,
    client: Box<dyn Stream>,
    /// `None` once the engine has closed the connection.
    upstream: Option<Box<dyn Stream>>,
    commands: Buffer,
    replies: Buffer,
    slow_reader: SlowReader,
    /// The replies that are not cleared yet: how many bytes wait for each ticket.
    held: VecDeque<(Ticket, usize)>,
    /// The rule's term when this client last looked.
    term: u64,
    client_ended: bool,
    /// The engine reads no more commands.
    upstream_shut: bool,
    /// The connection ends when the replies have been sent.
    ending: bool,
    is_busy: bool,
    registered: Option<u64>,
}

/// What cannot be done by polling.
enum Interruption {
    Close,
    Reconnect,
    Move(IpAddr),
    Measure { database: u32, key: Vec<u8> },
    AllowReads,
}

impl Relay {
    pub fn new(context: Arc<RelayContext>, session: Session, client: Box<dyn Stream>, engine: Box<dyn Stream>) -> Self {
        Self {
            context,
            session,
            client,
            upstream: Some(engine),
            commands: Buffer::default(),
            replies: Buffer::default(),
            slow_reader: SlowReader::default(),
            held: VecDeque::new(),
            term: 0,
            client_ended: false,
            upstream_shut: false,
            ending: false,
            is_busy: false,
            registered: None,
        }
    }

    /// The rare steps are boxed, so that they do not add to the size of every connection.
    pub async fn run(&mut self) -> io::Result<()> {
        loop {
            match poll_fn(|cx| self.poll(cx)).await? {
                Interruption::Close => return Box::pin(self.close()).await,
                Interruption::Reconnect => Box::pin(self.connect(None)).await?,
                Interruption::Move(primary) => return Box::pin(self.forward(primary)).await,
                Interruption::AllowReads => self.commands.insert_cleared(self.session.allow_reads()),
                Interruption::Measure { database, key } => {
                    if Box::pin(self.context.reply_size.fits(database, &key)).await {
                        self.session.measured();
                    } else {
                        (self.client_ended, self.commands) = (true, Buffer::default());
                    }
                }
            }
        }
    }

    /// Connects to this primary, or else to this pod's engine.
    async fn connect(&mut self, primary: Option<IpAddr>) -> io::Result<()> {
        self.upstream = Some(self.context.upstreams.restore(primary, self.session.setup().collect()).await?);
        Ok(())
    }

    /// Passes the client to the primary until the next failover. A connection to a lost node would hang for minutes.
    async fn forward(&mut self, primary: IpAddr) -> io::Result<()> {
        let mut failovers = self.context.gate.failover_epoch.subscribe();
        self.connect(Some(primary)).await?;
        self.session.moved();
        tokio::select! {
            // After a move, the only interruption is the end.
            end = poll_fn(|cx| self.poll(cx)) => end?,
            _ = failovers.changed() => return Err(io::ErrorKind::ConnectionAborted.into()),
        };
        self.close().await
    }

    async fn close(&mut self) -> io::Result<()> {
        if self.close_delay().is_some() { Ok(()) } else { timeout(LINGER, self.client.shutdown()).await? }
    }

    fn close_delay(&self) -> Option<Duration> {
        self.context
            .gate
            .lock()
            .releases
            .rule
            .close_delay
            .filter(|_| self.session.expects_replies() && !self.client_ended)
    }

    fn poll(&mut self, cx: &mut Context) -> Poll<io::Result<Interruption>> {
        loop {
            let mut progress = self.read_replies(cx)?;
            progress |= self.write_replies(cx)?;
            progress |= self.read_commands(cx);
            if let Some(interruption) = self.admit_commands(cx)? {
                return Poll::Ready(Ok(interruption));
            }
            progress |= self.write_commands(cx);
            if self.ending && self.replies.is_flushed() {
                return Poll::Ready(Ok(Interruption::Close));
            }
            if !progress {
                // A handover does not wait for a client that has stopped reading.
                let has_replies = self.session.expects_replies() || !self.held.is_empty();
                self.set_busy(has_replies && self.slow_reader.time().is_zero());
                self.commands.trim();
                self.replies.trim();
                return Poll::Pending;
            }
        }
    }

    /// Reads from the engine, and clears the replies that may be sent. Returns whether anything was read.
    fn read_replies(&mut self, cx: &mut Context) -> io::Result<bool> {
        let is_replica = self.session.is_replica();
        let read = self.upstream.as_mut().map_or(Poll::Pending, |from| self.replies.poll_fill(cx, from, is_replica));
        if read.is_pending() && self.held.is_empty() {
            return Ok(false);
        }
        // Only a rule that is read after a reply can say which role the engine had when it replied.
        let context = self.context.clone();
        let mut state = context.gate.lock();
        self.check_term(&state)?;
        match read {
            Poll::Ready(0) => {
                self.ending = !self.session.outlives_engine(state.releases.rule.routing) || self.client_ended;
                self.upstream = None;
            }
            Poll::Ready(mut count) => {
                let new = &self.replies.bytes()[self.replies.bytes().len() - count..];
                let shows_write = self.session.receive(new);
                if let Some(filtered) = self.session.filter(new, &state.directory) {
                    self.replies.replace_last(count, &filtered);
                    count = filtered.len();
                }
                let ticket = shows_write.then(|| state.releases.ticket(clock::now())).flatten();
                ticket.inspect(|_| context.gate.round_wanted.notify_one());
                match self.held.back_mut() {
                    Some((last, bytes)) if ticket.is_none_or(|ticket| ticket == *last) => *bytes += count,
                    _ if let Some(ticket) = ticket => self.held.push_back((ticket, count)),
                    _ => self.replies.cleared += count,
                }
                self.ending |= state.closing && self.session.is_idle();
            }
            Poll::Pending => {}
        }
        while let Some((_, bytes)) = self.held.pop_front_if(|(it, _)| state.releases.release(*it) == Release::Now) {
            self.replies.cleared += bytes;
        }
        if !self.held.is_empty() {
            state.wake_on_change(cx.waker(), &mut self.registered);
        }
        Ok(read.is_ready())
    }

    fn write_replies(&mut self, cx: &mut Context) -> io::Result<bool> {
        if self.replies.write(cx, &mut self.client)? {
            self.slow_reader = SlowReader::default();
            return Ok(true);
        }
        if !self.replies.is_blocked() || self.slow_reader.poll_tick(cx).is_pending() {
            return Ok(false);
        }
        // With a full buffer, the end of the engine's stream is never read. An empty write shows it.
        let is_closed = |to: &mut Box<dyn Stream>| matches!(Pin::new(to).poll_write(cx, &[]), Poll::Ready(Err(_)));
        if self.slow_reader.time() >= LINGER && (self.ending || self.upstream.as_mut().is_some_and(is_closed)) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(true)
    }

    /// Fails if the engine has stopped being the primary before one of this client's writes was acknowledged.
    fn check_term(&mut self, state: &GateState) -> io::Result<()> {
        let has_changed = std::mem::replace(&mut self.term, state.releases.rule.term) != self.term;
        if has_changed && (self.session.awaits_write() || !self.held.is_empty()) {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        Ok(())
    }

    fn read_commands(&mut self, cx: &mut Context) -> bool {
        if self.client_ended || self.ending {
            return false;
        }
        let read = self.commands.poll_fill(cx, &mut self.client, self.session.is_replica());
        self.client_ended = read == Poll::Ready(0);
        read.is_ready()
    }

    fn admit_commands(&mut self, cx: &mut Context) -> io::Result<Option<Interruption>> {
        let mut barrier = None;
        if self.commands.cleared < self.commands.bytes().len() && !self.ending {
            // Before the rule is read: a handover sets the rule, and then waits for the busy clients.
            self.set_busy(true);
            let context = self.context.clone();
            let mut state = context.gate.lock();
            self.check_term(&state)?;
            let (commands, mut routing) = (state.commands.clone(), state.releases.rule.routing);
            routing.hold = routing.hold.or(state.moving_slots.then_some(Hold::SlotMove));
            // Not for every client, since a replica's rule may not change for months, and a waker keeps its task's memory.
            if self.session.may_have_to_wait(routing) {
                state.wake_on_change(cx.waker(), &mut self.registered);
            }
            self.ending = state.closing && self.session.is_idle();
            drop(state);
            if self.ending {
                return Ok(None);
            }
            let routing = Routing { checks_reply_size: context.reply_size.is_needed(routing), ..routing };
            let admission = self.session.admit(&self.commands.bytes()[self.commands.cleared..], &commands, routing);
            self.commands.cleared += admission.bytes;
            barrier = admission.barrier;
        }
        Ok(match barrier {
            _ if self.ending => None,
            _ if self.commands.cleared > 0 => self.upstream.is_none().then_some(Interruption::Reconnect),
            Some(Barrier::Move(primary)) => Some(Interruption::Move(primary)),
            Some(Barrier::Measure { database, key }) => Some(Interruption::Measure { database, key }),
            Some(Barrier::AllowReads) => Some(Interruption::AllowReads),
            Some(Barrier::Wait) if !self.client_ended => None,
            // As a paused engine does. A pop would otherwise take a job for a worker that has left.
            Some(Barrier::Wait) => {
                self.commands = Buffer::default();
                self.pass_on_end(cx);
                None
            }
            None => {
                self.pass_on_end(cx);
                None
            }
        })
    }

    /// Tells the engine if the client has ended its side. The replies to its last commands may still be read.
    fn pass_on_end(&mut self, cx: &mut Context) {
        if self.client_ended && !self.upstream_shut {
            match &mut self.upstream {
                Some(upstream) => self.upstream_shut = Pin::new(upstream).poll_shutdown(cx).is_ready(),
                None => self.ending = true,
            }
        }
    }

    fn write_commands(&mut self, cx: &mut Context) -> bool {
        let Some(upstream) = self.upstream.as_mut().filter(|_| !self.upstream_shut) else { return false };
        self.commands.write(cx, upstream).unwrap_or_else(|_| {
            // The engine has closed the connection, and its last reply may say why.
            (self.client_ended, self.upstream_shut, self.commands) = (true, true, Buffer::default());
            true
        })
    }

    fn set_busy(&mut self, is_busy: bool) {
        match (std::mem::replace(&mut self.is_busy, is_busy), is_busy) {
            (false, true) => _ = self.context.gate.busy_clients.fetch_add(1, Ordering::SeqCst),
            (true, false) => _ = self.context.gate.busy_clients.fetch_sub(1, Ordering::SeqCst),
            _ => {}
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.set_busy(false);
        // Here, since the task is aborted when the engine exits.
        if let Some(delay) = self.close_delay() {
            let client = std::mem::replace(&mut self.client, Box::new(tokio::io::empty()));
            self.context.gate.runtime.spawn(async move {
                sleep(delay).await;
                drop(client);
            });
        }
    }
}
