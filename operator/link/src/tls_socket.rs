//! A TLS connection that holds no buffer while it is idle. tokio-rustls keeps 4 KiB for each, and the operator has one for every pod.

use std::{
    future::poll_fn,
    io::{self, ErrorKind},
};

use rustls::{
    client::UnbufferedClientConnection,
    server::UnbufferedServerConnection,
    unbuffered::{ConnectionState, EncodeError, EncryptError, InsufficientSizeError, UnbufferedStatus},
};
use tokio::{io::AsyncWriteExt, net::TcpStream};

const READ_SIZE: usize = 4096;
/// Room for a handshake message, which rustls limits to 64 KiB, and for the record after it.
const MAX_UNPROCESSED: usize = 128 * 1024;

pub enum Session {
    Client(UnbufferedClientConnection),
    Server(UnbufferedServerConnection),
}

pub struct TlsSocket {
    socket: TcpStream,
    session: Session,
    /// Both are encrypted.
    received: Vec<u8>,
    unsent: Vec<u8>,
    /// What has been decrypted. The caller takes from its front.
    pub plaintext: Vec<u8>,
}

#[derive(PartialEq)]
enum Phase {
    Handshake,
    Open,
    Closed,
}

impl TlsSocket {
    pub async fn handshake(socket: TcpStream, session: Session) -> io::Result<Self> {
        let mut this = Self { socket, session, received: Vec::new(), unsent: Vec::new(), plaintext: Vec::new() };
        loop {
            let phase = this.process(&[])?;
            this.flush().await?;
            if phase != Phase::Handshake {
                return Ok(this);
            }
            if !this.read().await? {
                return Err(io::Error::new(ErrorKind::UnexpectedEof, "the other end has ended the TLS handshake"));
            }
        }
    }

    pub async fn send(&mut self, message: &[u8]) -> io::Result<()> {
        match self.process(message)? {
            Phase::Open => self.flush().await,
            Phase::Handshake | Phase::Closed => Err(ErrorKind::BrokenPipe.into()),
        }
    }

    /// Adds to `plaintext`, or returns false at the end of the stream. Safe to cancel.
    pub async fn receive(&mut self) -> io::Result<bool> {
        let known = self.plaintext.len();
        loop {
            let phase = self.process(&[])?;
            if self.plaintext.len() > known {
                return Ok(true);
            }
            if phase == Phase::Closed || !self.read().await? {
                return Ok(false);
            }
        }
    }

    async fn flush(&mut self) -> io::Result<()> {
        while !self.unsent.is_empty() {
            let written = self.socket.write(&self.unsent).await?;
            self.unsent.drain(..written);
        }
        self.unsent = Vec::new();
        Ok(())
    }

    async fn read(&mut self) -> io::Result<bool> {
        if self.received.len() > MAX_UNPROCESSED {
            return Err(io::Error::new(ErrorKind::InvalidData, "a TLS message is too long"));
        }
        loop {
            [&mut self.received, &mut self.plaintext]
                .into_iter()
                .filter(|it| it.is_empty())
                .for_each(Vec::shrink_to_fit);
            poll_fn(|task| self.socket.poll_read_ready(task)).await?;
            self.received.reserve(READ_SIZE);
            match self.socket.try_read_buf(&mut self.received) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                length => return Ok(length? > 0),
            }
        }
    }

    /// Lets rustls work through what was received. Then it encrypts `message`, if the connection is open.
    fn process(&mut self, message: &[u8]) -> io::Result<Phase> {
        loop {
            let Self { received, unsent, plaintext, .. } = self;
            let (used, phase) = match &mut self.session {
                Session::Client(session) => step(session.process_tls_records(received), message, unsent, plaintext),
                Session::Server(session) => step(session.process_tls_records(received), message, unsent, plaintext),
            }
            .map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
            received.drain(..used);
            if let Some(phase) = phase {
                return Ok(phase);
            }
        }
    }
}

/// Returns how many received bytes are used up, and the phase once rustls has nothing more to do.
fn step<Side>(
    UnbufferedStatus { discard: mut used, state }: UnbufferedStatus<Side>,
    message: &[u8],
    unsent: &mut Vec<u8>,
    plaintext: &mut Vec<u8>,
) -> Result<(usize, Option<Phase>), Box<dyn std::error::Error + Send + Sync>> {
    let phase = match state? {
        ConnectionState::ReadTraffic(mut records) => {
            while let Some(record) = records.next_record().transpose()? {
                used += record.discard;
                plaintext.extend_from_slice(record.payload);
            }
            None
        }
        ConnectionState::EncodeTlsData(mut data) => {
            append(unsent, |room| match data.encode(room) {
                Err(EncodeError::InsufficientSize(needed)) => Ok(Err(needed)),
                other => other.map(Ok),
            })?;
            None
        }
        // `unsent` keeps the order, so the data counts as transmitted.
        ConnectionState::TransmitTlsData(data) => {
            data.done();
            None
        }
        ConnectionState::WriteTraffic(_) if message.is_empty() => Some(Phase::Open),
        ConnectionState::WriteTraffic(mut traffic) => {
            append(unsent, |room| match traffic.encrypt(message, room) {
                Err(EncryptError::InsufficientSize(needed)) => Ok(Err(needed)),
                other => other.map(Ok),
            })?;
            Some(Phase::Open)
        }
        ConnectionState::BlockedHandshake => Some(Phase::Handshake),
        _ => Some(Phase::Closed),
    };
    Ok((used, phase))
}

/// `write` returns how much it wrote, or how much room it needs. That can grow between two calls, when a new key is due.
fn append<E>(
    buffer: &mut Vec<u8>,
    mut write: impl FnMut(&mut [u8]) -> Result<Result<usize, InsufficientSizeError>, E>,
) -> Result<(), E> {
    let mut room = Vec::new();
    loop {
        match write(&mut room)? {
            Ok(length) => break buffer.extend_from_slice(&room[..length]),
            Err(needed) => room.resize(needed.required_size, 0),
        }
    }
    Ok(())
}
