//! A client that writes numbered keys and records which were acknowledged, so that a test can find lost writes.

use std::{
    net::SocketAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU32, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use larder_lab::Lab;
use redis::{Connection, ConnectionLike, RedisResult, cluster::ClusterClient, cmd};

use crate::{RedisCluster, connect, eventually, redis_cluster::info};

/// The pause between writes. It gives about 400 writes a second.
const PAUSE: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Debug)]
pub struct WriterOptions {
    /// The node whose network the writer uses. With `None`, it uses the control plane's.
    pub node: Option<u8>,
    /// Count a write as acknowledged only if `WAIT 1` confirms that a replica has it.
    pub waits_for_replica: bool,
    /// Keep the connection after an error reply, until the server closes it, as most client libraries do.
    pub keeps_connection: bool,
    pub timeout: Duration,
    /// The cache takes no writes yet, so the writer starts without waiting for one.
    pub is_early: bool,
}

impl Default for WriterOptions {
    fn default() -> Self {
        Self {
            node: None,
            waits_for_replica: false,
            keeps_connection: true,
            timeout: Duration::from_millis(500),
            is_early: false,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Ack {
    pub key: String,
    pub sent: Instant,
    pub answered: Instant,
    /// The `run_id` of the engine that took it.
    pub engine: Arc<str>,
}

#[derive(Clone, Debug, Default)]
pub struct WriteHistory {
    pub acks: Vec<Ack>,
    pub failures: Vec<String>,
}

pub struct Writer {
    history: Arc<Mutex<WriteHistory>>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    /// Writes through the cluster's Service.
    pub fn start(cache: &RedisCluster, options: WriterOptions) -> Self {
        let (address, password) = (SocketAddr::new(cache.env.service_address(&cache.base), 6379), cache.password());
        Self::with_connector(&cache.env.lab, options, move || connect(address, "default", &password, options.timeout))
    }

    /// On a node's network, which also works in another lab than the test's own.
    pub fn on_node(cache: &RedisCluster) -> Self {
        Self::start(cache, WriterOptions { node: Some(1), ..WriterOptions::default() })
    }

    /// The same, for a cache that takes no writes yet.
    pub fn expecting_refusals(cache: &RedisCluster) -> Self {
        Self::start(cache, WriterOptions { node: Some(1), is_early: true, ..WriterOptions::default() })
    }

    /// One writer on the primary's node, and one on the control plane's network.
    pub fn pair(cache: &RedisCluster) -> [Self; 2] {
        [Some(cache.env.node_of(&cache.primary())), None]
            .map(|node| Self::start(cache, WriterOptions { node, ..WriterOptions::default() }))
    }

    /// Returns once writes succeed. What failed before that is not counted.
    pub fn with_connector(
        lab: &Lab,
        options: WriterOptions,
        mut dial: impl FnMut() -> Result<Connection> + Send + 'static,
    ) -> Self {
        Self::spawn(lab, options, "", move || {
            let mut connection = dial()?;
            // Just after a handover, this moves the connection to the engine that will take its writes.
            cmd("EXISTS").arg("written").exec(&mut connection)?;
            Ok((info(&mut connection, "run_id")?.into(), connection))
        })
    }

    pub fn with_cluster_client(lab: &Lab, options: WriterOptions, tag: &str, client: ClusterClient) -> Self {
        Self::spawn(lab, options, tag, move || Ok(("".into(), client.get_connection()?)))
    }

    /// `tag` is part of every key. `dial` returns the `run_id` of the engine that it reached, and the connection.
    fn spawn<C: ConnectionLike>(
        lab: &Lab,
        options: WriterOptions,
        tag: &str,
        mut dial: impl FnMut() -> Result<(Arc<str>, C)> + Send + 'static,
    ) -> Self {
        let tag = tag.to_owned();
        static WRITERS: AtomicU32 = AtomicU32::new(0);
        let (history, stop) = (Arc::new(Mutex::new(WriteHistory::default())), Arc::new(AtomicBool::new(false)));
        let (shared, stopped, lab, id) =
            (history.clone(), stop.clone(), lab.clone(), WRITERS.fetch_add(1, Ordering::Relaxed));
        let thread = thread::spawn(move || {
            options.node.into_iter().for_each(|node| lab.move_thread_to_node(node).unwrap());
            let mut keys = (0u64..).map(|number| format!("written:{tag}{id}:{number}"));
            while !stopped.load(Ordering::Relaxed) {
                let session = dial().and_then(|connection| write_on(connection, options, &mut keys, &shared, &stopped));
                shared.lock().unwrap().failures.extend(session.err().map(|error| error.to_string()));
                thread::sleep(PAUSE);
            }
        });
        let writer = Self { history, stop, thread: Some(thread) };
        if !options.is_early {
            writer.wait_for_writes();
            writer.history.lock().unwrap().failures.clear();
        }
        writer
    }

    /// Waits until 200 more writes are acknowledged.
    #[track_caller]
    pub fn wait_for_writes(&self) {
        let wanted = self.history.lock().unwrap().acks.len() + 200;
        eventually("writes to succeed", || {
            let history = self.history.lock().unwrap();
            ensure!(history.acks.len() >= wanted, "the last failure was {:?}", history.failures.last());
            Ok(())
        });
    }

    /// Waits until writes succeed, stops the writer, and returns its history.
    #[track_caller]
    pub fn finish(self) -> WriteHistory {
        self.wait_for_writes();
        self.stop()
    }

    /// The history so far.
    pub fn history(&self) -> WriteHistory {
        self.history.lock().unwrap().clone()
    }

    pub fn stop(self) -> WriteHistory {
        let history = self.history.clone();
        drop(self);
        std::mem::take(&mut history.lock().unwrap())
    }

    /// Stops all the writers, and merges their histories.
    #[track_caller]
    pub fn finish_all(writers: impl IntoIterator<Item = Self>) -> WriteHistory {
        let mut all = WriteHistory::default();
        for writer in writers {
            let history = writer.finish();
            all.acks.extend(history.acks);
            all.failures.extend(history.failures);
        }
        all.acks.sort_by_key(|ack| ack.answered);
        all
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn write_on(
    (engine, mut connection): (Arc<str>, impl ConnectionLike),
    options: WriterOptions,
    keys: &mut impl Iterator<Item = String>,
    history: &Mutex<WriteHistory>,
    stop: &AtomicBool,
) -> Result<()> {
    for key in keys.take_while(|_| !stop.load(Ordering::Relaxed)) {
        let sent = Instant::now();
        let mut write = || -> RedisResult<bool> {
            cmd("SET").arg(&key).arg(1).exec(&mut connection)?;
            Ok(!options.waits_for_replica || cmd("WAIT").arg(1).arg(200).query::<u32>(&mut connection)? > 0)
        };
        match write() {
            Ok(true) => {
                history.lock().unwrap().acks.push(Ack { key, sent, answered: Instant::now(), engine: engine.clone() })
            }
            Ok(false) => {}
            Err(error) if options.keeps_connection && error.code().is_some() => {
                history.lock().unwrap().failures.push(error.to_string())
            }
            Err(error) => return Err(error.into()),
        }
        thread::sleep(PAUSE);
    }
    Ok(())
}

impl WriteHistory {
    /// The acknowledged writes that this engine does not have.
    pub fn lost(&self, connection: &mut Connection) -> Vec<&Ack> {
        let mut lost = Vec::new();
        for acks in self.acks.chunks(1000) {
            let found: Vec<Option<u8>> =
                cmd("MGET").arg(acks.iter().map(|ack| &ack.key).collect::<Vec<_>>()).query(connection).unwrap();
            lost.extend(acks.iter().zip(found).filter(|(_, value)| value.is_none()).map(|(ack, _)| ack));
        }
        lost
    }

    #[track_caller]
    pub fn assert_nothing_lost(&self, cache: &RedisCluster) {
        let lost = self.lost(&mut cache.client());
        assert!(
            lost.is_empty(),
            "{} of {} acknowledged writes are gone, the first being {:?}",
            lost.len(),
            self.acks.len(),
            lost[0]
        );
    }

    /// Asserts that nothing is lost or, under `durability: Async`, only one primary's last writes: at most those of the
    /// fence time plus the replication lag.
    #[track_caller]
    pub fn assert_loss_is_bounded(&self, cache: &RedisCluster) {
        if !cache.is_async() {
            return self.assert_nothing_lost(cache);
        }
        const FENCE_AND_LAG: Duration = Duration::from_millis(2000 + 1500);
        let lost = self.lost(&mut cache.client());
        if let Some(first) = lost.first() {
            let last = self.acks.iter().rfind(|ack| ack.engine == first.engine).unwrap();
            assert!(lost.iter().all(|ack| ack.engine == first.engine), "writes of two primaries are gone");
            assert!(
                last.sent - first.answered <= FENCE_AND_LAG,
                "the writes of the last {:?} are gone",
                last.sent - first.answered
            );
        }
    }

    /// For a test with one change of primary: asserts that the old one took no write after the new one's first. It is
    /// of no use for a handover behind the gate, after which a connection leads to another engine.
    #[track_caller]
    pub fn assert_old_primary_stopped_first(&self) {
        let old = &self.acks[0].engine;
        let first_new = self.acks.iter().find(|ack| ack.engine != *old).expect("a second engine took writes");
        let late = self.acks.iter().filter(|ack| ack.engine == *old && ack.sent > first_new.answered).count();
        assert_eq!(late, 0, "writes that the old primary took after the new one had started");
    }

    pub fn longest_gap(&self) -> Duration {
        self.acks.windows(2).map(|pair| pair[1].answered - pair[0].answered).max().unwrap_or_default()
    }
}
