//! Rules for `standby`.

use super::Findings;
use crate::{redis::RedisClusterSpec, standby::WantedRole};

impl Findings {
    pub(super) fn standby(&mut self, spec: &RedisClusterSpec) {
        let Some(standby) = &spec.standby else { return };
        standby.service.iter().for_each(|service| self.service("spec.standby.service", service));
        if spec.follow.is_some() {
            self.error("spec.standby", "cannot be combined with follow", "add it after the cut-over");
        }
        if spec.shards.is_some() && spec.replicas < 2 {
            let cause =
                "must be 2 or more with shards and a standby, since a primary hands over to a replica in a switch";
            self.error("spec.replicas", cause, "raise it");
        }
        if standby.peer.is_none() {
            let (path, fix) = ("spec.standby.peer", "set it to status.standby.address of the other side");
            match standby.role {
                WantedRole::Standby => self.error(path, "is missing, so there is no source to copy", fix),
                WantedRole::Source => {
                    self.warning(path, "is missing, so this cache would not learn that it has been replaced", fix)
                }
            }
        }
    }
}
