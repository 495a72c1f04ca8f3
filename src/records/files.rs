//! The ledger of the object store. A file is noted before it is written and after it is unwanted, so that neither a
//! crash nor an outage can leave one that nothing knows of.

use chrono::{DateTime, TimeDelta, Utc};

use super::Records;
use crate::auth::Tenant;
use crate::code::Blob;
use crate::error::{Error, Result, size};
use crate::sql::{Transaction, args};

/// How long a written file waits for [`keep`].
pub const UNCLAIMED_FOR: TimeDelta = TimeDelta::minutes(15);

pub const STORED_BYTES: &str = "SELECT CAST(COALESCE(SUM(charged_bytes), 0) AS BIGINT) FROM files
                                WHERE namespace = $1 AND (discard_at IS NULL OR discard_at > $2)";

pub struct File {
    pub path: String,
    pub blob: Blob,
    /// Whether it counts towards the tenant's stored bytes.
    pub charged: bool,
}

impl Records {
    /// Writes the files, which are deleted again unless a transaction goes on to [`keep`] them.
    pub(super) async fn write_files(&self, tenant: &Tenant, files: &[File]) -> Result<()> {
        let now = Utc::now();
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        let mut used = transaction.number(STORED_BYTES, args![tenant, now]).await?;
        let settings = &self.0.settings;
        for file in files {
            let charge = if file.charged { file.blob.size() } else { 0 };
            used += charge;
            if file.charged && used > settings.version_bytes() {
                let limit = format!("{}, of which a tenth is kept for history", size(settings.quota_stored_bytes));
                return Err(Error::quota("stored bytes", limit));
            }
            let values = args![&*file.path, tenant, charge, now + UNCLAIMED_FOR];
            transaction.execute("INSERT INTO files VALUES ($1, $2, $3, $4)", values).await?;
        }
        transaction.commit().await?;

        for file in files {
            if let Err(error) = self.0.bucket.put(&file.path, &file.blob).await {
                self.abandon(tenant, files).await.ok();
                return Err(error);
            }
        }
        Ok(())
    }

    /// Frees the quota of files that were written in vain.
    pub(super) async fn abandon(&self, tenant: &Tenant, files: &[File]) -> Result<()> {
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        for file in files {
            discard(&mut transaction, &file.path).await?;
        }
        self.commit_discards(transaction).await
    }

    /// Commits, and has the discarded files deleted behind the answer.
    pub(super) async fn commit_discards(&self, transaction: Transaction) -> Result<()> {
        transaction.commit().await?;
        self.0.discarded.notify_one();
        Ok(())
    }

    pub(super) async fn delete_discarded(&self, due: DateTime<Utc>) -> Result<()> {
        let database = &self.0.database;
        let paths: Vec<(String,)> = database.all("SELECT path FROM files WHERE discard_at <= $1", args![due]).await?;
        for (path,) in paths {
            self.0.bucket.delete(&path).await?;
            database.execute("DELETE FROM files WHERE path = $1", args![path]).await?;
        }
        Ok(())
    }
}

pub async fn keep(transaction: &mut Transaction, files: &[File]) -> Result<()> {
    for file in files {
        let sql = "UPDATE files SET discard_at = NULL WHERE path = $1 AND discard_at > $2";
        if transaction.execute(sql, args![&*file.path, Utc::now()]).await? == 0 {
            return Err(Error::unreachable("the object store", "a file was discarded while it was being written"));
        }
    }
    Ok(())
}

pub async fn discard(transaction: &mut Transaction, path: &str) -> Result<()> {
    let sql = "UPDATE files SET discard_at = $2 WHERE path = $1";
    transaction.execute(sql, args![path, DateTime::UNIX_EPOCH]).await.map(drop)
}
