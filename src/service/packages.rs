//! Putting code into a Package's archives, and getting the user's files back out.

use base64::{Engine as _, prelude::BASE64_STANDARD};
use fission_crds::{Archive, Package};
use tokio::task::spawn_blocking;

use super::{Service, Source, Upload};
use crate::auth::Tenant;
use crate::code::{self, Bundle};
use crate::error::{Code, Error, Result};
use crate::model::{Language, SourceType};
use crate::runtimes;
use crate::translate::{FunctionView, PackagedVersion};

impl Service {
    /// The release has no version number yet, and no place among the other versions.
    pub(super) async fn package(
        &self,
        tenant: &Tenant,
        upload: &Upload,
        built: Option<Bundle>,
    ) -> Result<PackagedVersion> {
        let Upload { language, entrypoint, entry, files, source_type, filename } = upload.clone();
        let source = match built {
            Some(_) => Some(self.engine.archives.archive(tenant, files.blob()).await?),
            None => None,
        };
        let deployment = spawn_blocking(move || deployment(language, files, built)).await??;
        let deployment = self.engine.archives.archive(tenant, deployment.blob()).await?;
        Ok(PackagedVersion {
            version: 0,
            language,
            entrypoint,
            entry,
            source_type,
            archive_filename: filename,
            deployment,
            source,
            earlier_versions: Vec::new(),
            later_uploads: Vec::new(),
        })
    }

    /// The user's own files, from the Package that the function runs.
    pub(super) async fn source(&self, tenant: &Tenant, function: &FunctionView) -> Result<Source> {
        let (bundle, source_type) = self.files(tenant, function).await?;
        Ok(Source::Files { bundle, source_type, filename: function.archive_filename.clone() })
    }

    pub async fn files(&self, tenant: &Tenant, function: &FunctionView) -> Result<(Bundle, SourceType)> {
        let name = function.package.as_ref().ok_or_else(|| Error::no_code(&function.name))?;
        match (self.packaged_files(tenant, function, name).await, function.version) {
            // A deploy has retired the Package since the function was read.
            (Err(error), Some(number)) if error.code == Code::NotFound => {
                let files = self.records.source_of(&self.version(tenant, function, number).await?).await?;
                Ok((files, function.source_type.unwrap_or(SourceType::Archive)))
            }
            (files, _) => files,
        }
    }

    async fn packaged_files(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        name: &str,
    ) -> Result<(Bundle, SourceType)> {
        let package: Package =
            self.engine.objects.read(tenant, name).await?.ok_or_else(|| Error::not_found("package", name))?;
        let archive =
            [package.spec.source, package.spec.deployment].into_iter().flatten().find(|archive| !archive.is_empty());
        let blob = match archive.unwrap_or_default() {
            Archive { literal, url, .. } if url.is_empty() => {
                BASE64_STANDARD.decode(literal).map_err(Error::internal)?.into()
            }
            Archive { url, .. } => self.engine.archives.get(tenant, &url).await?,
        };
        let (language, source_type) = (function.language, function.source_type);
        spawn_blocking(move || {
            if !code::is_zip(&blob) {
                // Fission's CLI stores a single file bare, without its name.
                let name = language.map_or("main".into(), Language::main_file);
                return Ok((Bundle::from_files([(name, blob.to_bytes()?)])?, SourceType::Code));
            }
            let files = Bundle::open(blob)?.filtered(|name| !runtimes::is_adapter_file(name))?;
            Ok((files, source_type.unwrap_or(SourceType::Archive)))
        })
        .await?
    }

    /// The text of a function that was made from code; empty for any other.
    pub async fn code(&self, tenant: &Tenant, function: &FunctionView) -> Result<(String, SourceType)> {
        if function.package.is_none() || function.source_type == Some(SourceType::Archive) {
            return Ok((String::new(), SourceType::Archive));
        }
        match self.files(tenant, function).await {
            Ok((files, SourceType::Code)) if files.names().len() == 1 => {
                Ok((String::from_utf8(files.read(&files.names()[0])?).unwrap_or_default(), SourceType::Code))
            }
            // Someone else's Package may point anywhere, and the function must still be readable.
            Err(error) if !function.is_foreign() => Err(error),
            _ => Ok((String::new(), SourceType::Archive)),
        }
    }
}

/// What runs: for Go the build's output alone; else the adapter, the user's files and their dependencies.
fn deployment(language: Language, files: Bundle, built: Option<Bundle>) -> Result<Bundle> {
    let files = match built {
        Some(built) if language == Language::Go => return Ok(built),
        Some(built) => files.merged(&built)?,
        None => files,
    };
    Bundle::from_files(runtimes::adapter_files(language).iter().copied())?.merged(&files)
}
