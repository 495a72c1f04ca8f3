//! The configuration that a worker and the agent load (`docs/worker-protocol.md`, `docs/agent.md`), and the Secret that holds it.

use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde::{Deserialize, Serialize};

use super::{Object, Write, annotations};
use crate::agent::report::ReportTo;
use crate::model::{EnvVars, HandlerStyle};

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
    pub env: EnvVars,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report: Option<ReportTo>,
}

impl WorkerConfig {
    pub fn read(secret: &Secret) -> Option<Self> {
        serde_json::from_slice(&secret.data.as_ref()?.get(annotations::CONFIG_KEY)?.0).ok()
    }

    /// The new revision's, if these writes make one.
    pub fn written_by(writes: &[Write]) -> Option<Self> {
        writes.iter().find_map(|write| match write {
            Write::Create(Object::Secret(secret)) => Self::read(secret),
            _ => None,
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
