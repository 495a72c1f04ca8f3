//! The seam between the rules and where functions live: one machine, or Fission on Kubernetes.
//!
//! An engine stores Fission's objects, keeps archives, builds and calls. It knows nothing of the API's shapes, and
//! nothing above it asks which engine it is.

mod call;
pub mod fission;
pub mod frame;
pub mod local;
mod object;
mod relay;

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use chrono::{DateTime, Utc};
use fission_crds::{Archive, Checksum, LITERAL_LIMIT, TimeTrigger};
use tokio::task::spawn_blocking;
use tokio_util::task::task_tracker::TaskTrackerToken;

pub use call::{Call, Failure, Outcome, Report, Response, Run, Target, is_hop_by_hop};
pub use object::{Kind, Object, Stored, Write};

use crate::auth::{Stand, Tenant, TenantRecord};
use crate::code::{Blob, Bundle};
use crate::error::{Error, Result};
use crate::model::{Language, Resource};

#[async_trait]
pub trait Engine: Send + Sync {
    /// Makes the tenant's namespace, or adopts one that has no owner, brings its quota up to date and notes the
    /// visit. A namespace that has another owner is left as it is. Returns the record as it is stored. Only a
    /// namespace that is made gets `stand`.
    async fn admit(&self, tenant: &Tenant, stand: Option<Stand>) -> Result<TenantRecord>;

    /// Records `stand` as the tenant's, unless a higher one is. Returns the record as it is stored.
    async fn raise_stand(&self, tenant: &Tenant, stand: Stand) -> Result<TenantRecord>;

    /// The tenant with this route prefix.
    async fn find_tenant(&self, prefix: &str) -> Result<Option<TenantRecord>>;

    async fn tenants(&self) -> Result<Vec<TenantRecord>>;

    /// From this one write on, the tenant is neither found nor listed, and admitting it fails with `NotReady`.
    async fn close_tenant(&self, tenant: &Tenant) -> Result<()>;

    /// Those that are closed and not yet removed, each with the time when it was last closed.
    async fn closed_tenants(&self) -> Result<Vec<(Tenant, DateTime<Utc>)>>;

    /// Removes a closed tenant's namespace with whatever is left in it. Any other is left alone.
    async fn remove_tenant(&self, tenant: &Tenant) -> Result<()>;

    /// Reads the store, never a cache. An object that is being deleted, or is retired, is absent.
    async fn get(&self, tenant: &Tenant, kind: Kind, name: &str) -> Result<Option<Object>>;

    /// As [`Engine::get`], ordered by name.
    async fn list(&self, tenant: &Tenant, kind: Kind) -> Result<Vec<Object>>;

    /// Makes all the writes, in order and durably, or none. Fails with `AlreadyExists` for a taken name, `Conflict`
    /// for an object that has changed since it was read, and `QuotaExceeded`.
    async fn apply(&self, tenant: &Tenant, writes: Vec<Write>) -> Result<()>;

    /// How much of each quota is in use, in the unit of [`Resource::parse`].
    async fn usage(&self, tenant: &Tenant) -> Result<BTreeMap<Resource, u64>>;

    /// The tenants that have a function whose TTL has ended.
    async fn tenants_to_reap(&self, now: DateTime<Utc>) -> Result<Vec<Tenant>>;

    /// Keeps an archive that is too large for a Package, and returns its URL. It is deleted with the Package that
    /// names it, or after a while if none does.
    async fn put_archive(&self, tenant: &Tenant, archive: &Blob) -> Result<String>;

    /// Refuses a URL that is not one of this engine's archives.
    async fn get_archive(&self, tenant: &Tenant, url: &str) -> Result<Blob>;

    /// The version of the language that functions get, such as `3.11.7`; else `LanguageUnavailable`, saying what to install.
    fn runtime_version(&self, language: Language) -> Result<String>;

    /// Compiles Go, or installs another language's dependencies. Fails with `BuildFailed` and the log.
    async fn build(&self, tenant: &Tenant, build: Build) -> Result<Built>;

