//! A worker's process in the sandbox: its command line, its variables and its limits.

use std::sync::Arc;

use prometheus_client::metrics::gauge::Gauge;

use super::context::{GO_PROGRAM, RunnerContext};
use super::mirrors;
use crate::error::Result;
use crate::metrics::METRICS;
use crate::model::{EnvVars, Language};
use crate::sandbox::folders::Folder;
use crate::sandbox::{self, Job, ProcessLimits, Role};
use crate::supervisor::{self, Inherited, Sockets, UnloadedWorker, programs};

/// Sets the function's variables last: set earlier, `LD_PRELOAD` would run code in the programs that build the sandbox.
/// They travel in the environment under other names, since anyone on the machine can read a command line.
const WITH_VARIABLES: &str = r#"cd "$0" || exit; CONSOLE_N=0
while eval "[ -n \"\${CONSOLE_SET_$CONSOLE_N}\" ]"; do
    eval "export \"\$CONSOLE_SET_$CONSOLE_N\"; unset CONSOLE_SET_$CONSOLE_N"; CONSOLE_N=$((CONSOLE_N + 1))
done; unset OLDPWD; exec "$@""#;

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

/// Starts a worker that sees `files`, with the function's `variables` if it needs them from its start.
pub async fn start(
    context: &Arc<RunnerContext>,
    spec: WorkerSpec,
    files: Arc<Folder>,
    variables: Option<EnvVars>,
) -> Result<UnloadedWorker> {
    let context = context.clone();
    tokio::task::spawn_blocking(move || spawn(&context, spec, &files, variables.as_ref())).await?
}

fn spawn(
    context: &RunnerContext,
    spec: WorkerSpec,
    files: &Arc<Folder>,
    variables: Option<&EnvVars>,
) -> Result<UnloadedWorker> {
    let WorkerSpec { language, memory_mb } = spec;
    let headroom = if matches!(language, Language::Python | Language::Php) { 16 << 20 } else { 80 << 20 };
    let limits = ProcessLimits { memory: spec.memory(), headroom, processes: context.settings.worker_processes };
    let (sockets, Inherited { listener, control, mark }) = Sockets::new(&context.sockets.short_path())?;
    let mut job = context.sandbox.job(Role::Worker([listener, control]), limits);
    let root = job.mount_folder(files, "/function");
    let mut folder = String::new();
    mirrors::add_ca_certificates(&mut job);
    job.env("CONSOLE_MARK", mark);
    // Left alone, these size themselves by the whole machine.
    job.env("MALLOC_ARENA_MAX", "2").env("OPENBLAS_NUM_THREADS", "1");
    if let Some(variables) = variables {
        set_variables(&mut job, &root, variables);
    }

    if language == Language::Go {
        job.args([format!("{root}/{GO_PROGRAM}")]);
        job.env("GOMAXPROCS", "2").env("GOMEMLIMIT", format!("{}MiB", memory_mb * 3 / 4));
    } else {
        let toolchain = context.toolchains.get(language)?;
        job.expose(toolchain.paths.clone()).args([toolchain.worker_program()]);
        if language == Language::Nodejs {
            let young = (memory_mb / 32).clamp(1, 16);
            job.args([format!("--max-old-space-size={memory_mb}"), format!("--max-semi-space-size={young}")]);
        }
        folder = job.mount_folder(&context.programs[language as usize], "/runtime");
        job.args(programs::arguments(language, &folder)).args(&toolchain.php_cgi);
        match context.libraries.installed(language, &toolchain) {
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

    let (process, output) = context.sandbox.spawn(job)?;
    Ok(UnloadedWorker { process: Box::new(Sandboxed(process)), output, sockets, root, programs: folder })
}

fn set_variables(job: &mut Job, root: &str, variables: &EnvVars) {
    // The worker reads its own variables first, and then sets the rest.
    let variables = variables.as_map().iter().filter(|(name, _)| !is_ours(name));
    for (index, (name, value)) in variables.enumerate() {
        job.env(&format!("CONSOLE_SET_{index}"), format!("{name}={value}"));
    }
    job.args(["/bin/sh", "-c", WITH_VARIABLES, root]);
}

fn is_ours(name: &str) -> bool {
    matches!(name, "CONSOLE_MARK" | "CONSOLE_LIBRARIES" | "CONSOLE_N") || name.starts_with("CONSOLE_SET_")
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
