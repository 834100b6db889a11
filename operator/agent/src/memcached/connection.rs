//! Connections to the local Memcached.

use std::{io, sync::OnceLock};

use larder_protocol::launch::MEMCACHED_PORT;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

/// The port for the agent's own connections, if it is not the usual one.
pub static LOCAL_PORT: OnceLock<u16> = OnceLock::new();

pub async fn connect() -> io::Result<TcpStream> {
    TcpStream::connect(("127.0.0.1", *LOCAL_PORT.get().unwrap_or(&MEMCACHED_PORT))).await
}

/// Returns the first line of the reply.
pub async fn query(socket: &mut BufReader<TcpStream>, command: &str) -> io::Result<String> {
    let mut line = String::new();
    socket.write_all(format!("{command}\r\n").as_bytes()).await?;
    socket.read_line(&mut line).await.map(|_| line)
}
