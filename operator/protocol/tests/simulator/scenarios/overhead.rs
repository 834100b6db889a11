//! How many messages a healthy cluster sends.

use super::{FENCE, StorageKind::Memory, play};

crate::tests![a_replica_sends_the_primary_little_but_acknowledgements];

fn a_replica_sends_the_primary_little_but_acknowledgements() {
    play(3, Memory, |world| {
        let before = world.counters.of("heartbeats to the holder");
        world.run_for(FENCE * 25);
        let (from_each, heartbeats) = ((world.counters.of("heartbeats to the holder") - before) / 2, 8 * 25);
        // The clocks' rates differ, so a replica's own heartbeat is sometimes due just before an acknowledgement.
        assert!(from_each.abs_diff(heartbeats) <= heartbeats / 4, "{from_each} for {heartbeats} heartbeats");
    });
}
