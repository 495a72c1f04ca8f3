//! What the watches have seen. Of each object only a fingerprint is kept, to tell a real change from a status write.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::{fmt::Debug, time::Duration};

use chrono::{DateTime, Utc};
use fission_crds::{Environment, Function, HTTPTrigger};
use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{Namespace, ResourceQuota};
use kube::api::{Api, ApiResource, DynamicObject, PartialObjectMeta};
use kube::core::ObjectMeta;
use kube::runtime::watcher::{self, Event, watcher};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::quota::{self, Usage};
use super::{FissionEngine, api, objects, tenants};
use crate::auth::Tenant;
use crate::engine::Listener;
use crate::translate::annotations::{EXPIRES_AT, FURNISHED, PREFIX};

/// By namespace and name.
type Table<V> = Mutex<HashMap<(Box<str>, Box<str>), V>>;

#[derive(Default)]
pub struct Seen {
    /// With the digest of what its namespace was furnished with.
    tenants: Table<(Tenant, String)>,
    functions: Table<(u64, Option<DateTime<Utc>>)>,
    routes: Table<u64>,
    environments: Table<u64>,
    quotas: Table<Usage>,
    /// Where something has happened since the sweep last looked.
    pub unswept: Backlog,
    /// Where pods have come or gone.
    pub resized: Backlog,
}

impl Seen {
    pub fn tenants_to_reap(&self, now: DateTime<Utc>) -> Vec<Tenant> {
        let (functions, tenants) = (self.functions.lock(), self.tenants.lock());
        let expired = functions.iter().filter(|(_, (_, expires_at))| expires_at.is_some_and(|at| at <= now));
        let namespaces: HashSet<_> = expired.map(|((namespace, _), _)| namespace).collect();
        namespaces.into_iter().filter_map(|namespace| Some(tenants.get(&key("", namespace))?.0.clone())).collect()
    }

    /// Each tenant's namespace, and the digest of what it was furnished with.
    pub fn namespaces(&self) -> Vec<(String, String)> {
        self.tenants.lock().values().map(|(tenant, digest)| (tenant.namespace().into(), digest.clone())).collect()
    }

    pub fn tenant(&self, namespace: &str) -> Option<Tenant> {
        self.tenants.lock().get(&key("", namespace)).map(|(tenant, _)| tenant.clone())
    }

    pub fn has_function(&self, tenant: &Tenant, name: &str) -> bool {
        self.functions.lock().contains_key(&key(tenant.namespace(), name))
    }

    /// False from the moment that its namespace is being deleted.
    pub fn has_tenant(&self, namespace: &str) -> bool {
        self.tenants.lock().contains_key(&key("", namespace))
    }

    pub fn usage(&self, namespace: &str) -> Option<Usage> {
        self.quotas.lock().get(&key(namespace, super::furnish::NAME)).cloned()
    }
}

/// Namespaces that wait for a background task.
#[derive(Default)]
pub struct Backlog(Mutex<HashSet<String>>);

impl Backlog {
    pub fn add(&self, namespace: &str) {
        self.0.lock().insert(namespace.into());
    }

    pub fn take(&self) -> HashSet<String> {
        std::mem::take(&mut self.0.lock())
    }
}

fn key(namespace: &str, name: &str) -> (Box<str>, Box<str>) {
    (namespace.into(), name.into())
}

/// `None` for an object that counts as absent. A status write changes none of these.
fn fingerprint(meta: &ObjectMeta) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    (&meta.uid, meta.generation, &meta.labels, &meta.annotations).hash(&mut hasher);
    objects::is_present(meta).then(|| hasher.finish())
}

/// What a watch has to tell.
enum News<'a> {
    Changed {
        namespace: &'a str,
        name: &'a str,
        is_gone: bool,
    },
    /// It started over, so it may have missed an object's whole life.
    Relisted,
}

