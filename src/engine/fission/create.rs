//! Creating one object, when the cluster lags: a finalizer holds its name, or its quota has not caught up.

use std::{sync::Arc, time::Duration};

use kube::core::{ObjectMeta, Status};
use tokio::time::Instant;

use super::api::{self, Cluster, Objects};
use super::quota::{self, Quota};
use super::{labels, lifecycle, retry, settings::FissionSettings};
use crate::error::{Code, Error, Result, quoted};
use crate::model::{self, Resource};
use crate::translate::Object;
use crate::translate::annotations::{RETIRED_AT, UNFINISHED, is_candidate, is_check};

/// How long a quota gets to catch up by itself.
const RECOUNT_AFTER: Duration = Duration::from_secs(2);

pub fn still_deleting(noun: &str, name: &str) -> Error {
    let message = format!("Fission has not finished deleting the {noun} {}; try again shortly", quoted(name));
    Error::new(Code::Unreachable, message)
}

/// Why a create was refused.
enum Refusal {
    /// It should clear by itself; this is the error if it does not.
    Transient(Error),
    /// Likewise, though the quota may have to be counted again.
    StaleQuota(Error),
    Permanent(Error),
}

pub struct Creator {
    pub cluster: Cluster,
    pub settings: Arc<FissionSettings>,
    pub quota: Arc<Quota>,
}

impl Creator {
    pub async fn create(&self, namespace: &str, object: &mut Object) -> Result<ObjectMeta> {
        labels::add(object);
        let mut raised = None;
        let created = self.create_in_quota(namespace, object, &mut raised).await;
        if let Some(resource) = raised {
            self.quota.set_limit(namespace, resource, self.quota.limits(namespace).limit(resource)).await?;
        }
        created
    }

    /// A load check's and a candidate's objects are not the tenant's, so a quota that they fill is `raised`.
    async fn create_in_quota(
        &self,
        namespace: &str,
        object: &Object,
        raised: &mut Option<Resource>,
    ) -> Result<ObjectMeta> {
        let store = self.cluster.of_kind(object.kind(), namespace);
        let (mut backoff, mut recount_at) =
            (retry::backoff(self.settings.cluster_timeout), Instant::now() + RECOUNT_AFTER);
        loop {
            let status = match store.create(object).await {
                Ok(created) => {
                    // From v1.25 the status is dropped here, and no pod can load the Package until it has one.
                    if let Object::Package(package) = object
                        && package.status.is_some()
                        && created.data["status"]["buildstatus"].is_null()
                    {
                        store.set_status(object.name(), &package.status).await?;
                    }
                    return Ok(created.metadata);
                }
                Err(api::ClusterError(kube::Error::Api(status))) => status,
                Err(error) => return Err(error.into()),
            };
            let refusal = if status.is_already_exists() {
                let refusal = self.name_taken(&store, object).await?;
                // The quota counts a create that fails like this, so it is not repeated while the name is held.
                if matches!(refusal, Refusal::Transient(_)) {
                    retry::poll(&mut backoff, || deletion_finished(&store, object.name())).await?;
                }
                refusal
            } else if let Some(resource) = object.kind().quota().filter(|_| is_own_quota(&status))
                && let Some(used) = self.used_if_exempt(namespace, &store, object, resource).await?
            {
                self.quota
                    .set_limit(
                        namespace,
                        *raised.insert(resource),
                        self.quota.limits(namespace).limit(resource).max(used + 1),
                    )
                    .await?;
                Refusal::StaleQuota(self.quota.limits(namespace).exceeded(resource))
            } else if status.is_forbidden() && status.message.contains("exceeded quota") {
                self.quota_full(namespace, &store, object, &status).await?
            } else if status.is_conflict() || status.message.contains("status unknown for quota") {
                // Parallel creates collide on the quota's count, and a new quota has none yet.
                Refusal::StaleQuota(Error::new(
                    Code::Unreachable,
                    "the cluster has not counted this tenant's quota yet",
                ))
            } else {
                Refusal::Permanent(api::ClusterError(kube::Error::Api(status)).into())
            };
            if matches!(refusal, Refusal::StaleQuota(_)) && Instant::now() >= recount_at {
                self.quota.recount(namespace).await?;
                recount_at = Instant::now() + RECOUNT_AFTER;
            }
            match refusal {
                Refusal::Transient(_) | Refusal::StaleQuota(_) if retry::wait(&mut backoff).await => {}
                Refusal::Transient(error) | Refusal::StaleQuota(error) | Refusal::Permanent(error) => {
                    return Err(error);
                }
            }
        }
    }

