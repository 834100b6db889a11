//! Which slots go where, so that the shards are even and the fewest slots move.

use std::collections::BTreeMap;

use super::{SLOTS, Slots};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlotMove {
    pub from: u32,
    pub to: u32,
    pub slots: Slots,
}

/// How many slots each of the first `wanted` shards should have. Later shards should have none.
///
/// If the slots do not divide evenly, the remainder stays with shards that already have more than their share. So the
/// result does not change while slots are being moved.
fn quotas(owned: &BTreeMap<u32, Slots>, wanted: u32) -> BTreeMap<u32, usize> {
    let (even, odd) = (SLOTS / wanted.max(1) as usize, SLOTS % wanted.max(1) as usize);
    let mut shards = Vec::from_iter(0..wanted);
    shards.sort_by_key(|shard| owned.get(shard).map_or(0, Slots::len) <= even);
    shards.into_iter().enumerate().map(|(rank, shard)| (shard, even + usize::from(rank < odd))).collect()
}

fn deficits(owned: &BTreeMap<u32, Slots>, quotas: &BTreeMap<u32, usize>) -> Vec<(u32, usize)> {
    let deficit =
        |(shard, quota): (&u32, &usize)| (*shard, quota.saturating_sub(owned.get(shard).map_or(0, Slots::len)));
    quotas.iter().map(deficit).collect()
}

/// The moves that turn this layout into `wanted` even shards.
pub fn moves(owned: &BTreeMap<u32, Slots>, wanted: u32) -> Vec<SlotMove> {
    let quotas = quotas(owned, wanted);
    let (mut deficits, mut moves) = (deficits(owned, &quotas), Vec::new());
    for (from, slots) in owned {
        let mut surplus = slots.iter().skip(quotas.get(from).copied().unwrap_or(0));
        for (to, deficit) in &mut deficits {
            let slots: Slots = surplus.by_ref().take(*deficit).collect();
            *deficit -= slots.len();
            moves.extend((!slots.is_empty()).then_some(SlotMove { from: *from, to: *to, slots }));
        }
    }
    moves
}

/// Distributes unowned slots, first to the shards that have none.
pub fn assign(owned: &BTreeMap<u32, Slots>, unowned: &Slots, wanted: u32) -> BTreeMap<u32, Slots> {
    let (mut deficits, mut left) = (deficits(owned, &quotas(owned, wanted)), unowned.iter());
    deficits.sort_by_key(|(shard, _)| owned.get(shard).is_some_and(|slots| !slots.is_empty()));
    let shares = deficits.into_iter().map(|(shard, deficit)| (shard, left.by_ref().take(deficit).collect::<Slots>()));
    shares.filter(|(_, slots)| !slots.is_empty()).collect()
}
