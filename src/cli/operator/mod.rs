//! The commands for whoever runs the server.

mod backup;
mod target;
mod tenants;

use anyhow::Result;

use super::output;
use crate::origin::{Actor, Origin};
use crate::settings::Settings;
use target::TargetFlags;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Read, limit, suspend or delete tenants, and read their usage and audit
    #[command(subcommand)]
    Tenants(tenants::Command),
    /// Write one consistent file, also while the server runs; takes the server's settings
    Backup(backup::BackupFile),
    /// Fill an empty data folder from a backup; takes the settings of the server that is to use it
    Restore(backup::BackupFile),
    /// Let schedules and jobs run after a restore
    Resume(TargetFlags),
    /// Move the records from the data folder to PostgreSQL and S3; takes the server's new settings
    Migrate(Box<Settings>),
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let run = async {
            match self {
                Self::Tenants(command) => command.run().await,
                Self::Backup(file) => file.write().await,
                Self::Restore(file) => file.restore().await,
                Self::Resume(flags) => {
                    let was_paused = flags.open().await?.resume().await?;
                    output::print(if was_paused { "Schedules and jobs run again." } else { "Nothing was paused." });
                    Ok(())
                }
                Self::Migrate(settings) => backup::migrate(&settings).await,
            }
        };
        Origin::of(Actor::Operator).scope(Box::pin(run)).await
    }
}
