//! A tenant's objects, in the Kubernetes API.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use futures_util::future::try_join_all;
use kube::api::DynamicObject;
use kube::core::ObjectMeta;
use uuid::Uuid;

use super::api::{self, Cluster};
use super::apply::{self, Change};
use super::cache::{Usage, WatchCache};
use super::{create::Creator, environments::Environments, labels, lifecycle};
use super::{quota::Quota, registration::Registrations};
use crate::auth::Tenant;
use crate::engine::{ObjectStore, Selector};
use crate::error::{Error, Result};
use crate::translate::annotations::{self, EXPIRES_AT, ID, MADE_AT};
use crate::translate::{Kind, Object, Write};

pub const NAMES_KEPT: u64 = 20_000;
/// For more, one list of all costs less.
const MAX_SELECTED: usize = 128;
/// A page reads this many more functions, for those whose deletion the watch has yet to see.
const PAGE_MARGIN: usize = 2;

pub struct Store {
    pub cluster: Cluster,
    pub cache: Arc<WatchCache>,
    pub quota: Arc<Quota>,
    pub creator: Arc<Creator>,
    pub environments: Environments,
    pub registrations: Arc<Registrations>,
    /// Replicas of the release that this one replaces cannot call the agent, and are gone by then.
    pub upgrade_from: Instant,
    /// Of the objects that were read lately, by their ids.
    pub names: moka::sync::Cache<Uuid, String>,
}

#[async_trait]
impl ObjectStore for Store {
    async fn get(&self, tenant: &Tenant, kind: Kind, name: &str) -> Result<Option<Object>> {
        if !api::is_valid_name(name) {
            return Ok(None);
        }
        let found: Option<DynamicObject> = self.cluster.of_kind(kind, tenant.namespace()).get(name).await?;
        let visible = found.filter(|object| lifecycle::is_visible(&object.metadata));
        visible.iter().for_each(|object| self.note_name(&object.metadata));
        let Some(mut object) = visible else { return Ok(None) };
        match kind {
            Kind::Function | Kind::HTTPTrigger | Kind::TimeTrigger => Ok(readable(kind, &mut object)),
            _ => typed(kind, &mut object).map(Some).map_err(Error::internal),
        }
    }

    async fn list(&self, tenant: &Tenant, kind: Kind) -> Result<Vec<Object>> {
        self.matching(tenant, kind, "").await
    }

    /// The API selects only by label. For the rest, memory suggests what to read.
    async fn select(&self, tenant: &Tenant, kind: Kind, selector: Selector<'_>) -> Result<Vec<Object>> {
        match selector {
            Selector::Functions(names) => self.labelled(tenant, kind, annotations::FUNCTION, names).await,
            Selector::Stems(stems) => {
                let labels: Vec<_> = stems.iter().map(|stem| annotations::stem_label(stem)).collect();
                self.labelled(tenant, kind, annotations::STEM, &labels).await
            }
            Selector::Id(id) => {
                if let Some(name) = self.names.get(&id)
                    && let Some(found) = self.get(tenant, kind, &name).await?
                    && ID.parse(found.meta()) == Some(id)
                {
                    return Ok(vec![found]);
                }
                self.matching_or_lacking(tenant, kind, ID.0, &format!("{}={id}", ID.0)).await
            }
            Selector::Expired(now) => {
                let names = self.cache.expired_functions(tenant.namespace(), now);
                if names.len() > MAX_SELECTED {
                    return self.list(tenant, kind).await;
                }
                Ok(try_join_all(names.iter().map(|name| self.get(tenant, kind, name)))
                    .await?
                    .into_iter()
                    .flatten()
                    .collect())
            }
            Selector::Package(name) => {
                let found = self.environments.users.of_package(tenant.namespace(), name).await?.into_iter();
                Ok(found.filter(|function| lifecycle::is_visible(&function.metadata)).map(Object::from).collect())
            }
            Selector::Newest { count, from, now } => self.newest(tenant, count as usize, from, now).await,
        }
    }

    async fn has_at_least(&self, tenant: &Tenant, kind: Kind, count: u64) -> Result<bool> {
        let objects = self.cluster.of_kind(kind, tenant.namespace());
        // That count includes the hidden ones.
        if objects.count().await?.is_some_and(|all| all < count) {
            return Ok(false);
        }
        Ok(lifecycle::count_visible(&objects).await? >= count)
    }

