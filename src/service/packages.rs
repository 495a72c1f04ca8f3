//! Putting code into a Package's archives, and getting the user's files back out.

use std::sync::Arc;

use base64::{Engine as _, prelude::BASE64_STANDARD};
use fission_crds::{Archive, Package};
use tokio::task::spawn_blocking;

use super::languages::Languages;
use super::layers;
use super::submitted_code::LocatedCode;
use crate::auth::Tenant;
use crate::code::entrypoint::{self, Entry, RESERVED_PREFIX};
use crate::code::{self, Blob, Bundle};
use crate::engine::{ArchiveStore, Engine, LayerStore, ObjectStore};
use crate::error::{Error, Result};
use crate::model::{Language, Packaging, SourceType};
use crate::records::{Built, Records};
use crate::translate::{FunctionView, PackagedVersion};

pub(super) struct Packages {
    objects: Arc<dyn ObjectStore>,
    archives: Arc<dyn ArchiveStore>,
    layers: Option<Arc<dyn LayerStore>>,
    runs_images: bool,
    languages: Arc<Languages>,
    records: Records,
}

/// What is to load a Package.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Server {
    Ours,
    /// That of an Environment which someone else made.
    Stock,
}

impl Server {
    pub fn of(function: &FunctionView) -> Self {
        if function.has_own_environment() { Self::Stock } else { Self::Ours }
    }
}

impl Packages {
    pub fn new(engine: &Engine, languages: Arc<Languages>, records: Records) -> Arc<Self> {
        let Engine { objects, archives, layers, .. } = engine.clone();
        Arc::new(Self { objects, archives, layers, runs_images: engine.builder.runs_images(), languages, records })
    }

    /// The code as it runs, but for its layer of dependencies, and its entrypoint there.
    pub async fn project(&self, code: &LocatedCode, built: &Built) -> Result<(Bundle, Entry)> {
        let (language, source) = (code.language, code.files.clone());
        let (generated, has_layer) = (built.generated.clone(), built.dependencies.is_some());
        let mut project =
            spawn_blocking(move || layers::code(language, &source, generated.as_ref(), has_layer)).await??;
        let entry = entrypoint::locate_built(language, &code.entrypoint, &code.entry, &project)?;
        if Language::is_typescript(&entry.file) {
            project = self.languages.compile_typescript(project, &entry.file).await?;
        }
        Ok((project, entry))
    }

    /// The caller fills in the version's number, its image, its earlier versions and its later uploads.
    pub async fn package(
        &self,
        tenant: &Tenant,
        server: Server,
        code: &LocatedCode,
        built: &Built,
    ) -> Result<PackagedVersion> {
        let LocatedCode { language, entrypoint, handler_style, packaging, files, source_type, filename, .. } =
            code.clone();
        let (project, entry) = self.project(code, built).await?;
        let (has_layer, is_compiled) = (built.dependencies.is_some(), Language::is_typescript(&entry.file));

        // Its pods then need nothing of the Package.
        let runs_image = self.runs_images && packaging == Packaging::Image;
        let (mut layer, mut dependencies) = (None, None);
        match (built.dependencies.as_ref().filter(|_| !runs_image), &self.layers) {
            (None, _) => {}
            (Some(stored), None) => dependencies = Some(self.records.files_of(stored).await?),
            (Some(stored), Some(layers)) => {
                let digest = layer.insert(stored.layer.digest.clone());
                if !layers.keep(tenant, digest).await? {
                    layers.add(tenant, digest, self.records.files_of(stored).await?.blob()).await?;
                }
            }
        }
        let is_one_archive = self.layers.is_none();
        let has_links = files.names().iter().any(|name| files.is_link(name));
        let is_changed = has_layer || built.generated.is_some() || is_compiled || (is_one_archive && has_links);
        let deployment =
            spawn_blocking(
                move || if is_one_archive { one_archive(server, project, dependencies) } else { Ok(project) },
            );
        Ok(PackagedVersion {
            version: 0,
            language,
            entrypoint,
            handler_style,
            entry,
            source_type,
            archive_filename: filename,
            deployment: self.archives.archive(tenant, deployment.await??.blob()).await?,
            layer,
            image: None,
            built_for: built.built_for.interpreter.clone().filter(|_| !runs_image),
            source: if is_changed { Some(self.archives.archive(tenant, files.blob()).await?) } else { None },
            earlier_versions: Vec::new(),
            later_uploads: Vec::new(),
        })
    }

    /// The user's own files in the function's Package `name`.
    pub async fn files(&self, tenant: &Tenant, function: &FunctionView, name: &str) -> Result<(Bundle, SourceType)> {
        let package = self.read(tenant, name).await?;
        let archive =
            [package.spec.source, package.spec.deployment].into_iter().flatten().find(|archive| !archive.is_empty());
        let blob = self.download(tenant, archive.unwrap_or_default()).await?;
        let (language, source_type) = (function.language, function.source_type);
        spawn_blocking(move || {
            if !code::is_zip(&blob) {
                // Fission's CLI stores a single file bare, without its name.
                let name = language.map_or("main".into(), Language::main_file);
                return Ok((Bundle::from_files([(name, blob.to_bytes()?)])?, SourceType::Code));
            }
            let files = without_adapter(blob)?;
            Ok((files, source_type.unwrap_or(SourceType::Archive)))
        })
        .await?
    }

    /// All that the function runs.
    pub async fn deployment(&self, tenant: &Tenant, function: &FunctionView) -> Result<Bundle> {
        let name = function.package.as_ref().ok_or_else(|| Error::no_code(&function.name))?;
        let blob = self.download(tenant, self.read(tenant, name).await?.spec.deployment.unwrap_or_default()).await?;
        spawn_blocking(|| without_adapter(blob)).await?
    }

    async fn read(&self, tenant: &Tenant, name: &str) -> Result<Package> {
        self.objects.read(tenant, name).await?.ok_or_else(|| Error::not_found("package", name))
    }

    async fn download(&self, tenant: &Tenant, archive: Archive) -> Result<Blob> {
        if archive.url.is_empty() {
            return Ok(BASE64_STANDARD.decode(archive.literal).map_err(Error::internal)?.into());
        }
        self.archives.get(tenant, &archive.url).await
    }
}

/// All that a pod runs, in a zip that Fission unpacks.
fn one_archive(server: Server, code: Bundle, dependencies: Option<Bundle>) -> Result<Bundle> {
    match dependencies {
        Some(dependencies) if server == Server::Stock => code.merged(&layers::for_stock_server(&dependencies)?)?,
        Some(dependencies) => code.merged(&dependencies)?,
        None => code,
    }
    .with_links_listed()
}

/// The first format had an adapter beside the user's files.
fn without_adapter(files: Blob) -> Result<Bundle> {
    let is_adapter = |path: &str| path.strip_prefix(RESERVED_PREFIX).is_some_and(|rest| rest.starts_with('/'));
    Bundle::open(files)?.filtered(|name| !is_adapter(name))
}
