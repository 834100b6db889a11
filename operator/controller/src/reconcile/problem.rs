//! What stands between a resource and its spec, and needs a user's attention.

use std::time::Duration;

use crate::runtime::{Again, Error, Result};

/// No watch reports that an object in the way has gone.
const LOOK_AGAIN: Duration = Duration::from_secs(5);
const MAX_MESSAGE: usize = 900;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
}

impl Problem {
    /// The message may hold others' text, so it is made one line of bounded length.
    pub fn new(reason: &'static str, message: impl AsRef<str>) -> Self {
        let words =
            message.as_ref().split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
        let mut message = words.collect::<Vec<_>>().join(" ");
        if message.len() > MAX_MESSAGE {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE));
            message.push('…');
        }
        Self { reason, message }
    }
}

/// What went wrong in one pass. A child that fails does not keep the others from being repaired.
#[derive(Default)]
pub struct Problems {
    pub found: Vec<Problem>,
    error: Option<Error>,
    /// Something failed that another try may mend, and that is not worth a condition.
    pub incomplete: bool,
    again: Again,
}

impl Problems {
    pub fn check<T>(&mut self, result: Result<T>) -> Option<T> {
        self.check_as("ChildRefused", result)
    }

    /// Notes a failure. `reason` is for a refusal by the API server.
    pub fn check_as<T>(&mut self, reason: &'static str, result: Result<T>) -> Option<T> {
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        // A pod template with a misspelt field is answered with 500.
        let is_malformed = error.to_string().contains("failed to create typed patch object");
        if matches!(error, Error::Clash { .. }) {
            self.found.push(Problem::new("NameClash", error.to_string()));
            self.look_again(LOOK_AGAIN);
            return None;
        } else if is_malformed || matches!(error.code(), Some(400 | 403 | 413 | 422)) {
            self.found.push(Problem::new(reason, error.to_string()));
        } else {
            self.incomplete = true;
        }
        self.error.get_or_insert(error);
        None
    }

    pub fn is_empty(&self) -> bool {
        self.found.is_empty() && !self.incomplete
    }

    pub fn look_again(&mut self, after: Duration) {
        self.again = Some(self.again.map_or(after, |sooner| sooner.min(after)));
    }

    pub fn into_result(self) -> Result<Again> {
        self.error.map_or(Ok(self.again), Err)
    }
}
