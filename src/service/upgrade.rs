//! Brings what an earlier format stored up to date, where a step of the schema cannot.

use std::{future::ready, sync::Arc};

use backon::Retryable;

use super::{catalog::Catalog, catalog_writer::CatalogWriter, retries::UNTIL_DONE};
use crate::auth::TenantStore;
use crate::error::Result;
use crate::records::Records;

pub(super) struct FormatUpgrade {
    tenant_store: Arc<dyn TenantStore>,
    writer: Arc<CatalogWriter>,
    records: Records,
}

impl FormatUpgrade {
    pub fn new(tenant_store: Arc<dyn TenantStore>, writer: Arc<CatalogWriter>, records: Records) -> Self {
        Self { tenant_store, writer, records }
    }

    /// Returns once all is up to date. A failure has been logged where it arose.
    pub async fn run(&self) {
        let upgrade = || async {
            self.move_awaited_uploads().await?;
            self.records.backfill_answered_at().await
        };
        upgrade.retry(UNTIL_DONE).await.ok();
    }

    /// Format 1 kept a function's latest upload in the records. It belongs on the Function.
    async fn move_awaited_uploads(&self) -> Result<()> {
        for (prefix, id, number) in self.records.awaited_uploads().await? {
            if let Some(record) = self.tenant_store.find(&prefix).await? {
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
                self.writer.change(tenant, None, plan).await?;
            }
        }
        self.records.clear_awaited_uploads().await
    }
}
