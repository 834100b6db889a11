use k8s_openapi::api::coordination::v1::Lease;
use larder_protocol::record::{ANNOTATION, LeaseRecord};

/// What the agents have recorded in the Lease.
pub fn record_in(lease: &Lease) -> LeaseRecord {
    LeaseRecord::parse(lease.metadata.annotations.as_ref().and_then(|all| all.get(ANNOTATION)).map(String::as_str))
}
