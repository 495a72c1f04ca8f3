//! Which versions have an outdated build, and waiting for their rebuilds. `rebuilder` makes those.

use std::collections::HashSet;
use std::{sync::Arc, time::Duration};

use chrono::{DateTime, TimeDelta, Utc};
use foldhash::HashMap;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::callable::Callable;
use super::catalog_reader::CatalogReader;
use super::limits::ServiceLimits;
use super::project_builder::ProjectBuilder;
use super::route_cache::{Freshness, RouteCache};
use super::version_history::no_such_version;
use crate::auth::Tenant;
use crate::engine::{Call, Invoker, ObjectStore};
use crate::error::{Code, Detail, Error, Result};
use crate::model::Language;
use crate::records::{RebuildPayload, Records, Urgency, Version};
use crate::status::Check;
use crate::translate::FunctionView;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const UPGRADE_INTERVAL: Duration = Duration::from_secs(1);
const UPGRADE_RETRY_DELAY: Duration = Duration::from_secs(5);
/// For this long after a failure, calls get its cause and start no new attempt.
const FAILURE_TTL: TimeDelta = TimeDelta::minutes(1);

pub struct Rebuilds {
    builder: Arc<ProjectBuilder>,
    invoker: Arc<dyn Invoker>,
    objects: Arc<dyn ObjectStore>,
    reader: Arc<CatalogReader>,
    route_cache: Arc<RouteCache>,
    records: Records,
    limits: Arc<ServiceLimits>,
    /// A failure from before this says little: the operator may have fixed its cause.
    started_at: DateTime<Utc>,
    /// By function. Its waiting calls take turns, so that only one polls the database.
    turns: parking_lot::Mutex<HashMap<Uuid, Arc<Mutex<()>>>>,
}

impl Rebuilds {
    pub(super) fn new(
        builder: Arc<ProjectBuilder>,
        invoker: Arc<dyn Invoker>,
        objects: Arc<dyn ObjectStore>,
        reader: Arc<CatalogReader>,
        route_cache: Arc<RouteCache>,
        records: Records,
        limits: Arc<ServiceLimits>,
    ) -> Arc<Self> {
        let (started_at, turns) = (Utc::now(), Default::default());
        Arc::new(Self { builder, invoker, objects, reader, route_cache, records, limits, started_at, turns })
    }

    /// The tenant's that have not succeeded yet, by function name and version.
    pub async fn list(&self, tenant: &Tenant) -> Result<Vec<(String, RebuildPayload)>> {
        let functions = self.reader.catalog(tenant).await?.functions;
        let name = |id| Some(functions.iter().find(|function| function.id == id)?.name.clone());
        let stored = self.records.rebuilds(tenant).await?;
        let mut named: Vec<_> = stored.into_iter().filter_map(|(id, rebuild)| Some((name(id)?, rebuild))).collect();
        named.sort_by_cached_key(|(name, rebuild)| (name.clone(), rebuild.version));
        Ok(named)
    }

    /// A line of `/status` while any are left. Anyone may read it, so it names none.
    pub(super) async fn status(&self) -> Option<Check> {
        let (left, failed) = self.records.count_rebuilds().await.ok().filter(|(left, _)| *left > 0)?;
        let found = match failed {
            0 => Ok(format!("{left} left")),
            _ => Err(format!("{left} left, of which {failed} failed; the server's log has each cause")),
        };
        Some(Check::new("rebuilds", found))
    }

    /// Queues every outdated version, the active ones first, until this future is dropped. A failure has been logged
    /// where it arose.
    pub(super) async fn queue_outdated(&self) {
        let mut tenants = HashSet::new();
        loop {
            tenants.extend(self.objects.tenants_to_upgrade().await.unwrap_or_default());
            tenants = self.queue_outdated_of(&tenants).await;
            sleep(if tenants.is_empty() { UPGRADE_INTERVAL } else { UPGRADE_RETRY_DELAY }).await;
        }
    }

    /// Returns the tenants for which it failed.
    async fn queue_outdated_of(&self, tenants: &HashSet<Tenant>) -> HashSet<Tenant> {
        let (mut outdated, mut failed) = (Vec::new(), HashSet::new());
        for tenant in tenants {
            let find = async {
                for function in self.reader.catalog(tenant).await?.functions {
                    let numbers = self.outdated_versions(tenant, &function).await?.into_iter();
                    outdated.extend(numbers.map(|(urgency, number)| (urgency, tenant, function.id, number)));
                }
                Ok::<_, Error>(())
            };
            failed.extend(find.await.is_err().then(|| tenant.clone()));
        }
        outdated.sort_by_key(|(urgency, ..)| *urgency);
        for (urgency, tenant, function, number) in outdated {
            if self.records.queue_rebuild(tenant, function, number, urgency).await.is_err() {
                failed.insert(tenant.clone());
            }
        }
        failed
    }

