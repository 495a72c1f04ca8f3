//! Runs users' code on this machine: calls in sandboxed workers, and builds under the same rules.
//!
//! ```text
//! call  -> pool -> factory -> prewarmed -> context -> sandbox
//!           `-> worker (protocol, output)               ^
//! build -> build ---------------------------------------'
//! ```

mod build;
mod channel;
mod context;
mod factory;
mod isolation;
mod libraries;
mod log_buffer;
mod mirrors;
mod operator;
mod output;
mod pool;
mod prewarmed;
mod protocol;
mod settings;
#[cfg(test)]
mod tests;
mod toolchain;
mod worker;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use tokio::task::spawn_blocking;

pub use isolation::Policy;
pub use operator::{diagnose, setup};
pub use settings::RunnerSettings;

use crate::auth::Tenant;
use crate::code::Bundle;
use crate::engine::{Build, Built, Call, Outcome, Run, Target};
use crate::error::{Error, Result};
use crate::model::{Language, Quotas, Resource};
use crate::status::Check;
use build::SandboxedBuilder;
use context::RunnerContext;
use factory::WorkerFactory;
use pool::{Caps, Pool, Wish};
use prewarmed::PrewarmedWorkers;

const EXPIRY_INTERVAL: Duration = Duration::from_secs(1);

/// The server that a runner works for.
pub struct Host {
    /// Locked by the caller: a second runner here would remove the first one's files.
    pub data_dir: PathBuf,
    pub policy: Policy,
    pub quotas: Quotas,
}

#[async_trait]
pub trait CodeSource: Send + Sync {
    /// `None` if the function is no longer as the target says.
    async fn load(&self, tenant: &Tenant, target: &Target) -> Result<Option<FunctionCode>>;
}

pub struct FunctionCode {
    pub bundle: Bundle,
    /// The configuration of `docs/worker-protocol.md`.
    pub config: Bytes,
}

pub struct Runner {
    context: Arc<RunnerContext>,
    prewarmed: Arc<PrewarmedWorkers>,
    pool: Arc<Pool>,
    builder: SandboxedBuilder,
    quotas: Quotas,
}

impl Runner {
    /// Fails, naming the other choices, if the sandbox or network that the settings ask for cannot be had.
    pub async fn start(settings: &RunnerSettings, host: Host, source: Arc<dyn CodeSource>) -> anyhow::Result<Self> {
        let (Host { data_dir, policy, quotas }, settings) = (host, settings.clone());
        let context = Arc::new(spawn_blocking(move || RunnerContext::open(&settings, &data_dir, &policy)).await??);
        if let Some(fault) = &context.sandbox_fault {
            tracing::warn!("only one login is served, because {fault}");
        }
        if !context.sandbox.is_jailed() {
            tracing::warn!("THERE IS NO SANDBOX: a function can read, change and delete whatever this server can");
        }
        let caps = Caps {
            machine_workers: context.settings.max_workers.into(),
            tenant_workers: quotas.limit(Resource::Pods) as usize,
            tenant_memory: quotas.limit(Resource::LimitsMemory),
        };
        let prewarmed = PrewarmedWorkers::new(context.clone());
        let pool = Pool::new(caps, WorkerFactory { context: context.clone(), prewarmed: prewarmed.clone(), source });
        Ok(Self { builder: SandboxedBuilder::new(context.clone()), context, prewarmed, pool, quotas })
    }

    pub async fn call(&self, tenant: &Tenant, target: &Target, call: &Call) -> Result<Run> {
        let (Some(revision), Some(language)) = (&target.revision, target.language) else {
            return Err(Error::internal(format!("the function {} has no revision or no language", target.name)));
        };
        for (resource, needed) in [(Resource::Pods, 1), (Resource::LimitsMemory, u64::from(target.memory_mb) << 20)] {
            if needed > self.quotas.limit(resource) {
                return Err(self.quotas.exceeded(resource));
            }
        }
        let wish = Wish { tenant, target, revision, language, call, since: Instant::now() };
        while let Some(lease) = self.pool.lease(&wish).await? {
            if let Some(run) = lease.call(target, call).await? {
                return Ok(run);
            }
        }
        Ok(Run { outcome: Outcome::Stale, logs: String::new(), cold: false })
    }

    pub async fn build(&self, tenant: &Tenant, build: Build) -> Result<Built> {
        self.builder.build(tenant, build).await
    }

    pub fn runtime_version(&self, language: Language) -> Result<String> {
        Ok(self.context.toolchains.get(language)?.version.clone())
    }

    /// Running calls finish, and waiting ones are told that they are stale; then its workers and files go.
    pub fn retire(&self, namespace: &str, revision: &str) {
        self.pool.retire(namespace, revision);
    }

    pub fn remove_tenant(&self, namespace: &str) {
        self.pool.retire_tenant(namespace);
        self.builder.remove_tenant(namespace);
    }

    /// A tenant's workers, and the sum of their memory limits in bytes.
    pub fn usage(&self, namespace: &str) -> (u64, u64) {
        self.pool.usage(namespace)
    }

    /// What is wrong and how to fix it, if functions run without a sandbox that the operator did not turn off.
    pub fn sandbox_fault(&self) -> Option<&str> {
        self.context.sandbox_fault.as_deref()
    }

    pub fn status(&self) -> Vec<Check> {
        let languages = Language::ALL.map(|language| Check::new(language.as_str(), self.runtime_version(language)));
        isolation::checks(&self.context.sandbox, self.sandbox_fault()).into_iter().chain(languages).collect()
    }

    /// Removes idle workers and caches, until this future is dropped.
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
            self.pool.expire(self.context.settings.worker_idle);
            self.prewarmed.expire();
            self.builder.expire();
        }
    }
}
