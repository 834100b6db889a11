//! The keys that wait for a worker. A failover or a changed spec does not wait behind a thousand new resources.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    time::Duration,
};

use tokio::time::Instant;

use super::Key;

/// A reconcile that takes longer gives up its seat, so that one that hangs holds up no other.
const SEAT_TIME: Duration = Duration::from_secs(2);
/// For each seat, so many reconciles may be under way. If the API server is slow, all of them give up their seats, and
/// more would only slow it further and leave no worker for what is pressing.
const MOST_PER_SEAT: usize = 3;

#[derive(Default)]
pub(super) struct Line {
    /// Each with the time at which it joined.
    fast: VecDeque<(Key, Instant)>,
    slow: VecDeque<(Key, Instant)>,
    pressing: HashSet<Key>,
    slow_is_next: bool,
    /// The keys from the slow lane that are being worked on, and until when each has its seat.
    running: HashMap<Key, Instant>,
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
        let has_room = self.seats_held(now).count() < seats && self.running.len() < seats * MOST_PER_SEAT;
        let slow_may_go = !self.slow.is_empty() && has_room;
        let from_slow = slow_may_go && (self.slow_is_next || self.fast.is_empty());
        let taken = if from_slow { self.slow.pop_front() } else { self.fast.pop_front() }?;
        self.slow_is_next = !from_slow;
        self.running.extend(from_slow.then(|| (taken.0.clone(), now + SEAT_TIME)));
        Some(taken)
    }

    /// Its reconcile has ended.
    pub fn leave(&mut self, key: &Key) {
        self.running.remove(key);
    }

    /// When the next seat is given up, if a key waits for one.
    pub fn next_seat(&self, now: Instant) -> Option<Instant> {
        self.seats_held(now).min().filter(|_| !self.slow.is_empty())
    }

    fn seats_held(&self, now: Instant) -> impl Iterator<Item = Instant> {
        self.running.values().copied().filter(move |until| *until > now)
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
        assert_eq!(line.next_seat(now), Some(now + SEAT_TIME));
        assert_eq!(drain(&mut line, 1, now + SEAT_TIME), "c");
    }

    #[test]
    fn slow_reconciles_leave_workers_for_what_is_pressing() {
        let (mut line, now) = (Line::default(), Instant::now());
        join_all(&mut line);
        let later = now + SEAT_TIME * 3;
        assert_eq!([0, 1, 2, 3].map(|times| drain(&mut line, 1, now + SEAT_TIME * times)), ["a", "b", "c", ""]);
        assert_eq!(line.next_seat(later), None);
        line.press(&Key::global("Y"));
        assert_eq!(drain(&mut line, 1, later), "Y");
        line.leave(&Key::global("b"));
        assert_eq!(drain(&mut line, 1, later), "X");
    }
}
