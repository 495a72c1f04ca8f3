//! The configuration that a worker and the agent load (`docs/worker-protocol.md`, `docs/agent.md`), and the Secret that holds it.

use std::collections::BTreeSet;

use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde::{Deserialize, Serialize};

use super::{Object, Write, annotations};
use crate::agent::report::ReportTo;
use crate::error::Result;
use crate::model::{EnvVars, FunctionChanges, HandlerStyle, Secrets};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkerConfig {
    pub revision: String,
    pub function_name: String,
    pub file: String,
    pub symbol: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub named_export: bool,
    /// The digest of its dependencies, where they are not in its Package.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layer: Option<String>,
    pub handler_style: HandlerStyle,
    /// Absent for 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<u32>,
    pub timeout_ms: u64,
    /// What the process gets, secrets included. Only [`Self::variables`] may be shown.
    pub env: EnvVars,
    /// The names in `env` that are secrets.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub secret_names: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report: Option<ReportTo>,
}

impl WorkerConfig {
    pub fn read(secret: &Secret) -> Option<Self> {
        serde_json::from_slice(&secret.data.as_ref()?.get(annotations::CONFIG_KEY)?.0).ok()
    }

    /// The new revision's, if these writes make one.
    pub fn written_by(writes: &[Write]) -> Option<Self> {
        Self::written_for(writes, false)
    }

    /// The same for the candidate, or else for the active version.
    pub fn written_for(writes: &[Write], is_candidate: bool) -> Option<Self> {
        writes.iter().find_map(|write| match write {
            Write::Create(Object::Secret(secret)) if annotations::is_candidate(&secret.metadata) == is_candidate => {
                Self::read(secret)
            }
            _ => None,
        })
    }

    pub fn variables(&self) -> EnvVars {
        self.env.filtered(|name| !self.secret_names.contains(name))
    }

    pub fn secrets(&self) -> Secrets {
        Secrets::among(&self.env, &self.secret_names)
    }

    /// With the variables and the secrets as `changes` leave them.
    pub fn with_env_changes(self, changes: &FunctionChanges) -> Result<Self> {
        let variables = changes.env_vars.iter().try_fold(self.variables(), |old, change| change.apply(old))?;
        let secrets = changes.secrets.iter().try_fold(self.secrets(), |old, change| change.apply(old))?;
        Ok(Self {
            env: variables.with_secrets(&secrets)?,
            secret_names: secrets.as_map().keys().cloned().collect(),
            ..self
        })
    }

    /// Immutable, so that a pod never pairs one revision's code with another's settings.
    pub(super) fn to_secret(&self, namespace: &str) -> Secret {
        let json = serde_json::to_vec(self).expect("the configuration is plain data");
        Secret {
            metadata: annotations::managed(namespace, &self.revision, Some(&self.function_name)),
            immutable: Some(true),
            data: Some([(annotations::CONFIG_KEY.into(), ByteString(json))].into()),
            ..Secret::default()
        }
    }
}
