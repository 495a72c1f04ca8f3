//! Versions as images: their contexts, pushing one, giving one as an archive, and deleting those of deleted versions.

use std::{sync::Arc, time::Duration};

use chrono::{TimeDelta, Utc};
use tokio::task::spawn_blocking;

use super::locks::{LockKind, TenantLocks};
use super::packages::Packages;
use super::project_builder::{Owner, ProjectBuilder};
use super::submitted_code::LocatedCode;
use super::versions::Versions;
use crate::agent::image::Entry;
use crate::auth::Tenant;
use crate::code::entrypoint;
use crate::engine::{BuildLog, ImageBuilder};
use crate::error::{Error, Result};
use crate::images::{self, Archive, Context, Image, ImageSettings, Recipe, Reference, Registry};
use crate::records::{Built, Records, Version};
use crate::translate::FunctionView;

const DELETION_INTERVAL: Duration = Duration::from_secs(60);
const DELETION_RETRY: TimeDelta = TimeDelta::minutes(10);

pub(super) struct Images {
    pub settings: ImageSettings,
    registry: Arc<Registry>,
    image_builder: Option<Arc<dyn ImageBuilder>>,
    builder: Arc<ProjectBuilder>,
    packages: Arc<Packages>,
    versions: Arc<Versions>,
    locks: Arc<TenantLocks>,
    records: Records,
}

impl Images {
    #[expect(clippy::too_many_arguments, reason = "each is a part that it uses")]
    pub fn new(
        settings: ImageSettings,
        registry: Registry,
        image_builder: Option<Arc<dyn ImageBuilder>>,
        builder: Arc<ProjectBuilder>,
        packages: Arc<Packages>,
        versions: Arc<Versions>,
        locks: Arc<TenantLocks>,
        records: Records,
    ) -> Arc<Self> {
        let registry = Arc::new(registry);
        Arc::new(Self { settings, registry, image_builder, builder, packages, versions, locks, records })
    }

    /// What is stored of code before anything is built from it.
    pub async fn context(&self, function: &str, code: &LocatedCode) -> Result<Context> {
        let recipe = self.recipe(function, code, &code.entry);
        spawn_blocking(move || recipe.context()).await?
    }

    /// Pushes the image of a version that has been built, and so makes the version ready.
    pub async fn publish(
        &self,
        tenant: &Tenant,
        owner: Owner<'_>,
        version: &mut Version,
        code: &LocatedCode,
    ) -> Result<()> {
        let name = self.settings.destination(&tenant.v1_namespace(), owner.name, &version.tag())?;
        let _permit = self.locks.build_permit(tenant)?;
        let _lock = self.locks.lock(tenant, LockKind::Build).await;
        let (before, log) = (version.build_log.clone(), BuildLog::default());
        log.push(before.as_bytes());
        let say = |line: String| log.push(format!("{line}\n").as_bytes());
        // Unlike our own stores, a registry is not waited for: the version fails with the cause.
        let of_registry = |error: Error| Error::build_failed(&error.message, &log.text());
        let build = async {
            let base = self.registry.pull(&self.settings.runtime(code.language)?).await.map_err(of_registry)?;
            say(format!("Building the image on {}", base.pinned_name()));
            let (base, mut recipe) = self.built_recipe(base, owner.name, version, code).await?;
            recipe.base = base.pinned_name();
            self.complete_context(tenant, owner, version, recipe.clone()).await?;
            self.records.expect_image(version, &name.whole()).await?;
            if let Some(builder) = &self.image_builder {
                return builder.build(&version.source_key, &name.whole(), &log).await;
            }
            log.start_clock();
            let image = spawn_blocking(move || base.with(&recipe)).await??;
            self.registry.push(&image, &name).await.map_err(of_registry)?;
            Ok(image.digest())
        };
        let image = name.clone_with_digest(self.builder.supervise(tenant, owner, &log, build).await?).whole();
        say(format!("Pushed {image}"));
        (version.image, version.build_log) = (Some(image), log.text());
        self.records.claim_image(tenant, owner.id, version, &name.whole()).await
    }

