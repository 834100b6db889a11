//! Listens on the Sentinel ports, and reads and writes each client's connection.

use std::{io, sync::Arc, time::Duration};

use larder_link::listen;
use larder_protocol::launch::{EXTERNAL_SENTINEL_PORT, SENTINEL_PORT, SENTINEL_TLS_PORT};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpListener,
    sync::{Semaphore, watch},
    time::{Instant, sleep_until, timeout},
};

use super::{
    resp::{self, Reply},
    session::SentinelSession,
    view::{Addressing, SentinelView},
};
use crate::{
    process::open_files_limit,
    redis::tls::{AcceptorCache, Handshake},
};

/// Each client uses memory from the container's limit, which the engine needs.
const MAX_CLIENTS: u64 = 4096;
const AUTH_TIMEOUT: Duration = Duration::from_secs(10);
/// A client that does not read its replies is disconnected after this long, to free their memory.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
/// How many commands a client may send before it has logged in. Some libraries try several ways.
const MAX_REFUSALS: usize = 16;

/// `domain` is the DNS suffix of the pods' host names.
pub fn serve(view: &watch::Sender<SentinelView>, domain: &str) -> anyhow::Result<()> {
    let ports = [
        (SENTINEL_PORT, Addressing::Plain),
        (SENTINEL_TLS_PORT, Addressing::Tls(domain.into())),
        (EXTERNAL_SENTINEL_PORT, Addressing::External),
    ];
    for (port, addressing) in ports {
        tokio::spawn(accept_clients(listen::on_all_addresses(port)?, addressing, view.subscribe()));
    }
    Ok(())
}

/// Whether the port with this addressing serves a client with TLS, or one without.
fn serves(view: &SentinelView, addressing: &Addressing, with_tls: bool) -> bool {
    match addressing {
        Addressing::Plain => !with_tls && view.tls.as_ref().is_none_or(|tls| tls.plaintext),
        Addressing::Tls(_) => with_tls,
        Addressing::External => view.external.as_ref().is_some_and(|external| with_tls || external.plaintext),
    }
}

async fn accept_clients(listener: TcpListener, addressing: Addressing, view: watch::Receiver<SentinelView>) {
    let (permits, mut acceptors) =
        (Arc::new(Semaphore::new(MAX_CLIENTS.min(open_files_limit() / 20) as usize)), AcceptorCache::default());
    loop {
        let socket = listen::accept(&listener).await;
        let Ok(permit) = permits.clone().try_acquire_owned() else { continue };
        let handshake = {
            let view = view.borrow();
            let tls = view.tls.as_ref().filter(|_| serves(&view, &addressing, true));
            Handshake { acceptor: tls.and_then(|tls| acceptors.get(tls)), plaintext: serves(&view, &addressing, false) }
        };
        // Where both are possible, the client counts as one without TLS, and so must reconnect when plaintext ends.
        let with_tls = !handshake.plaintext;
        // Boxed, so that an open connection does not keep the memory of its handshake.
        let (open, addressing, view) =
            (Box::pin(timeout(AUTH_TIMEOUT, handshake.run(socket))), addressing.clone(), view.clone());
        tokio::spawn(async move {
            let _permit = permit;
            serve_client(open.await??, addressing, with_tls, view).await
        });
    }
}

async fn serve_client(
    mut socket: impl AsyncRead + AsyncWrite + Unpin,
    addressing: Addressing,
    with_tls: bool,
    mut view: watch::Receiver<SentinelView>,
) -> io::Result<()> {
    let mut session = SentinelSession::new(&view.borrow(), addressing.clone());
    let (mut unread, mut refusals, auth_deadline) = (Vec::new(), 0, Instant::now() + AUTH_TIMEOUT);
    while !session.closed && serves(&view.borrow(), &addressing, with_tls) {
        let mut replies = Vec::new();
        let authorized = session.is_authorized(&view.borrow());
        tokio::select! {
            read = socket.read_buf(&mut unread) => {
                session.closed = read? == 0;
                while !session.closed {
                    match resp::take_command(&mut unread) {
                        Ok(Some(command)) => {
                            replies.extend(session.answer(&command, &view.borrow()));
                            refusals += usize::from(!session.is_authorized(&view.borrow()));
                            session.closed |= refusals > MAX_REFUSALS;
                        }
                        Ok(None) => break,
                        Err(error) => {
                            replies.push(Reply::Error(format!("ERR Protocol error: {error}")));
                            session.closed = true;
                        }
                    }
                }
            }
            Ok(()) = view.changed() => replies = session.announce(&view.borrow_and_update()),
            () = sleep_until(auth_deadline), if !authorized => session.closed = true,
        }
        let mut bytes = Vec::new();
        replies.into_iter().for_each(|reply| reply.encode(session.resp3, &mut bytes));
        timeout(WRITE_TIMEOUT, async { socket.write_all(&bytes).await.and(socket.flush().await) }).await??;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn answer(commands: &str, replies: impl AsyncWrite + Unpin) -> io::Result<()> {
        serve_client(
            tokio::io::join(commands.as_bytes(), replies),
            Addressing::Plain,
            false,
            watch::channel(SentinelView::behind_password(b"a")).1,
        )
        .await
    }

    #[tokio::test]
    async fn a_client_that_does_not_log_in_is_disconnected() {
        for (start, expected) in [("AUTH a\n", 101), ("AUTH b\n", MAX_REFUSALS + 1)] {
            let mut replies = Vec::new();
            answer(&(start.to_owned() + &"PING\n".repeat(100)), &mut replies).await.unwrap();
            assert_eq!(String::from_utf8(replies).unwrap().lines().count(), expected);
        }
    }

    #[tokio::test]
    #[ignore = "it waits out the time limit"]
    async fn a_client_that_does_not_read_is_disconnected() {
        let (narrow, _unread) = tokio::io::duplex(1);
        assert_eq!(answer("AUTH a\n", narrow).await.unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}
