//! A tenant's key-value store. Its writes are a function's data, not changes to what runs, so the audit has none of them.

use std::{sync::Arc, time::Duration};

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use super::versions::Versions;
use crate::auth::{Profiles, Tenant, TenantStore};
use crate::engine::Engine;
use crate::error::{Code, Error, Result};
use crate::model::StateKey;
use crate::records::{Built, Records, StateEntry, StateRequests, StateValue, StateWrite, Written};

/// Finding old versions reads the engine's store, which a loop of refused writes must not do each time.
const EVICTION_INTERVAL: Duration = Duration::from_secs(1);

pub struct Kv {
    tenants: Arc<dyn TenantStore>,
    profiles: Arc<Profiles>,
    versions: Arc<Versions>,
    evictions: DefaultKeyedRateLimiter<Tenant>,
    /// Stores nothing: it makes a burst of first writes share one read of the engine's store.
    openings: moka::future::Cache<Tenant, Result<()>>,
    requests: StateRequests,
    records: Records,
}

impl Kv {
    pub(super) fn new(engine: &Engine, versions: Arc<Versions>, records: Records) -> Arc<Self> {
        let evictions = RateLimiter::keyed(Quota::with_period(EVICTION_INTERVAL).expect("it is not zero"));
        let (tenants, profiles) = (engine.tenants.clone(), engine.profiles.clone());
        let openings = moka::future::Cache::builder().time_to_live(Duration::ZERO).build();
        Arc::new(Self {
            tenants,
            profiles,
            versions,
            evictions,
            openings,
            requests: StateRequests::new(&records),
            records,
        })
    }

    pub async fn get(&self, tenant: &Tenant, key: StateKey) -> Result<StateValue> {
        self.requests.read(tenant, key).await
    }

    /// The first keys that begin with `prefix` and come after `after`. Either may be empty.
    pub async fn list(&self, tenant: &Tenant, prefix: &str, after: &str, limit: u32) -> Result<Vec<StateEntry>> {
        self.records.list_state(tenant, prefix, after, limit).await
    }

    pub async fn write(&self, tenant: &Tenant, write: StateWrite) -> Result<Written> {
        self.profiles.check_active(tenant)?;
        let attempt = || self.requests.write(tenant, write.clone());
        let mut outcome = attempt().await;
        if failed_with(Code::NotReady, &outcome) {
            Box::pin(self.openings.get_with_by_ref(tenant, self.open(tenant))).await?;
            outcome = attempt().await;
        }
        // Old versions make room for state, as they do for a deploy.
        if failed_with(Code::QuotaExceeded, &outcome) && self.evictions.check_key(tenant).is_ok() {
            Box::pin(self.versions.evict_to_fit(tenant, write.max_growth(), &Built::default())).await?;
            outcome = attempt().await;
        }
        outcome
    }

    /// Asks the store, since this replica may not know yet that the tenant is being removed.
    async fn open(&self, tenant: &Tenant) -> Result<()> {
        let record = self.tenants.find(tenant.prefix()).await?;
        record.filter(|record| record.tenant() == tenant).ok_or_else(Error::tenant_removed)?;
        self.records.open_state(tenant).await
    }
}

fn failed_with(code: Code, outcome: &Result<Written>) -> bool {
    outcome.as_ref().is_err_and(|error| error.code == code)
}