    /// An `Err` means that the platform failed; whatever the function did is in the [`Run`].
    async fn call(&self, tenant: &Tenant, target: &Target, call: &Call) -> Result<Run>;

    /// When this engine's timer will next fire the trigger; never, while it is paused.
    async fn next_ticks(&self, tenant: &Tenant, trigger: &TimeTrigger, count: usize) -> Result<Vec<DateTime<Utc>>>;

    /// Asks each dependency whether it answers.
    async fn status(&self) -> Vec<Check>;

    /// Whether this replica is the one that does the housekeeping.
    fn is_leader(&self) -> bool;

    /// The engine's background work, which goes on until this future is dropped.
    async fn run(&self, listener: Arc<dyn Listener>);
}

impl dyn Engine + '_ {
    /// A zip as a Package holds it: inline if it is small enough, else by its URL.
    pub async fn archive(&self, tenant: &Tenant, zip: &Blob) -> Result<Archive> {
        if zip.size() <= LITERAL_LIMIT {
            let literal = BASE64_STANDARD.encode(zip.to_bytes()?);
            return Ok(Archive { kind: "literal".into(), literal, ..Archive::default() });
        }
        let hashed = zip.clone();
        let checksum = Checksum { kind: "sha256".into(), sum: spawn_blocking(move || hashed.sha256()).await?? };
        let url = self.put_archive(tenant, zip).await?;
        Ok(Archive { kind: "url".into(), url, checksum: Some(checksum), ..Archive::default() })
    }

    pub async fn read<T: Stored>(&self, tenant: &Tenant, name: &str) -> Result<Option<T>> {
        Ok(self.get(tenant, T::KIND, name).await?.and_then(T::from_object))
    }

    pub async fn read_all<T: Stored>(&self, tenant: &Tenant) -> Result<Vec<T>> {
        Ok(self.list(tenant, T::KIND).await?.into_iter().filter_map(T::from_object).collect())
    }
}

/// What an engine tells the rules above it.
#[async_trait]
pub trait Listener: Send + Sync {
    /// Someone else, such as another replica or kubectl, may have changed this namespace's functions or routes.
    fn changed(&self, namespace: &str);

    /// Someone else may have made or changed this tenant.
    fn tenant_seen(&self, record: TenantRecord);

    /// Someone else removed this tenant.
    fn tenant_removed(&self, namespace: &str);

    /// A shutdown waits until this is dropped. `None` once one has begun.
    fn delay_shutdown(&self) -> Option<TaskTrackerToken>;

    /// A time trigger is due: call its function, and return when that call has ended. After an `Err` it is still due.
    async fn fire(&self, tenant: &Tenant, trigger: &str) -> Result<()>;

    /// A time trigger's call was not made, or its end was not seen.
    async fn missed(&self, tenant: &Tenant, trigger: &str, cause: Error) -> Result<()>;

    /// A function says that Fission's timer called it. Fails unless `key` is that function's report key.
    async fn report(&self, namespace: &str, function: &str, key: &str, report: Report) -> Result<()>;
}

pub struct Build {
    pub language: Language,
    /// All the source for Go; else the manifests and whatever they name.
    pub input: Bundle,
    /// The Go handler's name.
    pub symbol: String,
}

pub struct Built {
    /// For Go, all that runs; else only the installed files, at their paths beside the user's.
    pub output: Bundle,
    pub log: String,
}

/// One line of `/status`, which anyone may read.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
pub struct Check {
    pub name: String,
    pub ok: bool,
    /// What was found, or what is wrong and how to fix it.
    pub detail: String,
}

impl Check {
    pub fn new(name: &str, found: Result<impl ToString, impl ToString>) -> Self {
        let ok = found.is_ok();
        Self { name: name.into(), ok, detail: found.map_or_else(|fault| fault.to_string(), |found| found.to_string()) }
    }
}
