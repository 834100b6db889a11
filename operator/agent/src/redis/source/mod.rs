//! Moving in. The pod that holds the Lease is a replica of the source, and the others are its replicas as ever.
//!
//! To the failover protocol it is a primary like any other. Its successor has the source's own stream and offsets, so
//! it goes on from where it is.

mod tunnel;
mod watch;

use std::sync::Arc;

use larder_protocol::transfer::Source;
use tokio::{net::TcpListener, sync::watch::Sender, task::AbortHandle};

use super::{
    Events,
    engine::{Upstream, set_lag},
};

/// Dropping it ends the link.
pub struct Follower {
    pub epoch: u64,
    pub source: Arc<Source>,
    address: std::net::SocketAddr,
    cutting_over: Sender<bool>,
    task: AbortHandle,
}

impl Follower {
    pub fn start(epoch: u64, source: Source, events: Events) -> std::io::Result<Self> {
        let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let (address, listener, source) = (listener.local_addr()?, TcpListener::from_std(listener)?, Arc::new(source));
        let (fault, cutting_over) = (Sender::new(None), Sender::new(false));
        let watcher = watch::Watcher::new(source.clone(), address, fault.subscribe());
        let (watched, tunnel) =
            (watcher.run(cutting_over.subscribe(), events), tunnel::serve(listener, source.clone(), fault));
        let task = tokio::spawn(async { futures::join!(watched, tunnel) }).abort_handle();
        Ok(Self { epoch, source, address, cutting_over, task })
    }

    pub fn upstream(&self) -> Upstream {
        Upstream::Source { epoch: self.epoch, address: self.address, source: self.source.clone() }
    }

    /// [`Event::CaughtUp`](super::Event::CaughtUp) follows, once the engine has all that the source has now, or can
    /// get no more of it.
    pub fn cut_over(&self) {
        self.cutting_over.send_if_modified(|asked| !std::mem::replace(asked, true));
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.task.abort();
        set_lag(None);
    }
}
