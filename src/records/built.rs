//! What a build made of a version's source. Its dependencies are a layer, which is stored once for all the versions that
//! have the same ones, and goes with the last of them.

use tokio::task::spawn_blocking;
use uuid::Uuid;

use super::files::{self, File};
use super::store::Records;
use super::version::{BuiltFor, Layer, Version};
use crate::auth::Tenant;
use crate::code::Bundle;
use crate::error::{Code, Error, Result};
use crate::sql::{Transaction, args};

#[derive(Clone, Default)]
pub struct Built {
    /// The project's new and changed files. In format 1, also its dependencies.
    pub generated: Option<Bundle>,
    pub dependencies: Option<Dependencies>,
    pub built_for: BuiltFor,
    pub log: String,
}

#[derive(Clone)]
pub struct Dependencies {
    pub layer: Layer,
    /// `None` once they are stored.
    pub new_files: Option<Bundle>,
}

/// The files of a [`Built`] that are not stored yet.
pub(super) struct BuiltFiles {
    pub files: Vec<File>,
    generated_path: Option<String>,
    layer: Option<Layer>,
}

impl Built {
    /// What storing it adds to the tenant's stored bytes.
    pub fn new_bytes(&self) -> u64 {
        let layer = self.dependencies.as_ref().and_then(|dependencies| dependencies.new_files.as_ref());
        self.generated.iter().chain(layer).map(|files| files.blob().size()).sum()
    }

    pub fn disk_size(&self) -> u64 {
        self.generated.as_ref().map_or(0, Bundle::disk_size)
            + self.dependencies.as_ref().map_or(0, |dependencies| dependencies.layer.disk_size)
    }

    pub(super) fn files(&self, tenant: &Tenant) -> BuiltFiles {
        let file =
            |path: &String, files: &Bundle| File { path: path.clone(), blob: files.blob().clone(), charged: true };
        let generated_path =
            self.generated.as_ref().map(|_| format!("builds/{}/{}.zip", tenant.v1_namespace(), Uuid::now_v7()));
        let generated = generated_path.as_ref().zip(self.generated.as_ref());
        let layer = self.dependencies.as_ref().and_then(|new| Some((&new.layer.path, new.new_files.as_ref()?)));
        BuiltFiles {
            files: generated.into_iter().chain(layer).map(|(path, files)| file(path, files)).collect(),
            generated_path,
            layer: self.dependencies.as_ref().map(|dependencies| dependencies.layer.clone()),
        }
    }
}

impl BuiltFiles {
    /// Claims the files, which have been written, and has the version name them. The caller saves it.
    pub async fn give_to(&self, transaction: &mut Transaction, version: &mut Version) -> Result<()> {
        files::claim(transaction, &self.files).await?;
        let sql = "SELECT COUNT(*) FROM files WHERE path = $1 AND discard_at IS NULL";
        if let Some(layer) = &self.layer
            && transaction.number(sql, args![&*layer.path]).await? == 0
        {
            return Err(Error::new(Code::Conflict, "the dependencies were deleted with their last version; try again"));
        }
        (version.built_key, version.layer) = (self.generated_path.clone(), self.layer.clone());
        Ok(())
    }
}

/// Discards what a version had, now that its row is gone or names other files.
pub(super) async fn release(transaction: &mut Transaction, tenant: &Tenant, version: &Version) -> Result<()> {
    if let Some(path) = &version.built_key {
        files::discard(transaction, path).await?;
    }
    let sql = "SELECT COUNT(*) FROM versions WHERE namespace = $1 AND layer = $2";
    if let Some(Layer { path, .. }) = &version.layer
        && transaction.number(sql, args![tenant, &**path]).await? == 0
    {
        files::discard(transaction, path).await?;
    }
    Ok(())
}

impl Records {
    /// Reads all but its layer.
    pub async fn built_of(&self, version: &Version) -> Result<Built> {
        let generated = match &version.built_key {
            Some(path) => Some(self.read_zip(path).await?.ok_or_else(|| version.missing())?),
            None => None,
        };
        let dependencies = version.layer.clone().map(|layer| Dependencies { layer, new_files: None });
        Ok(Built { generated, dependencies, built_for: version.built_for.clone(), log: version.build_log.clone() })
    }

    pub async fn files_of(&self, dependencies: &Dependencies) -> Result<Bundle> {
        match &dependencies.new_files {
            Some(files) => Ok(files.clone()),
            None => self
                .read_zip(&dependencies.layer.path)
                .await?
                .ok_or_else(|| Error::not_found("layer", &dependencies.layer.digest)),
        }
    }

    /// The tenant's stored layer of these files, or else a new one.
    pub async fn dependencies(&self, tenant: &Tenant, files: Bundle) -> Result<Dependencies> {
        let measured = files.clone();
        let (digest, disk_size) =
            spawn_blocking(move || measured.digest().map(|digest| (digest, measured.disk_size()))).await??;
        // The id tells it from one with the same files that is being deleted.
        let start = format!("layers/{}/{digest}-", tenant.v1_namespace());
        let sql = "SELECT path FROM files WHERE namespace = $1 AND path LIKE $2 AND discard_at IS NULL";
        let (path, new_files) = match self.0.database.first(sql, args![tenant, format!("{start}%")]).await? {
            Some((path,)) => (path, None),
            None => (format!("{start}{}.zip", Uuid::now_v7()), Some(files)),
        };
        Ok(Dependencies { layer: Layer { digest, disk_size, path }, new_files })
    }

    /// The most that one tenant's code and dependencies may take once they are unpacked.
    pub fn unpacked_quota(&self) -> u64 {
        self.0.settings.unpacked_bytes()
    }

    async fn read_zip(&self, path: &str) -> Result<Option<Bundle>> {
        let Some(blob) = self.0.bucket.get(path).await? else { return Ok(None) };
        spawn_blocking(|| Bundle::open(blob)).await?.map(Some)
    }
}
