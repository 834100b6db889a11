//! One client's connection through the gate. It numbers the commands and counts the replies, and so knows whether a
//! reply may be that of a write. Where it cannot count, it takes every reply after a write to be one.

use std::net::IpAddr;

use super::{
    commands::{Access, Command, CommandTable, Effect, whole_key},
    connection_state::ConnectionState,
    monitor::MonitorFilter,
    read_only::{self, ReadOnlyMode},
    replies::ReplyScanner,
    requests::{self, Body, ParseError},
    rule::{Hold, Routing},
    tls_port::PortFilter,
    translator::Translator,
};
use crate::{external::AddressBook, failover::Time, standby::StandbyTopology};

const EXECABORT: &[u8] = b"-EXECABORT ";
/// These errors say that nothing was run. They cannot wait for a round, since a busy engine refuses that too.
const REFUSALS: [&[u8]; 2] = [b"-BUSY ", EXECABORT];
/// The answers with which an engine accepts a replica.
const SYNC_REPLIES: [&[u8]; 4] = [b"+CONTINUE", b"+FULLRESYNC", b"+DUALCHANNELSYNC", b"+RDBCHANNELSYNC"];

/// How many bytes may go to the engine now, and what keeps the next ones back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Admission {
    pub bytes: usize,
    pub barrier: Option<Barrier>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Barrier {
    /// Ask again when the routing has changed, or when a reply has arrived.
    Wait,
    /// Connect to this primary, send it [`Session::setup`], and call [`Session::moved`].
    Move(IpAddr),
    /// If the key fits into the free memory, call [`Session::measured`].
    Measure { database: u32, key: Vec<u8> },
    /// Send the engine [`Session::allow_reads`].
    AllowReads,
}

/// Where clients find the other pods, if that is not what the engine says.
#[derive(Clone, Debug, Default)]
pub struct Directory {
    pub outside: AddressBook,
    pub standby: StandbyTopology,
}

#[derive(Clone, Debug, Default)]
pub struct Session {
    opened: Time,
    body: Body,
    replies: ReplyScanner,
    state: ConnectionState,
    monitor: Option<Box<MonitorFilter>>,
    /// The last command's reply will be changed. It is the only command without a reply, so that no other one is.
    runs_alone: bool,
    ports: Option<PortFilter>,
    /// For a client from outside the Kubernetes cluster.
    translator: Option<Box<Translator>>,
    /// For a client of a standby with shards.
    standby: Option<Box<(ReadOnlyMode, Translator)>>,
    /// How many commands have been sent, and how many replies have begun.
    sent: u64,
    answered: u64,
    /// The numbers of the first and the last write that await their replies, and of the last command that may block.
    first_write: u64,
    last_write: u64,
    last_blocking: u64,
    /// No write has been sent since the last transaction began.
    transaction_only_reads: bool,
    /// `answered` no longer advances.
    uncounted: bool,
    /// Commands are no longer parsed, and any of them may be a write.
    opaque: bool,
    replication: Replication,
    has_moved: bool,
    is_measured: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Replication {
    #[default]
    None,
    /// The next reply is the answer to `PSYNC`.
    Asked,
    Granted,
}

impl Session {
    pub fn new(opened: Time) -> Self {
        Self { opened, ..Self::default() }
    }

    pub fn for_outside_client(self) -> Self {
        Self { translator: Some(Translator::new().into()), ..self }
    }

    pub fn for_standby(self) -> Self {
        Self { standby: Some((ReadOnlyMode::default(), Translator::new()).into()), ..self }
    }

    /// Takes the client's bytes that have not been admitted yet.
    pub fn admit(&mut self, input: &[u8], commands: &CommandTable, routing: Routing) -> Admission {
        let mut bytes = 0;
        while bytes < input.len() {
            let rest = &input[bytes..];
            let step = match self.opaque {
                true if routing.hold == Some(Hold::LocalCopy) && !self.has_moved => Ok(Err(Barrier::Wait)),
                true => Ok(Ok(rest.len())),
                false if self.body.is_empty() => self.begin_command(rest, commands, routing),
                false => self.body.skip(rest).map(Ok),
            };
            match step {
                Ok(Ok(length)) => bytes += length,
                Ok(Err(barrier)) => return Admission { bytes, barrier: Some(barrier) },
                Err(ParseError::Incomplete) => break,
                Err(ParseError::NotUnderstood) => self.stop_parsing(),
            }
        }
        Admission { bytes, barrier: None }
    }

