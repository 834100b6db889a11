//! Checks that a sync with the source would not replace the data that has been copied already.
//!
//! A standby compares the data IDs in both sides' Leases. An external server has only its replication IDs.

use anyhow::{Context, Result, bail};
use larder_protocol::{bootstrap::source::History, source::Source};
use redis::cmd;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::redis::engine::{connection::connect_with_mounted_password, info::Info};

/// The longest reply that is read from the source.
const MAX_REPLY: u64 = 1 << 20;

/// Returns the source's history if the engine must not sync with it.
///
/// It asks on the connection that the engine is about to use, since another could lead to a different process.
pub async fn diverged(
    remote: &mut (impl AsyncBufRead + AsyncWrite + Unpin),
    source: &Source,
) -> Result<Option<History>> {
    let own = Info(cmd("INFO").query_async(&mut connect_with_mounted_password().await?).await?);
    if !source.password.is_empty() {
        ask(remote, cmd("AUTH").arg(&source.username).arg(&source.password)).await?;
    }
    let theirs = history_in(&Info(ask(remote, &cmd("INFO")).await?));
    Ok((!history_in(&own).may_sync_with(&theirs, source.accepted_history.as_deref())).then_some(theirs))
}

fn history_in(info: &Info) -> History {
    let id = |field| info.text(field).unwrap_or_default().chars().filter(char::is_ascii_hexdigit).take(40).collect();
    History {
        id: id("master_replid"),
        offset: info.number("master_repl_offset"),
        previous: (id("master_replid2"), info.number("second_repl_offset")),
        has_keys: info.has_keys(),
    }
}

/// For a command that answers with a status or a bulk string. The client library would keep the connection.
async fn ask(remote: &mut (impl AsyncBufRead + AsyncWrite + Unpin), command: &redis::Cmd) -> Result<String> {
    remote.write_all(&command.get_packed_command()).await?;
    remote.flush().await?;
    let (mut line, mut text) = (String::new(), Vec::new());
    remote.take(MAX_REPLY).read_line(&mut line).await?;
    match line.trim_end().split_at_checked(1) {
        Some(("+", _)) => {}
        Some(("$", length)) => {
            let length = length.parse::<u64>().ok().filter(|it| *it < MAX_REPLY).context("its reply is too long")?;
            remote.take(length + "\r\n".len() as u64).read_to_end(&mut text).await?;
        }
        _ => bail!("it answers {line:?}"),
    }
    Ok(String::from_utf8_lossy(&text).into())
}
