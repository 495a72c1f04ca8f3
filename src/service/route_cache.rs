//! Each tenant's functions and routes in memory, so that a warm call touches no store.
//!
//! A tenant's table is read whole at its first call. After a change, or when a call finds nothing in it, only that
//! part is read again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{ConstantBuilder, Retryable};
use foldhash::HashMap;
use parking_lot::RwLock;
use tokio::sync::Mutex;
use uuid::Uuid;

use super::callable::Callable;
use super::catalog::Part;
use super::catalog_reader::CatalogReader;
use super::host_label::name_in;
use super::resolution::{Resolution, taken_as};
use super::route_table::RouteTable;
use crate::auth::Tenant;
use crate::engine::Target;
use crate::error::{Error, Result};
use crate::model::{Captures, Route};
use crate::translate::FunctionView;

/// Callers without a token can make us read one tenant's store no more often than this.
const ANONYMOUS_READ_INTERVAL: Duration = Duration::from_secs(1);
/// With more, the whole table is read.
const MAX_STALE_PARTS: usize = 256;
const RELOAD_BACKOFF: ConstantBuilder = ConstantBuilder::new().with_delay(Duration::from_secs(2)).without_max_times();

pub struct RouteCache {
    reader: Arc<CatalogReader>,
    by_namespace: RwLock<HashMap<String, Arc<TenantEntry>>>,
}

struct TenantEntry {
    tenant: Tenant,
    state: RwLock<State>,
    load_lock: Mutex<()>,
}

#[derive(Default)]
struct State {
    table: RouteTable,
    /// Whether all of it has been read.
    is_read: bool,
    /// When a caller without a token last had a part read, and the generation whose table has that.
    anonymous_read: Option<(Instant, u64)>,
    /// Grows with each reason to read the store again.
    generation: u64,
    /// That at which the table's last read began.
    table_generation: u64,
    /// An older table lacks a change that we have acknowledged, and may not be used.
    min_generation: u64,
    /// Each with the generation from which it is stale.
    stale_parts: HashMap<Part, u64>,
    /// The same for the whole table.
    all_stale: u64,
}

/// How new an answer must be.
#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    Cached,
    /// For a caller without a token: read now, unless such a caller caused a read within the last second.
    Recent,
    /// Read from the store now.
    Current,
}

impl RouteCache {
    pub(super) fn new(reader: Arc<CatalogReader>) -> Arc<Self> {
        Arc::new(Self { reader, by_namespace: RwLock::default() })
    }

    /// By name, or else by id. A miss reads the store once, since another replica may just have made it.
    pub async fn function(&self, tenant: &Tenant, key: &str) -> Result<Arc<Callable>> {
        let find = |table: &RouteTable| table.by_name(key).or_else(|| table.by_id(key.parse().ok()?));
        for freshness in [Freshness::Cached, Freshness::Current] {
            if let Some(function) = self.read(tenant, freshness, |_| Some(Part::Function(key.into())), find).await? {
                return Ok(function);
            }
        }
        Err(Error::not_found("function", key))
    }

    pub(super) async fn function_by_name(
        &self,
        tenant: &Tenant,
        name: &str,
        freshness: Freshness,
    ) -> Result<Option<Arc<Callable>>> {
        // One that the table has is read alone, so that a schedule's ticks do not read the others.
        let age = self.entry(tenant).state.read().table.age_of(name);
        let freshness = match (freshness, age) {
            (Freshness::Recent, Some(age)) if age < ANONYMOUS_READ_INTERVAL => Freshness::Cached,
            (Freshness::Recent, Some(_)) => Freshness::Current,
            _ => freshness,
        };
        self.read(tenant, freshness, |_| Some(Part::Function(name.into())), |table| table.by_name(name)).await
    }

    pub async fn function_by_id(
        &self,
        tenant: &Tenant,
        id: Uuid,
        freshness: Freshness,
    ) -> Result<Option<Arc<Callable>>> {
        let part =
            |table: &RouteTable| Some(Part::Function(table.by_id(id).map_or(id.to_string(), |it| it.name.clone())));
        self.read(tenant, freshness, part, |table| table.by_id(id)).await
    }

