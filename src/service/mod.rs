//! The rules, written once for both APIs and both engines.
//!
//! Management reads a tenant's [`Catalog`] from the store. Calls read a copy of it in memory, the `directory`.

mod background;
mod build;
mod calls;
mod catalog;
mod change;
mod dependencies;
mod details;
mod directory;
mod edit;
mod functions;
mod jobs;
mod languages;
mod limits;
mod listener;
mod locks;
mod packages;
mod reaper;
pub mod tenants;
mod triggers;
mod update;
mod upgrade;
mod uploads;
mod versions;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use chrono::Utc;
use tokio_util::task::TaskTracker;

pub use build::{Source, Upload};
pub use calls::{Called, Origin};
pub use catalog::Catalog;
pub use details::{FunctionDetails, Precondition};
pub use directory::{Callable, Freshness, Resolution};
pub use edit::Edit;
pub use limits::{Limits, MAX_CODE};
pub use update::Intent;
pub use uploads::{FunctionStatus, Uploads};

use crate::auth::{Authenticator, Tenant};
use crate::engine::Engine;
use crate::error::Result;
use crate::lint::Linter;
use crate::model::{Resource, zone_data};
use crate::records::Records;
use crate::status::Check;
use crate::translate::{PodSettings, Translator};

pub struct Service {
    pub auth: Authenticator,
    pub engine: Engine,
    pub records: Records,
    pub pod_settings: PodSettings,
    pub limits: Limits,
    pub linter: Linter,
    directory: directory::Directory,
    locks: locks::Locks,
    running_calls: TaskTracker,
    this: Weak<Self>,
}

impl Service {
    pub fn new(
        auth: Authenticator,
        engine: Engine,
        records: Records,
        pod_settings: PodSettings,
        limits: Limits,
    ) -> Arc<Self> {
        let (directory, locks, running_calls) = Default::default();
        Arc::new_cyclic(|this| Self {
            auth,
            engine,
            records,
            pod_settings,
            limits,
            linter: Linter::default(),
            directory,
            locks,
            running_calls,
            this: this.clone(),
        })
    }

    /// All background work, until this future is dropped.
    pub async fn run(self: Arc<Self>) {
        tokio::join!(self.engine.background.run(self.clone()), self.records.run(), self.reap(), self.run_tasks());
    }

    /// Refuses new calls, and waits for those that have begun.
    pub async fn drain(&self) {
        self.running_calls.close();
        self.running_calls.wait().await;
    }

    /// How much of each of the engine's quotas the tenant uses.
    pub async fn usage(&self, tenant: &Tenant) -> Result<BTreeMap<Resource, u64>> {
        self.purge(tenant).await?;
        self.engine.objects.usage(tenant).await
    }

    pub async fn status(&self) -> Vec<Check> {
        let (engine, records, auth) =
            tokio::join!(self.engine.background.status(), self.records.status(), self.auth.status());
        let zones = vec![Check { name: "time zones".into(), ok: true, detail: zone_data() }];
        [engine, records, auth, zones].concat()
    }

    fn translator<'a>(&'a self, tenant: &'a Tenant) -> Translator<'a> {
        Translator { pod_settings: &self.pod_settings, tenant, now: Utc::now(), seed: rand::random() }
    }
}

/// A metric's label.
fn outcome<T>(result: &Result<T>) -> &'static str {
    if result.is_ok() { "ok" } else { "failed" }
}
