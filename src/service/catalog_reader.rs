//! Reading a tenant's objects from the store, never from a cache.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use fission_crds::Function;
use futures_util::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use kube::core::ObjectMeta;
use uuid::Uuid;

use super::catalog::{Catalog, Part};
use crate::auth::{Profiles, Tenant};
use crate::engine::{ObjectStore, Selector};
use crate::error::{Error, Result};
use crate::model::Quotas;
use crate::translate::{
    FunctionView, Kind, Object, PodSettings, RouteView, TimerView, Translator, WorkerConfig, annotations,
};

const PARALLEL_READS: usize = 8;

pub(super) struct CatalogReader {
    objects: Arc<dyn ObjectStore>,
    profiles: Arc<Profiles>,
    pod_settings: PodSettings,
}

impl CatalogReader {
    pub fn new(objects: Arc<dyn ObjectStore>, profiles: Arc<Profiles>, pod_settings: PodSettings) -> Arc<Self> {
        Arc::new(Self { objects, profiles, pod_settings })
    }

    /// Without the functions whose TTL has ended, whether or not the reaper has deleted them.
    pub async fn catalog(&self, tenant: &Tenant) -> Result<Catalog> {
        let mut catalog = self.catalog_with_expired(tenant).await?;
        catalog.remove_expired();
        Ok(catalog)
    }

    pub async fn catalog_with_expired(&self, tenant: &Tenant) -> Result<Catalog> {
        // Before the functions, whose TTLs are moved before a suspension ends.
        let (objects, suspended_at) = (&self.objects, self.profiles.suspended_at(tenant));
        let (functions, routes, timers) =
            tokio::try_join!(objects.read_all(tenant), objects.read_all(tenant), objects.read_all(tenant))?;
        Ok(without_orphans(Catalog {
            functions: functions.into_iter().map(|object| self.view(tenant, object)).collect(),
            routes: routes.into_iter().map(|object| RouteView::read(tenant, object)).collect(),
            timers: timers.into_iter().map(|object| TimerView::read(tenant, object)).collect(),
            suspended_at,
        }))
    }

    /// As [`Self::catalog`], with only these parts. Of time triggers it has only those that are named.
    pub async fn parts(&self, tenant: &Tenant, parts: &[Part]) -> Result<Catalog> {
        let mut catalog = self.parts_with_expired(tenant, parts).await?;
        catalog.remove_expired();
        Ok(catalog)
    }

    pub async fn parts_with_expired(&self, tenant: &Tenant, parts: &[Part]) -> Result<Catalog> {
        // Boxed, since the futures of its many callers would each hold it.
        Box::pin(async {
            let mut catalog = self.empty(tenant);
            let mut keys = BTreeSet::new();
            for part in parts {
                self.add(tenant, part, &mut catalog, &mut keys).await?;
            }
            keys.extend(catalog.routes.iter().map(|route| route.function.clone()));
            keys.extend(catalog.timers.iter().map(|timer| timer.function.clone()));
            let now = catalog.now();
            let found: Vec<_> = stream::iter(keys.clone())
                .map(|key| async move { self.stored_functions(tenant, &key, now).await })
                .buffered(PARALLEL_READS)
                .try_collect()
                .await?;
            catalog.functions.extend(found.into_iter().flatten());
            self.with_routes(tenant, catalog, keys).await
        })
        .await
    }

    /// At least the newest `count` functions, and with `before`, that function and the `count` before it.
    pub async fn page(&self, tenant: &Tenant, before: Option<&str>, count: u32) -> Result<Catalog> {
        let mut catalog = self.empty(tenant);
        let now = catalog.now();
        let last = match before {
            Some(key) => self.live_function(tenant, key, now).await?,
            None => None,
        };
        let (count, from) = (count.saturating_add(1), last.as_ref().map(|last| (last.made_at(), last.name.as_str())));
        catalog.functions = self.functions(tenant, Selector::Newest { count, from, now }).await?;
        let mut catalog = self.with_routes(tenant, catalog, BTreeSet::new()).await?;
        catalog.remove_expired();
        Ok(catalog)
    }

