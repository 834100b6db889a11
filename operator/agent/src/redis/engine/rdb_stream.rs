//! Streams an RDB file from the running engine, as a replica would. It needs no disk space.

use anyhow::{Context, Result, bail, ensure};
use redis::cmd;
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
};

use super::{
    acl::OPERATOR_USER,
    connection::{connect, connect_with_mounted_password, socket_path},
    info::Info,
};
use crate::redis::settings::secret::MountedSecret;

/// The length of the random marker that ends a file whose size was not known in advance.
const EOF_MARK_LENGTH: usize = 40;

pub struct RdbStream {
    pub used_memory: u64,
    body: RdbBody<BufReader<UnixStream>>,
}

impl RdbStream {
    pub async fn request() -> Result<Self> {
        let (mut socket, info) = open_as_replica(&[&["REPLCONF", "rdb-only", "1"]]).await?;
        socket.write_all(&cmd("SYNC").get_packed_command()).await?;
        Ok(Self { used_memory: info.number("used_memory"), body: RdbBody::open(socket).await? })
    }

    /// Every part but the last has `size` bytes.
    pub async fn next_part(&mut self, size: usize) -> Result<Option<Vec<u8>>> {
        self.body.next_part(size).await
    }
}

/// A connection that has made a replica's handshake with these further commands, up to the request for a sync. Also returns the
/// engine's `INFO` on its server and memory.
pub async fn open_as_replica(options: &[&[&str]]) -> Result<(BufReader<UnixStream>, Info)> {
    let password = MountedSecret::read()?.operator_password;
    let mut engine = connect(&password).await.context("cannot reach the engine")?;
    let info = Info(cmd("INFO").arg(&["server", "memory"]).query_async(&mut engine).await?);
    let mut requests = vec![vec!["AUTH", OPERATOR_USER, &password], vec!["REPLCONF", "capa", "eof"]];
    // Unless told our version, Valkey may write an old RDB format, which cannot hold all data.
    requests.extend(info.text("valkey_version").map(|version| vec!["REPLCONF", "version", version]));
    requests.extend(options.iter().map(|option| option.to_vec()));

    let mut socket = BufReader::new(UnixStream::connect(socket_path()).await?);
    for request in requests {
        socket.write_all(&cmd(request[0]).arg(&request[1..]).get_packed_command()).await?;
        read_reply(&mut socket).await?;
    }
    Ok((socket, info))
}

pub async fn engine_name_and_version() -> Result<(String, String)> {
    let info = Info(cmd("INFO").arg("server").query_async(&mut connect_with_mounted_password().await?).await?);
    let valkey = info.text("valkey_version");
    let version = valkey.or(info.text("redis_version")).unwrap_or_default();
    Ok((if valkey.is_some() { "valkey" } else { "redis" }.into(), version.into()))
}

/// While it prepares a snapshot, the engine sends empty lines.
async fn read_reply(source: &mut (impl AsyncBufRead + Unpin)) -> Result<String> {
    loop {
        let mut line = String::new();
        ensure!(
            source.read_line(&mut line).await? > 0,
            "the engine closed the connection before sending a snapshot; its log says why"
        );
        match line.trim_end() {
            "" => {}
            refusal if refusal.starts_with('-') => bail!("the engine refuses a snapshot: {}", &refusal[1..]),
            line => return Ok(line.into()),
        }
    }
}

struct RdbBody<R> {
    source: R,
    end: RdbEnd,
    /// The last bytes read, held back because they may be the start of the end marker.
    read_ahead: Vec<u8>,
}

enum RdbEnd {
    Mark(Vec<u8>),
    After(u64),
}

impl<R: AsyncBufRead + Unpin> RdbBody<R> {
    async fn open(mut source: R) -> Result<Self> {
        let header = read_reply(&mut source).await?;
        let end = match header.strip_prefix("$EOF:") {
            Some(mark) if mark.len() == EOF_MARK_LENGTH => RdbEnd::Mark(mark.into()),
            _ => RdbEnd::After(header.trim_start_matches('$').parse().context("the engine sent no snapshot")?),
        };
        Ok(Self { source, end, read_ahead: Vec::new() })
    }

    async fn next_part(&mut self, size: usize) -> Result<Option<Vec<u8>>> {
        let mut part = Vec::with_capacity(size + EOF_MARK_LENGTH);
        part.append(&mut self.read_ahead);
        loop {
            if matches!(&self.end, RdbEnd::Mark(mark) if part.ends_with(mark)) {
                part.truncate(part.len() - EOF_MARK_LENGTH);
                self.end = RdbEnd::After(0);
            }
            let room = (size + EOF_MARK_LENGTH - part.len()) as u64;
            let wanted = if let RdbEnd::After(left) = self.end { left.min(room) } else { room };
            if wanted == 0 {
                self.read_ahead = part.split_off(size.min(part.len()));
                return Ok(Some(part).filter(|part| !part.is_empty()));
            }
            let read = (&mut self.source).take(wanted).read_buf(&mut part).await?;
            ensure!(read > 0, "the engine closed the connection during the snapshot; its log says why");
            if let RdbEnd::After(left) = &mut self.end {
                *left -= read as u64;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn parts(sent: &[u8]) -> Result<Vec<Vec<u8>>> {
        let (mut body, mut parts) = (RdbBody::open(sent).await?, Vec::new());
        while let Some(part) = body.next_part(50).await? {
            parts.push(part);
        }
        Ok(parts)
    }

    #[tokio::test]
    async fn a_file_of_any_length_comes_in_even_parts_and_a_short_one_is_an_error() {
        let mark = "0123456789abcdef0fedcba98765432101234567";
        for length in 1..=200u8 {
            let file = Vec::from_iter(0..length);
            let marked = [format!("\n\n$EOF:{mark}\r\n").as_bytes(), &file, mark.as_bytes()].concat();
            for sent in [marked, [format!("${length}\r\n").as_bytes(), &file].concat()] {
                assert_eq!(parts(&sent).await.unwrap(), Vec::from_iter(file.chunks(50)));
                assert!(parts(&sent[..sent.len() - 1]).await.is_err());
            }
        }
    }
}