    fn begin_command(
        &mut self,
        input: &[u8],
        commands: &CommandTable,
        routing: Routing,
    ) -> Result<Result<usize, Barrier>, ParseError> {
        let head = requests::head(input)?;
        if head.name.is_empty() {
            return Ok(Ok(head.length));
        }
        let (mut command, mut length, mut body) = (commands.by_name(head.name), head.length, head.rest);
        let checks_size = routing.checks_reply_size && !self.has_moved && !self.is_measured;
        let mut words = Vec::new();
        if matches!(command.effect, Effect::Subcommand | Effect::Setup | Effect::Select)
            || (command.effect == Effect::ReadsKey && checks_size)
        {
            let whole;
            (words, whole) = requests::words(input)?;
            command = commands.by_words(&words);
            match whole {
                Some(whole) => (length, body) = (whole, Body::default()),
                // It is too long to keep.
                None if matches!(command.effect, Effect::Setup | Effect::Select) => command.effect = Effect::Pin,
                None => words.clear(),
            }
        }
        if let Some(barrier) = self.barrier(routing).filter(|_| command.access != Access::Server) {
            return Ok(Err(barrier));
        }
        if !self.prepare_filters(command.effect) {
            return Ok(Err(Barrier::Wait));
        }
        let can_add_command = !self.uncounted && !self.state.in_transaction;
        if can_add_command && self.standby.iter().any(|standby| standby.0.must_precede(command)) {
            return Ok(Err(Barrier::AllowReads));
        }
        match (command.effect, &words[..]) {
            (Effect::ReadsKey, words) if let Some(key) = whole_key(words) => {
                return Ok(Err(Barrier::Measure { database: self.state.database, key: key.into() }));
            }
            (Effect::Select, [_, number]) => {
                self.state.database = str::from_utf8(number).ok().and_then(|it| it.parse().ok()).unwrap_or(0)
            }
            (Effect::Reset, _) => self.state.database = 0,
            _ => {}
        }
        self.body = body;
        self.record(command, &input[..length]);
        Ok(Ok(length))
    }

    /// Returns false if the command must wait for the earlier ones' replies.
    fn prepare_filters(&mut self, effect: Effect) -> bool {
        let is_translated = self.translator.is_some() || self.standby.is_some();
        let is_changed = !self.state.in_transaction
            && (effect == Effect::ListsPorts || (effect == Effect::ListsNodes && is_translated));
        let runs_alone = is_changed && !self.uncounted;
        if (runs_alone || self.runs_alone) && !self.is_idle() {
            return false;
        }
        self.runs_alone = runs_alone;
        self.ports = (runs_alone && !is_translated).then(PortFilter::default);
        let translators = self.translator.as_deref_mut().into_iter().chain(self.standby.as_mut().map(|it| &mut it.1));
        translators.filter(|_| is_changed).for_each(|translator| translator.await_layout(runs_alone));
        true
    }

    /// What keeps a command for the data from this pod's engine.
    fn barrier(&self, routing: Routing) -> Option<Barrier> {
        match (routing.redirect_for(self.opened), routing.hold) {
            _ if self.has_moved => None,
            (Some(redirect), _) if self.state.can_move() => {
                Some(redirect.primary.filter(|_| self.is_idle()).map_or(Barrier::Wait, Barrier::Move))
            }
            (_, Some(Hold::Handover)) => self.state.can_move().then_some(Barrier::Wait),
            (_, hold) => hold.map(|_| Barrier::Wait),
        }
    }

    fn record(&mut self, command: Command, bytes: &[u8]) {
        if command.effect == Effect::Replicate {
            self.replication = Replication::Asked;
        }
        (self.sent, self.is_measured) = (self.sent + 1, false);
        self.transaction_only_reads |= command.effect == Effect::Multi && !self.state.in_transaction;
        let ends_reads = command.effect == Effect::EndTransaction && self.transaction_only_reads;
        if command.access == Access::Write && !ends_reads {
            self.transaction_only_reads = false;
            self.first_write = if self.last_write > self.answered { self.first_write } else { self.sent };
            self.last_write = self.sent;
        }
        if command.blocks {
            self.last_blocking = self.sent;
        }
        self.state.sent(self.sent, command.effect, bytes);
        self.standby.iter_mut().for_each(|standby| standby.0.client_sent(command.effect));
        if command.effect == Effect::Monitor && !self.uncounted {
            self.monitor = Some(MonitorFilter::new(self.replies.clone()).into());
        }
        self.uncounted |= matches!(command.effect, Effect::Uncounted | Effect::Monitor | Effect::Replicate);
        if command.effect == Effect::Opaque {
            self.stop_parsing();
        }
    }

