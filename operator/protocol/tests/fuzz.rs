//! Fuzzes the parsers for what engines and other agents send.

use larder_campaign::fuzz;
use larder_protocol::{
    record::LeaseRecord,
    shards::{ClusterView, SLOTS, Slots},
    wire::{Frame, SettingsUpdate},
};
use serde_json::json;

#[test]
fn fuzz_slots() {
    fuzz::text(&["0-5460", "7,0-3,2-4,5,16383"], |text| {
        let Ok(slots) = text.parse::<Slots>() else { return false };
        assert_eq!(slots.to_string().parse().as_ref(), Ok(&slots));
        assert_eq!(slots.len() + Slots::all().without(&slots).len(), SLOTS);
        true
    });
}

#[test]
fn fuzz_cluster_nodes() {
    let nodes = "b fd00::2:6379@16379,name,tls-port=0 slave a 0 1 7 connected\n\
        a 10.0.0.1:6379@16379 myself,master - 0 0 7 connected 0-5 8 [8->-c] [9-<-c]\n\
        c :0@0 master,noaddr - 1 0 4 disconnected 9-16383\n";
    fuzz::text(&[nodes], |text| {
        let Some(mut view) = ClusterView::parse(text) else { return false };
        assert!(view.all_nodes().all(|peer| view.find(&peer.id).is_some()));
        assert!(view.open_slots.iter().all(|mark| usize::from(mark.slot) < SLOTS));
        // Only the agent needs these, so a report leaves them out.
        view.peers.iter_mut().chain([&mut view.me]).for_each(|node| node.host_name.clear());
        assert_eq!(serde_json::from_value(json!(view)).ok(), Some(view));
        true
    });
}

#[test]
fn fuzz_lease_records() {
    let member = json!({"pod": "a", "uid": "u", "run": "r"});
    let record = json!({"counter": 7, "epoch": 2, "holder": member, "eligible": [member], "takeover": {"waitMs": 5}});
    fuzz::text(&[record.to_string()], |text| {
        let record = LeaseRecord::parse(Some(text));
        assert!(!record.fresh, "damage never makes a cluster new");
        assert_eq!(LeaseRecord::parse(Some(&record.to_annotation())), record);
        record.holder.is_some()
    });
}

#[test]
fn fuzz_frames() {
    let mut update = SettingsUpdate::default();
    (update.settings.fence_ms, update.settings.hang_ms) = (2000, 30_000);
    (update.settings.pods, update.settings.password_hashes) = (vec!["a".into()], vec!["0".repeat(64)]);
    let frames = [
        json!({"hello": {"version": 1, "pod": {"name": "a", "uid": "u", "address": "10.0.0.1"}}}),
        json!({"command": {"handover": {"epoch": 1, "to": "a"}}}),
        json!(Frame::Report(Box::default())),
        json!(Frame::Settings(update.into())),
    ];
    fuzz::json(&frames, |value| {
        let Ok(frame) = serde_json::from_str::<Frame>(&value.to_string()) else { return false };
        if let Frame::Settings(update) = &frame
            && update.settings.is_valid()
        {
            assert!(update.settings.node_timeout_ms() > update.settings.fence_ms);
        }
        assert_eq!(serde_json::from_value(json!(frame)).ok(), Some(frame));
        true
    });
}
