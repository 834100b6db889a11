//! The applications' passwords, from users' Secrets.

use std::collections::{BTreeMap, BTreeSet};

use larder_api::{
    auth::{DEFAULT_USER, SecretKey},
    redis::RedisClusterSpec,
};
use serde_json::Value;

use crate::{
    reconcile::{Pass, Problem, Problems, secret_entry},
    runtime::Kind,
};

/// The engines take no longer argument from a client that has yet to authenticate.
const MAX_PASSWORD: usize = 16 * 1024;

/// Each user that names a Secret.
pub fn references(spec: &RedisClusterSpec) -> impl Iterator<Item = (&str, &SecretKey)> {
    let of_default = spec.auth.iter().flat_map(|auth| &auth.password_secret_ref).map(|it| (DEFAULT_USER, it));
    of_default.chain(spec.users.iter().map(|user| (&*user.name, &user.password_secret_ref)))
}

/// By user. `None` is for a password that cannot be had, which is noted as a problem.
pub async fn read<'a>(
    pass: &Pass,
    spec: &'a RedisClusterSpec,
    problems: &mut Problems,
) -> Option<BTreeMap<&'a str, Option<Vec<u8>>>> {
    let mut passwords = BTreeMap::new();
    let names: BTreeSet<_> = references(spec).map(|(_, reference)| &reference.name).collect();
    for name in names {
        let secret = problems.check(pass.context.api.get(Kind::Secret, &pass.owner.key.sibling(name)).await)?;
        for (user, reference) in references(spec).filter(|(_, reference)| reference.name == *name) {
            let password = password_in(secret.as_ref(), user, reference);
            passwords.insert(user, password.map_err(|fault| problems.found.push(fault)).ok());
        }
    }
    Some(passwords)
}

fn password_in(secret: Option<&Value>, user: &str, SecretKey { name, key }: &SecretKey) -> Result<Vec<u8>, Problem> {
    let fault = match secret.map(|secret| secret_entry(secret, key)) {
        None => "does not exist".into(),
        Some(None) => format!("has no key {key}, or it is empty"),
        Some(Some(password)) if password.len() > MAX_PASSWORD => {
            format!("has more than {MAX_PASSWORD} bytes in its key {key}")
        }
        Some(Some(password)) => return Ok(password),
    };
    let field = if user == DEFAULT_USER { "auth".into() } else { format!("users[{user}]") };
    Err(Problem::new("PasswordUnavailable", format!("Secret {name}, named in spec.{field}.passwordSecretRef, {fault}")))
}
