//! Creating, changing, deleting and running triggers.

use std::{collections::HashMap, future::ready, sync::Arc};

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::answer::CallResult;
use super::calls::Calls;
use super::catalog::Catalog;
use super::catalog_reader::CatalogReader;
use super::catalog_writer::CatalogWriter;
use super::route_cache::RouteCache;
use super::running::CallOrigin;
use crate::auth::Tenant;
use crate::engine::{Background, Call, HeaderMap, HeaderName};
use crate::error::{Error, Result};
use crate::model::{ObjectName, Subpath};
use crate::records::{CallSource, LastRun, Records};
use crate::translate::{Kind, RouteChanges, RouteView, TimerChanges, TimerView, Translator, Write};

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
        self.write_trigger(tenant, |translator, catalog| {
            let changes = resolve_function(catalog, &changes)?;
            catalog.check_trigger_name_free(name.as_str())?;
            Ok((Write::Create(translator.new_timer(name, &changes).into()), ()))
        })
        .await?;
        self.reader.timer(tenant, name.as_str()).await
    }

    pub async fn update_timer(&self, tenant: &Tenant, name: &str, changes: TimerChanges) -> Result<TimerView> {
        self.write_trigger(tenant, |translator, catalog| {
            let timer = translator.change_timer(catalog.timer(name)?, &resolve_function(catalog, &changes)?);
            Ok((Write::Update(timer.into()), ()))
        })
        .await?;
        self.reader.timer(tenant, name).await
    }

    pub async fn delete_timer(&self, tenant: &Tenant, name: &str) -> Result<()> {
        let deleted = self.write_trigger(tenant, |_, catalog| {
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
        let call = Call {
            method: timer.method.clone(),
            path: percent_encoding::utf8_percent_encode(path, percent_encoding::CONTROLS).to_string(),
            query: query.into(),
            headers: HeaderMap::from_iter([(HeaderName::from_static(crate::supervisor::TIMER_NAME), name)]),
            ..Call::default()
        };
        let function = self.route_cache.function(tenant, &timer.function).await?;
        self.calls.call(&function, call, CallOrigin { source: CallSource::Cron, trigger: Some(timer.id) }).await
    }

    /// Empty while the trigger is paused.
    pub async fn next_runs(&self, tenant: &Tenant, timer: &TimerView, count: usize) -> Result<Vec<DateTime<Utc>>> {
        self.scheduler.next_ticks(tenant, &timer.object, count).await
    }

    /// By the trigger's id. Empty while history is down, so that triggers can still be read and changed.
    pub async fn last_runs(&self, tenant: &Tenant) -> HashMap<Uuid, LastRun> {
        self.records.last_runs(tenant).await.unwrap_or_default()
    }

    /// A trigger that opens `/invoke/{id}` to callers without a token.
    pub async fn create_invoke_trigger(
        &self,
        tenant: &Tenant,
        name: &ObjectName,
        function: &str,
        enabled: bool,
    ) -> Result<RouteView> {
        self.write_trigger(tenant, |translator, catalog| {
            let trigger = translator.new_invoke_trigger(name, catalog.function(function)?, enabled);
            catalog.check_trigger_name_free(name.as_str())?;
            Ok((Write::Create(trigger.clone().into()), RouteView::read(tenant, trigger)))
        })
        .await
    }

    pub async fn enable_route(&self, tenant: &Tenant, name: &str, enabled: bool) -> Result<()> {
        let changes = RouteChanges { enabled: Some(enabled), ..RouteChanges::default() };
        self.write_trigger(tenant, |translator, catalog| {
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
        while !self.writer.change(tenant, None, plan).await? {}
        Ok(())
    }

    /// A change of one write.
    async fn write_trigger<T>(
        &self,
        tenant: &Tenant,
        plan: impl Fn(&Translator, &Catalog) -> Result<(Write, T)>,
    ) -> Result<T> {
        let plan =
            |catalog| plan(&self.writer.translator(tenant), &catalog).map(|(write, result)| (vec![write], result));
        self.writer.change(tenant, None, |catalog| ready(plan(catalog))).await
    }
}

/// Checks that the function in `changes` exists, and replaces its id with its name.
fn resolve_function(catalog: &Catalog, changes: &TimerChanges) -> Result<TimerChanges> {
    let function = changes.function.as_deref().map(|key| catalog.function(key)).transpose()?;
    Ok(TimerChanges { function: function.map(|function| function.name.clone()), ..changes.clone() })
}
