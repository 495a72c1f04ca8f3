//! A tenant's functions and triggers as the store has them, and the way to change them.

use std::collections::BTreeMap;

use chrono::Utc;
use kube::core::ObjectMeta;
use tokio::sync::OwnedMutexGuard;
use uuid::Uuid;

use super::Service;
use crate::auth::Tenant;
use crate::engine::{Engine, Kind, Write};
use crate::error::{Code, Error, Result};
use crate::metrics::METRICS;
use crate::model::Resource;
use crate::translate::{FunctionView, Profile, RouteView, TimerView, Translator, marks};

/// How often a change is tried against objects that someone else keeps changing.
const ATTEMPTS: u32 = 5;

pub struct Catalog {
    pub functions: Vec<FunctionView>,
    pub routes: Vec<RouteView>,
    pub timers: Vec<TimerView>,
}

impl Catalog {
    /// Everything, expired or not.
    pub(super) async fn load(engine: &dyn Engine, profile: &Profile, tenant: &Tenant) -> Result<Self> {
        let (functions, routes, timers) =
            tokio::try_join!(engine.read_all(tenant), engine.read_all(tenant), engine.read_all(tenant))?;
        let mut catalog = Self {
            functions: functions.into_iter().map(|object| FunctionView::read(tenant, profile, object)).collect(),
            routes: routes.into_iter().map(|object| RouteView::read(tenant, object)).collect(),
            timers: timers.into_iter().map(|object| TimerView::read(tenant, object)).collect(),
        };
        // On a cluster a function is the last of its objects to appear, and the first to go.
        let is_whole = |trigger: &ObjectMeta, function: &str| {
            !marks::is_managed(trigger) || catalog.functions.iter().any(|found| found.name == function)
        };
        catalog.routes.retain(|route| is_whole(&route.object.metadata, &route.function));
        catalog.timers.retain(|timer| is_whole(&timer.object.metadata, &timer.function));
        Ok(catalog)
    }

    /// By name, or else by id.
    pub fn function(&self, key: &str) -> Result<&FunctionView> {
        let by_id = || key.parse().ok().and_then(|id: Uuid| self.functions.iter().find(|function| function.id == id));
        self.functions
            .iter()
            .find(|function| function.name == key)
            .or_else(by_id)
            .ok_or_else(|| Error::not_found("function", key))
    }

    pub fn timer(&self, name: &str) -> Result<&TimerView> {
        self.timers
            .iter()
            .find(|timer| timer.name == name)
            .ok_or_else(|| Error::not_found(Kind::TimeTrigger.noun(), name))
    }

    pub fn route(&self, name: &str) -> Result<&RouteView> {
        self.routes
            .iter()
            .find(|route| route.name == name)
            .ok_or_else(|| Error::not_found(Kind::HTTPTrigger.noun(), name))
    }

    /// The route that the console API shows as the function's: `<name>-route`, or failing that another one to it.
    pub fn route_of(&self, function: &str) -> Option<&RouteView> {
        let routes = self.routes.iter().filter(|route| route.function == function && !route.opens_invoke);
        routes.min_by_key(|route| route.name.strip_suffix("-route") != Some(function))
    }

    /// The writes that delete a function with all that belongs to it.
    pub(super) fn deletion(&self, translator: &Translator, function: &FunctionView) -> Vec<Write> {
        let routes = self.routes.iter().filter(|route| route.function == function.name);
        let timers = self.timers.iter().filter(|timer| timer.function == function.name);
        routes
            .map(|route| Write::Delete(Kind::HTTPTrigger, route.name.clone()))
            .chain(timers.map(|timer| Write::Delete(Kind::TimeTrigger, timer.name.clone())))
            .chain(
                translator.delete_function(function, self.functions.iter().filter(|other| other.name != function.name)),
            )
            .collect()
    }

    pub(super) fn remove(&mut self, function: &str) {
        self.functions.retain(|other| other.name != function);
        self.routes.retain(|route| route.function != function);
        self.timers.retain(|timer| timer.function != function);
    }

    fn expired(&self) -> Vec<FunctionView> {
        let now = Utc::now();
        self.functions.iter().filter(|function| function.expires_at.is_some_and(|end| end <= now)).cloned().collect()
    }
}

impl Service {
    /// What the tenant has. A function whose TTL has ended is not in it, whether or not the reaper has come.
    pub async fn catalog(&self, tenant: &Tenant) -> Result<Catalog> {
        let mut catalog = Catalog::load(&*self.engine, &self.profile, tenant).await?;
        for function in catalog.expired() {
            catalog.remove(&function.name);
        }
        Ok(catalog)
    }

    /// Applies the writes that `plan` makes of the catalog, and returns what it returns beside them. One tenant's
    /// changes take turns, and `plan` runs again if another replica came in between.
    pub(super) async fn change<T, F>(&self, tenant: &Tenant, plan: impl Fn(Catalog) -> F) -> Result<T>
    where
        F: Future<Output = Result<(Vec<Write>, T)>>,
    {
        let turn = self.directory.lock(tenant).await;
        let mut attempt = 1;
        loop {
            let (writes, result) = plan(self.purged_catalog(tenant, &turn).await?).await?;
            match self.apply(tenant, writes).await {
                Err(error) if error.code == Code::Conflict && attempt < ATTEMPTS => attempt += 1,
                applied => return applied.map(|()| result),
            }
        }
    }

    /// Deletes the functions whose TTL has ended.
    pub(super) async fn purge(&self, tenant: &Tenant) -> Result<()> {
        self.purged_catalog(tenant, &self.directory.lock(tenant).await).await.map(drop)
    }

    pub async fn usage(&self, tenant: &Tenant) -> Result<BTreeMap<Resource, u64>> {
        self.purge(tenant).await?;
        self.engine.usage(tenant).await
    }

    /// The function is gone already, so records that cannot be removed now are left to the reaper's sweep.
    pub(super) async fn forget(&self, tenant: &Tenant, function: Uuid) {
        self.records.forget(tenant, function).await.ok();
    }

    async fn purged_catalog(&self, tenant: &Tenant, _turn: &OwnedMutexGuard<()>) -> Result<Catalog> {
        let mut catalog = Catalog::load(&*self.engine, &self.profile, tenant).await?;
        for function in catalog.expired() {
            let deleted = self.apply(tenant, catalog.deletion(&self.translator(tenant), &function)).await;
            METRICS.reaped.get_or_create(&[("kind", "function"), ("outcome", super::outcome(&deleted))]).inc();
            deleted?;
            tracing::info!(
                namespace = tenant.namespace(),
                function = function.name,
                "deleted a function whose TTL ended"
            );
            self.forget(tenant, function.id).await;
            catalog.remove(&function.name);
        }
        Ok(catalog)
    }

    async fn apply(&self, tenant: &Tenant, writes: Vec<Write>) -> Result<()> {
        let applied = self.engine.apply(tenant, writes).await;
        // Whether a write that got no answer took effect is unknown, but calls must not wait for a store that is down.
        self.refresh(tenant.namespace(), applied.is_ok());
        applied
    }
}
