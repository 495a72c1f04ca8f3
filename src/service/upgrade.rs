//! Brings what an earlier format stored up to date, where a step of the schema cannot.

use std::future::ready;

use super::background::backoff;
use super::{Catalog, Service};
use crate::error::Result;

impl Service {
    /// Returns once all is up to date. A failure has been logged where it arose.
    pub(super) async fn upgrade(&self) {
        let mut failures = 0;
        while self.move_awaited_uploads().await.is_err() || self.records.recall_answers().await.is_err() {
            failures += 1;
            tokio::time::sleep(backoff(failures.min(3))).await;
        }
    }

    /// Format 1 kept a function's latest upload in the records. It belongs on the Function.
    async fn move_awaited_uploads(&self) -> Result<()> {
        for (prefix, id, number) in self.records.awaited_uploads().await? {
            if let Some(record) = self.engine.tenants.find(&prefix).await? {
                let tenant = record.tenant();
                let plan = |catalog: Catalog| {
                    let function = catalog.function(&id.to_string()).ok().filter(|function| {
                        function.earlier_versions.is_none()
                            && function.uploads.is_empty()
                            && function.version < Some(number)
                    });
                    let write = function.map(|function| self.translator(tenant).accept_uploads(function, &[number]));
                    ready(Ok((Vec::from_iter(write), ())))
                };
                self.change(tenant, None, plan).await?;
            }
        }
        self.records.forget_awaited_uploads().await
    }
}
