//! Relays the connections of a standby's engine to the peer.
//!
//! The relay answers the engine's handshake itself, and passes only the arguments of `PSYNC` to the peer. While there is no
//! source, it agrees to a partial sync and sends nothing: an engine whose link is down would refuse its own replicas, and backups.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use larder_protocol::{
    failover::StandbyDuties,
    standby::{Feed, LinkRequest, LinkResponse, MARKER_DIGITS, ReplicationRequest, marker_prefix},
};
use memchr::memmem::Finder;
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, copy, sink},
    net::TcpStream,
    sync::watch,
    time::{Instant, sleep},
};

use super::{
    connection::{Connection, Peer},
    feeder::ACKNOWLEDGED,
};

const RETRY: Duration = Duration::from_millis(500);
/// The engine acknowledges each round of the source's gate, and the feeder needs only a sign of life.
const ACKNOWLEDGE_INTERVAL: Duration = Duration::from_millis(200);
const MAX_LINE: u64 = 1024;
const CHUNK: usize = 64 * 1024;
/// A full sync of no keys. The file's checksum is zero, which turns its check off.
const EMPTY_COPY: &[u8] =
    b"+FULLRESYNC 0000000000000000000000000000000000000001 0\r\n$18\r\nREDIS0009\xff\0\0\0\0\0\0\0\0";

#[derive(Clone)]
pub struct PeerRelay {
    /// The engine's, for the tunnel's port.
    pub password: Arc<str>,
    pub peer: watch::Receiver<Option<Peer>>,
    pub duties: watch::Receiver<StandbyDuties>,
}

impl PeerRelay {
    pub async fn run(mut self, engine: TcpStream) -> Result<()> {
        let mut engine = BufReader::new(engine);
        let (replication_id, offset) = self.handshake(&mut engine).await?;
        let (peer, feed) = (self.peer.borrow_and_update().clone(), usable_feed(&self.duties.borrow()));
        if let Some((peer, feed)) = peer.zip(feed.clone()) {
            let (Feed { pod, data }, version) = (feed.clone(), self.duties.borrow().version);
            let request = ReplicationRequest { pod, data, version, replication_id: replication_id.clone(), offset };
            match peer.ask(None, &LinkRequest::Replicate(request)).await {
                Ok((source, LinkResponse::Replicating)) => return self.copy_from(engine, source, &feed).await,
                other => tracing::debug!(failure = ?other.err(), "the source sends no stream"),
            }
        }
        let is_new = replication_id == "?";
        let awaits_answer = is_new && !self.duties.borrow().needs_empty_copy;
        if !awaits_answer {
            engine.write_all(if is_new { EMPTY_COPY } else { b"+CONTINUE\r\n" }).await?;
        }
        let has_news =
            |duties: &StandbyDuties| usable_feed(duties) != feed || (awaits_answer && duties.needs_empty_copy);
        let mut discarded = sink();
        tokio::select! {
            result = copy(&mut engine, &mut discarded) => drop(result?),
            result = self.duties.wait_for(has_news) => drop(result?),
            () = sleep(RETRY), if feed.is_some() => {}
        }
        Ok(())
    }

    /// Returns the arguments of `PSYNC`.
    async fn handshake(&self, engine: &mut BufReader<TcpStream>) -> Result<(String, i64)> {
        let mut is_logged_in = false;
        loop {
            let command = read_command(engine).await?;
            let reply = match Vec::from_iter(command.iter().map(String::as_str))[..] {
                ["PING"] => "+PONG\r\n",
                ["AUTH", .., password] if password == &*self.password => {
                    is_logged_in = true;
                    "+OK\r\n"
                }
                ["REPLCONF", ..] if is_logged_in => "+OK\r\n",
                ["PSYNC", id, offset] if is_logged_in => return Ok((id.into(), offset.parse()?)),
                _ => bail!("the client is not this pod's engine, or is not to replicate yet"),
            };
            engine.write_all(reply.as_bytes()).await?;
        }
    }

    async fn copy_from(mut self, engine: BufReader<TcpStream>, source: Connection, feed: &Feed) -> Result<()> {
        let ((from_engine, to_engine), (from_source, to_source)) =
            (tokio::io::split(engine), tokio::io::split(source.0));
        let (has_loaded, guard) = (AtomicBool::new(false), self.duties.clone());
        // Polls can fail behind a full copy that fills the network, and starting it over would not help.
        let is_outdated = |duties: &StandbyDuties| {
            let is_same = |now: &Feed| (&now.pod, &now.data.id) == (&feed.pod, &feed.data.id);
            has_loaded.load(Ordering::Relaxed) && !duties.feed.iter().any(is_same)
        };
        tokio::select! {
            result = copy_stream(from_source, to_engine, &feed.data.id, guard) => result,
            result = acknowledge(BufReader::new(from_engine), to_source, &has_loaded) => result,
            result = self.duties.wait_for(is_outdated) => Ok(result.map(drop)?),
            result = self.peer.changed() => Ok(result?),
        }
    }
}

