//! When the operator's own certificate and CA change: trust both CAs, swap the certificate, drop the old CA. No I/O.

use anyhow::Result;

use super::issue::Issued;

/// The longest wait between two steps, in which every API server and every replica hears of the first.
const MAX_SETTLE: i64 = 30;

/// What the Secret holds.
#[derive(Clone, PartialEq, Eq)]
pub struct CertificateSet {
    pub serving: Issued,
    /// Its CA is trusted already.
    pub next: Option<Issued>,
    /// The last CA, whose certificate a slow replica may still serve.
    pub retired: Option<Vec<u8>>,
}

/// Times are in seconds.
pub struct Rotation<'a> {
    pub host: &'a str,
    pub lifetime: i64,
    pub now: i64,
    /// For how long the API server has had this certificates's bundle.
    pub trusted_for: i64,
    /// What this replica serves.
    pub in_use: Option<&'a Issued>,
}

pub enum RotationStep {
    /// Store this, for this reason.
    Store(Box<CertificateSet>, &'static str),
    Wait(i64),
}

impl CertificateSet {
    /// The CAs that the API server must trust.
    pub fn bundle(&self) -> Vec<u8> {
        let authorities =
            [Some(&self.serving.authority), self.next.as_ref().map(|it| &it.authority), self.retired.as_ref()];
        let mut authorities: Vec<Vec<u8>> = authorities.into_iter().flatten().cloned().collect();
        // So that a swap changes no bundle.
        authorities.sort();
        authorities.concat()
    }
}

impl Rotation<'_> {
    pub fn step(&self, stored: Option<&CertificateSet>) -> Result<RotationStep> {
        let life = |issued: &Issued| issued.life(self.host, self.now);
        let issue = || Issued::new(self.host, self.now, self.lifetime);
        let store = |serving: &Issued, next, retired, why| {
            Ok(RotationStep::Store(Box::new(CertificateSet { serving: serving.clone(), next, retired }), why))
        };
        let next = stored.and_then(|stored| stored.next.as_ref()).and_then(|next| Some((next, life(next)?)));
        let Some((stored, current)) = stored.and_then(|stored| Some((stored, life(&stored.serving)?))) else {
            return match (next, self.in_use.filter(|in_use| life(in_use).is_some())) {
                (Some((next, _)), _) => store(next, None, None, "swapped at once, since the certificate is unusable"),
                (_, Some(in_use)) => store(in_use, Some(issue()?), None, "began a rotation, since the Secret was lost"),
                _ => store(&issue()?, None, None, "issued a certificate"),
            };
        };

        let shortest = next.map_or(current.total, |(_, next)| next.total.min(current.total));
        let unsettled = (shortest / 12).min(MAX_SETTLE) - self.trusted_for;
        let until_due = if current.total > self.lifetime { 0 } else { current.left - current.total / 3 };
        match next {
            _ if (next.is_some() || stored.retired.is_some()) && unsettled > 0 => Ok(RotationStep::Wait(unsettled)),
            Some((next, _)) => store(next, None, Some(stored.serving.authority.clone()), "swapped the certificate"),
            None if stored.retired.is_some() => store(&stored.serving, None, None, "dropped the old CA"),
            None if until_due > 0 => Ok(RotationStep::Wait(until_due)),
            None => store(&stored.serving, Some(issue()?), None, "began a rotation"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: i64 = 1_800_000_000;
    const HOST: &str = "larder-webhook.larder-system.svc";

    fn at(now: i64, trusted_for: i64) -> Rotation<'static> {
        Rotation { host: HOST, lifetime: 120, now, trusted_for, in_use: None }
    }

    fn stored(step: Result<RotationStep>) -> CertificateSet {
        match step.unwrap() {
            RotationStep::Store(certificates, _) => *certificates,
            RotationStep::Wait(seconds) => panic!("it waits for {seconds} s"),
        }
    }

    fn trusts(certificates: &CertificateSet, issued: &Issued) -> bool {
        certificates.bundle().windows(issued.authority.len()).any(|part| part == issued.authority)
    }

    #[test]
    fn whoever_is_one_step_behind_still_agrees_with_the_others() {
        let (mut certificates, mut since, mut swaps) = (stored(at(START, 0).step(None)), START, 0);
        for now in START..START + 400 {
            assert!(certificates.serving.life(HOST, now).unwrap().left >= 25);
            if let RotationStep::Store(new, _) = at(now, now - since).step(Some(&certificates)).unwrap() {
                assert!(
                    trusts(&certificates, &new.serving) && trusts(&new, &certificates.serving) && now - since >= 10
                );
                swaps += i32::from(new.serving.authority != certificates.serving.authority);
                (certificates, since) = (*new, now);
            }
        }
        assert_eq!(swaps, 4);
    }

    #[test]
    fn a_ca_that_is_not_trusted_is_used_only_when_nothing_else_is_left() {
        let first = stored(at(START, 0).step(None));
        let rotating = stored(at(START + 100, 0).step(Some(&first)));
        assert!(matches!(at(START + 119, 0).step(Some(&rotating)), Ok(RotationStep::Wait(_))));
        assert!(Some(stored(at(START + 121, 0).step(Some(&rotating))).serving) == rotating.next);
    }

    #[test]
    fn a_lost_secret_or_a_shorter_lifetime_starts_an_orderly_rotation_and_another_name_does_not_wait() {
        let first = stored(at(START, 0).step(None));
        let lost = Rotation { in_use: Some(&first.serving), ..at(START, 0) }.step(None);
        let shorter = Rotation { lifetime: 60, ..at(START, 0) }.step(Some(&first));
        for certificates in [stored(lost), stored(shorter)] {
            assert!(certificates.serving == first.serving && certificates.next.is_some());
        }
        let moved = stored(Rotation { host: "other.svc", ..at(START, 0) }.step(Some(&first)));
        assert!(moved.serving.life("other.svc", START).is_some());
    }
}