    pub async fn archive_of_pushed(&self, function: &FunctionView, version: &Version, image: &str) -> Result<Archive> {
        self.to_archive(function, version, &self.registry.pull(&image.parse().map_err(Error::internal)?).await?)
    }

    /// For a ready version that has no image. It keeps its first base, and so its digest, while the registry has that.
    pub async fn archive(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        version: &Version,
        code: &LocatedCode,
    ) -> Result<Archive> {
        let runtime = self.settings.runtime(code.language)?;
        let first = match &version.base_image {
            Some(name) => self.registry.find(&name.parse().map_err(Error::internal)?).await?,
            None => None,
        };
        let base = if let Some(first) = first { first } else { self.registry.pull(&runtime).await? };
        let (base, recipe) = self.built_recipe(base, &function.name, version, code).await?;
        if version.base_image != Some(base.pinned_name()) {
            self.records.set_base_image(tenant, function.id, version, base.pinned_name()).await?;
        }
        self.to_archive(function, version, &spawn_blocking(move || base.with(&recipe)).await??)
    }

    fn to_archive(&self, function: &FunctionView, version: &Version, image: &Image) -> Result<Archive> {
        Archive::new(&self.registry, image, &format!("localhost/{}", function.name), &version.number.to_string())
    }

    /// Runs until this future is dropped. Any replica may do it, since deleting twice is harmless.
    pub async fn delete_discarded(&self) {
        loop {
            // A failure has been logged, and the next round tries again.
            for name in self.records.discarded_images().await.unwrap_or_default() {
                self.delete(&name).await.ok();
            }
            tokio::time::timeout(DELETION_INTERVAL, self.records.await_discarded_images()).await.ok();
        }
    }

    async fn delete(&self, name: &str) -> Result<()> {
        match self.registry.delete(&name.parse::<Reference>().map_err(Error::internal)?).await {
            Ok(true) => {}
            Ok(false) => tracing::info!(image = name, "the registry deletes no images, so this one stays"),
            Err(_) => return self.records.postpone_image(name, Utc::now() + DELETION_RETRY).await,
        }
        self.records.forget_image(name).await
    }

    fn recipe(&self, function: &str, code: &LocatedCode, entry: &entrypoint::Entry) -> Recipe {
        let entrypoint::Entry { file, symbol, named_export, .. } = entry.clone();
        let entry =
            Entry { name: function.into(), style: code.handler_style.unwrap_or_default(), file, symbol, named_export };
        Recipe { base: self.settings.runtime_name(code.language), entry, source: code.files.clone(), built: None }
    }

    /// Fails unless it runs on `base`, which it gives back.
    async fn built_recipe(
        &self,
        base: Image,
        function: &str,
        version: &Version,
        code: &LocatedCode,
    ) -> Result<(Image, Recipe)> {
        let built = self.records.built_of(version).await?;
        let (project, entry) = self.packages.project(code, &built).await?;
        let dependencies = match &built.dependencies {
            Some(stored) => Some(self.records.files_of(stored).await?),
            None => None,
        };
        let (tag, created) = (version.tag(), version.created_at.timestamp() as u64);
        let recipe = Recipe {
            built: Some(images::Built { tag, created, dependencies, code: project }),
            ..self.recipe(function, code, &entry)
        };
        let (language, built_for) = (code.language, built.built_for.interpreter);
        spawn_blocking(move || base.check_runs(language, built_for.as_deref(), &recipe).map(|()| (base, recipe)))
            .await?
    }

    /// Gives the stored context what was built, so that any builder makes the same image of it.
    async fn complete_context(
        &self,
        tenant: &Tenant,
        owner: Owner<'_>,
        version: &mut Version,
        recipe: Recipe,
    ) -> Result<()> {
        let context = spawn_blocking(move || recipe.context()).await??;
        // An earlier server has, and its Job may be reading it.
        if context.sha256 == version.sha256 {
            return Ok(());
        }
        self.versions.evict_to_fit(tenant, context.blob.size().saturating_sub(version.size), &Built::default()).await?;
        self.records.replace_context(tenant, owner.id, version, context).await
    }
}
