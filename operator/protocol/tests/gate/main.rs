//! One client's session through the gate, without sockets. The simulator covers the rounds and the rule.

mod fuzz;
mod holding;
mod outside;
mod routing;
mod standby;

use std::time::Duration;

use larder_protocol::gate::{Admission, CommandTable, Routing, Session};

fn table() -> CommandTable {
    let names = |names: &str| Vec::from_iter(names.split(' ').map(String::from));
    CommandTable::new(&names("get lrange xread object|encoding both"), &names("set blpop both"), &names("blpop xread"))
}

/// Commands that are separated by `;`, in RESP.
fn encode(commands: &str) -> Vec<u8> {
    let command = |command: &str| {
        let words = Vec::from_iter(command.split_whitespace().map(|word| format!("${}\r\n{word}\r\n", word.len())));
        format!("*{}\r\n{}", words.len(), words.concat())
    };
    commands.split(';').map(command).collect::<String>().into_bytes()
}

/// A session that was opened at second 10, and has sent these commands.
fn after(commands: &str) -> Session {
    let mut session = Session::new(Duration::from_secs(10));
    send(&mut session, commands);
    session
}

#[track_caller]
fn send(session: &mut Session, commands: &str) {
    let bytes = encode(commands);
    assert_eq!(session.admit(&bytes, &table(), Routing::default()), Admission { bytes: bytes.len(), barrier: None });
}
