//! The right to act as the leader. It lapses unless the [election](super::LeaderElection) renews it in time.

use std::{future::poll_fn, pin::pin, task::Poll};

use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

/// When it lapses. The default never does, and is for work that needs no leader.
#[derive(Clone, Default)]
pub struct Lead(watch::Sender<Option<Instant>>);

fn is_held(end: &Option<Instant>) -> bool {
    end.is_none_or(|end| Instant::now() < end)
}

impl Lead {
    pub(super) fn set_end(&self, end: Instant) {
        self.0.send_replace(Some(end));
    }

    pub(super) fn is_held(&self) -> bool {
        is_held(&self.0.borrow())
    }

    pub async fn held(&self) {
        let _ = self.0.subscribe().wait_for(is_held).await;
    }

    pub async fn lapsed(&self) {
        while self.is_held() {
            let Some(end) = *self.0.borrow() else { return std::future::pending().await };
            sleep_until(end).await;
        }
    }

    /// Drops the work if the lead has lapsed. It checks before every step, since timers fire in any order when a stalled
    /// process resumes.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        poll_fn(|task| if self.is_held() { work.as_mut().poll(task).map(Some) } else { Poll::Ready(None) }).await
    }

    /// Like [`run`](Self::run), but the work goes on once the lead is renewed.
    pub async fn run_with_pauses<T>(self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            match self.run(&mut work).await {
                Some(result) => return result,
                None => Box::pin(self.held()).await,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn work_that_is_ready_takes_no_step_while_the_lead_has_lapsed() {
        let (lead, (send, receive)) = (Lead::default(), oneshot::channel());
        let mut paused = pin!(lead.clone().run_with_pauses(receive));
        assert_eq!(paused.as_mut().now_or_never(), None);
        lead.set_end(Instant::now());
        send.send(1).unwrap();
        assert_eq!((paused.as_mut().now_or_never(), lead.run(async { 1 }).await), (None, None));
        lead.set_end(Instant::now() + Duration::from_secs(3600));
        assert_eq!((paused.await, lead.run(async { 1 }).await), (Ok(1), Some(1)));
    }
}
