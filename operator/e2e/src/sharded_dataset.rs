//! Many keys of mixed types and TTLs, for a sharded cluster.

use redis::{
    Value,
    cluster::{ClusterConnection, cluster_pipe},
};

const AT_ONCE: usize = 5000;

/// The keys as they were read after they were written.
pub struct ShardedDataset(Vec<Value>);

fn key(number: usize) -> String {
    format!("sample:{number}")
}

impl ShardedDataset {
    pub fn write(client: &mut ClusterConnection, keys: usize) -> Self {
        for numbers in Vec::from_iter(0..keys).chunks(AT_ONCE) {
            let mut writes = cluster_pipe();
            for (number, key) in numbers.iter().map(|number| (*number, key(*number))) {
                match number % 6 {
                    0 => writes.set(&key, format!("value {number}")),
                    1 => writes.rpush(&key, &[number, 1, 2]),
                    2 => writes.sadd(&key, &[number, 1]),
                    3 => writes.hset(&key, "field", number),
                    4 => writes.zadd(&key, "member", number),
                    _ => writes.cmd("XADD").arg(&key).arg("1-1").arg("field").arg(number),
                };
                if number % 5 == 0 {
                    writes.expire(&key, 100_000 + number as i64);
                }
            }
            writes.exec(client).unwrap();
        }
        Self(read(client, keys))
    }

    /// Counts the keys that are gone or changed. An expiry time may be off by a second, since `MIGRATE` sends the
    /// remaining TTL and not the time.
    pub fn count_changed(&self, client: &mut ClusterConnection) -> usize {
        let differs = |(now, then): &(&[Value], &[Value])| match (now, then) {
            ([a, Value::Int(ends)], [b, Value::Int(ended)]) => {
                a != b || ends.abs_diff(*ended) > 1 || (*ends < 0 && ends != ended)
            }
            _ => true,
        };
        read(client, self.0.len() / 2).chunks(2).zip(self.0.chunks(2)).filter(differs).count()
    }

    #[track_caller]
    pub fn assert_intact(&self, client: &mut ClusterConnection) {
        assert_eq!(self.count_changed(client), 0, "keys that are gone or changed");
    }
}

/// Each key's value, and when it expires.
fn read(client: &mut ClusterConnection, keys: usize) -> Vec<Value> {
    let mut found = Vec::new();
    for numbers in Vec::from_iter(0..keys).chunks(AT_ONCE) {
        let mut reads = cluster_pipe();
        for (number, key) in numbers.iter().map(|number| (*number, key(*number))) {
            match number % 6 {
                0 => reads.get(&key),
                1 => reads.lrange(&key, 0, -1),
                2 => reads.smembers(&key),
                3 => reads.hgetall(&key),
                4 => reads.zscore(&key, "member"),
                _ => reads.cmd("XRANGE").arg(&key).arg("-").arg("+"),
            };
            reads.expire_time(&key);
        }
        found.extend(reads.query::<Vec<Value>>(client).unwrap());
    }
    found
}
