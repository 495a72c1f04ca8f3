//! A tenant's pods. Fission neither stops a handler at its timeout nor notices a crash, so we delete such pods.

use std::time::Duration;

use fission_crds::Function;
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod};
use kube::core::ObjectMeta;
use tokio::time::sleep;

use super::api::{self, Cluster, Objects};
use super::retry;
use crate::error::Result;
use crate::translate::annotations::label;

/// Not 0, which would drop the object before the node has stopped the pod.
const MIN_GRACE_SECONDS: Option<u32> = Some(1);
/// How long the router may take to stop using a deleted pod.
const ROUTER_LAG: Duration = Duration::from_millis(300);

pub struct Pods(Objects);

impl Pods {
    pub fn of(cluster: &Cluster, namespace: &str) -> Self {
        Self(cluster.of::<Pod>(namespace))
    }

    /// Stops the pod that a call has left unusable. When it is not known which of several that is, all are drained.
    pub async fn discard(&self, function: &str, pod: Option<&str>) {
        let discard = async {
            let mut pods = self.of_function(function).await?;
            if pods.iter().any(|found| found.metadata.name.as_deref() == pod) {
                pods.retain(|found| found.metadata.name.as_deref() == pod);
            }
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

    /// Whether the function has a pod, or its pool has one to give.
    pub async fn can_serve(&self, function: &Function) -> Result<bool> {
        let serves = |pod: &Pod| match label(&pod.metadata, "functionName") {
            Some(name) => name == api::name(&function.metadata),
            None => {
                is_pooled(function) && label(&pod.metadata, "environmentName") == Some(&function.spec.environment.name)
            }
        };
        Ok(self.live("").await?.iter().any(serves))
    }

    /// Kills the oldest pod that is draining, since it holds quota. False if there is none.
    pub async fn free_quota(&self) -> Result<bool> {
        let pods = self.0.metas("").await?;
        // Past its deadline a pod no longer counts, even if its node is gone.
        let now = chrono::Utc::now().timestamp();
        let deadline = |pod: &ObjectMeta| Some(pod.deletion_timestamp.as_ref()?.0.as_second());
        let draining = pods.iter().filter(|pod| deadline(pod).is_some_and(|deadline| deadline + 3 >= now));
        let Some(oldest) = draining.min_by_key(|pod| deadline(pod)) else { return Ok(false) };
        self.0.delete_with_grace(oldest, MIN_GRACE_SECONDS).await?;
        Ok(true)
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

/// How the pod's main container ended, if it ever did.
pub fn crash(pod: &Pod) -> Option<&ContainerStateTerminated> {
    let main = containers(pod).iter().filter(|container| container.name != "fetcher");
    main.flat_map(|container| [&container.state, &container.last_state])
        .find_map(|state| state.as_ref()?.terminated.as_ref())
}
