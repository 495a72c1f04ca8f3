//! What this Fission lacks or has set wrongly, read from its own objects. The chart's `_fission.tpl` asks the same.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Service};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::Value;
use tokio::{sync::Mutex, time::Instant};

use super::api::{self, Cluster, ClusterResult};
use super::settings::{FissionSettings, Tenancy};
use crate::status::Check;

/// `/status` is public, so its readers must not decide how often the API server is asked.
const CACHE_TTL: Duration = Duration::from_secs(15);

const NO_STREAMING: &str = "Fission's Functions have no spec.streaming, as in v1.22. Calls work without it, but streams \
     and background work no longer count against a pod's slots, and Fission's own timeout includes the cold start";

pub struct Installation {
    cluster: Cluster,
    settings: Arc<FissionSettings>,
    latest: Mutex<Option<(Instant, [Check; 2])>>,
}

impl Installation {
    pub fn new(cluster: Cluster, settings: Arc<FissionSettings>) -> Self {
        Self { cluster, settings, latest: Mutex::default() }
    }

    /// They name no tenant and no address. What cannot be read is no failure here: the line `kubernetes` has outages.
    pub async fn checks(&self) -> [Check; 2] {
        let mut latest = self.latest.lock().await;
        if let Some((_, known)) = latest.as_ref().filter(|(at, _)| at.elapsed() < CACHE_TTL) {
            return known.clone();
        }
        let (values, streaming) = tokio::join!(self.values(), self.streaming());
        let checks = [("fission values", values), ("streaming", streaming)].map(|(name, found)| {
            let unknown = |error| match api::code(&error) {
                Some(401 | 403) => "not known, since this server may not read it: install the chart's RBAC",
                _ => "not known, since the API server does not answer",
            };
            Check::new(name, found.unwrap_or_else(|error| Ok(unknown(error))))
        });
        latest.insert((Instant::now(), checks)).1.clone()
    }

    /// Whether Fission is known to be from before v1.27.
    pub async fn is_old_release(&self) -> bool {
        self.checks().await.iter().any(|check| check.detail == NO_STREAMING)
    }

    /// For the start of the log.
    pub async fn log(&self) {
        for check in self.checks().await.iter().filter(|check| !check.ok || check.detail == NO_STREAMING) {
            tracing::warn!("{}", check.detail);
        }
    }

    async fn values(&self) -> ClusterResult<Result<&'static str, String>> {
        let settings = &self.settings;
        let deployments = self.cluster.of::<Deployment>(&settings.fission_namespace);
        let services = self.cluster.of::<Service>(&settings.fission_namespace);
        let (executor, storage, router) = tokio::try_join!(
            deployments.get::<Value>("executor"),
            deployments.get::<Value>("storagesvc"),
            services.get::<Value>("router"),
        )?;
        let is_whole = executor.is_some() && storage.is_some() && router.is_some();
        let is_static =
            executor.as_ref().is_some_and(|it| !is_set(it, "FISSION_TENANCY_MODE", &["dynamic", "cluster"]));
        let has_finalizer = executor.is_some_and(|it| is_set(&it, "FINALIZER_ENABLED", &["true", "t", "1"]));
        // It runs unless it is turned off.
        let has_pruner = storage.is_some_and(|it| !is_set(&it, "PRUNE_ENABLED", &["false", "f", "0"]));
        let is_public = router.is_some_and(|it| it["spec"]["type"] != "ClusterIP");
        let faults = [
            (
                is_static && settings.tenancy == Tenancy::Dynamic,
                "tenancy.mode=dynamic (v1.27 or later), or it serves no new tenant",
            ),
            (has_finalizer, "finalizerEnabled=false, or each call leaks a pod"),
            (
                has_pruner && !settings.allow_archive_pruner,
                "storagesvc.archivePruner.enabled=false, or it deletes code that is in use",
            ),
            (
                is_public && !settings.allow_public_router,
                "routerServiceType=ClusterIP, since only this server should reach it",
            ),
        ];
        let changes: Vec<_> = faults.into_iter().filter_map(|(is_wrong, change)| is_wrong.then_some(change)).collect();
        Ok(match (changes.is_empty(), is_whole) {
            (false, _) => Err(format!("upgrade Fission's Helm release with {}", changes.join("; "))),
            (true, true) => Ok("none needs to change"),
            (true, false) => Ok("not all known, since --fission-namespace lacks its executor, storagesvc or router"),
        })
    }

    async fn streaming(&self) -> ClusterResult<Result<&'static str, String>> {
        let definition = self.cluster.all::<CustomResourceDefinition>().get::<Value>("functions.fission.io").await?;
        Ok(Ok(match definition {
            None => "not known, since the cluster lacks Fission's CustomResourceDefinitions",
            Some(definition) if has_streaming(&definition) => "Fission's Functions have spec.streaming",
            Some(_) => NO_STREAMING,
        }))
    }
}

/// Whether a Deployment gives the variable one of these values, in any case.
fn is_set(deployment: &Value, variable: &str, values: &[&str]) -> bool {
    let containers = items(&deployment["spec"]["template"]["spec"]["containers"]);
    let entry = containers.iter().flat_map(|container| items(&container["env"])).rfind(|it| it["name"] == variable);
    entry.and_then(|entry| entry["value"].as_str()).is_some_and(|value| values.contains(&&*value.to_lowercase()))
}

/// The API server drops a field that the schema lacks, and says nothing.
fn has_streaming(definition: &Value) -> bool {
    let has_it = |version: &Value| {
        version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"].get("streaming").is_some()
    };
    items(&definition["spec"]["versions"]).iter().filter(|version| version["name"] == "v1").any(has_it)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map(Vec::as_slice).unwrap_or_default()
}
