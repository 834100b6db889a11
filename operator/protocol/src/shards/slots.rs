//! A set of hash slots.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

pub const SLOTS: usize = 16384;

/// The slot of a key. Only its hash tag counts, if it has one.
pub fn slot_of(key: &[u8]) -> u16 {
    let rest = key.iter().position(|byte| *byte == b'{').map_or(&[][..], |open| &key[open + 1..]);
    let tag = rest.iter().position(|byte| *byte == b'}').map(|close| &rest[..close]).filter(|tag| !tag.is_empty());
    crc16::State::<crc16::XMODEM>::calculate(tag.unwrap_or(key)) % SLOTS as u16
}

/// Written as `0-99,200`. The ranges are sorted, and no two are adjacent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Slots(Vec<(u16, u16)>);

impl Slots {
    pub fn all() -> Self {
        Self(vec![(0, SLOTS as u16 - 1)])
    }

    pub fn union<'a>(sets: impl IntoIterator<Item = &'a Self>) -> Self {
        Self::from_ranges(sets.into_iter().flat_map(|set| set.0.iter().copied()).collect())
    }

    fn from_ranges(mut ranges: Vec<(u16, u16)>) -> Self {
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let joins = next.0 <= kept.1 + 1;
            kept.1 = if joins { kept.1.max(next.1) } else { kept.1 };
            joins
        });
        Self(ranges)
    }

    /// The first and the last slot of each range.
    pub fn ranges(&self) -> &[(u16, u16)] {
        &self.0
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u16> {
        self.0.iter().flat_map(|(first, last)| *first..=*last)
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|(first, last)| usize::from(last - first) + 1).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, slot: u16) -> bool {
        self.0.get(self.0.partition_point(|(_, last)| *last < slot)).is_some_and(|(first, _)| *first <= slot)
    }

    pub fn within(&self, other: &Self) -> Self {
        self.without(&self.without(other))
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut left = Vec::new();
        for (first, last) in self.0.iter().copied() {
            let mut next = first;
            let cuts = &other.0[other.0.partition_point(|cut| cut.1 < first)..];
            for cut in cuts.iter().take_while(|cut| cut.0 <= last) {
                left.extend((cut.0 > next).then(|| (next, cut.0 - 1)));
                next = cut.1 + 1;
            }
            left.extend((next <= last).then_some((next, last)));
        }
        Self(left)
    }
}

impl FromIterator<u16> for Slots {
    fn from_iter<I: IntoIterator<Item = u16>>(slots: I) -> Self {
        let mut ranges: Vec<(u16, u16)> = Vec::new();
        slots.into_iter().filter(|slot| usize::from(*slot) < SLOTS).for_each(|slot| {
            match ranges.last_mut().filter(|(_, last)| last + 1 == slot) {
                Some((_, last)) => *last = slot,
                None => ranges.push((slot, slot)),
            }
        });
        Self::from_ranges(ranges)
    }
}

impl fmt::Display for Slots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let range =
            |(first, last): &(u16, u16)| if first == last { first.to_string() } else { format!("{first}-{last}") };
        f.write_str(&self.0.iter().map(range).collect::<Vec<_>>().join(","))
    }
}

impl FromStr for Slots {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let range = first.parse::<u16>().ok().zip(last.parse::<u16>().ok());
            let range = range.filter(|(first, last)| first <= last && usize::from(*last) < SLOTS);
            range.ok_or_else(|| format!("{part:?} is not a range of slots"))
        };
        text.split_terminator(',').map(range).collect::<Result<_, _>>().map(Self::from_ranges)
    }
}

impl From<Slots> for String {
    fn from(slots: Slots) -> Self {
        slots.to_string()
    }
}

impl TryFrom<String> for Slots {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_has_the_slot_that_the_engines_give_it() {
        assert_eq!([&b"a"[..], b"x{a}y{b}", b"{b}}"].map(slot_of), [15495, 15495, 3300]);
        assert_ne!(slot_of(b"{}{a}"), 15495);
    }

    #[test]
    fn a_set_has_one_spelling() {
        let slots: Slots = "7,0-3,2-4,5,16383".parse().unwrap();
        assert_eq!((slots.to_string(), slots.len()), ("0-5,7,16383".into(), 8));
        assert_eq!(Slots::all().without(&slots).to_string(), "6,8-16382");
        assert_eq!("".parse(), Ok(Slots::default()));
        assert!(["16384", "3-2", "a", "1,,2", "-1"].iter().all(|text| text.parse::<Slots>().is_err()));
    }
}
