//! A build by Fission's builder: a Package made for the purpose, in an Environment that only builds.
//!
//! Both are in the tenant's namespace, so a builder, and whatever it caches, serves one tenant.

use std::net::{IpAddr, TcpListener};
use std::{io, sync::Arc, time::Duration};

use async_trait::async_trait;
use chrono::Utc;
use fission_crds::{Environment, Extra};
use fission_crds::{Package, PackageSpec, PackageStatus, Reference};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::ObjectMeta;
use serde_json::json;
use tokio::task::spawn_blocking;

use super::api::{self, Cluster};
use super::pods::{self, Pods};
use super::pools::{Pools, Room};
use super::quota::Quota;
use super::settings::{FissionSettings, RELAY_PORTS};
use super::{archives::Archives, cache::WatchCache, create::Creator, environments::Environments};
use super::{registration::Registrations, retry, storage::Storage};
use crate::auth::Tenant;
use crate::code::{Blob, Bundle};
use crate::engine::golang::{BUILD_SCRIPT, GO_SETTINGS, go_overlay};
use crate::engine::relay::{Relay, Variables};
use crate::engine::{ArchiveStore, Build, Builder, Built};
use crate::error::{Code, Error, Result};
use crate::model::Language;
use crate::supervisor::programs::GO_PROGRAM;
use crate::translate::annotations::{self, ROLE, UPDATED_AT};
use crate::translate::{Amounts, Object, PodSettings, PodSize, SIDECAR};

/// The [`ROLE`] of a builder's Environment, of the ConfigMap that says when it was last used, and of its Packages.
pub const BUILD: &str = "build";
/// What fetching the source and storing the result may add to a build.
pub const TRANSFER_TIME: Duration = Duration::from_secs(60);
/// How long the quota may go on counting a pod that has gone.
const QUOTA_LAG: Duration = Duration::from_secs(3);
/// All that `build.sh` leaves of a build that failed.
const FAILED: &str = ".fission-console-failed";

fn build_meta(namespace: &str, name: &str) -> ObjectMeta {
    let mut meta = annotations::managed(namespace, name, None);
    annotations::set_label(&mut meta, ROLE, BUILD);
    meta
}

pub struct Builds {
    pub cluster: Cluster,
    pub settings: Arc<FissionSettings>,
    pub pod_settings: Arc<PodSettings>,
    pub cache: Arc<WatchCache>,
    pub quota: Arc<Quota>,
    pub pools: Arc<Pools>,
    pub creator: Arc<Creator>,
    pub environments: Environments,
    pub registrations: Arc<Registrations>,
    pub archives: Arc<Archives>,
    pub storage: Arc<Storage>,
    /// The contents of `--builder-ca-file`.
    pub builder_ca: Vec<u8>,
}

#[async_trait]
impl Builder for Builds {
    fn runtime_version(&self, language: Language) -> Result<String> {
        if self.pod_settings.image(language).is_empty() {
            let message = format!("{language} is not offered here: the operator has not set --image-{language}");
            return Err(Error::new(Code::LanguageUnavailable, message));
        }
        Ok(self.settings.image_version(language).into())
    }

    fn install_target(&self, language: Language) -> Result<String> {
        let images = [self.pod_settings.image(language), &self.settings.builder_image(language)].join(" ");
        Ok(format!("{} {images}", self.runtime_version(language)?))
    }

    async fn build(&self, tenant: &Tenant, build: Build) -> Result<Built> {
        let namespace = tenant.namespace();
        self.registrations.wait_until_served(namespace).await?;
        let builder = self.builder_environment(namespace, build.language);
        let builder_name = api::name(&builder.metadata);
        self.record_last_use(namespace, builder_name).await?;
        let (source, relay) = self.pack_source(&build).await?;
        let _relay = relay.serve(self.start_builder(namespace, &builder).await?)?;

        let command = format!("sh .fission-console/build.sh {}", self.settings.builder_timeout.as_secs());
        let package = Package {
            metadata: build_meta(namespace, &format!("build-{}", &uuid::Uuid::new_v4().simple().to_string()[..12])),
            spec: PackageSpec {
                environment: Reference::new(namespace, builder_name),
                source: Some(self.archives.archive(tenant, &source).await?),
                deployment: None,
                extra: Extra::from_iter([("buildcmd".into(), command.into())]),
            },
            // Fission starts the build when it gives the Package its first status.
            status: None,
        };
        let created = self.creator.create(namespace, &Object::from(package)).await?;
        let result = self.collect(namespace, api::name(&created), builder_name).await;
        self.cluster.of::<Package>(namespace).delete(&created).await?;
        self.record_last_use(namespace, builder_name).await?;

        let (archive, log) = result?;
        let stored = spawn_blocking(move || Bundle::open(archive)).await??;
        if stored.contains(FAILED) {
            return Err(Error::build_failed(log));
        }
        Ok(Built { output: spawn_blocking(move || build_output(&build, &stored)).await??, log })
    }
}

