//! Tenants: who a caller is, what a tenant uses and has changed, and removing one.

use std::{collections::BTreeMap, sync::Arc};

use aws_lc_rs::hmac;
use serde::{Deserialize, Serialize};

use super::catalog_writer::CatalogWriter;
use super::host_label;
use super::locks::TenantLocks;
use super::route_cache::RouteCache;
use crate::auth::{Authenticator, Grant, Login, Profile, Profiles, Stand, Tenant, TenantRecord, TenantStore};
use crate::engine::{Engine, ObjectStore};
use crate::error::Result;
use crate::model::{Amount, Quota, Resource};
use crate::records::{Action, AuditEntry, Change, Page, Reader, Records, Subject, Usage, UsageQuery, UsageReport};
use crate::translate;

pub struct Tenants {
    auth: Arc<Authenticator>,
    store: Arc<dyn TenantStore>,
    profiles: Arc<Profiles>,
    objects: Arc<dyn ObjectStore>,
    writer: Arc<CatalogWriter>,
    route_cache: Arc<RouteCache>,
    locks: Arc<TenantLocks>,
    records: Records,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = Quota)]
pub struct QuotaUse {
    pub used: Amount,
    pub limit: Amount,
}

impl Tenants {
    pub(super) fn new(
        auth: Arc<Authenticator>,
        engine: &Engine,
        writer: Arc<CatalogWriter>,
        route_cache: Arc<RouteCache>,
        locks: Arc<TenantLocks>,
        records: Records,
    ) -> Arc<Self> {
        let (store, profiles, objects) = (engine.tenants.clone(), engine.profiles.clone(), engine.objects.clone());
        Arc::new(Self { auth, store, profiles, objects, writer, route_cache, locks, records })
    }

    /// The token's tenant is created if it is new.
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

    /// Whether the server has an operator's token.
    pub fn has_admin(&self) -> bool {
        self.auth.has_admin()
    }

    pub fn is_admin(&self, token: &str) -> bool {
        self.auth.is_admin(token)
    }

    pub fn profile(&self, tenant: &Tenant) -> Profile {
        self.profiles.get(tenant.namespace())
    }

    pub fn demo_logins(&self) -> bool {
        self.auth.demo_logins()
    }

    /// The key that signs tickets and cookies, the same on every replica.
    pub async fn signing_key(&self) -> Result<&hmac::Key> {
        self.records.signing_key().await
    }

    /// By each quota's name. Functions whose TTL has ended are deleted first.
    pub async fn quotas(&self, tenant: &Tenant) -> Result<BTreeMap<String, QuotaUse>> {
        self.writer.delete_expired(tenant).await?;
        self.quotas_in_use(tenant).await
    }

    /// Those on records are left out while the database is down.
    pub(super) async fn quotas_in_use(&self, tenant: &Tenant) -> Result<BTreeMap<String, QuotaUse>> {
        let (used, limits) = (self.objects.usage(tenant).await?, self.profiles.quotas(tenant.namespace()));
        let of_engine = Resource::ALL.map(|resource| {
            (
                Quota::Of(resource),
                Usage { used: used.get(&resource).copied().unwrap_or_default(), limit: limits.limit(resource) },
            )
        });
        let records = &self.records;
        let of_records =
            tokio::try_join!(records.byte_usage(tenant), records.job_usage(tenant), records.waiting_job_usage(tenant));
        let of_records = of_records.into_iter().flat_map(|(bytes, jobs, waiting)| {
            [(Quota::StoredBytes, bytes), (Quota::Jobs, jobs), (Quota::WaitingJobs, waiting)]
        });
        let line = |(quota, Usage { used, limit }): (Quota, Usage)| {
            (quota.as_str().into(), QuotaUse { used: quota.amount(used), limit: quota.amount(limit) })
        };
        Ok(of_engine.into_iter().chain(of_records).map(line).collect())
    }

    pub async fn usage(&self, reader: Reader<'_>, query: UsageQuery) -> Result<UsageReport> {
        self.records.usage(reader, query).await
    }

    /// Newest first. With a `name`, only those of objects of that name.
    pub async fn audit(&self, reader: Reader<'_>, name: Option<&str>, page: Page) -> Result<Vec<AuditEntry>> {
        self.records.audit(reader, name, page).await
    }

    /// The first step of a removal. From here on the tenant does not answer.
    pub(super) async fn close(&self, tenant: &Tenant) -> Result<()> {
        let change = Change::new(Action::Delete, Subject::Tenant, tenant.namespace());
        self.records.audited(tenant, vec![change], self.store.close(tenant)).await
    }

    /// Deletes all that a closed tenant has. It can be interrupted and repeated: the tenant's own record, which says
    /// that work remains, is deleted last.
    pub(super) async fn finish_removal(&self, tenant: &Tenant) -> Result<()> {
        self.evict(tenant.namespace());
        self.records.delete_tenant(tenant).await?;
        self.store.remove(tenant).await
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
