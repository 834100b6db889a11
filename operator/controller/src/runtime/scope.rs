//! The namespaces that this operator reconciles. They change only while there is a canary.

use std::{collections::BTreeSet, future::poll_fn, pin::pin, task::Poll};

use tokio::{sync::watch, time::Instant};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Namespaces {
    AllExcept(BTreeSet<String>),
    /// These, and only until that time.
    Only(BTreeSet<String>, Instant),
}

impl Namespaces {
    pub fn contains(&self, namespace: &str) -> bool {
        match self {
            Self::AllExcept(others) => !others.contains(namespace),
            Self::Only(own, until) => own.contains(namespace) && Instant::now() < *until,
        }
    }
}

#[derive(Clone)]
pub struct Scope(watch::Sender<Namespaces>);

impl Default for Scope {
    fn default() -> Self {
        Self(watch::Sender::new(Namespaces::AllExcept(BTreeSet::new())))
    }
}

impl Scope {
    pub fn contains(&self, namespace: &str) -> bool {
        self.0.borrow().contains(namespace)
    }

    pub fn set(&self, namespaces: Namespaces) {
        self.0.send_replace(namespaces);
    }

    /// Drops the work as soon as the namespace leaves the scope. It checks before every step, since timers fire in any order
    /// when a stalled process resumes.
    pub async fn run<T>(&self, namespace: &str, work: impl Future<Output = T>) -> Option<T> {
        let (mut work, mut changes) = (pin!(work), self.0.subscribe());
        let checked =
            poll_fn(
                |task| if self.contains(namespace) { work.as_mut().poll(task).map(Some) } else { Poll::Ready(None) },
            );
        let left = async { changes.wait_for(|now| !now.contains(namespace)).await.map(drop) };
        tokio::select! {
            result = checked => result,
            _ = left => None,
        }
    }
}
