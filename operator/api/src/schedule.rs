//! Cron expressions, in UTC.

use std::str::FromStr;

use chrono::DateTime;
use croner::Cron;
use k8s_openapi::jiff::Timestamp;

pub struct Schedule(Cron);

impl FromStr for Schedule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let schedule = Self(text.parse::<Cron>().map_err(|error| error.to_string())?);
        schedule.after(Timestamp::UNIX_EPOCH).ok_or("no date matches it")?;
        Ok(schedule)
    }
}

impl Schedule {
    /// The first time on the schedule that is later than `time`.
    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let next = self.0.find_next_occurrence(&DateTime::from_timestamp(time.as_second(), 0)?, false).ok()?;
        Timestamp::from_second(next.timestamp()).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_time_is_strictly_later_and_sunday_is_0() {
        let after = |text: &str, time: &str| text.parse::<Schedule>().unwrap().after(time.parse().unwrap()).unwrap();
        assert_eq!(after("0 3 * * *", "2026-03-04T03:00:00Z").to_string(), "2026-03-05T03:00:00Z");
        assert_eq!(after("0 3 * * 0", "2026-03-04T03:00:00Z").to_string(), "2026-03-08T03:00:00Z");
        assert_eq!(after("@hourly", "2026-03-04T03:59:59.5Z").to_string(), "2026-03-04T04:00:00Z");
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "daily", "61 * * * *", "0 0 30 2 *", "*/0 * * * *", "é é é é é"] {
            assert!(text.parse::<Schedule>().is_err(), "{text}");
        }
    }
}
