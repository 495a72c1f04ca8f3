//! Requests to Fission's objects, and back. Pure: no I/O, no clock, no randomness.
//!
//! ```text
//! HTTPTrigger --+                 +--> Environment  one for each language and size in use
//!               +--> Function ----+--> Package      the code; a new one for each version
//! TimeTrigger --+                 +--> Secret       the worker's configuration; a new one for each change
//! ```
//!
//! A change edits the objects as they were read, so whatever we do not know about survives it.

mod access;
pub mod annotations;
mod candidate;
mod config;
mod fission;
mod function;
mod function_settings;
mod load_check;
mod object;
mod pod_settings;
mod pod_size;
#[cfg(test)]
mod tests;
mod trigger;
mod view;

use chrono::{DateTime, Utc};
use sha2::{Digest, Sha256};
use uuid::Uuid;

pub use access::PublicAccess;
pub use candidate::VERSION_SEPARATOR;
pub use config::WorkerConfig;
pub use fission::{COLD_START_SECONDS, CONTAINER_EXECUTOR, PULL_SECRET};
pub use function::PackagedVersion;
pub use load_check::LoadCheckObjects;
pub use object::{Kind, Object, Stored, Write};
pub use pod_settings::PodSettings;
pub use pod_size::{Amounts, PodSize, SIDECAR};
pub use trigger::{PUBLISHED_HOST, RouteChanges, TimerChanges};
pub use view::{FunctionView, RouteView, TimerView, candidate::Candidate, is_outdated};

use crate::auth::Tenant;

/// All that one change depends on besides the request and the objects.
pub struct Translator<'a> {
    pub pod_settings: &'a PodSettings,
    pub tenant: &'a Tenant,
    pub now: DateTime<Utc>,
    /// Random; new names, ids and keys are derived from it.
    pub seed: [u8; 32],
}

impl Translator<'_> {
    /// The id of a new function or trigger.
    pub fn id(&self, of: &str) -> Uuid {
        tenant_id(self.tenant, &self.derive(of))
    }

    fn suffix(&self) -> String {
        const ALPHABET: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789";
        self.derive("suffix")[..6]
            .iter()
            .map(|byte| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()]))
            .collect()
    }

    fn derive(&self, purpose: &str) -> [u8; 32] {
        Sha256::new().chain_update(self.seed).chain_update(purpose).finalize().into()
    }
}

/// An id starts with its tenant's route prefix, so that `/invoke/{id}` needs no index across tenants.
fn tenant_id(tenant: &Tenant, random: &[u8; 32]) -> Uuid {
    let mut bytes = [0; 16];
    bytes.copy_from_slice(&random[..16]);
    hex::decode_to_slice(tenant.prefix(), &mut bytes[..6]).expect("a prefix is 12 hex digits");
    Uuid::new_v8(bytes)
}

/// The route prefix of the tenant that an id belongs to.
pub fn prefix_of(id: Uuid) -> String {
    hex::encode(&id.as_bytes()[..6])
}
