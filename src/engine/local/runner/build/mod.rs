//! Runs a language's build script in the sandbox, with the tenant's download cache.

mod output;

use std::collections::HashMap;
use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use self::output::Output;
use super::context::RunnerContext;
use super::libraries::Kit;
use super::mirrors;
use super::toolchain::Toolchain;
use crate::auth::Tenant;
use crate::code::{self, Bundle};
use crate::engine::build::{Workspace, failure};
use crate::engine::{Build, relay::Relay};
use crate::error::{Code, Error, Result, size};
use crate::model::Language;
use crate::sandbox::folders::{Folder, disk_usage};
use crate::sandbox::{Job, Network, Process, ProcessLimits, Role};

const PROCESSES: u64 = 1024;
const HEADROOM: u64 = 512 << 20;
const RESULT_LIMITS: code::ArchiveLimits =
    code::ArchiveLimits { packed: 512 << 20, unpacked: 1 << 30, entries: 150_000 };
const CACHE_IDLE_TIMEOUT: Duration = Duration::from_secs(3600);
/// Those of the tenants that built last are kept.
const MAX_CACHES: usize = 16;

pub struct SandboxedBuilder {
    context: Arc<RunnerContext>,
    permits: Semaphore,
    /// By namespace. A build holds its tenant's lock, so that one tenant cannot take every permit.
    tenant_caches: parking_lot::Mutex<HashMap<String, Arc<Mutex<Option<Cache>>>>>,
}

/// A tenant's downloads, and Go's compiled packages.
struct Cache {
    folder: Arc<Folder>,
    last_used: Instant,
}

impl SandboxedBuilder {
    pub fn new(context: Arc<RunnerContext>) -> Self {
        Self { permits: Semaphore::new(context.settings.max_builds.into()), context, tenant_caches: Default::default() }
    }

    pub async fn build(&self, tenant: &Tenant, build: Build) -> Result<Bundle> {
        let lock = self.tenant_caches.lock().entry(tenant.namespace().into()).or_default().clone();
        let mut cache = lock.lock().await;
        let _permit = self.permits.acquire().await.map_err(Error::internal)?;
        build.log.start_clock();

        let (build, work, cache) = (Arc::new(build), self.context.folders.make()?, self.cache(&mut cache).await?);
        let given = (self.context.clone(), build.clone(), work.clone(), cache.clone());
        let ((process, pipe), relay, project) = spawn_blocking(move || {
            let (context, build, work, cache) = given;
            let (job, relay, project) = prepare(&context, &build, &work, &cache)?;
            Ok::<_, Error>((context.sandbox.spawn(job)?, relay, project))
        })
        .await??;
        let relay = relay.serve(Some(Ipv4Addr::LOCALHOST.into()))?;

        let (output, time_limit) = (Output::new(pipe, build.log.clone())?, self.context.settings.build_time);
        let ended = tokio::select! {
            ended = self.wait_for_exit(&process) => ended,
            overrun = self.disk_overrun(vec![work.clone(), cache]) => Err(overrun),
            () = sleep(time_limit) => Err(format!("it was stopped after {}", humantime::format_duration(time_limit))),
            never = output.read_forever() => match never {},
        };
        drop((process, relay));
        output.read_rest();
        let stopped = |cause: &str| Error::build_failed(cause, &build.log.text());
        if !ended.map_err(|cause| stopped(&cause))? {
            return Err(failure(&build.log.text()));
        }
        match spawn_blocking(move || Bundle::from_dir(&work.path().join("source"), &project, &RESULT_LIMITS)).await? {
            Ok(packed) => Ok(build.result(packed)),
            Err(error) if error.code == Code::StorageFull => Err(error),
            Err(error) => Err(stopped(&format!("what was built cannot be kept: {error}"))),
        }
    }

    async fn cache(&self, cache: &mut Option<Cache>) -> Result<Arc<Folder>> {
        let (context, old) = (self.context.clone(), cache.take());
        let folder = spawn_blocking(move || {
            let is_small =
                |old: &Cache| disk_usage(old.folder.path()).is_ok_and(|used| used < context.settings.build_disk / 2);
            old.filter(is_small).map(|old| Ok(old.folder)).unwrap_or_else(|| {
                let folder = context.folders.make()?;
                context.sandbox.chown_for_jobs(folder.path()).map(|()| folder)
            })
        })
        .await??;
        Ok(cache.insert(Cache { folder, last_used: Instant::now() }).folder.clone())
    }

