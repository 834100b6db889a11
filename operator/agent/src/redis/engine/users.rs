//! The ACL users that applications log in as.

use std::collections::BTreeMap;

use larder_protocol::wire::AclUser;
use redis::{RedisResult, aio::MultiplexedConnection, cmd};

use super::{
    acl::{application_users, definition},
    refusal::refusal,
};

pub const DEFAULT: &str = "default";
/// `default` until its rules are applied. Nobody can log in as it, but the engine replays transactions with its rights.
pub const DEFAULT_AT_START: [&str; 6] = ["user", DEFAULT, "off", "~*", "&*", "+@all"];

/// `@admin` covers replication, pausing, config and ACLs. Its harmless diagnostic commands are allowed again.
const DEFAULT_RULES: &str =
    "~* &* +@all -@admin +role +lastsave +slowlog +latency +monitor +client|list +client|unblock +module|list";
/// These come after rules from the spec, and so take precedence. Sentinel clients need `ROLE`.
const FORCED_RULES: [&str; 2] = ["-@admin", "+role"];
/// The search modules put this in `@admin`, although it only lists their indexes.
const LIST_INDEXES: &str = "ft._list";
const READ_CONFIG: &str = "config|get";
/// Rules are tried out on this user, which cannot log in.
const SCRATCH_USER: &str = "larder-check";

#[derive(Clone, PartialEq, Eq)]
pub struct ApplicationUsers {
    pub default: AclUser,
    /// `default` needs no password.
    pub anonymous: bool,
    pub others: Vec<AclUser>,
}

impl ApplicationUsers {
    fn all(&self) -> impl Iterator<Item = &AclUser> {
        self.others.iter().chain([&self.default])
    }

    /// Returns the engine's error for each user whose rules it refuses.
    pub async fn define(&self, engine: &mut MultiplexedConnection) -> RedisResult<BTreeMap<String, String>> {
        let mut removed = application_users(engine).await?;
        removed.retain(|name| self.all().all(|user| user.name != *name));
        if !removed.is_empty() {
            // This also closes those users' connections.
            cmd("ACL").arg("DELUSER").arg(removed).exec_async(engine).await?;
        }
        let mut refused = BTreeMap::from_iter(self.define_default(engine).await?.map(|error| (DEFAULT.into(), error)));
        for user in &self.others {
            let rules = user.rules.split_ascii_whitespace().chain(FORCED_RULES);
            let error = set_user(engine, definition(&user.name, &user.password_hashes, rules)).await?;
            refused.extend(error.map(|error| (user.name.clone(), error)));
        }
        self.allow(engine, LIST_INDEXES).await?;
        Ok(refused)
    }

    /// Leaves out the rules that the engine refuses, so that a misspelt command neither locks clients out nor lifts the
    /// other restrictions.
    async fn define_default(&self, engine: &mut MultiplexedConnection) -> RedisResult<Option<String>> {
        let (mut rules, mut refused) = (Vec::new(), None);
        for rule in self.default.rules.split_ascii_whitespace() {
            // A key pattern is valid or not according to the rules before it.
            let trial = DEFAULT_RULES.split(' ').chain(rules.iter().copied()).chain([rule, "off"]);
            match set_user(engine, definition(SCRATCH_USER, &[], trial)).await? {
                None => rules.push(rule),
                error => refused = refused.or(error),
            }
        }
        if !self.default.rules.is_empty() {
            cmd("ACL").arg(&["DELUSER", SCRATCH_USER]).exec_async(engine).await?;
            wait_until_loaded(engine).await?;
        }
        if rules.iter().any(|rule| rule.starts_with('+') || rule.eq_ignore_ascii_case("allcommands")) {
            rules.extend(FORCED_RULES);
        }
        let rules = DEFAULT_RULES.split(' ').chain(rules).chain(self.anonymous.then_some("nopass"));
        Ok(set_user(engine, definition(DEFAULT, &self.default.password_hashes, rules)).await?.or(refused))
    }

    /// Call this only while the engine's settings have no password for replication.
    pub async fn allow_reading_config(&self, engine: &mut MultiplexedConnection) -> RedisResult<()> {
        self.allow(engine, READ_CONFIG).await
    }

    /// Allows a command of `@admin` for the users whose own rules would. The engine may not have it.
    async fn allow(&self, engine: &mut MultiplexedConnection, command: &str) -> RedisResult<()> {
        let existing = application_users(engine).await?;
        for user in self.all().filter(|user| existing.contains(&user.name) && would_allow(user, command)) {
            set_user(engine, vec![user.name.clone(), format!("+{command}")]).await?;
        }
        Ok(())
    }
}

pub async fn deny_reading_config(engine: &mut MultiplexedConnection) -> RedisResult<()> {
    for name in application_users(engine).await? {
        cmd("ACL").arg(&["SETUSER", &name, &format!("-{READ_CONFIG}")]).exec_async(engine).await?;
    }
    Ok(())
}

async fn set_user(engine: &mut MultiplexedConnection, words: Vec<String>) -> RedisResult<Option<String>> {
    refusal(cmd("ACL").arg("SETUSER").arg(words), engine).await
}

/// Fails while the engine is loading. It would skip the commands of a saved transaction that `default` may not run.
async fn wait_until_loaded(engine: &mut MultiplexedConnection) -> RedisResult<()> {
    match cmd("DBSIZE").exec_async(engine).await {
        Err(error) if error.code() == Some("MASTERDOWN") => Ok(()),
        result => result,
    }
}

/// The last rule that covers the command decides.
fn would_allow(user: &AclUser, command: &str) -> bool {
    let own = [command, command.split('|').next().unwrap_or_default(), "@all"];
    let decides = |rule: &str| match rule.to_ascii_lowercase().split_at_checked(1)? {
        ("a", "llcommands") => Some(true),
        ("n", "ocommands") | ("-", "@admin" | "@dangerous") => Some(false),
        (sign @ ("+" | "-"), what) if own.contains(&what) || (what, command) == ("@search", LIST_INDEXES) => {
            Some(sign == "+")
        }
        _ => None,
    };
    user.rules.split_ascii_whitespace().rev().find_map(decides).unwrap_or(user.name == DEFAULT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_rule_that_covers_a_command_decides() {
        let reads = |name: &str, rules: &str| {
            would_allow(&AclUser { name: name.into(), rules: rules.into(), ..AclUser::default() }, READ_CONFIG)
        };
        assert!(reads(DEFAULT, "-keys") && reads("app", "~* +@all") && reads("app", "-@all +CONFIG|GET"));
        assert!(!reads(DEFAULT, "-config") && !reads("app", "+@read") && !reads("app", "allcommands -@dangerous"));
    }
}
