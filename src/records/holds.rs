//! Holds, which keep a version from being deleted while a change is making it active.
//!
//! The Function says which version is active, and it is in another store. So a change holds its version from before it
//! writes the Function until after. A deletion reads the versions first and the Function second, and deletes a version
//! only if it has not been held since.

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::store::Records;
use crate::auth::Tenant;
use crate::error::Result;
use crate::sql::{Transaction, args, time};

/// Keeps a version from being deleted, until it is released or goes stale.
#[derive(Debug)]
pub struct Hold {
    pub number: u32,
    pub(super) function: Uuid,
    pub(super) at: DateTime<Utc>,
    /// The task that builds the version, if it was queued with this hold.
    pub(super) task: Option<Uuid>,
}

impl Records {
    /// `None` if there is no such version.
    pub async fn hold_version(&self, tenant: &Tenant, id: Uuid, number: u32) -> Result<Option<Hold>> {
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        let hold = self.hold(&mut transaction, tenant, id, number).await?;
        transaction.commit().await?;
        Ok(hold)
    }

    pub(super) async fn hold(
        &self,
        transaction: &mut Transaction,
        tenant: &Tenant,
        function: Uuid,
        number: u32,
    ) -> Result<Option<Hold>> {
        // `held_at` always grows, whatever the replicas' clocks say.
        let sql = "UPDATE versions SET holds = 1 + CASE WHEN held_at > $5 THEN holds ELSE 0 END,
                       held_at = 1 + CASE WHEN held_at > $4 THEN held_at ELSE $4 END
                   WHERE namespace = $1 AND function_id = $2 AND number = $3 RETURNING held_at";
        let values = args![tenant, function, number, Utc::now(), self.stale_before()];
        let row = transaction.first::<(i64,)>(sql, values).await?;
        Ok(row.map(|(at,)| Hold { number, function, at: time(at), task: None }))
    }

    /// For a change that has taken long. `None` if the hold had gone stale, and the version has been deleted.
    pub async fn renew_hold(&self, tenant: &Tenant, old: Hold) -> Result<Option<Hold>> {
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        release(&mut transaction, tenant, &old).await?;
        let hold = self.hold(&mut transaction, tenant, old.function, old.number).await?;
        transaction.commit().await?;
        Ok(hold)
    }

    pub async fn release_version(&self, tenant: &Tenant, hold: Hold) -> Result<()> {
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        release(&mut transaction, tenant, &hold).await?;
        self.commit_tasks(transaction).await
    }

    /// For a version that its change has made active.
    pub async fn release_as_served(&self, tenant: &Tenant, hold: Hold) -> Result<()> {
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        release(&mut transaction, tenant, &hold).await?;
        let sql = "UPDATE versions SET served = 1 WHERE namespace = $1 AND function_id = $2 AND number = $3";
        transaction.execute(sql, args![tenant, hold.function, hold.number]).await?;
        transaction.commit().await
    }
}

pub(super) async fn release(transaction: &mut Transaction, tenant: &Tenant, hold: &Hold) -> Result<()> {
    let sql = "UPDATE versions SET holds = holds - 1
               WHERE namespace = $1 AND function_id = $2 AND number = $3 AND holds > 0";
    transaction.execute(sql, args![tenant, hold.function, hold.number]).await.map(drop)
}
