//! A build by Fission's builder: a Package made for the purpose, in an Environment that only builds.
//!
//! Both are in the tenant's namespace, so a builder, and whatever it caches, serves one tenant.

use std::convert::Infallible;
use std::net::{IpAddr, TcpListener};
use std::{io, sync::Arc, time::Duration};

use async_trait::async_trait;
use chrono::Utc;
use fission_crds::{Environment, Extra};
use fission_crds::{Package, PackageSpec, PackageStatus, Reference};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{Api, LogParams};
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
use crate::engine::build::{Workspace, failure};
use crate::engine::relay::{Relay, Variables};
use crate::engine::{ArchiveStore, Build, BuildLog, Builder};
use crate::error::{Code, Error, Result};
use crate::model::Language;
use crate::supervisor::programs;
use crate::translate::annotations::{self, ROLE, UPDATED_AT};
use crate::translate::{Object, PodSettings};

/// The [`ROLE`] of a builder's Environment, of the ConfigMap that says when it was last used, and of its Packages.
pub const BUILD: &str = "build";
/// What fetching the source and storing the result may add to a build.
pub const TRANSFER_TIME: Duration = Duration::from_secs(60);
/// How long the quota may go on counting a pod that has gone.
const QUOTA_LAG: Duration = Duration::from_secs(3);
/// Beyond this a builder's download cache is emptied before the next build.
const CACHE_LIMIT: u64 = 1 << 30;
const LOG_POLL: Duration = Duration::from_secs(1);
/// Far more than a poll's worth, since the pod's clock may differ from ours.
const LOG_WINDOW_SECONDS: i64 = 30;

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

    fn runs_images(&self) -> bool {
        true
    }

    async fn build(&self, tenant: &Tenant, build: Build) -> Result<Bundle> {
        let namespace = tenant.namespace();
        self.registrations.wait_until_served(namespace).await?;
        let builder = self.builder_environment(namespace, build.language);
        let builder_name = api::name(&builder.metadata);
        self.record_last_use(namespace, builder_name).await?;
        let build = Arc::new(build);
        let (source, relay) = self.pack_source(build.clone()).await?;
        let address = tokio::select! {
            started = self.start_builder(namespace, &builder) => started?,
            never = self.keep_in_use(namespace, builder_name) => match never {},
        };
        let _relay = relay.serve(address)?;
        build.log.start_clock();

        let name = format!("build-{}", &uuid::Uuid::new_v4().simple().to_string()[..12]);
        let time_limit = self.settings.builder_timeout.as_secs();
        let command = format!("sh run.sh {time_limit} {name}");
        let source = self.archives.archive(tenant, &source).await?;
        let source_url = source.url.clone();
        let package = Package {
            metadata: build_meta(namespace, &name),
            spec: PackageSpec {
                environment: Reference::new(namespace, builder_name),
                source: Some(source),
                deployment: None,
                extra: Extra::from_iter([("buildcmd".into(), command.into())]),
            },
            // Fission starts the build when it gives the Package its first status.
            status: None,
        };
        let created = self.creator.create(namespace, &mut Object::from(package)).await?;
        let result = tokio::select! {
            result = self.collect(namespace, &name, builder_name) => result,
            never = self.follow_log(namespace, builder_name, &name, &build.log) => match never {},
        };
        self.cluster.of::<Package>(namespace).delete(&created).await?;
        if !build.secrets.as_map().is_empty() {
            // It holds the secrets, so it does not wait for the sweep, which takes it if this fails.
            self.storage.delete(namespace, &source_url).await.ok();
        }
        self.record_last_use(namespace, builder_name).await?;

        let archive = result?;
        spawn_blocking(move || outcome(&build, &Bundle::open(archive)?, time_limit)).await?
    }
}

