//! Making room in a tenant's quota. Fission keeps a spare pod for each Environment, and an idle pod for two minutes.
//!
//! An Environment that runs nothing is *parked*: its pool is emptied until a call needs it. Failing that, an idle pod
//! is deleted. Its agent first finishes whatever another replica has sent it.

use std::sync::Arc;

use chrono::Utc;
use fission_crds::{Environment, Function};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use serde_json::json;

use super::api::{self, Cluster};
use super::{cache::WatchCache, lifecycle, pods, quota::Quota};
use crate::engine::Target;
use crate::error::{Error, Result};
use crate::translate::annotations::{self, PARKED, label};
use crate::translate::{CONTAINER_EXECUTOR, PodSettings};

/// A pod with no call goes within this many seconds, beyond its pause before SIGTERM.
const QUICK_STOP_SECONDS: i64 = 4;

/// What this replica's calls do with pods.
pub trait PodUse: Send + Sync {
    /// Whether the pod has a call, or is about to.
    fn is_busy(&self, namespace: &str, function: &str, pod: &str) -> bool;

    /// It takes no more calls.
    fn forget(&self, namespace: &str, function: &str, pod: &str);
}

#[derive(PartialEq)]
pub enum Room {
    Coming,
    /// Only when a running call ends.
    Busy,
    None,
}

pub struct Pools {
    pub cluster: Cluster,
    pub pod_settings: Arc<PodSettings>,
    pub cache: Arc<WatchCache>,
    pub quota: Arc<Quota>,
    pub calls: Arc<dyn PodUse>,
}

impl Pools {
    /// The error for one more pod of the function, if that does not fit. From memory, as is the next.
    pub fn exceeded_by(&self, namespace: &str, target: &Target) -> Option<Error> {
        let size = if target.agent.is_some() { PodSettings::agent_size } else { PodSettings::size };
        let size = size(&self.pod_settings, target.memory_mb);
        let resource =
            self.quota.exceeded_by(namespace, if target.runs_image() { size.without_fetcher() } else { size })?;
        Some(self.quota.limits(namespace).exceeded(resource))
    }

    pub fn is_parked(&self, namespace: &str, environment: &str) -> bool {
        self.cache.is_parked(namespace, environment)
    }

    /// Gives a parked Environment its pool back.
    pub async fn resume(&self, namespace: &str, environment: &str) -> Result<()> {
        let environments = self.cluster.of::<Environment>(namespace);
        if let Some(size) = environments.meta(environment).await?.and_then(|found| PARKED.parse::<i32>(&found)) {
            let patch = json!({"metadata": {"annotations": {PARKED.0: null}}, "spec": {"poolsize": size}});
            environments.merge(environment, patch).await?;
        }
        Ok(())
    }

    /// Deletes the pods with Fission's own server whose function has moved to the agent. Returns whether there were any.
    /// Fission sends them no calls, and keeps them for minutes.
    pub async fn delete_left_behind(&self, namespace: &str) -> Result<bool> {
        let (store, mut has_deleted) = (self.cluster.of::<Pod>(namespace), false);
        for pod in
            store.list::<Pod>(&format!("{},functionName,executorType!={CONTAINER_EXECUTOR}", api::ours())).await?
        {
            let Some(name) = function_of(&pod).filter(|_| !runs_agent(&pod) && lifecycle::is_live(&pod.metadata))
            else {
                continue;
            };
            let function = self.cluster.of::<Function>(namespace).get::<Function>(name).await?;
            if function.is_some_and(|function| function.spec.environment.name != environment_of(&pod)) {
                store.delete(&pod.metadata).await?;
                has_deleted = true;
            }
        }
        Ok(has_deleted)
    }

