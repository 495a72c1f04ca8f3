//! The watches that fill the cache, and tell the listener of real changes but not of status writes.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::Ordering;
use std::{fmt::Debug, sync::Arc, time::Duration};

use backon::ExponentialBuilder;
use fission_crds::{Environment, Function, HTTPTrigger, TimeTrigger};
use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{Namespace, ResourceQuota};
use kube::api::{Api, ApiResource, DynamicObject, PartialObjectMeta};
use kube::core::ObjectMeta;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, ExponentialBackoff, watcher};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::api::{self, Cluster};
use super::cache::{FunctionSummary, Key, Table, TimerSummary, WatchCache, key};
use super::{lifecycle, quota, registration::Registrations, tenants, ticks};
use crate::auth::Profiles;
use crate::engine::Listener;
use crate::translate::annotations::{self, BUILT_FOR, EXPIRES_AT, PARKED, PREFIX, PROVISIONED, SERVER_CRON};
use crate::translate::{self, Kind};

/// `None` for an object that counts as absent. A status write changes none of these.
fn fingerprint(meta: &ObjectMeta) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    (&meta.uid, meta.generation, &meta.labels, &meta.annotations).hash(&mut hasher);
    lifecycle::is_visible(meta).then(|| hasher.finish())
}

/// Untyped below the metadata, so that an odd one that someone else made cannot stop the watch.
#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = "Function")]
struct WatchedFunction {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: References,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct References {
    package: Value,
    environment: Value,
}

enum WatchEvent<'a> {
    Changed {
        namespace: &'a str,
        name: &'a str,
        is_new: bool,
        is_gone: bool,
    },
    /// It started over, so it may have missed an object's whole life.
    Relisted,
}

pub struct Watches {
    pub cluster: Cluster,
    pub cache: Arc<WatchCache>,
    pub registrations: Arc<Registrations>,
    pub profiles: Arc<Profiles>,
}

impl Watches {
    pub async fn run(&self, listener: &dyn Listener) {
        let cache = &self.cache;
        let on_object = |kind, event: WatchEvent| match event {
            WatchEvent::Changed { namespace, name, .. } => {
                listener.object_changed(namespace, kind, name);
                cache.to_sweep.add(namespace);
            }
            WatchEvent::Relisted => cache.namespaces().iter().for_each(|(namespace, _)| listener.changed(namespace)),
        };
        let on_function = |event: WatchEvent| {
            cache.has_functions.fetch_or(matches!(event, WatchEvent::Relisted), Ordering::Release);
            on_object(Kind::Function, event);
        };
        let on_route = |event: WatchEvent| on_object(Kind::HTTPTrigger, event);
        let on_environment = |event: WatchEvent| {
            if let WatchEvent::Changed { namespace, .. } = event {
                cache.to_sweep.add(namespace);
            }
        };
        let on_quota = |event: WatchEvent| {
            if let WatchEvent::Changed { namespace, is_new: false, .. } = event {
                cache.quota_changed.add(namespace);
            }
        };
        let on_tenant = |event: WatchEvent| match event {
            WatchEvent::Changed { name, is_gone: true, .. } => {
                self.registrations.forget_served(name);
                listener.tenant_removed(name);
            }
            WatchEvent::Changed { name, .. } => cache.to_sweep.add(name),
            WatchEvent::Relisted => {}
        };
        let tenant = |meta: &ObjectMeta| {
            let record = tenants::record(meta, &self.profiles)?;
            listener.tenant_changed(record.clone());
            Some((record.tenant().clone(), PROVISIONED.get(meta).unwrap_or_default().into()))
        };
        let function = |WatchedFunction { metadata: meta, spec }: &WatchedFunction| {
            // Dependencies may have been built for another image.
            if translate::is_outdated(meta) || BUILT_FOR.get(meta).is_some() {
                cache.to_upgrade.add(meta.namespace.as_deref().unwrap_or_default());
            }
            Some(FunctionSummary {
                fingerprint: fingerprint(meta)?,
                made_at: annotations::made_at(meta),
                expires_at: EXPIRES_AT.parse(meta),
                package: spec.package["packageref"]["name"].as_str().unwrap_or_default().into(),
                environment: spec.environment["name"].as_str().unwrap_or_default().into(),
            })
        };
        let timer = |found: &DynamicObject| {
            let text = |pointer| Some(found.data.pointer(pointer)?.as_str()?.to_owned());
            let (function, own_cron) = (text("/spec/functionref/name")?, SERVER_CRON.get(&found.metadata));
            let (cron, needs_server) = (own_cron.map(String::from).or(text("/spec/cron"))?, own_cron.is_some());
            Some(TimerSummary { function, cron, needs_server, started_at: ticks::started_at(&found.metadata) })
        };
        let timers = Api::all_with(self.cluster.client(), &ApiResource::erase::<TimeTrigger>(&()));
        let environment = |meta: &ObjectMeta| Some((fingerprint(meta).unwrap_or_default(), PARKED.get(meta).is_some()));
        let (quotas, ours) = (Api::<ResourceQuota>::all(self.cluster.client()), api::ours());
        tokio::join!(
            reflect(self.metadata::<Namespace>(), PREFIX, &cache.tenants, |found| tenant(&found.metadata), on_tenant),
            reflect(Api::all(self.cluster.client()), "", &cache.functions, function, on_function),
            reflect(self.metadata::<HTTPTrigger>(), "", &cache.routes, |found| fingerprint(&found.metadata), on_route),
            reflect(
                self.metadata::<Environment>(),
                &ours,
                &cache.environments,
                |found| environment(&found.metadata),
                on_environment
            ),
            reflect(timers, "", &cache.timers, timer, |_| ()),
            reflect(quotas, &ours, &cache.quotas, |found| Some((quota::used(found), quota::enforced(found))), on_quota),
        );
    }

