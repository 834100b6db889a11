//! The CA that the operator keeps for one cache, and the two certificates from it. No I/O.

use std::{collections::BTreeSet, net::IpAddr};

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use time::OffsetDateTime;

use super::chain::{Pair, details};

/// Times are in seconds.
const YEAR: i64 = 365 * 86400;
const CA_LIFE: i64 = 10 * YEAR;
/// When this much of a CA's life is left, its successor is created and added to the bundle.
const PUBLISH_NEXT_AT: i64 = 3 * YEAR;
/// When this much is left, the successor starts to sign. Clients have had two years to reload the bundle.
const SWITCH_AT: i64 = YEAR;
const LIFE: i64 = YEAR;
const RENEW_AT: i64 = LIFE / 3;
/// For clients whose clocks are behind.
pub const BACKDATED: i64 = 3600;

/// The keys in the Secret. The signer has the usual ones, so that a cert-manager Issuer can use it.
const SIGNER: [&str; 2] = ["tls.crt", "tls.key"];
const NEXT: [&str; 2] = ["next.crt", "next.key"];
const SERVER: [&str; 2] = ["server.crt", "server.key"];
const CLIENT: [&str; 2] = ["client.crt", "client.key"];
const RETIRED: &str = "retired.crt";

#[derive(Clone, PartialEq, Eq)]
pub struct Authority {
    signer: Pair,
    next: Option<Pair>,
    /// The previous CA, which stays trusted until it expires.
    retired: Option<String>,
    pub server: Pair,
    pub client: Pair,
    /// The CAs to trust.
    pub bundle: String,
    /// When the next renewal is due.
    pub due: i64,
}

impl Authority {
    /// Keeps each stored part that is still valid, and issues the rest. `cache` goes into the certificates' names.
    pub fn renew(stored: impl Fn(&str) -> Option<String>, cache: &str, hosts: &[String], now: i64) -> Result<Self> {
        let pair = |[certificate, key]: [&str; 2]| Some(Pair { certificate: stored(certificate)?, key: stored(key)? });
        let end = |certificate: &str| details(certificate).map_or(0, |details| details.validity.end);
        let ca = |keys| pair(keys).filter(|ca| ca.check(&ca.certificate, now).is_ok());

        let (mut next, mut retired) = (ca(NEXT), stored(RETIRED).filter(|retired| end(retired) > now));
        let mut signer = ca(SIGNER).or_else(|| next.take()).map_or_else(|| new_ca(cache, now), Ok)?;
        // Even if the successor was created late, clients must get some time to learn of it.
        let is_known = |next: &mut Pair| next.leaf().is_some_and(|it| it.validity.start + BACKDATED + RENEW_AT <= now);
        if let Some(next) = next.take_if(|next| end(&signer.certificate) - now <= SWITCH_AT && is_known(next)) {
            retired = Some(std::mem::replace(&mut signer, next).certificate);
        }
        if next.is_none() && end(&signer.certificate) - now <= PUBLISH_NEXT_AT {
            next = Some(new_ca(cache, now)?);
        }

        let leaf = |keys, hosts: &[String], usage| {
            let has_hosts = |leaf: &Pair| leaf.leaf().is_some_and(|it| normalized(&it.hosts) == normalized(hosts));
            let is_fresh = |leaf: &Pair| end(&leaf.certificate) - now > RENEW_AT;
            let kept = pair(keys)
                .filter(|leaf| leaf.check(&signer.certificate, now).is_ok() && is_fresh(leaf) && has_hosts(leaf));
            kept.map_or_else(|| issue(&signer, cache, hosts, usage, now), Ok)
        };
        let server = leaf(SERVER, hosts, ExtendedKeyUsagePurpose::ServerAuth)?;
        let client = leaf(CLIENT, &[], ExtendedKeyUsagePurpose::ClientAuth)?;
        let bundle = [Some(&signer.certificate), next.as_ref().map(|next| &next.certificate), retired.as_ref()];
        Ok(Self {
            bundle: bundle.into_iter().flatten().cloned().collect(),
            due: end(&server.certificate).min(end(&client.certificate)) - RENEW_AT,
            signer,
            next,
            retired,
            server,
            client,
        })
    }

    pub fn entries(&self) -> Vec<(&'static str, &[u8])> {
        let pairs = [
            (Some(&self.signer), SIGNER),
            (self.next.as_ref(), NEXT),
            (Some(&self.server), SERVER),
            (Some(&self.client), CLIENT),
        ];
        let pairs = pairs.into_iter().filter_map(|(pair, keys)| Some(pair?.entries(keys))).flatten();
        pairs.chain(self.retired.as_ref().map(|retired| (RETIRED, retired.as_bytes()))).collect()
    }
}