    fn stop_parsing(&mut self) {
        (self.opaque, self.uncounted, self.last_write) = (true, true, u64::MAX);
        self.state.pin();
    }

    /// Takes bytes from the engine, and returns whether they may show the result of a write for the first time.
    pub fn receive(&mut self, input: &[u8]) -> bool {
        // The engine sends empty lines while a full sync waits to begin.
        if self.replication == Replication::Asked && !input.trim_ascii_start().is_empty() {
            let is_granted = SYNC_REPLIES.iter().any(|reply| input.trim_ascii_start().starts_with(reply));
            self.replication = if is_granted { Replication::Granted } else { Replication::None };
            // What follows is not RESP.
            self.translator.take_if(|_| is_granted);
            self.standby.take_if(|_| is_granted);
        }
        if self.uncounted {
            return self.awaits_write();
        }
        let mut shows_write = false;
        let scanned = self.replies.scan(input, |reply| {
            self.answered = self.sent.min(self.answered + 1);
            // An aborted transaction has ended, which is all that the connection's state depends on.
            let failed = matches!(reply[0], b'-' | b'!') && !reply.starts_with(EXECABORT);
            self.state.answered(self.answered, failed);
            shows_write |= (self.first_write..=self.last_write).contains(&self.answered)
                && !REFUSALS.iter().any(|refusal| reply.starts_with(refusal));
        });
        if scanned.is_err() {
            self.stop_parsing();
        }
        (shows_write || scanned.is_err()) && !self.has_moved
    }

    /// What the client gets in place of these bytes from the engine, if that may differ.
    pub fn filter(&mut self, input: &[u8], directory: &Directory) -> Option<Vec<u8>> {
        let ports = self.ports.as_mut().map(|ports| ports.filter(input));
        let mut output = ports.or_else(|| self.monitor.as_mut().map(|monitor| monitor.filter(input)));
        if let Some((read_only, translator)) = self.standby.as_deref_mut() {
            output = Some(translator.filter(&read_only.filter(output.as_deref().unwrap_or(input)), &directory.standby));
        }
        let outside = self.translator.as_mut();
        outside.map(|it| it.filter(output.as_deref().unwrap_or(input), &directory.outside)).or(output)
    }

    /// Whether a write has gone to this pod's engine, and its reply may be still to come.
    pub fn awaits_write(&self) -> bool {
        self.last_write > self.answered && !self.has_moved
    }

    /// Whether every command is known to have its whole reply.
    pub fn is_idle(&self) -> bool {
        !self.uncounted && self.sent == self.answered && self.body.is_empty() && self.replies.is_between_replies()
    }

    /// Whether replies are known to be on their way, so that a handover should wait for them.
    pub fn expects_replies(&self) -> bool {
        !self.uncounted && self.last_blocking <= self.answered && !self.is_idle()
    }

    /// Whether the client's connection stays open when this pod's engine closes its own, as it does after a handover.
    pub fn outlives_engine(&self, routing: Routing) -> bool {
        routing.redirect_for(self.opened).is_some() && !self.has_moved && self.is_idle() && self.state.can_move()
    }

    /// Whether this routing can keep one of its commands back.
    pub fn may_have_to_wait(&self, routing: Routing) -> bool {
        routing.hold.is_some() || routing.redirect_for(self.opened).is_some()
    }

    /// Whether the engine has accepted it as a replica.
    pub fn is_replica(&self) -> bool {
        self.replication == Replication::Granted
    }

    /// The commands that make a new connection equal to this one.
    pub fn setup(&self) -> impl Iterator<Item = &[u8]> {
        self.state.setup()
    }

    /// From now on the other pod holds the replies.
    pub fn moved(&mut self) {
        self.has_moved = true;
    }

    /// Returns a command that must go to the engine before the client's next. The client does not get its reply.
    pub fn allow_reads(&mut self) -> &'static [u8] {
        self.sent += 1;
        self.standby.iter_mut().for_each(|standby| standby.0.sent(self.sent));
        read_only::COMMAND
    }

    pub fn measured(&mut self) {
        self.is_measured = true;
    }
}
