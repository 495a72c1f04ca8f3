//! From located code to a stored version: built now, or queued to be built.

use std::sync::Arc;

use super::languages::Languages;
use super::limits::ServiceLimits;
use super::packages::{Packages, Server};
use super::project_builder::{Owner, ProjectBuilder, Reuse};
use super::rebuilds::Rebuilds;
use super::submitted_code::LocatedCode;
use super::versions::Versions;
use crate::auth::Tenant;
use crate::error::{Code, Error, Result, size};
use crate::model::FunctionChanges;
use crate::records::{BuildPayload, Built, Hold, NewVersion, Records, Version};
use crate::translate::{FunctionView, PackagedVersion};

pub(super) struct Builds {
    builder: Arc<ProjectBuilder>,
    languages: Arc<Languages>,
    packages: Arc<Packages>,
    versions: Arc<Versions>,
    rebuilds: Arc<Rebuilds>,
    records: Records,
    limits: Arc<ServiceLimits>,
}

impl Builds {
    pub fn new(
        builder: Arc<ProjectBuilder>,
        languages: Arc<Languages>,
        packages: Arc<Packages>,
        versions: Arc<Versions>,
        rebuilds: Arc<Rebuilds>,
        records: Records,
        limits: Arc<ServiceLimits>,
    ) -> Arc<Self> {
        Arc::new(Self { builder, languages, packages, versions, rebuilds, records, limits })
    }

    /// Builds the code and stores it as the function's next version.
    pub async fn build_and_store(
        &self,
        tenant: &Tenant,
        owner: Owner<'_>,
        server: Server,
        code: &LocatedCode,
        changes: &FunctionChanges,
    ) -> Result<(Hold, PackagedVersion)> {
        let built = self.build(tenant, owner, code, changes.reinstall == Some(true)).await?;
        let packaged = self.packages.package(tenant, server, code, &built).await?;
        self.versions.evict_to_fit(tenant, code.files.blob().size(), &built).await?;
        let hold = self
            .records
            .add_version(tenant, owner.id, owner.name, code.to_version(built, owner.active_version))
            .await?;
        let version = hold.number;
        Ok((hold, PackagedVersion { version, ..packaged }))
    }

    /// Builds new code, which must fit the quota once it is unpacked.
    pub async fn build(&self, tenant: &Tenant, owner: Owner<'_>, code: &LocatedCode, reinstall: bool) -> Result<Built> {
        self.check_unpacked(code.files.disk_size())?;
        let built = self.builder.build(tenant, owner, code, Reuse::unless(reinstall)).await?;
        self.check_unpacked(code.files.disk_size() + built.disk_size())?;
        Ok(built)
    }

    /// Stores the code as the function's next version, with a task that builds it.
    pub async fn queue(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        code: &LocatedCode,
        changes: &FunctionChanges,
    ) -> Result<Version> {
        let (new, payload) =
            (self.unbuilt_version(tenant, function, code).await?, BuildPayload::new(code.language, changes));
        self.records.queue_version(tenant, function, new, payload, self.limits.max_waiting_builds).await
    }

    /// The same, with a task that also activates it.
    pub async fn queue_to_activate(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        code: &LocatedCode,
        changes: &FunctionChanges,
    ) -> Result<Hold> {
        let (new, payload) =
            (self.unbuilt_version(tenant, function, code).await?, BuildPayload::new(code.language, changes));
        self.records.queue_to_activate(tenant, function, new, payload, self.limits.max_waiting_builds).await
    }

    /// Packages a version that is ready. If its output is outdated, this waits for its rebuild.
    pub async fn package_version(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        number: u32,
    ) -> Result<PackagedVersion> {
        let version = self.rebuilds.rebuilt_version(tenant, function, number).await?;
        let (files, built) = (self.records.source_of(&version).await?, self.records.built_of(&version).await?);
        let code =
            LocatedCode::of_version(self.languages.of_function(tenant, function).await?, &version, files).await?;
        let packaged = self.packages.package(tenant, Server::of(function), &code, &built).await?;
        Ok(PackagedVersion { version: number, ..packaged })
    }

    async fn unbuilt_version(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        code: &LocatedCode,
    ) -> Result<NewVersion> {
        self.check_unpacked(code.files.disk_size())?;
        self.versions.evict_to_fit(tenant, code.files.blob().size(), &Built::default()).await?;
        Ok(code.to_version(Built::default(), function.version))
    }

    fn check_unpacked(&self, bytes: u64) -> Result<()> {
        let limit = self.records.unpacked_quota();
        if bytes > limit {
            let (megabytes, limit) = (bytes.div_ceil(1 << 20), size(limit));
            let message = format!("the function takes {megabytes} MB, and the quota of unpacked bytes is {limit}");
            return Err(Error::new(Code::QuotaExceeded, message));
        }
        Ok(())
    }
}
