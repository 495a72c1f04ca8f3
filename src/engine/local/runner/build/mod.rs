//! Compiles Go and installs dependencies, in the sandbox. Each language's steps are a script beside this file, which
//! starts in the user's files and leaves its result in `$OUT`.

mod go;
mod output;

use std::collections::HashMap;
use std::fs;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use self::output::Output;
use super::context::RunnerContext;
use super::mirrors;
use super::toolchain::Toolchain;
use crate::auth::Tenant;
use crate::code::{self, Bundle};
use crate::engine::{Build, Built, relay::Relay};
use crate::error::{Code, Error, Result, size};
use crate::model::Language;
use crate::sandbox::folders::{Folder, disk_usage};
use crate::sandbox::{Job, Network, Process, ProcessLimits, Role};

const PROCESSES: u64 = 1024;
const HEADROOM: u64 = 512 << 20;
const RESULT_LIMITS: code::ArchiveLimits =
    code::ArchiveLimits { packed: 512 << 20, unpacked: 1 << 30, entries: 150_000 };
const CACHE_IDLE_TIMEOUT: Duration = Duration::from_secs(3600);

pub struct SandboxedBuilder {
    context: Arc<RunnerContext>,
    permits: Semaphore,
    /// By namespace. A build holds its tenant's lock, so that one tenant cannot take every permit.
    tenant_caches: parking_lot::Mutex<HashMap<String, Arc<Mutex<Option<Cache>>>>>,
}

/// A tenant's Go modules and compiled packages.
struct Cache {
    folder: Arc<Folder>,
    last_used: Instant,
}

impl SandboxedBuilder {
    pub fn new(context: Arc<RunnerContext>) -> Self {
        Self { permits: Semaphore::new(context.settings.max_builds.into()), context, tenant_caches: Default::default() }
    }

    pub async fn build(&self, tenant: &Tenant, build: Build) -> Result<Built> {
        let lock = self.tenant_caches.lock().entry(tenant.namespace().into()).or_default().clone();
        let mut cache = lock.lock().await;
        let _permit = self.permits.acquire().await.map_err(Error::internal)?;

        let work = self.context.folders.make()?;
        let go_cache = match build.language {
            Language::Go => Some(self.go_cache(&mut cache).await?),
            _ => None,
        };
        let written: Vec<_> = go_cache.iter().chain([&work]).cloned().collect();
        let (context, folder) = (self.context.clone(), work.clone());
        let ((process, pipe), relay) = spawn_blocking(move || {
            let (job, relay) = prepare(&context, &build, &folder, go_cache.as_ref())?;
            Ok::<_, Error>((context.sandbox.spawn(job)?, relay))
        })
        .await??;
        let relay = relay.serve(Some(Ipv4Addr::LOCALHOST.into()))?;

        let mut output = Output::new(pipe)?;
        let fault = tokio::select! {
            fault = self.wait_for_exit(&process) => fault,
            fault = self.disk_overrun(written) => Some(fault),
            () = sleep(self.context.settings.build_time) => {
                Some(format!("the build was stopped after {}", humantime::format_duration(self.context.settings.build_time)))
            }
            never = output.read_forever() => match never {},
        };
        drop((process, relay));
        let log = String::from_utf8_lossy(&output.take()).into_owned();
        let failed = |fault: &str| Error::build_failed(format!("{log}\n{fault}").trim());
        if let Some(fault) = fault {
            return Err(failed(&fault));
        }
        match spawn_blocking(move || Bundle::from_dir(&work.path().join("out"), &RESULT_LIMITS)).await? {
            Ok(output) => Ok(Built { output, log }),
            Err(error) if error.code == Code::StorageFull => Err(error),
            Err(error) => Err(failed(&format!("what was built cannot be kept: {error}"))),
        }
    }

    async fn go_cache(&self, cache: &mut Option<Cache>) -> Result<Arc<Folder>> {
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

    /// What to add to the log, if it failed.
    async fn wait_for_exit(&self, process: &Process) -> Option<String> {
        loop {
            match process.status() {
                None => sleep(Duration::from_millis(10)).await,
                Some(0) => return None,
                Some(_) if process.was_killed_for_memory() => {
                    return Some(format!(
                        "the build ran out of memory: its limit is {}",
                        size(self.context.settings.build_memory)
                    ));
                }
                Some(_) => return Some(String::new()),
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
                Ok(Ok(_)) => return format!("the build ran out of disk space: its limit is {}", size(limit)),
                _ => return "the build made a folder that is locked or too deep to be measured".into(),
            }
        }
    }

    pub fn remove_tenant(&self, namespace: &str) {
        self.tenant_caches.lock().remove(namespace);
    }

    pub fn expire(&self) {
        let is_fresh =
            |cache: &Option<Cache>| cache.as_ref().is_some_and(|cache| cache.last_used.elapsed() < CACHE_IDLE_TIMEOUT);
        self.tenant_caches
            .lock()
            .retain(|_, lock| Arc::strong_count(lock) > 1 || lock.try_lock().is_ok_and(|cache| is_fresh(&cache)));
    }
}

/// Lays out the folder to work in, and says what to run there.
fn prepare(
    context: &RunnerContext,
    build: &Build,
    work: &Arc<Folder>,
    go_cache: Option<&Arc<Folder>>,
) -> Result<(Job, Relay)> {
    let toolchain = context.toolchains.get(build.language)?;
    let limits = ProcessLimits { memory: context.settings.build_memory, headroom: HEADROOM, processes: PROCESSES };
    let mut job = context.sandbox.job(Role::Build, limits);
    add_tools(&mut job, &toolchain);
    let relay = mirrors::add_mirrors(&mut job, build.language, context.sandbox.network() == Network::Isolated)?;

    let root = job.mount_folder_writable(work, "/build");
    for (variable, name) in [("SOURCE", "source"), ("OUT", "out"), ("HOME", "home"), ("TMPDIR", "tmp")] {
        fs::create_dir(work.path().join(name))?;
        job.env(variable, format!("{root}/{name}"));
    }
    let source = work.path().join("source");
    relay.rewrite_lock_files(&build.input)?.unpack(&source)?;
    if let Some(cache) = go_cache {
        go::add_worker(build, &source)?;
        go::add_old_program(&mut job, build, work.path(), &root)?;
        go::add_caches(&mut job, context, &toolchain, cache);
    }
    context.sandbox.chown_for_jobs(work.path())?;

    // Bash, because other shells drop the variables in which npm and Bundler name a mirror.
    job.args(["bash", "-c", &format!("cd \"$SOURCE\" || exit\n{}", script(build.language)), "build"]);
    Ok((job, relay))
}

fn add_tools(job: &mut Job, toolchain: &Toolchain) {
    job.env("TOOLCHAIN", &toolchain.program).expose(["/usr/local/bin".into()]);
    // The language's package manager lies beside its program.
    if let Some(programs) = toolchain.program.parent() {
        job.prepend_path(programs).expose([programs.into()]);
    }
    job.expose(toolchain.paths.clone());
}

fn script(language: Language) -> &'static str {
    match language {
        Language::Python => include_str!("python.sh"),
        Language::Nodejs => include_str!("nodejs.sh"),
        Language::Go => crate::engine::golang::BUILD_SCRIPT,
        Language::Php => include_str!("php.sh"),
        Language::Ruby => include_str!("ruby.sh"),
    }
}
