//! A tenant's pods. Fission notices no crash, and its own servers stop no handler at its timeout, so we delete such pods.

use std::time::Duration;

use fission_crds::Function;
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod};
use kube::core::ObjectMeta;
use tokio::time::sleep;

use super::api::{self, Cluster, Objects};
use super::retry;
use crate::error::{Error, Result};
use crate::model::Cause::{OutOfMemory, ProcessEnded};
use crate::supervisor::failure;
use crate::translate::annotations::label;

/// Not 0, which would drop the object before the node has stopped the pod.
const MIN_GRACE_SECONDS: Option<u32> = Some(1);
/// How long a node may take to report that a container has ended.
pub const NODE_LAG: Duration = Duration::from_secs(4);
/// How long the router may take to learn of a change.
pub const ROUTER_LAG: Duration = Duration::from_millis(300);

pub struct Pods(Objects);

impl Pods {
    pub fn of(cluster: &Cluster, namespace: &str) -> Self {
        Self(cluster.of::<Pod>(namespace))
    }

    /// Stops the pod that a call has left unusable. When it is not known which of several that is, all are drained.
    pub async fn discard(&self, function: &str) {
        let discard = async {
            let pods = self.of_function(function).await?;
            for found in &pods {
                self.0.delete_with_grace(&found.metadata, MIN_GRACE_SECONDS.filter(|_| pods.len() == 1)).await?;
            }
            sleep(ROUTER_LAG).await;
            Result::<()>::Ok(())
        };
        if let Err(error) = discard.await {
            tracing::warn!(function, %error, "cannot delete a spoilt pod");
        }
    }

    /// Their running calls fail.
    pub async fn kill_all(&self) -> Result<()> {
        for pod in self.0.metas("").await? {
            self.0.delete_with_grace(&pod, MIN_GRACE_SECONDS).await?;
        }
        Ok(())
    }

    /// Deletes a pod of the function, and lets it finish its call.
    pub async fn drain(&self, function: &str, pod: &str) -> Result<()> {
        if let Some(found) = self.of_function(function).await?.iter().find(|found| api::name(&found.metadata) == pod) {
            self.0.delete(&found.metadata).await?;
        }
        Ok(())
    }

    /// Fission leaves a deleted function's pods, which hold quota, until they have been idle for minutes.
    pub async fn drain_deleted(&self, function: &ObjectMeta) -> Result<()> {
        let selector = format!("executorType=poolmgr,functionUid={}", function.uid.as_deref().unwrap_or_default());
        for pod in self.0.metas(&selector).await? {
            self.0.delete(&pod).await?;
        }
        Ok(())
    }

    /// Deletes the function's pods whose container has ended, and returns how one ended.
    pub async fn discard_crashed(&self, function: &str) -> Result<Option<ContainerStateTerminated>> {
        let mut termination = None;
        for pod in self.of_function(function).await? {
            if let Some(crash) = crash(&pod) {
                self.0.delete_with_grace(&pod.metadata, MIN_GRACE_SECONDS).await?;
                termination = Some(crash.clone());
            }
        }
        if termination.is_some() {
            sleep(ROUTER_LAG).await;
        }
        Ok(termination)
    }

    /// As [`Pods::discard_crashed`], giving the node this long to report a crash.
    pub async fn await_crash(&self, function: &str, wait: Duration) -> Option<ContainerStateTerminated> {
        retry::poll(retry::backoff(wait), || self.discard_crashed(function)).await.ok()?
    }

    /// Also one that is being deleted.
    pub async fn has_any(&self, function: &str) -> Result<bool> {
        Ok(!self.0.metas(&format!("functionName={function}")).await?.is_empty())
    }

    /// The names of the function's pods, and whether its pool has one to give.
    pub async fn available_to(&self, function: &Function) -> Result<(Vec<String>, bool)> {
        let pods: Vec<_> = self.live("").await?.into_iter().map(|pod| pod.metadata).collect();
        let own = pods.iter().filter(|pod| label(pod, "functionName") == function.metadata.name.as_deref());
        let is_spare = |pod: &ObjectMeta| {
            label(pod, "functionName").is_none()
                && label(pod, "environmentName") == Some(&function.spec.environment.name)
        };
        Ok((own.map(|pod| api::name(pod).into()).collect(), is_pooled(function) && pods.iter().any(is_spare)))
    }

    /// Why the node cannot pull the function's own image, if no pod runs that.
    pub async fn pull_failure(&self, function: &str, image: &str) -> Result<Option<String>> {
        let mut pods = self.of_function(function).await?;
        pods.retain(|pod| {
            pod.spec.iter().flat_map(|spec| &spec.containers).any(|it| it.image.as_deref() == Some(image))
        });
        Ok(pods.iter().find_map(pull_failure).filter(|_| !pods.iter().any(is_ready)))
    }

    pub async fn builder(&self, environment: &str) -> Result<Option<Pod>> {
        Ok(self.live(&format!("owner=buildermgr,envName={environment}")).await?.pop())
    }

    async fn of_function(&self, function: &str) -> Result<Vec<Pod>> {
        self.live(&format!("functionName={function}")).await
    }

    async fn live(&self, selector: &str) -> Result<Vec<Pod>> {
        let mut pods = self.0.list::<Pod>(selector).await?;
        pods.retain(|pod| pod.metadata.deletion_timestamp.is_none());
        Ok(pods)
    }
}

pub fn is_pooled(function: &Function) -> bool {
    matches!(function.spec.invoke_strategy.execution_strategy.executor_type.as_str(), "" | "poolmgr")
}

pub fn containers(pod: &Pod) -> &[ContainerStatus] {
    pod.status.as_ref().and_then(|status| status.container_statuses.as_deref()).unwrap_or_default()
}

pub fn is_ready(pod: &Pod) -> bool {
    !containers(pod).is_empty() && containers(pod).iter().all(|container| container.ready)
}

/// What the node says of an image that it has failed to pull, and is waiting to try again.
pub fn pull_failure(pod: &Pod) -> Option<String> {
    let mut waits = containers(pod).iter().filter_map(|container| container.state.as_ref()?.waiting.as_ref());
    let reasons = ["ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];
    let wait = waits.find(|wait| wait.reason.as_deref().is_some_and(|reason| reasons.contains(&reason)))?;
    wait.message.clone().or(wait.reason.clone())
}

/// For a call whose pod went silent.
pub fn cause_of_end(termination: Option<ContainerStateTerminated>, memory_mb: u32) -> Error {
    let message = match termination {
        Some(termination) if termination.reason.as_deref() == Some("OOMKilled") => {
            format!("{OutOfMemory}: its limit is {memory_mb} MB")
        }
        Some(termination) => format!("{ProcessEnded} exited with status {}", termination.exit_code),
        None => format!("{ProcessEnded} exited, or its pod was stopped, before it answered"),
    };
    failure(&message, "")
}

/// How the pod's main container ended, if it ever did.
pub fn crash(pod: &Pod) -> Option<&ContainerStateTerminated> {
    let main = containers(pod).iter().filter(|container| container.name != "fetcher");
    main.flat_map(|container| [&container.state, &container.last_state])
        .find_map(|state| state.as_ref()?.terminated.as_ref())
}
