use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use larder_protocol::record::{ANNOTATION, LeaseRecord};

use crate::kubernetes::timestamp;

/// What the agents have recorded in the Lease.
pub fn record_in(lease: &Lease) -> LeaseRecord {
    LeaseRecord::parse(lease.metadata.annotations.as_ref().and_then(|all| all.get(ANNOTATION)).map(String::as_str))
}

/// When the holder claimed the Lease. An agent of version 1 does not say.
pub fn claimed_at(record: &LeaseRecord) -> Option<String> {
    Some(timestamp(Timestamp::from_second(record.claimed_at? as i64).ok()?))
}
