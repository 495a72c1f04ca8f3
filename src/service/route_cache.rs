//! Each tenant's functions and routes in memory, so that a warm call touches no store.
//!
//! A tenant's table is read whole: at its first call, after each change, and when a call finds nothing in it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use backon::{ConstantBuilder, Retryable};
use chrono::{DateTime, Utc};
use foldhash::HashMap;
use parking_lot::RwLock;
use tokio::sync::Mutex;
use uuid::Uuid;

use super::catalog::Catalog;
use super::catalog_reader::CatalogReader;
use super::host_label::host_label;
use crate::auth::Tenant;
use crate::engine::Target;
use crate::error::{Error, Result};
use crate::model::{Captures, HandlerStyle, Language, Route};
use crate::translate::{FunctionView, PublicAccess};

/// Callers without a token can make us read one tenant's store no more often than this.
const ANONYMOUS_READ_INTERVAL: Duration = Duration::from_secs(1);
const RELOAD_BACKOFF: ConstantBuilder = ConstantBuilder::new().with_delay(Duration::from_secs(2)).without_max_times();

pub struct RouteCache {
    reader: Arc<CatalogReader>,
    by_namespace: RwLock<HashMap<String, Arc<TenantEntry>>>,
}

struct TenantEntry {
    tenant: Tenant,
    table: RwLock<Option<Arc<RouteTable>>>,
    /// Grows with each reason to read the store again. A table carries the generation at which its read began.
    generation: AtomicU64,
    /// An older table lacks a change that we have acknowledged, and may not be used.
    min_generation: AtomicU64,
    load_lock: Mutex<()>,
}

struct RouteTable {
    generation: u64,
    read_at: Instant,
    functions: Vec<Arc<Callable>>,
    /// Each with its methods, the most specific first.
    routes: Vec<(Route, Vec<String>, Arc<Callable>)>,
}

/// What a call needs to know of a function.
pub struct Callable {
    pub tenant: Tenant,
    pub id: Uuid,
    pub name: String,
    pub is_app: bool,
    host_label: String,
    public_route: bool,
    pub access: PublicAccess,
    /// What its routes take, with or without a token.
    route_access: PublicAccess,
    pub(super) version: Option<u32>,
    pub(super) is_outdated: bool,
    pub(super) built_for: Option<String>,
    pub(super) target: Option<Target>,
    /// The end of a suspension changes each function that has a TTL, and so brings a new table.
    expires_at: Option<DateTime<Utc>>,
}

/// How new an answer must be.
#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    Cached,
    /// Read within the last second. For a caller without a token.
    Recent,
    /// Read from the store now.
    Current,
}

pub struct Found {
    pub function: Arc<Callable>,
    pub captures: Captures,
    /// A HEAD to a route that lists GET and not HEAD: the function knows only GET.
    pub head_as_get: bool,
}

pub enum Resolution {
    Found(Found),
    /// The path matches only routes with other methods.
    WrongMethod {
        allow: Vec<String>,
        public: bool,
    },
    Missing,
}

impl RouteCache {
    pub(super) fn new(reader: Arc<CatalogReader>) -> Arc<Self> {
        Arc::new(Self { reader, by_namespace: RwLock::default() })
    }

