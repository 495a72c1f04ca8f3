//! The engine that keeps functions in Kubernetes and runs them on Fission.
//!
//! ```text
//! tenants, furnish             a Namespace with its rights, quota and network policy, enrolled with Fission
//! objects, apply, create, undo reads, and writes that are whole or absent     ->  api      Kubernetes
//! call, pods                   calls, and the pods that they spoil            ->  router   Fission's router
//! build, archives              builds, and packages too large for an object   ->  storage  Fission's storage
//! watch, lease, sweep, reports the background work
//! ```

mod api;
mod apply;
mod archives;
mod build;
mod call;
mod create;
mod environments;
mod furnish;
mod lease;
mod objects;
mod patience;
mod pods;
mod quota;
mod reports;
mod router;
mod settings;
mod signer;
mod status;
mod storage;
mod sweep;
mod tenants;
mod undo;
mod watch;

use std::sync::Arc;
use std::{collections::BTreeMap, path::Path, time::Duration};

use anyhow::{Context, ensure};
use async_trait::async_trait;
use chrono::{DateTime, Utc};
use fission_crds::TimeTrigger;

pub use settings::{FissionSettings, Tenancy};

use super::{
    ArchiveStore, Background, Build, Builder, Built, Call, Concurrency, Engine, Invoker, Listener, ObjectStore, Run,
    Target,
};
use crate::auth::{Stand, Tenant, TenantRecord, TenantStore};
use crate::code::Blob;
use crate::error::{Code, Error, Result};
use crate::model::{Egress, Language, Quotas, Resource, Schedule};
use crate::status::Check;
use crate::translate::{Kind, Object, PodSettings, Write, annotations};

/// Namespaces, each remembered for some minutes.
type Recent = moka::sync::Cache<String, ()>;

pub struct FissionEngine {
    settings: FissionSettings,
    pod_settings: PodSettings,
    quotas: Quotas,
    egress: Vec<Egress>,
    builder_ca: Vec<u8>,
    cluster: api::Cluster,
    router: router::Router,
    storage: storage::Storage,
    election: lease::Election,
    reports: reports::ReportServer,
    seen: Arc<watch::Seen>,
    /// Those that Fission was found to serve, and those that it was found not to.
    served: Recent,
    unserved: Recent,
}

pub async fn connect(
    settings: &FissionSettings,
    pod_settings: &PodSettings,
    quotas: &Quotas,
    egress: Vec<Egress>,
) -> anyhow::Result<Engine> {
    let all = Arc::new(FissionEngine::new(settings, pod_settings, quotas, egress).await?);
    Ok(Engine {
        tenants: all.clone(),
        objects: all.clone(),
        archives: all.clone(),
        builder: all.clone(),
        invoker: all.clone(),
        background: all,
    })
}

impl FissionEngine {
    /// Checks the settings and reads their files. It sends nothing, so it works while the cluster is down.
    async fn new(
        settings: &FissionSettings,
        pod_settings: &PodSettings,
        quotas: &Quotas,
        egress: Vec<Egress>,
    ) -> anyhow::Result<Self> {
        let master = read_setting("--fission-secret-file", settings.fission_secret_file.as_deref())?;
        let cluster = api::Cluster::infer().await?;
        anyhow::ensure!(
            master.is_some() || settings.allow_unsigned_fission,
            "a Fission that checks no signatures lets tenants read and delete each other's code in its storage: set \
             --fission-secret-file (Fission v1.23 or later), or waive that with --allow-unsigned-fission"
        );
        let seen = Arc::<watch::Seen>::default();
        let recent = || Recent::builder().max_capacity(10_000).time_to_live(Duration::from_secs(300)).build();
        Ok(Self {
            settings: settings.clone(),
            pod_settings: pod_settings.clone(),
            quotas: quotas.clone(),
            egress,
            builder_ca: read_setting("--builder-ca-file", settings.builder_ca_file.as_deref())?.unwrap_or_default(),
            router: router::Router::new(settings.router_url()?, master.as_deref()),
            storage: storage::Storage::new(settings, master)?,
            election: lease::Election::new(&cluster, settings),
            reports: reports::ReportServer::new(settings.report_listen, cluster.clone(), seen.clone()),
            cluster,
            seen,
            served: recent(),
            unserved: recent(),
        })
    }

    fn patience(&self) -> patience::Patience {
        patience::Patience::new(self.settings.cluster_patience)
    }
}

