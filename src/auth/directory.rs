//! Who owns which namespace. The ownership rules are here, once, for both engines.
//!
//! All is keyed by route prefix, of which there is one holder: so the same comparison refuses another kind of
//! identity, another full hash, and another namespace that starts with the same digits.

use std::{
    num::NonZeroU32,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::quality::RandomState;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use moka::policy::EvictionPolicy;
use parking_lot::Mutex;

use super::roster::Roster;
use super::{AuthSettings, Tenant, tenant};
use crate::engine::Engine;
use crate::error::{Error, Result};

/// How often a tenant in use is admitted again, which notes the visit and repairs its namespace.
const VISIT_INTERVAL: Duration = Duration::from_secs(180);
/// Anyone can invent prefixes and logins. Past this rate, only those on the roster are looked up.
const BLIND_LOOKUPS_PER_SECOND: NonZeroU32 = NonZeroU32::new(50).unwrap();

pub struct Directory {
    engine: Arc<dyn Engine>,
    /// Entries do not expire, so that calls go on while the store is down.
    holders: moka::sync::Cache<String, Arc<Holder>, RandomState>,
    /// Keeps nothing: it makes parallel first requests share one admission.
    arrivals: moka::future::Cache<String, Result<Tenant>>,
    blind_lookups: DefaultDirectRateLimiter,
    roster: Roster,
    visit_interval: Duration,
}

struct Holder {
    tenant: Tenant,
    /// False if it was only looked up: its namespace may be half-made, or have an old quota.
    admitted: bool,
    last_visit: Mutex<Instant>,
}

impl Directory {
    pub fn new(settings: &AuthSettings, idle_limit: Option<Duration>, engine: Arc<dyn Engine>) -> Self {
        Self {
            holders: moka::sync::Cache::builder()
                .max_capacity(settings.tenant_cache_size)
                .eviction_policy(EvictionPolicy::lru())
                .build_with_hasher(RandomState::default()),
            arrivals: moka::future::Cache::builder().time_to_live(Duration::ZERO).build(),
            blind_lookups: RateLimiter::direct(Quota::per_second(BLIND_LOOKUPS_PER_SECOND)),
            roster: Roster::new(settings, engine.clone()),
            // Well within the limit, or a tenant in use could pass for idle.
            visit_interval: idle_limit.map_or(VISIT_INTERVAL, |limit| VISIT_INTERVAL.min(limit / 4)),
            engine,
        }
    }

    /// Lets a checked identity into its namespace, which is made if nobody holds its prefix.
    pub async fn enter(self: &Arc<Self>, claimant: Tenant) -> Result<Tenant> {
        let holder = match self.recall(claimant.prefix()) {
            Some(holder) if holder.admitted || holder.tenant != claimant => holder.tenant.clone(),
            _ => Box::pin(self.arrivals.get_with_by_ref(claimant.prefix(), self.arrive(&claimant))).await?,
        };
        if holder == claimant {
            Ok(holder)
        } else {
            Err(Error::unauthorized("this token's namespace or route prefix belongs to another identity"))
        }
    }

    pub async fn by_prefix(self: &Arc<Self>, prefix: &str) -> Result<Option<Tenant>> {
        if !tenant::is_prefix(prefix) {
            return Ok(None);
        }
        match self.recall(prefix) {
            Some(holder) => Ok(Some(holder.tenant.clone())),
            None => self.look_up(prefix).await,
        }
    }

    pub fn remembers(&self, tenant: &Tenant) -> bool {
        self.holders.get(tenant.prefix()).is_some_and(|holder| holder.tenant == *tenant)
    }

    pub fn forget(&self, namespace: &str) {
        if let Some(prefix) = tenant::prefix_of(namespace) {
            self.holders.invalidate(prefix);
        }
    }

    /// Returns whoever holds the claimant's prefix afterwards.
    async fn arrive(&self, claimant: &Tenant) -> Result<Tenant> {
        let prefix = claimant.prefix();
        let (holder, _seat) = match self.look_up(prefix).await? {
            Some(holder) => (Some(holder), None),
            None => {
                let seat = self.roster.seat(prefix).await?;
                // The first look may have been answered by the roster, which lags behind other replicas.
                (self.find(prefix).await?, Some(seat))
            }
        };
        match holder {
            Some(other) if other != *claimant => Ok(other),
            _ => self.admit(claimant).await,
        }
    }

    async fn admit(&self, claimant: &Tenant) -> Result<Tenant> {
        let holder = self.engine.admit(claimant).await?.tenant().clone();
        self.holders.insert(holder.prefix().to_owned(), Holder::new(&holder, holder == *claimant));
        Ok(holder)
    }

    async fn look_up(&self, prefix: &str) -> Result<Option<Tenant>> {
        if self.blind_lookups.check().is_err() && !self.roster.has(prefix).await? {
            return Ok(None);
        }
        let found = self.find(prefix).await?;
        if let Some(holder) = &found {
            self.holders.get_with_by_ref(prefix, || Holder::new(holder, false));
        }
        Ok(found)
    }

    async fn find(&self, prefix: &str) -> Result<Option<Tenant>> {
        Ok(self.engine.find_tenant(prefix).await?.map(|record| record.tenant().clone()))
    }

    /// From memory. Now and then it notes the visit, behind the caller's back.
    fn recall(self: &Arc<Self>, prefix: &str) -> Option<Arc<Holder>> {
        let holder = self.holders.get(prefix)?;
        if holder.take_due_visit(self.visit_interval) {
            let (directory, tenant) = (self.clone(), holder.tenant.clone());
            tokio::spawn(async move {
                if let Err(error) = directory.revisit(&tenant).await {
                    tracing::debug!(namespace = tenant.namespace(), %error, "a tenant's visit was not noted");
                }
            });
        }
        Some(holder)
    }

    /// Never brings back a tenant that has been removed.
    async fn revisit(&self, tenant: &Tenant) -> Result<()> {
        if self.find(tenant.prefix()).await?.as_ref() == Some(tenant) {
            self.admit(tenant).await?;
        } else {
            self.holders.invalidate(tenant.prefix());
        }
        Ok(())
    }
}

impl Holder {
    fn new(tenant: &Tenant, admitted: bool) -> Arc<Self> {
        Arc::new(Self { tenant: tenant.clone(), admitted, last_visit: Mutex::new(Instant::now()) })
    }

    fn take_due_visit(&self, interval: Duration) -> bool {
        let mut last_visit = self.last_visit.lock();
        let due = last_visit.elapsed() >= interval;
        if due {
            *last_visit = Instant::now();
        }
        due
    }
}
