//! Which passwords work for each user: the current one, and old ones until their overlap ends.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::jiff::Timestamp;
use larder_api::auth::UserStatus;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::kubernetes::Event;

/// The most old passwords that a user keeps. A further change revokes the oldest.
const MAX_OLD: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keyring(BTreeMap<String, UserPasswords>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct UserPasswords {
    #[serde(flatten)]
    current: Password,
    /// The newest first.
    old: Vec<OldPassword>,
}

/// Its times are seconds since 1970.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct OldPassword {
    #[serde(flatten)]
    password: Password,
    replaced: i64,
    until: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Password {
    hash: String,
    /// The hash without the newline or the spaces at its end. `echo` and editors add those, and shells remove them again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    trimmed: Option<String>,
}

impl Password {
    fn new(bytes: &[u8]) -> Self {
        let hash = |bytes| hex::encode(Sha256::digest(bytes));
        let trimmed = Some(bytes.trim_ascii_end()).filter(|it| !it.is_empty() && *it != bytes);
        Self { hash: hash(bytes), trimmed: trimmed.map(hash) }
    }
}

impl Keyring {
    /// Makes `passwords` the current ones, and keeps those they replace for `overlap` seconds.
    /// A user whose password is `None` keeps its last one, if it had any.
    pub fn rotated(&self, passwords: &BTreeMap<&str, Option<Vec<u8>>>, overlap: i64, now: Timestamp) -> Self {
        let keys = |(user, password): (&&str, &Option<Vec<u8>>)| {
            let (before, given) = (self.0.get(*user), password.as_deref().map(Password::new));
            let current = given.or(before.map(|keys| keys.current.clone()))?;
            let earlier = before.into_iter().flat_map(|keys| {
                // Rounded up, so that no overlap is short.
                let last = (&keys.current, now.as_second() + 1);
                [last].into_iter().chain(keys.old.iter().map(|old| (&old.password, old.replaced)))
            });
            let old =
                earlier.map(|(it, replaced)| OldPassword { password: it.clone(), replaced, until: replaced + overlap });
            let old = old.filter(|old| old.password.hash != current.hash && overlap > 0 && old.until > now.as_second());
            Some((user.to_string(), UserPasswords { old: old.take(MAX_OLD).collect(), current }))
        };
        Self(passwords.iter().filter_map(keys).collect())
    }

    pub fn hashes(&self, user: &str) -> Option<Vec<String>> {
        let keys = self.0.get(user)?;
        let passwords = [&keys.current].into_iter().chain(keys.old.iter().map(|old| &old.password));
        Some(passwords.flat_map(|it| [&it.hash].into_iter().chain(&it.trimmed)).cloned().collect())
    }

    /// The time until the next overlap ends.
    pub fn next_expiry(&self, now: Timestamp) -> Option<Duration> {
        let until = self.0.values().flat_map(|keys| &keys.old).map(|old| old.until).min()?;
        Some(Timestamp::from_second(until).ok()?.duration_since(now).try_into().unwrap_or_default())
    }

    pub fn status(&self) -> Vec<UserStatus> {
        let until = |keys: &UserPasswords| Some(Timestamp::from_second(keys.old.first()?.until).ok()?.to_string());
        self.0.iter().map(|(name, keys)| UserStatus { name: name.clone(), old_password_until: until(keys) }).collect()
    }
}

/// An Event for each overlap that has begun, been extended or ended.
pub fn password_events<'a>(before: &'a [UserStatus], now: &'a [UserStatus]) -> impl Iterator<Item = Event> + 'a {
    now.iter().filter_map(|user @ UserStatus { name, old_password_until }| {
        before.iter().find(|was| was.name == *name && *was != user)?;
        Some(match old_password_until {
            Some(time) => Event::normal("PasswordChanged", format!("the old password of {name} works until {time}")),
            None => Event::normal("OldPasswordEnded", format!("only the current password of {name} works")),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What works after each step of a password, an overlap and a time.
    fn working(steps: &[(Option<&str>, i64, i64)]) -> Vec<String> {
        let mut keyring = Keyring::default();
        let step = |(password, overlap, second): &(Option<&str>, i64, i64)| {
            let passwords = [("user", password.map(Vec::from))].into();
            keyring = keyring.rotated(&passwords, *overlap, Timestamp::from_second(*second).unwrap());
            let name = |hash: &String| ('a'..='z').find(|it| hex::encode(Sha256::digest(it.to_string())) == *hash);
            keyring.hashes("user").iter().flatten().filter_map(name).collect()
        };
        steps.iter().map(step).collect()
    }

    #[test]
    fn an_old_password_works_for_the_overlap_and_no_longer() {
        let steps = [(Some("a"), 60, 0), (Some("b"), 60, 100), (Some("b"), 60, 160), (Some("b"), 60, 161)];
        assert_eq!(working(&steps), ["a", "ba", "ba", "b"]);
    }

    #[test]
    fn a_password_works_without_its_last_newline_until_its_overlap_ends() {
        let steps = [(Some("a\r\n"), 60, 0), (Some("b "), 60, 1), (Some("b "), 60, 99)];
        assert_eq!(working(&steps), ["a", "ba", "b"]);
    }

    #[test]
    fn a_missing_password_leaves_the_last_and_never_makes_a_user_without_one() {
        let steps = [(None, 60, 0), (Some("a"), 60, 1), (Some("b"), 60, 2), (None, 60, 3), (None, 60, 99)];
        assert_eq!(working(&steps), ["", "a", "ba", "ba", "b"]);
    }

    #[test]
    fn a_lower_overlap_revokes_and_a_higher_one_brings_nothing_back() {
        let steps = [(Some("a"), 60, 0), (Some("b"), 60, 1), (Some("b"), 0, 1), (Some("b"), 600, 2)];
        assert_eq!(working(&steps), ["a", "ba", "b", "b"]);
    }

    #[test]
    fn quick_changes_keep_the_newest_and_a_password_can_come_back() {
        let steps = ["a", "b", "c", "d", "e", "f", "d"].map(|password| (Some(password), 60, 0));
        assert_eq!(working(&steps)[5..], ["fedcb", "dfecb"]);
    }
}
