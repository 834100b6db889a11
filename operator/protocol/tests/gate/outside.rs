//! What a client from outside the Kubernetes cluster is told. Shard 0's pods have outside addresses, and shard 1's has none.

use larder_protocol::{
    external::{Address, AddressBook, ExternalSettings},
    gate::{Barrier, Directory, Routing, Session},
};

use crate::{encode, send, table};

const ID: &str = "0123456789012345678901234567890123456789";

fn book() -> Directory {
    let at = |host: &str, port| Address { host: host.into(), port, sentinel_port: None };
    let pods = [("shop-redis-0-0".into(), at("a.example.com", 31000)), ("shop-redis-0-1".into(), at("::1", 31001))];
    let settings = ExternalSettings { entry: Some(at("example.com", 6379)), pods: pods.into(), plaintext: false };
    Directory { outside: AddressBook::new("shop-redis", &settings), ..Directory::default() }
}

fn inside(pod: &str) -> String {
    format!("shop-redis-pod-{pod}.shop-redis-pods.team.svc")
}

fn text(text: &str) -> String {
    format!("${}\r\n{text}\r\n", text.len())
}

fn list(items: &[String]) -> String {
    format!("*{}\r\n{}", items.len(), items.concat())
}

/// What the client gets, which must not depend on how the replies are split.
#[track_caller]
fn told(commands: &str, replies: &str) -> String {
    let [whole, split] = [usize::MAX, 1].map(|size| {
        let mut session = Session::new(Default::default()).for_outside_client();
        send(&mut session, commands);
        let pass = |bytes| {
            session.receive(bytes);
            session.filter(bytes, &book()).unwrap()
        };
        String::from_utf8(replies.as_bytes().chunks(size).flat_map(pass).collect()).unwrap()
    });
    assert_eq!(whole, split);
    whole
}

fn slots(ranges: &[&[(&str, u16, &str)]]) -> String {
    let node = |(host, port, ip): &(&str, u16, &str)| {
        list(&[text(host), format!(":{port}\r\n"), text(ID), format!("%1\r\n{}{}", text("ip"), text(ip))])
    };
    let range = |nodes: &&[_]| {
        list(&Vec::from_iter([":0\r\n".into(), ":9\r\n".into()].into_iter().chain(nodes.iter().map(node))))
    };
    list(&Vec::from_iter(ranges.iter().map(range)))
}

fn node_line(endpoint: &str) -> String {
    format!("{ID} {endpoint} master - 0 0 1 connected 0-9")
}

#[test]
fn a_redirect_names_the_outside_address() {
    let replies =
        format!("-MOVED 7 {}:6380\r\n-ASK 8 {}:6380\r\n-REDIRECT 10.0.0.1:6379\r\n", inside("0-0"), inside("0-1"));
    let expected = "-MOVED 7 a.example.com:31000\r\n-ASK 8 ::1:31001\r\n-REDIRECT example.com:6379\r\n";
    assert_eq!(told("GET a; GET b; GET c", &replies), expected);
    assert!(told("GET a", &format!("-MOVED 7 {}:6380\r\n", inside("1-0"))).starts_with("-TRYAGAIN "));
}

#[test]
fn data_that_looks_like_a_redirect_or_a_layout_is_unchanged() {
    let redirect = format!("\r\n-MOVED 7 {}:6380\r\n", inside("0-0"));
    let nodes = node_line(&format!("10.0.0.1:6379@16379,{}", inside("0-0")));
    let replies =
        [text(&redirect), text(&nodes), slots(&[&[(&inside("0-0"), 6380, "")]]), "-ERR MOVED 7 a:1\r\n".into()]
            .concat();
    assert_eq!(told("GET a; GET b; EVAL c; GET d", &replies), replies);
}

#[test]
fn slots_lose_the_nodes_without_an_address_and_the_ranges_without_a_primary() {
    let [first, second, unknown] = ["0-0", "0-1", "1-0"].map(inside);
    let [first, second, unknown] = [&first, &second, &unknown].map(|host| (&**host, 6380, "10.0.0.1"));
    let expected = slots(&[&[("a.example.com", 31000, "a.example.com"), ("::1", 31001, "::1")]]);
    assert_eq!(told("CLUSTER SLOTS", &slots(&[&[first, unknown, second], &[unknown, first]])), expected);
}

