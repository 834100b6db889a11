//! The port for clients from outside the Kubernetes cluster, for as long as one engine process runs.

use std::{io, sync::Arc};

use larder_protocol::{gate::Session, launch::EXTERNAL_PORT, wire::TlsSettings};
use tokio::sync::watch;

use super::{listener::Listener, relay::RelayContext};
use crate::redis::{
    engine::ports::ExternalPort,
    tls::{AcceptorCache, Handshake},
};

pub struct ExternalListener {
    context: Arc<RelayContext>,
    /// The certificate, and whether a client may do without TLS.
    settings: watch::Sender<(Option<TlsSettings>, bool)>,
    listener: Option<Listener>,
}

impl ExternalListener {
    pub(super) fn new(context: Arc<RelayContext>) -> Self {
        Self { context, settings: watch::Sender::default(), listener: None }
    }

    pub fn close(&mut self) {
        self.listener = None;
    }

    /// If plaintext is no longer allowed, all connections are closed.
    pub fn set(&mut self, port: Option<ExternalPort>, tls: Option<&TlsSettings>) -> io::Result<()> {
        let plaintext = port.is_some_and(|port| port.plaintext);
        let (_, had_plaintext) = self.settings.send_replace((tls.cloned(), plaintext));
        let is_open = plaintext || (port.is_some() && tls.is_some());
        if !is_open || (had_plaintext && !plaintext) {
            self.close();
        }
        if is_open && self.listener.is_none() {
            let (settings, mut acceptors) = (self.settings.subscribe(), AcceptorCache::default());
            let handshake = move || {
                let (tls, plaintext) = &*settings.borrow();
                Handshake { acceptor: tls.as_ref().and_then(|tls| acceptors.get(tls)), plaintext: *plaintext }
            };
            let session = |now| Session::new(now).for_outside_client();
            self.listener = Some(Listener::open(EXTERNAL_PORT, self.context.clone(), handshake, session)?);
        }
        Ok(())
    }
}
