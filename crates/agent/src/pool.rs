//! A pod of one of Fission's pools, which waits to be told its function.

use std::collections::HashMap;
use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use fission_console_model::Language;
use http_body_util::{BodyExt, Limited};

use crate::function::Function;
use crate::launcher::{self, Launcher};
use crate::request::Request;
use crate::server::{self, Callers};

/// Kubernetes allows an object this much in annotations.
const MAX_SPECIALISATION: usize = 512 * 1024;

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

/// What Fission's fetcher posts once it has unpacked the code.
#[derive(serde::Deserialize)]
struct Specialisation {
    filepath: String,
    #[serde(rename = "FunctionMetadata")]
    function: Metadata,
}

#[derive(serde::Deserialize)]
struct Metadata {
    namespace: String,
    #[serde(default)]
    annotations: HashMap<String, String>,
}

pub struct Pool {
    secrets: PathBuf,
    launcher: Arc<Launcher>,
}

pub async fn run(Settings { language, memory_mb, listen, secrets, libraries }: Settings) -> Result<()> {
    let launcher = Arc::new(Launcher::new(language, memory_mb, libraries).context("cannot write to TMPDIR")?);
    server::run(listen, Callers::FissionsPool(Pool { secrets, launcher }), Default::default()).await
}

impl Pool {
    /// Loads no code: a failure to load must be a call's answer, and not a pod that never starts.
    pub async fn specialise(&self, request: Request) -> Result<Arc<Function>> {
        let body = Limited::new(request.into_body(), MAX_SPECIALISATION).collect().await;
        let Specialisation { filepath, function } =
            serde_json::from_slice(&body.map_err(anyhow::Error::from_boxed)?.to_bytes())?;
        let revision = function.annotations.get("fission-console/revision");
        let revision = revision.context("this Environment runs only the functions that fission-console deployed")?;
        let config = self.secrets.join(function.namespace).join(revision).join("config.json");
        let config = std::fs::read_to_string(&config).with_context(|| format!("cannot read {}", config.display()))?;
        launcher::restore_links(filepath.as_ref()).context("cannot make the function's links")?;
        self.launcher.link_libraries(filepath.as_ref()).context("cannot link the provided libraries")?;
        Function::new(self.launcher.clone(), filepath, config, None)
    }
}
