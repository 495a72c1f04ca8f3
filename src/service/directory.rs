//! What calls need to know, in memory, so that a warm call touches no store.
//!
//! Each tenant's listing is read whole: at its first call, after each change, and when a call finds nothing in it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use foldhash::HashMap;
use parking_lot::RwLock;
use tokio::sync::{Mutex, Semaphore};
use uuid::Uuid;

use super::{Catalog, Service};
use crate::auth::Tenant;
use crate::engine::Target;
use crate::error::{Error, Result};
use crate::model::{Captures, Route};
use crate::translate::{FunctionView, PublicAccess};

/// Callers without a token can make us read one tenant's store no more often than this.
const ANONYMOUS_READS_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Directory(RwLock<HashMap<String, Arc<Slot>>>);

struct Slot {
    tenant: Tenant,
    listing: RwLock<Option<Arc<Listing>>>,
    /// Counts the reasons to read the store again. A listing carries the count at which its read began.
    changes: AtomicU64,
    /// A listing older than this lacks a change that we have answered for, and may not be used.
    required: AtomicU64,
    reading: Mutex<()>,
}

struct Listing {
    changes: u64,
    read_at: Instant,
    functions: Vec<Arc<Callable>>,
    /// The most specific first.
    routes: Vec<(Route, Vec<String>, Arc<Callable>)>,
    queue: Arc<Queue>,
}

/// A tenant's calls that run, and those that wait.
pub(super) struct Queue {
    pub turns: Semaphore,
    pub waiting: AtomicUsize,
}

pub struct Callable {
    pub tenant: Tenant,
    pub id: Uuid,
    pub name: String,
    public_route: bool,
    pub access: PublicAccess,
    pub(super) version: Option<u32>,
    pub(super) target: Option<Target>,
    pub(super) turns: Arc<Semaphore>,
    pub(super) queue: Arc<Queue>,
    expires_at: Option<DateTime<Utc>>,
}

/// How new an answer must be.
#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    Cached,
    /// For a caller without a token.
    Recent,
    /// Read from the store now.
    Current,
}

pub enum Resolution {
    Found(Arc<Callable>, Captures),
    /// The path is taken only with other methods.
    WrongMethod {
        allow: Vec<String>,
        public: bool,
    },
    Missing,
}

impl Resolution {
    pub fn is_public(&self) -> bool {
        match self {
            Self::Found(function, _) => function.public_route,
            Self::WrongMethod { public, .. } => *public,
            Self::Missing => false,
        }
    }
}

impl Directory {
    /// Grows with every change to the tenant's objects that this replica makes or hears of.
    pub fn changes(&self, tenant: &Tenant) -> u64 {
        self.slot(tenant).changes.load(SeqCst)
    }

    pub fn remove(&self, namespace: &str) {
        self.0.write().remove(namespace);
    }

    fn slot(&self, tenant: &Tenant) -> Arc<Slot> {
        if let Some(slot) = self.0.read().get(tenant.namespace()) {
            return slot.clone();
        }
        let new = || {
            let (listing, changes, required, reading) = Default::default();
            Arc::new(Slot { tenant: tenant.clone(), listing, changes, required, reading })
        };
        self.0.write().entry(tenant.namespace().into()).or_insert_with(new).clone()
    }
}

impl Slot {
    fn listing_since(&self, changes: u64) -> Option<Arc<Listing>> {
        self.listing.read().as_ref().filter(|listing| listing.changes >= changes).cloned()
    }

    fn note_change(&self) -> u64 {
        self.changes.fetch_add(1, SeqCst) + 1
    }
}

impl Callable {
    fn is_live(&self) -> bool {
        self.expires_at.is_none_or(|end| Utc::now() < end)
    }
}

impl Service {
    /// By name, or else by id. A miss reads the store once, since another replica may just have made it.
    pub async fn callable(&self, tenant: &Tenant, key: &str) -> Result<Arc<Callable>> {
        for freshness in [Freshness::Cached, Freshness::Current] {
            let listing = self.listing(tenant, freshness).await?;
            let by_id = || key.parse().ok().and_then(|id: Uuid| listing.find(|function| function.id == id));
            if let Some(function) = listing.find(|function| function.name == key).or_else(by_id) {
                return Ok(function);
            }
        }
        Err(Error::not_found("function", key))
    }

    /// By name, reading the store at most once a second.
    pub(super) async fn recent_callable(&self, tenant: &Tenant, name: &str) -> Result<Option<Arc<Callable>>> {
        Ok(self.listing(tenant, Freshness::Recent).await?.find(|function| function.name == name))
    }

    pub async fn callable_by_id(
        &self,
        tenant: &Tenant,
        id: Uuid,
        freshness: Freshness,
    ) -> Result<Option<Arc<Callable>>> {
        Ok(self.listing(tenant, freshness).await?.find(|function| function.id == id))
    }

