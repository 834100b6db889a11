//! Which peers an agent sends heartbeats to.

use larder_protocol::{
    peer_discovery::PeerDirectory,
    wire::{PodRef, Settings},
};

use crate::fixtures::secs;

#[test]
fn a_silent_peer_is_looked_up_and_is_forgotten_only_if_it_was_replaced_or_removed() {
    let pod =
        |name: &str, host: u8| PodRef { name: name.into(), uid: host.to_string(), address: [10, 0, 0, host].into() };
    let settings = Settings { pods: vec!["p0".into(), "p1".into()], fence_ms: 2000, ..Settings::default() };
    let mut directory = PeerDirectory::new(pod("p0", 0));
    directory.set_dns_addresses([[10, 0, 0, 0].into(), [10, 0, 0, 9].into()].into());
    // The time and who is heard; then whether DNS is needed, and the last byte of each address.
    for (at, heard, needs_dns, hosts) in [
        (0, vec![], true, vec![9]),
        (1, vec![pod("p1", 1), pod("removed", 2)], false, vec![1, 2]),
        (3, vec![], true, vec![1, 2]),
        (11, vec![], true, vec![1]),
        (12, vec![pod("p1", 3)], false, vec![3]),
    ] {
        heard.into_iter().for_each(|pod| assert!(directory.heard_from(secs(at), pod)));
        assert_eq!(directory.refresh(secs(at), &settings), needs_dns, "at {at} s");
        assert_eq!(directory.addresses(), hosts.into_iter().map(|host| pod("", host).address).collect(), "at {at} s");
    }
}
