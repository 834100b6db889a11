//! Cron expressions, and their time zones.

use chrono::DateTime;
use chrono_tz::Tz;
use croner::Cron;
use k8s_openapi::jiff::Timestamp;

pub struct Schedule(Cron, Tz);

/// The zone with this IANA name, or UTC if there is no name.
pub fn time_zone(name: Option<&str>) -> Option<Tz> {
    name.map_or(Some(Tz::UTC), |name| name.parse().ok())
}

impl Schedule {
    pub fn new(expression: &str, zone: Tz) -> Result<Self, String> {
        let schedule = Self(expression.parse::<Cron>().map_err(|error| error.to_string())?, zone);
        schedule.after(Timestamp::UNIX_EPOCH).ok_or("no date matches it")?;
        Ok(schedule)
    }

    /// The first time on the schedule that is later than `time`.
    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let local = DateTime::from_timestamp(time.as_second(), 0)?.with_timezone(&self.1);
        Timestamp::from_second(self.0.find_next_occurrence(&local, false).ok()?.timestamp()).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(text: &str, zone: Option<&str>, time: &str) -> String {
        Schedule::new(text, time_zone(zone).unwrap()).unwrap().after(time.parse().unwrap()).unwrap().to_string()
    }

    #[test]
    fn the_next_time_is_strictly_later_and_sunday_is_0() {
        assert_eq!(after("0 3 * * *", None, "2026-03-04T03:00:00Z"), "2026-03-05T03:00:00Z");
        assert_eq!(after("0 3 * * 0", None, "2026-03-04T03:00:00Z"), "2026-03-08T03:00:00Z");
        assert_eq!(after("@hourly", None, "2026-03-04T03:59:59.5Z"), "2026-03-04T04:00:00Z");
    }

    #[test]
    fn a_time_that_the_clocks_skip_or_repeat_comes_once() {
        let nightly = |time| after("30 2 * * *", Some("Europe/Berlin"), time);
        assert_eq!(nightly("2026-03-28T01:30:00Z"), "2026-03-29T01:00:00Z");
        assert_eq!(nightly("2026-10-24T00:30:00Z"), "2026-10-25T00:30:00Z");
        assert_eq!(nightly("2026-10-25T00:30:00Z"), "2026-10-26T01:30:00Z");
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "daily", "61 * * * *", "0 0 30 2 *", "*/0 * * * *", "é é é é é"] {
            assert!(Schedule::new(text, Tz::UTC).is_err(), "{text}");
        }
    }
}