    /// Takes one step towards room for a pod of the Environment `wanted`.
    pub async fn make_room(&self, namespace: &str, wanted: &str) -> Result<Room> {
        let store = self.cluster.of::<Pod>(namespace);
        let mut all = store.list::<Pod>("").await?;
        all.sort_by_key(|pod| pod.metadata.creation_timestamp.clone());
        let (draining, live): (Vec<_>, Vec<_>) = all.iter().partition(|pod| pod.metadata.deletion_timestamp.is_some());
        if draining.iter().any(|pod| self.stops_soon(pod)) {
            return Ok(Room::Coming);
        }
        let (loaded, spare): (Vec<&Pod>, Vec<&Pod>) =
            live.into_iter().filter(|pod| runs_agent(pod)).partition(|pod| function_of(pod).is_some());
        // Fission deletes all of an Environment's pods when that changes.
        let is_unused = |name: &str| name != wanted && !loaded.iter().any(|pod| environment_of(pod) == name);
        for pod in spare.iter().filter(|pod| pods::is_ready(pod) && is_unused(environment_of(pod))) {
            if self.park(namespace, environment_of(pod)).await? {
                return Ok(Room::Coming);
            }
        }
        for pod in &loaded {
            let function = function_of(pod).unwrap_or_default();
            // A Deployment is scaled as a whole, and would replace a pod that was deleted.
            let deployment = deployment_of(pod);
            let stopped = loaded
                .iter()
                .filter(|other| *other == pod || deployment.is_some() && deployment_of(other) == deployment);
            let stopped = stopped.map(|pod| api::name(&pod.metadata));
            if stopped.clone().any(|name| self.calls.is_busy(namespace, function, name)) {
                continue;
            }
            stopped.for_each(|name| self.calls.forget(namespace, function, name));
            match deployment {
                Some(deployment) => self.cluster.of::<Deployment>(namespace).scale_to_zero(deployment).await?,
                None => store.delete(&pod.metadata).await?,
            }
            return Ok(Room::Coming);
        }
        let is_starting = spare.iter().any(|pod| !pods::is_ready(pod));
        Ok(if loaded.is_empty() && draining.is_empty() && !is_starting { Room::None } else { Room::Busy })
    }

    /// False if it has no pool.
    async fn park(&self, namespace: &str, name: &str) -> Result<bool> {
        let environments = self.cluster.of::<Environment>(namespace);
        let Some(found) = environments.get::<Environment>(name).await? else { return Ok(false) };
        let Some(size) = found.spec.poolsize.filter(|size| *size > 0) else {
            return Ok(PARKED.get(&found.metadata).is_some());
        };
        let metadata =
            json!({"resourceVersion": found.metadata.resource_version, "annotations": {PARKED.0: size.to_string()}});
        environments.merge(name, json!({"metadata": metadata, "spec": {"poolsize": 0}})).await?;
        Ok(true)
    }

    fn stops_soon(&self, pod: &Pod) -> bool {
        let meta = &pod.metadata;
        let deadline = meta.deletion_timestamp.as_ref().map_or(0, |time| time.0.as_second());
        let deleted_at = deadline - meta.deletion_grace_period_seconds.unwrap_or_default();
        Utc::now().timestamp() <= deleted_at + i64::from(self.pod_settings.pod_grace_seconds) + QUICK_STOP_SECONDS
    }
}

fn runs_agent(pod: &Pod) -> bool {
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    let has_agent = volumes.into_iter().any(|volume| volume.name == "agent") || deployment_of(pod).is_some();
    annotations::is_managed(&pod.metadata) && has_agent
}

/// For a pod of a function's own image. Its ReplicaSet is named after the Deployment.
fn deployment_of(pod: &Pod) -> Option<&str> {
    let owner = pod.metadata.owner_references.as_ref()?.first()?;
    let (deployment, _) = owner.name.rsplit_once('-')?;
    (label(&pod.metadata, "executorType") == Some(CONTAINER_EXECUTOR)).then_some(deployment)
}

fn function_of(pod: &Pod) -> Option<&str> {
    label(&pod.metadata, "functionName")
}

fn environment_of(pod: &Pod) -> &str {
    label(&pod.metadata, "environmentName").unwrap_or_default()
}
