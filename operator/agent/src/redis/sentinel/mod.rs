//! Sentinel's discovery protocol, for applications that are configured for it. It can only be asked, not steered.

mod resp;
mod session;
mod tls;
mod topology;

use std::{io, sync::Arc, time::Duration};

use larder_link::listen;
use larder_protocol::launch::{SENTINEL_PORT, SENTINEL_TLS_PORT};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpListener,
    sync::{Semaphore, watch},
    time::{Instant, sleep_until, timeout},
};
pub use topology::Topology;

use self::{resp::Reply, session::Session, tls::Acceptors, topology::Way};

/// Callers cost memory that belongs to the engine, so there is a limit.
const MAX_CALLERS: usize = 4096;
const AUTH_TIMEOUT: Duration = Duration::from_secs(10);
/// A caller that does not read would hold its replies in the cache's memory.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
/// Of commands before a login. A client may try a few ways.
const MAX_REFUSALS: usize = 16;

/// `domain` is that of the pods' names.
pub fn serve(topology: &watch::Sender<Topology>, domain: &str) -> anyhow::Result<()> {
    for (port, way) in [(SENTINEL_PORT, Way::Plain), (SENTINEL_TLS_PORT, Way::Tls(domain.into()))] {
        tokio::spawn(admit(listen::on_all_addresses(port)?, way, topology.subscribe()));
    }
    Ok(())
}

async fn admit(listener: TcpListener, way: Way, topology: watch::Receiver<Topology>) {
    let (seats, mut acceptors) = (Arc::new(Semaphore::new(MAX_CALLERS)), Acceptors::default());
    loop {
        let socket = listen::next_caller(&listener).await;
        let Ok(seat) = seats.clone().try_acquire_owned() else { continue };
        let acceptor = match way {
            Way::Plain => None,
            Way::Tls(_) => match topology.borrow().tls.as_ref().and_then(|tls| acceptors.get(tls)) {
                None => continue,
                acceptor => acceptor,
            },
        };
        let (way, topology) = (way.clone(), topology.clone());
        tokio::spawn(async move {
            let _seat = seat;
            socket.set_nodelay(true)?;
            let keepalive = socket2::TcpKeepalive::new().with_time(AUTH_TIMEOUT * 6);
            socket2::SockRef::from(&socket).set_tcp_keepalive(&keepalive)?;
            match acceptor {
                None => converse(socket, way, topology).await,
                // Boxed, so that a caller without TLS does not pay for its buffers.
                Some(acceptor) => {
                    Box::pin(async {
                        converse(timeout(AUTH_TIMEOUT, acceptor.accept(socket)).await??, way, topology).await
                    })
                    .await
                }
            }
        });
    }
}

async fn converse(
    mut socket: impl AsyncRead + AsyncWrite + Unpin,
    way: Way,
    mut topology: watch::Receiver<Topology>,
) -> io::Result<()> {
    let is_plain = matches!(way, Way::Plain);
    let is_allowed = |topology: &Topology| !is_plain || topology.tls.as_ref().is_none_or(|tls| tls.plaintext);
    let mut session = Session::new(&topology.borrow(), way);
    let (mut unread, mut refusals, auth_deadline) = (Vec::new(), 0, Instant::now() + AUTH_TIMEOUT);
    while !session.closed && is_allowed(&topology.borrow()) {
        let mut replies = Vec::new();
        let admitted = session.is_admitted(&topology.borrow());
        tokio::select! {
            read = socket.read_buf(&mut unread) => {
                session.closed = read? == 0;
                while !session.closed {
                    match resp::take_command(&mut unread) {
                        Ok(Some(command)) => {
                            replies.extend(session.answer(&command, &topology.borrow()));
                            refusals += usize::from(!session.is_admitted(&topology.borrow()));
                            session.closed |= refusals > MAX_REFUSALS;
                        }
                        Ok(None) => break,
                        Err(fault) => {
                            replies.push(Reply::Error(format!("ERR Protocol error: {fault}")));
                            session.closed = true;
                        }
                    }
                }
            }
            Ok(()) = topology.changed() => replies = session.announce(&topology.borrow_and_update()),
            () = sleep_until(auth_deadline), if !admitted => session.closed = true,
        }
        let mut bytes = Vec::new();
        replies.into_iter().for_each(|reply| reply.encode(session.resp3, &mut bytes));
        timeout(WRITE_TIMEOUT, async { socket.write_all(&bytes).await.and(socket.flush().await) }).await??;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use larder_protocol::wire::{PodRef, Sentinel, Settings};

    use super::*;
    use crate::redis::engine::sha256;

    pub fn behind_password(password: &[u8]) -> Topology {
        let sentinel = Some(Sentinel { master_name: "shop".into(), allow_anonymous: false });
        let settings = Settings { sentinel, password_hashes: vec![sha256(password)], ..Settings::default() };
        Topology::new(PodRef { name: "a".into(), uid: "u".into(), address: [10, 0, 0, 1].into() }, &settings)
    }

    async fn answer(commands: &str, replies: impl AsyncWrite + Unpin) -> io::Result<()> {
        converse(tokio::io::join(commands.as_bytes(), replies), Way::Plain, watch::channel(behind_password(b"a")).1)
            .await
    }

    #[tokio::test]
    async fn only_a_caller_that_has_logged_in_may_go_on_asking() {
        for (start, expected) in [("AUTH a\n", 101), ("AUTH b\n", MAX_REFUSALS + 1)] {
            let mut replies = Vec::new();
            answer(&(start.to_owned() + &"PING\n".repeat(100)), &mut replies).await.unwrap();
            assert_eq!(String::from_utf8(replies).unwrap().lines().count(), expected);
        }
    }

    #[tokio::test]
    #[ignore = "it waits out the time limit"]
    async fn a_caller_that_does_not_read_is_dropped() {
        let (narrow, _unread) = tokio::io::duplex(1);
        assert_eq!(answer("AUTH a\n", narrow).await.unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}
