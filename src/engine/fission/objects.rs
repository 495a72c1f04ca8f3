//! A tenant's objects, in the Kubernetes API.

use std::{sync::Arc, time::Instant};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use kube::api::DynamicObject;

use super::api::{self, Cluster};
use super::apply::{self, Change};
use super::cache::{Usage, WatchCache};
use super::{create::Creator, environments::Environments, lifecycle, quota::Quota, registration::Registrations};
use crate::auth::Tenant;
use crate::engine::ObjectStore;
use crate::error::{Error, Result};
use crate::translate::{Kind, Object, Write};

pub struct Store {
    pub cluster: Cluster,
    pub cache: Arc<WatchCache>,
    pub quota: Arc<Quota>,
    pub creator: Arc<Creator>,
    pub environments: Environments,
    pub registrations: Arc<Registrations>,
    /// Replicas of the release that this one replaces cannot call the agent, and are gone by then.
    pub upgrade_from: Instant,
}

#[async_trait]
impl ObjectStore for Store {
    async fn get(&self, tenant: &Tenant, kind: Kind, name: &str) -> Result<Option<Object>> {
        if !api::is_valid_name(name) {
            return Ok(None);
        }
        let found: Option<DynamicObject> = self.cluster.of_kind(kind, tenant.namespace()).get(name).await?;
        let visible = found.filter(|object| lifecycle::is_visible(&object.metadata));
        visible.map(|mut object| typed(kind, &mut object).map_err(Error::internal)).transpose()
    }

    async fn list(&self, tenant: &Tenant, kind: Kind) -> Result<Vec<Object>> {
        let namespace = tenant.namespace();
        let mut found: Vec<DynamicObject> = self.cluster.of_kind(kind, namespace).list("").await?;
        found.retain(|object| lifecycle::is_visible(&object.metadata));
        found.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        // One odd object that someone else made must not hide all the others.
        let readable = found.iter_mut().filter_map(|object| {
            let name = api::name(&object.metadata).to_owned();
            typed(kind, object)
                .inspect_err(|error| tracing::warn!(namespace, ?kind, name, %error, "unreadable object"))
                .ok()
        });
        Ok(readable.collect())
    }

    async fn apply(&self, tenant: &Tenant, writes: Vec<Write>) -> Result<()> {
        let namespace = tenant.namespace();
        if writes.iter().any(apply::creates_function) {
            self.registrations.wait_until_served(namespace).await?;
        }
        let outcome = Change::new(&self.cluster, &self.creator, &self.environments, namespace).apply(writes).await;
        self.cache.to_sweep.add(namespace);
        outcome
    }

    async fn usage(&self, tenant: &Tenant) -> Result<Usage> {
        self.quota.usage(tenant.namespace()).await
    }

    async fn tenants_to_reap(&self, now: DateTime<Utc>) -> Result<Vec<Tenant>> {
        Ok(self.cache.tenants_to_reap(now))
    }

    async fn tenants_to_upgrade(&self) -> Result<Vec<Tenant>> {
        if Instant::now() < self.upgrade_from {
            return Ok(Vec::new());
        }
        Ok(self.cache.to_upgrade.take().iter().filter_map(|namespace| self.cache.tenant(namespace)).collect())
    }
}

fn typed(kind: Kind, object: &mut DynamicObject) -> serde_json::Result<Object> {
    // Noise to users, and an update that leaves it out keeps it.
    object.metadata.managed_fields = None;
    Object::from_json(kind, &serde_json::to_string(object)?)
}
