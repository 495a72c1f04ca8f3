//! The sandbox, toolchains and folders that workers and builds share, and how a worker's process is started.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;

use super::channel::Channel;
use super::isolation::{self, Policy};
use super::libraries::Libraries;
use super::toolchain::Toolchains;
use super::worker::Worker;
use super::{RunnerSettings, mirrors};
use crate::error::Result;
use crate::model::Language;
use crate::sandbox::folders::{Folder, Folders};
use crate::sandbox::{ProcessLimits, Role, Sandbox};
use crate::supervisor::programs;

/// The one file that a Go build makes.
pub const GO_PROGRAM: &str = "worker";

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

/// A worker that has no function yet.
pub struct UnassignedWorker {
    pub worker: Box<Worker>,
    /// The folder for the function's files, and where the worker sees it.
    pub files: Arc<Folder>,
    pub root: String,
}

pub struct RunnerContext {
    pub settings: RunnerSettings,
    pub sandbox: Sandbox,
    /// Why jobs run without a jail, unless the operator turned it off.
    pub sandbox_fault: Option<String>,
    pub toolchains: Toolchains,
    pub libraries: Libraries,
    pub folders: Folders,
    /// The worker programs, in the order of [`Language::ALL`].
    programs: Vec<Arc<Folder>>,
}

impl RunnerContext {
    pub fn open(settings: &RunnerSettings, data_dir: &Path, policy: &Policy) -> anyhow::Result<Self> {
        let root = data_dir.join("run");
        let folders = Folders::open(&root).with_context(|| format!("cannot use {}", root.display()))?;
        let programs = Language::ALL.iter().map(|language| folders.make_with(&programs::files(*language)));
        let (sandbox, sandbox_fault) = isolation::open(settings, policy, data_dir, &folders)?;
        Ok(Self {
            settings: settings.clone(),
            sandbox,
            sandbox_fault,
            toolchains: Toolchains::new(settings),
            libraries: Libraries::new(settings),
            programs: programs.collect::<Result<_, _>>()?,
            folders,
        })
    }

    /// Starts a worker that sees `files`, or an empty folder to be filled later.
    pub async fn start_worker(
        self: &Arc<Self>,
        spec: WorkerSpec,
        files: Option<Arc<Folder>>,
    ) -> Result<UnassignedWorker> {
        let context = self.clone();
        tokio::task::spawn_blocking(move || {
            context.spawn_worker(spec, files.map_or_else(|| context.folders.make(), Ok)?)
        })
        .await?
    }

    fn spawn_worker(&self, spec: WorkerSpec, files: Arc<Folder>) -> Result<UnassignedWorker> {
        let WorkerSpec { language, memory_mb } = spec;
        let headroom = if matches!(language, Language::Python | Language::Php) { 16 << 20 } else { 80 << 20 };
        let limits = ProcessLimits { memory: spec.memory(), headroom, processes: self.settings.worker_processes };
        let (channel, socket) = Channel::pair()?;
        let mut job = self.sandbox.job(Role::Worker(socket), limits);
        let root = job.mount_folder(&files, "/function");
        mirrors::add_ca_certificates(&mut job);
        // Left alone, these size themselves by the whole machine.
        job.env("MALLOC_ARENA_MAX", "2").env("OPENBLAS_NUM_THREADS", "1");

        if language == Language::Go {
            job.args([format!("{root}/{GO_PROGRAM}")]);
            job.env("GOMAXPROCS", "2").env("GOMEMLIMIT", format!("{}MiB", memory_mb * 3 / 4));
        } else {
            let toolchain = self.toolchains.get(language)?;
            job.expose(toolchain.paths.clone()).args([&toolchain.program]);
            if language == Language::Nodejs {
                let young = (memory_mb / 32).clamp(1, 16);
                job.args([format!("--max-old-space-size={memory_mb}"), format!("--max-semi-space-size={young}")]);
            }
            let folder = job.mount_folder(&self.programs[language as usize], "/runtime");
            job.args(programs::arguments(language, &folder));
            if let Some(libraries) = self.libraries.installed(language, &toolchain) {
                let libraries = job.mount(&libraries, "/libraries");
                job.env("CONSOLE_LIBRARIES", libraries);
            }
        }

        let (process, output) = self.sandbox.spawn(job)?;
        Ok(UnassignedWorker { worker: Box::new(Worker::new(process, channel, output)?), files, root })
    }
}
