//! One machine: SQLite, sandboxed workers and a timer.

mod archives;
mod batch;
mod lock;
pub mod runner;
mod store;
mod tenants;
#[cfg(test)]
mod tests;
mod timer;
mod timer_state;

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use anyhow::ensure;
use async_trait::async_trait;
use chrono::{DateTime, Utc};
use fission_crds::TimeTrigger;
use tokio::sync::{Mutex, MutexGuard};

pub use lock::lock_data_dir;

use self::runner::{Host, Runner, RunnerSettings};
use self::{store::Store, timer::Timer};
use super::{Build, Built, Call, Check, Engine, Kind, Listener, Object, Run, Target, Write};
use crate::auth::{Stand, Tenant, TenantRecord};
use crate::code::Blob;
use crate::error::{Code, Error, Result};
use crate::model::{Language, Quotas, Resource};

const REMOVALS_POLL: Duration = Duration::from_secs(1);
/// Longer than any deploy takes from storing an archive to naming it in a Package.
const UNNAMED_ARCHIVE_AGE: Duration = Duration::from_secs(600);

pub struct LocalEngine {
    store: Arc<Store>,
    /// `None` in the operator's commands, which run nothing.
    runner: Option<Runner>,
    timer: Timer,
    admissions: Mutex<()>,
}

impl LocalEngine {
    /// The caller holds [`lock_data_dir`].
    pub async fn start(settings: &RunnerSettings, host: Host) -> anyhow::Result<Self> {
        let store = Arc::new(Store::open(&host.data_dir, host.quotas.clone()).await?);
        // No deploy is under way yet, so any unnamed archive was left by a crash.
        store.sweep_archives(Duration::ZERO).await?;
        let runner = Runner::start(settings, host, store.clone()).await?;
        if let Some(fault) = runner.sandbox_fault() {
            let count = store.tenants().await?.len();
            ensure!(
                count <= 1,
                "this data folder has {count} tenants, who could read each other's data, because {fault}"
            );
        }
        Ok(Self::new(store, Some(runner)))
    }

    /// For listing and removing tenants, whether or not a server is running on this folder.
    pub async fn open_for_operator(data_dir: &Path, quotas: Quotas) -> anyhow::Result<Self> {
        let folder = data_dir.display();
        ensure!(data_dir.join(store::FILE).exists(), "no server has used {folder}; name its folder with --data-dir");
        Ok(Self::new(Store::open(data_dir, quotas).await?.into(), None))
    }

    fn new(store: Arc<Store>, runner: Option<Runner>) -> Self {
        Self { store, runner, admissions: Mutex::default(), timer: Timer::default() }
    }

    fn runner(&self) -> Result<&Runner> {
        self.runner.as_ref().ok_or_else(|| Error::internal("an operator's command cannot run functions"))
    }

    /// Without a sandbox, a function can read every tenant's data. No other tenant is made while the result is held.
    async fn refuse_second_tenant(&self, tenant: &Tenant, fault: &str) -> Result<MutexGuard<'_, ()>> {
        let guard = self.admissions.lock().await;
        if self.store.tenants().await?.iter().any(|record| record.tenant() != tenant) {
            let message = format!("this server serves only the login that used it first, because {fault}");
            return Err(Error::new(Code::Forbidden, message));
        }
        Ok(guard)
    }

    fn stop_tenant(&self, namespace: &str) {
        self.timer.reload(namespace);
        if let Some(runner) = &self.runner {
            runner.remove_tenant(namespace);
        }
    }

    async fn follow_removals(&self, listener: &dyn Listener) {
        loop {
            for namespace in self.store.take_removals().await.unwrap_or_default() {
                listener.tenant_removed(&namespace);
                self.stop_tenant(&namespace);
            }
            tokio::time::sleep(REMOVALS_POLL).await;
        }
    }

    async fn sweep_archives(&self) {
        loop {
            tokio::time::sleep(UNNAMED_ARCHIVE_AGE).await;
            self.store.sweep_archives(UNNAMED_ARCHIVE_AGE).await.ok();
        }
    }
}

#[async_trait]
impl Engine for LocalEngine {
    async fn admit(&self, tenant: &Tenant, stand: Option<Stand>) -> Result<TenantRecord> {
        let _only_admission = match self.runner.as_ref().and_then(Runner::sandbox_fault) {
            Some(fault) => Some(self.refuse_second_tenant(tenant, fault).await?),
            None => None,
        };
        self.store.admit(tenant, stand).await
    }

    async fn raise_stand(&self, tenant: &Tenant, stand: Stand) -> Result<TenantRecord> {
        self.store.raise_stand(tenant, stand).await
    }

    async fn find_tenant(&self, prefix: &str) -> Result<Option<TenantRecord>> {
        self.store.find_tenant(prefix).await
    }

