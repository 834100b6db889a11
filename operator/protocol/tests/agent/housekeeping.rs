//! Engine restarts, the choice of settings, peer discovery, and disconnecting clients.

use larder_protocol::{
    demotion::{Disconnect, DisconnectSchedule},
    discovery::PeerDirectory,
    restart::RestartPolicy,
    settings::SettingsState,
    wire::{PodRef, Settings},
};
use serde_json::json;

use crate::fixtures::secs;

fn settings(revision: &str) -> Settings {
    Settings {
        pods: vec!["p0".into(), "p1".into()],
        password_hashes: vec!["ab".into()],
        fence_ms: 2000,
        hang_ms: 60_000,
        revision: revision.into(),
        ..Settings::default()
    }
}

#[test]
fn an_engine_is_restarted_until_it_fails_five_times_in_quick_succession() {
    // How many seconds each process runs, whether it answers, and whether it runs from a download; then the restarts.
    for (lifetimes, answers, from_download, restarts) in [
        (&[1, 1, 1, 1, 29, 1][..], true, false, 4),
        (&[1, 1, 1, 1, 30, 1], true, false, 6),
        (&[99], false, false, 0),
        (&[99], true, true, 0),
    ] {
        let (mut policy, mut now) = (RestartPolicy::default(), 0);
        let restarted = lifetimes.iter().take_while(|lifetime| {
            policy.engine_started(secs(now));
            answers.then(|| policy.engine_answered());
            now += **lifetime;
            policy.engine_exited(secs(now), from_download)
        });
        assert_eq!(restarted.count(), restarts, "{lifetimes:?}");
    }
}

#[test]
fn a_new_engine_gets_the_hang_timeout_but_at_least_a_minute_for_its_first_answer() {
    let mut policy = RestartPolicy::default();
    policy.engine_started(secs(100));
    for (at, hang_timeout, stuck) in [(160, 5, false), (161, 5, true), (161, 90, false), (191, 90, true)] {
        assert_eq!(policy.is_stuck_starting(secs(at), secs(hang_timeout)), stuck, "{at} {hang_timeout}");
    }
    policy.engine_answered();
    assert!(!policy.is_stuck_starting(secs(999), secs(5)));
}

#[test]
fn the_mounted_settings_win_only_if_they_are_new_and_no_operator_is_connected() {
    for (mounted, operator_connected, expected) in
        [("new", false, "new"), ("new", true, "sent"), ("old", false, "sent")]
    {
        let mut state = SettingsState::at_start(settings("old"), None);
        assert!(state.receive_from_operator(settings("sent")));
        assert!(!state.receive_from_operator(Settings { hang_ms: 0, ..settings("invalid") }));
        state.receive_from_secret(settings(mounted), operator_connected);
        assert_eq!(state.active().revision, expected);
        assert_eq!(json!(state), json!([settings(mounted), settings(expected)]), "the saved form");
    }
}

#[test]
fn a_silent_peer_is_looked_up_and_is_forgotten_only_if_it_was_replaced_or_removed() {
    let pod =
        |name: &str, host: u8| PodRef { name: name.into(), uid: host.to_string(), address: [10, 0, 0, host].into() };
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
        assert_eq!(directory.refresh(secs(at), &settings("")), needs_dns, "at {at} s");
        assert_eq!(directory.addresses(), hosts.into_iter().map(|host| pod("", host).address).collect(), "at {at} s");
    }
}

#[test]
fn a_demoted_primary_disconnects_all_clients_for_ten_seconds_and_then_only_writers() {
    let (all, writers) = (Some(Disconnect::AllClients), Some(Disconnect::Writers));
    let mut schedule = DisconnectSchedule::new(secs(0));
    assert_eq!([2, 3, 4].map(|at| schedule.step(secs(at), 0)), [None, all, None]);
    schedule.demoted(secs(100));
    assert_eq!([101, 102].map(|at| schedule.polls_fast(secs(at))), [true, false]);
    for (at, refused_writes, expected) in
        [(101, 0, None), (102, 0, all), (103, 1, all), (104, 1, None), (110, 1, all), (111, 2, writers), (112, 2, None)]
    {
        assert_eq!(schedule.step(secs(at), refused_writes), expected, "at {at} s");
    }
}
