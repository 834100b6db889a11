//! Rules for `backup`, `restore` and `follow`.

use super::Findings;
use crate::{
    backup::BackupStore,
    redis::RedisClusterSpec,
    schedule::{Schedule, time_zone},
};

impl Findings {
    pub(super) fn backup_and_restore(&mut self, spec: &RedisClusterSpec) {
        if let Some(backup) = &spec.backup {
            self.store("spec.backup.store", &backup.store);
            let zone = time_zone(backup.time_zone.as_deref());
            if zone.is_none() {
                self.error(
                    "spec.backup.timeZone",
                    "is not a known time zone",
                    "give an IANA name, such as Europe/Berlin",
                );
            }
            if let Some(Err(cause)) = backup.schedule.as_deref().map(|it| Schedule::new(it, zone.unwrap_or_default())) {
                let fix = "give minute, hour, day, month and weekday, as in 0 3 * * *, and put a zone in timeZone";
                self.error("spec.backup.schedule", format!("is not a cron expression ({cause})"), fix);
            }
        }
        spec.restore.iter().flat_map(|it| &it.store).for_each(|store| self.store("spec.restore.store", store));
    }

    pub(super) fn follow(&mut self, spec: &RedisClusterSpec) {
        if spec.follow.as_ref().is_some_and(|it| it.username.is_some() && it.password_secret_ref.is_none()) {
            self.error("spec.follow.username", "is set without a password", "add passwordSecretRef");
        }
    }

    fn store(&mut self, path: &str, store: &BackupStore) {
        let place = store.url.split_once("://").map_or("", |(_, place)| place);
        let mut parts = place.strip_suffix('/').unwrap_or(place).split('/');
        if parts.any(|part| matches!(part, "" | "." | "..") || part.contains(char::is_control)) {
            let cause = "has an empty path segment, a segment `.` or `..`, or a control character";
            self.error(format!("{path}.url"), cause, "write it as in s3://bucket/folder");
        }
        if store.region.is_some() && !store.url.starts_with("s3:") {
            self.error(format!("{path}.region"), "is only for S3", "remove it");
        }
    }
}
