//! The tenants of the local store.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};

use super::archives::Archives;
use crate::auth::{Profile, ProfileEdit, Profiles, Stand, Tenant, TenantRecord};
use crate::error::{Error, Result};
use crate::sql::{Arg, Database, args, from_json, time, to_json};

const ANNOUNCE: &str = "INSERT INTO notices VALUES ($1) ON CONFLICT DO NOTHING";

pub struct TenantTable {
    database: Arc<Database>,
    archives: Arc<Archives>,
    profiles: Arc<Profiles>,
}

impl TenantTable {
    pub fn new(database: Arc<Database>, archives: Arc<Archives>, profiles: Arc<Profiles>) -> Self {
        Self { database, archives, profiles }
    }

    pub async fn load_profiles(&self) -> Result<()> {
        self.select("profile <> '{}'", args![]).await.map(drop)
    }

    /// With `announce`, a server in another process finds it among [`Self::take_notices`].
    pub async fn edit_profile(&self, tenant: &Tenant, edit: ProfileEdit<'_>, announce: bool) -> Result<TenantRecord> {
        let mut transaction = self.database.begin(tenant.namespace()).await?;
        let sql = "SELECT profile FROM tenants WHERE namespace = $1 AND closed_at IS NULL";
        let old: Profile = from_json(transaction.first(sql, args![tenant]).await?.ok_or_else(Error::tenant_removed)?)?;
        let sql = "UPDATE tenants SET profile = $2 WHERE namespace = $1";
        transaction.execute(sql, args![tenant, to_json(&old.edited(edit))?]).await?;
        if announce {
            transaction.execute(ANNOUNCE, args![tenant]).await?;
        }
        transaction.commit().await?;
        self.find(tenant.prefix()).await?.ok_or_else(Error::tenant_removed)
    }

    pub async fn admit(&self, tenant: &Tenant, stand: Option<Stand>) -> Result<TenantRecord> {
        let now = Utc::now();
        let mut found = self.find(tenant.prefix()).await?;
        if found.is_none() {
            let sql = "INSERT INTO tenants (namespace, prefix, owner, stand, created_at, last_seen) \
                       VALUES ($1, $2, $3, $4, $5, $5) ON CONFLICT DO NOTHING";
            let (owner, stand) = (to_json(tenant.owner())?, stand.map_or("", Stand::as_str));
            self.database.execute(sql, args![tenant, tenant.prefix(), owner, stand, now]).await?;
            // Unless a closed one still holds the row, it is there now.
            found = Some(self.find(tenant.prefix()).await?.ok_or_else(Error::tenant_closed)?);
        }
        let mut record = found
            .filter(|record| record.tenant().namespace() == tenant.namespace())
            .ok_or_else(|| Error::unauthorized("this login's route prefix belongs to another tenant"))?;
        if record.tenant() == tenant && now - record.last_seen >= TimeDelta::seconds(1) {
            // A full disk must not lock people out.
            let sql = "UPDATE tenants SET last_seen = $2 WHERE namespace = $1";
            if self.database.execute(sql, args![tenant, now]).await.is_ok() {
                record.last_seen = now;
            }
        }
        Ok(record)
    }

    pub async fn raise_stand(&self, tenant: &Tenant, stand: Stand) -> Result<TenantRecord> {
        loop {
            let found = self.find(tenant.prefix()).await?.filter(|record| record.tenant() == tenant);
            let record = found.ok_or_else(Error::tenant_removed)?;
            if record.stand >= Some(stand) {
                return Ok(record);
            }
            let sql = "UPDATE tenants SET stand = $2 WHERE namespace = $1 AND stand = $3";
            self.database.execute(sql, args![tenant, stand.as_str(), record.stand.map_or("", Stand::as_str)]).await?;
        }
    }

    pub async fn find(&self, prefix: &str) -> Result<Option<TenantRecord>> {
        Ok(self.select("prefix = $1", args![prefix]).await?.pop())
    }

    pub async fn by_namespace(&self, namespace: &str) -> Result<Option<TenantRecord>> {
        Ok(self.select("namespace = $1", args![namespace]).await?.pop())
    }

    pub async fn list(&self) -> Result<Vec<TenantRecord>> {
        self.readable("TRUE", args![]).await
    }

