//! Makes a worker for a function: reads its code, unpacks it and loads it in a process.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use super::context::RunnerContext;
use super::prewarmed::PrewarmedWorkers;
use super::process::{self, WorkerSpec};
use crate::auth::Tenant;
use crate::code::Bundle;
use crate::engine::{Target, sessions::SessionStores};
use crate::error::{Error, Result};
use crate::model::{EnvVars, HandlerStyle, Language};
use crate::sandbox::folders::Folder;
use crate::supervisor::{self, LoadFailure, Sessions, Worker, programs};
use crate::translate::WorkerConfig;

/// Beyond these, writing the files for each worker takes longer than prewarming saves.
const MAX_COPIED_FILES: usize = 64;
const MAX_COPIED_BYTES: u64 = 1 << 20;

#[async_trait]
pub trait CodeSource: Send + Sync {
    /// `None` if the function is no longer as the target says.
    async fn load(&self, tenant: &Tenant, target: &Target) -> Result<Option<FunctionCode>>;
}

#[derive(Clone)]
pub struct FunctionCode {
    pub bundle: Bundle,
    pub config: WorkerConfig,
}

/// One revision of a function, for as long as it is being called.
pub struct Function {
    pub tenant: Tenant,
    pub target: Target,
    pub spec: WorkerSpec,
    /// Code that is not in the store yet.
    candidate: Option<FunctionCode>,
    /// `None` within, if the revision is gone.
    prepared: OnceCell<Option<Prepared>>,
}

impl Function {
    pub fn new(tenant: &Tenant, target: &Target, language: Language, candidate: Option<FunctionCode>) -> Self {
        let spec = WorkerSpec { language, memory_mb: target.memory_mb };
        Self { tenant: tenant.clone(), target: target.clone(), spec, candidate, prepared: OnceCell::new() }
    }

    pub fn has_shutdown_hooks(&self) -> bool {
        self.prepared.get().into_iter().flatten().any(|prepared| prepared.style == HandlerStyle::App)
    }
}

struct Prepared {
    config: String,
    style: HandlerStyle,
    files: Files,
    sessions: Option<Sessions>,
}

enum Files {
    /// Written into each prewarmed worker's own folder.
    Copied(Bundle),
    /// Unpacked once, and mounted in workers that are started for it, with the variables if they need them so early.
    Shared(Arc<Folder>, Option<EnvVars>),
}

pub struct WorkerFactory {
    pub context: Arc<RunnerContext>,
    pub prewarmed: Arc<PrewarmedWorkers>,
    pub source: Arc<dyn CodeSource>,
    sessions: SessionStores,
}

impl WorkerFactory {
    pub fn new(context: Arc<RunnerContext>, prewarmed: Arc<PrewarmedWorkers>, source: Arc<dyn CodeSource>) -> Self {
        Self { context, prewarmed, source, sessions: SessionStores::default() }
    }

    /// `None` if the revision is gone.
    pub async fn worker_for(&self, function: &Function) -> Result<Option<Worker>, LoadFailure> {
        let Some(prepared) = function.prepared.get_or_try_init(|| self.prepare(function)).await? else {
            return Ok(None);
        };
        let worker = match &prepared.files {
            Files::Copied(bundle) => {
                let (worker, folder) = self.prewarmed.take(function.spec).await?;
                unpack(bundle, &folder).await?;
                worker
            }
            Files::Shared(folder, variables) => {
                process::start(&self.context, function.spec, folder.clone(), variables.clone()).await?
            }
        };
        let Target { concurrency, timeout, memory_mb, .. } = function.target;
        let (language, sessions) = (function.spec.language, prepared.sessions.clone());
        let settings = supervisor::Settings { language, concurrency, timeout, memory_mb, sessions };
        let loaded = worker.load(&prepared.config, settings).await;
        if matches!(prepared.files, Files::Copied(_)) {
            self.prewarmed.refill(function.spec);
        }
        loaded.map(Some)
    }

    async fn prepare(&self, function: &Function) -> Result<Option<Prepared>> {
        let code = match function.candidate.clone() {
            None => self.source.load(&function.tenant, &function.target).await?,
            candidate => candidate,
        };
        let Some(FunctionCode { bundle, config }) = code else { return Ok(None) };
        let language = function.spec.language;
        let reads_variables_at_start = programs::needs_variables_at_start(language, &config.env);
        let is_small = bundle.names().len() <= MAX_COPIED_FILES
            && bundle.names().iter().filter_map(|name| bundle.size_of(name)).sum::<u64>() <= MAX_COPIED_BYTES;
        let files = if is_small && !reads_variables_at_start {
            Files::Copied(bundle)
        } else {
            let folder = self.context.folders.make()?;
            unpack(&bundle, &folder).await?;
            Files::Shared(folder, reads_variables_at_start.then(|| config.env.clone()))
        };
        let (style, config) = (config.handler_style, serde_json::to_string(&config).map_err(Error::internal)?);
        let sessions = self.sessions.of(&function.tenant, &function.target);
        Ok(Some(Prepared { config, style, files, sessions }))
    }
}

async fn unpack(bundle: &Bundle, into: &Arc<Folder>) -> Result<()> {
    let (bundle, into) = (bundle.clone(), into.clone());
    spawn_blocking(move || bundle.unpack(into.path())).await?
}
