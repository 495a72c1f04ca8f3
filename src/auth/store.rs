//! Where tenants are stored. Each engine implements it, so `auth` imports no engine.

use async_trait::async_trait;
use chrono::{DateTime, Utc};

use super::profile::ProfileEdit;
use super::stand::Stand;
use super::tenant::Tenant;
use super::tenant_record::TenantRecord;
use crate::error::Result;

#[async_trait]
pub trait TenantStore: Send + Sync {
    /// Makes the tenant's namespace, or adopts one that has no owner, brings its quota up to date and updates
    /// `last_seen`. A namespace that has another owner is left as it is. Returns the record as it is stored. Only a
    /// namespace that is made gets `stand`.
    async fn admit(&self, tenant: &Tenant, stand: Option<Stand>) -> Result<TenantRecord>;

    /// Records `stand` as the tenant's, unless a higher one is. Returns the record as it is stored.
    async fn raise_stand(&self, tenant: &Tenant, stand: Stand) -> Result<TenantRecord>;

    /// Changes its profile in one write, and then has the engine follow that. Returns the record as it is stored.
    async fn edit_profile(&self, tenant: &Tenant, edit: ProfileEdit<'_>) -> Result<TenantRecord>;

    /// The tenant with this route prefix.
    async fn find(&self, prefix: &str) -> Result<Option<TenantRecord>>;

    async fn list(&self) -> Result<Vec<TenantRecord>>;

    /// From this one write on, the tenant is neither found nor listed, and admitting it fails with `NotReady`.
    async fn close(&self, tenant: &Tenant) -> Result<()>;

    /// Those that are closed and not yet removed, each with the time when it was last closed.
    async fn list_closed(&self) -> Result<Vec<(Tenant, DateTime<Utc>)>>;

    /// Removes a closed tenant's namespace with whatever is left in it. Any other is left alone.
    async fn remove(&self, tenant: &Tenant) -> Result<()>;
}
