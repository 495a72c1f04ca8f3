//! Makes a worker for a function: loads its code, unpacks it and assigns it to a process.

use std::sync::Arc;

use serde_json::value::RawValue;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use super::context::{RunnerContext, WorkerSpec};
use super::prewarmed::PrewarmedWorkers;
use super::worker::Worker;
use super::{CodeSource, FunctionCode};
use crate::auth::Tenant;
use crate::code::Bundle;
use crate::engine::Target;
use crate::error::{Error, Result};
use crate::model::Language;
use crate::sandbox::folders::Folder;

/// Beyond these, writing the files for each worker takes longer than prewarming saves.
const MAX_COPIED_FILES: usize = 64;
const MAX_COPIED_BYTES: u64 = 1 << 20;

/// One revision of a function, for as long as it is being called.
pub struct Function {
    pub tenant: Tenant,
    pub revision: String,
    pub spec: WorkerSpec,
    target: Target,
    /// `None` within, if the revision is gone.
    prepared: OnceCell<Option<Prepared>>,
}

impl Function {
    pub fn new(tenant: &Tenant, target: &Target, revision: &str, language: Language) -> Self {
        Self {
            tenant: tenant.clone(),
            revision: revision.into(),
            spec: WorkerSpec { language, memory_mb: target.memory_mb },
            target: target.clone(),
            prepared: OnceCell::new(),
        }
    }
}

struct Prepared {
    config: Box<RawValue>,
    files: Files,
}

enum Files {
    /// Written into each prewarmed worker's own folder.
    Copied(Bundle),
    /// Unpacked once, and mounted in workers that are started for it.
    Shared(Arc<Folder>),
}

pub struct WorkerFactory {
    pub context: Arc<RunnerContext>,
    pub prewarmed: Arc<PrewarmedWorkers>,
    pub source: Arc<dyn CodeSource>,
}

impl WorkerFactory {
    /// `None` if the revision is gone.
    pub async fn worker_for(&self, function: &Function) -> Result<Option<Box<Worker>>> {
        let Some(prepared) = function.prepared.get_or_try_init(|| self.prepare(function)).await? else {
            return Ok(None);
        };
        let mut unassigned = match &prepared.files {
            Files::Copied(bundle) => {
                let unassigned = self.prewarmed.take(function.spec).await?;
                unpack(bundle, &unassigned.files).await?;
                unassigned
            }
            Files::Shared(folder) => {
                let mut unassigned = self.context.start_worker(function.spec, Some(folder.clone())).await?;
                // A Go worker is the user's own program, so its start is part of its first call.
                if function.spec.language != Language::Go {
                    unassigned.worker.wait_until_ready().await?;
                }
                unassigned
            }
        };
        unassigned.worker.assign(&prepared.config, &unassigned.root);
        Ok(Some(unassigned.worker))
    }

    async fn prepare(&self, function: &Function) -> Result<Option<Prepared>> {
        let Some(FunctionCode { bundle, config }) = self.source.load(&function.tenant, &function.target).await? else {
            return Ok(None);
        };
        let config = serde_json::from_slice(&config).map_err(Error::internal)?;
        let is_small = bundle.names().len() <= MAX_COPIED_FILES
            && bundle.names().iter().filter_map(|name| bundle.size_of(name)).sum::<u64>() <= MAX_COPIED_BYTES;
        let files = if is_small && function.spec.language != Language::Go {
            Files::Copied(bundle)
        } else {
            let folder = self.context.folders.make()?;
            unpack(&bundle, &folder).await?;
            Files::Shared(folder)
        };
        Ok(Some(Prepared { config, files }))
    }
}

async fn unpack(bundle: &Bundle, into: &Arc<Folder>) -> Result<()> {
    let (bundle, into) = (bundle.clone(), into.clone());
    spawn_blocking(move || bundle.unpack(into.path())).await?
}
