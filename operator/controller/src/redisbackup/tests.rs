//! Tests of the pure stages. They need no Kubernetes.

use larder_api::{
    backup::{BackupStore, DeletionPolicy, FILES_FINALIZER, RedisBackupSpec},
    status::Phase,
};
use larder_protocol::backup::{BackupFile, ShardScope, StoreOperation, TaskState};
use serde_json::{Value, json};

use super::{
    execute::Results,
    plan::{Plan, PodAction, plan},
    removal_pod::{self, RemovalPod},
    snapshot::Snapshot,
    sources::BackupSources,
    status::status,
};
use crate::{
    agents::tasks::work,
    kubernetes::testing::{self, assert_children_match, now},
    rediscluster::tests::model::Model,
    runtime::Kind,
};

/// A RedisBackup and its cluster.
struct Fixture {
    backup: Snapshot,
    cluster: Option<Model>,
}

impl Fixture {
    fn new(mut spec: Value) -> Self {
        spec["backup"] = json!({"store": {"url": "s3://bucket/"}});
        let backup = Snapshot {
            is_restored: false,
            config: testing::config("larder:1", false),
            resource: testing::resource(Kind::RedisBackup),
            spec: RedisBackupSpec { cluster_name: "shop".into(), when_deleted: DeletionPolicy::Retain },
            previous: Default::default(),
            sources: None,
            secrets: Ok([].into()),
            removal_pod: None,
        };
        Self { backup, cluster: Some(Model::running(spec)) }
    }

    fn cluster(&mut self) -> &mut Model {
        self.cluster.as_mut().unwrap()
    }

    fn reconcile(&mut self) -> Plan {
        self.backup.sources = self.cluster.as_ref().map(|model| BackupSources::new(&model.snapshot));
        let plan = plan(&self.backup, now());
        if let Some(update) = status(&self.backup, &plan, &Results::default(), now()) {
            self.backup.previous = update.status;
        }
        plan
    }

    /// Reconciles, and has each agent that was given a task report this about it.
    fn reconcile_and_report(&mut self, progress: TaskState) -> Plan {
        let plan = self.reconcile();
        for (uid, task) in &plan.tasks {
            let name =
                self.cluster().snapshot.pods().find(|pod| pod.uid == *uid).unwrap().name.replace("shop-redis-", "");
            self.cluster().edit_report(&name, |report| drop(report.tasks.insert(task.id.clone(), progress.clone())));
        }
        plan
    }

    fn state(&self) -> (Phase, &str) {
        (self.backup.previous.phase.unwrap(), &self.backup.previous.conditions[0].reason)
    }
}

fn done() -> TaskState {
    TaskState::Done(Some(BackupFile {
        name: "dump.rdb".into(),
        bytes: 10,
        sha256: "00".into(),
        taken_at: None,
        shard: None,
    }))
}

type Change = fn(&mut Fixture);

#[test]
fn the_first_status_names_the_pod_or_why_there_is_none() {
    let cases: [(Change, &str, Option<&str>); _] = [
        (|_| {}, "Uploading", Some("shop-redis-2")),
        (|it| it.cluster().fall_behind("2"), "Uploading", Some("shop-redis-1")),
        (|it| ["1", "2"].into_iter().for_each(|pod| it.cluster().crash(pod)), "Uploading", Some("shop-redis-0")),
        (|it| it.cluster().disconnect("0"), "NoPod", None),
        (|it| it.cluster().edit(json!({})), "NoStore", None),
        (
            |it| it.cluster().edit(json!({"backup": {"store": {"url": "s3://b", "secretName": "missing"}}})),
            "StoreKeysUnavailable",
            None,
        ),
        (|it| it.cluster = None, "ClusterNotFound", None),
    ];
    for (change, reason, pod) in cases {
        let mut fixture = Fixture::new(json!({}));
        change(&mut fixture);
        assert!(fixture.reconcile().tasks.is_empty(), "status must name the folder before a pod writes to it");
        let phase = if pod.is_some() { Phase::Running } else { Phase::Pending };
        assert_eq!((fixture.state(), fixture.backup.previous.pod.as_deref()), ((phase, reason), pod));
    }
}

#[test]
fn a_backup_ends_as_its_agent_reports_and_then_stays_so() {
    for (report, expected) in
        [(done(), (Phase::Ready, "Complete")), (TaskState::Failed("no".into()), (Phase::Failed, "BackupFailed"))]
    {
        let mut fixture = Fixture::new(json!({}));
        fixture.reconcile();
        assert_eq!(fixture.reconcile_and_report(report).tasks.len(), 1);
        fixture.reconcile();
        fixture.cluster = None;
        let plan = fixture.reconcile();
        assert!(plan.progress.is_none() && plan.requeue_after.is_none());
        assert_eq!(fixture.state(), expected);
    }
}

