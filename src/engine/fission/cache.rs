//! What the watches have read, in memory. Of most objects only a fingerprint is kept.

use std::collections::{BTreeMap, HashMap, HashSet};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;

use crate::auth::Tenant;
use crate::model::Resource;

pub type Usage = BTreeMap<Resource, u64>;

/// By namespace and name.
pub type Key = (Box<str>, Box<str>);
pub type Table<V> = Mutex<HashMap<Key, V>>;

#[derive(Clone, PartialEq)]
pub struct TimerSummary {
    pub function: String,
    pub cron: String,
    /// Fission's timer does not fire it.
    pub needs_server: bool,
    pub started_at: DateTime<Utc>,
}

#[derive(Default)]
pub struct WatchCache {
    /// With the digest of what its namespace was provisioned with.
    pub tenants: Table<(Tenant, String)>,
    /// With the end of its TTL.
    pub functions: Table<(u64, Option<DateTime<Utc>>)>,
    pub routes: Table<u64>,
    pub timers: Table<TimerSummary>,
    /// With whether it is parked.
    pub environments: Table<(u64, bool)>,
    /// What is used, and the limits, since a refused pod may fit after a change of either.
    pub quotas: Table<(Usage, Usage)>,
    /// Where something has happened since the sweep last looked.
    pub to_sweep: NamespaceQueue,
    /// Where a function has an outdated Package.
    pub to_upgrade: NamespaceQueue,
    /// Where pods have come or gone.
    pub quota_changed: NamespaceQueue,
}

impl WatchCache {
    pub fn tenants_to_reap(&self, now: DateTime<Utc>) -> Vec<Tenant> {
        let functions = self.functions.lock();
        let expired = functions.iter().filter(|(_, (_, expires_at))| expires_at.is_some_and(|at| at <= now));
        let namespaces: HashSet<_> = expired.map(|((namespace, _), _)| namespace).collect();
        namespaces.into_iter().filter_map(|namespace| self.tenant(namespace)).collect()
    }

    pub fn expired_functions(&self, namespace: &str, now: DateTime<Utc>) -> Vec<Box<str>> {
        let functions = self.functions.lock();
        let expired = functions.iter().filter(|(_, (_, expires_at))| expires_at.is_some_and(|at| at <= now));
        expired.filter(|((own, _), _)| **own == *namespace).map(|((_, name), _)| name.clone()).collect()
    }

    /// Each tenant's namespace, and the digest of what it was provisioned with.
    pub fn namespaces(&self) -> Vec<(String, String)> {
        self.tenants.lock().values().map(|(tenant, digest)| (tenant.namespace().into(), digest.clone())).collect()
    }

    /// `None` from the moment that its namespace is being deleted.
    pub fn tenant(&self, namespace: &str) -> Option<Tenant> {
        self.tenants.lock().get(&key("", namespace)).map(|(tenant, _)| tenant.clone())
    }

    pub fn is_parked(&self, namespace: &str, environment: &str) -> bool {
        self.environments.lock().get(&key(namespace, environment)).is_some_and(|(_, is_parked)| *is_parked)
    }

    pub fn quota_usage(&self, namespace: &str, name: &str) -> Option<Usage> {
        self.quotas.lock().get(&key(namespace, name)).map(|(used, _)| used.clone())
    }
}

/// Namespaces that wait for a background task.
#[derive(Default)]
pub struct NamespaceQueue(Mutex<HashSet<String>>);

impl NamespaceQueue {
    pub fn add(&self, namespace: &str) {
        self.0.lock().insert(namespace.into());
    }

    pub fn take(&self) -> HashSet<String> {
        std::mem::take(&mut self.0.lock())
    }
}

pub fn key(namespace: &str, name: &str) -> Key {
    (namespace.into(), name.into())
}
