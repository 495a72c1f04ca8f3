//! Whether new code loads.

use std::sync::Arc;

use crate::engine::{Invoker, Loaded};
use crate::error::{Error, Result};
use crate::model::FunctionChanges;
use crate::translate::{FunctionView, Object, PackagedVersion, Translator, WorkerConfig, Write};

pub(super) struct LoadCheck {
    invoker: Arc<dyn Invoker>,
}

/// A process that has loaded new code, and what it was started with.
pub(super) struct Passed {
    loaded: Box<dyn Loaded>,
    config: WorkerConfig,
    memory_mb: u32,
    is_candidate: bool,
}

impl LoadCheck {
    pub fn new(invoker: Arc<dyn Invoker>) -> Arc<Self> {
        Arc::new(Self { invoker })
    }

    /// Loads the version as the function would run it after `changes`. `config` is what its Secret holds now.
    pub async fn load(
        &self,
        translator: &Translator<'_>,
        function: &FunctionView,
        config: Option<WorkerConfig>,
        changes: &FunctionChanges,
        packaged: &PackagedVersion,
    ) -> Result<Option<Passed>> {
        // Access is no matter to a process, and would need the routes.
        let changes = FunctionChanges { public: None, public_route: None, ..changes.clone() };
        let writes = translator.update_function(function, &[], config, &changes, Some(packaged.clone()))?;
        let is_candidate = changes.candidate_percent.is_some();
        let (function, config) =
            to_run(translator, &writes, is_candidate).ok_or_else(|| Error::internal("a version has no revision"))?;
        let loaded = self.invoker.load(translator.tenant, &function, &packaged.deployment, &config).await;
        // What the code threw goes to whoever deploys, and into its version's log.
        let loaded = loaded.map_err(|error| config.secrets().hide_in(error))?;
        Ok(loaded.map(|loaded| Passed { loaded, config, memory_mb: function.settings.memory_mb, is_candidate }))
    }

    /// For a new build of the active version, which nobody asked for: a function whose old one still runs must not break.
    pub async fn load_replacement(
        &self,
        translator: &Translator<'_>,
        function: &FunctionView,
        config: Option<WorkerConfig>,
        packaged: &PackagedVersion,
    ) -> Result<()> {
        if self.invoker.runs_old_programs() && function.is_outdated && !function.is_candidate(packaged.version) {
            let packaged = PackagedVersion { handler_style: Some(function.settings.handler_style), ..packaged.clone() };
            self.load(translator, function, config, &FunctionChanges::default(), &packaged).await?;
        }
        Ok(())
    }
}

impl Passed {
    /// Lets the process serve what `writes` commit, unless another change has altered the function's settings meanwhile.
    pub fn serve(&self, translator: &Translator, writes: &[Write]) {
        if let Some((function, config)) = to_run(translator, writes, self.is_candidate)
            && function.settings.memory_mb == self.memory_mb
            && config == (WorkerConfig { revision: config.revision.clone(), ..self.config.clone() })
        {
            self.loaded.serve_as(&config.revision);
        }
    }
}

/// What a process runs after the writes that activate a version, or make it the candidate.
fn to_run(translator: &Translator, writes: &[Write], is_candidate: bool) -> Option<(FunctionView, WorkerConfig)> {
    let function = writes.iter().find_map(|write| match write {
        Write::Update(Object::Function(function)) => Some((**function).clone()),
        _ => None,
    })?;
    let function = FunctionView::read(translator.tenant, translator.pod_settings, function);
    let function = if is_candidate { function.candidate?.function } else { function };
    Some((function, WorkerConfig::written_for(writes, is_candidate)?))
}
