//! What shards add to a standby. The simulator covers the switch of one group.

use std::time::Duration;

use larder_protocol::{
    failover::{EngineSample, EngineVersion, LocalCopy, ModeRequest},
    shards::{Direction, Ownership, ShardCommand, Slots, Transfer},
    standby::{
        CopyState, CopyStatus, Follower, GroupStatus, Lag, PeerView, Situation, StandbyConfig, StandbyRecord,
        StandbyReport, StandbyRole, Transition, next_layout_step,
    },
};

fn slots(text: &str) -> Slots {
    text.parse().unwrap()
}

fn record(role: StandbyRole, term: u64) -> StandbyRecord {
    StandbyRecord { role, term, data_id: Some("data".into()), forced: false }
}

/// Shard 1 of two, at offset 100, whose peer has got just as far.
struct Shard {
    record: StandbyRecord,
    config: StandbyConfig,
    peer: PeerView,
    engine: EngineSample,
    ownership: Ownership,
}

impl Shard {
    /// Both specs ask for the switch.
    fn new(role: StandbyRole, of_peer: [StandbyRole; 2]) -> Self {
        let wants_source = role == StandbyRole::Standby;
        let copy = CopyStatus { state: CopyState::Streaming, lag: Some(Lag::default()), ..CopyStatus::default() };
        let status = |role, own| GroupStatus {
            record: record(role, 1),
            wants_source: !wants_source,
            shards: vec![0, 1],
            replication_id: "stream".into(),
            offset: 100,
            ownership: Some(Ownership::new(slots(own))),
            feeder: Some("pod".into()),
            copy: Some(copy.clone()),
            ..GroupStatus::default()
        };
        Self {
            record: record(role, 1),
            config: StandbyConfig { wants_source, shards: vec![0, 1], shard: 1, ..StandbyConfig::default() },
            peer: [(0, status(of_peer[0], "0-9")), (1, status(of_peer[1], "10-19"))].into(),
            ownership: Ownership::new(slots("10-19")),
            engine: EngineSample {
                run_id: "run".into(),
                version: EngineVersion::default(),
                request: ModeRequest::default(),
                loading: false,
                is_primary: role == StandbyRole::Source,
                link_up: true,
                replication_id: "stream".into(),
                offset: 100,
                has_keys: true,
                loaded_position: None,
                local_copy: LocalCopy::Off,
                has_backlog: true,
                disk_full: false,
                demoted: false,
                needs_restart: false,
            },
        }
    }

    fn situation(&self) -> Situation<'_> {
        let Self { record, config, peer, engine, ownership } = self;
        Situation { record, config, peer, engine, ownership: Some(ownership) }
    }

    fn peer(&mut self, shard: u32) -> &mut GroupStatus {
        self.peer.get_mut(&shard).unwrap()
    }
}

#[test]
fn a_shard_releases_its_role_only_when_the_whole_standby_can_take_over() {
    let next = |change: fn(&mut Shard), replicas: &[u64]| {
        let mut shard = Shard::new(StandbyRole::Source, [StandbyRole::Standby; 2]);
        change(&mut shard);
        shard.situation().next(replicas)
    };
    assert_eq!((next(|_| {}, &[100]), next(|_| {}, &[])), (Some(Transition::Release), None));
    let obstacles: [fn(&mut Shard); 6] = [
        |it| it.peer(0).copy = None,
        |it| it.peer(0).wants_source = false,
        |it| it.peer(0).version.minor = 1,
        |it| drop(it.peer.remove(&0)),
        |it| it.peer(1).ownership = Some(Ownership::new(slots("10-18"))),
        |it| it.ownership.transfer = Some(Transfer { slots: slots("19"), direction: Direction::To(0) }),
    ];
    assert_eq!(obstacles.map(|obstacle| next(obstacle, &[100])), [const { None }; 6]);
}

