//! When a former primary disconnects its clients.

use larder_protocol::disconnect::{Disconnect, DisconnectSchedule};

use crate::fixtures::secs;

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