/// An address has several spellings.
fn normalized(hosts: &[String]) -> BTreeSet<String> {
    hosts.iter().map(|host| host.parse().map_or(host.clone(), |address: IpAddr| address.to_string())).collect()
}

pub fn parameters(name: &str, hosts: &[String], now: i64, life: i64) -> Result<CertificateParams> {
    let mut parameters = CertificateParams::new(hosts)?;
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.not_before = OffsetDateTime::from_unix_timestamp(now - BACKDATED)?;
    parameters.not_after = OffsetDateTime::from_unix_timestamp(now + life)?;
    Ok(parameters)
}

fn new_ca(cache: &str, now: i64) -> Result<Pair> {
    let (mut ca, key) = (parameters(&format!("{cache} {now}"), &[], now, CA_LIFE)?, KeyPair::generate()?);
    (ca.is_ca, ca.key_usages) = (IsCa::Ca(BasicConstraints::Constrained(0)), vec![KeyUsagePurpose::KeyCertSign]);
    Ok(Pair { certificate: ca.self_signed(&key)?.pem(), key: key.serialize_pem() })
}

fn issue(ca: &Pair, name: &str, hosts: &[String], usage: ExtendedKeyUsagePurpose, now: i64) -> Result<Pair> {
    let ca_name = ca.leaf().context("the CA is unreadable")?.name;
    let issuer = Issuer::new(parameters(&ca_name, &[], now, CA_LIFE)?, KeyPair::from_pem(&ca.key)?);
    let (mut leaf, key) = (parameters(name, hosts, now, LIFE)?, KeyPair::generate()?);
    (leaf.extended_key_usages, leaf.use_authority_key_identifier_extension) = (vec![usage], true);
    leaf.is_ca = IsCa::ExplicitNoCa;
    Ok(Pair { certificate: leaf.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: i64 = 1_800_000_000;

    fn renew(before: Option<&Authority>, hosts: &[&str], now: i64) -> Authority {
        let entries = before.map(Authority::entries).unwrap_or_default();
        let stored = |key: &str| Some(String::from_utf8_lossy(entries.iter().find(|it| it.0 == key)?.1).into_owned());
        Authority::renew(stored, "shop", &hosts.iter().map(ToString::to_string).collect::<Vec<_>>(), now).unwrap()
    }

    #[test]
    fn for_25_years_a_client_gets_in_with_a_bundle_of_20_months_ago_and_a_certificate_of_3() {
        let mut months = vec![renew(None, &["a"], START)];
        for month in 1..300 {
            let now = START + month as i64 * YEAR / 12;
            let current = renew(months.last(), &["a"], now);
            current.server.check(&months[month - month.min(20)].bundle, now).unwrap();
            months[month - month.min(3)].client.check(&current.bundle, now).unwrap();
            assert!(current.due > now);
            months.push(current);
        }
        assert_eq!(months.iter().map(|month| &month.signer.key).collect::<BTreeSet<_>>().len(), 4);
    }

    #[test]
    fn only_what_is_wrong_is_issued_again() {
        let hosts = ["a", "*.b", "2001:DB8:0::1", "192.0.2.1"];
        let first = renew(None, &hosts, START);
        assert!(renew(Some(&first), &hosts, START + 86400) == first);
        let renamed = renew(Some(&first), &["c"], START);
        assert!(renamed.server != first.server && renamed.client == first.client && renamed.bundle == first.bundle);
        let damaged =
            Authority { server: Pair { key: first.client.key.clone(), ..first.server.clone() }, ..first.clone() };
        renew(Some(&damaged), &hosts, START).server.check(&first.bundle, START).unwrap();
    }

    #[test]
    fn each_fault_of_a_certificate_is_named_and_no_key_is_quoted() {
        let [ours, other] = [0, 0].map(|_| renew(None, &["a"], START));
        let with_key = |key: &str| Pair { key: key.into(), ..ours.server.clone() };
        for (pair, bundle, now, words) in [
            (with_key("secret text"), &ours.bundle, START, "not an unencrypted PEM key"),
            (with_key(&other.server.key), &ours.bundle, START, "not the key of tls.crt"),
            (Pair { certificate: "text".into(), ..ours.server.clone() }, &ours.bundle, START, "not a PEM certificate"),
            (ours.server.clone(), &other.bundle, START, "does not lead to a root"),
            (ours.server.clone(), &ours.server.certificate, START, "does not lead to a root"),
            (ours.server.clone(), &ours.bundle, START + LIFE, "expired at 2028-01-15"),
            (ours.server.clone(), &ours.bundle, START - 86400, "not valid until"),
            (ours.server.clone(), &ours.bundle.repeat(200), START, "may have 65536"),
        ] {
            let fault = format!("{:#}", pair.check(bundle, now).unwrap_err());
            assert!(fault.contains(words) && !fault.contains("secret text"), "{fault}");
        }
    }
}
