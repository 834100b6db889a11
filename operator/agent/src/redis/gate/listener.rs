//! Accepts the clients of one port.

use std::{
    io::{self, Write},
    sync::Arc,
};

use larder_link::listen;
use larder_protocol::{failover::Time, gate::Session};
use tokio::task::JoinSet;

use super::{
    admission::REFUSAL,
    relay::{Relay, RelayContext},
    upstream,
};
use crate::redis::{clock, tls::Handshake};

/// Dropping it closes the port and its connections.
pub struct Listener(JoinSet<()>);

impl Listener {
    /// `handshake` and `session` are called for each client.
    pub fn open(
        port: u16,
        context: Arc<RelayContext>,
        mut handshake: impl FnMut() -> Handshake + Send + 'static,
        session: fn(Time) -> Session,
    ) -> io::Result<Self> {
        let runtime = context.gate.runtime.clone();
        let _entered = runtime.enter();
        let (listener, mut this) = (listen::on_all_addresses(port)?, Self(JoinSet::new()));
        this.0.spawn(async move {
            let mut clients = JoinSet::new();
            loop {
                let socket = tokio::select! {
                    socket = listen::accept(&listener) => socket,
                    Some(_) = clients.join_next() => continue,
                };
                let (handshake, context) = (handshake(), context.clone());
                let Some(permit) = socket.peer_addr().ok().and_then(|it| context.gate.admission.admit(it.ip())) else {
                    let refusal = if handshake.plaintext { REFUSAL } else { &[] };
                    let _ = socket.into_std().and_then(|mut it| it.write(refusal));
                    continue;
                };
                // Boxed, so that an open connection does not keep the memory of its handshake.
                let open = Box::pin(async move {
                    let (client, engine) = (handshake.run(socket).await?, upstream::engine().await?);
                    let (session, is_standby) = (session(clock::now()), context.gate.lock().serves_standby);
                    let session = if is_standby { session.for_standby() } else { session };
                    io::Result::Ok(Relay::new(context, session, client, engine))
                });
                clients.spawn(async move {
                    let _permit = permit;
                    let mut relay = open.await?;
                    relay.run().await
                });
            }
        });
        Ok(this)
    }
}
