//! The rules, written once for both APIs and both engines.
//!
//! Each part is one type in one file. It holds the engine's traits that it uses, and only parts that [`Service::new`]
//! builds before it. Management reads a tenant's [`Catalog`] from the store. Calls read a copy in memory, the route
//! cache.

mod admin;
mod answer;
mod audit;
mod builds;
mod call_span;
mod callable;
mod calls;
mod catalog;
mod catalog_reader;
mod catalog_writer;
mod choice;
mod deploys;
mod details;
mod edit;
mod functions;
mod health;
mod host_label;
mod images;
mod integrity;
mod jobs;
mod keys;
mod kv;
mod languages;
mod layers;
mod limits;
mod listener;
mod load_check;
mod locks;
mod on_failure;
mod packages;
mod project_builder;
mod reaper;
mod rebuilder;
mod rebuilds;
mod resolution;
mod retries;
mod route_cache;
mod route_table;
mod running;
mod submitted_code;
mod task_runner;
mod tenants;
mod triggers;
mod update;
mod upgrade;
mod upload_builder;
mod uploads;
mod version_history;
mod versions;

use std::sync::Arc;

pub use admin::{TenantChanges, TenantDeleted, TenantDetails};
pub use answer::{AnswerBody, CallResult};
pub use callable::Callable;
pub use catalog::Catalog;
pub use details::{FunctionState, Precondition};
pub use edit::Edit;
pub use host_label::host_label;
pub use integrity::RecordFault;
pub use jobs::NewJob;
pub use keys::NewKey;
pub use limits::{MAX_CODE, ServiceLimits};
pub use resolution::{Found, Resolution};
pub use route_cache::Freshness;
pub use submitted_code::SubmittedCode;
pub use tenants::QuotaUse;
pub use update::Intent;
pub use uploads::{FunctionStatus, Uploads};

use self::{
    admin::Admin, audit::Audit, builds::Builds, calls::Calls, catalog_reader::CatalogReader,
    catalog_writer::CatalogWriter, deploys::Deploys, functions::Functions, health::Health, images::Images,
    integrity::Integrity, jobs::Jobs, keys::Keys, kv::Kv, languages::Languages, listener::EngineListener,
    load_check::LoadCheck, locks::TenantLocks, on_failure::OnFailure, packages::Packages,
    project_builder::ProjectBuilder, reaper::Reaper, rebuilder::Rebuilder, rebuilds::Rebuilds, route_cache::RouteCache,
    task_runner::TaskRunner, tenants::Tenants, triggers::Triggers, update::Updater, upgrade::FormatUpgrade,
    upload_builder::UploadBuilder, versions::Versions,
};
use crate::auth::Authenticator;
use crate::engine::{Background, Engine, FunctionRoutes};
use crate::images::{ImageSettings, Registry};
use crate::records::Records;
use crate::translate::PodSettings;

/// The parts that handlers call. The engine, the records and authentication are private to them.
pub struct Service {
    pub functions: Arc<Functions>,
    pub versions: Arc<Versions>,
    pub deploys: Arc<Deploys>,
    pub builder: Arc<ProjectBuilder>,
    pub rebuilds: Arc<Rebuilds>,
    pub route_cache: Arc<RouteCache>,
    pub calls: Arc<Calls>,
    pub triggers: Arc<Triggers>,
    pub jobs: Arc<Jobs>,
    pub tenants: Arc<Tenants>,
    pub keys: Keys,
    pub kv: Arc<Kv>,
    pub admin: Admin,
    pub integrity: Arc<Integrity>,
    pub languages: Arc<Languages>,
    pub health: Health,
    pub limits: Arc<ServiceLimits>,
    background: BackgroundWork,
}

struct BackgroundWork {
    engine: Arc<dyn Background>,
    listener: Arc<EngineListener>,
    records: Records,
    images: Arc<Images>,
    reaper: Reaper,
    upgrade: FormatUpgrade,
    task_runner: Arc<TaskRunner>,
}

