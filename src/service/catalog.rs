//! A tenant's functions and triggers as the store has them.

use chrono::Utc;
use kube::core::ObjectMeta;
use uuid::Uuid;

use super::Service;
use crate::auth::Tenant;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::translate::{FunctionView, Kind, Object, PodSettings, RouteView, TimerView, Translator, Write, annotations};

pub struct Catalog {
    pub functions: Vec<FunctionView>,
    pub routes: Vec<RouteView>,
    pub timers: Vec<TimerView>,
}

impl Catalog {
    /// Everything, expired or not.
    pub(super) async fn load(engine: &Engine, pod_settings: &PodSettings, tenant: &Tenant) -> Result<Self> {
        let (functions, routes, timers) = tokio::try_join!(
            engine.objects.read_all(tenant),
            engine.objects.read_all(tenant),
            engine.objects.read_all(tenant)
        )?;
        let mut catalog = Self {
            functions: functions.into_iter().map(|object| FunctionView::read(tenant, pod_settings, object)).collect(),
            routes: routes.into_iter().map(|object| RouteView::read(tenant, object)).collect(),
            timers: timers.into_iter().map(|object| TimerView::read(tenant, object)).collect(),
        };
        // On a cluster a function is the last of its objects to appear, and the first to go.
        let is_whole = |trigger: &ObjectMeta, function: &str| {
            !annotations::is_managed(trigger) || catalog.functions.iter().any(|found| found.name == function)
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
        let routes = self.routes.iter().filter(|route| route.is_route_of(function));
        routes.min_by_key(|route| route.name.strip_suffix("-route") != Some(function))
    }

    /// The writes that delete a function with all that belongs to it.
    pub(super) fn deletion(&self, translator: &Translator, function: &FunctionView) -> Vec<Write> {
        let routes = self.routes.iter().filter(|route| route.function == function.name);
        let timers = self.timers.iter().filter(|timer| timer.function == function.name);
        routes
            .map(|route| Write::delete(Kind::HTTPTrigger, &route.object.metadata))
            .chain(timers.map(|timer| Write::delete(Kind::TimeTrigger, &timer.object.metadata)))
            .chain(
                translator.delete_function(function, self.functions.iter().filter(|other| other.name != function.name)),
            )
            .collect()
    }

    /// Takes in the functions and routes that `writes` create or update.
    pub(super) fn apply(&mut self, tenant: &Tenant, pod_settings: &PodSettings, writes: &[Write]) {
        for write in writes {
            let (Write::Create(object) | Write::Update(object)) = write else { continue };
            match object {
                Object::Function(function) => {
                    self.functions.retain(|other| other.name != object.name());
                    self.functions.push(FunctionView::read(tenant, pod_settings, (**function).clone()));
                }
                Object::HTTPTrigger(route) => {
                    self.routes.retain(|other| other.name != object.name());
                    self.routes.push(RouteView::read(tenant, (**route).clone()));
                }
                _ => {}
            }
        }
    }

    pub(super) fn remove(&mut self, function: &str) {
        self.functions.retain(|other| other.name != function);
        self.routes.retain(|route| route.function != function);
        self.timers.retain(|timer| timer.function != function);
    }

    /// Returns whether there were any.
    pub(super) fn hide_expired(&mut self) -> bool {
        let expired = self.expired();
        expired.iter().for_each(|function| self.remove(&function.name));
        !expired.is_empty()
    }

    pub(super) fn expired(&self) -> Vec<FunctionView> {
        self.functions.iter().filter(|function| function.has_expired(Utc::now())).cloned().collect()
    }
}

impl Service {
    /// What the tenant has. A function whose TTL has ended is not in it, whether or not the reaper has come.
    pub async fn catalog(&self, tenant: &Tenant) -> Result<Catalog> {
        let mut catalog = Catalog::load(&self.engine, &self.pod_settings, tenant).await?;
        catalog.hide_expired();
        Ok(catalog)
    }

    /// As [`Catalog::function`], without reading the rest.
    pub async fn function(&self, tenant: &Tenant, key: &str) -> Result<FunctionView> {
        let live = |object| {
            Some(FunctionView::read(tenant, &self.pod_settings, object)).filter(|found| !found.has_expired(Utc::now()))
        };
        let mut found = self.engine.objects.read(tenant, key).await?.and_then(live);
        if let (None, Ok(id)) = (&found, key.parse::<Uuid>()) {
            found =
                self.engine.objects.read_all(tenant).await?.into_iter().filter_map(live).find(|found| found.id == id);
        }
        found.inspect(|function| self.note_read(tenant, function)).ok_or_else(|| Error::not_found("function", key))
    }

    /// As [`Catalog::timer`], without reading the rest.
    pub(super) async fn timer(&self, tenant: &Tenant, name: &str) -> Result<TimerView> {
        let found = self.engine.objects.read(tenant, name).await?.map(|object| TimerView::read(tenant, object));
        found.ok_or_else(|| Error::not_found(Kind::TimeTrigger.noun(), name))
    }
}
