//! Rules for a RedisCluster's `auth` and `users`.

use super::Findings;
use crate::redis::RedisClusterSpec;

/// The allowed rules that are a fixed word. All other allowed rules start with one of [`PREFIXES`].
const KEYWORDS: [&str; 8] =
    ["allkeys", "resetkeys", "allchannels", "resetchannels", "allcommands", "nocommands", "alldbs", "resetdbs"];
const PREFIXES: [&str; 6] = ["~", "%", "&", "+", "-", "db="];

/// Commands in the `@admin` category that users are likely to try to allow.
const ADMIN_COMMANDS: [&str; 15] = [
    "@admin",
    "bgrewriteaof",
    "bgsave",
    "client|kill",
    "client|list",
    "client|pause",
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
    pub(super) fn users(&mut self, spec: &RedisClusterSpec) {
        if let Some(auth) = &spec.auth {
            self.rules("spec.auth.rules", auth.rules.as_deref().unwrap_or_default());
            if spec.allows_anonymous() && spec.network_policy.is_none() {
                let cause = "lets every pod that can reach the cache read and change it";
                self.warning("spec.auth.allowAnonymous", cause, "add spec.networkPolicy");
            }
        }
        for (index, user) in spec.users.iter().enumerate() {
            self.rules(&format!("spec.users[{index}].rules"), &user.rules);
        }
    }

    /// Errors give a rule's position instead of quoting it, because the rule may contain a password.
    fn rules(&mut self, path: &str, rules: &str) {
        for (position, rule) in (1..).zip(rules.to_ascii_lowercase().split_ascii_whitespace()) {
            if rule.starts_with(['>', '<', '#', '!']) || ["nopass", "resetpass"].contains(&rule) {
                return self.error(
                    path,
                    format!("word {position} sets or removes a password"),
                    "use passwordSecretRef",
                );
            } else if rule.starts_with('(') {
                return self.error(
                    path,
                    format!("word {position} starts a selector, which is not supported"),
                    "use a second user instead",
                );
            } else if rule.contains(char::is_control)
                || !(KEYWORDS.contains(&rule) || PREFIXES.iter().any(|sign| rule.starts_with(sign)))
            {
                let cause = format!("word {position} is not a rule for keys, channels or commands");
                return self.error(path, cause, "give only rules such as ~key:*, &channel:*, +@read or -keys");
            } else if rule.strip_prefix('+').is_some_and(|command| ADMIN_COMMANDS.contains(&command)) {
                self.warning(
                    path,
                    format!("{rule} has no effect, because @admin commands are always denied"),
                    "remove it",
                );
            }
        }
    }
}
