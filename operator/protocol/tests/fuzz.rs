//! Fuzzes the parsers for what engines and other agents send.

use larder_campaign::fuzz;
use larder_protocol::{
    record::Record,
    shards::{SLOTS, Slots, View},
    wire::{Briefing, Frame},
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
        let Some(view) = View::parse(text) else { return false };
        assert!(view.everyone().all(|peer| view.find(&peer.id).is_some()));
        assert!(view.marks.iter().all(|mark| usize::from(mark.slot) < SLOTS));
        assert_eq!(serde_json::from_value(json!(view)).ok(), Some(view));
        true
    });
}

#[test]
fn fuzz_lease_records() {
    let member = json!({"pod": "a", "uid": "u", "run": "r"});
    let record = json!({"counter": 7, "epoch": 2, "holder": member, "eligible": [member], "takeover": {"waitMs": 5}});
    fuzz::text(&[record.to_string()], |text| {
        let record = Record::parse(Some(text));
        assert!(!record.fresh, "damage never makes a cluster new");
        assert_eq!(Record::parse(Some(&record.to_annotation())), record);
        record.holder.is_some()
    });
}

#[test]
fn fuzz_frames() {
    let mut briefing = Briefing::default();
    (briefing.settings.fence_ms, briefing.settings.hang_ms) = (2000, 30_000);
    (briefing.settings.pods, briefing.settings.password_hashes) = (vec!["a".into()], vec!["0".repeat(64)]);
    let frames = [
        json!({"hello": {"version": 1, "pod": {"name": "a", "uid": "u", "address": "10.0.0.1"}}}),
        json!({"command": {"handover": {"epoch": 1, "to": "a"}}}),
        json!(Frame::Report(Box::default())),
        json!(Frame::Briefing(briefing.into())),
    ];
    fuzz::json(&frames, |value| {
        let Ok(frame) = serde_json::from_str::<Frame>(&value.to_string()) else { return false };
        if let Frame::Briefing(briefing) = &frame
            && briefing.settings.is_sound()
        {
            assert!(briefing.settings.node_timeout_ms() > briefing.settings.fence_ms);
        }
        assert_eq!(serde_json::from_value(json!(frame)).ok(), Some(frame));
        true
    });
}
