//! Creating, changing, deleting and running triggers.

use std::{collections::HashMap, future::ready, sync::Arc};

use chrono::{DateTime, Utc};
use fission_crds::TimeTrigger;
use uuid::Uuid;

use super::answer::CallResult;
use super::calls::Calls;
use super::catalog::{Catalog, Part};
use super::catalog_reader::CatalogReader;
use super::catalog_writer::CatalogWriter;
use super::retries::check_retries;
use super::route_cache::RouteCache;
use super::running::CallOrigin;
use crate::auth::Tenant;
use crate::engine::{Background, Call, HeaderMap, HeaderName, HeaderValue};
use crate::error::{Error, Result};
use crate::model::{ObjectName, Subpath};
use crate::origin::Origin;
use crate::records::{CallSource, LastRun, Records};
use crate::translate::{Kind, RouteChanges, RouteView, TimerChanges, TimerView, Translator, Write};

/// It is an annotation, and Kubernetes allows an object 256 KB of those.
const MAX_EVENT: u64 = 32 << 10;

pub struct Triggers {
    scheduler: Arc<dyn Background>,
    reader: Arc<CatalogReader>,
    writer: Arc<CatalogWriter>,
    route_cache: Arc<RouteCache>,
    calls: Arc<Calls>,
    records: Records,
}

impl Triggers {
    pub(super) fn new(
        scheduler: Arc<dyn Background>,
        reader: Arc<CatalogReader>,
        writer: Arc<CatalogWriter>,
        route_cache: Arc<RouteCache>,
        calls: Arc<Calls>,
        records: Records,
    ) -> Arc<Self> {
        Arc::new(Self { scheduler, reader, writer, route_cache, calls, records })
    }

    /// `changes` name the function and the schedule.
    pub async fn create_timer(&self, tenant: &Tenant, name: &ObjectName, changes: TimerChanges) -> Result<TimerView> {
        self.write_trigger(tenant, name.as_str(), changes.function.as_deref(), |translator, catalog| {
            let changes = resolve_function(catalog, &changes)?;
            catalog.check_trigger_name_free(name.as_str())?;
            Ok((Write::Create(checked(tenant, translator.new_timer(name, &changes))?.into()), ()))
        })
        .await?;
        self.reader.timer(tenant, name.as_str()).await
    }

    pub async fn update_timer(&self, tenant: &Tenant, name: &str, changes: TimerChanges) -> Result<TimerView> {
        self.write_trigger(tenant, name, changes.function.as_deref(), |translator, catalog| {
            let timer = translator.change_timer(catalog.timer(name)?, &resolve_function(catalog, &changes)?);
            Ok((Write::Update(checked(tenant, timer)?.into()), ()))
        })
        .await?;
        self.reader.timer(tenant, name).await
    }

    pub async fn delete_timer(&self, tenant: &Tenant, name: &str) -> Result<()> {
        let deleted = self.write_trigger(tenant, name, None, |_, catalog| {
            catalog.timer(name).map(|timer| (Write::delete(Kind::TimeTrigger, &timer.object.metadata), timer.id))
        });
        // If this fails, its last run is deleted with its function.
        self.records.delete_last_run(tenant, deleted.await?).await.ok();
        Ok(())
    }

    /// Calls a time trigger's function as its schedule would.
    pub async fn run_timer(&self, tenant: &Tenant, timer: &TimerView) -> Result<CallResult> {
        let subpath = timer.subpath.parse::<Subpath>().unwrap_or_default().rooted();
        let (path, query) = subpath.split_once('?').unwrap_or((&subpath, ""));
        let name = timer.name.as_str().try_into().map_err(Error::internal)?;
        let mut call = Call {
            method: timer.method.clone(),
            path: percent_encoding::utf8_percent_encode(path, percent_encoding::CONTROLS).to_string(),
            query: query.into(),
            headers: HeaderMap::from_iter([(HeaderName::from_static(crate::supervisor::TIMER_NAME), name)]),
            ..Call::default()
        };
        if let Some(event) = &timer.event {
            call.headers.insert("content-type", HeaderValue::from_static("application/json"));
            (call.body, call.is_direct) = (event.get().to_owned().into(), true);
        }
        let function = self.route_cache.function(tenant, &timer.function).await?;
        self.calls.call(&function, call, CallOrigin { source: CallSource::Cron, trigger: Some(timer.id) }).await
    }

    /// Empty while the trigger is paused.
    pub async fn next_runs(&self, tenant: &Tenant, timer: &TimerView, count: usize) -> Result<Vec<DateTime<Utc>>> {
        self.scheduler.next_ticks(tenant, &timer.object, count).await
    }

