//! Archives that are too large for a Package, as files: `archives/<namespace>/<id>`. A layer of dependencies is one
//! whose id is its digest.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use tokio::task::spawn_blocking;
use uuid::Uuid;

use crate::auth::Tenant;
use crate::code::Blob;
use crate::engine::{ArchiveStore, LayerStore};
use crate::error::{Error, Result};

const URL_PREFIX: &str = "local://archives/";

pub struct Archives {
    root: PathBuf,
    /// Held from reading a file's age to removing it, and while a layer's age is reset.
    ages: Arc<parking_lot::Mutex<()>>,
}

impl Archives {
    pub fn new(data_dir: &Path) -> Self {
        Self { root: data_dir.join("archives"), ages: Arc::default() }
    }

    pub fn url_of_layer(digest: &str) -> String {
        format!("{URL_PREFIX}{digest}")
    }

    /// Unless it is younger than `age`. What this fails to remove, [`Archives::older_than`] finds later.
    pub async fn remove(&self, namespace: &str, url: &str, age: Duration) {
        let (Some(path), ages) = (self.path(namespace, url), self.ages.clone()) else { return };
        let remove = move || {
            let _lock = ages.lock();
            is_older(&path, age).then(|| fs::remove_file(path))
        };
        spawn_blocking(remove).await.ok();
    }

    pub async fn remove_all(&self, namespace: &str) -> Result<()> {
        match tokio::fs::remove_dir_all(self.root.join(namespace)).await {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Each namespace, with the URLs of its archives that are at least this old.
    pub async fn older_than(&self, age: Duration) -> Result<Vec<(String, Vec<String>)>> {
        let root = self.root.clone();
        let entries = |folder: &Path| folder.read_dir().into_iter().flatten().flatten();
        let is_old = move |file: &fs::DirEntry| is_older(&file.path(), age);
        let list = move |folder: fs::DirEntry| {
            let url = |file: fs::DirEntry| format!("{URL_PREFIX}{}", file.file_name().display());
            (folder.file_name().display().to_string(), entries(&folder.path()).filter(is_old).map(url).collect())
        };
        Ok(spawn_blocking(move || entries(&root).map(list).collect()).await?)
    }

    /// Gives another data folder the same files. No archive changes once it is named, so a hard link is a copy.
    pub async fn link_into(&self, data_dir: &Path) -> io::Result<()> {
        let (from, to) = (self.root.clone(), Self::new(data_dir).root);
        let link = move || {
            for namespace in from.read_dir().into_iter().flatten() {
                let namespace = namespace?;
                let folder = to.join(namespace.file_name());
                DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
                for file in namespace.path().read_dir().into_iter().flatten() {
                    let file = file?;
                    match fs::hard_link(file.path(), folder.join(file.file_name())) {
                        // Nothing names one that is being removed.
                        Err(error) if error.kind() == ErrorKind::NotFound => {}
                        linked => linked?,
                    }
                }
            }
            Ok(())
        };
        spawn_blocking(link).await?
    }

    fn path(&self, namespace: &str, url: &str) -> Option<PathBuf> {
        let is_id = |id: &&str| !id.is_empty() && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        Some(self.root.join(namespace).join(url.strip_prefix(URL_PREFIX).filter(is_id)?))
    }
}

#[async_trait]
impl ArchiveStore for Archives {
    /// Returns once the file would survive a power cut.
    async fn put(&self, tenant: &Tenant, archive: &Blob) -> Result<String> {
        let id = Uuid::new_v4();
        let (path, archive) = (self.root.join(tenant.namespace()).join(id.to_string()), archive.clone());
        spawn_blocking(move || write(&path, &archive).inspect_err(|_| drop(fs::remove_file(&path)))).await??;
        Ok(format!("{URL_PREFIX}{id}"))
    }

    async fn get(&self, tenant: &Tenant, url: &str) -> Result<Blob> {
        let missing = || Error::not_found("archive", url);
        let file = match tokio::fs::File::open(self.path(tenant.namespace(), url).ok_or_else(missing)?).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(missing()),
            opened => opened?,
        };
        Ok(Blob::Disk { len: file.metadata().await?.len(), file: Arc::new(file.into_std().await) })
    }
}

#[async_trait]
impl LayerStore for Archives {
    async fn keep(&self, tenant: &Tenant, digest: &str) -> Result<bool> {
        let (path, ages) = (self.root.join(tenant.namespace()).join(digest), self.ages.clone());
        let touch = move || {
            let _lock = ages.lock();
            File::open(path)?.set_modified(SystemTime::now())
        };
        match spawn_blocking(touch).await? {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            touched => Ok(touched.map(|()| true)?),
        }
    }

    /// Under another name first, so that a crash leaves no part of it under its own.
    async fn add(&self, tenant: &Tenant, digest: &str, layer: &Blob) -> Result<()> {
        let written = self.path(tenant.namespace(), &self.put(tenant, layer).await?).expect("the URL is ours");
        let (folder, path) = (self.root.join(tenant.namespace()), written.with_file_name(digest));
        Ok(spawn_blocking(move || fs::rename(written, path).and_then(|()| File::open(folder)?.sync_all())).await??)
    }
}

fn is_older(path: &Path, age: Duration) -> bool {
    let modified = path.metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| time.elapsed().unwrap_or_default() >= age)
}

fn write(path: &Path, archive: &Blob) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    io::copy(&mut archive.reader(), &mut file)?;
    // The file, then each folder that may be new, up to the data folder.
    path.ancestors().take(4).try_for_each(|path| File::open(path)?.sync_all())
}
