//! `set`: changes a function's settings, and keeps its code.

use anyhow::{Result, ensure};

use super::functions;
use super::settings::{CheckFlag, SettingFlags};
use crate::cli::client::{Api, Changes};
use crate::cli::output::Format;

#[derive(clap::Args)]
pub struct Set {
    /// The function
    name: String,
    #[command(flatten)]
    check: CheckFlag,
    #[command(flatten)]
    settings: SettingFlags,
}

impl Set {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        let mut changes = self.settings.changes()?;
        ensure!(changes != Changes::default(), "no setting was given; `fission-console set --help` lists them");
        changes.function.check = self.check.field();
        let changed = api.change(&self.name, &changes).await?;
        format.show(&functions::summary(&changed), |_| functions::describe(&changed));
        Ok(())
    }
}