    /// `path` starts with the tenant's prefix.
    pub async fn resolve(&self, tenant: &Tenant, method: &str, path: &str, freshness: Freshness) -> Result<Resolution> {
        let part = |_: &RouteTable| {
            let mut stems = Vec::new();
            Route::find_by_stem(path, |stem| {
                stems.push(stem.to_owned());
                None::<()>
            });
            Some(Part::Stems(stems))
        };
        self.read(tenant, freshness, part, |table| Resolution::of_path(table, method, path)).await
    }

    /// For a request to a function's own host name. `None` if no function has that label.
    pub async fn resolve_host(
        &self,
        tenant: &Tenant,
        label: &str,
        method: &str,
        path: &str,
        freshness: Freshness,
    ) -> Result<Option<Resolution>> {
        let resolve = |table: &RouteTable| {
            let function = table.by_host(label)?;
            let own = table.routes_of(&function.name).iter().filter(|route| taken_as(&route.methods, method).is_some());
            let captures = Captures::on_host(own.map(|route| &route.pattern), tenant.prefix(), path);
            Some(Resolution::within(&function.route_access, &function, method, captures))
        };
        let part = |table: &RouteTable| {
            let known = table.by_host(label).map(|function| function.name.clone());
            known.or_else(|| name_in(label).map(String::from)).map(Part::Function)
        };
        self.read(tenant, freshness, part, resolve).await
    }

    /// Grows with every change to the tenant's objects that this replica makes or is told of.
    pub(super) fn generation(&self, tenant: &Tenant) -> u64 {
        self.entry(tenant).state.read().generation
    }

    /// Reads those parts again in the background, or else the whole table. Calls use the old ones meanwhile.
    pub(super) fn refresh(self: &Arc<Self>, namespace: &str, parts: Option<Vec<Part>>) {
        let Some(entry) = self.existing_entry(namespace) else { return };
        let generation = entry.state.write().mark_stale(parts);
        self.spawn_reload(entry, generation);
    }

    /// Reads those parts again in the background. Calls wait for that.
    pub(super) fn invalidate(self: &Arc<Self>, namespace: &str, parts: Vec<Part>) {
        let Some(entry) = self.existing_entry(namespace) else { return };
        let generation = {
            let mut state = entry.state.write();
            state.min_generation = state.mark_stale(Some(parts));
            state.min_generation
        };
        self.spawn_reload(entry, generation);
    }

    /// For a function just read from the store: a client that was shown a new revision must not then call the old one.
    pub(super) fn invalidate_if_outdated(self: &Arc<Self>, tenant: &Tenant, function: &FunctionView) {
        let cached = self.entry(tenant).state.read().table.by_id(function.id);
        let revision = |cached: &Callable| cached.target.as_ref().map(|target| target.revision.clone());
        let stored = |function: &FunctionView| Target::of(function).map(|target| target.revision);
        let is_current = |cached: &Callable| {
            revision(cached) == stored(function)
                && cached.candidate.as_ref().map(|(percent, candidate)| (*percent, revision(candidate)))
                    == function.candidate.as_ref().map(|candidate| (candidate.percent, stored(&candidate.function)))
        };
        if cached.is_some_and(|cached| !is_current(&cached)) {
            self.invalidate(tenant.namespace(), vec![Part::Function(function.name.clone())]);
        }
    }

    pub(super) fn remove(&self, namespace: &str) {
        self.by_namespace.write().remove(namespace);
    }

    fn existing_entry(&self, namespace: &str) -> Option<Arc<TenantEntry>> {
        self.by_namespace.read().get(namespace).cloned()
    }

    fn entry(&self, tenant: &Tenant) -> Arc<TenantEntry> {
        let new =
            || Arc::new(TenantEntry { tenant: tenant.clone(), state: RwLock::default(), load_lock: Mutex::default() });
        self.existing_entry(tenant.namespace())
            .unwrap_or_else(|| self.by_namespace.write().entry(tenant.namespace().into()).or_insert_with(new).clone())
    }

