//! The engine that keeps functions in Kubernetes and runs them on Fission.
//!
//! A file imports only from its own row and those below, with no circle.
//!
//! ```text
//! background work   background, watch, sweep, reports, timer
//! the other jobs    tenants, objects and apply, archives, build, kaniko, calls
//! shared parts      create, environments, provision, registration, pools, quota, pods, ticks, lease, lifecycle, cache,
//!                   installation, labels, users
//! clients           api (Kubernetes), router and storage (Fission), signer, retry, settings
//! ```

mod api;
mod apply;
mod archives;
mod background;
mod build;
mod cache;
mod calls;
mod create;
mod environments;
mod installation;
mod kaniko;
mod labels;
mod lease;
mod lifecycle;
mod objects;
mod pods;
mod pools;
mod provision;
mod quota;
mod registration;
mod report_connections;
mod reports;
mod retry;
mod router;
mod settings;
mod signer;
mod storage;
mod sweep;
mod tenants;
mod ticks;
mod timer;
mod users;
mod watch;

use std::sync::{Arc, OnceLock};
use std::{path::Path, time::Instant};

use anyhow::{Context, ensure};

pub use kaniko::KanikoAccess;
pub use reports::report_connections;
pub use settings::FissionSettings;

use super::{Engine, ImageBuilder, QueueLimits};
use crate::auth::Profiles;
use crate::model::Egress;
use crate::translate::PodSettings;

