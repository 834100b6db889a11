//! The gate's ports, for as long as one engine process runs. Closing a port closes its connections.

use std::{
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use larder_link::listen;
use larder_protocol::{
    launch::{REDIS_PORT, REDIS_TLS_PORT},
    wire::TlsSettings,
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
    time::timeout,
};

use super::{
    admission::REFUSAL,
    relay::{Relay, RelayContext},
    reply_size::ReplySizeGuard,
    rounds,
    state::Gate,
    upstream::{self, Upstreams},
};
use crate::{
    redis::{
        engine::ports::ClientPorts,
        tls::{self, AcceptorCache},
    },
    stream::{self, Stream},
};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The first byte of a TLS connection. No command begins with it.
const TLS_HANDSHAKE: u8 = 0x16;
/// By default, rustls would keep four of these for each client that does not read.
const TLS_RECORD: usize = 16 * 1024;

/// Dropping a `JoinSet` ends its task.
pub struct GatePorts {
    context: Arc<RelayContext>,
    tls: watch::Sender<Option<TlsSettings>>,
    /// For the plaintext port, and for the TLS port.
    listeners: [Option<JoinSet<()>>; 2],
    _rounds: JoinSet<()>,
}

impl GatePorts {
    /// `password` returns that of the system user.
    pub fn new(gate: Arc<Gate>, password: impl Fn() -> String + Send + Sync + 'static) -> Self {
        let (tls, side, mut rounds) = (watch::Sender::default(), watch::Sender::default(), JoinSet::new());
        let (upstreams, reply_size) = (Upstreams { tls: tls.subscribe() }, ReplySizeGuard::new(side.subscribe()));
        rounds.spawn_on(rounds::run(gate.clone(), password, side), &gate.runtime);
        let context = Arc::new(RelayContext { gate, upstreams, reply_size });
        Self { context, tls, listeners: [None, None], _rounds: rounds }
    }
}

impl ClientPorts for GatePorts {
    fn refusal(&self, settings: &TlsSettings) -> Option<String> {
        tls::acceptor(settings).err().map(|error| format!("{error:#}"))
    }

    fn set(&mut self, plain: bool, tls: Option<&TlsSettings>) -> io::Result<()> {
        let had_plaintext = self.tls.send_replace(tls.cloned()).is_none_or(|before| before.plaintext);
        // A shard redirects all clients to one port, so its plaintext port takes TLS too, and stays open.
        let is_shared = self.context.gate.sharded && tls.is_some();
        if is_shared && had_plaintext && !plain {
            self.listeners[0] = None;
        }
        let _entered = self.context.gate.runtime.enter();
        for (listener, (port, open)) in
            self.listeners.iter_mut().zip([(REDIS_PORT, plain || is_shared), (REDIS_TLS_PORT, tls.is_some())])
        {
            if !open {
                *listener = None;
            } else if listener.is_none() {
                let accept =
                    accept_clients(listen::on_all_addresses(port)?, port == REDIS_TLS_PORT, self.context.clone());
                listener.insert(JoinSet::new()).spawn(accept);
            }
        }
        Ok(())
    }
}

async fn accept_clients(listener: TcpListener, has_tls: bool, context: Arc<RelayContext>) {
    let (mut clients, mut acceptors) = (JoinSet::new(), AcceptorCache::default());
    loop {
        tokio::select! {
            socket = listen::accept(&listener) => {
                let tls = context.upstreams.tls.borrow();
                let acceptor = tls.as_ref().filter(|_| has_tls || context.gate.sharded).and_then(|it| acceptors.get(it));
                let plaintext = !has_tls && (!context.gate.sharded || tls.as_ref().is_none_or(|it| it.plaintext));
                let Some(permit) = socket.peer_addr().ok().and_then(|it| context.gate.admission.admit(it.ip())) else {
                    let _ = socket.into_std().and_then(|mut it| it.write(if plaintext { REFUSAL } else { &[] }));
                    continue;
                };
                if acceptor.is_some() || plaintext {
                    let context = context.clone();
                    clients.spawn(async move {
                        let _permit = permit;
                        Box::pin(open(socket, acceptor, plaintext, context)).await?.run().await
                    });
                }
            }
            Some(_) = clients.join_next() => {}
        }
    }
}

async fn open(
    socket: TcpStream,
    mut acceptor: Option<tokio_rustls::TlsAcceptor>,
    plaintext: bool,
    context: Arc<RelayContext>,
) -> io::Result<Relay> {
    stream::tune(&socket)?;
    if plaintext && acceptor.is_some() {
        let mut first = [0];
        socket.peek(&mut first).await?;
        acceptor.take_if(|_| first != [TLS_HANDSHAKE]);
    }
    let client: Box<dyn Stream> = match acceptor {
        None => Box::new(socket),
        Some(acceptor) => {
            let mut stream = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket)).await??;
            stream.get_mut().1.set_buffer_limit(Some(TLS_RECORD));
            Box::new(stream)
        }
    };
    Ok(Relay::new(context, client, upstream::engine().await?))
}
