//! The keys that wait for a worker. A failover or a changed spec does not wait behind a thousand new resources.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    time::Duration,
};

use tokio::time::Instant;

use super::Key;

/// A reconcile that takes longer gives up its seat, so that one that hangs holds up no other.
const SEAT_TIME: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Line {
    /// Each with the time at which it joined.
    fast: VecDeque<(Key, Instant)>,
    slow: VecDeque<(Key, Instant)>,
    pressing: HashSet<Key>,
    slow_is_next: bool,
    /// The keys from the slow lane that are being worked on, and until when each has its seat.
    seated: HashMap<Key, Instant>,
}

impl Line {
    pub fn len(&self) -> usize {
        self.fast.len() + self.slow.len()
    }

    pub fn join(&mut self, key: Key) {
        let lane = if self.pressing.contains(&key) { &mut self.fast } else { &mut self.slow };
        lane.push_back((key, Instant::now()));
    }

    /// The key takes the fast lane, now and until [`relax`](Self::relax): a change takes many reconciles.
    pub fn press(&mut self, key: &Key) {
        if self.pressing.insert(key.clone()) {
            let place = self.slow.iter().position(|(waiting, _)| waiting == key);
            self.fast.extend(place.and_then(|place| self.slow.remove(place)));
        }
    }

    pub fn relax(&mut self, key: &Key) {
        self.pressing.remove(key);
    }

    /// The lanes take turns, so that neither starves. The slow one has only so many `seats`: with all workers on it,
    /// none would be free for what is pressing, and each of its calls would wait behind theirs in the API server.
    pub fn take(&mut self, seats: usize, now: Instant) -> Option<(Key, Instant)> {
        self.seated.retain(|_, until| *until > now);
        let slow_may_go = !self.slow.is_empty() && self.seated.len() < seats;
        let from_slow = slow_may_go && (self.slow_is_next || self.fast.is_empty());
        let taken = if from_slow { self.slow.pop_front() } else { self.fast.pop_front() }?;
        self.slow_is_next = !from_slow;
        self.seated.extend(from_slow.then(|| (taken.0.clone(), now + SEAT_TIME)));
        Some(taken)
    }

    /// Its reconcile has ended.
    pub fn leave(&mut self, key: &Key) {
        self.seated.remove(key);
    }

    /// When a key that waits for a seat gets one at the latest.
    pub fn next_seat(&self) -> Option<Instant> {
        self.seated.values().copied().min().filter(|_| !self.slow.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drain(line: &mut Line, seats: usize, now: Instant) -> String {
        std::iter::from_fn(|| line.take(seats, now)).map(|(key, _)| key.name).collect()
    }

    fn join_all(line: &mut Line) {
        ["a", "b", "c", "X", "Y"].into_iter().for_each(|name| line.join(Key::global(name)));
    }

    #[test]
    fn a_pressing_key_overtakes_until_it_is_at_rest_and_starves_nobody() {
        let mut line = Line::default();
        join_all(&mut line);
        ["X", "Y", "X"].iter().for_each(|name| line.press(&Key::global(name)));
        assert_eq!(drain(&mut line, 9, Instant::now()), "XaYbc");
        line.relax(&Key::global("X"));
        join_all(&mut line);
        assert_eq!(drain(&mut line, 9, Instant::now()), "YabcX");
    }

    #[test]
    fn other_keys_wait_for_a_seat_until_one_is_left_or_has_been_held_too_long() {
        let (mut line, now) = (Line::default(), Instant::now());
        join_all(&mut line);
        assert_eq!(drain(&mut line, 1, now), "a");
        line.press(&Key::global("Y"));
        line.leave(&Key::global("a"));
        assert_eq!(drain(&mut line, 1, now), "Yb");
        assert_eq!(line.next_seat(), Some(now + SEAT_TIME));
        assert_eq!(drain(&mut line, 1, now + SEAT_TIME), "c");
    }
}
