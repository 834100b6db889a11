//! The writes of one ServiceAccount, from the API server's audit log.

use std::{
    fs::File,
    io::{BufRead, BufReader, Seek, SeekFrom},
};

use larder_lab::Lab;
use serde_json::Value;

pub struct AuditLog {
    log: BufReader<File>,
    account: &'static str,
}

/// The verb and URI in a line of the log, if this account made that request.
pub(crate) fn write_by(account: &str, line: &str) -> Option<String> {
    let entry: Value = serde_json::from_str(line.contains(account).then_some(line)?).ok()?;
    (entry["user"]["username"] == account).then(|| format!("{} {}", entry["verb"], entry["requestURI"]))
}

impl AuditLog {
    pub fn from_now(lab: &Lab, account: &'static str) -> Self {
        let mut log = File::open(lab.audit_log()).unwrap();
        log.seek(SeekFrom::End(0)).unwrap();
        Self { log: BufReader::new(log), account }
    }

    /// The writes since the last call, except the renewals of Larder's leader Lease, or of freshworks' redis-operator's.
    pub fn take(&mut self) -> Vec<String> {
        let is_renewal = |write: &str| ["/larder-leader", "/redis-failover-lease"].iter().any(|it| write.contains(it));
        let writes = (&mut self.log).lines().filter_map(|line| write_by(self.account, &line.unwrap()));
        writes.filter(|write| !is_renewal(write)).collect()
    }
}
