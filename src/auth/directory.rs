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
use super::store::TenantStore;
use super::{AuthSettings, Stand, Tenant, TenantRecord, tenant};
use crate::error::{Error, Result};

/// How often a tenant in use is admitted again, which notes the visit and repairs its namespace.
const VISIT_INTERVAL: Duration = Duration::from_secs(180);
/// Anyone can invent prefixes and logins. Past this rate, only those on the roster are looked up.
const BLIND_LOOKUPS_PER_SECOND: NonZeroU32 = NonZeroU32::new(50).unwrap();

pub struct Directory {
    store: Arc<dyn TenantStore>,
    /// Entries do not expire, so that calls go on while the store is down.
    holders: moka::sync::Cache<String, Arc<Holder>, RandomState>,
    /// Keeps nothing: it makes parallel first requests share one admission.
    arrivals: moka::future::Cache<String, Result<Arc<Holder>>>,
    blind_lookups: DefaultDirectRateLimiter,
    roster: Roster,
    visit_interval: Duration,
    /// The stand of a tenant that has none recorded: the highest that is configured.
    default_stand: Stand,
    allow_lower_stands: bool,
}

struct Holder {
    record: TenantRecord,
    /// False if it was only looked up: its namespace may be half-made, or have an old quota.
    admitted: bool,
    last_visit: Mutex<Instant>,
}

impl Directory {
    pub fn new(
        settings: &AuthSettings,
        default_stand: Stand,
        idle_limit: Option<Duration>,
        store: Arc<dyn TenantStore>,
    ) -> Self {
        Self {
            holders: moka::sync::Cache::builder()
                .max_capacity(settings.tenant_cache_size)
                .eviction_policy(EvictionPolicy::lru())
                .build_with_hasher(RandomState::default()),
            arrivals: moka::future::Cache::builder().time_to_live(Duration::ZERO).build(),
            blind_lookups: RateLimiter::direct(Quota::per_second(BLIND_LOOKUPS_PER_SECOND)),
            roster: Roster::new(settings, store.clone()),
            // Well within the limit, or a tenant in use could pass for idle.
            visit_interval: idle_limit.map_or(VISIT_INTERVAL, |limit| VISIT_INTERVAL.min(limit / 4)),
            default_stand,
            allow_lower_stands: settings.allow_lower_stands,
            store,
        }
    }

    /// Lets a checked identity into its namespace, which is made if nobody holds its prefix. `stand` is a JWT's.
    pub async fn enter(self: &Arc<Self>, claimant: Tenant, stand: Option<Stand>) -> Result<Tenant> {
        self.roster.load().await?;
        let holder = match self.recall(claimant.prefix()) {
            Some(holder) if holder.admitted || *holder.tenant() != claimant => holder,
            _ => Box::pin(self.arrivals.get_with_by_ref(claimant.prefix(), self.arrive(&claimant, stand))).await?,
        };
        if *holder.tenant() != claimant {
            return Err(Error::unauthorized("this token's namespace or route prefix belongs to another identity"));
        }
        if let Some(stand) = stand.filter(|stand| holder.record.stand != Some(*stand)) {
            Box::pin(self.enter_from(&holder.record, stand)).await?;
        }
        Ok(holder.tenant().clone())
    }

    pub async fn by_prefix(self: &Arc<Self>, prefix: &str) -> Result<Option<Tenant>> {
        Ok(self.holder_of(prefix).await?.map(|holder| holder.tenant().clone()))
    }

    /// The lowest stand whose tokens may enter this tenant, which need not exist.
    pub async fn lowest_stand(self: &Arc<Self>, tenant: &Tenant) -> Result<Stand> {
        let holder = self.holder_of(tenant.prefix()).await?.filter(|holder| holder.tenant() == tenant);
        Ok(holder.filter(|_| !self.allow_lower_stands).map_or(Stand::Test, |holder| self.stand_of(&holder.record)))
    }

    /// From memory, which has all tenants by the time that this has returned any one.
    pub fn has(&self, tenant: &Tenant) -> bool {
        self.roster.remembers(tenant.prefix())
    }

