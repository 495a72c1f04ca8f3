//! What a tenant uses of its ResourceQuota, and whether another pod fits.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use chrono::Utc;
use futures_util::future::try_join_all;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::ResourceQuota;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde_json::json;
use tokio::time::sleep;

use super::api::{self, Cluster};
use super::cache::{Usage, WatchCache};
use super::{lease::Election, lifecycle, pods::Pods};
use crate::auth::Profiles;
use crate::error::Result;
use crate::model::{Quotas, Resource};
use crate::translate::annotations::{self, HIDDEN, UPDATED_AT};
use crate::translate::{Kind, PodSize};

/// The name of the ResourceQuota in each tenant's namespace.
pub const NAME: &str = annotations::MANAGER;

/// What the pods use.
pub fn used(quota: &ResourceQuota) -> Usage {
    of_pods(quota.status.as_ref().and_then(|status| status.used.as_ref()))
}

/// The limits on pods that Kubernetes enforces by now.
pub fn enforced(quota: &ResourceQuota) -> Usage {
    of_pods(quota.status.as_ref().and_then(|status| status.hard.as_ref()))
}

fn of_pods(amounts: Option<&BTreeMap<String, Quantity>>) -> Usage {
    let amount = |resource: Resource| resource.parse(&amounts?.get(resource.as_str())?.0).ok();
    let of_pods = Resource::ALL.into_iter().filter(|resource| *resource >= Resource::Pods);
    of_pods.map(|resource| (resource, amount(resource).unwrap_or_default())).collect()
}

pub struct Quota {
    pub cluster: Cluster,
    pub cache: Arc<WatchCache>,
    pub profiles: Arc<Profiles>,
}

impl Quota {
    pub fn limits(&self, namespace: &str) -> Quotas {
        self.profiles.quotas(namespace)
    }

    /// Objects are counted here, since the quota's own count lags, and includes those being deleted.
    pub async fn usage(&self, namespace: &str) -> Result<Usage> {
        let quota = self.cluster.of::<ResourceQuota>(namespace).get(NAME).await?;
        let mut usage = used(&quota.unwrap_or_default());
        let counts = [Kind::Function, Kind::Package, Kind::HTTPTrigger, Kind::TimeTrigger].map(async |kind| {
            let objects = self.cluster.of_kind(kind, namespace);
            let count = match objects.count_except(HIDDEN).await? {
                Some(count) => count,
                None => lifecycle::count_visible(&objects).await?,
            };
            Result::<_>::Ok(kind.quota().map(|resource| (resource, count)))
        });
        usage.extend(try_join_all(counts).await?.into_iter().flatten());
        Ok(usage)
    }

    /// A quota counts a create that then fails, and is put right only every five minutes or when its limits change.
    /// So this changes the limit of something that tenants never make.
    pub async fn recount(&self, namespace: &str) -> Result<()> {
        let patch = json!({"spec": {"hard": {"count/podtemplates": rand::random::<u16>().to_string()}}});
        self.cluster.of::<ResourceQuota>(namespace).merge(NAME, patch).await?;
        Ok(())
    }

    pub async fn set_limit(&self, namespace: &str, resource: Resource, limit: u64) -> Result<()> {
        let patch = json!({"spec": {"hard": {resource.as_str(): resource.quantity(limit)}}});
        self.cluster.of::<ResourceQuota>(namespace).merge(NAME, patch).await?;
        Ok(())
    }

    /// Kubernetes retries a refused pod ever more rarely, even once it fits. A write to its ReplicaSet forces a retry.
    pub async fn retry_refused_pods(&self, election: &Election) {
        loop {
            sleep(Duration::from_millis(500)).await;
            for namespace in self.cache.quota_changed.take().iter().filter(|_| election.is_leader()) {
                let followed = match self.profiles.suspension(namespace) {
                    _ if self.cache.tenant(namespace).is_none() => continue,
                    None => self.touch_failed_replica_sets(namespace).await,
                    // One may have started before Kubernetes enforced the limit of none.
                    Some(_) => Pods::of(&self.cluster, namespace).kill_all().await,
                };
                if let Err(error) = followed {
                    tracing::warn!(namespace, %error, "cannot bring the pods in line with the quota");
                }
            }
        }
    }

    async fn touch_failed_replica_sets(&self, namespace: &str) -> Result<()> {
        let store = self.cluster.of::<ReplicaSet>(namespace);
        for set in store.list::<ReplicaSet>("").await? {
            let conditions = set.status.and_then(|status| status.conditions).unwrap_or_default();
            if conditions.iter().any(|condition| condition.type_ == "ReplicaFailure") {
                store
                    .patch_metadata(api::name(&set.metadata), json!({"annotations": {UPDATED_AT.0: Utc::now()}}))
                    .await?;
            }
        }
        Ok(())
    }

    /// The resource whose limit one more pod of this size would exceed. Answered from memory.
    pub fn exceeded_by(&self, namespace: &str, size: PodSize) -> Option<Resource> {
        let usage = self.cache.quota_usage(namespace, NAME)?;
        let limits = self.limits(namespace);
        let exceeded =
            size.needs().into_iter().find(|(resource, need)| usage[resource] + need > limits.limit(*resource));
        exceeded.map(|(resource, _)| resource)
    }
}
