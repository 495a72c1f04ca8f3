//! Finds what the engine and the records disagree on, as after they were copied at different moments.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use serde::{Deserialize, Serialize};

use super::catalog_reader::CatalogReader;
use super::retries::is_transient;
use crate::auth::{Tenant, TenantStore};
use crate::error::Result;
use crate::metrics::METRICS;
use crate::records::Records;
use crate::status::Check;

const INTERVAL: Duration = Duration::from_secs(6 * 3600);
const RETRY_DELAY: Duration = Duration::from_secs(60);

pub struct Integrity {
    store: Arc<dyn TenantStore>,
    reader: Arc<CatalogReader>,
    records: Records,
    has_fast_reads: bool,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct RecordFault {
    pub namespace: String,
    pub problem: String,
}

impl Integrity {
    pub(super) fn new(
        store: Arc<dyn TenantStore>,
        reader: Arc<CatalogReader>,
        records: Records,
        has_fast_reads: bool,
    ) -> Arc<Self> {
        Arc::new(Self { store, reader, records, has_fast_reads })
    }

    /// Reads every tenant.
    pub async fn check(&self) -> Result<Vec<RecordFault>> {
        self.check_tenants(|_| true).await
    }

    /// At the start and then now and again. A cluster's namespaces are slow to read, so there only those that have records.
    pub(super) async fn run(&self) {
        loop {
            let check = async {
                if self.has_fast_reads {
                    return self.check().await;
                }
                let registered = self.records.registered_functions(Utc::now()).await?;
                let namespaces: HashSet<_> = registered.into_iter().map(|(namespace, _)| namespace).collect();
                match namespaces.is_empty() {
                    true => Ok(Vec::new()),
                    false => self.check_tenants(|tenant| namespaces.contains(tenant.namespace())).await,
                }
            };
            tokio::time::sleep(if check.await.is_ok() { INTERVAL } else { RETRY_DELAY }).await;
        }
    }

    /// What the last check found, if anything. Anyone may read it, so it names no tenant.
    pub(super) fn status(&self) -> Option<Check> {
        let count = METRICS.record_faults.get();
        let detail = format!(
            "versions that lack their record or a file: {count}; `fission-console doctor --admin-token` lists them"
        );
        (count > 0).then(|| Check::new("records", Err::<&str, _>(detail)))
    }

    async fn check_tenants(&self, is_chosen: impl Fn(&Tenant) -> bool) -> Result<Vec<RecordFault>> {
        let mut faults = Vec::new();
        for record in self.store.list().await?.iter().filter(|record| is_chosen(record.tenant())) {
            let namespace = record.tenant().namespace();
            let problems = match self.missing_versions(record.tenant()).await {
                Err(error) if !is_transient(&error) => {
                    vec!["its functions or their records cannot be read; the server's log has the cause".into()]
                }
                problems => problems?,
            };
            faults.extend(problems.into_iter().map(|problem| RecordFault { namespace: namespace.into(), problem }));
        }
        for (namespace, path) in self.records.missing_files().await? {
            faults.push(RecordFault { namespace, problem: format!("the object store lacks the file {path}") });
        }
        for RecordFault { namespace, problem } in &faults {
            tracing::warn!(namespace, "{problem}");
        }
        METRICS.record_faults.set(faults.len() as i64);
        Ok(faults)
    }

    async fn missing_versions(&self, tenant: &Tenant) -> Result<Vec<String>> {
        let mut problems = Vec::new();
        for function in self.reader.catalog(tenant).await?.functions {
            let name = &function.name;
            for number in function.version.into_iter().chain(function.candidate.as_ref().map(|it| it.version)) {
                // The function is read again, since it may have been changed or deleted meanwhile.
                if self.records.version(tenant, function.id, number).await?.is_none()
                    && let Ok(now) = self.reader.function(tenant, name).await
                    && now.id == function.id
                    && (now.version == Some(number) || now.is_candidate(number))
                {
                    let role = if now.is_candidate(number) { " as its candidate" } else { "" };
                    problems.push(format!(
                        "the function {name} runs version {number}{role}, which has no record; deploy it again"
                    ));
                }
            }
        }
        Ok(problems)
    }
}
