//! Removing a tenant, for the operator's command and for the reaper.
//!
//! Closing it comes first, in one write. The rest can be cut short and repeated.

use crate::auth::Tenant;
use crate::engine::Engine;
use crate::error::Result;
use crate::records::Records;

/// Deletes all that a closed tenant has. The engine's part is last, since it is what says that work remains.
pub async fn finish_removal(engine: &Engine, records: &Records, tenant: &Tenant) -> Result<()> {
    records.forget_tenant(tenant).await?;
    engine.tenants.remove(tenant).await
}