#[test]
fn a_backup_with_shards_is_complete_only_with_its_manifest_and_unmoved_slots() {
    let move_slots: Change = |it| it.backup.previous.shards[0].slots = "0".into();
    for (change, expected) in
        [(|_| {}, (Phase::Ready, "Complete")), (move_slots, (Phase::Failed, "BackupFailed"))] as [(Change, _); 2]
    {
        let mut fixture = Fixture::new(json!({"shards": 3, "replicas": 2}));
        fixture.reconcile();
        assert_eq!(fixture.reconcile_and_report(done()).tasks.len(), 3);
        change(&mut fixture);
        let manifests = fixture.reconcile_and_report(TaskState::Done(None)).tasks;
        assert_ne!(fixture.state().0, Phase::Ready);
        assert!(
            manifests
                .iter()
                .all(|(_, task)| matches!(&task.request.scope, Some(ShardScope::Manifest(files)) if files.len() == 3))
        );
        fixture.reconcile();
        assert_eq!(fixture.state(), expected);
    }
}

#[test]
fn whichever_pods_disappear_a_task_goes_only_to_a_pod_that_status_names() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut fixture = Fixture::new(if random.bool() { json!({}) } else { json!({"shards": 3, "replicas": 2}) });
        for round in 0..10 {
            if round < 5 && random.bool() {
                let pods =
                    Vec::from_iter(fixture.cluster().snapshot.pods().map(|pod| pod.name.replace("shop-redis-", "")));
                fixture.cluster().remove(&random.choice(pods).unwrap());
                fixture.cluster().recover();
            }
            let stored = fixture.backup.previous.clone();
            for (uid, task) in fixture.reconcile_and_report(done()).tasks {
                assert!(
                    stored.pod_uid.as_ref() == Some(&uid) || stored.shards.iter().any(|it| it.pod_uid == uid),
                    "seed {seed}"
                );
                assert_eq!(task.request.url, stored.store.as_ref().unwrap().url, "seed {seed}");
            }
        }
        assert_eq!(fixture.state(), (Phase::Ready, "Complete"), "seed {seed}");
    }
}

#[test]
fn the_finalizer_goes_only_when_the_files_have_gone_or_are_to_stay() {
    let by_pod = |pod| (false, pod, DeletionPolicy::Delete);
    let cases = [
        ((true, None, DeletionPolicy::Delete), "task", None),
        (by_pod(None), "create", None),
        (by_pod(Some(RemovalPod::Running)), "wait", None),
        (by_pod(Some(RemovalPod::Failing("no".into()))), "wait", None),
        (by_pod(Some(RemovalPod::Evicted)), "delete", None),
        (by_pod(Some(RemovalPod::Succeeded)), "wait", Some(false)),
        ((true, None, DeletionPolicy::Retain), "wait", Some(false)),
    ];
    for ((has_cluster, pod, retention), action, finalizer) in cases {
        let mut fixture = Fixture::new(json!({}));
        fixture.reconcile();
        fixture.cluster.take_if(|_| !has_cluster);
        let backup = &mut fixture.backup;
        (backup.resource.deleting, backup.resource.finalizers) = (true, vec![FILES_FINALIZER.into()]);
        (backup.spec.when_deleted, backup.removal_pod) = (retention, pod);
        assert!(fixture.reconcile().tasks.is_empty(), "status must say Terminating before a file goes");
        let plan = fixture.reconcile();
        let planned = match plan.removal_pod {
            Some(PodAction::Create(_)) => "create",
            Some(PodAction::Delete(_)) => "delete",
            None if plan.tasks.is_empty() => "wait",
            None => "task",
        };
        assert_eq!((planned, plan.finalizer), (action, finalizer));
    }
}

#[test]
fn a_secret_that_cannot_be_read_holds_up_only_a_task() {
    let mut fixture = Fixture::new(json!({}));
    fixture.reconcile();
    let unreadable = Snapshot { secrets: Err(testing::api_error(500)), ..fixture.backup.clone() };
    assert!(plan(&unreadable, now()).failed_read.is_some());

    fixture.reconcile_and_report(done());
    fixture.backup.secrets = unreadable.secrets;
    assert!(fixture.reconcile().failed_read.is_none());
    assert_eq!(fixture.state(), (Phase::Ready, "Complete"));
}

#[test]
fn the_removal_pod_is_as_recorded() {
    let store = BackupStore {
        url: "s3://bucket/$(HOME)".into(),
        endpoint: None,
        region: Some("north".into()),
        secret_name: Some("keys".into()),
    };
    let (owner, config) = (testing::resource(Kind::RedisBackup).owner, testing::config("larder:1", false));
    assert_children_match(
        "backup-removal",
        vec![removal_pod::build(&owner, &store, &work(StoreOperation::Remove, &store, None), &config)],
    );
}

#[test]
fn a_resource_that_was_restored_without_its_status_takes_no_new_backup() {
    let mut fixture = Fixture::new(json!({}));
    fixture.backup.is_restored = true;
    assert!((0..2).all(|_| fixture.reconcile().tasks.is_empty()));
    assert_eq!(fixture.state(), (Phase::Failed, "StatusLost"));
}
