//! Which of the engine's ports are open. TLS is turned on and off in two steps, by way of both ports being open, so that
//! no replica dials a port that its primary has yet to open.

use larder_api::tls::TlsConfig;
use larder_protocol::wire::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ports {
    pub plain: bool,
    pub tls: bool,
    /// Replicas use the TLS port, and applications are told to.
    pub tls_in_use: bool,
}

impl Ports {
    pub fn of(settings: &Settings) -> Self {
        let tls = settings.tls.as_ref();
        Self {
            plain: tls.is_none_or(|it| it.plaintext),
            tls: tls.is_some(),
            tls_in_use: tls.is_some_and(|it| it.replication),
        }
    }

    pub fn wanted(tls: Option<&TlsConfig>) -> Self {
        Self { plain: tls.is_none_or(|it| it.allow_plaintext), tls: tls.is_some(), tls_in_use: tls.is_some() }
    }

    /// The next step towards `wanted`. `settled` says that every running pod has the current ports.
    pub fn towards(self, wanted: Self, settled: bool) -> Self {
        let both = Self { plain: true, tls: true, ..self };
        if self.tls_in_use == wanted.tls_in_use || (self == both && settled) { wanted } else { both }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_port_that_replicas_move_to_is_open_on_every_pod_first() {
        let plain = Ports::wanted(None);
        let [tls, lenient] = [false, true]
            .map(|allow_plaintext| Ports::wanted(Some(&TlsConfig { allow_plaintext, ..TlsConfig::default() })));
        for (from, to) in [(plain, tls), (plain, lenient), (tls, plain)] {
            let between = from.towards(to, true);
            assert_eq!(between, Ports { plain: true, tls: true, ..from });
            assert_eq!([between.towards(to, false), between.towards(to, true)], [between, to]);
            assert_eq!(between.towards(from, false), from);
        }
        assert_eq!([lenient.towards(tls, false), tls.towards(lenient, false)], [tls, lenient]);
    }
}
