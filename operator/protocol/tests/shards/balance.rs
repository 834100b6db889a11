use std::collections::BTreeMap;

use larder_protocol::shards::{SLOTS, SlotMove, Slots, assign, moves};
use proptest::{collection::vec, prelude::*};

type Layout = BTreeMap<u32, Slots>;

/// Random ranges of slots, each assigned to a random shard.
fn layouts() -> impl Strategy<Value = Layout> {
    (1..12u32).prop_flat_map(|shards| (Just(shards), vec((0..SLOTS as u16, 0..shards), 0..20))).prop_map(
        |(shards, mut runs)| {
            runs.sort();
            let owner = |slot: u16| runs.iter().rfind(|(first, _)| *first <= slot).map_or(0, |(_, shard)| *shard);
            let of = |shard| Slots::all().iter().filter(|slot| owner(*slot) == shard).collect();
            (0..shards).map(|shard| (shard, of(shard))).collect()
        },
    )
}

fn carry_out(layout: &mut Layout, SlotMove { from, to, slots }: &SlotMove) {
    assert!(slots.without(&layout[from]).is_empty(), "shard {from} does not have {slots}");
    layout.insert(*from, layout[from].without(slots));
    layout.insert(*to, Slots::union(layout.get(to).into_iter().chain([slots])));
}

fn assert_even(layout: &Layout, wanted: u32) {
    let even = SLOTS / wanted as usize;
    for (shard, slots) in layout {
        let allowed = if *shard < wanted { even..=even + 1 } else { 0..=0 };
        assert!(allowed.contains(&slots.len()), "shard {shard} of {wanted} has {} slots", slots.len());
    }
    assert_eq!((Slots::union(layout.values()), layout.values().map(Slots::len).sum()), (Slots::all(), SLOTS));
}

/// The fewest slots that must move. At best each shard keeps its even share, and the remainder stays where it is.
fn fewest(layout: &Layout, wanted: u32) -> usize {
    let (even, odd) = (SLOTS / wanted as usize, SLOTS % wanted as usize);
    let staying = || layout.range(..wanted).map(|(_, slots)| slots.len());
    SLOTS
        - staying().map(|count| count.min(even)).sum::<usize>()
        - staying().filter(|count| *count > even).count().min(odd)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_plan_makes_even_shards_with_the_fewest_moves(mut layout in layouts(), wanted in 1..=100u32) {
        let plan = moves(&layout, wanted);
        prop_assert_eq!(plan.iter().map(|step| step.slots.len()).sum::<usize>(), fewest(&layout, wanted));
        plan.iter().for_each(|step| carry_out(&mut layout, step));
        assert_even(&layout, wanted);
        prop_assert_eq!(moves(&layout, wanted), []);
    }

    #[test]
    fn a_plan_that_is_cut_short_anywhere_resumes_with_no_detour(
        mut layout in layouts(),
        legs in vec((1..16u32, vec((any::<prop::sample::Index>(), 1..3000usize), 0..5)), 1..4),
    ) {
        for (wanted, cuts) in &legs {
            for (which, count) in cuts {
                let (plan, before) = (moves(&layout, *wanted), fewest(&layout, *wanted));
                if plan.is_empty() {
                    break;
                }
                let step = which.get(&plan);
                let part = SlotMove { slots: step.slots.iter().take(*count).collect(), ..step.clone() };
                carry_out(&mut layout, &part);
                prop_assert_eq!(fewest(&layout, *wanted), before - part.slots.len());
            }
        }
        let wanted = legs[legs.len() - 1].0;
        moves(&layout, wanted).iter().for_each(|step| carry_out(&mut layout, step));
        assert_even(&layout, wanted);
    }

    #[test]
    fn forming_one_shard_after_the_other_leaves_nothing_to_move(wanted in 1..=24u32) {
        let mut layout = Layout::new();
        while let Some((shard, slots)) = assign(&layout, &Slots::all().without(&Slots::union(layout.values())), wanted).pop_first() {
            prop_assert_eq!(slots.ranges().len(), 1);
            prop_assert!(layout.insert(shard, slots).is_none());
        }
        assert_even(&layout, wanted);
    }

    #[test]
    fn a_difference_of_ranges_is_that_of_their_slots(one in layouts(), other in layouts()) {
        let (one, other) = (&one[&0], &other[&0]);
        prop_assert_eq!(one.without(other), one.iter().filter(|slot| !other.contains(*slot)).collect());
    }

    #[test]
    fn every_lost_slot_finds_a_shard(mut layout in layouts(), wanted in 1..16u32) {
        let lost = layout.remove(&0).unwrap();
        let shares = assign(&layout, &lost, wanted);
        prop_assert_eq!(shares.values().map(Slots::len).sum::<usize>(), lost.len());
        prop_assert_eq!(Slots::union(shares.values()), lost);
    }
}
