use larder_protocol::{
    failover::{LocalCopy, Time},
    local_copy::{AofSample, CopyDecision, Disk, LocalCopyTracker},
};

const NOW: Time = Time::from_secs(1000);

/// The kubelet wants 1500 of its bytes free.
fn disk(available: u64) -> Option<Disk> {
    Some(Disk { size: 10_000, available, in_memory: false })
}

fn sample(file_bytes: u64) -> AofSample {
    AofSample { enabled: file_bytes > 0, data_bytes: 100, file_bytes, rewrites: 7, ..AofSample::default() }
}

fn saving(limit: Option<u64>, gated: bool) -> LocalCopyTracker {
    let mut tracker = LocalCopyTracker::new(false, limit, gated);
    tracker.observe(NOW, sample(0));
    assert_eq!(tracker.keep(NOW, disk(9000)), Some(CopyDecision::Start));
    tracker.started(NOW, true);
    tracker
}

#[test]
fn a_copy_begins_only_with_room_for_three_times_the_data() {
    let in_memory = disk(9000).map(|disk| Disk { in_memory: true, ..disk });
    for (disk, limit, begins) in [
        (disk(1801), None, true),
        (disk(1800), None, false),
        (disk(9000), Some(301), true),
        (disk(9000), Some(300), false),
        (in_memory, None, false),
        (None, None, false),
    ] {
        let mut tracker = LocalCopyTracker::new(false, limit, true);
        tracker.observe(NOW, sample(0));
        assert_eq!(tracker.keep(NOW, disk) == Some(CopyDecision::Start), begins, "{disk:?}, {limit:?}");
    }
}

#[test]
fn a_copy_is_given_up_before_the_kubelet_would_evict_the_pod() {
    for (available, file_bytes, state) in [
        (9000, 899, LocalCopy::Saved),
        (9000, 900, LocalCopy::Failed),
        (1601, 100, LocalCopy::Saved),
        (1600, 100, LocalCopy::Failed),
    ] {
        let mut tracker = saving(Some(1000), true);
        tracker.observe(NOW, sample(file_bytes));
        tracker.keep(NOW, disk(available));
        assert_eq!(tracker.state(), state, "{available}, {file_bytes}");
    }
}

#[test]
fn a_save_ends_when_the_file_is_complete_or_the_engine_keeps_failing() {
    let rewriting = AofSample { rewriting: true, ..sample(1) };
    for (sample, state) in [
        (sample(1), LocalCopy::Saved),
        (AofSample { rewrite_scheduled: true, ..sample(1) }, LocalCopy::Saving),
        (AofSample { rewrite_scheduled: true, rewrite_failed: true, ..sample(1) }, LocalCopy::Failed),
        (AofSample { rewrites: 10, ..rewriting }, LocalCopy::Saving),
        (AofSample { rewrites: 11, ..rewriting }, LocalCopy::Failed),
    ] {
        let mut tracker = saving(None, true);
        tracker.observe(NOW, sample);
        assert_eq!(tracker.state(), state, "{sample:?}");
    }
}

#[test]
fn a_failed_copy_is_tried_again_after_five_minutes_but_only_behind_a_gate() {
    for gated in [true, false] {
        let mut tracker = saving(None, gated);
        tracker.observe(NOW, sample(1));
        assert!(tracker.observe(NOW, AofSample { append_failed: true, ..sample(1) }).is_some());
        let after = [299, 300].map(|seconds| tracker.keep(NOW + Time::from_secs(seconds), disk(9000)));
        assert_eq!(after, [None, gated.then_some(CopyDecision::Start)]);
    }
}
