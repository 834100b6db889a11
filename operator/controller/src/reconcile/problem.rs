//! What stands between a resource and its spec, and needs a user's attention.

use std::time::Duration;

use crate::runtime::{Again, Error, Failure, Outcome, Result};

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
    /// Needs a user too, but the cache is ready all the same.
    pub advice: Option<Problem>,
    /// Needs only time.
    pub delay: Option<Problem>,
    /// Something failed that the next try will mend, and what was observed may be out of date.
    pub incomplete: bool,
    error: Option<Error>,
    again: Again,
}

impl Problems {
    /// Notes a failure.
    pub fn check<T>(&mut self, result: Result<T>) -> Option<T> {
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        match &error {
            Error::Clash { .. } => {
                self.found.push(Problem::new("NameClash", error.to_string()));
                self.look_again(LOOK_AGAIN);
                return None;
            }
            Error::Deleting { .. } => {
                self.delay.get_or_insert(Problem::new("WaitingForDeletion", error.to_string()));
                self.look_again(LOOK_AGAIN);
            }
            _ if is_refusal(&error) => self.found.push(Problem::new("ChildRefused", error.to_string())),
            _ => self.incomplete = true,
        }
        self.error.get_or_insert(error);
        None
    }

    /// Notes every failure, and gives `None` if there is one.
    pub fn check_all<T>(&mut self, results: Vec<Result<T>>) -> Option<()> {
        let failures = results.into_iter().map(|result| self.check(result)).filter(Option::is_none).count();
        (failures == 0).then_some(())
    }

    /// Notes a failure that leaves the cache ready.
    pub fn advise(&mut self, reason: &'static str, result: Result<()>) {
        match result {
            Err(error) if is_refusal(&error) => {
                self.advice.get_or_insert(Problem::new(reason, error.to_string()));
                self.error.get_or_insert(error);
            }
            other => drop(self.check(other)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.found.is_empty() && self.delay.is_none() && !self.incomplete
    }

    pub fn look_again(&mut self, after: Duration) {
        self.again = Some(self.again.map_or(after, |sooner| sooner.min(after)));
    }

    pub fn into_result(self) -> Outcome {
        self.error.map_or(Ok(self.again), |error| Err(Failure { error, again: self.again }))
    }
}

/// A misspelt field in a pod template, and a webhook that is down, are both answered with 500. On a read, that is
/// only the API server's own trouble.
fn is_refusal(error: &Error) -> bool {
    !matches!(error, Error::Refused { verb: "read" | "list", code: 500, .. })
        && matches!(error.code(), Some(400 | 403 | 413 | 422 | 500))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Kind;

    #[test]
    fn a_server_error_is_the_users_problem_only_on_a_write() {
        let after = |verb| {
            let error = Error::Refused { verb, kind: Kind::Service, name: "a".into(), code: 500, message: "no".into() };
            let mut problems = Problems::default();
            problems.check::<()>(Err(error));
            (problems.found.first().map(|problem| problem.reason), problems.incomplete)
        };
        assert_eq!(["apply", "read", "list"].map(after), [(Some("ChildRefused"), false), (None, true), (None, true)]);
    }
}