    fn spawn_reload(self: &Arc<Self>, entry: Arc<TenantEntry>, generation: u64) {
        let never_called = !entry.state.read().is_read && entry.load_lock.try_lock().is_ok();
        if never_called {
            return;
        }
        let cache = self.clone();
        tokio::spawn(async move {
            let load = || cache.load(&entry, generation);
            // A later change has a task of its own.
            load.retry(RELOAD_BACKOFF).when(|_| entry.state.read().generation == generation).await.ok();
        });
    }

    /// `part` says what a current answer depends on; `None` is the whole table.
    async fn read<T>(
        &self,
        tenant: &Tenant,
        freshness: Freshness,
        part: impl FnOnce(&RouteTable) -> Option<Part>,
        answer: impl FnOnce(&RouteTable) -> T,
    ) -> Result<T> {
        let entry = self.entry(tenant);
        let wanted = if freshness == Freshness::Cached {
            let state = entry.state.read();
            if state.satisfies(state.min_generation) {
                return Ok(answer(&state.table));
            }
            state.min_generation
        } else {
            let (mut state, is_anonymous) = (entry.state.write(), freshness == Freshness::Recent);
            match state.anonymous_read.filter(|(at, _)| is_anonymous && at.elapsed() < ANONYMOUS_READ_INTERVAL) {
                Some((_, generation)) => generation.max(state.min_generation),
                None => {
                    let parts = part(&state.table).map(|part| vec![part]);
                    let generation = state.mark_stale(parts);
                    if is_anonymous {
                        state.anonymous_read = Some((Instant::now(), generation));
                    }
                    generation
                }
            }
        };
        // Boxed, to keep a warm call's future small.
        Box::pin(self.load(&entry, wanted)).await?;
        Ok(answer(&entry.state.read().table))
    }

    /// Brings the table to the generation `wanted` or later. Callers that arrive together share one read.
    async fn load(&self, entry: &TenantEntry, wanted: u64) -> Result<()> {
        let (_lock, tenant) = (entry.load_lock.lock().await, &entry.tenant);
        let (generation, parts) = {
            let state = entry.state.read();
            if state.satisfies(wanted) {
                return Ok(());
            }
            (state.generation, state.parts_to_read())
        };
        let Some(parts) = parts else {
            let mut table = RouteTable::default();
            table.insert(tenant, self.reader.catalog(tenant).await?);
            let mut state = entry.state.write();
            std::mem::swap(&mut state.table, &mut table);
            state.is_read = true;
            state.mark_read(generation);
            return Ok(());
        };
        let catalog = self.reader.parts(tenant, &parts).await?;
        let mut state = entry.state.write();
        for part in &parts {
            if let Part::Function(name) = part {
                state.table.remove(name);
            }
        }
        state.table.insert(tenant, catalog);
        state.mark_read(generation);
        Ok(())
    }
}

impl State {
    fn satisfies(&self, generation: u64) -> bool {
        self.is_read && self.table_generation >= generation
    }

    /// `None` is the whole table. Returns the generation whose table has them anew.
    fn mark_stale(&mut self, parts: Option<Vec<Part>>) -> u64 {
        self.generation += 1;
        match parts.filter(|parts| self.stale_parts.len() + parts.len() <= MAX_STALE_PARTS) {
            Some(parts) => self.stale_parts.extend(parts.into_iter().map(|part| (part, self.generation))),
            None => self.all_stale = self.generation,
        }
        self.generation
    }

    /// The stale parts, and the functions that the table has in them. `None` is the whole table.
    fn parts_to_read(&self) -> Option<Vec<Part>> {
        let known = self.stale_parts.keys().flat_map(|part| self.table.functions_in(part)).map(Part::Function);
        let is_enough = self.satisfies(self.all_stale);
        is_enough.then(|| self.stale_parts.keys().cloned().chain(known).collect())
    }

    fn mark_read(&mut self, generation: u64) {
        self.table_generation = generation;
        self.stale_parts.retain(|_, since| *since > generation);
    }
}
