//! From located code to a stored version: built now, or queued to be built.

use std::sync::Arc;

use super::images::Images;
use super::languages::Languages;
use super::limits::ServiceLimits;
use super::packages::{Packages, Server};
use super::project_builder::{Owner, ProjectBuilder, Reuse};
use super::rebuilds::Rebuilds;
use super::submitted_code::LocatedCode;
use super::version_history::no_such_version;
use super::versions::Versions;
use crate::auth::Tenant;
use crate::error::{Code, Error, Result, quoted, size};
use crate::images::Archive;
use crate::model::{BUILD_FORMAT, FunctionChanges, Packaging, Secrets};
use crate::records::{BuildPayload, Built, Hold, NewVersion, Records, Task, Version};
use crate::translate::{FunctionView, PackagedVersion};

pub(super) struct Builds {
    builder: Arc<ProjectBuilder>,
    languages: Arc<Languages>,
    packages: Arc<Packages>,
    images: Arc<Images>,
    versions: Arc<Versions>,
    rebuilds: Arc<Rebuilds>,
    records: Records,
    limits: Arc<ServiceLimits>,
}

impl Builds {
    #[expect(clippy::too_many_arguments, reason = "each is a part that it uses")]
    pub fn new(
        builder: Arc<ProjectBuilder>,
        languages: Arc<Languages>,
        packages: Arc<Packages>,
        images: Arc<Images>,
        versions: Arc<Versions>,
        rebuilds: Arc<Rebuilds>,
        records: Records,
        limits: Arc<ServiceLimits>,
    ) -> Arc<Self> {
        Arc::new(Self { builder, languages, packages, images, versions, rebuilds, records, limits })
    }

    /// Refuses a packaging that this server cannot make.
    pub fn check_packaging(&self, packaging: Option<Packaging>) -> Result<()> {
        self.images.settings.check(packaging.unwrap_or_default())
    }

    pub fn default_packaging(&self) -> Packaging {
        self.images.settings.default_packaging
    }

    /// Builds the code and stores it as the function's next version.
    pub async fn build_and_store(
        &self,
        tenant: &Tenant,
        owner: Owner<'_>,
        server: Server,
        code: &LocatedCode,
        changes: &FunctionChanges,
        secrets: &Secrets,
    ) -> Result<(Hold, PackagedVersion)> {
        let built = self.build(tenant, owner, code, secrets, changes.reinstall == Some(true)).await?;
        let lock = self.versions.package_lock(tenant).await;
        let packaged = self.packages.package(tenant, server, code, &built).await?;
        let new = self.new_version(tenant, owner, code, built, changes).await?;
        drop(lock);
        let mut hold = self.records.add_version(tenant, owner.id, owner.name, new).await?;
        let (version, mut image) = (hold.number, None);
        if code.packaging == Packaging::Image {
            let publish = async {
                let stored = self.records.version(tenant, owner.id, version).await?;
                let mut stored = stored.ok_or_else(|| no_such_version(version))?;
                self.images.publish(tenant, owner, &mut stored, code).await.map(|()| stored.image)
            };
            match publish.await {
                Ok(pushed) => image = pushed,
                Err(error) => return self.records.discard_version(tenant, hold).await.and(Err(error)),
            }
            hold = self.records.renew_hold(tenant, hold).await?.ok_or_else(|| no_such_version(version))?;
        }
        Ok((hold, PackagedVersion { version, image, ..packaged }))
    }

    /// Builds a queued version, from where an earlier try stopped, until it is ready.
    pub async fn build_queued(
        &self,
        tenant: &Tenant,
        task: &Task<BuildPayload>,
        function: &FunctionView,
        secrets: &Secrets,
        version: &mut Version,
    ) -> Result<()> {
        let BuildPayload { language, reinstall, .. } = task.payload;
        let code = LocatedCode::of_version(language, version, self.records.source_of(version).await?).await?;
        if version.built_for.format < BUILD_FORMAT {
            let built = self.build(tenant, function.into(), &code, secrets, reinstall).await?;
            if built.new_bytes() > 0 {
                self.versions.evict_to_fit(tenant, 0, &built).await?;
            }
            self.records.mark_built(tenant, task, version, &built).await?;
        }
        if version.packaging == Packaging::Image {
            self.images.publish(tenant, function.into(), version, &code).await?;
        }
        Ok(())
    }

