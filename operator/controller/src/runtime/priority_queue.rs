//! Decides which waiting key a worker takes next.
//!
//! Urgent keys, which are those with a failover or a user's edit under way, wait apart from routine ones, so they do
//! not queue behind a thousand new resources. A routine reconcile needs a permit. Of 16 workers, routine reconciles
//! use four, or up to twelve when they are slow.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    time::Duration,
};

use tokio::time::Instant;

use super::kind::Key;

/// A reconcile that takes longer gives its permit back, so that one that hangs blocks no other.
const PERMIT_TIME: Duration = Duration::from_secs(2);
/// The most routine reconciles that may run for each permit. When the API server is slow, all permits expire. More
/// reconciles would only slow it further, and leave no worker for urgent keys.
const MAX_RUNNING_PER_PERMIT: usize = 3;

#[derive(Default)]
pub(super) struct PriorityQueue {
    /// Each key with the time at which it was queued.
    urgent: VecDeque<(Key, Instant)>,
    routine: VecDeque<(Key, Instant)>,
    prioritized: HashSet<Key>,
    routine_is_next: bool,
    /// The routine keys that are being reconciled, and when the permit of each expires.
    running: HashMap<Key, Instant>,
}

impl PriorityQueue {
    pub fn len(&self) -> usize {
        self.urgent.len() + self.routine.len()
    }

    pub fn push(&mut self, key: Key) {
        let queue = if self.prioritized.contains(&key) { &mut self.urgent } else { &mut self.routine };
        queue.push_back((key, Instant::now()));
    }

    /// Makes the key urgent until [`deprioritize`](Self::deprioritize), since one change takes many reconciles.
    pub fn prioritize(&mut self, key: &Key) {
        if self.prioritized.insert(key.clone()) {
            let place = self.routine.iter().position(|(waiting, _)| waiting == key);
            self.urgent.extend(place.and_then(|place| self.routine.remove(place)));
        }
    }

    pub fn deprioritize(&mut self, key: &Key) {
        self.prioritized.remove(key);
    }

    /// Urgent and routine keys take turns, so that neither kind starves.
    pub fn pop(&mut self, permits: usize, now: Instant) -> Option<(Key, Instant)> {
        let has_permit =
            self.permit_expiries(now).count() < permits && self.running.len() < permits * MAX_RUNNING_PER_PERMIT;
        let is_routine = !self.routine.is_empty() && has_permit && (self.routine_is_next || self.urgent.is_empty());
        let taken = if is_routine { self.routine.pop_front() } else { self.urgent.pop_front() }?;
        self.routine_is_next = !is_routine;
        self.running.extend(is_routine.then(|| (taken.0.clone(), now + PERMIT_TIME)));
        Some(taken)
    }

    /// The key's reconcile has ended.
    pub fn done(&mut self, key: &Key) {
        self.running.remove(key);
    }

    /// When the next permit expires, if a key is waiting for one.
    pub fn next_permit(&self, now: Instant) -> Option<Instant> {
        self.permit_expiries(now).min().filter(|_| !self.routine.is_empty())
    }

    fn permit_expiries(&self, now: Instant) -> impl Iterator<Item = Instant> {
        self.running.values().copied().filter(move |expiry| *expiry > now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drain(queue: &mut PriorityQueue, permits: usize, now: Instant) -> String {
        std::iter::from_fn(|| queue.pop(permits, now)).map(|(key, _)| key.name).collect()
    }

    fn push_all(queue: &mut PriorityQueue) {
        ["a", "b", "c", "X", "Y"].into_iter().for_each(|name| queue.push(Key::global(name)));
    }

    #[test]
    fn an_urgent_key_overtakes_until_it_is_deprioritized_and_starves_no_other() {
        let mut queue = PriorityQueue::default();
        push_all(&mut queue);
        ["X", "Y", "X"].iter().for_each(|name| queue.prioritize(&Key::global(name)));
        assert_eq!(drain(&mut queue, 9, Instant::now()), "XaYbc");
        queue.deprioritize(&Key::global("X"));
        push_all(&mut queue);
        assert_eq!(drain(&mut queue, 9, Instant::now()), "YabcX");
    }

    #[test]
    fn routine_keys_wait_until_a_permit_is_returned_or_expires() {
        let (mut queue, now) = (PriorityQueue::default(), Instant::now());
        push_all(&mut queue);
        assert_eq!(drain(&mut queue, 1, now), "a");
        queue.prioritize(&Key::global("Y"));
        queue.done(&Key::global("a"));
        assert_eq!(drain(&mut queue, 1, now), "Yb");
        assert_eq!(queue.next_permit(now), Some(now + PERMIT_TIME));
        assert_eq!(drain(&mut queue, 1, now + PERMIT_TIME), "c");
    }

    #[test]
    fn slow_reconciles_leave_workers_for_urgent_keys() {
        let (mut queue, now) = (PriorityQueue::default(), Instant::now());
        push_all(&mut queue);
        let later = now + PERMIT_TIME * 3;
        assert_eq!([0, 1, 2, 3].map(|times| drain(&mut queue, 1, now + PERMIT_TIME * times)), ["a", "b", "c", ""]);
        assert_eq!(queue.next_permit(later), None);
        queue.prioritize(&Key::global("Y"));
        assert_eq!(drain(&mut queue, 1, later), "Y");
        queue.done(&Key::global("b"));
        assert_eq!(drain(&mut queue, 1, later), "X");
    }
}
