//! Gathers all that is secret about a cluster.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use larder_api::{auth::DEFAULT_USER, names::Names, redis::RedisClusterSpec};

use super::{Redis, children::secrets::PASSWORD, identity::Identity, keyring::Keyring};
use crate::{
    reconcile::{Pass, Problems, secret_entry},
    runtime::Kind,
};

pub struct Credentials {
    pub identity: Arc<Identity>,
    /// Of the user `default`.
    pub password: Vec<u8>,
    pub keyring: Keyring,
}

impl Redis {
    /// A Secret that cannot be read leaves the last good password.
    pub(super) async fn credentials(
        &self,
        pass: &Pass,
        spec: &RedisClusterSpec,
        names: &Names,
        problems: &mut Problems,
    ) -> Option<Credentials> {
        let stored = |name: &str| Some(pass.child(Kind::Secret, name)?.value());
        let system = stored(&names.system_secret()).unwrap_or_default();
        let last_good = secret_entry(&system, PASSWORD).or_else(|| secret_entry(&stored(names.base())?, PASSWORD));
        let auth = spec.auth.clone().unwrap_or_default();

        let mut identity = self.identities.known(pass);
        if identity.is_none() && pass.status.phase.is_some() {
            // The Secret may only have lost its labels.
            let stored = problems.check(pass.reread(Kind::Secret, &names.system_secret()).await)?;
            let stored = stored.filter(|stored| pass.owner.owns(stored));
            identity =
                stored.and_then(|stored| self.identities.stored(pass, &stored.value())).map(|(identity, _)| identity);
        }
        let identity = match identity {
            Some(identity) => identity,
            None => {
                let generated = last_good.clone().filter(|_| auth.password_secret_ref.is_none());
                Arc::new(problems.check(Identity::generate(&pass.owner.uid, generated))?)
            }
        };

        let mut passwords = self.passwords.read(pass, spec, problems).await?;
        let of_default = passwords.entry(DEFAULT_USER).or_insert_with(|| Some(identity.generated_password.clone()));
        *of_default = of_default.take().or(last_good);
        let (password, now) = (of_default.clone()?, Timestamp::now());
        let keyring = Keyring::stored(&system).turned(&passwords, auth.overlap_seconds.into(), now);
        keyring.next_expiry(now).into_iter().for_each(|time| problems.look_again(time));
        Some(Credentials { identity, password, keyring })
    }
}