impl Builds {
    fn builder_size(&self) -> PodSize {
        let limits = Amounts { cpu: self.settings.builder_cpu, memory: self.settings.builder_memory };
        PodSize { requests: SIDECAR.requests, limits }
    }

    fn builder_environment(&self, namespace: &str, language: Language) -> Environment {
        let mut spec = self.pod_settings.stock_environment(language);
        let size = self.builder_size();
        let container = json!({
            "name": "builder",
            "resources": {"requests": size.requests.to_json(), "limits": size.limits.to_json()},
            "readinessProbe": {"httpGet": {"path": "/healthz", "port": 8001}, "initialDelaySeconds": 1, "periodSeconds": 1},
        });
        let mut extra = Extra::from_iter([("container".into(), container)]);
        // Builds run the tenant's code too, so they get the same RuntimeClass.
        extra.extend(spec.runtime.extra.get("podspec").map(|podspec| ("podspec".into(), podspec.clone())));
        spec.builder = Some(fission_crds::Builder {
            image: self.settings.builder_image(language),
            command: "build".into(),
            extra,
        });
        spec.poolsize = Some(0);
        Environment { metadata: build_meta(namespace, &format!("{language}-builder")), spec, status: None }
    }

    /// In a ConfigMap, because any write to the Environment would replace its pod.
    async fn record_last_use(&self, namespace: &str, builder: &str) -> Result<()> {
        let mut metadata = build_meta(namespace, builder);
        UPDATED_AT.set_time(&mut metadata, Some(Utc::now()));
        self.cache.to_sweep.add(namespace);
        let (config_maps, last_use) =
            (self.cluster.of::<ConfigMap>(namespace), ConfigMap { metadata, ..ConfigMap::default() });
        match config_maps.put(json!(last_use)).await {
            // A parallel build has just written the same.
            Err(error) if api::code(&error) == Some(409) => Ok(()),
            put => Ok(put?),
        }
    }

    async fn pack_source(&self, build: &Build) -> Result<(Blob, Relay)> {
        let mut variables: Variables = self.settings.builder_env.iter().cloned().collect();
        let (authorities, address) = (self.builder_ca.clone(), self.settings.relay_address);
        let (input, go_symbol) = (build.input.clone(), (build.language == Language::Go).then(|| build.symbol.clone()));
        let replaced = build.replaces.clone();
        if go_symbol.is_some() {
            variables.extend(GO_SETTINGS.map(|(name, value)| (name.into(), value.into())));
        }
        let pack = move || {
            let relay = Relay::open(&mut variables, &authorities, || relay_port(address))?;
            let env: String = variables.iter().map(|(name, value)| format!("{name}={value}\n")).collect();
            let mut files = vec![
                (".fission-console/build.sh".to_owned(), include_bytes!("build.sh").to_vec()),
                (".fission-console/env".to_owned(), env.into_bytes()),
                (".fission-console/ca.pem".to_owned(), authorities),
            ];
            if let Some(symbol) = go_symbol {
                files.push((".fission-console/go.sh".into(), BUILD_SCRIPT.into()));
                files.extend(go_overlay(&input, &symbol)?.into_iter().map(|(name, text)| (name, text.into())));
            }
            if let Some((old, program)) = replaced.as_ref().and_then(|old| Some((old, old.names().first()?))) {
                files.push((".fission-console/old-program".into(), old.read(program)?));
            }
            Ok((Bundle::from_files(files)?.merged(&relay.rewrite_lock_files(&input)?)?.blob().clone(), relay))
        };
        spawn_blocking(pack).await?
    }