    pub async fn timers_of(&self, tenant: &Tenant, function: &str) -> Result<Vec<TimerView>> {
        let found = self.objects.read_some(tenant, Selector::Functions(&[function.into()])).await?.into_iter();
        Ok(found.map(|object| TimerView::read(tenant, object)).filter(|timer| timer.function == function).collect())
    }

    /// At least the other functions that have this one's Package.
    pub async fn sharing_package(&self, tenant: &Tenant, function: &FunctionView) -> Result<Vec<FunctionView>> {
        let Some(package) = &function.package else { return Ok(Vec::new()) };
        let found = self.functions(tenant, Selector::Package(package)).await?;
        Ok(found.into_iter().filter(|other| other.name != function.name).collect())
    }

    pub async fn has_functions(&self, tenant: &Tenant, count: u64) -> Result<bool> {
        self.objects.has_at_least(tenant, Kind::Function, count).await
    }

    /// Made before functions are read, since their TTLs are moved before a suspension ends.
    fn empty(&self, tenant: &Tenant) -> Catalog {
        let suspended_at = self.profiles.suspended_at(tenant);
        Catalog { functions: Vec::new(), routes: Vec::new(), timers: Vec::new(), suspended_at }
    }

    /// A function that is named goes to `keys`, to be read after the triggers.
    async fn add(
        &self,
        tenant: &Tenant,
        part: &Part,
        catalog: &mut Catalog,
        keys: &mut BTreeSet<String>,
    ) -> Result<()> {
        let objects = &self.objects;
        let route = |object| RouteView::read(tenant, object);
        let timer = |object| TimerView::read(tenant, object);
        match part {
            Part::Function(key) => _ = keys.insert(key.clone()),
            Part::Trigger(key) => {
                let (named_route, named_timer) =
                    tokio::try_join!(objects.read(tenant, key), objects.read(tenant, key))?;
                if let (None, None, Ok(id)) = (&named_route, &named_timer, key.parse()) {
                    let selector = Selector::Id(id);
                    let (routes, timers) =
                        tokio::try_join!(objects.read_some(tenant, selector), objects.read_some(tenant, selector))?;
                    catalog.routes.extend(routes.into_iter().map(route).filter(|found| found.id == id));
                    catalog.timers.extend(timers.into_iter().map(timer).filter(|found| found.id == id));
                }
                catalog.routes.extend(named_route.map(route));
                catalog.timers.extend(named_timer.map(timer));
            }
            Part::Stems(stems) => {
                let found = objects.read_some(tenant, Selector::Stems(stems)).await?;
                catalog.routes.extend(found.into_iter().map(route).filter(|found| stems.contains(&found.stem())));
            }
            Part::Expired => {
                let now = catalog.now();
                let found = self.functions(tenant, Selector::Expired(now)).await?;
                catalog.functions.extend(found.into_iter().filter(|function| function.has_expired(now)));
            }
        }
        Ok(())
    }

    /// Adds the routes of its functions, and those that name one of `names`, which need not exist.
    async fn with_routes(&self, tenant: &Tenant, mut catalog: Catalog, mut names: BTreeSet<String>) -> Result<Catalog> {
        names.extend(catalog.functions.iter().map(|function| function.name.clone()));
        if !names.is_empty() {
            let found = self.objects.read_some(tenant, Selector::Functions(&Vec::from_iter(names.clone()))).await?;
            let routes = found.into_iter().map(|object| RouteView::read(tenant, object));
            catalog.routes.extend(routes.filter(|route| names.contains(&route.function)));
        }
        keep_last_by_name(&mut catalog.functions, |function| &function.name);
        keep_last_by_name(&mut catalog.routes, |route| &route.name);
        Ok(without_orphans(catalog))
    }

