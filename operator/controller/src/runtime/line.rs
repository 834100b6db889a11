//! The keys that wait for a worker. A failover or a changed spec does not wait behind a thousand new resources.

use std::collections::{HashSet, VecDeque};

use tokio::time::Instant;

use super::Key;

#[derive(Default)]
pub(super) struct Line {
    /// Each with the time at which it joined.
    fast: VecDeque<(Key, Instant)>,
    slow: VecDeque<(Key, Instant)>,
    pressing: HashSet<Key>,
    slow_is_next: bool,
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

    /// The lanes take turns, so that neither starves.
    pub fn take(&mut self) -> Option<(Key, Instant)> {
        let from_slow = self.fast.is_empty() || (self.slow_is_next && !self.slow.is_empty());
        self.slow_is_next = !from_slow;
        if from_slow { self.slow.pop_front() } else { self.fast.pop_front() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drain(line: &mut Line) -> String {
        std::iter::from_fn(|| line.take()).map(|(key, _)| key.name).collect()
    }

    #[test]
    fn a_pressing_key_overtakes_until_it_is_at_rest_and_starves_nobody() {
        let mut line = Line::default();
        let join_all = |line: &mut Line| ["a", "b", "c", "X", "Y"].map(Key::global).map(|key| line.join(key));
        join_all(&mut line);
        ["X", "Y", "X"].iter().for_each(|name| line.press(&Key::global(name)));
        assert_eq!(drain(&mut line), "XaYbc");
        line.relax(&Key::global("X"));
        join_all(&mut line);
        assert_eq!(drain(&mut line), "YabcX");
    }
}
