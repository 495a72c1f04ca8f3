//! The agent's one function: its worker, which is replaced when it ends, and a permit for each call that it takes.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::Context;
use fission_console_model::error::Result;
use fission_console_model::{EnvVars, HandlerStyle, Language};
use fission_console_supervisor::{Body, Call, LateOutput, LoadBackoff, LoadFailure, Observer, Progress, Response};
use fission_console_supervisor::{Sessions, Settings, UploadKind, Worker, failure};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::busy::{BusyClock, Running};
use crate::launcher::Launcher;
use crate::report::ReportTo;
use crate::reporter::Reporter;
use crate::socket::SocketProxy;

/// What the agent needs of the worker's configuration.
#[derive(serde::Deserialize)]
struct Config {
    revision: String,
    handler_style: HandlerStyle,
    concurrency: Option<u32>,
    timeout_ms: u64,
    env: EnvVars,
    report: Option<ReportTo>,
}

pub struct Function {
    pub revision: String,
    pub is_app: bool,
    pub reporter: Option<Arc<Reporter>>,
    pub busy: Arc<BusyClock>,
    root: String,
    config: String,
    variables: EnvVars,
    settings: Settings,
    launcher: Arc<Launcher>,
    slots: Arc<Semaphore>,
    proxy: Arc<SocketProxy>,
    worker: Mutex<Option<Arc<Worker>>>,
    /// Held while a worker loads.
    loading: tokio::sync::Mutex<LoadBackoff>,
}

struct Slot {
    _busy: Running,
    _permit: OwnedSemaphorePermit,
    _over: oneshot::Sender<()>,
}

impl Function {
    /// Without a store of `sessions`, PHP's travel with each call.
    pub fn new(
        launcher: Arc<Launcher>,
        root: String,
        config: String,
        sessions: Option<Sessions>,
    ) -> anyhow::Result<Arc<Self>> {
        let Config { revision, handler_style, concurrency, timeout_ms, env, report } =
            serde_json::from_str(&config).context("cannot read the function's configuration")?;
        let Launcher { language, memory_mb, .. } = *launcher;
        let (concurrency, timeout) = (concurrency.unwrap_or(1), Duration::from_millis(timeout_ms));
        Ok(Arc::new(Self {
            revision,
            is_app: handler_style.is_app(),
            proxy: SocketProxy::new(report.clone()),
            reporter: report.map(Reporter::start),
            busy: BusyClock::new(),
            root,
            config,
            variables: env,
            settings: Settings {
                language,
                concurrency,
                timeout,
                memory_mb,
                sessions,
                echoes_output: launcher.is_local(),
            },
            launcher,
            slots: Arc::new(Semaphore::new(concurrency as usize)),
            worker: Mutex::default(),
            loading: Default::default(),
        }))
    }

    pub fn language(&self) -> Language {
        self.settings.language
    }

    pub fn is_idle(&self) -> bool {
        self.slots.available_permits() == self.settings.concurrency as usize
    }

    /// Returns with the response's head. `over` is dropped once the response has been, and its background work has ended.
    pub async fn call(self: &Arc<Self>, mut call: Call, over: oneshot::Sender<()>) -> Result<Response<Body>> {
        let permit = self.slots.clone().acquire_owned().await.expect("it is never closed");
        let slot = Arc::new(Slot { _busy: self.busy.run(), _permit: permit, _over: over });
        // The supervisor takes no upload for PHP. Only now, so that calls which wait hold no memory.
        if let Some(mut upload) =
            call.upload.take_if(|upload| upload.kind != UploadKind::WebSocket && self.language() == Language::Php)
        {
            let mut body = Vec::new();
            while let Some(chunk) = upload.chunks.recv().await {
                body.extend_from_slice(&chunk?);
            }
            call.body = body.into();
        }
        call.progress.lock().started = Some(Instant::now());
        loop {
            let worker = self.load(&call.progress).await?;
            // A retired worker lives until its calls are over.
            if let Some(response) = worker.call(&mut call, Box::new((slot.clone(), worker.clone()))).await? {
                return Ok(response);
            }
        }
    }

    /// A worker that takes calls. After a failure, `progress` has what was printed.
    pub async fn load(self: &Arc<Self>, progress: &Progress) -> Result<Arc<Worker>> {
        if let Some(worker) = self.serving() {
            return Ok(worker);
        }
        // In a task, so that a load which outlasts its call still serves the next one.
        tokio::spawn(self.clone().load_once()).await?.map_err(|failure| failure.report_to(progress))
    }

    /// Waits for the running calls, then for the worker's shutdown hooks and the last reports.
    pub async fn drain(&self) {
        let _all = self.slots.acquire_many(self.settings.concurrency).await;
        let worker = self.worker.lock().take();
        if let Some(worker) = worker {
            worker.stop().await;
        }
        if let Some(reporter) = &self.reporter {
            reporter.flush().await;
        }
    }

    /// For output that no answer carries.
    pub fn printed(&self, output: LateOutput) {
        match &self.reporter {
            Some(reporter) => reporter.printed(output),
            None => print!("{}{}", output.logs, output.error.map(|error| error + "\n").unwrap_or_default()),
        }
    }

    fn serving(&self) -> Option<Arc<Worker>> {
        self.worker.lock().clone().filter(|worker| !worker.is_retired())
    }

    async fn load_once(self: Arc<Self>) -> Result<Arc<Worker>, LoadFailure> {
        let mut backoff = self.loading.lock().await;
        if let Some(worker) = self.serving() {
            return Ok(worker);
        }
        if let Some(failure) = backoff.recent_failure(Instant::now()) {
            return Err(failure.clone());
        }
        let worker = self.start().await.inspect_err(|failure| backoff.note_failure(failure.clone(), Instant::now()))?;
        *backoff = LoadBackoff::default();
        let replaced = self.worker.lock().replace(worker.clone());
        drop(replaced);
        Ok(worker)
    }

    async fn start(self: &Arc<Self>) -> Result<Arc<Worker>, LoadFailure> {
        let (unloaded, socket) = self
            .launcher
            .start(&self.root, &self.variables)
            .map_err(|error| failure(&format!("cannot start {}: {error}", self.settings.language), ""))?;
        let proxy = self.proxy.clone();
        match self.launcher.socket_handler() {
            Some(handler) => socket.serve(move |connection| handler(connection))?,
            None => socket.serve(move |connection| drop(tokio::spawn(proxy.clone().serve(connection))))?,
        }
        let worker = unloaded.load(&self.config, self.settings.clone()).await?;
        worker.observe(Box::new(WorkerObserver(Arc::downgrade(self))));
        if worker.is_retired() { Err(worker.exit_failure()) } else { Ok(Arc::new(worker)) }
    }
}

struct WorkerObserver(Weak<Function>);

impl Observer for WorkerObserver {
    fn late_output(&self, output: LateOutput) {
        self.0.upgrade().inspect(|function| function.printed(output));
    }

    fn retired(&self) {
        let retired =
            self.0.upgrade().and_then(|function| function.worker.lock().take_if(|worker| worker.is_retired()));
        drop(retired);
    }
}