impl Service {
    pub fn new(
        auth: Authenticator,
        engine: Engine,
        records: Records,
        registry: Registry,
        image_settings: ImageSettings,
        pod_settings: PodSettings,
        limits: ServiceLimits,
    ) -> Arc<Self> {
        let (auth, limits) = (Arc::new(auth), Arc::new(limits));
        let locks = TenantLocks::new(limits.max_waiting_builds);
        let reader = CatalogReader::new(engine.objects.clone(), engine.profiles.clone(), pod_settings);
        let audit = Audit::new(reader.clone(), engine.profiles.clone(), records.clone(), limits.clone());
        let keys = Keys::new(engine.tenants.clone(), audit.clone(), records.clone());
        let route_cache = RouteCache::new(reader.clone());
        let writer = CatalogWriter::new(
            engine.objects.clone(),
            reader.clone(),
            route_cache.clone(),
            locks.clone(),
            audit.clone(),
            records.clone(),
        );
        let tenants =
            Tenants::new(auth.clone(), &engine, writer.clone(), route_cache.clone(), locks.clone(), records.clone());

        let languages = Languages::new(engine.objects.clone(), engine.builder.clone());
        let packages = Packages::new(&engine, languages.clone(), records.clone());
        let builder =
            ProjectBuilder::new(engine.builder.clone(), locks.clone(), engine.profiles.clone(), records.clone());
        let functions = Functions::new(
            reader.clone(),
            writer.clone(),
            route_cache.clone(),
            packages.clone(),
            engine.invoker.clone(),
            records.clone(),
        );
        let versions = Versions::new(functions.clone(), locks.clone(), records.clone());
        let kv = Kv::new(&engine, versions.clone(), records.clone());
        let rebuilds = Rebuilds::new(
            builder.clone(),
            engine.invoker.clone(),
            engine.objects.clone(),
            reader.clone(),
            route_cache.clone(),
            records.clone(),
            limits.clone(),
        );
        let images = Images::new(
            image_settings,
            registry,
            engine.image_builder.clone(),
            builder.clone(),
            packages.clone(),
            versions.clone(),
            locks.clone(),
            records.clone(),
        );
        let builds = Builds::new(
            builder.clone(),
            languages.clone(),
            packages.clone(),
            images.clone(),
            versions.clone(),
            rebuilds.clone(),
            records.clone(),
            limits.clone(),
        );
        let load_check = LoadCheck::new(engine.invoker.clone());
        let updater = Updater::new(
            writer.clone(),
            functions.clone(),
            versions.clone(),
            languages.clone(),
            builds.clone(),
            load_check.clone(),
            records.clone(),
            limits.clone(),
        );
        let deploys = Deploys::new(
            writer.clone(),
            functions.clone(),
            languages.clone(),
            builds.clone(),
            updater.clone(),
            audit.clone(),
            records.clone(),
            limits.clone(),
        );
        let upload_builder =
            UploadBuilder::new(functions.clone(), versions.clone(), builds.clone(), updater.clone(), records.clone());
        let rebuilder = Rebuilder::new(
            writer.clone(),
            functions.clone(),
            packages,
            builder.clone(),
            builds.clone(),
            load_check,
            records.clone(),
        );

        let calls = Calls::new(
            engine.invoker.clone(),
            route_cache.clone(),
            rebuilds.clone(),
            engine.profiles.clone(),
            records.clone(),
            limits.clone(),
        );
        let triggers = Triggers::new(
            engine.background.clone(),
            reader.clone(),
            writer.clone(),
            route_cache.clone(),
            calls.clone(),
            records.clone(),
        );
        let on_failure = OnFailure::new(route_cache.clone(), calls.clone(), records.clone());
        let jobs = Jobs::new(
            functions.clone(),
            route_cache.clone(),
            calls.clone(),
            on_failure.clone(),
            audit,
            records.clone(),
            limits.clone(),
        );

        let background = BackgroundWork {
            engine: engine.background.clone(),
            listener: EngineListener::new(
                reader.clone(),
                route_cache.clone(),
                calls.clone(),
                triggers.clone(),
                tenants.clone(),
                on_failure,
            ),
            records: records.clone(),
            images,
            reaper: Reaper::new(
                &engine,
                reader.clone(),
                writer.clone(),
                tenants.clone(),
                records.clone(),
                limits.demo_tenant_idle,
            ),
            upgrade: FormatUpgrade::new(
                engine.tenants.clone(),
                writer.clone(),
                functions.clone(),
                builds,
                records.clone(),
            ),
            task_runner: TaskRunner::new(
                engine.tenants.clone(),
                upload_builder,
                rebuilder,
                jobs.clone(),
                calls.clone(),
                records.clone(),
                limits.clone(),
            ),
        };
        let integrity = Integrity::new(engine.tenants.clone(), reader.clone(), records.clone(), engine.has_fast_reads);
        let admin = Admin::new(engine.tenants, reader, writer, tenants.clone(), records.clone());
        let health = Health::new(engine.background, auth, records, rebuilds.clone(), integrity.clone());
        Arc::new(Self {
            functions,
            versions,
            deploys,
            builder,
            rebuilds,
            route_cache,
            calls,
            triggers,
            jobs,
            tenants,
            keys,
            kv,
            admin,
            integrity,
            languages,
            health,
            limits,
            background,
        })
    }

    /// What functions reach on their sockets. It must be given before [`Self::run`] and before any call.
    pub fn set_function_routes(&self, routes: FunctionRoutes) {
        self.background.engine.set_function_routes(routes);
    }

    /// All background work, until this future is dropped.
    pub async fn run(self: Arc<Self>) {
        let BackgroundWork { engine, listener, records, images, reaper, upgrade, task_runner } = &self.background;
        let tasks = async {
            upgrade.run().await;
            tokio::join!(task_runner.run(), upgrade.migrate_layouts(engine.upgrade_delay()));
        };
        tokio::join!(
            engine.run(listener.clone()),
            records.run(),
            images.delete_discarded(),
            reaper.run(),
            self.integrity.run(),
            self.rebuilds.queue_outdated(),
            tasks
        );
    }
}
