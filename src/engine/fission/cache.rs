//! What the watches have read, in memory. Of most objects only a fingerprint is kept.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;

use crate::auth::Tenant;
use crate::model::Resource;
use crate::translate::Kind;

pub type Usage = BTreeMap<Resource, u64>;

/// By namespace and name.
pub type Key = (Box<str>, Box<str>);
pub type Table<V> = Mutex<BTreeMap<Key, V>>;

#[derive(PartialEq)]
pub struct FunctionSummary {
    pub fingerprint: u64,
    pub made_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
    pub package: Box<str>,
    pub environment: Box<str>,
}

impl FunctionSummary {
    fn has_expired(&self, now: DateTime<Utc>) -> bool {
        self.expires_at.is_some_and(|at| at <= now)
    }
}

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
    pub functions: Table<FunctionSummary>,
    /// False until the watch has first listed them.
    pub has_functions: AtomicBool,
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
        let expired = functions.iter().filter(|(_, function)| function.has_expired(now));
        let namespaces: HashSet<_> = expired.map(|((namespace, _), _)| namespace).collect();
        namespaces.into_iter().filter_map(|namespace| self.tenant(namespace)).collect()
    }

    pub fn expired_functions(&self, namespace: &str, now: DateTime<Utc>) -> Vec<Box<str>> {
        self.pick_functions(namespace, |name, function| function.has_expired(now).then(|| name.into()))
    }

    /// Those that name this Package or Environment. `None` until the watch has listed them.
    pub fn functions_naming(&self, namespace: &str, kind: Kind, named: &str) -> Option<Vec<Box<str>>> {
        let pick = |name: &str, function: &FunctionSummary| {
            let own = if kind == Kind::Package { &function.package } else { &function.environment };
            (**own == *named).then(|| name.into())
        };
        self.has_functions.load(Ordering::Acquire).then(|| self.pick_functions(namespace, pick))
    }

    /// When each function that has not expired was made.
    pub fn creation_times(&self, namespace: &str, now: DateTime<Utc>) -> Vec<DateTime<Utc>> {
        self.pick_functions(namespace, |_, function| (!function.has_expired(now)).then_some(function.made_at))
    }

    fn pick_functions<T>(&self, namespace: &str, pick: impl Fn(&str, &FunctionSummary) -> Option<T>) -> Vec<T> {
        let functions = self.functions.lock();
        let own = functions.range(key(namespace, "")..).take_while(|((own, _), _)| **own == *namespace);
        own.filter_map(|((_, name), function)| pick(name, function)).collect()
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