/// Checks the settings and reads their files. It sends nothing, so it works while the cluster is down.
pub async fn connect(
    settings: &FissionSettings,
    pod_settings: &PodSettings,
    profiles: &Arc<Profiles>,
    limits: QueueLimits,
    egress: Vec<Egress>,
    kaniko: Option<KanikoAccess>,
) -> anyhow::Result<Engine> {
    let master = read_setting("--fission-secret-file", settings.fission_secret_file.as_deref())?;
    let cluster = api::Cluster::infer().await?;
    ensure!(
        master.is_some() || settings.allow_unsigned_fission,
        "a Fission that checks no signatures lets tenants read and delete each other's code in its storage: set \
             --fission-secret-file (Fission v1.23 or later), or waive that with --allow-unsigned-fission"
    );
    ensure!(pod_settings.agent_image.is_some(), "--engine fission needs --agent-image: this server's own image");
    let builder_ca = read_setting("--builder-ca-file", settings.builder_ca_file.as_deref())?.unwrap_or_default();
    let (settings, pod_settings) = (Arc::new(settings.clone()), Arc::new(pod_settings.clone()));

    let router = Arc::new(router::Router::new(settings.router_url()?, master.as_deref()));
    let storage = Arc::new(storage::Storage::new(&settings, master)?);
    let cache = Arc::new(cache::WatchCache::default());
    let election = Arc::new(lease::Election::new(&cluster, &settings));
    let registrations = Arc::new(registration::Registrations::new(cluster.clone(), settings.clone(), cache.clone()));
    let users = users::Users { cluster: cluster.clone(), cache: cache.clone() };
    let environments = environments::Environments { cluster: cluster.clone(), users };
    let quota = Arc::new(quota::Quota { cluster: cluster.clone(), cache: cache.clone(), profiles: profiles.clone() });
    let creator =
        Arc::new(create::Creator { cluster: cluster.clone(), settings: settings.clone(), quota: quota.clone() });
    let archives =
        Arc::new(archives::Archives { cluster: cluster.clone(), cache: cache.clone(), storage: storage.clone() });
    let provisioner = Arc::new(provision::Provisioner {
        cluster: cluster.clone(),
        settings: settings.clone(),
        profiles: profiles.clone(),
        egress,
        pull_secret_files: pod_settings.pull_secret_files.clone(),
        last_read: Default::default(),
    });
    let queue = Arc::new(calls::CallQueue::new(limits));
    let pools = Arc::new(pools::Pools {
        cluster: cluster.clone(),
        pod_settings: pod_settings.clone(),
        cache: cache.clone(),
        quota: quota.clone(),
        calls: queue.clone(),
    });
    let ticks = Arc::new(ticks::Ticks { cluster: cluster.clone(), settings: settings.clone() });
    let listener = Arc::new(OnceLock::new());
    let installation = Arc::new(installation::Installation::new(cluster.clone(), settings.clone()));
    let image_builder: Option<Arc<dyn ImageBuilder>> = match kaniko {
        Some(access) => Some(Arc::new(kaniko::Kaniko {
            cluster: cluster.clone(),
            settings: settings.clone(),
            installation: installation.clone(),
            namespace: settings
                .kaniko_namespace
                .clone()
                .context("--registry needs --kaniko-namespace on this engine")?,
            access,
            starting: Default::default(),
        })),
        None => None,
    };

    Ok(Engine {
        tenants: Arc::new(tenants::NamespaceTenants {
            cluster: cluster.clone(),
            settings: settings.clone(),
            provisioner: provisioner.clone(),
            registrations: registrations.clone(),
            archives: archives.clone(),
            profiles: profiles.clone(),
        }),
        profiles: profiles.clone(),
        objects: Arc::new(objects::Store {
            cluster: cluster.clone(),
            cache: cache.clone(),
            quota: quota.clone(),
            creator: creator.clone(),
            environments: environments.clone(),
            registrations: registrations.clone(),
            names: moka::sync::Cache::new(objects::NAMES_KEPT),
            upgrade_from: Instant::now() + settings.retire_delay,
        }),
        archives: archives.clone(),
        layers: None,
        builder: Arc::new(build::Builds {
            cluster: cluster.clone(),
            settings: settings.clone(),
            pod_settings: pod_settings.clone(),
            cache: cache.clone(),
            quota: quota.clone(),
            pools: pools.clone(),
            creator: creator.clone(),
            environments: environments.clone(),
            registrations: registrations.clone(),
            archives: archives.clone(),
            storage: storage.clone(),
            builder_ca,
        }),
        has_fast_reads: false,
        image_builder,
        invoker: Arc::new(calls::Calls {
            path: Arc::new(calls::CallPath {
                cluster: cluster.clone(),
                settings: settings.clone(),
                limits,
                registrations: registrations.clone(),
                router: router.clone(),
                pools,
                queue,
                sessions: Default::default(),
                nested: Default::default(),
                listener: listener.clone(),
            }),
            checks: calls::CheckObjects {
                cluster: cluster.clone(),
                pod_settings: pod_settings.clone(),
                cache: cache.clone(),
                creator,
                environments: environments.clone(),
            },
        }),
        background: Arc::new(background::Tasks {
            watches: watch::Watches {
                cluster: cluster.clone(),
                cache: cache.clone(),
                registrations: registrations.clone(),
                profiles: profiles.clone(),
            },
            reports: reports::ReportServer::new(settings.report_listen, cluster.clone(), ticks.clone()),
            timer: pod_settings
                .report_url
                .clone()
                .map(|url| timer::Timer::new(cache.clone(), election.clone(), ticks, url)),
            installation,
            listener,
            sweeper: sweep::Sweeper {
                cluster: cluster.clone(),
                settings,
                pod_settings,
                cache,
                election: election.clone(),
                provisioner,
                environments,
                archives,
                storage: storage.clone(),
            },
            election,
            quota,
            cluster,
            router,
            storage,
            registrations,
        }),
    })
}

fn read_setting(flag: &str, path: Option<&Path>) -> anyhow::Result<Option<Vec<u8>>> {
    let Some(path) = path else { return Ok(None) };
    let bytes = std::fs::read(path).with_context(|| format!("{flag}: cannot read {}", path.display()))?;
    ensure!(!bytes.is_empty(), "{flag}: {} is empty", path.display());
    Ok(Some(bytes))
}
