//! The gate's ports, for as long as one engine process runs. Closing a port closes its connections.

use std::{io, sync::Arc};

use larder_protocol::{
    gate::Session,
    launch::{REDIS_PORT, REDIS_TLS_PORT},
    wire::TlsSettings,
};
use tokio::{sync::watch, task::JoinSet};

use super::{
    external::ExternalListener, listener::Listener, relay::RelayContext, reply_size::ReplySizeGuard, rounds,
    state::Gate, upstream::Upstreams,
};
use crate::redis::{
    engine::ports::ClientPorts,
    tls::{self, AcceptorCache, Handshake},
};

pub struct GatePorts {
    context: Arc<RelayContext>,
    tls: watch::Sender<Option<TlsSettings>>,
    /// For the plaintext port, and for the TLS port.
    listeners: [Option<Listener>; 2],
    /// Dropping it ends the task.
    _rounds: JoinSet<()>,
}

impl GatePorts {
    /// `password` returns that of the system user.
    pub fn new(gate: Arc<Gate>, password: impl Fn() -> String + Send + Sync + 'static) -> Self {
        let (tls, side, mut rounds) = (watch::Sender::default(), watch::Sender::default(), JoinSet::new());
        let (upstreams, reply_size) = (Upstreams { tls: tls.subscribe() }, ReplySizeGuard::new(side.subscribe()));
        if gate.gated || gate.sharded {
            rounds.spawn_on(rounds::run(gate.clone(), password, side), &gate.runtime);
        }
        let context = Arc::new(RelayContext { gate, upstreams, reply_size });
        Self { context, tls, listeners: [None, None], _rounds: rounds }
    }

    pub fn gate(&self) -> &Gate {
        &self.context.gate
    }

    pub fn external_listener(&self) -> ExternalListener {
        ExternalListener::new(self.context.clone())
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
        for (listener, (port, open)) in
            self.listeners.iter_mut().zip([(REDIS_PORT, plain || is_shared), (REDIS_TLS_PORT, tls.is_some())])
        {
            if !open {
                *listener = None;
            } else if listener.is_none() {
                let handshake = handshake(port == REDIS_TLS_PORT, self.context.clone());
                *listener = Some(Listener::open(port, self.context.clone(), handshake, Session::new)?);
            }
        }
        Ok(())
    }
}

fn handshake(has_tls: bool, context: Arc<RelayContext>) -> impl FnMut() -> Handshake {
    let mut acceptors = AcceptorCache::default();
    move || {
        let (tls, sharded) = (context.upstreams.tls.borrow(), context.gate.sharded);
        Handshake {
            acceptor: tls.as_ref().filter(|_| has_tls || sharded).and_then(|it| acceptors.get(it)),
            plaintext: !has_tls && (!sharded || tls.as_ref().is_none_or(|it| it.plaintext)),
        }
    }
}
