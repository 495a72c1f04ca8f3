//! Where functions live: one machine, or Fission on Kubernetes.
//!
//! An [`Engine`] is a set of handles, one for each job. It knows nothing of the API's shapes, and nothing above it asks
//! which engine it is.

mod build;
mod call;
pub mod fission;
mod function_socket;
pub mod local;
mod nested;
mod relay;
mod sessions;
mod ticks;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use chrono::{DateTime, Utc};
use fission_crds::{Archive, Checksum, LITERAL_LIMIT, TimeTrigger};
use tokio::task::spawn_blocking;
use tokio_util::task::task_tracker::TaskTrackerToken;
use uuid::Uuid;

pub use build::{Build, BuildLog, LogTail, go_overlay};
pub use call::{Busy, QueueLimits, ScheduledRun, Target};
use call::{LONG_WAIT, Placement, WAITS_FOR_ADVICE};
pub use function_socket::{FunctionIdentity, FunctionRoutes};

pub use crate::supervisor::{Body, Call, HeaderMap, HeaderName, HeaderValue, LateOutput, Response, Upload, UploadKind};

use crate::auth::{Profiles, Tenant, TenantRecord, TenantStore};
use crate::code::{Blob, Bundle};
use crate::error::{Error, Result};
use crate::metrics::METRICS;
use crate::model::{Language, Resource};
use crate::status::Check;
use crate::translate::{FunctionView, Kind, Object, Stored, WorkerConfig, Write};

/// Made by [`local::start`] or [`fission::connect`].
#[derive(Clone)]
pub struct Engine {
    pub tenants: Arc<dyn TenantStore>,
    /// Kept up to date by `tenants`.
    pub profiles: Arc<Profiles>,
    pub objects: Arc<dyn ObjectStore>,
    pub archives: Arc<dyn ArchiveStore>,
    /// `None` where a function's code and dependencies must be one archive.
    pub layers: Option<Arc<dyn LayerStore>>,
    pub builder: Arc<dyn Builder>,
    /// `None` where the server makes images itself.
    pub image_builder: Option<Arc<dyn ImageBuilder>>,
    pub invoker: Arc<dyn Invoker>,
    pub background: Arc<dyn Background>,
    /// Whether reading every tenant's objects costs little.
    pub has_fast_reads: bool,
}

