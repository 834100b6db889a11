//! Concurrent clients whose history is checked for linearizability.
//!
//! Each client swaps unique values into a few keys with `SET … GET`, so every reply shows which write came before.

use std::{
    collections::BTreeMap,
    net::{SocketAddr, ToSocketAddrs},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::ensure;
use larder_lab::{NODES, Operation, Porcupine};
use redis::{Connection, RedisError, cmd};

use crate::{RedisCluster, connect, eventually};

/// Enough that each of a few shards has some.
const KEYS: u8 = 12;
const PAUSE: Duration = Duration::from_millis(5);
const TIMEOUT: Duration = Duration::from_millis(500);

pub struct Recorder {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

struct Shared {
    /// Part of each key, so that the keys start out absent.
    id: u64,
    started: Instant,
    history: Mutex<Vec<Operation>>,
    stop: AtomicBool,
}

impl Recorder {
    /// Starts one client on each node, and returns once writes succeed.
    pub fn start(cache: &RedisCluster) -> Self {
        let (history, stop) = Default::default();
        let shared = Arc::new(Shared { id: fastrand::u64(..), started: Instant::now(), history, stop });
        let service = (cache.env.service_address(&cache.base), 6379).into();
        let threads = NODES.map(|node| {
            let (shared, lab, password) = (shared.clone(), cache.env.lab.clone(), cache.password());
            thread::spawn(move || {
                lab.move_thread_to_node(node).unwrap();
                let mut client = Client { service, password, owners: [].into(), connections: [].into() };
                while !shared.stop.load(Ordering::Relaxed) {
                    client.swap(&shared);
                    thread::sleep(PAUSE);
                }
            })
        });
        let recorder = Self { shared, threads: threads.into() };
        recorder.wait_for_writes();
        recorder
    }

    #[track_caller]
    pub fn wait_for_writes(&self) {
        let answered = || self.shared.history.lock().unwrap().iter().filter(|it| it.answered.is_some()).count();
        let wanted = answered() + 200;
        eventually("the recorded clients to write", || {
            ensure!(answered() >= wanted);
            Ok(())
        });
    }

    /// Waits until writes succeed, stops the clients, and checks their history.
    #[track_caller]
    pub fn is_linearizable(self) -> bool {
        self.wait_for_writes();
        let shared = self.shared.clone();
        drop(self);
        Porcupine::build().and_then(|checker| checker.is_linearizable(&shared.history.lock().unwrap())).unwrap()
    }
}

/// It follows redirects by itself, since a cluster client would also repeat a write whose outcome it does not know.
struct Client {
    service: SocketAddr,
    password: Vec<u8>,
    /// By key: where a redirect has sent it.
    owners: BTreeMap<String, SocketAddr>,
    connections: BTreeMap<SocketAddr, Connection>,
}

impl Client {
    fn swap(&mut self, shared: &Shared) {
        let (key, value) = (format!("written:{}:{}", shared.id, fastrand::u8(..KEYS)), fastrand::u64(1..));
        let address = self.owners.remove(&key).unwrap_or(self.service);
        let open = self.connections.remove(&address);
        let Ok(mut connection) = open.map_or_else(|| connect(address, "default", &self.password, TIMEOUT), Ok) else {
            return;
        };
        let sent = shared.started.elapsed().as_nanos() as u64;
        let reply = cmd("SET").arg(&key).arg(value).arg("GET").query::<Option<u64>>(&mut connection);
        let answered = reply.is_ok().then(|| shared.started.elapsed().as_nanos() as u64);
        if let Some((owner, _)) = reply.as_ref().err().and_then(RedisError::redirect_node) {
            self.connections.insert(address, connection);
            self.owners.extend(owner.to_socket_addrs().into_iter().flatten().next().map(|owner| (key, owner)));
            return;
        }
        if answered.is_some() {
            self.connections.insert(address, connection);
            self.owners.insert(key.clone(), address);
        }
        let previous = reply.ok().flatten().unwrap_or(0);
        shared.history.lock().unwrap().push(Operation { key, value, previous, sent, answered });
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.shared.stop.store(true, Ordering::Relaxed);
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
