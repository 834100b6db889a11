//! When an engine is restarted or killed.

use larder_protocol::engine_restart::RestartPolicy;

use crate::fixtures::secs;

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
            answers.then(|| policy.engine_answered(false));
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
    policy.engine_answered(false);
    assert!(!policy.is_stuck_starting(secs(999), secs(5)));
}
