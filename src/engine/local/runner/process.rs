//! A worker's process in the sandbox: what it sees, and its limits.

use std::path::PathBuf;
use std::sync::Arc;

use prometheus_client::metrics::gauge::Gauge;

use super::context::RunnerContext;
use super::libraries::Kit;
use super::mirrors;
use crate::error::Result;
use crate::metrics::METRICS;
use crate::model::{EnvVars, Language};
use crate::sandbox::folders::Folder;
use crate::sandbox::{self, ProcessLimits, Role};
use crate::supervisor::programs::{self, Launch};
use crate::supervisor::{self, FunctionSocket, Inherited, Sockets, UnloadedWorker};

/// Where a sandbox has its function's socket.
const SOCKET_PATH: &str = "/run/console.sock";

/// Nobody accepts on the socket until the worker has a function.
pub type Started = (UnloadedWorker, FunctionSocket);

/// What is fixed when a worker's process starts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct WorkerSpec {
    pub language: Language,
    pub memory_mb: u32,
}

impl WorkerSpec {
    pub fn memory(self) -> u64 {
        u64::from(self.memory_mb) << 20
    }
}

/// What a worker sees as its function's folder.
#[derive(Clone)]
pub struct Files {
    pub code: Arc<Folder>,
    /// It has only the language's folder of dependencies, which is mounted on an empty one in `code`.
    pub layer: Option<Arc<Folder>>,
}

/// Starts a worker that sees `files`, with the function's `variables` if it needs them from its start.
pub async fn start(
    context: &Arc<RunnerContext>,
    spec: WorkerSpec,
    files: Files,
    variables: Option<EnvVars>,
) -> Result<Started> {
    let context = context.clone();
    tokio::task::spawn_blocking(move || spawn(&context, spec, &files, variables.as_ref())).await?
}

fn spawn(context: &RunnerContext, spec: WorkerSpec, files: &Files, variables: Option<&EnvVars>) -> Result<Started> {
    let WorkerSpec { language, memory_mb } = spec;
    let (headroom, processes) = (programs::headroom(language), context.settings.worker_processes);
    let limits = ProcessLimits {
        memory: spec.memory(),
        headroom,
        shared_headroom: programs::shared_headroom(language),
        processes,
    };
    let (sockets, Inherited { listener, control, mark }) = Sockets::new(&context.sockets.short_path())?;
    let mut job = context.sandbox.job(Role::Worker([listener, control]), limits);
    let socket = sockets.function_socket()?;
    let address = match context.sandbox.is_jailed() {
        true => job.mount(&context.sockets.path_of(socket.name()), SOCKET_PATH).into(),
        false => context.sockets.address_of(socket.name()),
    };
    job.env(supervisor::SOCKET_VARIABLE, address);
    let root = job.mount_folder(&files.code, "/function");
    if let Some((layer, folder)) = files.layer.as_ref().zip(language.dependency_folder()) {
        job.keep(layer).mount(&layer.path().join(folder), &format!("/function/{folder}"));
    }
    let has_bundle = programs::has_bundle(language, files.layer.as_ref().unwrap_or(&files.code).path());
    let (mut folder, mut interpreter) = (String::new(), PathBuf::new());
    mirrors::add_ca_certificates(&mut job);
    if language != Language::Go {
        let toolchain = context.toolchains.get(language)?;
        job.expose(toolchain.paths.clone());
        interpreter = toolchain.php_cgi.as_ref().unwrap_or(&toolchain.program).clone();
        folder = job.mount_folder(&context.programs[language as usize], "/runtime");
        match context.libraries.installed(Kit::Libraries, language, &toolchain) {
            // `import` looks only in the folders above the code.
            Some(libraries) if language == Language::Nodejs => {
                let modules = libraries.join("node_modules");
                job.mount(&modules, "/node_modules");
                if !context.sandbox.is_jailed() {
                    context.folders.link("node_modules", &modules)?;
                }
            }
            Some(libraries) => {
                let libraries = job.mount(&libraries, "/libraries");
                job.env("CONSOLE_LIBRARIES", libraries);
            }
            None => {}
        }
    }
    let launch = Launch {
        language,
        memory_mb,
        interpreter: &interpreter,
        options: &[],
        programs: &folder,
        root: &root,
        variables,
        has_bundle,
        mark,
    };
    job.args(launch.arguments()).envs(launch.environment());

    let (process, output) = context.sandbox.spawn(job)?;
    Ok((UnloadedWorker { process: Box::new(Sandboxed(process)), output, sockets, root, programs: folder }, socket))
}

struct Sandboxed(sandbox::Process);

impl supervisor::Process for Sandboxed {
    fn status(&self) -> Option<i32> {
        self.0.status()
    }

    fn was_killed_for_memory(&self) -> bool {
        self.0.was_killed_for_memory()
    }

    fn set_low_priority(&self, low: bool) {
        self.0.set_low_priority(low);
    }

    fn kill(&self) {
        self.0.kill();
    }
}

/// Counts one worker in the `workers` metric until it is dropped.
pub struct WorkerCount(Gauge);

impl WorkerCount {
    pub fn new(state: &'static str) -> Self {
        let gauge = METRICS.workers.get_or_create(&[("state", state)]).clone();
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for WorkerCount {
    fn drop(&mut self) {
        self.0.dec();
    }
}
