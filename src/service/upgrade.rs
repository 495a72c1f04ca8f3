//! Brings what an earlier format stored up to date, where a step of the schema cannot.

use std::{future::ready, sync::Arc, time::Duration};

use backon::Retryable;
use uuid::Uuid;

use super::retries::{UNTIL_DONE, is_transient};
use super::{
    builds::Builds,
    catalog::{Catalog, Part},
    catalog_writer::CatalogWriter,
    functions::Functions,
};
use crate::auth::{self, TenantStore};
use crate::error::Result;
use crate::records::{Layout, Records};

pub(super) struct FormatUpgrade {
    tenant_store: Arc<dyn TenantStore>,
    writer: Arc<CatalogWriter>,
    functions: Arc<Functions>,
    builds: Arc<Builds>,
    records: Records,
}

impl FormatUpgrade {
    pub fn new(
        tenant_store: Arc<dyn TenantStore>,
        writer: Arc<CatalogWriter>,
        functions: Arc<Functions>,
        builds: Arc<Builds>,
        records: Records,
    ) -> Self {
        Self { tenant_store, writer, functions, builds, records }
    }

    /// Returns once all is up to date. A failure has been logged where it arose.
    pub async fn run(&self) {
        let upgrade = || async {
            self.move_awaited_uploads().await?;
            self.records.backfill_answered_at().await
        };
        upgrade.retry(UNTIL_DONE).await.ok();
    }

    /// Nothing waits for this, since both layouts can be read. A version that fails is tried again at the next start.
    pub async fn migrate_layouts(&self, delay: Duration) {
        tokio::time::sleep(delay).await;
        let migrate = || async {
            for (namespace, id) in self.records.functions_with_flat_versions().await? {
                match self.migrate_function(&namespace, id).await {
                    Err(error) if is_transient(&error) => return Err(error),
                    Err(error) => tracing::warn!(namespace, %id, %error, "a function's versions keep their old layout"),
                    Ok(()) => {}
                }
            }
            Ok(())
        };
        migrate.retry(UNTIL_DONE).await.ok();
    }

    async fn migrate_function(&self, namespace: &str, id: Uuid) -> Result<()> {
        let Some(record) = self.tenant_store.find(auth::prefix_of(namespace).unwrap_or_default()).await? else {
            return Ok(());
        };
        let (tenant, mut outcome) = (record.tenant(), Ok(()));
        let function = self.functions.get(tenant, &id.to_string()).await?;
        for stored in self.records.stored_versions(tenant, Some(id)).await? {
            if stored.version.layout == Layout::Files {
                outcome = outcome.and(self.builds.migrate_layout(tenant, &function, stored.version).await);
            }
        }
        outcome
    }

    /// Format 1 kept a function's latest upload in the records. It belongs on the Function.
    async fn move_awaited_uploads(&self) -> Result<()> {
        let mut outcome = Ok(());
        for (prefix, id, number) in self.records.awaited_uploads().await? {
            if let Some(record) = self.tenant_store.find(&prefix).await?.filter(|it| it.profile.suspension.is_none()) {
                let tenant = record.tenant();
                let plan = |catalog: Catalog| {
                    let function = catalog.function(&id.to_string()).ok().filter(|function| {
                        function.earlier_versions.is_none()
                            && function.uploads.is_empty()
                            && function.version < Some(number)
                    });
                    let write =
                        function.map(|function| self.writer.translator(tenant).accept_uploads(function, &[number]));
                    ready(Ok((Vec::from_iter(write), ())))
                };
                outcome = outcome.and(self.writer.change(tenant, &[Part::Function(id.to_string())], None, plan).await);
            }
        }
        outcome?;
        self.records.clear_awaited_uploads().await
    }
}
