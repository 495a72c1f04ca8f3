//! Tenants: who a caller is, what a tenant uses of its quotas, and removing one.

use std::{collections::BTreeMap, sync::Arc};

use aws_lc_rs::hmac;

use super::catalog_writer::CatalogWriter;
use super::host_label;
use super::locks::TenantLocks;
use super::route_cache::RouteCache;
use crate::auth::{Authenticator, Grant, Login, Stand, Tenant, TenantRecord, TenantStore};
use crate::engine::ObjectStore;
use crate::error::Result;
use crate::model::Resource;
use crate::records::{Records, Usage};
use crate::translate;

pub struct Tenants {
    auth: Arc<Authenticator>,
    objects: Arc<dyn ObjectStore>,
    writer: Arc<CatalogWriter>,
    route_cache: Arc<RouteCache>,
    locks: Arc<TenantLocks>,
    records: Records,
}

/// A tenant's use of the quotas on its records.
pub struct RecordUsage {
    pub stored_bytes: Usage,
    pub jobs: Usage,
}

impl Tenants {
    pub(super) fn new(
        auth: Arc<Authenticator>,
        objects: Arc<dyn ObjectStore>,
        writer: Arc<CatalogWriter>,
        route_cache: Arc<RouteCache>,
        locks: Arc<TenantLocks>,
        records: Records,
    ) -> Arc<Self> {
        Arc::new(Self { auth, objects, writer, route_cache, locks, records })
    }

    /// The token's tenant, which is created if it is new.
    pub async fn authenticate(&self, token: &str) -> Result<Tenant> {
        self.auth.tenant(token).await
    }

    /// The same, with the token's stand and expiry.
    pub async fn grant(&self, token: &str) -> Result<Grant> {
        self.auth.grant(token).await
    }

    /// Whether a token like that of an earlier [`Grant`] would still be accepted.
    pub async fn still_admits(&self, tenant: &Tenant, stand: Option<Stand>) -> Result<bool> {
        self.auth.still_admits(tenant, stand).await
    }

    pub async fn login(&self, token: &str, env: Option<&str>) -> Result<Login> {
        self.auth.login(token, env).await
    }

    /// The tenant that a public route belongs to.
    pub async fn by_prefix(&self, prefix: &str) -> Result<Option<Tenant>> {
        self.auth.by_prefix(prefix).await
    }

    /// The tenant that a function's id names.
    pub async fn by_function_id(&self, id: uuid::Uuid) -> Result<Option<Tenant>> {
        self.by_prefix(&translate::prefix_of(id)).await
    }

    /// The tenant that a function's host name names.
    pub async fn by_host_label(&self, label: &str) -> Result<Option<Tenant>> {
        self.by_prefix(host_label::prefix_of(label)).await
    }

    /// Whether this may be a token of ours, valid or not.
    pub fn recognises(&self, token: &str) -> bool {
        self.auth.recognises(token)
    }

    /// Whether this token would create a demo tenant.
    pub async fn is_new_login(&self, token: &str) -> Result<bool> {
        self.auth.is_new_login(token).await
    }

    pub fn demo_logins(&self) -> bool {
        self.auth.demo_logins()
    }

    /// The key that signs tickets and cookies, the same on every replica.
    pub async fn signing_key(&self) -> Result<&hmac::Key> {
        self.records.signing_key().await
    }

    /// How much of each of the engine's quotas the tenant uses.
    pub async fn usage(&self, tenant: &Tenant) -> Result<BTreeMap<Resource, u64>> {
        self.writer.delete_expired(tenant).await?;
        self.objects.usage(tenant).await
    }

    pub async fn record_usage(&self, tenant: &Tenant) -> Result<RecordUsage> {
        let (stored_bytes, jobs) = tokio::try_join!(self.records.byte_usage(tenant), self.records.job_usage(tenant))?;
        Ok(RecordUsage { stored_bytes, jobs })
    }

    /// Caches a tenant that another replica may have created or changed.
    pub(super) fn cache(&self, record: TenantRecord) {
        self.auth.update_tenant(record);
    }

    /// Drops all that this replica holds in memory for a tenant that was removed.
    pub(super) fn evict(&self, namespace: &str) {
        self.auth.evict_tenant(namespace);
        self.route_cache.remove(namespace);
        self.locks.remove(namespace);
    }
}

/// Deletes all that a closed tenant has, for the reaper and for the operator's command, which runs no service. It can be
/// interrupted and repeated: the tenant's own record, which says that work remains, is deleted last.
pub async fn finish_tenant_removal(store: &dyn TenantStore, records: &Records, tenant: &Tenant) -> Result<()> {
    records.delete_tenant(tenant).await?;
    store.remove(tenant).await
}
