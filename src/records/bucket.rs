//! The object store: a folder, or S3.

use std::collections::HashSet;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use futures_util::{StreamExt, TryStreamExt};
use object_store::{Certificate, ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig, WriteMultipart};
use object_store::{aws::AmazonS3Builder, local::LocalFileSystem, prefix::PrefixStore};

use super::moved::check_not_moved;
use super::settings::{RecordsSettings, S3Access};
use crate::code::Blob;
use crate::error::{Error, Result};

/// In the data folder.
pub const FOLDER: &str = "objects";
/// The smallest part that S3 takes, and so the most that an upload holds in memory at a time.
const PART_SIZE: usize = 5 << 20;

pub struct Bucket {
    store: Box<dyn ObjectStore>,
    /// `None` for S3.
    folder: Option<PathBuf>,
}

impl Bucket {
    pub fn open(settings: &RecordsSettings, data_dir: &Path) -> anyhow::Result<Self> {
        if let Some(access) = settings.s3()? {
            return Ok(Self { store: s3(access)?, folder: None });
        }
        check_not_moved(&data_dir.join(FOLDER), "--object-store-url")?;
        Self::in_folder(data_dir)
    }

    pub fn in_folder(data_dir: &Path) -> anyhow::Result<Self> {
        let folder = data_dir.join(FOLDER);
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        created.with_context(|| format!("cannot make {}", folder.display()))?;
        let store = LocalFileSystem::new_with_prefix(&folder)?.with_fsync(true).with_automatic_cleanup(true);
        Ok(Self { store: Box::new(store), folder: Some(folder) })
    }

    pub fn kind(&self) -> &'static str {
        if self.is_shared() { "S3" } else { "a folder" }
    }

    pub fn is_shared(&self) -> bool {
        self.folder.is_none()
    }

    /// Of a folder's disk.
    pub fn free_bytes(&self) -> Option<u64> {
        let disk = rustix::fs::statvfs(self.folder.as_ref()?).ok()?;
        Some(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    pub async fn has(&self, path: &str) -> Result<bool> {
        match self.store.head(&path.into()).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            found => found.map(|_| true).map_err(failure),
        }
    }

    pub async fn paths(&self) -> Result<HashSet<String>> {
        self.store.list(None).map_ok(|file| file.location.into()).try_collect().await.map_err(failure)
    }

    pub async fn put(&self, path: &str, blob: &Blob) -> Result<()> {
        let path = path.into();
        if blob.size() <= PART_SIZE as u64 {
            return self.store.put(&path, blob.to_bytes()?.into()).await.map(drop).map_err(failure);
        }
        let upload = self.store.put_multipart(&path).await.map_err(failure)?;
        let mut upload = WriteMultipart::new_with_chunk_size(upload, PART_SIZE);
        let mut chunks = std::pin::pin!(blob.stream());
        while let Some(chunk) = chunks.next().await {
            if let Err(error) = upload.wait_for_capacity(1).await {
                upload.abort().await.ok();
                return Err(failure(error));
            }
            upload.put(chunk?);
        }
        upload.finish().await.map(drop).map_err(failure)
    }

    pub async fn get(&self, path: &str) -> Result<Option<Blob>> {
        match self.store.get(&path.into()).await {
            Ok(found) => Blob::collect(found.into_stream().map_err(failure), "a file", u64::MAX).await.map(Some),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(failure(error)),
        }
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        if let Some(folder) = &self.folder {
            // Where the folder store stages a write, which a crash may have cut short.
            tokio::fs::remove_file(folder.join(format!("{path}#1"))).await.ok();
        }
        match self.store.delete(&path.into()).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(failure(error)),
        }
    }

    /// Lists rather than reads, because a missing bucket and a missing file are both 404.
    pub async fn probe(&self) -> Result<()> {
        self.store.list_with_delimiter(Some(&"probe".into())).await.map(drop).map_err(failure)
    }
}

fn s3(access: S3Access) -> anyhow::Result<Box<dyn ObjectStore>> {
    let S3Access { endpoint, region, bucket, prefix, key_id, secret, authorities } = access;
    let authorities = Certificate::from_pem_bundle(authorities.as_bytes()).context("--s3-ca-file cannot be read")?;
    let client = ClientOptions::new()
        .with_allow_http(true)
        .with_connect_timeout(Duration::from_secs(3))
        .with_read_timeout(Duration::from_secs(30))
        .with_timeout(Duration::from_secs(300));
    let store = AmazonS3Builder::new()
        .with_bucket_name(bucket)
        .with_endpoint(endpoint)
        .with_region(region)
        .with_access_key_id(key_id)
        .with_secret_access_key(secret)
        .with_client_options(authorities.into_iter().fold(client, ClientOptions::with_root_certificate))
        .with_disable_bulk_delete(true)
        .with_retry(RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(3), ..RetryConfig::default() })
        .build()?;
    Ok(Box::new(PrefixStore::new(store, prefix)))
}

fn failure(error: object_store::Error) -> Error {
    use std::io::ErrorKind::{QuotaExceeded, StorageFull};
    let error = anyhow::Error::from(error);
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    if causes.any(|cause| matches!(cause.kind(), StorageFull | QuotaExceeded)) {
        return Error::storage_full();
    }
    Error::unreachable("the object store", &error)
}