/// A new connection may begin with a full copy, which lacks the keys that the source has moved away.
fn usable_feed(duties: &StandbyDuties) -> Option<Feed> {
    duties.feed.clone().filter(|_| duties.guard.safe_through.is_some())
}

/// Stops after each move's marker, until the standby's other shard has the moved keys.
async fn copy_stream(
    mut source: impl AsyncRead + Unpin,
    mut engine: impl AsyncWrite + Unpin,
    data_id: &str,
    mut duties: watch::Receiver<StandbyDuties>,
) -> Result<()> {
    let prefix = marker_prefix(data_id);
    let (finder, marker_length) = (Finder::new(&prefix), prefix.len() + MARKER_DIGITS);
    let mut buffer = Vec::with_capacity(CHUNK);
    loop {
        // The end of the last chunk stays in the buffer, since a marker may begin there.
        let mut sent = buffer.len();
        ensure!(source.read_buf(&mut buffer).await? > 0, "the source has closed the connection");
        for start in finder.find_iter(&buffer).filter(|start| start + marker_length <= buffer.len()) {
            let version: u64 = String::from_utf8_lossy(&buffer[start + prefix.len()..][..MARKER_DIGITS]).parse()?;
            engine.write_all(&buffer[sent..start + marker_length]).await?;
            sent = start + marker_length;
            duties.wait_for(|duties| duties.guard.safe_through > Some(version)).await?;
        }
        engine.write_all(&buffer[sent..]).await?;
        buffer.drain(..buffer.len().saturating_sub(marker_length - 1));
    }
}

/// The engine sends empty lines while it loads a full copy, and `REPLCONF ACK` from then on.
async fn acknowledge(
    mut engine: impl AsyncBufRead + Unpin,
    mut source: impl AsyncWrite + Unpin,
    has_loaded: &AtomicBool,
) -> Result<()> {
    let mut due = Instant::now();
    loop {
        let is_command = !read_command(&mut engine).await?.is_empty();
        let is_first = is_command && !has_loaded.swap(true, Ordering::Relaxed);
        if is_first || Instant::now() >= due {
            source.write_u8(if is_command { ACKNOWLEDGED } else { b'\n' }).await?;
            source.flush().await?;
            due = Instant::now() + ACKNOWLEDGE_INTERVAL;
        }
    }
}

/// A replica's own commands have no line break within an argument. An empty line is a command with no words.
async fn read_command(engine: &mut (impl AsyncBufRead + Unpin)) -> Result<Vec<String>> {
    let first = read_line(engine).await?;
    let count: u8 = if first.is_empty() { 0 } else { first.strip_prefix('*').context("it is no command")?.parse()? };
    let mut words = Vec::new();
    for _ in 0..count {
        let _length = read_line(engine).await?;
        words.push(read_line(engine).await?);
    }
    Ok(words)
}

async fn read_line(engine: &mut (impl AsyncBufRead + Unpin)) -> Result<String> {
    let mut line = String::new();
    ensure!(engine.take(MAX_LINE).read_line(&mut line).await? > 0, "the engine has closed the connection");
    Ok(line.trim_end().into())
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use larder_protocol::standby::move_marker;

    use super::*;

    #[test]
    fn the_stream_stops_after_a_marker_until_its_move_is_settled_wherever_the_chunks_end() {
        let before = format!("SET a {}", move_marker("id", 7));
        let sent = format!("{before} DEL a");
        for split in 1..sent.len() {
            for (safe_through, expected) in [(None, &before), (Some(7), &before), (Some(8), &sent)] {
                let (duties, mut received) = (watch::Sender::new(StandbyDuties::default()), Vec::new());
                duties.send_modify(|duties| duties.guard.safe_through = safe_through);
                let source = sent.as_bytes()[..split].chain(&sent.as_bytes()[split..]);
                let ended = copy_stream(source, &mut received, "id", duties.subscribe()).now_or_never();
                assert_eq!((&String::from_utf8(received).unwrap(), ended.is_some()), (expected, *expected == sent));
            }
        }
    }
}
