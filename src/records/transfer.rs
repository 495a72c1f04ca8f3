//! Copying all records: for a backup, a restore, and the move to PostgreSQL and S3.

use std::{path::Path, sync::Arc};

use anyhow::{Context, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::bucket::{self, Bucket};
use super::moved::{MOVED, set_aside};
use super::settings::RecordsSettings;
use super::store::{FILE, MIGRATIONS, Records};
use crate::auth::Profiles;
use crate::code::Blob;
use crate::error::Result;
use crate::sql::{Database, Transaction, args};

const FILES_IN_USE: &str = "SELECT path FROM files WHERE discard_at IS NULL ORDER BY path";
const FIRST_FILE: &str = "SELECT path FROM files WHERE discard_at IS NULL LIMIT 1";
const PARALLEL_COPIES: usize = 4;

/// The rows of one moment.
pub struct RecordsSnapshot(Transaction);

/// What [`Records::migrate`] has moved.
#[derive(Default)]
pub struct Moved {
    pub database: bool,
    pub files: Option<usize>,
}

impl RecordsSnapshot {
    /// Writes them as the database of this data folder. Returns the files that they name, by their paths in that folder.
    pub async fn write_to(mut self, data_dir: &Path) -> anyhow::Result<Vec<String>> {
        let copy = Database::sqlite(&data_dir.join(FILE), MIGRATIONS).await?;
        copy.replace_with(&mut self.0).await?;
        let paths = files_in_use(&copy).await?;
        copy.close().await;
        Ok(paths.into_iter().map(|path| format!("{}/{path}", bucket::FOLDER)).collect())
    }
}

impl Records {
    /// For the operator's commands, to which a data folder with no records is a mistake.
    pub async fn open_existing(
        settings: &RecordsSettings,
        data_dir: &Path,
        profiles: Arc<Profiles>,
    ) -> anyhow::Result<Self> {
        let exists = settings.postgres()?.is_some() || data_dir.join(FILE).exists();
        ensure!(exists, "{} has no records; give the server's --data-dir or --database-url", data_dir.display());
        std::fs::create_dir_all(data_dir)?;
        Self::open(settings, data_dir, profiles).await
    }

    /// Fails where opening them would upgrade them.
    pub async fn check_current(settings: &RecordsSettings, data_dir: &Path) -> anyhow::Result<()> {
        match settings.postgres()? {
            Some((url, trust)) => Database::check_current_postgres(url, trust, MIGRATIONS).await,
            None => Database::check_current_sqlite(&data_dir.join(FILE), MIGRATIONS).await,
        }
    }

    pub async fn snapshot(&self) -> Result<RecordsSnapshot> {
        self.0.database.snapshot().await.map(RecordsSnapshot)
    }

    /// `path` is from [`RecordsSnapshot::write_to`]. `None` if the object store has lost the file.
    pub async fn file_of_snapshot(&self, path: &str) -> Result<Option<Blob>> {
        self.0.bucket.get(&path[bucket::FOLDER.len() + 1..]).await
    }

    pub async fn close(&self) {
        self.0.database.close().await;
    }

    /// Moves what a data folder holds to where these records are kept, if that is PostgreSQL or S3. Files go first and
    /// the rows in one transaction, and the folder's own are renamed last, so it can be interrupted and run again.
    pub async fn migrate(&self, data_dir: &Path) -> anyhow::Result<Moved> {
        let (local, mut moved) = (self.local_database(data_dir).await?, Moved::default());
        if let Some(local) = &local {
            ensure!(
                self.may_replace_with(local).await?,
                "the database of --database-url has other records, which nothing may overwrite; name an empty one"
            );
        }
        if let Some(folder) = self.local_bucket(data_dir)? {
            let copy = async |path: String| {
                let Some(blob) = folder.get(&path).await? else { return Ok(0) };
                self.0.bucket.put(&path, &blob).await.map(|()| 1)
            };
            let paths = files_in_use(local.as_ref().unwrap_or(&self.0.database)).await?;
            let copies: Vec<_> = stream::iter(paths).map(copy).buffered(PARALLEL_COPIES).try_collect().await?;
            moved.files = Some(copies.into_iter().sum());
        }
        if let Some(local) = local {
            let sql = "INSERT INTO signing_keys VALUES ('store id', $1) ON CONFLICT DO NOTHING";
            local.execute(sql, args![uuid::Uuid::new_v4()]).await?;
            self.0.database.replace_with(&mut local.snapshot().await?).await?;
            local.close().await;
            set_aside(&data_dir.join(FILE))?;
            self.forget_origin().await?;
            moved.database = true;
        }
        if moved.files.is_some() {
            set_aside(&data_dir.join(bucket::FOLDER))?;
        }
        Ok(moved)
    }

    /// As [`Self::migrate`], for a folder that a backup was unpacked into. What has moved is deleted there.
    pub async fn restore_from(&self, data_dir: &Path) -> anyhow::Result<()> {
        // The backup may be of this very database.
        let is_free = !self.0.database.is_shared() || is_empty(&self.0.database).await?;
        ensure!(is_free, "the database of --database-url has records, which nothing may overwrite; name an empty one");
        let Moved { database, files } = self.migrate(data_dir).await?;
        if database {
            std::fs::remove_file(data_dir.join(FILE).with_added_extension(MOVED))?;
        }
        if files.is_some() {
            std::fs::remove_dir_all(data_dir.join(bucket::FOLDER).with_added_extension(MOVED))?;
        }
        Ok(())
    }

    /// Fails where the settings would leave the data folder's records unused.
    pub async fn check_migrated(&self, data_dir: &Path) -> anyhow::Result<()> {
        let advice = "stop the server, and run `fission-console migrate` with the same settings";
        if let Some(local) = self.local_database(data_dir).await?
            && !is_empty(&local).await?
        {
            let unknown = || format!("{} has records, and --database-url may not", data_dir.join(FILE).display());
            let is_unmoved = self.may_replace_with(&local).await.with_context(unknown)?;
            ensure!(
                !is_unmoved,
                "the data folder has records that are not in the database of --database-url: {advice}"
            );
        }
        if let Some(folder) = self.local_bucket(data_dir)?
            && let Ok(Some((path,))) = self.0.database.first::<(String,)>(FIRST_FILE, args![]).await
            && folder.has(&path).await?
            && self.0.bucket.has(&path).await.is_ok_and(|has| !has)
        {
            bail!("the data folder has files that are not in the store of --object-store-url: {advice}");
        }
        if self.0.database.is_shared() && self.0.database.is_migrated() {
            self.forget_origin().await.ok();
        }
        Ok(())
    }

    /// From now on these records are their own, and no `migrate` may replace them.
    async fn forget_origin(&self) -> Result<()> {
        self.0.database.execute("DELETE FROM signing_keys WHERE purpose = 'store id'", args![]).await.map(drop)
    }

    /// The data folder's, if it has one and these records are elsewhere.
    async fn local_database(&self, data_dir: &Path) -> anyhow::Result<Option<Database>> {
        let path = data_dir.join(FILE);
        if !self.0.database.is_shared() || !path.exists() {
            return Ok(None);
        }
        Database::sqlite(&path, MIGRATIONS).await.map(Some)
    }

    fn local_bucket(&self, data_dir: &Path) -> anyhow::Result<Option<Bucket>> {
        (self.0.bucket.is_shared() && data_dir.join(bucket::FOLDER).exists())
            .then(|| Bucket::in_folder(data_dir))
            .transpose()
    }

    /// Whether our database is empty, or has only the copy that an interrupted `migrate` made of that one.
    async fn may_replace_with(&self, local: &Database) -> Result<bool> {
        let sql = "SELECT secret FROM signing_keys WHERE purpose = 'store id'";
        let (ours, theirs) =
            (self.0.database.first::<(String,)>(sql, args![]).await?, local.first(sql, args![]).await?);
        Ok(ours.is_some() && ours == theirs || is_empty(&self.0.database).await?)
    }
}

pub(super) async fn files_in_use(database: &Database) -> Result<Vec<String>> {
    Ok(database.all(FILES_IN_USE, args![]).await?.into_iter().map(|(path,)| path).collect())
}

async fn is_empty(database: &Database) -> Result<bool> {
    let sql = "SELECT 1 WHERE EXISTS (SELECT 1 FROM functions) OR EXISTS (SELECT 1 FROM audit)
               OR EXISTS (SELECT 1 FROM usage_counts) OR EXISTS (SELECT 1 FROM state)";
    Ok(database.number(sql, args![]).await? == 0)
}
