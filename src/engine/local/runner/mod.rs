//! Runs users' code on this machine: calls in sandboxed workers, and builds under the same rules.
//!
//! ```text
//! call  -> scheduler -> factory -> prewarmed -> process -> sandbox
//!   `------------------------`---> supervisor, unpacked      ^
//! build -> build --------------------------------------------'
//! ```

mod build;
mod context;
mod factory;
mod isolation;
mod libraries;
mod mirrors;
mod operator;
mod prewarmed;
mod process;
mod runtime;
mod scheduler;
mod settings;
mod socket_connections;
mod socket_server;
#[cfg(test)]
mod tests;
mod toolchain;
mod unpacked;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::task::spawn_blocking;

pub use factory::{CodeSource, FunctionCode};
pub use isolation::Policy;
pub use operator::{diagnose, setup};
pub use runtime::Runtime;
pub use settings::{Programs, RunnerSettings};
pub use socket_server::SocketServer;

use crate::auth::{Profiles, Tenant};
use crate::code::Bundle;
use crate::engine::nested::{self, NestedCall, NestedCalls};
use crate::engine::{Body, Build, Call, FunctionRoutes, Listener, Loaded, QueueLimits, Response, Target};
use crate::error::{Code, Error, Result};
use crate::model::{Language, Resource};
use crate::status::Check;
use build::SandboxedBuilder;
use context::RunnerContext;
use factory::{Function, WorkerFactory};
use prewarmed::PrewarmedWorkers;
use scheduler::{Grant, PoolId, Scheduler, WorkerLimits};
use unpacked::Unpacked;

const EXPIRY_INTERVAL: Duration = Duration::from_secs(1);

/// The server that a runner works for.
pub struct Host {
    /// Locked by the caller: a second runner here would remove the first one's files.
    pub data_dir: PathBuf,
    pub policy: Policy,
    pub profiles: Arc<Profiles>,
    pub queue: QueueLimits,
    /// By the tenant's namespace.
    pub workers_per_function: Box<dyn Fn(&str) -> u32 + Send + Sync>,
    /// The most that one tenant's unpacked code may take.
    pub unpacked_quota: u64,
}

pub struct Runner {
    context: Arc<RunnerContext>,
    prewarmed: Arc<PrewarmedWorkers>,
    scheduler: Arc<Scheduler>,
    builder: SandboxedBuilder,
    unpacked: Arc<Unpacked>,
    profiles: Arc<Profiles>,
    nested: NestedCalls,
}

impl Runner {
    /// Fails, naming the other choices, if the sandbox or network that the settings ask for cannot be had.
    pub async fn start(settings: &RunnerSettings, host: Host, source: Arc<dyn CodeSource>) -> anyhow::Result<Self> {
        let (Host { data_dir, policy, profiles, queue, workers_per_function, unpacked_quota }, settings) =
            (host, settings.clone());
        let unpacked = Unpacked::open(&data_dir.join("unpacked"), unpacked_quota, settings.unpacked_cache)?;
        let context = Arc::new(spawn_blocking(move || RunnerContext::open(&settings, &data_dir, &policy)).await??);
        if let Some(fault) = &context.sandbox_fault {
            tracing::warn!("only one login is served, because {fault}");
        }
        if !context.sandbox.is_jailed() {
            tracing::warn!("THERE IS NO SANDBOX: a function can read, change and delete whatever this server can");
        }
        let machine = context.settings.workers();
        let limits = WorkerLimits { machine, profiles: profiles.clone(), function: workers_per_function };
        let prewarmed = PrewarmedWorkers::new(context.clone());
        let factory = WorkerFactory::new(context.clone(), prewarmed.clone(), source, unpacked.clone());
        let scheduler = Scheduler::new(limits, queue, factory);
        let (builder, nested) = (SandboxedBuilder::new(context.clone()), NestedCalls::default());
        Ok(Self { builder, context, prewarmed, scheduler, unpacked, profiles, nested })
    }

    /// As [`crate::engine::Invoker::call`].
    pub async fn call(&self, tenant: &Tenant, target: &Target, call: &mut Call) -> Result<Option<Response<Body>>> {
        let (arrived, revision) = (Instant::now(), target.revision.as_deref().unwrap_or_default());
        let start = |call: &Call, at| call.progress.lock().started = Some(at);
        let language = self.check_fits(tenant, target).inspect_err(|_| start(call, arrived))?;
        let function = || Function::new(tenant, target, language, None);
        let nested = self.nested.enter(tenant.namespace(), &call.callers);
        let is_blocked = |call: &NestedCall| self.scheduler.is_held_by_callers(tenant.namespace(), revision, call);
        loop {
            let grant = tokio::select! {
                biased;
                grant = self.scheduler.acquire(tenant.namespace(), revision, target.memory_mb, function) => grant,
                error = nested::refusal(nested.as_ref(), is_blocked) => Grant::Refused(error),
            };
            match grant {
                Grant::Permit(permit) => {
                    start(call, permit.started);
                    if let Some(response) = permit.worker.clone().call(call, Box::new(permit)).await? {
                        return Ok(Some(response));
                    }
                    call.progress.lock().started = None;
                }
                Grant::LoadFailed(failure) => {
                    start(call, arrived);
                    return Err(failure.report_to(&call.progress));
                }
                Grant::Refused(error) => return Err(error),
                Grant::Stale => return Ok(None),
            }
        }
    }

