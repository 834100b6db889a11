//! Sentinel's discovery protocol, for applications that are configured for it. It can only be asked, not steered.

mod resp;
mod session;
mod topology;

use std::{io, sync::Arc, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::{Semaphore, watch},
    time::{Instant, sleep_until},
};
pub use topology::Topology;

use self::{resp::Reply, session::Session};
use larder_link::listen;

/// Callers cost memory that belongs to the engine, so there is a limit.
const MAX_CALLERS: usize = 4096;
const AUTH_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn serve(listener: TcpListener, topology: watch::Receiver<Topology>) {
    let seats = Arc::new(Semaphore::new(MAX_CALLERS));
    loop {
        let socket = listen::next_caller(&listener).await;
        if let Ok(seat) = seats.clone().try_acquire_owned() {
            let topology = topology.clone();
            tokio::spawn(async move {
                let _seat = seat;
                converse(socket, topology).await
            });
        }
    }
}

async fn converse(mut socket: TcpStream, mut topology: watch::Receiver<Topology>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    socket2::SockRef::from(&socket).set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(AUTH_TIMEOUT * 6))?;
    let mut session = Session::new(&topology.borrow());
    let (mut unread, auth_deadline) = (Vec::new(), Instant::now() + AUTH_TIMEOUT);
    while !session.closed {
        let mut replies = Vec::new();
        let admitted = session.is_admitted(&topology.borrow());
        tokio::select! {
            read = socket.read_buf(&mut unread) => {
                session.closed = read? == 0;
                while !session.closed {
                    match resp::take_command(&mut unread) {
                        Ok(Some(command)) => replies.extend(session.answer(&command, &topology.borrow())),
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
        replies.iter().for_each(|reply| reply.encode(session.resp3, &mut bytes));
        socket.write_all(&bytes).await?;
    }
    Ok(())
}
