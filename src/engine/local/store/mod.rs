//! What the local engine keeps on disk: three sets of tables in one SQLite file, and a folder of archives.

mod archives;
mod objects;
mod tenants;
mod timers;
mod transaction;

use std::{path::Path, sync::Arc};

pub use archives::Archives;
pub use objects::ObjectTable;
pub use tenants::TenantTable;
pub use timers::{TimerState, TimerTable};

use crate::model::Quotas;
use crate::sql::{Database, Migrations};

pub const FILE: &str = "engine.db";
const MIGRATIONS: Migrations = &[
    include_str!("schema.sql"),
    "ALTER TABLE tenants ADD COLUMN stand TEXT NOT NULL DEFAULT ''",
    include_str!("timers.sql"),
    "ALTER TABLE tenants ADD COLUMN closed_at BIGINT",
];

pub struct Store {
    pub tenants: Arc<TenantTable>,
    pub objects: Arc<ObjectTable>,
    pub timers: Arc<TimerTable>,
    pub archives: Arc<Archives>,
}

impl Store {
    pub async fn open(data_dir: &Path, quotas: Quotas) -> anyhow::Result<Self> {
        let database = Arc::new(Database::sqlite(&data_dir.join(FILE), MIGRATIONS).await?);
        let archives = Arc::new(Archives::new(data_dir));
        Ok(Self {
            tenants: Arc::new(TenantTable::new(database.clone(), archives.clone())),
            objects: Arc::new(ObjectTable::new(database.clone(), archives.clone(), quotas)),
            timers: Arc::new(TimerTable::new(database)),
            archives,
        })
    }
}
