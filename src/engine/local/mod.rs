//! The engine for one machine: SQLite, sandboxed workers and a timer.
//!
//! ```text
//! tenants, objects, background  ->  timer  ->  store
//! the same, and execution       ->  runner
//! ```

mod background;
mod execution;
mod lock;
mod objects;
pub mod runner;
mod store;
mod tenants;
#[cfg(test)]
mod tests;
mod timer;

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::ensure;

pub use lock::lock_data_dir;
pub use store::{FILE as DATABASE_FILE, Store};

use self::runner::{Host, Runner, RunnerSettings};
use self::{background::Tasks, execution::Execution, objects::Objects, tenants::LocalTenants, timer::Timer};
use super::Engine;
use crate::auth::Profiles;

/// The caller holds [`lock_data_dir`].
pub async fn start(settings: &RunnerSettings, host: Host) -> anyhow::Result<Engine> {
    let store = Store::open(&host.data_dir, host.profiles.clone()).await?;
    // No deploy is under way yet, so any archive that no Package names was left by a crash.
    store.objects.sweep_archives(Duration::ZERO).await?;
    let runner = Runner::start(settings, host, store.objects.clone()).await?;
    if let Some(fault) = runner.sandbox_fault() {
        let count = store.tenants.list().await?.len();
        ensure!(count <= 1, "this data folder has {count} tenants, who could read each other's data, because {fault}");
    }
    Ok(assemble(store, Some(Arc::new(runner))))
}

/// For the operator's commands, whether or not a server is running on this folder.
pub async fn open_for_operator(data_dir: &Path, profiles: Arc<Profiles>) -> anyhow::Result<Engine> {
    Ok(assemble(Store::open_existing(data_dir, profiles).await?, None))
}

/// For `run`, which keeps only state in a new folder.
pub async fn open_without_runner(data_dir: &Path, profiles: Arc<Profiles>) -> anyhow::Result<Engine> {
    Ok(assemble(Store::open(data_dir, profiles).await?, None))
}

/// The operator's commands run nothing, so they have no runner.
fn assemble(store: Store, runner: Option<Arc<Runner>>) -> Engine {
    let timer = Arc::new(Timer::new(store.tenants.clone(), store.timers));
    let tenants = Arc::new(LocalTenants::new(store.tenants.clone(), timer.clone(), runner.clone()));
    let objects = Objects {
        table: store.objects.clone(),
        tenants: store.tenants,
        timer: timer.clone(),
        runner: runner.clone(),
        has_listed_for_upgrade: false.into(),
    };
    let execution = Arc::new(Execution { runner: runner.clone(), objects: store.objects.clone() });
    Engine {
        tenants: tenants.clone(),
        profiles: store.profiles,
        objects: Arc::new(objects),
        layers: Some(store.archives.clone()),
        archives: store.archives,
        builder: execution.clone(),
        has_fast_reads: true,
        image_builder: None,
        invoker: execution,
        background: Arc::new(Tasks { tenants, objects: store.objects, timer, runner }),
    }
}
