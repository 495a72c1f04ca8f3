//! From located code to a stored version: built now, or queued to be built.

use std::sync::Arc;

use tokio::task::spawn_blocking;
use uuid::Uuid;

use super::dependencies;
use super::languages::Languages;
use super::limits::ServiceLimits;
use super::locks::{LockKind, TenantLocks};
use super::packages::Packages;
use super::rebuilds::Rebuilds;
use super::submitted_code::LocatedCode;
use super::versions::Versions;
use crate::auth::Tenant;
use crate::code::Bundle;
use crate::engine::{Build, Builder, Built};
use crate::error::Result;
use crate::metrics::{self, METRICS};
use crate::model::{BUILD_FORMAT, Language};
use crate::records::{BuiltFor, Hold, Records, Version};
use crate::translate::{FunctionView, PackagedVersion};

pub(super) struct Builds {
    builder: Arc<dyn Builder>,
    languages: Arc<Languages>,
    packages: Arc<Packages>,
    versions: Arc<Versions>,
    rebuilds: Arc<Rebuilds>,
    locks: Arc<TenantLocks>,
    records: Records,
    limits: Arc<ServiceLimits>,
}

impl Builds {
    #[expect(clippy::too_many_arguments, reason = "each is a part that it uses")]
    pub fn new(
        builder: Arc<dyn Builder>,
        languages: Arc<Languages>,
        packages: Arc<Packages>,
        versions: Arc<Versions>,
        rebuilds: Arc<Rebuilds>,
        locks: Arc<TenantLocks>,
        records: Records,
        limits: Arc<ServiceLimits>,
    ) -> Arc<Self> {
        Arc::new(Self { builder, languages, packages, versions, rebuilds, locks, records, limits })
    }

    /// Builds the code and stores it as the function's next version.
    pub async fn build_and_store(
        &self,
        tenant: &Tenant,
        id: Uuid,
        name: &str,
        active: Option<u32>,
        code: &LocatedCode,
    ) -> Result<(Hold, PackagedVersion)> {
        let (built, built_for) = (self.build(tenant, code).await?, self.built_for(code.language));
        let output = built.as_ref().map(|built| built.output.clone());
        let packaged = self.packages.package(tenant, code, output).await?;
        let new = code.to_version(built.as_ref(), built_for, active);
        let bytes = [&new.source].into_iter().chain(&new.built).map(|files| files.blob().size()).sum();
        self.versions.evict_to_fit(tenant, bytes).await?;
        let hold = self.records.add_version(tenant, id, name, new).await?;
        let version = hold.number;
        Ok((hold, PackagedVersion { version, ..packaged }))
    }

    /// Stores the code as the function's next version, with a task that builds it.
    pub async fn queue(&self, tenant: &Tenant, function: &FunctionView, code: &LocatedCode) -> Result<Version> {
        self.versions.evict_to_fit(tenant, code.files.blob().size()).await?;
        let new = code.to_version(None, BuiltFor::default(), function.version);
        self.records.queue_version(tenant, function, new, code.language, self.limits.max_waiting_builds).await
    }

    /// The same, with a task that also activates it.
    pub async fn queue_to_activate(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        code: &LocatedCode,
        skip_check: bool,
    ) -> Result<Hold> {
        self.versions.evict_to_fit(tenant, code.files.blob().size()).await?;
        let new = code.to_version(None, BuiltFor::default(), function.version);
        let max_waiting = self.limits.max_waiting_builds;
        self.records.queue_to_activate(tenant, function, new, code.language, skip_check, max_waiting).await
    }

    /// Packages a version that is ready. If its output is outdated, this waits for its rebuild.
    pub async fn package_version(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        number: u32,
    ) -> Result<PackagedVersion> {
        let version = self.rebuilds.rebuilt_version(tenant, function, number).await?;
        let (files, built) = self.records.files_of(&version).await?;
        let code =
            LocatedCode::of_version(self.languages.of_function(tenant, function).await?, &version, files).await?;
        let packaged = self.packages.package(tenant, &code, built).await?;
        Ok(PackagedVersion { version: number, ..packaged })
    }

    /// What to record with a version that has just been built.
    pub fn built_for(&self, language: Language) -> BuiltFor {
        let runtime_version = self.builder.runtime_version(language).unwrap_or_default();
        BuiltFor { format: BUILD_FORMAT, runtime_version }
    }

    /// Compiles stored code again, with the modules of its `old` output.
    pub async fn rebuild(&self, tenant: &Tenant, code: &LocatedCode, old: Option<Bundle>) -> Result<Bundle> {
        Ok(self.run_build(tenant, code, code.files.clone(), old).await?.output)
    }

    /// `None` if the files run as they are.
    pub async fn build(&self, tenant: &Tenant, code: &LocatedCode) -> Result<Option<Built>> {
        let LocatedCode { language, files, .. } = code.clone();
        if language == Language::Go {
            let _permit = self.locks.build_permit(tenant)?;
            return self.run_build(tenant, code, files, None).await.map(Some);
        }
        let runtime = self.builder.install_target(language)?;
        let Some(install) = spawn_blocking(move || dependencies::plan_install(language, &runtime, &files)).await??
        else {
            return Ok(None);
        };
        let _permit = self.locks.build_permit(tenant)?;
        // Two deploys of one manifest install one after the other, so that the second reuses the first one's result.
        let _lock = self.locks.lock(tenant, LockKind::Install).await;
        if let Some(output) = self.records.cached_install(tenant, &install.key).await? {
            return Ok(Some(Built {
                output,
                log: "The dependencies are unchanged, so the earlier install is reused.\n".into(),
            }));
        }
        let built = self.run_build(tenant, code, install.input, None).await?;
        // If this fails, the next deploy installs again.
        self.records.cache_install(tenant, &install.key, &built.output).await.ok();
        Ok(Some(built))
    }

    async fn run_build(
        &self,
        tenant: &Tenant,
        code: &LocatedCode,
        input: Bundle,
        replaces: Option<Bundle>,
    ) -> Result<Built> {
        let build = Build { language: code.language, input, symbol: code.entry.symbol.clone(), replaces };
        let built = self.builder.build(tenant, build).await;
        METRICS
            .builds
            .get_or_create(&[("language", code.language.as_str()), ("outcome", metrics::outcome(&built))])
            .inc();
        built
    }
}