    /// The one of that name, and unless that is live, the one of that id.
    async fn stored_functions(&self, tenant: &Tenant, key: &str, now: DateTime<Utc>) -> Result<Vec<FunctionView>> {
        let mut found = Vec::from_iter(self.objects.read(tenant, key).await?.map(|object| self.view(tenant, object)));
        if let Ok(id) = key.parse::<Uuid>()
            && found.iter().all(|function| function.has_expired(now))
        {
            found
                .extend(self.functions(tenant, Selector::Id(id)).await?.into_iter().find(|function| function.id == id));
        }
        Ok(found)
    }

    async fn live_function(&self, tenant: &Tenant, key: &str, now: DateTime<Utc>) -> Result<Option<FunctionView>> {
        Ok(self.stored_functions(tenant, key, now).await?.into_iter().find(|function| !function.has_expired(now)))
    }

    async fn functions(&self, tenant: &Tenant, selector: Selector<'_>) -> Result<Vec<FunctionView>> {
        Ok(self
            .objects
            .read_some(tenant, selector)
            .await?
            .into_iter()
            .map(|object| self.view(tenant, object))
            .collect())
    }

    /// As [`Catalog::function`], without reading the rest.
    pub async fn function(&self, tenant: &Tenant, key: &str) -> Result<FunctionView> {
        self.live_function(tenant, key, self.empty(tenant).now())
            .await?
            .ok_or_else(|| Error::not_found("function", key))
    }

    /// As [`Catalog::timer`], without reading the rest.
    pub async fn timer(&self, tenant: &Tenant, name: &str) -> Result<TimerView> {
        let found = self.objects.read(tenant, name).await?.map(|object| TimerView::read(tenant, object));
        found.ok_or_else(|| Error::not_found(Kind::TimeTrigger.noun(), name))
    }

    pub async fn object(&self, tenant: &Tenant, kind: Kind, name: &str) -> Result<Option<Object>> {
        self.objects.get(tenant, kind, name).await
    }

    pub async fn count_functions(&self, tenant: &Tenant) -> Result<usize> {
        Ok(self.objects.list(tenant, Kind::Function).await?.len())
    }

    pub fn quotas(&self, tenant: &Tenant) -> Quotas {
        self.profiles.quotas(tenant.namespace())
    }

    pub fn view(&self, tenant: &Tenant, function: Function) -> FunctionView {
        FunctionView::read(tenant, &self.pod_settings, function)
    }

    /// What the function's Secret holds. `None` if it has no Secret, or that is gone.
    pub async fn config(&self, tenant: &Tenant, function: &FunctionView) -> Result<Option<WorkerConfig>> {
        let Some(revision) = &function.revision else { return Ok(None) };
        Ok(self.objects.read::<Secret>(tenant, revision).await?.as_ref().and_then(WorkerConfig::read))
    }

    /// A translator with the current time and a new seed.
    pub fn translator<'a>(&'a self, tenant: &'a Tenant) -> Translator<'a> {
        Translator { pod_settings: &self.pod_settings, tenant, now: Utc::now(), seed: rand::random() }
    }
}

/// On a cluster a Function is created after its triggers and deleted before them.
fn without_orphans(mut catalog: Catalog) -> Catalog {
    let names: HashSet<_> = catalog.functions.iter().map(|function| function.name.as_str()).collect();
    let is_orphan =
        |trigger: &ObjectMeta, function: &str| annotations::is_managed(trigger) && !names.contains(function);
    catalog.routes.retain(|route| !is_orphan(&route.object.metadata, &route.function));
    catalog.timers.retain(|timer| !is_orphan(&timer.object.metadata, &timer.function));
    catalog
}

/// Also sorts them by it.
fn keep_last_by_name<T>(items: &mut Vec<T>, name: fn(&T) -> &String) {
    items.reverse();
    items.sort_by(|a, b| name(a).cmp(name(b)));
    items.dedup_by(|a, b| name(a) == name(b));
}