    /// Returns its pod's address. Fission would look for a ready builder only every five seconds, and for ever.
    async fn start_builder(&self, namespace: &str, builder: &Environment) -> Result<Option<IpAddr>> {
        let (name, pods) = (api::name(&builder.metadata), Pods::of(&self.cluster, namespace));
        self.environments.ensure(namespace, builder).await?;
        let mut until_ready = retry::backoff(self.settings.builder_timeout);
        let backoffs = || (retry::backoff(self.settings.cluster_timeout), retry::backoff(QUOTA_LAG));
        let (mut until_created, mut until_recounted) = backoffs();
        loop {
            let Some(pod) = pods.builder(name).await? else {
                match self.quota.exceeded_by(namespace, self.builder_size()) {
                    Some(_)
                        if self.pools.make_room(namespace, name).await? != Room::None
                            && retry::wait(&mut until_ready).await =>
                    {
                        (until_created, until_recounted) = backoffs();
                    }
                    Some(_) if retry::wait(&mut until_recounted).await => {}
                    Some(resource) => return Err(self.quota.limits.exceeded(resource)),
                    None if retry::wait(&mut until_created).await => {}
                    None => return Err(no_builder("Fission made no pod for it")),
                }
                continue;
            };
            let containers = pods::containers(&pod);
            if pods::is_ready(&pod) {
                return Ok(pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()?.parse().ok()));
            }
            let mut waits =
                containers.iter().filter_map(|container| container.state.as_ref()?.waiting.as_ref()?.reason.as_deref());
            if let Some(reason) =
                waits.find(|reason| matches!(*reason, "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName"))
            {
                return Err(no_builder(reason));
            }
            if !retry::wait(&mut until_ready).await {
                return Err(no_builder("its pod did not become ready"));
            }
        }
    }

    /// Waits for the build, and returns its archive and its log.
    async fn collect(&self, namespace: &str, package: &str, builder: &str) -> Result<(Blob, String)> {
        let backoff = retry::backoff(self.settings.builder_timeout + TRANSFER_TIME);
        let finished = retry::poll(backoff, || self.try_collect(namespace, package, builder)).await?;
        finished.ok_or_else(|| Error::build_failed("Fission's builder did not finish in time"))
    }

    /// `None` while the build runs.
    async fn try_collect(&self, namespace: &str, package: &str, builder: &str) -> Result<Option<(Blob, String)>> {
        let found = self.cluster.of::<Package>(namespace).get::<Package>(package).await?;
        let found = found.ok_or_else(|| Error::new(Code::Conflict, "someone deleted the build's package"))?;
        let PackageStatus { buildstatus, buildlog, .. } = found.status.unwrap_or_default();
        match buildstatus.as_str() {
            "succeeded" => {
                let url = found.spec.deployment.map(|archive| archive.url).unwrap_or_default();
                let archive = self.storage.download(namespace, &url).await;
                if self.storage.delete(namespace, &url).await.is_err() {
                    self.archives.record_archive(namespace, &url).await?;
                }
                Ok(Some((archive?, buildlog)))
            }
            "failed" => Err(self.builder_failure(namespace, builder, &buildlog).await),
            _ => Ok(None),
        }
    }

    /// Why the builder itself failed. Its log names Fission's addresses, so the tenant does not get it.
    async fn builder_failure(&self, namespace: &str, builder: &str, log: &str) -> Error {
        let pod = Pods::of(&self.cluster, namespace).builder(builder).await.ok().flatten();
        match pod.as_ref().and_then(pods::crash).and_then(|termination| termination.reason.as_deref()) {
            Some("OOMKilled") => Error::build_failed("the build ran out of memory"),
            _ => Error::unreachable("Fission's builder", log),
        }
    }
}

fn relay_port(address: IpAddr) -> io::Result<TcpListener> {
    let candidates: Vec<_> = RELAY_PORTS.map(|port| std::net::SocketAddr::new(address, port)).collect();
    TcpListener::bind(&*candidates)
}

fn no_builder(cause: &str) -> Error {
    Error::new(Code::Unreachable, format!("Fission's builder did not start: {cause}"))
}

/// Of what the builder stored, the part that the build made.
fn build_output(build: &Build, stored: &Bundle) -> Result<Bundle> {
    stored
        .filtered(|name| if build.language == Language::Go { name == GO_PROGRAM } else { !build.input.contains(name) })
}
