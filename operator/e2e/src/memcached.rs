use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    ops::Deref,
    time::Duration,
};

use anyhow::Result;
use serde_json::Value;

use crate::{Resource, TestEnv, eventually};

pub struct Memcached<'a>(Resource<'a>);

impl<'a> Deref for Memcached<'a> {
    type Target = Resource<'a>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'a> Memcached<'a> {
    pub fn create(env: &'a TestEnv, name: &str, spec: Value) -> Self {
        Self(Resource::create(env, "Memcached", "memcached", name, spec))
    }

    #[track_caller]
    pub fn ready(env: &'a TestEnv, name: &str, spec: Value) -> Self {
        let cache = Self::create(env, name, spec);
        cache.wait_ready();
        cache
    }

    /// The addresses in the connection Secret.
    pub fn servers(&self) -> Vec<String> {
        self.env.secret_text(&self.base, "servers").split(',').map(String::from).collect()
    }

    /// Sends a command and returns the lines of the reply. It retries, since a new pod's name takes a moment to
    /// resolve.
    #[track_caller]
    pub fn ask(server: &str, command: &str) -> Vec<String> {
        let attempt = || -> Result<_> {
            let address =
                std::net::ToSocketAddrs::to_socket_addrs(server)?.next().ok_or(anyhow::anyhow!("no address"))?;
            let mut socket = TcpStream::connect_timeout(&address, Duration::from_secs(1))?;
            socket.set_read_timeout(Some(Duration::from_secs(10)))?;
            write!(socket, "{command}\r\n")?;
            socket.shutdown(std::net::Shutdown::Write)?;
            Ok(BufReader::new(socket).lines().collect::<Result<_, _>>()?)
        };
        eventually(&format!("{server} to answer"), attempt)
    }

    #[track_caller]
    pub fn setting(&self, name: &str) -> u64 {
        let lines = Self::ask(&self.servers()[0], "stats settings");
        lines.iter().find_map(|line| line.strip_prefix(&format!("STAT {name} "))).unwrap().parse().unwrap()
    }
}