impl Builds {
    fn builder_environment(&self, namespace: &str, language: Language) -> Environment {
        let mut spec = self.pod_settings.stock_environment(language);
        let size = self.settings.builder_size();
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

    /// Until it has a Package to build, the sweep would take a builder that is slow to start for idle.
    async fn keep_in_use(&self, namespace: &str, builder: &str) -> Infallible {
        loop {
            tokio::time::sleep((self.settings.builder_idle / 3).max(LOG_POLL)).await;
            self.record_last_use(namespace, builder).await.ok();
        }
    }

    async fn pack_source(&self, build: Arc<Build>) -> Result<(Blob, Relay)> {
        let mut variables: Variables = self.settings.builder_env.iter().cloned().collect();
        let (authorities, address) = (self.builder_ca.clone(), self.settings.relay_address);
        let pack = move || {
            let relay = Relay::open(&mut variables, &authorities, || relay_port(address))?;
            let Workspace { project, home, variables } = build.workspace(variables, &relay)?;
            let own = [
                ("TOOLCHAIN", programs::toolchain(build.language).into()),
                ("CACHE_LIMIT_KB", (CACHE_LIMIT >> 10).to_string()),
            ];
            let variables = own.map(|(name, value)| (name.to_owned(), value)).into_iter().chain(variables);
            let env: String = variables.map(|(name, value)| format!("{name}={value}\n")).collect();
            let hidden: String = build.secrets.hidden_texts().iter().map(|text| format!("{text}\n")).collect();
            let files = [
                ("run.sh", &include_bytes!("build.sh")[..]),
                ("env", env.as_bytes()),
                ("hidden", hidden.as_bytes()),
                ("ca.pem", &authorities),
            ];
            let folders = project.with_links_listed()?.with_prefix("project/")?.merged(&home.with_prefix("home/")?)?;
            Ok((Bundle::from_files(files)?.merged(&folders)?.blob().clone(), relay))
        };
        spawn_blocking(pack).await?
    }

    /// Copies the build's lines from its builder's log, for as long as it is polled. The whole log comes with the result,
    /// so a log that cannot be read is no failure.
    async fn follow_log(&self, namespace: &str, builder: &str, mark: &str, log: &BuildLog) -> Infallible {
        let pods = Api::<Pod>::namespaced(self.cluster.client(), namespace);
        let recent = LogParams {
            container: Some("builder".into()),
            since_seconds: Some(LOG_WINDOW_SECONDS),
            ..LogParams::default()
        };
        let mut last = 0;
        loop {
            tokio::time::sleep(LOG_POLL).await;
            let Ok(Some(pod)) = Pods::of(&self.cluster, namespace).builder(builder).await else { continue };
            for (number, line) in
                marked_lines(&pods.logs(api::name(&pod.metadata), &recent).await.unwrap_or_default(), mark)
            {
                if number > last {
                    log.push(format!("{line}\n").as_bytes());
                    last = number;
                }
            }
        }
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
                match self.quota.exceeded_by(namespace, self.settings.builder_size()) {
                    Some(_)
                        if self.pools.make_room(namespace, name).await? != Room::None
                            && retry::wait(&mut until_ready).await =>
                    {
                        (until_created, until_recounted) = backoffs();
                    }
                    Some(_) if retry::wait(&mut until_recounted).await => {}
                    Some(resource) => return Err(self.quota.limits(namespace).exceeded(resource)),
                    None if retry::wait(&mut until_created).await => {}
                    None => return Err(no_builder("Fission made no pod for it")),
                }
                continue;
            };
            if pods::is_ready(&pod) {
                return Ok(pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()?.parse().ok()));
            }
            if let Some(cause) = pods::pull_failure(&pod) {
                return Err(no_builder(&cause));
            }
            if !retry::wait(&mut until_ready).await {
                return Err(no_builder("its pod did not become ready"));
            }
        }
    }

    /// Waits for the build, and returns its archive.
    async fn collect(&self, namespace: &str, package: &str, builder: &str) -> Result<Blob> {
        let backoff = retry::backoff(self.settings.builder_timeout + TRANSFER_TIME);
        let finished = retry::poll(backoff, || self.try_collect(namespace, package, builder)).await?;
        finished.ok_or_else(|| Error::build_refused("Fission's builder did not finish in time"))
    }

    /// `None` while the build runs.
    async fn try_collect(&self, namespace: &str, package: &str, builder: &str) -> Result<Option<Blob>> {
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
                archive.map(Some)
            }
            "failed" => Err(self.builder_failure(namespace, builder, &buildlog).await),
            _ => Ok(None),
        }
    }

    /// Why the builder itself failed. Its log names Fission's addresses, so the tenant does not get it.
    async fn builder_failure(&self, namespace: &str, builder: &str, log: &str) -> Error {
        let pod = Pods::of(&self.cluster, namespace).builder(builder).await.ok().flatten();
        match pod.as_ref().and_then(pods::crash).and_then(|termination| termination.reason.as_deref()) {
            Some("OOMKilled") => Error::build_refused("it ran out of memory"),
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

/// The lines that `build.sh` printed for one build, each with its number.
fn marked_lines<'a>(pod_log: &'a str, mark: &str) -> impl Iterator<Item = (u32, &'a str)> {
    pod_log.lines().filter_map(move |line| {
        let (number, text) = line.strip_prefix(mark)?.trim_start().split_once(' ')?;
        Some((number.parse().ok()?, text))
    })
}

/// Reads what `build.sh` stored. Blocks.
fn outcome(build: &Build, stored: &Bundle, time_limit: u64) -> Result<Bundle> {
    build.log.replace(&stored.read_start("log", 1 << 20)?);
    let stopped = |cause: &str| Err(Error::build_failed(cause, &build.log.text()));
    match stored.read_start("status", 8)?.trim_ascii() {
        b"0" => Ok(build.result(stored.without_prefix("project/")?.with_listed_links()?)),
        b"124" | b"143" => stopped(&format!("it did not finish in {time_limit} seconds")),
        b"137" => stopped("it ran out of memory"),
        _ => Err(failure(&build.log.text())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_builds_lines_are_taken_from_its_builders_log() {
        let log = "{\"level\":\"info\",\"args\":\"build-a\"}\nbuild-a 1   indented\nbuild-b 1 other\nbuild-a 2 \n";
        assert_eq!(marked_lines(log, "build-a").collect::<Vec<_>>(), [(1, "  indented"), (2, "")]);
    }
}