impl FissionEngine {
    pub(super) async fn watch(&self, listener: &dyn Listener) {
        let seen = &self.seen;
        let on_route = |news: News| match news {
            News::Changed { namespace, .. } => {
                listener.changed(namespace);
                seen.unswept.add(namespace);
            }
            News::Relisted => seen.namespaces().iter().for_each(|(namespace, _)| listener.changed(namespace)),
        };
        let on_environment = |news: News| {
            if let News::Changed { namespace, .. } = news {
                seen.unswept.add(namespace);
            }
        };
        let on_quota = |news: News| {
            if let News::Changed { namespace, .. } = news {
                seen.resized.add(namespace);
            }
        };
        let on_tenant = |news: News| match news {
            News::Changed { name, is_gone: true, .. } => {
                self.served.invalidate(name);
                listener.tenant_removed(name);
            }
            News::Changed { name, .. } => seen.unswept.add(name),
            News::Relisted => {}
        };
        let tenant = |meta: &ObjectMeta| {
            let record = tenants::record(meta)?;
            listener.tenant_changed(record.clone());
            Some((record.tenant().clone(), FURNISHED.get(meta).unwrap_or_default().into()))
        };
        let function = |meta: &ObjectMeta| Some((fingerprint(meta)?, EXPIRES_AT.parse(meta)));
        let environment = |meta: &ObjectMeta| Some(fingerprint(meta).unwrap_or_default());
        let (quotas, ours) = (Api::<ResourceQuota>::all(self.cluster.client()), api::ours());
        tokio::join!(
            mirror(self.metadata::<Namespace>(), PREFIX, &seen.tenants, |found| tenant(&found.metadata), on_tenant),
            mirror(self.metadata::<Function>(), "", &seen.functions, |found| function(&found.metadata), on_route),
            mirror(self.metadata::<HTTPTrigger>(), "", &seen.routes, |found| fingerprint(&found.metadata), on_route),
            mirror(
                self.metadata::<Environment>(),
                &ours,
                &seen.environments,
                |found| environment(&found.metadata),
                on_environment
            ),
            mirror(quotas, &ours, &seen.quotas, |found| Some(quota::used(found)), on_quota),
        );
    }

    fn metadata<K: kube::Resource<DynamicType = ()>>(&self) -> Api<PartialObjectMeta<DynamicObject>> {
        Api::all_with(self.cluster.client(), &ApiResource::erase::<K>(&()))
    }
}

/// Keeps `table` as the cluster has it, for ever.
async fn mirror<K, V: PartialEq>(
    api: Api<K>,
    selector: &str,
    table: &Table<V>,
    summary: impl Fn(&K) -> Option<V>,
    tell: impl Fn(News),
) where
    K: kube::Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let key_of = |meta: &ObjectMeta| key(meta.namespace.as_deref().unwrap_or_default(), api::name(meta));
    let set = |key: (Box<str>, Box<str>), value: Option<V>| {
        let (mut table, is_gone) = (table.lock(), value.is_none());
        if table.get(&key) == value.as_ref() {
            return;
        }
        match value {
            Some(value) => table.insert(key.clone(), value),
            None => table.remove(&key),
        };
        drop(table);
        tell(News::Changed { namespace: &key.0, name: &key.1, is_gone });
    };
    let resource = api.resource_url().to_owned();
    let mut events = watcher(api, watcher::Config::default().labels(selector).timeout(120)).boxed();
    let (mut unlisted, mut is_failing) = (HashSet::new(), false);
    while let Some(event) = events.next().await {
        let was_failing = std::mem::replace(&mut is_failing, event.is_err());
        match event {
            Ok(Event::Apply(object)) => set(key_of(object.meta()), summary(&object)),
            Ok(Event::Delete(object)) => set(key_of(object.meta()), None),
            Ok(Event::Init) => (unlisted, is_failing) = (table.lock().keys().cloned().collect(), was_failing),
            Ok(Event::InitApply(object)) => {
                unlisted.remove(&key_of(object.meta()));
                set(key_of(object.meta()), summary(&object));
            }
            Ok(Event::InitDone) => {
                std::mem::take(&mut unlisted).into_iter().for_each(|key| set(key, None));
                tell(News::Relisted);
            }
            Err(error) => {
                if !was_failing {
                    tracing::warn!(resource, %error, "a watch failed, and will be tried until it works");
                }
                tokio::time::sleep(Duration::from_millis(rand::random_range(500..1500))).await;
            }
        }
    }
}
