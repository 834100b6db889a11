//! Opens the engine's side of a client's connection: to this pod's engine or, after a handover, to the primary.

use std::{io, net::IpAddr, time::Duration};

use larder_protocol::{
    gate::{CommandTable, Routing, Session},
    launch::{REDIS_PORT, REDIS_TLS_PORT},
    wire::TlsSettings,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
    sync::watch,
    time::{sleep, timeout},
};

use crate::{
    redis::{clock, engine::connection::socket_path, tls},
    stream::Stream,
};

const RESTORE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Upstreams {
    pub tls: watch::Receiver<Option<TlsSettings>>,
}

pub async fn engine() -> io::Result<Box<dyn Stream>> {
    loop {
        match UnixStream::connect(socket_path()).await {
            // The engine's backlog is full. Over TCP, the kernel would try again.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => sleep(Duration::from_millis(20)).await,
            socket => return Ok(Box::new(socket?)),
        }
    }
}

impl Upstreams {
    /// Connects to this primary or else to this pod's engine, and sends the client's `setup` commands again.
    pub async fn restore(&self, primary: Option<IpAddr>, setup: Vec<&[u8]>) -> io::Result<Box<dyn Stream>> {
        let restore = async {
            let mut stream = match primary {
                Some(address) => self.other_pod(address).await?,
                None => engine().await?,
            };
            replay(&mut stream, &setup).await.map(|()| stream)
        };
        timeout(RESTORE_TIMEOUT, restore).await?
    }

    /// Uses the port that replicas use.
    async fn other_pod(&self, address: IpAddr) -> io::Result<Box<dyn Stream>> {
        let settings = self.tls.borrow().clone().filter(|tls| tls.replication);
        let port = if settings.is_some() { REDIS_TLS_PORT } else { REDIS_PORT };
        tls::connect_to_sibling((address, port).into(), settings.as_ref().map(|it| &*it.certificate)).await
    }
}

async fn replay(stream: &mut Box<dyn Stream>, setup: &[&[u8]]) -> io::Result<()> {
    let (mut session, commands, mut replies) = (Session::new(clock::now()), setup.concat(), [0; 512]);
    session.admit(&commands, &CommandTable::default(), Routing::default());
    stream.write_all(&commands).await?;
    stream.flush().await?;
    while !session.is_idle() {
        match stream.read(&mut replies).await? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => _ = session.receive(&replies[..count]),
        }
    }
    if session.setup().eq(setup.iter().copied()) { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}
