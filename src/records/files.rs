//! The `files` table, which lists what the object store holds. A row is inserted before its file is written and deleted
//! after its file is, so that neither a crash nor an outage leaves an untracked file.

use chrono::{DateTime, Utc};

use super::store::{Records, STALE_AFTER};
use super::transfer;
use crate::auth::Tenant;
use crate::code::Blob;
use crate::error::{Error, Result};
use crate::model::Quota;
use crate::sql::{Transaction, args};

/// Of a tenant's versions and state.
pub const STORED_BYTES: &str = "SELECT CAST(COALESCE(SUM(charged_bytes), 0) AS BIGINT)
                                    + COALESCE((SELECT charged_bytes FROM state_totals WHERE namespace = $1), 0)
                                FROM files WHERE namespace = $1 AND (discard_at IS NULL OR discard_at > $2)";

/// In one round. More suggest that the object store is down.
const MAX_FAILED_DELETES: u32 = 5;

#[derive(Clone)]
pub struct File {
    pub path: String,
    pub blob: Blob,
    /// Whether it counts towards the tenant's stored bytes.
    pub charged: bool,
}

impl Records {
    /// Writes the files, which are deleted again unless a transaction goes on to [`claim`] them.
    pub(super) async fn write_files(&self, tenant: &Tenant, files: &[File]) -> Result<()> {
        let (now, more) = (Utc::now(), files.iter().filter(|file| file.charged).map(|file| file.blob.size()).sum());
        if more > 0 {
            self.check_budget(tenant, more).await?;
        }
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        let mut used = transaction.number(STORED_BYTES, args![tenant, now]).await?;
        for file in files {
            let charge = if file.charged { file.blob.size() } else { 0 };
            used += charge;
            if file.charged && used > self.version_bytes(tenant) {
                return Err(self.quota_exceeded(tenant));
            }
            let values = args![&*file.path, tenant, charge, now + STALE_AFTER];
            transaction.execute("INSERT INTO files VALUES ($1, $2, $3, $4)", values).await?;
        }
        transaction.commit().await?;

        for file in files {
            if let Err(error) = self.0.bucket.put(&file.path, &file.blob).await {
                self.discard_files(tenant, files).await.ok();
                return Err(error);
            }
        }
        Ok(())
    }

    pub(super) fn quota_exceeded(&self, tenant: &Tenant) -> Error {
        Quota::StoredBytes.exceeded(self.stored_bytes(tenant))
    }

    /// Discards files that were written and will not be claimed, which frees their quota.
    pub(super) async fn discard_files(&self, tenant: &Tenant, files: &[File]) -> Result<()> {
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        for file in files {
            discard(&mut transaction, &file.path).await?;
        }
        self.commit_discards(transaction).await
    }

    /// Commits, and wakes the background tasks that delete discarded files and images.
    pub(super) async fn commit_discards(&self, transaction: Transaction) -> Result<()> {
        transaction.commit().await?;
        self.0.files_discarded.notify_one();
        self.0.images_discarded.notify_one();
        Ok(())
    }

    pub(super) async fn delete_discarded(&self, due: DateTime<Utc>) -> Result<()> {
        let database = &self.0.database;
        // At random, so that files which cannot be deleted do not always come before the others.
        let sql = "SELECT path FROM files WHERE discard_at <= $1 ORDER BY random()";
        let paths: Vec<(String,)> = database.all(sql, args![due]).await?;
        // After the list, so that a backup which begins later has none of these.
        if paths.is_empty() || self.must_keep_files().await? {
            return Ok(());
        }
        let (mut outcome, mut failures) = (Ok(()), 0);
        for (path,) in paths {
            match self.0.bucket.delete(&path).await {
                Ok(()) => _ = database.execute("DELETE FROM files WHERE path = $1", args![path]).await?,
                Err(error) if failures == MAX_FAILED_DELETES => return Err(error),
                Err(error) => (outcome, failures) = (Err(error), failures + 1),
            }
        }
        outcome
    }

    /// The namespace and path of each file that a version names, and the object store lacks.
    pub async fn missing_files(&self) -> Result<Vec<(String, String)>> {
        let (named, mut missing) = (transfer::files_in_use(&self.0.database).await?, Vec::new());
        let stored = if named.is_empty() { Default::default() } else { self.0.bucket.paths().await? };
        for path in named.into_iter().filter(|path| !stored.contains(path)) {
            // Its version may have been deleted since.
            let sql = "SELECT namespace, path FROM files WHERE path = $1 AND discard_at IS NULL";
            missing.extend(self.0.database.first::<(String, String)>(sql, args![path]).await?);
        }
        Ok(missing)
    }
}

pub async fn claim(transaction: &mut Transaction, files: &[File]) -> Result<()> {
    for file in files {
        let sql = "UPDATE files SET discard_at = NULL WHERE path = $1 AND discard_at > $2";
        if transaction.execute(sql, args![&*file.path, Utc::now()]).await? == 0 {
            return Err(Error::unreachable("the object store", "a file was discarded while it was being written"));
        }
    }
    Ok(())
}

/// Counts a file that was written uncharged, whatever the quota.
pub async fn charge(transaction: &mut Transaction, file: &File) -> Result<()> {
    let sql = "UPDATE files SET charged_bytes = $2 WHERE path = $1";
    transaction.execute(sql, args![&*file.path, file.blob.size()]).await.map(drop)
}

pub async fn discard(transaction: &mut Transaction, path: &str) -> Result<()> {
    let sql = "UPDATE files SET discard_at = $2 WHERE path = $1";
    transaction.execute(sql, args![path, DateTime::UNIX_EPOCH]).await.map(drop)
}
