//! Reading a tenant's objects from the store, never from a cache.

use std::sync::Arc;

use chrono::Utc;
use fission_crds::Function;
use k8s_openapi::api::core::v1::Secret;
use kube::core::ObjectMeta;
use uuid::Uuid;

use super::catalog::Catalog;
use crate::auth::{Profiles, Tenant};
use crate::engine::ObjectStore;
use crate::error::{Error, Result};
use crate::model::Quotas;
use crate::translate::{
    FunctionView, Kind, Object, PodSettings, RouteView, TimerView, Translator, WorkerConfig, annotations,
};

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
        let mut catalog = Catalog {
            functions: functions.into_iter().map(|object| self.view(tenant, object)).collect(),
            routes: routes.into_iter().map(|object| RouteView::read(tenant, object)).collect(),
            timers: timers.into_iter().map(|object| TimerView::read(tenant, object)).collect(),
            suspended_at,
        };
        // On a cluster a Function is created after its triggers and deleted before them.
        let is_orphan = |trigger: &ObjectMeta, function: &str| {
            annotations::is_managed(trigger) && catalog.functions.iter().all(|found| found.name != function)
        };
        catalog.routes.retain(|route| !is_orphan(&route.object.metadata, &route.function));
        catalog.timers.retain(|timer| !is_orphan(&timer.object.metadata, &timer.function));
        Ok(catalog)
    }

    /// As [`Catalog::function`], without reading the rest.
    pub async fn function(&self, tenant: &Tenant, key: &str) -> Result<FunctionView> {
        let now = self.profiles.suspended_at(tenant).unwrap_or_else(Utc::now);
        let live = |object| Some(self.view(tenant, object)).filter(|found| !found.has_expired(now));
        let mut found = self.objects.read(tenant, key).await?.and_then(live);
        if let (None, Ok(id)) = (&found, key.parse::<Uuid>()) {
            found = self.objects.read_all(tenant).await?.into_iter().filter_map(live).find(|found| found.id == id);
        }
        found.ok_or_else(|| Error::not_found("function", key))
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