#[test]
fn shards_have_no_inside_name_or_port() {
    let node = |ip: &str, name: &str, port: u16, tls_port: u16| {
        let names = ["ip", ip, "endpoint", name, "hostname", name, "role", "master"].map(text).concat();
        format!("*12\r\n{}:{port}\r\n{}:{tls_port}\r\n{names}", text("port"), text("tls-port"))
    };
    let shard = |nodes: &[String]| list(&[list(&[text("slots"), list(&[]), text("nodes"), list(nodes)])]);
    let reply = shard(&["0-0", "1-0"].map(|pod| node("10.0.0.1", &inside(pod), 6379, 6381)));
    assert_eq!(told("cluster shards", &reply), shard(&[node("a.example.com", "a.example.com", 31000, 31000)]));
}

#[test]
fn node_lines_are_rewritten_in_each_form() {
    let known = node_line(&format!("10.0.0.1:6379@16379,{},tls-port=6381", inside("0-0")));
    let (unnamed, expected) = (node_line("127.0.0.1:1@1"), node_line("a.example.com:31000@16379,a.example.com"));
    assert_eq!(told("CLUSTER NODES", &text(&format!("{known}\n{unnamed}\n"))), text(&format!("{expected}\n")));
    let verbatim = |line: &str| text(&format!("txt:{line}\n")).replacen('$', "=", 1);
    assert_eq!(told("CLUSTER NODES", &verbatim(&known)), verbatim(&expected));
    assert_eq!(told("CLUSTER REPLICAS id", &list(&[text(&known), text(&unnamed)])), list(&[text(&expected)]));
}

#[test]
fn a_layout_is_asked_for_alone_so_that_no_other_reply_is_taken_for_it() {
    let mut session = Session::new(Default::default()).for_outside_client();
    let mut admit = |commands| session.admit(&encode(commands), &table(), Routing::default());
    let first = admit("CLUSTER NODES; GET a");
    assert_eq!((first.bytes, first.barrier), (encode("CLUSTER NODES").len(), Some(Barrier::Wait)));

    let nodes = text(&node_line(&format!("10.0.0.1:6379@16379,{}", inside("0-0"))));
    for (reply, next) in [("-NOPERM no\r\n", "GET a"), (&nodes, "PING")] {
        session.receive(reply.as_bytes());
        assert_eq!(session.filter(reply.as_bytes(), &book()).unwrap(), reply.as_bytes());
        send(&mut session, next);
    }
}

#[test]
fn a_subscriber_gets_its_layout_among_other_replies() {
    let others =
        format!(">2\r\n{0}{0}{0}{1}{2}-ERR no\r\n", text("a"), text(&format!("{ID} alice@example.com fix")), list(&[]));
    let [inside, outside] = [(&*inside("0-0"), 6380), ("a.example.com", 31000)]
        .map(|(host, port)| others.clone() + &slots(&[&[(host, port, host)]]));
    assert_eq!(told("SUBSCRIBE a; GET a; GET b; LRANGE c 1 2; GET d; CLUSTER SLOTS", &inside), outside);
}

#[test]
fn a_refused_command_changes_nothing_about_later_replies() {
    let nodes = text(&node_line(&format!("10.0.0.1:6379@16379,{}", inside("0-0"))));
    let replies = format!("-NOPERM User a has no permissions to run the 'cluster|nodes' command\r\n{nodes}");
    assert_eq!(told("SUBSCRIBE a; CLUSTER NODES; GET a", &replies), replies);
    let replies = format!("-NOPERM no\r\n-MOVED 7 {}:6380\r\n", inside("0-0"));
    assert_eq!(told("SYNC; GET a", &replies), "-NOPERM no\r\n-MOVED 7 a.example.com:31000\r\n");
}

#[test]
fn fuzz_replies() {
    let nodes = text(&node_line(&format!("10.0.0.1:6379@16379,{}", inside("0-0"))));
    let samples = [nodes, slots(&[&[(&inside("0-0"), 6380, "")]]), format!("-MOVED 7 {}:6380\r\n", inside("0-0"))];
    larder_campaign::fuzz::bytes(&samples, |bytes| {
        let [whole, split] = [usize::MAX, 1].map(|size| {
            let mut session = Session::new(Default::default()).for_outside_client();
            send(&mut session, "CLUSTER SLOTS");
            Vec::from_iter(bytes.chunks(size).flat_map(|piece| session.filter(piece, &book()).unwrap()))
        });
        assert_eq!(whole, split);
        whole != bytes
    });
}