    /// `path` starts with the tenant's prefix.
    pub async fn resolve(&self, tenant: &Tenant, method: &str, path: &str, freshness: Freshness) -> Result<Resolution> {
        let (mut allow, mut public) = (Vec::new(), true);
        for (route, methods, function) in &self.listing(tenant, freshness).await?.routes {
            let Some(captures) = route.captures(path).filter(|_| function.is_live()) else { continue };
            if methods.iter().any(|allowed| allowed == method) {
                return Ok(Resolution::Found(function.clone(), captures));
            }
            allow.extend(methods.iter().filter(|method| !allow.contains(*method)).cloned().collect::<Vec<_>>());
            public &= function.public_route;
        }
        Ok(if allow.is_empty() { Resolution::Missing } else { Resolution::WrongMethod { allow, public } })
    }

    /// Whoever has been shown a function's new code or settings must not have a later call run the old.
    pub(super) fn note_read(&self, tenant: &Tenant, function: &FunctionView) {
        let slot = self.directory.slot(tenant);
        let listing = slot.listing_since(slot.required.load(SeqCst));
        let listed = listing.and_then(|listing| listing.find(|listed| listed.id == function.id));
        let revision = listed.map(|listed| listed.target.as_ref().map(|target| target.revision.clone()));
        if revision.is_some_and(|revision| revision != Target::of(function).map(|target| target.revision)) {
            self.refresh(tenant.namespace(), true);
        }
    }

    /// Reads a tenant's listing again, in the background. If the change is `ours`, calls wait for that.
    pub(super) fn refresh(&self, namespace: &str, ours: bool) {
        let Some(slot) = self.directory.0.read().get(namespace).cloned() else { return };
        let changes = slot.note_change();
        if ours {
            slot.required.fetch_max(changes, SeqCst);
        }
        let never_called = slot.listing.read().is_none() && slot.reading.try_lock().is_ok();
        let Some(service) = self.this.upgrade().filter(|_| !never_called) else { return };
        tokio::spawn(async move {
            // A later change has a task of its own.
            while service.read_listing(&slot, changes).await.is_err() && slot.changes.load(SeqCst) == changes {
                tokio::time::sleep(RETRY_AFTER).await;
            }
        });
    }

    async fn listing(&self, tenant: &Tenant, freshness: Freshness) -> Result<Arc<Listing>> {
        let slot = self.directory.slot(tenant);
        let required = slot.required.load(SeqCst);
        match (freshness, slot.listing_since(required)) {
            (Freshness::Cached, Some(listing)) => Ok(listing),
            (Freshness::Recent, Some(listing)) if listing.read_at.elapsed() < ANONYMOUS_READS_EVERY => Ok(listing),
            (Freshness::Recent, Some(listing)) => Box::pin(self.read_listing(&slot, listing.changes + 1)).await,
            (Freshness::Current, _) => Box::pin(self.read_listing(&slot, slot.note_change())).await,
            (_, None) => Box::pin(self.read_listing(&slot, required)).await,
        }
    }

    /// A listing no older than `wanted`. Callers that arrive together share one read.
    async fn read_listing(&self, slot: &Slot, wanted: u64) -> Result<Arc<Listing>> {
        let _reading = slot.reading.lock().await;
        if let Some(listing) = slot.listing_since(wanted) {
            return Ok(listing);
        }
        let changes = slot.changes.fetch_max(wanted, SeqCst).max(wanted);
        let catalog = self.catalog(&slot.tenant).await?;
        let previous = slot.listing.read().clone();
        let listing = Arc::new(self.list(&slot.tenant, catalog, previous.as_deref(), changes));
        *slot.listing.write() = Some(listing.clone());
        Ok(listing)
    }

    /// Turns carry over from the previous listing, where calls still hold them.
    fn list(&self, tenant: &Tenant, catalog: Catalog, previous: Option<&Listing>, changes: u64) -> Listing {
        let concurrency = self.engine.invoker.concurrency();
        let queue = previous.map_or_else(
            || Arc::new(Queue { turns: Semaphore::new(concurrency.per_tenant), waiting: AtomicUsize::new(0) }),
            |previous| previous.queue.clone(),
        );
        let callable = |function: &FunctionView| {
            let earlier = previous.and_then(|previous| previous.find(|earlier| earlier.id == function.id));
            Arc::new(Callable {
                tenant: tenant.clone(),
                id: function.id,
                name: function.name.clone(),
                public_route: function.public_route,
                access: PublicAccess::of(function, &catalog.routes),
                version: function.version,
                target: Target::of(function),
                turns: earlier.map_or_else(
                    || Arc::new(Semaphore::new(concurrency.per_function)),
                    |earlier| earlier.turns.clone(),
                ),
                queue: queue.clone(),
                expires_at: function.expires_at,
            })
        };
        let functions: Vec<_> = catalog.functions.iter().map(callable).collect();
        let mut routes: Vec<_> = catalog
            .routes
            .iter()
            .filter(|route| route.enabled)
            .filter_map(|route| {
                let function = functions.iter().find(|function| function.name == route.function)?;
                Some((route.pattern.clone()?, route.methods.clone(), function.clone()))
            })
            .collect();
        routes.sort_by_cached_key(|(route, ..)| route.rank());
        Listing { changes, read_at: Instant::now(), functions, routes, queue }
    }
}

impl Listing {
    fn find(&self, wanted: impl Fn(&Callable) -> bool) -> Option<Arc<Callable>> {
        self.functions.iter().find(|function| wanted(function) && function.is_live()).cloned()
    }
}
