//! Putting code into a Package's archives, and getting the user's files back out.

use std::sync::Arc;

use base64::{Engine as _, prelude::BASE64_STANDARD};
use fission_crds::{Archive, Package};
use tokio::task::spawn_blocking;

use super::submitted_code::LocatedCode;
use crate::auth::Tenant;
use crate::code::entrypoint::RESERVED_PREFIX;
use crate::code::{self, Blob, Bundle};
use crate::engine::{ArchiveStore, ObjectStore};
use crate::error::{Error, Result};
use crate::model::{Language, SourceType};
use crate::translate::{FunctionView, PackagedVersion};

pub(super) struct Packages {
    objects: Arc<dyn ObjectStore>,
    archives: Arc<dyn ArchiveStore>,
}

impl Packages {
    pub fn new(objects: Arc<dyn ObjectStore>, archives: Arc<dyn ArchiveStore>) -> Arc<Self> {
        Arc::new(Self { objects, archives })
    }

    /// The caller fills in the version's number, its earlier versions and its later uploads.
    pub async fn package(&self, tenant: &Tenant, code: &LocatedCode, built: Option<Bundle>) -> Result<PackagedVersion> {
        let LocatedCode { language, entrypoint, handler_style, entry, files, source_type, filename } = code.clone();
        let source = match built {
            Some(_) => Some(self.archives.archive(tenant, files.blob()).await?),
            None => None,
        };
        let deployment = spawn_blocking(move || deployment(language, files, built)).await??;
        let deployment = self.archives.archive(tenant, deployment.blob()).await?;
        Ok(PackagedVersion {
            version: 0,
            language,
            entrypoint,
            handler_style,
            entry,
            source_type,
            archive_filename: filename,
            deployment,
            source,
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

/// What runs: for Go the build's output alone; else the user's files and their dependencies.
fn deployment(language: Language, files: Bundle, built: Option<Bundle>) -> Result<Bundle> {
    match built {
        Some(built) if language == Language::Go => Ok(built),
        Some(built) => files.merged(&built),
        None => Ok(files),
    }
}

/// The first format had an adapter beside the user's files.
fn without_adapter(files: Blob) -> Result<Bundle> {
    let is_adapter = |path: &str| path.strip_prefix(RESERVED_PREFIX).is_some_and(|rest| rest.starts_with('/'));
    Bundle::open(files)?.filtered(|name| !is_adapter(name))
}