    /// By the trigger's id. Empty while history is down, so that triggers can still be read and changed.
    pub async fn last_runs(&self, tenant: &Tenant, timers: &[TimerView]) -> HashMap<Uuid, LastRun> {
        let (mut runs, ids) = (HashMap::new(), Vec::from_iter(timers.iter().map(|timer| timer.id)));
        for (trigger, (id, run)) in self.records.last_runs(tenant, &ids).await.unwrap_or_default() {
            if let Ok(function) = self.route_cache.function(tenant, &id.to_string()).await {
                runs.insert(trigger, LastRun { function: function.name.clone(), ..run });
            }
        }
        runs
    }

    /// A trigger that opens `/invoke/{id}` to callers without a token.
    pub async fn create_invoke_trigger(
        &self,
        tenant: &Tenant,
        name: &ObjectName,
        function: &str,
        enabled: bool,
    ) -> Result<RouteView> {
        self.write_trigger(tenant, name.as_str(), Some(function), |translator, catalog| {
            let trigger = translator.new_invoke_trigger(name, catalog.function(function)?, enabled);
            catalog.check_trigger_name_free(name.as_str())?;
            Ok((Write::Create(trigger.clone().into()), RouteView::read(tenant, trigger)))
        })
        .await
    }

    pub async fn enable_route(&self, tenant: &Tenant, name: &str, enabled: bool) -> Result<()> {
        let changes = RouteChanges { enabled: Some(enabled), ..RouteChanges::default() };
        self.write_trigger(tenant, name, None, |translator, catalog| {
            let trigger = translator.change_route(catalog.route(name)?.object.clone(), &changes);
            Ok((Write::Update(trigger.into()), ()))
        })
        .await
    }

    /// A function's last route is made private first: with no route, `public_route` would open `/invoke/{id}` to every
    /// method. That takes a change of its own, since one that deletes cannot update.
    pub async fn delete_route(&self, tenant: &Tenant, name: &str) -> Result<()> {
        let plan = |catalog: Catalog| async move {
            let route = catalog.route(name)?;
            let is_last = catalog
                .routes
                .iter()
                .filter(|other| other.is_route_of(&route.function))
                .map(|other| &other.name)
                .eq([name]);
            let Some(function) =
                catalog.function(&route.function).ok().filter(|function| is_last && function.settings.public_route)
            else {
                return Ok((vec![Write::delete(Kind::HTTPTrigger, &route.object.metadata)], true));
            };
            Ok((vec![self.writer.translator(tenant).make_route_private(function)], false))
        };
        while !self.writer.change(tenant, &[Part::Trigger(name.into())], None, plan).await? {}
        Ok(())
    }

    /// A change of one write. The plan sees that trigger, and that function.
    async fn write_trigger<T>(
        &self,
        tenant: &Tenant,
        name: &str,
        function: Option<&str>,
        plan: impl Fn(&Translator, &Catalog) -> Result<(Write, T)>,
    ) -> Result<T> {
        let plan = |catalog: Catalog| {
            if let Some(named) = function {
                Origin::check_reaches(named, catalog.function(named).as_ref().map(|function| &*function.name))?;
            }
            plan(&self.writer.translator(tenant), &catalog).map(|(write, result)| (vec![write], result))
        };
        let mut parts = vec![Part::Trigger(name.into())];
        parts.extend(function.map(|key| Part::Function(key.into())));
        self.writer.change(tenant, &parts, None, |catalog| ready(plan(catalog))).await
    }
}

/// Checks the trigger as a change would leave it.
fn checked(tenant: &Tenant, trigger: TimeTrigger) -> Result<TimeTrigger> {
    let TimerView { method, event, retries, object, .. } = TimerView::read(tenant, trigger);
    check_retries(retries)?;
    match event {
        Some(event) if event.get().len() as u64 > MAX_EVENT => Err(Error::too_large("a schedule's event", MAX_EVENT)),
        Some(_) if method == "GET" || method == "HEAD" => {
            Err(Error::invalid(format!("a schedule's event is its call's body, and the method {method} has none")))
        }
        _ => Ok(object),
    }
}

/// Checks that the function in `changes` exists, and replaces its id with its name.
fn resolve_function(catalog: &Catalog, changes: &TimerChanges) -> Result<TimerChanges> {
    let function = changes.function.as_deref().map(|key| catalog.function(key)).transpose()?;
    Ok(TimerChanges { function: function.map(|function| function.name.clone()), ..changes.clone() })
}