    fn metadata<K: kube::Resource<DynamicType = ()>>(&self) -> Api<PartialObjectMeta<DynamicObject>> {
        Api::all_with(self.cluster.client(), &ApiResource::erase::<K>(&()))
    }
}

/// Keeps `table` as the cluster has it, for ever.
async fn reflect<K, V: PartialEq>(
    api: Api<K>,
    selector: &str,
    table: &Table<V>,
    summary: impl Fn(&K) -> Option<V>,
    notify: impl Fn(WatchEvent),
) where
    K: kube::Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let key_of = |meta: &ObjectMeta| key(meta.namespace.as_deref().unwrap_or_default(), api::name(meta));
    let set = |key: Key, value: Option<V>| {
        let (mut table, is_gone) = (table.lock(), value.is_none());
        if table.get(&key) == value.as_ref() {
            return;
        }
        let before = match value {
            Some(value) => table.insert(key.clone(), value),
            None => table.remove(&key),
        };
        drop(table);
        notify(WatchEvent::Changed { namespace: &key.0, name: &key.1, is_new: before.is_none(), is_gone });
    };
    let resource = api.resource_url().to_owned();
    // From 0.5 to 1.5 s with the jitter. kube's default grows to a minute, which would outlast a short outage.
    let delays =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_delay(Duration::from_millis(750));
    let backoff = ExponentialBackoff::from(delays.with_jitter().without_max_times());
    let config = watcher::Config::default().labels(selector).timeout(120);
    // From the API server's cache: reading all of Fission's objects from etcd takes it seconds. Such a list may be old,
    // which is harmless since they are read again before anything is done. A tenant's record is used as it comes.
    let config = if resource.starts_with("/apis/fission.io") { config.any_semantic() } else { config };
    let mut events = watcher(api, config).backoff(backoff).boxed();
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
                notify(WatchEvent::Relisted);
            }
            Err(_) if was_failing => {}
            Err(error) => tracing::warn!(resource, %error, "a watch failed, and will be tried until it works"),
        }
    }
}