fn read_setting(flag: &str, path: Option<&Path>) -> anyhow::Result<Option<Vec<u8>>> {
    let Some(path) = path else { return Ok(None) };
    let bytes = std::fs::read(path).with_context(|| format!("{flag}: cannot read {}", path.display()))?;
    ensure!(!bytes.is_empty(), "{flag}: {} is empty", path.display());
    Ok(Some(bytes))
}

#[async_trait]
impl TenantStore for FissionEngine {
    async fn admit(&self, tenant: &Tenant, stand: Option<Stand>) -> Result<TenantRecord> {
        self.admit_tenant(tenant, stand).await
    }

    async fn raise_stand(&self, tenant: &Tenant, stand: Stand) -> Result<TenantRecord> {
        self.raise_tenants_stand(tenant, stand).await
    }

    async fn find(&self, prefix: &str) -> Result<Option<TenantRecord>> {
        Ok(self.tenant_records(Some(prefix)).await?.into_iter().next())
    }

    async fn list(&self) -> Result<Vec<TenantRecord>> {
        self.tenant_records(None).await
    }

    async fn close(&self, tenant: &Tenant) -> Result<()> {
        self.close_namespace(tenant).await
    }

    async fn list_closed(&self) -> Result<Vec<(Tenant, DateTime<Utc>)>> {
        self.closed_namespaces().await
    }

    async fn remove(&self, tenant: &Tenant) -> Result<()> {
        self.evict(tenant).await
    }
}

#[async_trait]
impl ObjectStore for FissionEngine {
    async fn get(&self, tenant: &Tenant, kind: Kind, name: &str) -> Result<Option<Object>> {
        self.get_object(tenant.namespace(), kind, name).await
    }

    async fn list(&self, tenant: &Tenant, kind: Kind) -> Result<Vec<Object>> {
        self.list_objects(tenant.namespace(), kind).await
    }

    async fn apply(&self, tenant: &Tenant, writes: Vec<Write>) -> Result<()> {
        self.apply_writes(tenant.namespace(), writes).await
    }

    async fn usage(&self, tenant: &Tenant) -> Result<BTreeMap<Resource, u64>> {
        self.read_usage(tenant.namespace()).await
    }

    async fn tenants_to_reap(&self, now: DateTime<Utc>) -> Result<Vec<Tenant>> {
        Ok(self.seen.tenants_to_reap(now))
    }
}

#[async_trait]
impl ArchiveStore for FissionEngine {
    async fn put(&self, tenant: &Tenant, archive: &Blob) -> Result<String> {
        self.store_archive(tenant.namespace(), archive).await
    }

    async fn get(&self, tenant: &Tenant, url: &str) -> Result<Blob> {
        self.storage.download(tenant.namespace(), url).await
    }
}

#[async_trait]
impl Builder for FissionEngine {
    fn runtime_version(&self, language: Language) -> Result<String> {
        if self.pod_settings.image(language).is_empty() {
            let message = format!("{language} is not offered here: the operator has not set --image-{language}");
            return Err(Error::new(Code::LanguageUnavailable, message));
        }
        Ok(self.settings.image_version(language).into())
    }

    async fn build(&self, tenant: &Tenant, build: Build) -> Result<Built> {
        self.run_build(tenant, build).await
    }
}

#[async_trait]
impl Invoker for FissionEngine {
    fn concurrency(&self) -> Concurrency {
        Concurrency::new(self.pod_settings.concurrency(), &self.quotas)
    }

    async fn call(&self, tenant: &Tenant, target: &Target, call: &Call) -> Result<Run> {
        self.call_function(tenant.namespace(), target, call).await
    }
}

#[async_trait]
impl Background for FissionEngine {
    async fn next_ticks(&self, _: &Tenant, trigger: &TimeTrigger, count: usize) -> Result<Vec<DateTime<Utc>>> {
        let Ok(schedule) = trigger.spec.cron.parse::<Schedule>().map(Schedule::by_wall_clock) else {
            return Ok(Vec::new());
        };
        // Fission's timer starts an `@every` afresh at each change of the spec.
        let start = annotations::UPDATED_AT
            .parse(&trigger.metadata)
            .unwrap_or_else(|| annotations::created_at(&trigger.metadata));
        Ok(schedule.ticks(start, Utc::now()).take(count).collect())
    }

    async fn status(&self) -> Vec<Check> {
        self.checks().await
    }

    fn is_leader(&self) -> bool {
        self.election.is_leader()
    }

    async fn run(&self, listener: Arc<dyn Listener>) {
        tokio::join!(
            self.watch(&*listener),
            self.election.run(),
            self.sweep_for_ever(),
            self.refill_pools_for_ever(),
            self.reports.run(listener.clone()),
        );
    }
}
