//! Collects what goes wrong in a reconcile, so that one failing child does not keep the others from being repaired.

use std::time::Duration;

use super::conditions::Reason;
use crate::runtime::{Error, ReconcileError, ReconcileResult, Result};

/// How often to check whether an object that is in the way has gone. No watch reports that.
const BLOCKED_POLL: Duration = Duration::from_secs(5);
/// The longest wait before a refused write is tried again. No watch reports that a quota or a policy has changed either.
const REFUSAL_POLL: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub struct Problems {
    /// What only a user can fix. Status shows the first.
    pub failures: Vec<Reason>,
    /// What needs a user too, but leaves the cache ready.
    pub warning: Option<Reason>,
    /// What needs only time.
    pub waiting_for: Option<Reason>,
    /// A call failed that the next try should mend. What was observed may be out of date.
    pub incomplete: bool,
    error: Option<Error>,
    requeue_after: Option<Duration>,
}

impl Problems {
    /// Returns the value, or records the error.
    pub fn check<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.record(error)).ok()
    }

    pub fn record(&mut self, error: Error) {
        match &error {
            // Polled at a steady pace, not retried with backoff.
            Error::NameClash { .. } => {
                self.failures.push(Reason::new("NameClash", error.to_string()));
                return self.requeue_after(BLOCKED_POLL);
            }
            Error::Deleting { .. } => {
                self.waiting_for.get_or_insert(Reason::new("WaitingForDeletion", error.to_string()));
                self.requeue_after(BLOCKED_POLL);
            }
            _ if is_refusal(&error) => {
                self.failures.push(Reason::new("ChildRefused", error.to_string()));
                self.requeue_after(REFUSAL_POLL);
            }
            _ => self.incomplete = true,
        }
        self.error.get_or_insert(error);
    }

    /// Records every error, and returns `None` if there is one.
    pub fn check_all<T>(&mut self, results: Vec<Result<T>>) -> Option<()> {
        let failures = results.into_iter().map(|result| self.check(result)).filter(Option::is_none).count();
        (failures == 0).then_some(())
    }

    /// Like [`check`](Self::check), but a refusal becomes a warning with this reason, and the cache stays ready.
    pub fn check_or_warn<T>(&mut self, code: &'static str, result: Result<T>) -> Option<T> {
        match result {
            Err(error) if is_refusal(&error) => {
                self.warning.get_or_insert(Reason::new(code, error.to_string()));
                self.error.get_or_insert(error);
                self.requeue_after(REFUSAL_POLL);
                None
            }
            other => self.check(other),
        }
    }

    /// Returns the value, or records the reason as a failure.
    pub fn require<T>(&mut self, result: std::result::Result<T, Reason>) -> Option<T> {
        result.map_err(|reason| self.failures.push(reason)).ok()
    }

    /// Warnings do not count.
    pub fn is_empty(&self) -> bool {
        self.failures.is_empty() && self.waiting_for.is_none() && !self.incomplete
    }

    /// The shortest of the delays that are asked for wins.
    pub fn requeue_after(&mut self, delay: Duration) {
        self.requeue_after = Some(self.requeue_after.map_or(delay, |shorter| shorter.min(delay)));
    }

    /// Adds the problems of a later stage. Its warning wins, since it is the more recent.
    pub fn and(mut self, later: Self) -> Self {
        later.requeue_after.into_iter().for_each(|delay| self.requeue_after(delay));
        self.failures.extend(later.failures);
        Self {
            warning: later.warning.or(self.warning),
            waiting_for: self.waiting_for.or(later.waiting_for),
            incomplete: self.incomplete || later.incomplete,
            error: self.error.or(later.error),
            ..self
        }
    }

    pub fn into_result(self) -> ReconcileResult {
        let requeue_after = self.requeue_after;
        self.error.map_or(Ok(requeue_after), |error| Err(ReconcileError { error, requeue_after }))
    }
}

/// The API server answers 500 to a misspelt field in a pod template, and when a webhook is down. A 500 on a read is
/// only its own trouble.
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
            let mut problems = Problems::default();
            problems.record(Error::Refused {
                verb,
                kind: Kind::Service,
                name: "a".into(),
                code: 500,
                message: "no".into(),
            });
            (problems.failures.first().map(|reason| reason.code), problems.incomplete)
        };
        assert_eq!(["apply", "read", "list"].map(after), [(Some("ChildRefused"), false), (None, true), (None, true)]);
    }
}
