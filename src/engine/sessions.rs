//! PHP functions' sessions. This replica keeps them, so that they outlive a process, a pod and a deploy.

use moka::{policy::EvictionPolicy, sync::Cache};
use uuid::Uuid;

use super::Target;
use crate::auth::Tenant;
use crate::model::Language;
use crate::supervisor::Sessions;

/// Beyond this many functions, the one that has gone unused the longest loses its sessions.
const MAX_FUNCTIONS: u64 = 64;

/// By namespace and function.
pub struct SessionStores(Cache<(String, Uuid), Sessions>);

impl Default for SessionStores {
    fn default() -> Self {
        Self(Cache::builder().max_capacity(MAX_FUNCTIONS).eviction_policy(EvictionPolicy::lru()).build())
    }
}

impl SessionStores {
    /// `None` for another language.
    pub fn of(&self, tenant: &Tenant, target: &Target) -> Option<Sessions> {
        let store = || self.0.get_with((tenant.namespace().to_owned(), target.id), Sessions::default);
        (target.language == Some(Language::Php)).then(store)
    }
}
