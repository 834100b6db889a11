//! One Sentinel client's commands and subscriptions.

use std::collections::BTreeSet;

use super::{
    events::Announced,
    pattern::matches,
    resp::{Reply, text},
    view::{Addressing, SentinelView},
};
use crate::redis::engine::acl::sha256;

/// The subcommands of `CLIENT` with which libraries set up each connection. None of them matters here.
const CLIENT_OPTIONS: [&str; 6] = ["capa", "no-evict", "no-touch", "setinfo", "setname", "tracking"];
const MAX_SUBSCRIPTIONS: usize = 64;
const OK: Reply = Reply::Status("OK");

#[derive(Default)]
pub struct SentinelSession {
    pub resp3: bool,
    pub closed: bool,
    authenticated: bool,
    /// Channels, then patterns.
    subscriptions: [BTreeSet<Vec<u8>>; 2],
    addressing: Addressing,
    announced: Announced,
}

fn error(message: &str) -> Reply {
    Reply::Error(message.into())
}

impl SentinelSession {
    pub fn new(view: &SentinelView, addressing: Addressing) -> Self {
        Self { announced: Announced::new(view, &addressing), addressing, ..Self::default() }
    }

    pub fn is_authorized(&self, view: &SentinelView) -> bool {
        view.sentinel.as_ref().is_some_and(|sentinel| self.authenticated || sentinel.allow_anonymous)
    }

    pub fn answer(&mut self, command: &[Vec<u8>], view: &SentinelView) -> Vec<Reply> {
        let Some((name, arguments)) = command.split_first() else { return Vec::new() };
        let Some(sentinel) = &view.sentinel else {
            return vec![error("ERR Sentinel discovery is off: set spec.sentinel on the RedisCluster")];
        };
        let reply = match (name.to_ascii_lowercase().as_slice(), arguments) {
            (b"auth", [password] | [_, password]) => self.authenticate(password, view),
            (b"hello", _) => self.hello(arguments, view),
            (b"quit", _) => {
                self.closed = true;
                OK
            }
            _ if !self.is_authorized(view) => error("NOAUTH Authentication required."),
            (b"ping", _) if !self.resp3 && self.subscribed() > 0 => {
                Reply::List(vec![text("pong"), Reply::Text(arguments.first().cloned().unwrap_or_default())])
            }
            (b"ping", []) => Reply::Status("PONG"),
            (b"ping", [message]) => Reply::Text(message.clone()),
            (b"client", [action, ..]) if CLIENT_OPTIONS.iter().any(|it| action.eq_ignore_ascii_case(it.as_bytes())) => {
                OK
            }
            (b"client", [action]) if action.eq_ignore_ascii_case(b"id") => Reply::Integer(1),
            (b"role", []) => Reply::List(vec![text("sentinel"), Reply::List(vec![text(&sentinel.master_name)])]),
            (b"info", _) => {
                text("# Server\r\nredis_version:7.0.0\r\nredis_mode:sentinel\r\n# Sentinel\r\nsentinel_masters:1\r\n")
            }
            (b"sentinel", [subcommand, rest @ ..]) => {
                discover(subcommand, rest, &sentinel.master_name, view, &self.addressing)
            }
            (b"subscribe", [_, ..]) => return self.subscribe(0, "subscribe", arguments),
            (b"psubscribe", [_, ..]) => return self.subscribe(1, "psubscribe", arguments),
            (b"unsubscribe", _) => return self.unsubscribe(0, "unsubscribe", arguments),
            (b"punsubscribe", _) => return self.unsubscribe(1, "punsubscribe", arguments),
            _ => error("ERR unknown command or wrong arguments: this port answers only Sentinel's discovery"),
        };
        vec![reply]
    }

    fn authenticate(&mut self, password: &[u8], view: &SentinelView) -> Reply {
        self.authenticated = view.password_hashes.contains(&sha256(password));
        if self.authenticated { OK } else { error("WRONGPASS invalid username-password pair or user is disabled.") }
    }

    fn hello(&mut self, arguments: &[Vec<u8>], view: &SentinelView) -> Reply {
        let resp3 = match arguments.first().map(Vec::as_slice) {
            None => self.resp3,
            Some(b"2") => false,
            Some(b"3") => true,
            Some(_) => return error("NOPROTO unsupported protocol version"),
        };
        if let Some(auth) = arguments.windows(3).find(|words| words[0].eq_ignore_ascii_case(b"auth"))
            && let refusal @ Reply::Error(_) = self.authenticate(&auth[2], view)
        {
            return refusal;
        }
        if !self.is_authorized(view) {
            return error("NOAUTH Authentication required.");
        }
        self.resp3 = resp3;
        Reply::Map(vec![
            ("server", text("redis")),
            ("version", text("7.0.0")),
            ("proto", Reply::Integer(if resp3 { 3 } else { 2 })),
            ("id", Reply::Integer(1)),
            ("mode", text("sentinel")),
            ("modules", Reply::List(Vec::new())),
        ])
    }