    async fn apply(&self, tenant: &Tenant, writes: Vec<Write>) -> Result<()> {
        let namespace = tenant.namespace();
        if writes.iter().any(apply::creates_function) {
            self.registrations.wait_until_served(namespace).await?;
        }
        let change = Change::new(&self.cluster, &self.creator, &self.environments, namespace);
        let outcome = change.apply(writes).await;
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

impl Store {
    async fn matching(&self, tenant: &Tenant, kind: Kind, labels: &str) -> Result<Vec<Object>> {
        let namespace = tenant.namespace();
        let mut found: Vec<DynamicObject> = self.cluster.of_kind(kind, namespace).list(labels).await?;
        found.retain(|object| lifecycle::is_visible(&object.metadata));
        found.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        found.iter().for_each(|object| self.note_name(&object.metadata));
        Ok(found.iter_mut().filter_map(|object| readable(kind, object)).collect())
    }

    /// Those with one of the values, and those without the label, as other tools and earlier releases make them.
    async fn labelled(&self, tenant: &Tenant, kind: Kind, label: &str, values: &[String]) -> Result<Vec<Object>> {
        if values.len() > MAX_SELECTED {
            return self.list(tenant, kind).await;
        }
        let values: Vec<_> = values.iter().filter(|value| labels::is_value(value)).map(String::as_str).collect();
        let (with, without) = (format!("{label} in ({})", values.join(",")), format!("!{label}"));
        let (with, without) =
            tokio::try_join!(self.matching(tenant, kind, &with), self.matching(tenant, kind, &without))?;
        Ok(with.into_iter().chain(without).collect())
    }

    /// Those that match, and those without the label, which an object gets at its first write by this release.
    async fn matching_or_lacking(&self, tenant: &Tenant, kind: Kind, label: &str, with: &str) -> Result<Vec<Object>> {
        // In this order, since one may get the label in between.
        let lacking = self.matching(tenant, kind, &format!("!{label}")).await?;
        let found = lacking.into_iter().chain(self.matching(tenant, kind, with).await?);
        let by_name: BTreeMap<_, _> = found.map(|object| (object.name().to_owned(), object)).collect();
        Ok(by_name.into_values().collect())
    }

    /// The watch suggests how far back to read. If that gives too few, all are read.
    async fn newest(
        &self,
        tenant: &Tenant,
        count: usize,
        from: Option<(DateTime<Utc>, &str)>,
        now: DateTime<Utc>,
    ) -> Result<Vec<Object>> {
        let mut times = self.cache.creation_times(tenant.namespace(), now);
        times.retain(|time| from.is_none_or(|(newest, _)| *time <= newest));
        times.sort_unstable();
        let oldest = times.into_iter().nth_back(count.saturating_add(PAGE_MARGIN));
        let after = oldest.map(|time| format!("{}>{}", MADE_AT.0, (time.timestamp_micros() - 1).max(0)));
        let before = from.map(|(time, _)| format!("{}<{}", MADE_AT.0, time.timestamp_micros() + 1));
        let range: Vec<_> = after.into_iter().chain(before).collect();
        if !range.is_empty() {
            let found = self.matching_or_lacking(tenant, Kind::Function, MADE_AT.0, &range.join(",")).await?;
            let is_wanted = |function: &&Object| {
                let made_at = annotations::made_at(function.meta());
                oldest <= Some(made_at)
                    && from.is_none_or(|from| (made_at, function.name()) <= from)
                    && EXPIRES_AT.parse::<DateTime<Utc>>(function.meta()).is_none_or(|end| end > now)
            };
            if oldest.is_none() || found.iter().filter(is_wanted).count() >= count {
                return Ok(found);
            }
        }
        self.list(tenant, Kind::Function).await
    }

    fn note_name(&self, meta: &ObjectMeta) {
        if let Some(id) = ID.parse(meta) {
            self.names.insert(id, api::name(meta).into());
        }
    }
}

/// One odd object that someone else made must not hide all the others.
fn readable(kind: Kind, object: &mut DynamicObject) -> Option<Object> {
    let outcome = typed(kind, object);
    let (namespace, name) = (object.metadata.namespace.as_deref(), api::name(&object.metadata));
    outcome.inspect_err(|error| tracing::warn!(namespace, ?kind, name, %error, "unreadable object")).ok()
}

fn typed(kind: Kind, object: &mut DynamicObject) -> serde_json::Result<Object> {
    // Noise to users, and an update that leaves it out keeps it.
    object.metadata.managed_fields = None;
    labels::remove(&mut object.metadata);
    Object::from_json(kind, &serde_json::to_string(object)?)
}
