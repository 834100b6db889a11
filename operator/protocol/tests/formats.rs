//! The JSON that released programs send and store. Pods keep their agent through an upgrade, and Leases, volumes and
//! backups outlive both, so every name here is permanent. A renamed Rust field or variant needs `#[serde(rename)]`.

use larder_protocol::{
    backup::{BackupManifest, StoreRequest},
    failover::Position,
    record::LeaseRecord,
    standby::{CopyState, LinkRequest, LinkResponse, StandbyReport, StandbyRole, StandbySettings},
    wire::Frame,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

/// A field that is no longer read comes back under another name or with its default, so the two values then differ.
#[track_caller]
fn assert_round_trip<T: Serialize + DeserializeOwned>(released: Value) {
    let parsed: T = serde_json::from_value(released.clone()).unwrap_or_else(|error| panic!("{error} in {released}"));
    assert_eq!(json!(parsed), released);
}

/// Checks `frame` once for each of `variants`, with that variant at the JSON pointer `at`.
#[track_caller]
fn assert_variants(frame: &Value, at: &str, variants: Value) {
    for variant in variants.as_array().unwrap() {
        let mut frame = frame.clone();
        *frame.pointer_mut(at).unwrap() = variant.clone();
        assert_round_trip::<Frame>(frame);
    }
}

fn member(pod: &str) -> Value {
    json!({"pod": pod, "uid": "uid", "run": "run-id"})
}

fn record() -> Value {
    json!({
        "counter": 7, "epoch": 2, "fresh": true, "holder": member("a"), "eligible": [member("b")],
        "takeover": {"waitMs": 2500, "heirs": [member("c")]}, "solo": true, "fenceMs": 2000, "reason": "Start",
        "claimedAt": 9, "previousHolder": "c", "lastLoss": {"epoch": 1, "at": 8, "pod": "c", "reason": "Forced"},
        "savedOffset": 99, "leaseUid": "u",
    })
}

fn file() -> Value {
    json!({"name": "shard-0.rdb", "bytes": 9, "sha256": "ab", "shard": {"index": 0, "of": 3, "slots": "0-99,200"}})
}

#[test]
fn the_record_in_a_lease() {
    for reason in ["Start", "Handover", "Stopped", "Silence", "Recovery", "Forced"] {
        let mut record = record();
        record["reason"] = reason.into();
        assert_round_trip::<LeaseRecord>(record);
    }
    assert_eq!(json!(LeaseRecord::default()), json!({"counter": 0, "epoch": 0, "eligible": [], "fenceMs": 0}));
}

#[test]
fn the_slots_in_a_shards_lease_and_on_its_volumes() {
    for direction in [json!({"to": 2}), json!({"from": 2})] {
        let mut record = record();
        record["preferred"] = "a".into();
        record["ownership"] =
            json!({"version": 3, "slots": "0-9,20", "transfer": {"slots": "5-9", "direction": direction}});
        assert_round_trip::<LeaseRecord>(record);
    }
}

#[test]
fn the_position_on_a_volume() {
    assert_round_trip::<Position>(json!({"epoch": 4, "offset": 99}));
}

#[test]
fn the_manifest_of_a_backup() {
    let unsharded = json!({"name": "dump.rdb", "bytes": 9, "sha256": "ab"});
    assert_round_trip::<BackupManifest>(
        json!({"format": 1, "engine": "valkey", "engineVersion": "9.1.0", "files": [file(), unsharded]}),
    );
}

#[test]
fn heartbeats() {
    let position = json!({"epoch": 2, "offset": 5});
    let frame = json!({"beacon": {
        "from": member("a"), "address": "10.0.0.1", "boot": 1, "serial": 2, "version": {"major": 9, "minor": 1},
        "view": {"record": record(), "uid": "lease", "resourceVersion": "3", "lost": true},
        "stance": "idle", "data": "none", "hasKeys": true, "leaving": true, "reachesApi": true,
        "ack": {"epoch": 2, "round": 8}, "vote": 7, "ending": {"epoch": 2, "run": "run-id", "nominee": "uid"},
    }});
    let serving = json!({"serving": {"base": 4, "drain": {"to": "uid", "offset": 5}}});
    assert_variants(&frame, "/beacon/stance", json!(["idle", "electing", "preparing", serving]));
    assert_variants(&frame, "/beacon/data", json!(["none", "loading", {"stored": position}, {"live": position}]));
}

#[test]
fn reports() {
    let peer = json!({"id": "a", "address": "10.0.0.1", "follows": "b", "epoch": 3, "slots": "0-9", "answers": true});
    let health = json!({
        "memory": {"used": 1, "capacity": 2}, "volume": {"percent": 80, "size": 9}, "writeFailed": true, "loadError": "no",
    });
    let frame = json!({"report": {
        "version": 2, "health": health,
        "status": {
            "state": "primary", "epoch": 2, "ready": true, "reachesApi": true, "version": {"major": 9, "minor": 1},
            "position": {"epoch": 2, "offset": 5},
        },
        "taken": {
            "liveRevision": "r", "refusedSettings": {"hz": "no"}, "refusedUsers": {"app": "no"}, "refusedTls": "no",
            "refusedAtStart": {"databases": "no"},
        },
        "tasks": {"a": "running", "b": {"done": file()}, "c": {"done": null}, "d": {"failed": "no"}},
        "keptVolume": true,
        "following": {"revision": "r", "link": "up"},
        "node": {
            "view": {"me": peer, "peers": [peer], "marks": [{"slot": 7, "peer": "b", "importing": true}]},
            "serving": true, "up": true, "data": "fresh", "linked": true, "offset": 5, "promotedBy": "handover",
            "memory": {"used": 1, "capacity": 2}, "method": "export", "moving": true, "moveFailure": "no",
        },
        "traceparent": "00-1-2-01",
    }});
    let states = json!([
        "starting", "loading", "syncing", "replica", "awaitingUpgrade", "promoting", "primary", "fencing",
        {"electing": "election"}, {"electing": "apiServer"}, {"electing": {"pods": ["a"]}},
        {"electing": {"force": {"newest": "a"}}},
    ]);
    assert_variants(&frame, "/report/status/state", states);
    assert_variants(
        &frame,
        "/report/following/link",
        json!(["copying", "up", {"failed": "no"}, {"diverged": {"history": "ab", "isEmpty": true}}]),
    );
    assert_variants(&frame, "/report/node/data", json!(["none", "stale", "fresh"]));
    assert_variants(&frame, "/report/node/promotedBy", json!(["handover", "takeover"]));
    assert_variants(&frame, "/report/node/method", json!(["export", "import", "keyByKey"]));
}

/// The same settings are in the system Secret.
#[test]
fn settings() {
    assert_round_trip::<Frame>(json!({"briefing": {
        "settings": {
            "pods": ["a"], "fenceMs": 2000, "hangMs": 60000, "passwordHashes": ["ab"],
            "users": [{"name": "app", "passwordHashes": ["cd"], "rules": "+get"}],
            "config": {"hz": "20"},
            "tls": {
                "certificate": "c", "key": "k", "authorities": "a", "requireClientCertificate": true,
                "plaintext": true, "replication": true,
            },
            "liveRevision": "l", "revision": "r",
            "sentinel": {"masterName": "shop", "allowAnonymous": true},
            "logs": {"env": "e", "clusterId": "c", "namespace": "n", "resource": "shop", "resourceUid": "u"},
            "restoring": true, "following": true, "shards": 3,
        },
        "addresses": {"a": "10.0.0.1"},
        "traceparent": "00-1-2-01",
    }}));
}

#[test]
fn commands() {
    let commands = json!([
        {"handover": {"epoch": 2, "to": "b"}},
        {"force": {"epoch": 2, "position": {"epoch": 1, "offset": 5}}},
        {"vacant": {"counter": 7, "pods": ["a"]}},
    ]);
    assert_variants(&json!({"command": null}), "/command", commands);
    let shard_commands = json!([
        {"meet": ["10.0.0.1"]}, {"forget": ["a"]}, {"claim": "0-9"}, {"serve": "a"}, {"follow": "a"}, {"abandon": "a"},
        {"succeed": {"of": "a", "how": "takeover"}},
        {"move": {"slots": "0-9", "from": "a", "to": "b", "method": "import", "shards": 3}},
        {"unmark": "7"}, {"giveSlots": {"slots": "0-9", "to": 1}},
    ]);
    assert_variants(&json!({"command": {"shard": null}}), "/command/shard", shard_commands);
}

#[test]
fn backup_and_restore_tasks() {
    let work = json!({"verb": "backUp", "url": "s3://a/b", "endpoint": "https://s3.test", "region": "r"});
    assert_round_trip::<StoreRequest>(work.clone());
    let mut frame = json!({"task": {"id": "t", "work": work, "variables": {"AWS_A": "a"}, "traceparent": "00-1-2-01"}});
    assert_variants(&frame, "/task/work/verb", json!(["backUp", "restore", "remove"]));
    frame["task"]["work"]["part"] = Value::Null;
    let parts = json!([{"file": "shard-0.rdb"}, {"manifest": [file()]}, {"shard": 1}, "all"]);
    assert_variants(&frame, "/task/work/part", parts);
}

#[test]
fn all_other_frames() {
    let source = json!({
        "revision": "r", "host": "old", "port": 6379, "username": "u", "password": [1, 2],
        "tls": {"authorities": "a", "identity": ["certificate", "key"]},
    });
    let migration = json!({"slots": "0-9", "from": "a", "to": "b", "method": "export", "shards": 3, "between": [0, 2]});
    let frames = json!([
        {"hello": {"version": 1, "pod": {"name": "a", "uid": "u", "address": "fd00::1"}}},
        {"hello": {"version": 1, "pod": null}},
        {"change": {"traceparent": "00-1-2-01", "epoch": 2}},
        {"follow": {"epoch": 2, "source": source}},
        {"log": "{}"},
        {"ask": {"prepare": {"migration": migration, "password": "p"}}}, {"ask": "sync"}, {"ask": "commit"}, {"ask": "claim"},
        {"answer": null}, {"answer": "no"},
    ]);
    assert_variants(&Value::Null, "", frames);
}

#[test]
fn the_link_to_a_standby() {
    let (record, version) =
        (json!({"role": "Released", "term": 2, "dataId": "d", "forced": true}), json!({"major": 9, "minor": 1}));
    let copy = json!({"state": {"incompatible": "why"}, "lag": {"seconds": 3, "bytes": 4}, "syncedAt": 5});
    let status = json!({
        "record": record, "wantsSource": true, "engine": "valkey", "version": version, "shards": [0, 1], "epoch": 6,
        "replicationId": "r", "offset": 7, "ownership": {"version": 1, "slots": "0-9"}, "feeder": "a", "copy": copy,
    });
    let replicate =
        json!({"pod": "a", "data": {"id": "d", "epoch": 6}, "version": version, "replicationId": "?", "offset": -1});
    assert_round_trip::<Vec<LinkRequest>>(json!([{"status": [0, 1]}, {"replicate": replicate}]));
    assert_round_trip::<Vec<LinkResponse>>(
        json!(["welcome", {"status": {"1": status}}, "replicating", {"refused": "why"}]),
    );
    assert_round_trip::<Vec<CopyState>>(json!(["noSource", "otherData", "copying", "streaming"]));
    assert_round_trip::<Vec<StandbyRole>>(json!(["Source", "Released", "Standby", "Diverged"]));
    assert_round_trip::<StandbySettings>(json!({
        "wantsSource": true, "initial": ["Standby", 1], "peer": ["host", 6383], "forcedTerm": 3, "accepted": ["d"], "shards": [0],
        "certificate": {"certificate": "c", "key": "k", "authorities": "a", "name": "n"},
    }));
    assert_round_trip::<StandbyReport>(json!({
        "failure": {"untrusted": "why"}, "copy": copy, "sourceSlots": "0-9", "copiedSlots": "0-4",
        "peer": {"role": "Source", "dataId": "d", "wantsSource": true, "version": version, "shards": [0]},
    }));
}
