//! Gives a pod of one of Fission's pools the function that the fetcher names.

use std::collections::HashMap;
use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use http_body_util::{BodyExt, Limited};

use crate::function::Function;
use crate::launcher::{self, Launcher};
use crate::request::Request;

/// Kubernetes allows an object this much in annotations.
const MAX_SPECIALISATION: usize = 512 * 1024;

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

pub struct Specialiser {
    pub secrets: PathBuf,
    pub launcher: Arc<Launcher>,
}

impl Specialiser {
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