    fn subscribed(&self) -> usize {
        self.subscriptions.iter().map(BTreeSet::len).sum()
    }

    fn subscribe(&mut self, kind: usize, verb: &str, names: &[Vec<u8>]) -> Vec<Reply> {
        if self.subscribed() + names.len() > MAX_SUBSCRIPTIONS || names.iter().any(|name| name.len() > 128) {
            return vec![error("ERR too many or too long subscriptions")];
        }
        let confirm = |name: &Vec<u8>| {
            self.subscriptions[kind].insert(name.clone());
            Reply::Push(vec![text(verb), Reply::Text(name.clone()), Reply::Integer(self.subscribed())])
        };
        names.iter().map(confirm).collect()
    }

    fn unsubscribe(&mut self, kind: usize, verb: &str, names: &[Vec<u8>]) -> Vec<Reply> {
        let names = if names.is_empty() { self.subscriptions[kind].iter().cloned().collect() } else { names.to_vec() };
        if names.is_empty() {
            return vec![Reply::Push(vec![text(verb), Reply::Null, Reply::Integer(self.subscribed())])];
        }
        let confirm = |name: Vec<u8>| {
            self.subscriptions[kind].remove(&name);
            Reply::Push(vec![text(verb), Reply::Text(name), Reply::Integer(self.subscribed())])
        };
        names.into_iter().map(confirm).collect()
    }

    /// The messages for this client about what has changed in the view.
    pub fn announce(&mut self, view: &SentinelView) -> Vec<Reply> {
        let (Some(sentinel), mut messages) = (&view.sentinel, Vec::new()) else { return Vec::new() };
        let [channels, patterns] = &self.subscriptions;
        for (channel, message) in self.announced.update(&sentinel.master_name, view, &self.addressing) {
            let direct = channels.get(channel.as_bytes()).map(|_| vec![text("message")]);
            let matched = patterns.iter().filter(|pattern| matches(pattern, channel.as_bytes()));
            let starts =
                direct.into_iter().chain(matched.map(|pattern| vec![text("pmessage"), Reply::Text(pattern.clone())]));
            messages.extend(starts.map(|start| Reply::Push([start, vec![text(channel), text(&message)]].concat())));
        }
        messages
    }
}

fn discover(
    subcommand: &[u8],
    arguments: &[Vec<u8>],
    name: &str,
    view: &SentinelView,
    addressing: &Addressing,
) -> Reply {
    let is_ours = matches!(arguments, [asked] if asked == name.as_bytes());
    let unknown = || error("ERR No such master with that name");
    match subcommand.to_ascii_lowercase().as_slice() {
        b"masters" | b"primaries" => Reply::List(view.describe_primary(name, addressing).into_iter().collect()),
        b"get-master-addr-by-name" | b"get-primary-addr-by-name" => {
            let endpoint = view.primary_endpoint(addressing).filter(|_| is_ours);
            endpoint.map_or(Reply::Null, |(host, port)| Reply::List(vec![text(host), text(port)]))
        }
        b"master" | b"primary" if is_ours => view.describe_primary(name, addressing).unwrap_or_else(unknown),
        b"replicas" | b"slaves" if is_ours => Reply::List(view.describe_replicas(addressing)),
        b"sentinels" if is_ours => Reply::List(view.describe_sentinels(addressing)),
        b"master" | b"primary" | b"replicas" | b"slaves" | b"sentinels" => unknown(),
        _ => error("ERR unknown subcommand: Larder manages this cluster, and this port answers only discovery"),
    }
}

#[cfg(test)]
mod tests {
    use super::{super::resp::take_command, *};

    #[test]
    fn fuzz_sessions() {
        let view = SentinelView::behind_password(b"secret");
        let asking = "ROLE\nSENTINEL replicas shop\nPSUBSCRIBE +* a\nPING\nUNSUBSCRIBE\nSENTINEL masters\n";
        let samples = ["AUTH secret", "HELLO 3 AUTH a secret", "HELLO 2"].map(|start| format!("{start}\n{asking}"));
        larder_campaign::fuzz::bytes(&samples, |bytes| {
            let (mut session, mut unread, mut replies) =
                (SentinelSession::new(&view, Addressing::Plain), bytes.to_vec(), Vec::new());
            while let Ok(Some(command)) = take_command(&mut unread) {
                replies.extend(session.answer(&command, &view));
            }
            let has_answered = replies.iter().any(|reply| !matches!(reply, Reply::Error(_)) && *reply != OK);
            assert!(!has_answered || bytes.windows(6).any(|word| word == b"secret"), "{replies:?}");
            has_answered
        });
    }
}
