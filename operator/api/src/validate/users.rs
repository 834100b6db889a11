//! The entries of a RedisCluster's `users`.

use super::Findings;
use crate::auth::User;

/// Rules that are whole words. The others start with one of [`SIGNS`].
const WORDS: [&str; 8] =
    ["allkeys", "resetkeys", "allchannels", "resetchannels", "allcommands", "nocommands", "alldbs", "resetdbs"];
const SIGNS: [&str; 6] = ["~", "%", "&", "+", "-", "db="];

/// What users may expect to work, and is in the `@admin` category.
const WITHHELD: [&str; 17] = [
    "@admin",
    "bgrewriteaof",
    "bgsave",
    "client|kill",
    "client|list",
    "client|pause",
    "config",
    "config|get",
    "config|set",
    "debug",
    "latency",
    "monitor",
    "psync",
    "replicaof",
    "save",
    "slowlog",
    "sync",
];

impl Findings {
    pub(super) fn users(&mut self, users: &[User]) {
        for (index, user) in users.iter().enumerate() {
            self.rules(&format!("spec.users[{index}].rules"), &user.rules);
        }
    }

    /// A rule that is refused is not quoted, since it may be a password.
    fn rules(&mut self, path: &str, rules: &str) {
        for (place, rule) in (1..).zip(rules.to_ascii_lowercase().split_ascii_whitespace()) {
            if rule.starts_with(['>', '<', '#', '!']) || ["nopass", "resetpass"].contains(&rule) {
                return self.error(path, format!("word {place} is about passwords"), "use passwordSecretRef");
            } else if rule.starts_with('(') {
                return self.error(path, format!("word {place} begins a selector"), "use a second user instead");
            } else if rule.contains(char::is_control)
                || !(WORDS.contains(&rule) || SIGNS.iter().any(|sign| rule.starts_with(sign)))
            {
                let cause = format!("word {place} is no rule for keys, channels or commands");
                return self.error(path, cause, "give only rules such as ~key:*, &channel:*, +@read or -keys");
            } else if rule.strip_prefix('+').is_some_and(|command| WITHHELD.contains(&command)) {
                self.warning(path, format!("{rule} has no effect, as no user gets commands of @admin"), "remove it");
            }
        }
    }
}
