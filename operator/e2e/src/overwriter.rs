//! A client that fills a cache with values of 10 kB, and then overwrites them as fast as it can.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use crate::{RedisCluster, connect};

const VALUE_BYTES: usize = 10_000;
const BATCH: usize = 100;

pub struct Overwriter {
    keys: usize,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

fn batch(number: usize, value: &[u8]) -> redis::Pipeline {
    let mut pipe = redis::pipe();
    (number * BATCH..(number + 1) * BATCH).for_each(|key| _ = pipe.set(format!("bulk:{key}"), value).ignore());
    pipe
}

fn random_value() -> Vec<u8> {
    let mut value = vec![0; VALUE_BYTES];
    fastrand::fill(&mut value);
    value
}

impl Overwriter {
    /// Writes the keys once, at a pace that the replicas keep, and returns their number.
    pub fn fill(cache: &RedisCluster, megabytes: usize) -> usize {
        let (mut client, value, replicas) = (cache.client(), random_value(), cache.replicas().len());
        for number in 0..megabytes {
            batch(number, &value).cmd("WAIT").arg(replicas).arg(15_000).exec(&mut client).unwrap();
        }
        megabytes * BATCH
    }

    pub fn start(cache: &RedisCluster, megabytes: usize) -> Self {
        let (keys, stop) = (Self::fill(cache, megabytes), Arc::new(AtomicBool::new(false)));
        let (address, password) = ((cache.env.service_address(&cache.base), 6379).into(), cache.password());
        let (stopped, value) = (stop.clone(), random_value());
        let thread = thread::spawn(move || {
            let mut batches = (0..megabytes).cycle().take_while(|_| !stopped.load(Ordering::Relaxed)).peekable();
            while batches.peek().is_some() && !stopped.load(Ordering::Relaxed) {
                if let Ok(mut client) = connect(address, "default", &password, Duration::from_secs(5)) {
                    // After a timeout, the library's own pipeline would wait out one more for each reply.
                    let result = batches.try_for_each(|number| {
                        client.send_packed_command(&batch(number, &value).get_packed_pipeline())?;
                        (0..BATCH).try_for_each(|_| client.recv_response().map(drop))
                    });
                    result.unwrap_or_else(|error| eprintln!("the overwriter reconnects: {error}"));
                }
                thread::sleep(Duration::from_millis(20));
            }
        });
        Self { keys, stop, thread: Some(thread) }
    }

    /// Stops, and returns the number of keys.
    pub fn finish(self) -> usize {
        self.keys
    }
}

impl Drop for Overwriter {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
