//! What the local engine keeps on disk: three sets of tables in one SQLite file, and a folder of archives.

mod archives;
mod backup;
mod objects;
mod selection;
mod tenants;
mod timers;
mod transaction;

use std::{path::Path, sync::Arc};

pub use archives::Archives;
pub use objects::ObjectTable;
pub use tenants::TenantTable;
pub use timers::{TimerState, TimerTable};

use crate::auth::Profiles;
use crate::sql::{Database, Migrations};

pub const FILE: &str = "engine.db";
const MIGRATIONS: Migrations = &[
    include_str!("schema.sql"),
    "ALTER TABLE tenants ADD COLUMN stand TEXT NOT NULL DEFAULT ''",
    include_str!("timers.sql"),
    "ALTER TABLE tenants ADD COLUMN closed_at BIGINT",
    "ALTER TABLE tenants ADD COLUMN profile TEXT NOT NULL DEFAULT '{}'; ALTER TABLE removals RENAME TO notices",
    include_str!("indexes.sql"),
    include_str!("counts.sql"),
];

pub struct Store {
    database: Arc<Database>,
    pub(super) profiles: Arc<Profiles>,
    pub(super) tenants: Arc<TenantTable>,
    pub(super) objects: Arc<ObjectTable>,
    pub(super) timers: Arc<TimerTable>,
    pub(super) archives: Arc<Archives>,
}

impl Store {
    pub(super) async fn open(data_dir: &Path, profiles: Arc<Profiles>) -> anyhow::Result<Self> {
        let database = Arc::new(Database::sqlite(&data_dir.join(FILE), MIGRATIONS).await?);
        let archives = Arc::new(Archives::new(data_dir));
        let tenants = Arc::new(TenantTable::new(database.clone(), archives.clone(), profiles.clone()));
        tenants.load_profiles().await?;
        let objects = Arc::new(ObjectTable::new(database.clone(), archives.clone(), profiles.clone()));
        Ok(Self { timers: Arc::new(TimerTable::new(database.clone())), database, profiles, tenants, objects, archives })
    }

    /// For the operator's commands, to which a folder that no server has used is a mistake.
    pub async fn open_existing(data_dir: &Path, profiles: Arc<Profiles>) -> anyhow::Result<Self> {
        let folder = data_dir.display();
        anyhow::ensure!(data_dir.join(FILE).exists(), "no server has used {folder}; name its folder with --data-dir");
        Self::open(data_dir, profiles).await
    }
}