    async fn tenants(&self) -> Result<Vec<TenantRecord>> {
        self.store.tenants().await
    }

    async fn close_tenant(&self, tenant: &Tenant) -> Result<()> {
        self.store.close_tenant(tenant, self.runner.is_none()).await?;
        self.stop_tenant(tenant.namespace());
        if self.runner.is_none() {
            // A running server answers from memory until its next poll. The second period is for a busy one.
            tokio::time::sleep(2 * REMOVALS_POLL).await;
        }
        Ok(())
    }

    async fn closed_tenants(&self) -> Result<Vec<(Tenant, DateTime<Utc>)>> {
        self.store.closed_tenants().await
    }

    async fn remove_tenant(&self, tenant: &Tenant) -> Result<()> {
        self.store.remove_tenant(tenant).await
    }

    async fn get(&self, tenant: &Tenant, kind: Kind, name: &str) -> Result<Option<Object>> {
        self.store.get(tenant.namespace(), kind, name).await
    }

    async fn list(&self, tenant: &Tenant, kind: Kind) -> Result<Vec<Object>> {
        self.store.list(tenant.namespace(), kind).await
    }

    async fn apply(&self, tenant: &Tenant, writes: Vec<Write>) -> Result<()> {
        let (mut old_revisions, mut changes_timers) = (Vec::new(), false);
        for write in &writes {
            match write {
                Write::Discard(Kind::Secret, name) | Write::Retire(Kind::Secret, name) => {
                    old_revisions.push(name.clone())
                }
                Write::Delete { kind, .. } => changes_timers |= *kind == Kind::TimeTrigger,
                Write::Create(object) | Write::Ensure(object) | Write::Update(object) => {
                    changes_timers |= object.kind() == Kind::TimeTrigger;
                }
                Write::Discard(..) | Write::Retire(..) | Write::Release(_) => {}
            }
        }
        self.store.apply(tenant, writes).await?;
        if changes_timers {
            self.timer.reload(tenant.namespace());
        }
        if let Some(runner) = &self.runner {
            old_revisions.iter().for_each(|revision| runner.retire(tenant.namespace(), revision));
        }
        Ok(())
    }

    async fn usage(&self, tenant: &Tenant) -> Result<BTreeMap<Resource, u64>> {
        let mut usage = BTreeMap::from(Resource::ALL.map(|resource| (resource, 0)));
        for kind in [Kind::Function, Kind::Package, Kind::HTTPTrigger, Kind::TimeTrigger] {
            usage.extend(kind.quota().zip(Some(self.store.count(tenant, kind).await?)));
        }
        if let Some(runner) = &self.runner {
            let (workers, bytes) = runner.usage(tenant.namespace());
            usage.extend([(Resource::Pods, workers), (Resource::LimitsMemory, bytes)]);
        }
        Ok(usage)
    }

    async fn tenants_to_reap(&self, now: DateTime<Utc>) -> Result<Vec<Tenant>> {
        self.store.tenants_to_reap(now).await
    }

    async fn put_archive(&self, tenant: &Tenant, archive: &Blob) -> Result<String> {
        self.store.archives.put(tenant.namespace(), archive).await
    }

    async fn get_archive(&self, tenant: &Tenant, url: &str) -> Result<Blob> {
        self.store.archives.get(tenant.namespace(), url).await
    }

    fn runtime_version(&self, language: Language) -> Result<String> {
        self.runner()?.runtime_version(language)
    }

    async fn build(&self, tenant: &Tenant, build: Build) -> Result<Built> {
        self.runner()?.build(tenant, build).await
    }

    async fn call(&self, tenant: &Tenant, target: &Target, call: &Call) -> Result<Run> {
        self.runner()?.call(tenant, target, call).await
    }

    async fn next_ticks(&self, tenant: &Tenant, trigger: &TimeTrigger, count: usize) -> Result<Vec<DateTime<Utc>>> {
        let timers = self.store.timers(tenant.namespace()).await?;
        let state = trigger.metadata.name.as_ref().and_then(|name| timers.get(name));
        Ok(state.map(|state| state.future_ticks(count)).unwrap_or_default())
    }

    async fn status(&self) -> Vec<Check> {
        let mut checks = vec![Check::new("store", self.store.find_tenant("").await.map(|_| "SQLite"))];
        checks.extend(self.runner.iter().flat_map(Runner::status));
        checks
    }

    fn is_leader(&self) -> bool {
        true
    }

    async fn run(&self, listener: Arc<dyn Listener>) {
        tokio::join!(
            futures_util::future::OptionFuture::from(self.runner.as_ref().map(Runner::run)),
            self.timer.run(&self.store, &listener),
            self.follow_removals(&*listener),
            self.sweep_archives(),
        );
    }
}
