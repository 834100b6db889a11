use larder_api::{requests::FORCE_PROMOTION, standby::CurrentRole, status::Condition};
use larder_protocol::standby::{
    CopyState, CopyStatus, Lag, LinkFailure, PeerReport, StandbyRecord, StandbyReport, StandbyRole, StandbySettings,
};
use serde_json::{Value, json};

use super::model::Model;
use crate::kubernetes::SecretData;

fn spec(role: &str) -> Value {
    json!({"standby": {"role": role, "secretName": "link", "peer": {"host": "far"}}})
}

fn with_link_secret(mut model: Model) -> Model {
    let pair = rcgen::generate_simple_self_signed(["link".into()]).unwrap();
    let (certificate, key) = (pair.cert.pem(), pair.signing_key.serialize_pem());
    let entries =
        [("tls.crt", certificate.as_bytes()), ("ca.crt", certificate.as_bytes()), ("tls.key", key.as_bytes())];
    model.inputs().secrets.insert("link".into(), SecretData::from_iter(entries));
    model.converge();
    model
}

fn settings(model: &Model) -> &StandbySettings {
    model.snapshot.standby_settings().unwrap()
}

/// Two reconciles, since the second goes by the status of the first.
fn show(model: &mut Model, record: StandbyRecord, report: StandbyReport) {
    model.snapshot.record.standby = Some(record);
    model.edit_report("0", |it| it.standby = Some(report.into()));
    model.reconcile();
    model.reconcile();
}

fn record(role: StandbyRole, term: u64, data_id: &str) -> StandbyRecord {
    StandbyRecord { role, term, data_id: Some(data_id.into()), forced: false }
}

fn unreachable(lag: Option<Lag>) -> StandbyReport {
    let copy = CopyStatus { state: CopyState::NoSource, lag, synced_at: lag.map(|_| 86400), refuses_replicas: false };
    StandbyReport {
        failure: Some(LinkFailure::Unreachable("timeout".into())),
        copy: Some(copy),
        ..StandbyReport::default()
    }
}

fn reason(model: &Model, condition: &str) -> String {
    model.snapshot.previous.common.condition(condition).unwrap().reason.clone()
}

#[test]
fn only_a_new_cache_begins_as_a_standby_since_any_other_has_data_of_its_own() {
    assert_eq!(settings(&with_link_secret(Model::new(spec("Standby")))).initial, (StandbyRole::Standby, 0));
    let mut model = Model::running(json!({}));
    model.edit(spec("Standby"));
    let model = with_link_secret(model);
    assert_eq!(
        (settings(&model).initial, &*reason(&model, Condition::READY)),
        ((StandbyRole::Diverged, 0), "Diverged")
    );
}

#[test]
fn a_source_stays_ready_whatever_becomes_of_its_standby() {
    let mut model = Model::running(spec("Source"));
    assert_eq!(
        [Condition::READY, Condition::STANDBY_IN_SYNC].map(|it| reason(&model, it)),
        ["Ready", "CertificateUnavailable"]
    );
    model = with_link_secret(model);
    let peer = PeerReport { role: StandbyRole::Source, ..PeerReport::default() };
    show(
        &mut model,
        record(StandbyRole::Source, 1, "a"),
        StandbyReport { peer: Some(peer), ..StandbyReport::default() },
    );
    assert_eq!([Condition::READY, Condition::STANDBY_IN_SYNC].map(|it| reason(&model, it)), ["Ready", "TwoSources"]);
}

#[test]
fn a_forced_promotion_needs_a_complete_copy_the_role_and_the_token_and_works_once() {
    let mut model = with_link_secret(Model::new(spec("Standby")));
    let copy = record(StandbyRole::Standby, 1, "a");
    show(&mut model, copy.clone(), unreachable(None));
    assert_eq!(model.snapshot.previous.standby.as_ref().unwrap().promotion_token, None);

    show(&mut model, copy.clone(), unreachable(Some(Lag { seconds: 30, bytes: 512 })));
    assert_eq!(reason(&model, Condition::READY), "Ready");
    model.annotate(FORCE_PROMOTION, "3-a");
    // The holder has restarted, and no longer knows its lag.
    show(&mut model, copy.clone(), unreachable(None));
    assert_eq!(settings(&model).forced_term, None);
    model.edit(spec("Source"));
    show(&mut model, copy, unreachable(None));
    assert_eq!((settings(&model).forced_term, &*reason(&model, Condition::READY)), (Some(3), "PromotionBlocked"));

    show(&mut model, StandbyRecord { forced: true, ..record(StandbyRole::Source, 3, "b") }, StandbyReport::default());
    let status = &model.snapshot.previous;
    let lacks = "lacks any write that the source took after 1970-01-02T00:00:00Z, which is at least 512 bytes";
    assert!(status.data_loss.as_ref().unwrap().message.ends_with(lacks), "{status:?}");
    assert_eq!(status.standby.as_ref().unwrap().role, CurrentRole::Source);

    // The annotation has stayed, and the cache has become the standby of a new source.
    show(&mut model, record(StandbyRole::Standby, 1, "c"), unreachable(Some(Lag::default())));
    assert_eq!(settings(&model).forced_term, None);
}