#[test]
fn a_shard_takes_over_only_when_no_shard_of_the_source_takes_writes_and_its_replicas_have_everything() {
    let next =
        |first, replica| Shard::new(StandbyRole::Standby, [first, StandbyRole::Released]).situation().next(&[replica]);
    assert_eq!(next(StandbyRole::Released, 100), Some(Transition::Take(2)));
    assert_eq!((next(StandbyRole::Source, 100), next(StandbyRole::Released, 99)), (None, None));
}

#[test]
fn a_shard_that_the_promoted_side_lacks_stops_too() {
    let mut shard = Shard::new(StandbyRole::Source, [StandbyRole::Source; 2]);
    assert_eq!(shard.situation().replaced_in(), None);
    shard.peer.remove(&1);
    (shard.peer(0).record.term, shard.peer(0).shards) = (3, vec![0]);
    assert_eq!(shard.situation().next(&[]), Some(Transition::Yield(3)));
}

#[test]
fn a_shard_counts_slots_as_copied_once_their_keys_have_arrived_and_holds_its_stream_while_it_has_too_many() {
    let (mut shard, mut follower) = (Shard::new(StandbyRole::Standby, [StandbyRole::Source; 2]), Follower::default());
    let mut poll = |shard: &Shard, seconds| {
        let now = Duration::from_secs(seconds);
        follower.observe_source(now, &shard.situation());
        follower.update(now, Duration::ZERO, &shard.situation());
        assert!(follower.copied_slots(&[0]).is_empty(), "a replica lacks them");
        (
            follower.copied_slots(&[shard.engine.offset]).to_string(),
            follower.guard().safe_through,
            follower.copy().lag.unwrap(),
        )
    };
    assert_eq!(poll(&shard, 1), ("10-19".into(), Some(1), Lag::default()));
    (shard.peer(1).ownership, shard.peer(1).offset) =
        (Some(Ownership { version: 5, ..Ownership::new(slots("5-15")) }), 700);
    poll(&shard, 2);
    assert_eq!(poll(&shard, 9), ("10-15".into(), None, Lag { seconds: 7, bytes: 600 }));
    (shard.engine.offset, shard.ownership.slots) = (700, slots("10-15"));
    assert_eq!(poll(&shard, 10), ("5-15".into(), Some(5), Lag::default()));
}

#[test]
fn only_a_shard_that_also_lacks_slots_ever_stops_waiting_to_delete_keys() {
    let is_safe_after_an_hour = |of_source| {
        let mut shard = Shard::new(StandbyRole::Standby, [StandbyRole::Source; 2]);
        shard.peer(1).ownership = Some(Ownership::new(slots(of_source)));
        let mut follower = Follower::default();
        for seconds in [1, 3600] {
            follower.update(Duration::from_secs(seconds), Duration::ZERO, &shard.situation());
        }
        follower.guard().safe_through.is_some()
    };
    assert_eq!(["10-15", "5-15"].map(is_safe_after_an_hour), [false, true]);
}

#[test]
fn slots_pass_between_a_standbys_leases_in_two_steps_of_which_the_second_needs_no_source() {
    let report = |source, copied| StandbyReport {
        source_slots: Some(slots(source)),
        copied_slots: slots(copied),
        ..StandbyReport::default()
    };
    let (giver, taker) = (Ownership::new(slots("0-9")), Ownership::new(slots("10-19")));
    let step = |of_giver, of_taker| {
        next_layout_step(&[(0, giver.clone(), Some(&of_giver)), (1, taker.clone(), Some(&of_taker))])
    };
    assert_eq!(step(report("0-4", "0-4"), report("5-19", "10-19")), None);
    assert_eq!(step(report("0-9", "0-9"), report("5-19", "5-19")), None);
    assert_eq!(
        step(report("0-4", "0-4"), report("5-19", "5-19")),
        Some((0, ShardCommand::GiveSlots { slots: slots("5-9"), to: 1 }))
    );
    let giving = giver.with_transfer(Transfer { slots: slots("5-9"), direction: Direction::To(1) });
    assert_eq!(
        next_layout_step(&[(0, giving, None), (1, taker, None)]),
        Some((1, ShardCommand::AddSlots(slots("5-9"))))
    );
}
