//! Rewrites the replies to `CLUSTER SLOTS`, `SHARDS`, `NODES` and `REPLICAS`. A node that has no outside address is left out.
//!
//! Each function returns `None` if the value does not have its form.

use super::{Address, AddressBook};
use crate::gate::Value;

const NODE_ID_LENGTH: usize = 40;
/// How a verbatim string of RESP3 begins.
const VERBATIM: &str = "txt:";

pub(super) fn translate(reply: &[u8], book: &AddressBook) -> Option<Value> {
    match Value::parse(reply)? {
        Value::Text(kind, text) => {
            let text = str::from_utf8(&text).ok()?;
            let (format, lines) = text.strip_prefix(VERBATIM).map_or(("", text), |lines| (VERBATIM, lines));
            let lines = lines.lines().map(|line| node_line(line, book)).collect::<Option<Vec<_>>>();
            let lines = lines.filter(|lines| !lines.is_empty())?;
            let lines = String::from_iter(lines.into_iter().flatten().map(|line| line + "\n"));
            Some(Value::Text(kind, (format.to_owned() + &lines).into()))
        }
        Value::List(kind, items) if !items.is_empty() => {
            let items = items.into_iter().map(|item| list_item(item, book)).collect::<Option<Vec<_>>>()?;
            Some(Value::List(kind, items.into_iter().flatten().collect()))
        }
        _ => None,
    }
}

/// The inner `None` leaves the item out.
fn list_item(mut item: Value, book: &AddressBook) -> Option<Option<Value>> {
    if let Some(line) = item.as_text() {
        return Some(node_line(str::from_utf8(line).ok()?, book)?.as_deref().map(Value::text));
    }
    if let Some(nodes) = item.field("nodes") {
        nodes.as_list()?.retain_mut(|node| shard_node(node, book).is_some());
        return Some(Some(item));
    }
    let range = item.as_list()?;
    let [Value::Line(b':', _), Value::Line(b':', _), primary @ Value::List(..), ..] = &mut range[..] else {
        return None;
    };
    // Otherwise a replica would move up, and pass for the primary.
    if slot_node(primary, book).is_none() {
        return Some(None);
    }
    let mut replicas = range.split_off(3);
    replicas.retain_mut(|node| slot_node(node, book).is_some());
    range.append(&mut replicas);
    Some(Some(item))
}

/// `ID IP:PORT@BUS_PORT,HOST_NAME FLAGS …`, as in `CLUSTER NODES` and `CLUSTER REPLICAS`.
fn node_line(line: &str, book: &AddressBook) -> Option<Option<String>> {
    let (id, rest) = line.split_once(' ').filter(|(id, _)| id.len() == NODE_ID_LENGTH)?;
    let (endpoint, rest) = rest.split_once(' ')?;
    let mut after_port = endpoint.split_once('@')?.1.split(',');
    let (bus_port, address) = (after_port.next()?, after_port.next().and_then(|name| book.find(name.as_bytes())));
    Some(address.map(|Address { host, port, .. }| format!("{id} {host}:{port}@{bus_port},{host} {rest}")))
}

/// `[HOST_NAME, PORT, ID, OTHER_NAMES]`, as in `CLUSTER SLOTS`.
fn slot_node(node: &mut Value, book: &AddressBook) -> Option<()> {
    let [host, port, rest @ ..] = &mut node.as_list()?[..] else { return None };
    let address = book.find(host.as_text()?)?;
    (*host, *port) = (Value::text(&address.host), Value::number(address.port));
    rest.iter_mut().for_each(|other_names| set_fields(other_names, address));
    Some(())
}

/// A map, as in `CLUSTER SHARDS`.
fn shard_node(node: &mut Value, book: &AddressBook) -> Option<()> {
    let address = book.find(node.field("hostname")?.as_text()?)?;
    set_fields(node, address);
    Some(())
}

fn set_fields(node: &mut Value, address: &Address) {
    let hosts = ["ip", "endpoint", "hostname"].map(|name| (name, Value::text(&address.host)));
    let ports = ["port", "tls-port"].map(|name| (name, Value::number(address.port)));
    for (name, value) in hosts.into_iter().chain(ports) {
        node.field(name).into_iter().for_each(|field| *field = value.clone());
    }
}