    async fn outdated_versions(&self, tenant: &Tenant, function: &FunctionView) -> Result<Vec<(Urgency, u32)>> {
        let running = function.sides().filter(|side| self.builder.runs_old_build(side));
        let active: Vec<_> = running.filter_map(|side| side.version).collect();
        let stored = self.records.stored_versions(tenant, Some(function.id)).await?;
        let versions = stored.iter().map(|stored| &stored.version);
        let others = versions
            .filter(|version| self.builder.needs_rebuild(function, version) && !active.contains(&version.number));
        let others = others.map(|version| (Urgency::Inactive, version.number));
        Ok(active.iter().copied().map(|number| (Urgency::Active, number)).chain(others).collect())
    }

    /// The function once it can run; at once, and from memory, unless it is outdated. The inner `Err` is a rebuild that
    /// failed, which is the call's outcome. The outer one refuses the call.
    pub(super) async fn runnable(
        &self,
        function: &Arc<Callable>,
        call: &Call,
        is_draining: impl Fn() -> bool,
    ) -> Result<Result<Arc<Callable>>> {
        if !self.blocks(function, call) {
            return Ok(Ok(function.clone()));
        }
        // Boxed, to keep a warm call's future small.
        match Box::pin(self.rebuilt_function(function, is_draining)).await {
            Err(refusal) if refusal.code != Code::FunctionError => Err(refusal),
            outcome => Ok(outcome),
        }
    }

    fn blocks(&self, function: &Callable, call: &Call) -> bool {
        let is_go = || function.target.as_ref().is_some_and(|target| target.language == Some(Language::Go));
        // An adapter takes no route parameters from a plain request.
        let cannot_run = || if self.invoker.runs_old_programs() { !call.params.is_empty() } else { is_go() };
        (function.is_outdated && cannot_run()) || self.is_for_another_interpreter(function)
    }

    fn is_for_another_interpreter(&self, function: &Callable) -> bool {
        let language = function.target.as_ref().and_then(|target| target.language);
        language.is_some_and(|language| !self.builder.fits(language, function.built_for.as_deref()))
    }

    async fn rebuilt_function(&self, function: &Callable, is_draining: impl Fn() -> bool) -> Result<Arc<Callable>> {
        let Callable { tenant, id, .. } = function;
        let since = self.started_at.max(Utc::now() - FAILURE_TTL);
        let turn = self.turns.lock().entry(*id).or_default().clone();
        // The map has one reference, and the call whose turn it is has another.
        if Arc::strong_count(&turn) > self.limits.max_queue.saturating_add(2) {
            return Err(still_rebuilding());
        }
        let wait = async {
            let _turn = turn.lock().await;
            loop {
                let current = self.route_cache.read_again(function, Freshness::Cached).await?;
                let Some(number) =
                    current.version.filter(|_| current.is_outdated || self.is_for_another_interpreter(&current))
                else {
                    return Ok(current);
                };
                // No rebuild starts during a shutdown, which waits for this call.
                if is_draining() {
                    return Err(Error::draining());
                }
                self.prioritize(tenant, *id, number, since, Code::FunctionError).await?;
            }
        };
        timeout(self.limits.max_queue_wait, wait).await.unwrap_or_else(|_| Err(still_rebuilding()))
    }

    /// The version once its output is current. A rebuild that failed earlier is tried again first.
    pub(super) async fn rebuilt_version(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        number: u32,
    ) -> Result<Version> {
        let since = Utc::now();
        loop {
            let version = self.records.version(tenant, function.id, number).await?;
            let version = version.ok_or_else(|| no_such_version(number))?;
            if !self.builder.needs_rebuild(function, &version) {
                return Ok(version);
            }
            if (Utc::now() - since).to_std().is_ok_and(|waited| waited > self.limits.max_queue_wait) {
                return Err(still_rebuilding());
            }
            self.prioritize(tenant, function.id, number, since, Code::NotReady).await?;
        }
    }

    /// Puts the rebuild first in the queue and waits a moment. Fails with `code` if an attempt has failed after `since`.
    async fn prioritize(&self, tenant: &Tenant, id: Uuid, number: u32, since: DateTime<Utc>, code: Code) -> Result<()> {
        if let Some(failure) = self.records.rebuild_failure(id, number).await?.filter(|failure| failure.at >= since) {
            let message = format!("version {number} must be rebuilt for this server, and that failed");
            return Err(Error::new(code, format!("{message}: {}", failure.cause)));
        }
        self.records.queue_rebuild(tenant, id, number, Urgency::Awaited).await?;
        sleep(POLL_INTERVAL).await;
        Ok(())
    }
}

fn still_rebuilding() -> Error {
    Error::new(Code::QueueFull, "the function's code is being rebuilt; try again shortly").with(Detail::RetryAfter(5))
}
