//! The local engine's tenants: their table, and what must stop when one is closed.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use tokio::sync::{Mutex, MutexGuard};

use super::{runner::Runner, store::TenantTable, timer::Timer};
use crate::auth::{ProfileEdit, Stand, Tenant, TenantRecord, TenantStore};
use crate::engine::Listener;
use crate::error::{Code, Error, Result};

const NOTICES_POLL: Duration = Duration::from_secs(1);

pub struct LocalTenants {
    table: Arc<TenantTable>,
    timer: Arc<Timer>,
    runner: Option<Arc<Runner>>,
    admissions: Mutex<()>,
}

impl LocalTenants {
    pub fn new(table: Arc<TenantTable>, timer: Arc<Timer>, runner: Option<Arc<Runner>>) -> Self {
        Self { table, timer, runner, admissions: Mutex::default() }
    }

    /// Follows what an operator's command does from another process.
    pub async fn poll_notices(&self, listener: &dyn Listener) {
        loop {
            for namespace in self.table.take_notices().await.unwrap_or_default() {
                match self.table.by_namespace(&namespace).await {
                    Ok(Some(_)) => listener.changed(&namespace),
                    Ok(None) => {
                        listener.tenant_removed(&namespace);
                        self.stop_tenant(&namespace);
                    }
                    Err(_) => {}
                }
            }
            tokio::time::sleep(NOTICES_POLL).await;
        }
    }

    /// Without a sandbox, a function can read every tenant's data. No other tenant is made while the result is held.
    async fn refuse_second_tenant(&self, tenant: &Tenant, fault: &str) -> Result<MutexGuard<'_, ()>> {
        let guard = self.admissions.lock().await;
        if self.table.list().await?.iter().any(|record| record.tenant() != tenant) {
            let message = format!("this server serves only the login that used it first, because {fault}");
            return Err(Error::new(Code::Forbidden, message));
        }
        Ok(guard)
    }

    async fn let_server_notice(&self) {
        if self.runner.is_none() {
            // A running server answers from memory until its next poll. The second period is for a busy one.
            tokio::time::sleep(2 * NOTICES_POLL).await;
        }
    }

    fn stop_tenant(&self, namespace: &str) {
        self.timer.reload(namespace);
        if let Some(runner) = &self.runner {
            runner.remove_tenant(namespace);
        }
    }
}

#[async_trait]
impl TenantStore for LocalTenants {
    async fn admit(&self, tenant: &Tenant, stand: Option<Stand>) -> Result<TenantRecord> {
        let _only_admission = match self.runner.as_deref().and_then(Runner::sandbox_fault) {
            Some(fault) => Some(self.refuse_second_tenant(tenant, fault).await?),
            None => None,
        };
        self.table.admit(tenant, stand).await
    }

    async fn raise_stand(&self, tenant: &Tenant, stand: Stand) -> Result<TenantRecord> {
        self.table.raise_stand(tenant, stand).await
    }

    async fn edit_profile(&self, tenant: &Tenant, edit: ProfileEdit<'_>) -> Result<TenantRecord> {
        let record = self.table.edit_profile(tenant, edit, self.runner.is_none()).await?;
        self.let_server_notice().await;
        Ok(record)
    }

    async fn find(&self, prefix: &str) -> Result<Option<TenantRecord>> {
        self.table.find(prefix).await
    }

    async fn list(&self) -> Result<Vec<TenantRecord>> {
        self.table.list().await
    }

    async fn close(&self, tenant: &Tenant) -> Result<()> {
        self.table.close(tenant, self.runner.is_none()).await?;
        self.stop_tenant(tenant.namespace());
        self.let_server_notice().await;
        Ok(())
    }

    async fn list_closed(&self) -> Result<Vec<(Tenant, DateTime<Utc>)>> {
        self.table.list_closed().await
    }

    async fn remove(&self, tenant: &Tenant) -> Result<()> {
        self.table.remove(tenant).await
    }
}
