//! Which settings an agent uses.

use larder_protocol::{settings::SettingsState, wire::Settings};
use serde_json::json;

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
