//! Carrying out a plan. Each write leaves a state from which the next plan finds what is still to do.

use anyhow::Result;
use reqwest::Method;
use serde::{Serialize, de::IgnoredAny};

use super::plan::Step;
use super::record::stamp;
use crate::cli::client::publish::Publisher;
use crate::cli::client::{Api, Changes, Snapshot, function_path, schedules, timer_path};
use crate::cli::output;
use crate::wire::{CandidateModel, FunctionDetail};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Unchanged,
    Delete,
}

/// What was done to a function, or would be.
#[derive(Serialize)]
pub struct Outcome {
    pub name: String,
    pub action: Action,
    /// Of an update.
    pub changes: Vec<String>,
    /// The secrets that are sent although the function has them.
    pub resent: Vec<String>,
    /// What the file no longer lists, and `--prune` would delete.
    pub kept: Vec<String>,
    pub version: Option<String>,
    pub candidate: Option<CandidateModel>,
    pub url: Option<String>,
}

impl Outcome {
    fn new(name: &str, action: Action) -> Self {
        let (changes, resent, kept) = Default::default();
        Self { name: name.into(), action, changes, resent, kept, version: None, candidate: None, url: None }
    }

    pub fn deleted(function: &FunctionDetail) -> Self {
        Self::new(&function.name, Action::Delete)
    }

    fn showing(self, function: &FunctionDetail) -> Self {
        let (version, candidate) = (function.version.clone(), function.candidate.clone());
        Self { version, candidate, url: Some(function.url.clone()), ..self }
    }
}

impl Step {
    pub fn has_new_code(&self) -> bool {
        self.code.is_some()
    }

    pub fn expected(&self) -> Outcome {
        let Some(deployed) = &self.deployed else { return Outcome::new(&self.name, Action::Create) };
        let action = if self.differences.is_empty() { Action::Unchanged } else { Action::Update };
        let (changes, resent, kept) = (self.differences.clone(), self.resent.clone(), self.kept.clone());
        Outcome { changes, resent, kept, ..Outcome::new(&self.name, action) }.showing(&deployed.function)
    }

    /// `message` and `check` are for new code.
    pub async fn apply(mut self, api: &Api, message: Option<&str>, check: Option<bool>) -> Result<Outcome> {
        let mut outcome = self.expected();
        // First, while the record still names them.
        for name in &self.pruned_schedules {
            api.call::<IgnoredAny>(Method::DELETE, &timer_path(name, "")).await?;
        }
        if let Some(code) = self.code.take() {
            (self.changes.function.message, self.changes.function.check) = (message.map(Into::into), check);
            let progress = output::spinner(&format!("Deploying {}", self.name));
            let publisher = Publisher { api, name: &self.name, progress: &progress };
            publisher.publish(self.deployed.as_ref(), &code.project.into_deployable().0, &self.changes).await?;
            // Only now is the version's number known.
            let published = Snapshot::read(api, &self.name).await?;
            self.record.code =
                stamp(&code.fingerprint, &published.function, self.changes.function.candidate_percent.is_some());
            let mut changes = Changes::default();
            changes.function.project = Some(self.record.to_json());
            publisher.update_settings(&published, &changes).await?;
            outcome = outcome.showing(&published.function);
        } else if let Some(deployed) = self.deployed.filter(|_| self.changes != Changes::default()) {
            let patch = || api.request(Method::PATCH, &function_path(&self.name, "")).json(&self.changes.to_json());
            let changed: FunctionDetail = deployed.change(api, patch).await?;
            // The server makes a new Secret only for new values.
            if outcome.action == Action::Unchanged && changed.raw.spec.secrets != deployed.function.raw.spec.secrets {
                (outcome.action, outcome.changes) = (Action::Update, vec!["secrets".into()]);
            }
            outcome = outcome.showing(&changed);
        }
        for (name, settings, exists) in &self.schedules {
            schedules::write(api, name, &self.name, settings, *exists).await?;
        }
        Ok(outcome)
    }
}
