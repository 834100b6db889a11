//! Which replies wait for the replicas.

use larder_protocol::gate::{Routing, Session};

use crate::{after, send, table};

/// For each piece of the engine's output, whether it is held.
fn held<const N: usize>(session: &mut Session, pieces: [&str; N]) -> [bool; N] {
    pieces.map(|piece| session.receive(piece.as_bytes()))
}

#[test]
fn only_what_is_known_to_change_nothing_is_answered_at_once() {
    for (commands, is_held) in [
        ("GET a;get a;PING;OBJECT ENCODING a;CLIENT ID;MULTI;WAIT 1 0;PUBLISH a b;SCRIPT LOAD x", false),
        ("SET a b;EVAL x 0;FCALL f 0;EXEC;JSON.SET a b;OBJECT NEW a;BOTH;FUNCTION LOAD x;OBJECT", true),
    ] {
        for command in commands.split(';') {
            assert_eq!(held(&mut after(command), ["+OK\r\n"]), [is_held], "{command}");
        }
    }
}

#[test]
fn a_connection_reads_freely_again_once_its_write_is_answered() {
    let mut session = after("GET a;SET a b;GET a");
    assert_eq!(held(&mut session, ["$-1\r\n", "+OK\r\n", "$1\r\nb\r\n"]), [false, true, false]);
    assert!(session.is_idle() && !session.awaits_write());
}

#[test]
fn a_transaction_is_held_only_if_it_has_a_write() {
    for (commands, is_held) in
        [("SET a b;MULTI;GET a;EXEC", false), ("MULTI;SET a b;GET a;EXEC", true), ("MULTI;SET a b;MULTI;EXEC", true)]
    {
        assert_eq!(held(&mut after(commands), ["+OK\r\n"; 4])[3], is_held, "{commands}");
    }
}

#[test]
fn the_refusals_of_a_busy_engine_are_not_held_but_other_errors_are() {
    let pieces = ["+OK\r\n-BUSY in a script\r\n-EXECABORT because of BUSY\r\n", "-ERR after a write\r\n"];
    assert_eq!(held(&mut after("MULTI;SET a b;EXEC;EVAL x 0"), pieces), [false, true]);
}

#[test]
fn a_long_reply_waits_only_at_its_start() {
    let pieces = ["*2\r\n$7\r\n+O", "K\r\n\r\n\r", "\n%1\r\n:1\r\n", "*-1\r\n", "+OK\r\n"];
    assert_eq!(held(&mut after("EXEC;SET a b"), pieces), [true, false, false, false, true]);
}

#[test]
fn pushes_and_attributes_are_not_taken_for_the_reply_of_a_blocked_write() {
    let mut session = after("GET a;BLPOP list 0");
    let push = ">2\r\n$10\r\ninvalidate\r\n*1\r\n$1\r\na\r\n";
    held(&mut session, ["|1\r\n+key\r\n:1\r\n", "*1\r\n", push, "_\r\n", push]);
    assert!(session.awaits_write() && !session.expects_replies());
    assert_eq!(held(&mut session, ["*2\r\n+list\r\n+job\r\n"]), [true]);
    assert!(session.is_idle());
}

#[test]
fn where_replies_cannot_be_counted_all_are_held_after_a_write() {
    for command in ["SUBSCRIBE a b", "MONITOR", "CLIENT REPLY SKIP", "REPLCONF ACK 1", "PSYNC ? -1"] {
        let mut session = after(command);
        assert_eq!(held(&mut session, ["+one\r\n", "two"]), [false; 2], "{command}");
        send(&mut session, "RESET;SET a b");
        assert_eq!(held(&mut session, ["+RESET\r\n", "+OK\r\n", "+more\r\n"]), [true; 3], "{command}");
    }
}

#[test]
fn what_is_not_understood_is_passed_on_and_taken_for_a_write() {
    let long = "GET ".to_owned() + &"a".repeat(3000);
    for input in [
        "\"GET\" a\r\n",
        "*-1\r\n",
        "*0\r\n",
        "*01\r\n",
        "*1\r\n:1\r\n",
        "*2\r\n$3\r\nGET\r\n$x",
        "*3000000000\r\n",
        &long,
    ] {
        let mut session = Session::default();
        assert_eq!(session.admit(input.as_bytes(), &table(), Routing::default()).bytes, input.len(), "{input}");
        assert_eq!(held(&mut session, ["+one\r\n", "+two\r\n"]), [true; 2], "{input}");
    }
}

#[test]
fn inline_commands_are_counted_and_blank_lines_are_not() {
    let mut session = Session::default();
    session.admit(b"\r\n  set a b\n\nGET a\r\n", &table(), Routing::default());
    assert_eq!(held(&mut session, ["+OK\r\n", "$1\r\nb\r\n"]), [true, false]);
    assert!(session.is_idle());
}

#[test]
fn a_value_is_passed_on_as_it_arrives() {
    let mut session = Session::default();
    for piece in [&b"*3\r\n$3\r\nSET\r\n$1\r\na\r\n$536870912\r\n"[..], b"*1\r\n$9\r\nSUBSCRIBE\r\n"] {
        assert_eq!(session.admit(piece, &table(), Routing::default()).bytes, piece.len());
    }
    assert!(session.expects_replies());
}

#[test]
fn monitor_shows_everything_but_the_rounds_however_the_lines_are_split() {
    let line = |command: &str| format!("+1.5 [0 unix:/engine.sock] {command}\r\n");
    let (round, long) = (line(r#""wAIT" "2" "100""#), line(&format!(r#""SET" "a" "{}""#, "x".repeat(200))));
    let kept = ["+OK\r\n".into(), line(r#""WAIT" "1" "0""#), long, format!("${}\r\n\n{round}\r\n", round.len() + 1)];
    let all = kept.join(&round);
    for size in 1..all.len() {
        let mut session = after("MONITOR");
        let shown = Vec::from_iter(
            all.as_bytes().chunks(size).flat_map(|piece| session.filter(piece, &Default::default()).unwrap()),
        );
        assert_eq!(String::from_utf8(shown).unwrap(), kept.concat(), "in pieces of {size}");
    }
    assert_eq!(after("GET a").filter(round.as_bytes(), &Default::default()), None);
}