    /// Whether the script succeeded, or the limit that ended it.
    async fn wait_for_exit(&self, process: &Process) -> Result<bool, String> {
        loop {
            match process.status() {
                None => sleep(Duration::from_millis(10)).await,
                Some(1..) if process.was_killed_for_memory() => {
                    return Err(format!(
                        "it ran out of memory: its limit is {}",
                        size(self.context.settings.build_memory)
                    ));
                }
                Some(status) => return Ok(status == 0),
            }
        }
    }

    async fn disk_overrun(&self, folders: Vec<Arc<Folder>>) -> String {
        let limit = self.context.settings.build_disk;
        loop {
            sleep(Duration::from_secs(1)).await;
            let folders = folders.clone();
            let used = spawn_blocking(move || {
                folders.iter().map(|folder| disk_usage(folder.path())).sum::<std::io::Result<u64>>()
            });
            match used.await {
                Ok(Ok(used)) if used <= limit => {}
                Ok(Ok(_)) => return format!("it ran out of disk space: its limit is {}", size(limit)),
                _ => return "it made a folder that is locked or too deep to be measured".into(),
            }
        }
    }

    pub fn remove_tenant(&self, namespace: &str) {
        self.tenant_caches.lock().remove(namespace);
    }

    pub fn expire(&self) {
        let mut caches = self.tenant_caches.lock();
        let last_used = |lock: &Mutex<Option<Cache>>| Some(lock.try_lock().ok()?.as_ref()?.last_used);
        let mut times: Vec<_> = caches.values().filter_map(|lock| last_used(lock)).collect();
        times.sort_unstable();
        let oldest_kept = times.iter().rev().take(MAX_CACHES).next_back().copied();
        let is_kept = |used: Instant| Some(used) >= oldest_kept && used.elapsed() < CACHE_IDLE_TIMEOUT;
        caches.retain(|_, lock| Arc::strong_count(lock) > 1 || last_used(lock).is_some_and(is_kept));
    }
}

/// Lays out the folder to work in, and says what to run there and where that sees the project. Blocks, for half a minute
/// if nobody has compiled Go's standard library yet.
fn prepare(
    context: &RunnerContext,
    build: &Build,
    work: &Arc<Folder>,
    cache: &Arc<Folder>,
) -> Result<(Job, Relay, String)> {
    let toolchain = context.toolchains.get(build.language)?;
    let limits = ProcessLimits {
        memory: context.settings.build_memory,
        headroom: HEADROOM,
        shared_headroom: 0,
        processes: PROCESSES,
    };
    let mut job = context.sandbox.job(Role::Build, limits);
    add_tools(&mut job, context, build.language, &toolchain);
    let (settings, relay) =
        mirrors::add_mirrors(&mut job, build.language, context.sandbox.network() == Network::Isolated)?;

    let Workspace { project, home, variables } = build.workspace(settings, &relay)?;
    project.unpack(&work.path().join("source"))?;
    home.unpack(&work.path().join("home"))?;
    fs::create_dir(work.path().join("tmp"))?;
    context.sandbox.chown_for_jobs(work.path())?;

    let (root, cache) = (job.mount_folder_writable(work, "/build"), job.mount_folder_writable(cache, "/cache"));
    job.envs(variables).env("CACHE", cache).env("HOME", format!("{root}/home")).env("TMPDIR", format!("{root}/tmp"));
    let project = format!("{root}/source");
    job.args(["sh", "-c", r#"cd "$0" && exec sh "$HOME/$1""#, &project, Workspace::SCRIPT]);
    Ok((job, relay, project))
}

fn add_tools(job: &mut Job, context: &RunnerContext, language: Language, toolchain: &Toolchain) {
    job.env("TOOLCHAIN", &toolchain.program).expose(["/usr/local/bin".into()]);
    // The language's package manager lies beside its program.
    if let Some(programs) = toolchain.program.parent() {
        job.prepend_path(programs).expose([programs.into()]);
    }
    job.expose(toolchain.paths.clone());
    if let Some(tools) = context.libraries.installed(Kit::Tools, language, toolchain) {
        let programs = if language == Language::Nodejs { "node_modules/.bin" } else { "bin" };
        let tools = job.mount(&tools, "/tools");
        job.prepend_path(&Path::new(&tools).join(programs));
    }
    if language == Language::Go {
        match context.libraries.install(Kit::Libraries, language, toolchain) {
            Ok(seed) => {
                let seed = job.mount(&seed, "/seed");
                job.env("SEED", seed);
            }
            Err(cause) => tracing::warn!(cause = format!("{cause:#}"), "each tenant's first Go build will be slow"),
        }
    }
}