    /// Another replica may have made this tenant, or let a higher stand into it.
    pub fn note(&self, record: TenantRecord) {
        if record.stand.is_some() {
            self.remember(record, false);
        } else {
            self.roster.note(record.tenant().prefix());
        }
    }

    pub fn forget(&self, namespace: &str) {
        if let Some(prefix) = tenant::prefix_of(namespace) {
            self.holders.invalidate(prefix);
        }
    }

    fn stand_of(&self, record: &TenantRecord) -> Stand {
        record.stand.unwrap_or(self.default_stand)
    }

    /// For a stand other than the recorded one: a higher one takes the tenant, and a lower one is refused.
    async fn enter_from(&self, record: &TenantRecord, stand: Stand) -> Result<()> {
        let mut owning = self.stand_of(record);
        if stand >= owning {
            match self.store.raise_stand(record.tenant(), stand).await {
                Ok(raised) => owning = self.stand_of(&self.remember(raised, false).record),
                // It is theirs without the record too, and a full disk must not lock them out.
                Err(_) if stand == owning => {}
                Err(error) => return Err(error),
            }
        }
        if stand >= owning || self.allow_lower_stands { Ok(()) } else { Err(owning.refusal()) }
    }

    async fn holder_of(self: &Arc<Self>, prefix: &str) -> Result<Option<Arc<Holder>>> {
        if !tenant::is_prefix(prefix) {
            return Ok(None);
        }
        self.roster.load().await?;
        match self.recall(prefix) {
            Some(holder) => Ok(Some(holder)),
            None => self.look_up(prefix).await,
        }
    }

    /// Returns whoever holds the claimant's prefix afterwards.
    async fn arrive(&self, claimant: &Tenant, stand: Option<Stand>) -> Result<Arc<Holder>> {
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
            Some(other) if other.tenant() != claimant => Ok(other),
            _ => self.admit(claimant, stand).await,
        }
    }

    async fn admit(&self, claimant: &Tenant, stand: Option<Stand>) -> Result<Arc<Holder>> {
        let record = self.store.admit(claimant, stand).await?;
        let admitted = record.tenant() == claimant;
        Ok(self.remember(record, admitted))
    }

    async fn look_up(&self, prefix: &str) -> Result<Option<Arc<Holder>>> {
        if self.blind_lookups.check().is_err() && !self.roster.has(prefix).await? {
            return Ok(None);
        }
        self.find(prefix).await
    }

    async fn find(&self, prefix: &str) -> Result<Option<Arc<Holder>>> {
        Ok(self.store.find(prefix).await?.map(|record| self.remember(record, false)))
    }

    /// Readings of one tenant arrive in any order, so an older one never lowers its stand.
    fn remember(&self, record: TenantRecord, admitted: bool) -> Arc<Holder> {
        let prefix = record.tenant().prefix().to_owned();
        self.roster.note(&prefix);
        let mut holder = Holder { record, admitted, last_visit: Mutex::new(Instant::now()) };
        let entry = self.holders.entry(prefix).and_upsert_with(|known| {
            if let Some(known) = known.map(moka::Entry::into_value).filter(|known| known.is_same_as(&holder)) {
                holder.record.stand = holder.record.stand.max(known.record.stand);
                if !admitted {
                    holder.admitted = known.admitted;
                    holder.last_visit = Mutex::new(*known.last_visit.lock());
                }
            }
            Arc::new(holder)
        });
        entry.into_value()
    }

    /// From memory. Now and then it notes the visit, behind the caller's back.
    fn recall(self: &Arc<Self>, prefix: &str) -> Option<Arc<Holder>> {
        let holder = self.holders.get(prefix)?;
        if holder.take_due_visit(self.visit_interval) {
            let (directory, tenant) = (self.clone(), holder.tenant().clone());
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
        match self.store.find(tenant.prefix()).await? {
            Some(record) if record.tenant() == tenant => drop(self.admit(tenant, record.stand).await?),
            _ => self.holders.invalidate(tenant.prefix()),
        }
        Ok(())
    }
}

impl Holder {
    fn tenant(&self) -> &Tenant {
        self.record.tenant()
    }

    /// False for a tenant that was removed and made again.
    fn is_same_as(&self, other: &Self) -> bool {
        self.tenant() == other.tenant() && self.record.created_at == other.record.created_at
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
