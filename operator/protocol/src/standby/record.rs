//! What a group's Lease says about its standby.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StandbyRecord {
    pub role: StandbyRole,
    pub term: u64,
    /// Absent in a standby that has not begun to copy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data_id: Option<String>,
    /// A user forced the promotion that began this term.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub forced: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum StandbyRole {
    Source,
    /// A former source that offers its role to the peer. Only the peer can give it back.
    Released,
    Standby,
    /// It has data that the source lacks. It serves reads and backups, and refuses writes.
    #[default]
    #[serde(other)]
    Diverged,
}

impl StandbyRole {
    /// Whether the Lease's holder leaves its engine a replica.
    pub fn is_copy(self) -> bool {
        matches!(self, Self::Released | Self::Standby)
    }

    /// Whether it has the newest data, and so is the one to replicate from.
    pub fn leads(self) -> bool {
        matches!(self, Self::Source | Self::Released)
    }
}
