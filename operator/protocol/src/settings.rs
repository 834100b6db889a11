//! Which settings an agent uses. They reach it in two ways: from the operator at once, and through the mounted
//! Secret, which the kubelet updates up to a minute later.

use serde::{Deserialize, Serialize};

use crate::wire::Settings;

/// Stored as a JSON array of the two, so that a restarted container does not let a removed user back in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(Settings, Settings)", into = "(Settings, Settings)")]
pub struct SettingsState {
    /// As last read from the Secret.
    mounted: Settings,
    active: Settings,
}

impl SettingsState {
    /// Uses the settings that the last container `saved`, unless the mounted Secret has changed since.
    pub fn at_start(mounted: Settings, saved: Option<Self>) -> Self {
        saved.filter(|saved| saved.mounted == mounted).unwrap_or(Self { active: mounted.clone(), mounted })
    }

    pub fn active(&self) -> &Settings {
        &self.active
    }

    /// Returns whether the settings were valid, and so are now active.
    pub fn receive_from_operator(&mut self, settings: Settings) -> bool {
        let is_valid = settings.is_valid();
        if is_valid {
            self.active = settings;
        }
        is_valid
    }

    /// The Secret's settings count only if they are new and no operator is connected to send newer ones.
    pub fn receive_from_secret(&mut self, settings: Settings, operator_connected: bool) {
        if !operator_connected && settings != self.mounted {
            self.active = settings.clone();
        }
        self.mounted = settings;
    }
}

impl From<(Settings, Settings)> for SettingsState {
    fn from((mounted, active): (Settings, Settings)) -> Self {
        Self { mounted, active }
    }
}

impl From<SettingsState> for (Settings, Settings) {
    fn from(state: SettingsState) -> Self {
        (state.mounted, state.active)
    }
}
