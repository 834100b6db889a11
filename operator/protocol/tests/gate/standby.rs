//! What a client of a standby with shards is told. This pod is `a`, the holder of shard 0. Shard 1's holder `c` is down.

use larder_protocol::{
    gate::{Barrier, Directory, Routing, Session},
    shards::ClusterView,
    standby::{ShardRoute, StandbyTopology},
};

use crate::{encode, table};

const NODES: &str = "a 10.0.0.1:6379@16379,one myself,slave own-placeholder 0 0 0 connected\n\
    b 10.0.0.2:6379@16379,two slave - 0 0 0 connected\n\
    c 10.0.0.3:6379@16379,three slave - 0 0 0 disconnected\n\
    d 10.0.0.4:6379@16379,four slave - 0 0 0 connected\n\
    own-placeholder 127.0.0.1:9@1 master,handshake - 0 0 1 disconnected 0-9 12\n\
    other-placeholder 127.0.0.2:2@2,other-shards master,handshake - 0 0 2 disconnected 10-11 13-16383\n";

fn directory() -> Directory {
    let route = |slots: &str, pods: [u8; 2]| ShardRoute {
        slots: slots.parse().unwrap(),
        pods: pods.map(|pod| [10, 0, 0, pod].into()).into(),
    };
    let (routes, view) = (vec![route("0-9,12", [1, 2]), route("10-11", [3, 4])], ClusterView::parse(NODES).unwrap());
    Directory { standby: StandbyTopology { routes, view, port: 6379, uses_addresses: false }, ..Directory::default() }
}

/// What the engine gets, and what the client gets. Neither may depend on how the replies are split.
#[track_caller]
fn exchange(commands: &str, replies: &str) -> (Vec<u8>, String) {
    let [whole, split] = [usize::MAX, 1].map(|size| {
        let (mut session, input, mut sent) =
            (Session::new(Default::default()).for_standby(), encode(commands), Vec::new());
        let mut rest = &input[..];
        while !rest.is_empty() {
            let admission = session.admit(rest, &table(), Routing::default());
            sent.extend(rest.split_off(..admission.bytes).unwrap());
            if let Some(barrier) = admission.barrier {
                assert_eq!(barrier, Barrier::AllowReads);
                sent.extend(session.allow_reads());
            }
        }
        let pass = |bytes| {
            session.receive(bytes);
            session.filter(bytes, &directory()).unwrap()
        };
        (sent, String::from_utf8(replies.as_bytes().chunks(size).flat_map(pass).collect()).unwrap())
    });
    assert_eq!(whole, split);
    whole
}

#[test]
fn readonly_is_sent_again_after_a_login_but_never_within_a_transaction_and_its_replies_are_hidden() {
    let commands = "GET a; AUTH b; PING; MULTI; GET a; EXEC; GET a";
    let sent = encode("READONLY; GET a; AUTH b; PING; READONLY; MULTI; GET a; EXEC; GET a");
    let replies = "-NOAUTH 1\r\n-NOAUTH 2\r\n+3\r\n+4\r\n>1\r\n+push\r\n+5\r\n+6\r\n+7\r\n*1\r\n+8\r\n+9\r\n";
    let told = "-NOAUTH 2\r\n+3\r\n+4\r\n>1\r\n+push\r\n+6\r\n+7\r\n*1\r\n+8\r\n+9\r\n";
    assert_eq!(exchange(commands, replies), (sent, told.into()));
}

#[test]
fn a_write_is_refused_and_another_shards_key_leads_to_a_pod_that_is_up() {
    for (moved, told) in [
        ("3 ?:0", "-READONLY "),
        ("3 127.0.0.1:9", "-READONLY "),
        ("10 other-shards:0", "-MOVED 10 four:6379\r\n"),
        ("3 other-shards:0", "-TRYAGAIN "),
        ("99 127.0.0.2:2", "-TRYAGAIN "),
    ] {
        let (_, reply) = exchange("GET a", &format!("+OK\r\n-MOVED {moved}\r\n"));
        assert!(reply.starts_with(told), "{moved}: {reply}");
    }
}

#[test]
fn a_layout_has_a_primary_for_each_shard_on_a_subscribed_connection_too() {
    let text = |text: &str| format!("${}\r\n{text}\r\n", text.len());
    let told = text(
        "a 10.0.0.1:6379@16379,one myself,master - 0 0 0 connected 0-9 12\n\
         b 10.0.0.2:6379@16379,two slave a 0 0 0 connected\n\
         d 10.0.0.4:6379@16379,four master - 0 0 0 connected 10-11\n",
    );
    assert_eq!(exchange("CLUSTER NODES", &text(NODES)).1, told);
    let before = ">1\r\n+subscribed\r\n$5\r\nvalue\r\n";
    let replies = format!("+OK\r\n{before}{}", text(NODES));
    assert_eq!(exchange("SUBSCRIBE a; GET a; CLUSTER NODES", &replies).1, format!("{before}{told}"));
}
