//! Brings a function's code and a worker together.

use std::sync::Arc;

use serde_json::value::RawValue;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use super::blanks::Blanks;
use super::machine::{Machine, Shape};
use super::worker::Worker;
use super::{Code, CodeSource};
use crate::auth::Tenant;
use crate::code::Bundle;
use crate::engine::Target;
use crate::error::{Error, Result};
use crate::model::Language;
use crate::sandbox::folders::Folder;

/// Beyond these, writing the files for each worker takes longer than a blank one saves.
const FEW_FILES: usize = 64;
const FEW_BYTES: u64 = 1 << 20;

/// One revision of a function, for as long as it is being called.
pub struct Function {
    pub tenant: Tenant,
    pub revision: String,
    pub shape: Shape,
    target: Target,
    /// `None` within, if the revision is gone.
    prepared: OnceCell<Option<Prepared>>,
}

impl Function {
    pub fn new(tenant: &Tenant, target: &Target, revision: &str, language: Language) -> Self {
        Self {
            tenant: tenant.clone(),
            revision: revision.into(),
            shape: Shape { language, memory_mb: target.memory_mb },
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
    /// Written into each blank worker's own folder.
    Few(Bundle),
    /// Unpacked once, and shown to workers that are started for it.
    Shared(Arc<Folder>),
}

pub struct Supply {
    pub machine: Arc<Machine>,
    pub blanks: Arc<Blanks>,
    pub source: Arc<dyn CodeSource>,
}

impl Supply {
    /// `None` if the revision is gone.
    pub async fn worker_for(&self, function: &Function) -> Result<Option<Box<Worker>>> {
        let Some(prepared) = function.prepared.get_or_try_init(|| self.prepare(function)).await? else {
            return Ok(None);
        };
        let mut blank = match &prepared.files {
            Files::Few(bundle) => {
                let blank = self.blanks.take(function.shape).await?;
                unpack(bundle, &blank.files).await?;
                blank
            }
            Files::Shared(folder) => {
                let mut blank = self.machine.start_worker(function.shape, Some(folder.clone())).await?;
                // A Go worker is the user's own program, so its start is part of its first call.
                if function.shape.language != Language::Go {
                    blank.worker.wait_until_ready().await?;
                }
                blank
            }
        };
        blank.worker.assign(&prepared.config, &blank.root);
        Ok(Some(blank.worker))
    }

    async fn prepare(&self, function: &Function) -> Result<Option<Prepared>> {
        let Some(Code { bundle, config }) = self.source.load(&function.tenant, &function.target).await? else {
            return Ok(None);
        };
        let config = serde_json::from_slice(&config).map_err(Error::internal)?;
        let is_small = bundle.names().len() <= FEW_FILES
            && bundle.names().iter().filter_map(|name| bundle.size_of(name)).sum::<u64>() <= FEW_BYTES;
        let files = if is_small && function.shape.language != Language::Go {
            Files::Few(bundle)
        } else {
            let folder = self.machine.folders.make()?;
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
