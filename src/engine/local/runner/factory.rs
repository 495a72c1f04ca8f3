//! Makes a worker for a function: reads its code, unpacks it and loads it in a process.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use super::context::RunnerContext;
use super::prewarmed::PrewarmedWorkers;
use super::process::{self, WorkerSpec};
use super::unpacked::Unpacked;
use crate::auth::Tenant;
use crate::code::Bundle;
use crate::engine::{FunctionIdentity, Target, sessions::SessionStores};
use crate::error::{Error, Result};
use crate::model::{EnvVars, HandlerStyle, Language};
use crate::sandbox::folders::{self, Folder};
use crate::supervisor::{self, LoadFailure, Sessions, Worker, programs};
use crate::translate::WorkerConfig;

/// Beyond these, writing the files for each worker takes longer than prewarming saves.
const MAX_COPIED_FILES: usize = 64;
const MAX_COPIED_BYTES: u64 = 1 << 20;

#[async_trait]
pub trait CodeSource: Send + Sync {
    /// `None` if the function is no longer as the target says.
    async fn load(&self, tenant: &Tenant, target: &Target) -> Result<Option<FunctionCode>>;

    /// The dependencies that a configuration names.
    async fn layer(&self, tenant: &Tenant, digest: &str) -> Result<Bundle>;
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
    unstored: Option<FunctionCode>,
    /// `None` within, if the revision is gone.
    prepared: OnceCell<Option<Prepared>>,
}

impl Function {
    pub fn new(tenant: &Tenant, target: &Target, language: Language, unstored: Option<FunctionCode>) -> Self {
        let spec = WorkerSpec { language, memory_mb: target.memory_mb };
        Self { tenant: tenant.clone(), target: target.clone(), spec, unstored, prepared: OnceCell::new() }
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
    /// Mounted in workers that are started for it, with the variables if they need them so early.
    Shared(process::Files, Option<EnvVars>),
}

pub struct WorkerFactory {
    pub context: Arc<RunnerContext>,
    pub prewarmed: Arc<PrewarmedWorkers>,
    pub source: Arc<dyn CodeSource>,
    unpacked: Arc<Unpacked>,
    sessions: SessionStores,
}

impl WorkerFactory {
    pub fn new(
        context: Arc<RunnerContext>,
        prewarmed: Arc<PrewarmedWorkers>,
        source: Arc<dyn CodeSource>,
        unpacked: Arc<Unpacked>,
    ) -> Self {
        Self { context, prewarmed, source, unpacked, sessions: SessionStores::default() }
    }

    /// `None` if the revision is gone.
    pub async fn worker_for(&self, function: &Function) -> Result<Option<Worker>, LoadFailure> {
        let Some(prepared) = function.prepared.get_or_try_init(|| self.prepare(function)).await? else {
            return Ok(None);
        };
        let (worker, socket) = match &prepared.files {
            Files::Copied(bundle) => {
                let (started, folder) = self.prewarmed.take(function.spec).await?;
                unpack(bundle, &folder).await?;
                started
            }
            Files::Shared(files, variables) => {
                process::start(&self.context, function.spec, files.clone(), variables.clone()).await?
            }
        };
        let identity = FunctionIdentity { tenant: function.tenant.clone(), id: function.target.id };
        let context = self.context.clone();
        let share = context.socket_connections.share_of(function.tenant.namespace());
        socket.serve_within(
            move || share.clone().admit(),
            move |connection, admitted| context.socket_server.serve(connection, identity.clone(), Some(admitted)),
        )?;
        let Target { concurrency, timeout, memory_mb, .. } = function.target;
        let (language, sessions) = (function.spec.language, prepared.sessions.clone());
        let settings =
            supervisor::Settings { language, concurrency, timeout, memory_mb, sessions, echoes_output: false };
        let loaded = worker.load(&prepared.config, settings).await;
        if matches!(prepared.files, Files::Copied(_)) {
            self.prewarmed.refill(function.spec);
        }
        loaded.map(Some)
    }

    async fn prepare(&self, function: &Function) -> Result<Option<Prepared>> {
        let code = match function.unstored.clone() {
            None => self.source.load(&function.tenant, &function.target).await?,
            unstored => unstored,
        };
        let Some(FunctionCode { bundle, config }) = code else { return Ok(None) };
        let language = function.spec.language;
        let reads_variables_at_start = programs::needs_variables_at_start(language, &config.env);
        let is_small = bundle.names().len() <= MAX_COPIED_FILES
            && bundle.names().iter().filter_map(|name| bundle.size_of(name)).sum::<u64>() <= MAX_COPIED_BYTES;
        let files = if is_small && !reads_variables_at_start && config.layer.is_none() {
            Files::Copied(bundle)
        } else {
            let files = self.shared_files(function, bundle, config.layer.as_deref()).await?;
            Files::Shared(files, reads_variables_at_start.then(|| config.env.clone()))
        };
        let (style, config) = (config.handler_style, serde_json::to_string(&config).map_err(Error::internal)?);
        let sessions = self.sessions.of(&function.tenant, &function.target);
        Ok(Some(Prepared { config, style, files, sessions }))
    }

    async fn shared_files(&self, function: &Function, code: Bundle, layer: Option<&str>) -> Result<process::Files> {
        let (tenant, name, hashed) = (&function.tenant, &*function.target.function, code.clone());
        let digest = spawn_blocking(move || hashed.digest()).await??;
        let code = self.unpacked.folder(tenant.namespace(), name, &digest, async { Ok(code) }).await?;
        let layer = match layer {
            Some(digest) => {
                Some(self.unpacked.folder(tenant.namespace(), name, digest, self.source.layer(tenant, digest)).await?)
            }
            None => None,
        };
        let (context, language) = (self.context.clone(), function.spec.language);
        spawn_blocking(move || {
            if context.sandbox.is_jailed() {
                if let Some(mount_point) = layer.as_ref().and(language.dependency_folder()) {
                    let mount_point = code.path().join(mount_point);
                    std::fs::create_dir_all(&mount_point)?;
                    mount_point.ancestors().take_while(|path| *path != code.path()).try_for_each(|path| {
                        std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))
                    })?;
                }
                return Ok(process::Files { code, layer });
            }
            // Nothing can be mounted, and the function may write to its folder.
            let own = context.folders.make()?;
            layer.iter().chain([&code]).try_for_each(|part| folders::link_tree(part.path(), own.path()))?;
            Ok(process::Files { code: own, layer: None })
        })
        .await?
    }
}

async fn unpack(bundle: &Bundle, into: &Arc<Folder>) -> Result<()> {
    let (bundle, into) = (bundle.clone(), into.clone());
    spawn_blocking(move || bundle.unpack(into.path())).await?
}