/// Some objects of one kind.
#[derive(Clone, Copy)]
pub enum Selector<'a> {
    /// The Function or trigger with this id.
    Id(Uuid),
    /// The triggers of these functions.
    Functions(&'a [String]),
    /// The HTTPTriggers whose routes have one of these stems.
    Stems(&'a [String]),
    /// The Functions that use this Package.
    Package(&'a str),
    /// The Functions whose TTL has ended by then. One that another replica has just written may be missing.
    Expired(DateTime<Utc>),
    /// The newest Functions that are not expired at `now`, starting with the one of this time and name.
    Newest { count: u32, from: Option<(DateTime<Utc>, &'a str)>, now: DateTime<Utc> },
}

/// Stores a tenant's Fission objects.
#[async_trait]
pub trait ObjectStore: Send + Sync {
    /// Reads the store, never a cache. An object that is being deleted, is retired or is a candidate's, is absent.
    async fn get(&self, tenant: &Tenant, kind: Kind, name: &str) -> Result<Option<Object>>;

    /// As [`ObjectStore::get`], ordered by name.
    async fn list(&self, tenant: &Tenant, kind: Kind) -> Result<Vec<Object>>;

    /// As [`ObjectStore::list`], in any order. It may return more than was selected, even all of that kind.
    async fn select(&self, tenant: &Tenant, kind: Kind, selector: Selector<'_>) -> Result<Vec<Object>>;

    /// Whether [`ObjectStore::list`] would return this many.
    async fn has_at_least(&self, tenant: &Tenant, kind: Kind, count: u64) -> Result<bool>;

    /// Makes all the writes, in order and durably, or none. Fails with `AlreadyExists` for a taken name, `Conflict`
    /// for an object that has changed since it was read, and `QuotaExceeded`.
    async fn apply(&self, tenant: &Tenant, writes: Vec<Write>) -> Result<()>;

    /// How much of each quota is in use, in the unit of [`Resource::parse`].
    async fn usage(&self, tenant: &Tenant) -> Result<BTreeMap<Resource, u64>>;

    /// The tenants that have a function whose TTL has ended.
    async fn tenants_to_reap(&self, now: DateTime<Utc>) -> Result<Vec<Tenant>>;

    /// The tenants that may have outdated functions, and have not been returned before.
    async fn tenants_to_upgrade(&self) -> Result<Vec<Tenant>>;
}

impl dyn ObjectStore + '_ {
    pub async fn read<T: Stored>(&self, tenant: &Tenant, name: &str) -> Result<Option<T>> {
        Ok(typed(self.get(tenant, T::KIND, name).await?).pop())
    }

    pub async fn read_all<T: Stored>(&self, tenant: &Tenant) -> Result<Vec<T>> {
        Ok(typed(self.list(tenant, T::KIND).await?))
    }

    pub async fn read_some<T: Stored>(&self, tenant: &Tenant, selector: Selector<'_>) -> Result<Vec<T>> {
        Ok(typed(self.select(tenant, T::KIND, selector).await?))
    }
}

fn typed<T: Stored>(objects: impl IntoIterator<Item = Object>) -> Vec<T> {
    let objects: Vec<_> = objects.into_iter().filter_map(T::from_object).collect();
    METRICS.objects_read.inc_by(objects.len() as u64);
    objects
}

/// Stores the zips that are too large to lie inside a Package.
#[async_trait]
pub trait ArchiveStore: Send + Sync {
    /// Returns the archive's URL. It is deleted with the Package that names it, or after a while if none does.
    async fn put(&self, tenant: &Tenant, archive: &Blob) -> Result<String>;

    /// Refuses a URL that is not one of this store's.
    async fn get(&self, tenant: &Tenant, url: &str) -> Result<Blob>;

    /// A zip as a Package holds it: inline if it is small enough, else stored, by its URL.
    async fn archive(&self, tenant: &Tenant, zip: &Blob) -> Result<Archive> {
        if zip.size() <= LITERAL_LIMIT {
            let literal = BASE64_STANDARD.encode(zip.to_bytes()?);
            return Ok(Archive { kind: "literal".into(), literal, ..Archive::default() });
        }
        let hashed = zip.clone();
        let checksum = Checksum { kind: "sha256".into(), sum: spawn_blocking(move || hashed.sha256()).await?? };
        let url = self.put(tenant, zip).await?;
        Ok(Archive { kind: "url".into(), url, checksum: Some(checksum), ..Archive::default() })
    }
}

/// Stores dependencies apart from code, by their digest. One that no revision names is deleted after a while.
#[async_trait]
pub trait LayerStore: Send + Sync {
    /// Whether it has that one, which it then keeps for long enough to be named.
    async fn keep(&self, tenant: &Tenant, digest: &str) -> Result<bool>;

    async fn add(&self, tenant: &Tenant, digest: &str, layer: &Blob) -> Result<()>;
}

/// Compiles code and installs dependencies.
#[async_trait]
pub trait Builder: Send + Sync {
    /// The version of the language that functions get, such as `3.11.7`; else `LanguageUnavailable`, saying what to install.
    fn runtime_version(&self, language: Language) -> Result<String>;

    /// What dependencies are installed for. An install is reused only while this stays the same.
    fn install_target(&self, language: Language) -> Result<String> {
        Ok(language.abi(&self.runtime_version(language)?).into())
    }

    /// Whether a version that has an image runs in it, and so needs nothing else that was built.
    fn runs_images(&self) -> bool {
        false
    }

    /// Runs the language's script, and returns the project as that left it. Fails with `BuildFailed` and the log.
    async fn build(&self, tenant: &Tenant, build: Build) -> Result<Bundle>;
}

/// Builds and pushes the images that an engine runs.
#[async_trait]
pub trait ImageBuilder: Send + Sync {
    /// Builds the context that is stored under this key, or waits for an earlier server's build of the same
    /// `destination`. Returns the image's digest, or fails with `BuildFailed` and the log.
    async fn build(&self, context_key: &str, destination: &str, log: &BuildLog) -> Result<String>;
}

/// Runs functions.
#[async_trait]
pub trait Invoker: Send + Sync {
    /// Waits for a worker, and returns with the response's head. `None` if the function is no longer as the target
    /// says: nothing ran, so read it again and retry.
    ///
    /// The call's `progress` has its log, and says whether it started. One that did not was refused.
    async fn call(&self, tenant: &Tenant, target: &Target, call: &mut Call) -> Result<Option<Response<Body>>>;

    /// Waits for the work that has outlived its call. No call may be running.
    async fn drain(&self) {}

    /// Whether a call may have an upload in place of its body. Any may be a WebSocket.
    fn takes_uploads(&self) -> bool;

    /// Whether a Package of an earlier build format runs as it did, in Fission's own server, until it has been rebuilt.
    fn runs_old_programs(&self) -> bool;

    /// Whether the function's recent calls have kept waiting for a process.
    fn keeps_waiting(&self, tenant: &Tenant, function: &str) -> bool;

    /// Loads code that takes no calls yet. `function` and `config` are what the function would become, but for the names
    /// of its revision and its Package. Fails with `LoadFailed` and the trace; `None` if the process is not kept.
    async fn load(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        archive: &Archive,
        config: &WorkerConfig,
    ) -> Result<Option<Box<dyn Loaded>>>;
}

/// A process that passed [`Invoker::load`]. Dropping this stops it, unless it was told to serve.
pub trait Loaded: Send + Sync {
    /// Lets it take that revision's calls. It is called just before the write that commits, which may still fail.
    fn serve_as(&self, revision: &str);
}

/// What an engine does unasked: its timer, watches and cleanup.
#[async_trait]
pub trait Background: Send + Sync {
    /// Goes on until this future is dropped.
    async fn run(&self, listener: Arc<dyn Listener>);

    /// What it serves on functions' sockets.
    fn set_function_routes(&self, routes: FunctionRoutes);

    /// Whether this replica is the leader, which does the periodic work.
    fn is_leader(&self) -> bool;

    /// How long replicas of an earlier release may go on running beside this one.
    fn upgrade_delay(&self) -> Duration {
        Duration::ZERO
    }

    /// When the timer will next fire the trigger; never, while it is paused.
    async fn next_ticks(&self, tenant: &Tenant, trigger: &TimeTrigger, count: usize) -> Result<Vec<DateTime<Utc>>>;

    /// Asks each dependency whether it answers.
    async fn status(&self) -> Vec<Check>;
}

/// The events of [`Background::run`].
#[async_trait]
pub trait Listener: Send + Sync {
    /// Someone else, such as another replica or kubectl, may have changed this namespace's functions or routes.
    fn changed(&self, namespace: &str);

    /// The same for one Function or HTTPTrigger.
    fn object_changed(&self, namespace: &str, kind: Kind, name: &str);

    /// Someone else may have made or changed this tenant.
    fn tenant_changed(&self, record: TenantRecord);

    /// Someone else removed this tenant.
    fn tenant_removed(&self, namespace: &str);

    /// A worker printed this after its call was recorded, or outside any call.
    fn printed(&self, tenant: &Tenant, target: &Target, output: LateOutput);

    /// One of this function's processes had calls.
    fn was_busy(&self, tenant: &Tenant, target: &Target, busy: Busy);

    /// False while the tenant is suspended, and after a restore.
    fn may_run_schedules(&self, tenant: &Tenant) -> bool;

    /// A shutdown waits until this is dropped. `None` once one has begun.
    fn delay_shutdown(&self) -> Option<TaskTrackerToken>;

    /// A time trigger is due: call its function, and return when that call has ended. After an `Err` it is still due.
    async fn fire(&self, tenant: &Tenant, trigger: &str) -> Result<()>;

    /// A time trigger's call was not made, or its outcome is unknown.
    async fn missed(&self, tenant: &Tenant, trigger: &str, cause: Error) -> Result<()>;

    /// A function that has code, for a caller that has proved nothing yet, so it seldom reads the store.
    async fn target(&self, namespace: &str, function: &str) -> Result<Option<(Tenant, Target)>>;

    /// The same for a function that may have no code yet.
    async fn identity(&self, namespace: &str, function: &str) -> Result<Option<FunctionIdentity>>;

    /// The engine itself called this function for a time trigger: record it. `NotFound` if there is no such function.
    async fn ran(&self, tenant: &Tenant, function: &str, run: ScheduledRun) -> Result<()>;
}