    /// By name, or else by id. A miss reads the store once, since another replica may just have made it.
    pub async fn function(&self, tenant: &Tenant, key: &str) -> Result<Arc<Callable>> {
        for freshness in [Freshness::Cached, Freshness::Current] {
            let table = self.table(tenant, freshness).await?;
            let by_id = || key.parse().ok().and_then(|id: Uuid| table.find(|function| function.id == id));
            if let Some(function) = table.find(|function| function.name == key).or_else(by_id) {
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
        Ok(self.table(tenant, freshness).await?.find(|function| function.name == name))
    }

    pub async fn function_by_id(
        &self,
        tenant: &Tenant,
        id: Uuid,
        freshness: Freshness,
    ) -> Result<Option<Arc<Callable>>> {
        Ok(self.table(tenant, freshness).await?.find(|function| function.id == id))
    }

    /// `path` starts with the tenant's prefix.
    pub async fn resolve(&self, tenant: &Tenant, method: &str, path: &str, freshness: Freshness) -> Result<Resolution> {
        let (mut allow, mut public) = (Vec::new(), true);
        for (route, methods, function) in &self.table(tenant, freshness).await?.routes {
            let Some(captures) = route.captures(path).filter(|_| function.is_live()) else { continue };
            if let Some(taken) = taken_as(methods, method) {
                return Ok(Resolution::Found(Found {
                    function: function.clone(),
                    captures,
                    head_as_get: taken != method,
                }));
            }
            allow.extend(methods.iter().filter(|method| !allow.contains(*method)).cloned().collect::<Vec<_>>());
            public &= function.public_route;
        }
        Ok(if allow.is_empty() { Resolution::Missing } else { Resolution::WrongMethod { allow, public } })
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
        let table = self.table(tenant, freshness).await?;
        let Some(function) = table.find(|function| function.host_label == label) else { return Ok(None) };
        let own = table
            .routes
            .iter()
            .filter(|(_, methods, own)| own.id == function.id && taken_as(methods, method).is_some());
        let captures = Captures::on_host(own.map(|(route, ..)| route), tenant.prefix(), path);
        Ok(Some(Resolution::within(&function.route_access, &function, method, captures)))
    }

    /// Grows with every change to the tenant's objects that this replica makes or is told of.
    pub(super) fn generation(&self, tenant: &Tenant) -> u64 {
        self.entry(tenant).generation.load(SeqCst)
    }

    /// Reads the tenant's table again in the background. Calls use the old one meanwhile.
    pub(super) fn refresh(self: &Arc<Self>, namespace: &str) {
        let Some(entry) = self.existing_entry(namespace) else { return };
        let generation = entry.next_generation();
        self.spawn_reload(entry, generation);
    }

    /// Reads the tenant's table again in the background. Calls wait for the new one.
    pub(super) fn invalidate(self: &Arc<Self>, namespace: &str) {
        let Some(entry) = self.existing_entry(namespace) else { return };
        let generation = entry.next_generation();
        entry.min_generation.fetch_max(generation, SeqCst);
        self.spawn_reload(entry, generation);
    }

    /// For a function just read from the store: a client that was shown a new revision must not then call the old one.
    pub(super) fn invalidate_if_outdated(self: &Arc<Self>, tenant: &Tenant, function: &FunctionView) {
        let entry = self.entry(tenant);
        let table = entry.table_since(entry.min_generation.load(SeqCst));
        let cached = table.and_then(|table| table.find(|cached| cached.id == function.id));
        let revision = cached.map(|cached| cached.target.as_ref().map(|target| target.revision.clone()));
        if revision.is_some_and(|revision| revision != Target::of(function).map(|target| target.revision)) {
            self.invalidate(tenant.namespace());
        }
    }

    pub(super) fn remove(&self, namespace: &str) {
        self.by_namespace.write().remove(namespace);
    }

    fn existing_entry(&self, namespace: &str) -> Option<Arc<TenantEntry>> {
        self.by_namespace.read().get(namespace).cloned()
    }

    fn entry(&self, tenant: &Tenant) -> Arc<TenantEntry> {
        let new = || {
            let (table, generation, min_generation, load_lock) = Default::default();
            Arc::new(TenantEntry { tenant: tenant.clone(), table, generation, min_generation, load_lock })
        };
        self.existing_entry(tenant.namespace())
            .unwrap_or_else(|| self.by_namespace.write().entry(tenant.namespace().into()).or_insert_with(new).clone())
    }

    fn spawn_reload(self: &Arc<Self>, entry: Arc<TenantEntry>, generation: u64) {
        let never_called = entry.table.read().is_none() && entry.load_lock.try_lock().is_ok();
        if never_called {
            return;
        }
        let cache = self.clone();
        tokio::spawn(async move {
            let load = || cache.load(&entry, generation);
            // A later change has a task of its own.
            load.retry(RELOAD_BACKOFF).when(|_| entry.generation.load(SeqCst) == generation).await.ok();
        });
    }

    async fn table(&self, tenant: &Tenant, freshness: Freshness) -> Result<Arc<RouteTable>> {
        let entry = self.entry(tenant);
        let min_generation = entry.min_generation.load(SeqCst);
        let generation = match (freshness, entry.table_since(min_generation)) {
            (Freshness::Cached, Some(table)) => return Ok(table),
            (Freshness::Recent, Some(table)) if table.read_at.elapsed() < ANONYMOUS_READ_INTERVAL => return Ok(table),
            (Freshness::Recent, Some(table)) => table.generation + 1,
            (Freshness::Current, _) => entry.next_generation(),
            (_, None) => min_generation,
        };
        // Boxed, to keep a warm call's future small.
        Box::pin(self.load(&entry, generation)).await
    }

    /// A table of the generation `wanted` or later. Callers that arrive together share one read.
    async fn load(&self, entry: &TenantEntry, wanted: u64) -> Result<Arc<RouteTable>> {
        let _lock = entry.load_lock.lock().await;
        if let Some(table) = entry.table_since(wanted) {
            return Ok(table);
        }
        let generation = entry.generation.fetch_max(wanted, SeqCst).max(wanted);
        let catalog = self.reader.catalog(&entry.tenant).await?;
        let table = Arc::new(Self::build_table(&entry.tenant, catalog, generation));
        *entry.table.write() = Some(table.clone());
        Ok(table)
    }

    fn build_table(tenant: &Tenant, catalog: Catalog, generation: u64) -> RouteTable {
        let callable = |function: &FunctionView| {
            Arc::new(Callable {
                tenant: tenant.clone(),
                id: function.id,
                name: function.name.clone(),
                is_app: function.settings.handler_style == HandlerStyle::App,
                host_label: host_label(tenant, &function.name),
                public_route: function.settings.public_route,
                access: PublicAccess::of(function, &catalog.routes),
                route_access: PublicAccess::of_routes(function, &catalog.routes),
                version: function.version,
                is_outdated: function.is_outdated,
                built_for: function.built_for.clone(),
                target: Target::of(function),
                expires_at: function.settings.expires_at.filter(|_| catalog.suspended_at.is_none()),
            })
        };
        let functions: Vec<_> = catalog.functions.iter().map(callable).collect();
        let mut routes: Vec<_> = catalog
            .routes
            .iter()
            .filter(|route| route.enabled)
            .filter_map(|route| {
                let function = functions.iter().find(|function| function.name == route.function)?;
                Some((
                    route.served_pattern(catalog.style_of(&route.function))?,
                    route.methods.clone(),
                    function.clone(),
                ))
            })
            .collect();
        // Of two routes for the same paths, the one that lists HEAD gets it.
        routes.sort_by_cached_key(|(route, methods, _)| (route.rank(), !methods.iter().any(|method| method == "HEAD")));
        RouteTable { generation, read_at: Instant::now(), functions, routes }
    }
}

impl TenantEntry {
    fn table_since(&self, generation: u64) -> Option<Arc<RouteTable>> {
        self.table.read().as_ref().filter(|table| table.generation >= generation).cloned()
    }

    fn next_generation(&self) -> u64 {
        self.generation.fetch_add(1, SeqCst) + 1
    }
}

impl RouteTable {
    fn find(&self, wanted: impl Fn(&Callable) -> bool) -> Option<Arc<Callable>> {
        self.functions.iter().find(|function| wanted(function) && function.is_live()).cloned()
    }
}

impl Callable {
    /// Whether it can read a body as it arrives, and accept a WebSocket. PHP must know a body's length first.
    pub fn takes_streams(&self) -> bool {
        self.is_app && self.target.as_ref().is_some_and(|target| target.language != Some(Language::Php))
    }

    fn is_live(&self) -> bool {
        self.expires_at.is_none_or(|end| Utc::now() < end)
    }
}

/// The method that a function with these `methods` is called with, if it takes this one.
fn taken_as<'a>(methods: &[String], method: &'a str) -> Option<&'a str> {
    let is_listed = |wanted: &&str| methods.iter().any(|listed| listed == wanted);
    Some(method).filter(is_listed).or_else(|| (method == "HEAD").then_some("GET").filter(is_listed))
}

impl Resolution {
    /// For an address that names the function itself, and takes what `access` says.
    pub fn within(access: &PublicAccess, function: &Arc<Callable>, method: &str, captures: Captures) -> Self {
        let taken = match access {
            PublicAccess::Closed => return Self::Missing,
            PublicAccess::AnyMethod => method,
            PublicAccess::Methods(methods) => match taken_as(methods, method) {
                Some(taken) => taken,
                None => return Self::WrongMethod { allow: methods.clone(), public: function.public_route },
            },
        };
        Self::Found(Found { function: function.clone(), captures, head_as_get: taken != method })
    }

    pub fn is_public(&self) -> bool {
        match self {
            Self::Found(found) => found.function.public_route,
            Self::WrongMethod { public, .. } => *public,
            Self::Missing => false,
        }
    }
}