    /// As [`crate::engine::Invoker::load`].
    pub async fn load(&self, tenant: &Tenant, target: &Target, code: FunctionCode) -> Result<Box<dyn Loaded>> {
        let function = Function::new(tenant, target, self.check_fits(tenant, target)?, Some(code));
        let (pool, grant) = self.scheduler.acquire_new(function).await;
        let loaded = LoadedPool { scheduler: self.scheduler.clone(), pool, serves: false.into() };
        match grant {
            Grant::Permit(permit) => permit.return_unused(),
            Grant::LoadFailed(failure) => return Err(failure.into_refusal()),
            Grant::Refused(error) => return Err(error),
            Grant::Stale => return Err(Error::new(Code::NotReady, "the check of the new code was cut off; try again")),
        }
        Ok(Box::new(loaded))
    }

    fn check_fits(&self, tenant: &Tenant, target: &Target) -> Result<Language> {
        let quotas = self.profiles.quotas(tenant.namespace());
        for (resource, needed) in [(Resource::Pods, 1), (Resource::LimitsMemory, u64::from(target.memory_mb) << 20)] {
            if needed > quotas.limit(resource) {
                return Err(quotas.exceeded(resource));
            }
        }
        target.language.ok_or_else(|| Error::internal(format!("the function {} has no language", target.name)))
    }

    pub fn keeps_waiting(&self, tenant: &Tenant, function: &str) -> bool {
        self.scheduler.keeps_waiting(tenant.namespace(), function)
    }

    pub async fn drain(&self) {
        self.scheduler.drain().await;
    }

    pub async fn build(&self, tenant: &Tenant, build: Build) -> Result<Bundle> {
        self.builder.build(tenant, build).await
    }

    pub fn runtime_version(&self, language: Language) -> Result<String> {
        Ok(self.context.toolchains.get(language)?.version.clone())
    }

    /// Running calls finish, and waiting ones are told that they are stale; then its workers go.
    pub fn retire(&self, namespace: &str, revision: &str) {
        self.scheduler.retire(namespace, revision);
    }

    pub fn remove_function(&self, namespace: &str, function: &str) {
        self.unpacked.remove_function(namespace, function);
    }

    pub fn remove_tenant(&self, namespace: &str) {
        self.scheduler.retire_tenant(namespace);
        self.builder.remove_tenant(namespace);
        self.unpacked.remove_tenant(namespace);
    }

    /// A tenant's workers, and the sum of their memory limits in bytes.
    pub fn usage(&self, namespace: &str) -> (u64, u64) {
        let (workers, bytes) = self.scheduler.usage(namespace);
        (workers as u64, bytes)
    }

    /// What is wrong and how to fix it, if functions run without a sandbox that the operator did not turn off.
    pub fn sandbox_fault(&self) -> Option<&str> {
        self.context.sandbox_fault.as_deref()
    }

    pub fn status(&self) -> Vec<Check> {
        let languages = Language::ALL.map(|language| Check::new(language.as_str(), self.runtime_version(language)));
        isolation::checks(&self.context.sandbox, self.sandbox_fault()).into_iter().chain(languages).collect()
    }

    /// Who is told of what workers print outside their calls.
    pub fn set_listener(&self, listener: Arc<dyn Listener>) {
        let _ = self.scheduler.listener.set(listener);
    }

    pub fn set_function_routes(&self, routes: FunctionRoutes) {
        let _ = self.context.socket_server.routes.set(routes);
    }

    /// Removes idle workers and caches, and suspended tenants' workers, until this future is dropped.
    pub async fn run(&self) {
        let context = self.context.clone();
        // So that no request has to wait while a language is looked for.
        spawn_blocking(move || {
            for language in Language::ALL {
                if let Err(missing) = context.toolchains.get(language) {
                    tracing::warn!(cause = missing.cause, "{}", missing.advice);
                }
            }
        });
        loop {
            tokio::time::sleep(EXPIRY_INTERVAL).await;
            self.scheduler.expire(self.context.settings.worker_idle);
            self.profiles.suspended().iter().for_each(|namespace| self.scheduler.kill_tenant(namespace));
            self.prewarmed.expire();
            self.builder.expire();
            self.unpacked.expire();
        }
    }
}

/// The worker that passed a load check.
struct LoadedPool {
    scheduler: Arc<Scheduler>,
    pool: PoolId,
    serves: AtomicBool,
}

impl Loaded for LoadedPool {
    fn serve_as(&self, revision: &str) {
        self.serves.store(true, Relaxed);
        self.scheduler.bind(self.pool, revision);
    }
}

impl Drop for LoadedPool {
    fn drop(&mut self) {
        if !self.serves.load(Relaxed) {
            self.scheduler.retire_pool(self.pool);
        }
    }
}
