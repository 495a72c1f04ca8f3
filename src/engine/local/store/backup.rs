//! Copying the store while a server uses it.

use std::path::Path;

use super::{FILE, MIGRATIONS, Store};
use crate::sql::Database;

impl Store {
    /// Copies it into another data folder on the same disk, as it was at one moment. `meanwhile` runs at that moment:
    /// changes wait until it has ended, and the archives have been linked.
    pub async fn copy_to<T>(&self, data_dir: &Path, meanwhile: impl Future<Output = T>) -> anyhow::Result<T> {
        let no_changes = self.database.begin("backup").await?;
        let (mut snapshot, outcome) = (self.database.snapshot().await?, meanwhile.await);
        self.archives.link_into(data_dir).await?;
        drop(no_changes);
        let copy = Database::sqlite(&data_dir.join(FILE), MIGRATIONS).await?;
        copy.replace_with(&mut snapshot).await?;
        copy.close().await;
        Ok(outcome)
    }
}
