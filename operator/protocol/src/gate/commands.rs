//! What the gate must know about a command. Whatever it does not know is a write.

use std::collections::HashMap;

/// Longer than the name of any command together with its subcommand.
const MAX_NAME: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    /// It is about the connection or about this server, and not about the data.
    Server,
    /// Its reply need not wait for the replicas.
    Read,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    None,
    /// It has subcommands, so its first argument decides.
    Subcommand,
    /// It changes the connection in a way that sending it again restores.
    Setup,
    Select,
    Reset,
    Multi,
    EndTransaction,
    Watch,
    Unwatch,
    /// The connection can no longer move to another engine.
    Pin,
    /// From here on, replies no longer match commands one to one.
    Uncounted,
    /// The connection gets a line for each command that the engine runs. Its replies are uncounted too.
    Monitor,
    /// The connection is a replica's. Its replies are uncounted too.
    Replicate,
    /// From here on, what the client sends may not be commands at all.
    Opaque,
    /// With some arguments, it returns all of a key.
    ReadsKey,
    /// Its reply lists the cluster's nodes.
    ListsNodes,
    /// That list also has the engines' own TLS port.
    ListsPorts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Command {
    pub access: Access,
    pub effect: Effect,
    /// It may wait in the engine for any length of time.
    pub blocks: bool,
}

const WRITE: Command = Command { access: Access::Write, effect: Effect::None, blocks: false };

/// What the engine's ACL categories do not say.
const KNOWN: &[(Access, Effect, &str)] = &[
    (
        Access::Server,
        Effect::None,
        "acl bgrewriteaof bgsave command commandlog config echo failover info lastsave latency",
    ),
    (Access::Server, Effect::None, "lolwut module ping replicaof role save shutdown slaveof slowlog time memory"),
    (Access::Server, Effect::None, "client|getname client|getredir client|help client|id client|info client|kill"),
    (Access::Server, Effect::None, "client|list client|pause client|trackinginfo client|unblock client|unpause"),
    (Access::Server, Effect::None, "function|kill function|stats script|kill"),
    (Access::Server, Effect::None, "cluster"),
    (Access::Server, Effect::ListsNodes, "cluster|nodes cluster|replicas cluster|slaves cluster|slots"),
    (Access::Server, Effect::ListsPorts, "cluster|shards"),
    (Access::Server, Effect::Setup, "auth client hello readonly readwrite"),
    (Access::Server, Effect::Select, "select"),
    (Access::Server, Effect::Reset, "reset"),
    (Access::Server, Effect::Pin, "quit"),
    (Access::Server, Effect::Uncounted, "client|reply replconf"),
    (Access::Server, Effect::Monitor, "monitor"),
    (Access::Server, Effect::Replicate, "psync sync"),
    (
        Access::Read,
        Effect::None,
        "eval_ro evalsha_ro fcall_ro publish pubsub script|exists script|load spublish wait waitaof",
    ),
    (Access::Read, Effect::Multi, "multi"),
    (Access::Read, Effect::EndTransaction, "discard"),
    (Access::Read, Effect::Watch, "watch"),
    (Access::Read, Effect::Unwatch, "unwatch"),
    (Access::Read, Effect::Pin, "client|tracking"),
    (Access::Read, Effect::Uncounted, "psubscribe punsubscribe ssubscribe subscribe sunsubscribe unsubscribe"),
    (Access::Read, Effect::ReadsKey, "dump hgetall hvals lrange smembers xrange xrevrange zrange zrevrange"),
    (Access::Write, Effect::EndTransaction, "exec"),
    (Access::Write, Effect::Opaque, "script|debug"),
];

/// By name in lower case. A subcommand is `command|subcommand`, as in the engine's ACLs.
#[derive(Clone, Debug)]
pub struct CommandTable {
    commands: HashMap<Box<[u8]>, Entry>,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    command: Command,
    has_subcommands: bool,
}

impl Default for CommandTable {
    fn default() -> Self {
        Self::new(&[], &[], &[])
    }
}

impl CommandTable {
    /// Takes the engine's answers to `ACL CAT read`, `ACL CAT write` and `ACL CAT blocking`.
    pub fn new(read: &[String], write: &[String], blocking: &[String]) -> Self {
        let mut table = Self { commands: HashMap::new() };
        for name in read.iter().filter(|name| !write.contains(name)) {
            table.entry(name).command.access = Access::Read;
        }
        for &(access, effect, names) in KNOWN {
            names.split(' ').for_each(|name| table.entry(name).command = Command { access, effect, blocks: false });
        }
        for name in blocking.iter().map(String::as_str).chain(["wait", "waitaof"]) {
            table.entry(name).command.blocks = true;
        }
        table
    }

    fn entry(&mut self, name: &str) -> &mut Entry {
        if let Some((parent, _)) = name.split_once('|') {
            self.entry(parent).has_subcommands = true;
        }
        let key = name.to_ascii_lowercase().into_bytes().into();
        self.commands.entry(key).or_insert(Entry { command: WRITE, has_subcommands: false })
    }

    fn get(&self, words: &[&[u8]]) -> Option<Entry> {
        let (mut name, mut length) = ([b'|'; MAX_NAME], 0);
        for word in words {
            name.get_mut(length..length + word.len())?.copy_from_slice(word);
            length += word.len() + 1;
        }
        let name = &mut name[..length - 1];
        name.make_ascii_lowercase();
        self.commands.get(&*name).copied()
    }

    pub(super) fn by_name(&self, name: &[u8]) -> Command {
        match self.get(&[name]) {
            Some(Entry { has_subcommands: true, .. }) => Command { effect: Effect::Subcommand, ..WRITE },
            entry => entry.map_or(WRITE, |entry| entry.command),
        }
    }

    /// `words` is a command's name and its arguments.
    pub(super) fn by_words(&self, words: &[&[u8]]) -> Command {
        let subcommand = words.get(..2).and_then(|words| self.get(words));
        subcommand.or_else(|| self.get(&words[..1])).map_or(WRITE, |entry| entry.command)
    }
}

/// The key, if a command with [`Effect::ReadsKey`] returns all of it with these arguments.
pub(super) fn whole_key<'a>(words: &[&'a [u8]]) -> Option<&'a [u8]> {
    match words {
        [_, key] | [_, key, b"-", b"+"] | [_, key, b"+", b"-"] | [_, key, b"0", b"-1"] => Some(key),
        [_, key, b"0", b"-1", option] if option.eq_ignore_ascii_case(b"withscores") => Some(key),
        _ => None,
    }
}
