//! Connections to the local Memcached.

use std::{io, sync::OnceLock};

use larder_protocol::launch::MEMCACHED_PORT;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

/// The port for the agent's own connections, if it is not the usual one.
pub static LOCAL_PORT: OnceLock<u16> = OnceLock::new();

/// `USER PASSWORD`, if Memcached needs them.
pub static LOGIN: OnceLock<String> = OnceLock::new();

pub async fn connect() -> io::Result<BufReader<TcpStream>> {
    let port = *LOCAL_PORT.get().unwrap_or(&MEMCACHED_PORT);
    let mut socket = BufReader::new(TcpStream::connect(("127.0.0.1", port)).await?);
    // In the text protocol, the first `set` is the login.
    if let Some(login) = LOGIN.get() {
        let answer = query(&mut socket, &format!("set login 0 0 {}\r\n{login}", login.len())).await?;
        if !answer.starts_with("STORED") {
            return Err(io::Error::other("Memcached has refused the password"));
        }
    }
    Ok(socket)
}

/// Returns the first line of the reply.
pub async fn query(socket: &mut BufReader<TcpStream>, command: &str) -> io::Result<String> {
    let mut line = String::new();
    socket.write_all(format!("{command}\r\n").as_bytes()).await?;
    socket.read_line(&mut line).await.map(|_| line)
}