    pub async fn with_timers(&self) -> Result<Vec<TenantRecord>> {
        self.readable("namespace IN (SELECT namespace FROM objects WHERE kind = 'TimeTrigger')", args![]).await
    }

    pub async fn with_expired_functions(&self, now: DateTime<Utc>) -> Result<Vec<Tenant>> {
        let condition = "namespace IN (SELECT namespace FROM objects WHERE expires_at <= $1)";
        Ok(self.readable(condition, args![now]).await?.iter().map(|record| record.tenant().clone()).collect())
    }

    async fn select(&self, condition: &'static str, values: Vec<Arg>) -> Result<Vec<TenantRecord>> {
        self.rows(condition, values).await?.into_iter().collect()
    }

    /// A damaged row has been logged, and must not hide the other tenants.
    async fn readable(&self, condition: &'static str, values: Vec<Arg>) -> Result<Vec<TenantRecord>> {
        Ok(self.rows(condition, values).await?.into_iter().flatten().collect())
    }

    async fn rows(&self, condition: &'static str, values: Vec<Arg>) -> Result<Vec<Result<TenantRecord>>> {
        let sql = format!(
            "SELECT namespace, owner, stand, created_at, last_seen, profile FROM tenants
             WHERE closed_at IS NULL AND {condition} ORDER BY 1"
        );
        let rows = self.database.all(sqlx::AssertSqlSafe(sql), values).await?;
        let record = |(namespace, owner, stand, created_at, last_seen, profile): (String, _, String, _, _, _)| {
            let stand = (!stand.is_empty()).then(|| stand.parse()).transpose()?;
            let (owner, profile) = (from_json((owner,))?, from_json((profile,))?);
            TenantRecord::stored(&namespace, owner, stand, time(created_at), time(last_seen), profile)
                .inspect(|record| self.profiles.note(record))
                .ok_or_else(|| Error::internal(format!("the stored owner of {namespace} does not match its name")))
        };
        Ok(rows.into_iter().map(record).collect())
    }

    /// `announce` is as for [`Self::edit_profile`].
    pub async fn close(&self, tenant: &Tenant, announce: bool) -> Result<()> {
        let mut transaction = self.database.begin(tenant.namespace()).await?;
        transaction
            .execute("UPDATE tenants SET closed_at = $2 WHERE namespace = $1", args![tenant, Utc::now()])
            .await?;
        if announce {
            transaction.execute(ANNOUNCE, args![tenant]).await?;
        }
        transaction.commit().await
    }

    pub async fn list_closed(&self) -> Result<Vec<(Tenant, DateTime<Utc>)>> {
        let sql = "SELECT namespace, owner, closed_at FROM tenants WHERE closed_at IS NOT NULL";
        let mut closed = Vec::new();
        for (namespace, owner, closed_at) in self.database.all::<(String, String, i64)>(sql, args![]).await? {
            let (closed_at, Ok(owner)) = (time(closed_at), from_json((owner,))) else { continue };
            let record = TenantRecord::stored(&namespace, owner, None, closed_at, closed_at, Profile::default());
            closed.extend(record.map(|record| (record.tenant().clone(), closed_at)));
        }
        Ok(closed)
    }

    pub async fn remove(&self, tenant: &Tenant) -> Result<()> {
        let mut transaction = self.database.begin(tenant.namespace()).await?;
        let sql = "DELETE FROM tenants WHERE namespace = $1 AND closed_at IS NOT NULL";
        if transaction.execute(sql, args![tenant]).await? > 0 {
            // Before the commit, which lets its owner make a new tenant with the same folder.
            self.archives.remove_all(tenant.namespace()).await?;
        }
        transaction.commit().await
    }

    /// The namespaces that an operator's command has changed or closed.
    pub async fn take_notices(&self) -> Result<Vec<String>> {
        let rows: Vec<(String,)> = self.database.all("SELECT namespace FROM notices", args![]).await?;
        for (namespace,) in &rows {
            self.database.execute("DELETE FROM notices WHERE namespace = $1", args![&**namespace]).await?;
        }
        Ok(rows.into_iter().map(|(namespace,)| namespace).collect())
    }
}
