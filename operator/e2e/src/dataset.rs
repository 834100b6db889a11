//! Keys of every type for a cluster without shards, and a way to compare them between servers.

use std::collections::BTreeMap;

use redis::{Connection, Value, cmd};

const DATABASES: [u8; 2] = [0, 3];
const LIBRARY: &str = "#!lua name=library\nredis.register_function('answer', function() return 42 end)";

/// A key's type, expiry time and value.
type Entry = (String, i64, Vec<String>);

/// A copy of a server's keys, by database number and key.
pub struct Dataset(BTreeMap<(u8, Vec<u8>), Entry>);

impl Dataset {
    /// Writes each type in its compact and its large encoding, with and without a TTL.
    pub fn write(client: &mut Connection) {
        let mut pipe = redis::pipe();
        for (database, size) in DATABASES.into_iter().rev().zip([3, 700]) {
            pipe.cmd("SELECT").arg(database).set(b"\0\xff\r\n", b"\xfe\0").set("number", -7);
            for number in 0..size {
                let member = format!("member {number}");
                pipe.rpush("list", &member).sadd("set", &member).sadd("integers", number).hset("hash", &member, number);
                pipe.zadd("sorted", &member, number as f64 / 3.0).pfadd("estimate", &member);
                pipe.cmd("XADD").arg(&["stream", "*", "field", &member]).set_ex(&member, number, 10_000 + number);
            }
            pipe.expire("set", 5000).expire("stream", 6000).cmd("XGROUP").arg(&["CREATE", "stream", "readers", "0"]);
        }
        pipe.cmd("FUNCTION").arg(&["LOAD", LIBRARY]).exec(client).unwrap();
    }

    /// Reads every key, except those that a [`Writer`](crate::Writer) wrote.
    pub fn of(client: &mut Connection) -> Self {
        let mut contents = BTreeMap::new();
        for database in DATABASES.into_iter().rev() {
            cmd("SELECT").arg(database).exec(client).unwrap();
            let keys: Vec<Vec<u8>> = cmd("KEYS").arg("*").query(client).unwrap();
            for key in keys.into_iter().filter(|key| !key.starts_with(b"written:")) {
                let (kind, expiry): (String, i64) =
                    redis::pipe().key_type(&key).pexpire_time(&key).query(client).unwrap();
                let value = read(client, &kind, &key);
                contents.insert((database, key), (kind, expiry, value));
            }
        }
        assert!(contents.len() > 700, "there are only {} keys", contents.len());
        Self(contents)
    }

    #[track_caller]
    pub fn assert_same_as(&self, original: &Self) {
        assert_eq!(
            original.0.iter().find(|(key, entry)| self.0.get(key) != Some(entry)),
            None,
            "this key is lost or changed"
        );
        assert_eq!(self.0.len(), original.0.len());
    }
}

fn read(client: &mut Connection, kind: &str, key: &[u8]) -> Vec<String> {
    let (command, arguments, width): (_, &[&str], _) = match kind {
        "string" => ("MGET", &[], 1),
        "list" => ("LRANGE", &["0", "-1"], usize::MAX),
        "set" => ("SMEMBERS", &[], 1),
        "hash" => ("HGETALL", &[], 2),
        "stream" => ("XRANGE", &["-", "+"], usize::MAX),
        // Engines print the same score with different digits.
        _ => {
            let scores: Vec<(String, f64)> =
                cmd("ZRANGE").arg(key).arg(&["0", "-1", "WITHSCORES"]).query(client).unwrap();
            return vec![format!("{scores:?}")];
        }
    };
    let answer: Vec<Value> = cmd(command).arg(key).arg(arguments).query(client).unwrap();
    let mut parts: Vec<_> = answer.chunks(width).map(|part| format!("{part:?}")).collect();
    parts.sort();
    parts
}