    /// How many objects the cluster counts, if this one needs no room in the quota, or has it but for candidates.
    async fn used_if_exempt(
        &self,
        namespace: &str,
        store: &Objects,
        object: &Object,
        resource: Resource,
    ) -> Result<Option<u64>> {
        let found = store.metas("").await?;
        let has_room = self.counted(&found) < self.quota.limits(namespace).limit(resource);
        let is_exempt = is_uncounted(object.meta()) || (has_room && found.iter().any(is_candidate));
        Ok(is_exempt.then_some(found.len() as u64))
    }

    /// How many of them are the tenant's.
    fn counted(&self, found: &[ObjectMeta]) -> u64 {
        let counts =
            |meta: &&ObjectMeta| lifecycle::is_live(meta) && !is_uncounted(meta) && !self.is_interrupted_create(meta);
        found.iter().filter(counts).count() as u64
    }

    async fn name_taken(&self, store: &Objects, object: &Object) -> Result<Refusal> {
        let (noun, name) = (object.kind().noun(), object.name());
        let Some(holder) = store.meta(name).await?.filter(|holder| holder.deletion_timestamp.is_none()) else {
            return Ok(Refusal::Transient(still_deleting(noun, name)));
        };
        if RETIRED_AT.get(&holder).is_some()
            || self.is_interrupted_create(&holder)
            || has_former_owner(&holder, object.meta())
        {
            store.delete(&holder).await?;
            return Ok(Refusal::Transient(still_deleting(noun, name)));
        }
        Ok(Refusal::Permanent(if UNFINISHED.is_set(&holder) {
            Error::new(Code::AlreadyExists, format!("{noun} {} already exists: it is being created", quoted(name)))
        } else {
            Error::already_exists(noun, name)
        }))
    }

    fn is_interrupted_create(&self, meta: &ObjectMeta) -> bool {
        lifecycle::is_interrupted_create(meta, self.settings.orphan_age)
    }

    async fn quota_full(&self, namespace: &str, store: &Objects, object: &Object, status: &Status) -> Result<Refusal> {
        // An adopted namespace may have other quotas than ours.
        let limited = status.message.rsplit_once("limited: ").and_then(|(_, limit)| limit.split_once('='));
        let (name, limit) = limited.unwrap_or(("of the cluster", "unknown"));
        let Some(resource) = object.kind().quota().filter(|resource| resource.as_str() == name) else {
            return Ok(Refusal::Permanent(Error::quota(name, limit)));
        };
        let found = store.metas("").await?;
        if found.iter().any(|meta| api::name(meta) == object.name() && lifecycle::is_visible(meta)) {
            return self.name_taken(store, object).await;
        }
        let live = self.counted(&found);
        if live >= self.quota.limits(namespace).limit(resource) {
            return Ok(Refusal::Permanent(self.quota.limits(namespace).exceeded(resource)));
        }
        // Our own quota may only be slow to take a raised setting.
        let bound = resource.parse(limit).unwrap_or_default();
        let exceeded = model::Quota::Of(resource).exceeded(bound);
        if live >= bound && !is_own_quota(status) {
            return Ok(Refusal::Permanent(exceeded));
        }
        // With fewer objects than that, it is only the count that lags behind a delete.
        if found.len() as u64 >= bound {
            let deletable =
                found.iter().filter(|meta| RETIRED_AT.get(meta).is_some() || self.is_interrupted_create(meta));
            if let Some(oldest) = deletable.min_by_key(|meta| RETIRED_AT.get(meta)) {
                store.delete(oldest).await?;
            }
        }
        Ok(Refusal::StaleQuota(exceeded))
    }
}

fn is_uncounted(meta: &ObjectMeta) -> bool {
    is_check(meta) || is_candidate(meta)
}

fn is_own_quota(status: &Status) -> bool {
    status.message.contains(&format!("exceeded quota: {},", quota::NAME))
}

/// `None` while an object of this name is being deleted.
async fn deletion_finished(store: &Objects, name: &str) -> Result<Option<()>> {
    Ok(store.meta(name).await?.is_none_or(|holder| holder.deletion_timestamp.is_none()).then_some(()))
}

/// Whether `holder` belonged to an earlier function of the same name, and the garbage collector has yet to see it.
fn has_former_owner(holder: &ObjectMeta, new: &ObjectMeta) -> bool {
    let is_former = |old: &_| new.owner_references.iter().flatten().any(|new| api::is_recreated(old, new));
    holder.owner_references.iter().flatten().any(is_former)
}
