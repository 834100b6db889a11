//! The engines' release series, such as 7.4, and which downgrades between them can still read the data.

use super::{Finding, Severity};
use crate::redis::Engine;

/// A major and a minor version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReleaseSeries(u32, Option<u32>);

/// The major version, minor version and RDB format of each series. An engine cannot read a format above its own.
fn formats(engine: Engine) -> &'static [(u32, u32, u32)] {
    match engine {
        Engine::Valkey => &[(9, 0, 80), (9, 1, 80)],
        Engine::Redis => {
            &[(7, 0, 10), (7, 2, 11), (7, 4, 12), (8, 0, 12), (8, 2, 12), (8, 4, 12), (8, 6, 13), (8, 8, 14)]
        }
    }
}

pub(super) fn newest(engine: Engine) -> ReleaseSeries {
    formats(engine).last().map_or(ReleaseSeries(0, None), |(major, minor, _)| ReleaseSeries(*major, Some(*minor)))
}

impl ReleaseSeries {
    /// Reads the start of `9`, `9.1`, `9.1.0` or `7.4-alpine`.
    pub fn parse(version: &str) -> Option<Self> {
        let mut numbers = version.split('-').next()?.split('.').map(str::parse);
        Some(Self(numbers.next()?.ok()?, numbers.next().transpose().ok()?))
    }

    /// The RDB format of this series. A tag without a minor version means the newest series of that major version.
    pub fn format(self, engine: Engine) -> Option<u32> {
        let is_it = |(major, minor, _): &&(u32, u32, u32)| *major == self.0 && self.1.is_none_or(|it| it == *minor);
        formats(engine).iter().rfind(is_it).map(|(_, _, format)| *format)
    }

    fn rank(self) -> (u32, u32) {
        (self.0, self.1.unwrap_or(u32::MAX))
    }
}

/// Before 7.0.13, gossip can undo a move of slots, and the target then deletes their keys.
pub(super) fn loses_moved_keys(version: &str) -> bool {
    let patch = version.strip_prefix("7.0.").and_then(|rest| rest.split('-').next()?.parse::<u32>().ok());
    patch.is_some_and(|patch| patch < 13)
}

pub(super) fn check_change(engine: Engine, from: &str, to: &str) -> Option<Finding> {
    let (old, new, name) = (ReleaseSeries::parse(from)?, ReleaseSeries::parse(to)?, engine.name());
    let (severity, cause, fix) = match old.format(engine).zip(new.format(engine)) {
        Some((written, readable)) if written > readable => {
            let (major, minor, _) = formats(engine).iter().find(|(_, _, format)| *format >= written)?;
            let cause = format!("{name} {to} cannot read the data of {name} {from} (RDB format {written})");
            (Severity::Error, cause, format!("use {major}.{minor} or later, or create another RedisCluster"))
        }
        None if new.rank() < old.rank() => {
            let cause = format!("Larder does not know whether {name} {to} can read the data of {name} {from}");
            (Severity::Warning, cause, "if the rollout stops at its first pod, set the version back".into())
        }
        _ => return None,
    };
    Some(Finding::new(severity, "spec.version", cause, fix))
}
