//! The IDs of W3C Trace Context.

use std::{fmt, str::FromStr};

use sha2::{Digest, Sha256};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceId(pub u128);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SpanId(pub u64);

/// Identifies a span within a trace. Its text form is a `traceparent` header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceContext {
    pub trace: TraceId,
    pub span: SpanId,
    pub sampled: bool,
}

impl TraceId {
    pub fn random() -> Self {
        Self(fastrand::u128(1..))
    }

    /// The trace ID of the failover that begins this epoch. It is computed, so that pods agree on it even when they
    /// cannot reach each other. Pods of different releases run together, so the formula must never change.
    pub fn of_epoch(cluster_uid: &str, epoch: u64) -> Self {
        Self::hash(&format!("{cluster_uid}/{epoch}"))
    }

    /// The trace ID for a change to an object. It is computed, so that all operator pods agree on it.
    pub fn of_version(uid: &str, resource_version: &str) -> Self {
        Self::hash(&format!("{uid}@{resource_version}"))
    }

    fn hash(text: &str) -> Self {
        let digest = Sha256::digest(text);
        Self(digest.iter().take(16).fold(0, |id, byte| id << 8 | u128::from(*byte)).max(1))
    }
}

impl SpanId {
    pub fn random() -> Self {
        Self(fastrand::u64(1..))
    }
}

impl TraceContext {
    pub fn new(trace: TraceId) -> Self {
        Self { trace, span: SpanId::random(), sampled: false }
    }

    /// Adds the trace headers to a request to the API server. `Audit-ID` is needed because the audit log omits
    /// `traceparent`.
    pub fn add_to(&self, headers: &mut http::HeaderMap) {
        for (name, text) in [("traceparent", self.to_string()), ("audit-id", format!("{}-{}", self.trace, self.span))] {
            headers.extend(text.parse().ok().map(|value| (http::HeaderName::from_static(name), value)));
        }
    }
}

impl fmt::Display for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Display for SpanId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl fmt::Display for TraceContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{}-{}-{:02x}", self.trace, self.span, u8::from(self.sampled))
    }
}

fn hex(text: &str, digits: usize) -> Result<u128, &'static str> {
    let is_hex = text.len() == digits && text.bytes().all(|digit| digit.is_ascii_hexdigit());
    u128::from_str_radix(text, 16).ok().filter(|_| is_hex).ok_or("it has the wrong length, or is not hexadecimal")
}

fn id(text: &str, digits: usize) -> Result<u128, &'static str> {
    Some(hex(text, digits)?).filter(|id| *id != 0).ok_or("an ID is never zero")
}

impl FromStr for TraceId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        id(text, 32).map(Self)
    }
}

impl FromStr for SpanId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        id(text, 16).map(|id| Self(id as u64))
    }
}

impl FromStr for TraceContext {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let ["00", trace, span, flags] = text.split('-').collect::<Vec<_>>()[..] else {
            return Err("it is not a traceparent of version 00");
        };
        Ok(Self { trace: trace.parse()?, span: span.parse()?, sampled: hex(flags, 2)? & 1 == 1 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_traceparent_is_read_as_it_is_written_and_nothing_else_is() {
        let context = TraceContext { trace: TraceId(0xab), span: SpanId(0xcd), sampled: true };
        let text = "00-000000000000000000000000000000ab-00000000000000cd-01";
        assert_eq!((context.to_string(), text.parse()), (text.into(), Ok(context)));
        for bad in [String::new(), text.replace("ab", "00"), text.replace("-0", "-+"), format!("{text}\n")] {
            assert!(bad.parse::<TraceContext>().is_err(), "{bad}");
        }
    }

    #[test]
    fn the_trace_of_an_epoch_is_the_same_in_every_release() {
        assert_eq!(TraceId::of_epoch("uid", 2).to_string(), "1f47472cf977f66344b90511cccecdd0");
    }

    #[test]
    fn fuzz_traceparents() {
        larder_campaign::fuzz::text(&["00-000000000000000000000000000000ab-00000000000000cd-01"], |text| {
            let context = text.parse::<TraceContext>();
            context.inspect(|it| assert!(it.to_string()[..52].eq_ignore_ascii_case(&text[..52]))).is_ok()
        });
    }
}