    /// Builds new code, which must fit the quota once it is unpacked.
    async fn build(
        &self,
        tenant: &Tenant,
        owner: Owner<'_>,
        code: &LocatedCode,
        secrets: &Secrets,
        reinstall: bool,
    ) -> Result<Built> {
        self.check_source(code)?;
        let built = self.builder.build(tenant, owner, code, secrets, Reuse::unless(reinstall)).await?;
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
        let (new, payload) = self.queued_version(tenant, function, code, changes).await?;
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
        let (new, payload) = self.queued_version(tenant, function, code, changes).await?;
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
        let _lock = self.versions.package_lock(tenant).await;
        let (code, built) = (self.code_of(tenant, function, &version).await?, self.records.built_of(&version).await?);
        let packaged = self.packages.package(tenant, Server::of(function), &code, &built).await?;
        Ok(PackagedVersion { version: number, image: version.image, ..packaged })
    }

    /// A version as an image in an archive: by default, the active one.
    pub async fn image_archive(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        number: Option<u32>,
    ) -> Result<Archive> {
        let number = number.or(function.version).ok_or_else(|| {
            Error::new(
                Code::NotReady,
                format!("the function {} has no code that was deployed here", quoted(&function.name)),
            )
        })?;
        let version = self.versions.get(tenant, function, number).await?;
        version.check_ready()?;
        if let Some(pushed) = &version.image {
            return self.images.archive_of_pushed(function, &version, pushed).await;
        }
        let _lock = self.versions.upload_lock(tenant).await;
        let version = self.rebuilds.rebuilt_version(tenant, function, number).await?;
        let code = self.code_of(tenant, function, &version).await?;
        let code = LocatedCode { handler_style: Some(function.style_of_version(code.handler_style)), ..code };
        self.images.archive(tenant, function, &version, &code).await
    }

    /// Gives a version that has only the user's files a context in their place.
    pub(super) async fn migrate_layout(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        mut version: Version,
    ) -> Result<()> {
        let files = self.records.source_of(&version).await?;
        let code =
            LocatedCode::of_version(self.languages.of_function(tenant, function).await?, &version, files.clone())
                .await?;
        let code = LocatedCode { handler_style: Some(function.style_of_version(code.handler_style)), files, ..code };
        let context = self.images.context(&function.name, &code).await?;
        self.records.replace_context(tenant, function.id, &mut version, context).await
    }

    async fn code_of(&self, tenant: &Tenant, function: &FunctionView, version: &Version) -> Result<LocatedCode> {
        let language = self.languages.of_function(tenant, function).await?;
        LocatedCode::of_version(language, version, self.records.source_of(version).await?).await
    }

    async fn queued_version(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        code: &LocatedCode,
        changes: &FunctionChanges,
    ) -> Result<(NewVersion, BuildPayload)> {
        self.check_source(code)?;
        let new = self.new_version(tenant, function.into(), code, Built::default(), changes).await?;
        Ok((new, BuildPayload::new(code.language, changes)))
    }

    /// Also makes room for it.
    async fn new_version(
        &self,
        tenant: &Tenant,
        owner: Owner<'_>,
        code: &LocatedCode,
        built: Built,
        changes: &FunctionChanges,
    ) -> Result<NewVersion> {
        let context = self.images.context(owner.name, code).await?;
        self.versions.evict_to_fit(tenant, context.blob.size(), &built).await?;
        Ok(code.to_version(context, built, owner.active_version, changes.message.clone().unwrap_or_default()))
    }

    /// What can be refused before anything is built or stored.
    fn check_source(&self, code: &LocatedCode) -> Result<()> {
        self.images.settings.check(code.packaging)?;
        self.check_unpacked(code.files.disk_size())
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
