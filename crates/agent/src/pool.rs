//! A pod of one of Fission's pools, which waits to be told its function.

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use fission_console_model::Language;

use crate::launcher::Launcher;
use crate::server::{self, Callers};
use crate::specialiser::Specialiser;

#[derive(clap::Args)]
pub struct Settings {
    language: Language,
    /// The function's memory limit
    memory_mb: u32,
    #[arg(long, env = "CONSOLE_AGENT_LISTEN", default_value = "0.0.0.0:8888")]
    listen: SocketAddr,
    /// Where Fission's fetcher puts the function's Secrets
    #[arg(long, env = "CONSOLE_AGENT_SECRETS", default_value = "/secrets")]
    secrets: PathBuf,
    /// The provided libraries
    #[arg(long, env = "CONSOLE_AGENT_LIBRARIES", default_value = "/agent/libraries")]
    libraries: PathBuf,
}

pub async fn run(Settings { language, memory_mb, listen, secrets, libraries }: Settings) -> Result<()> {
    let launcher = Arc::new(Launcher::new(language, memory_mb, libraries).context("cannot write to TMPDIR")?);
    server::run(listen, Callers::FissionsPool(Specialiser { secrets, launcher }), Default::default()).await
}
