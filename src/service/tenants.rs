//! Removing a tenant, for the operator's command and for the reaper.

use chrono::Utc;

use super::Catalog;
use crate::auth::Tenant;
use crate::engine::Engine;
use crate::error::{Code, Result};
use crate::records::Records;
use crate::translate::{Profile, Translator};

/// Functions go first, while Fission still serves the namespace and can clean up after them. Returns their number.
pub async fn remove(engine: &dyn Engine, records: &Records, profile: &Profile, tenant: &Tenant) -> Result<usize> {
    let translator = Translator { profile, tenant, now: Utc::now(), seed: rand::random() };
    let mut catalog = Catalog::load(engine, profile, tenant).await?;
    let functions = catalog.functions.clone();
    for function in &functions {
        match engine.apply(tenant, catalog.deletion(&translator, function)).await {
            // After a conflict it is gone already.
            Err(error) if error.code != Code::Conflict => return Err(error),
            _ => catalog.remove(&function.name),
        }
    }
    records.forget_tenant(tenant).await?;
    engine.remove_tenant(tenant).await?;
    Ok(functions.len())
}
