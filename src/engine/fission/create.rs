//! Creating one object, when the cluster lags: a finalizer holds its name, or its quota has not caught up.

use std::time::Duration;

use kube::core::{ObjectMeta, Status};
use tokio::time::Instant;

use super::api::{self, Objects};
use super::{FissionEngine, furnish, objects};
use crate::error::{Code, Error, Result, quoted};
use crate::translate::Object;
use crate::translate::annotations::{RETIRED_AT, UNFINISHED};

/// How long a quota gets to catch up by itself.
const RECOUNT_AFTER: Duration = Duration::from_secs(2);

pub fn lingering(noun: &str, name: &str) -> Error {
    let message = format!("Fission has not finished deleting the {noun} {}; try again shortly", quoted(name));
    Error::new(Code::Unreachable, message)
}

/// What stands in the way of a create.
enum Obstacle {
    /// It should clear by itself; this is the error if it does not.
    Passing(Error),
    /// Likewise, though the quota may have to be counted again.
    Miscounted(Error),
    Final(Error),
}

impl FissionEngine {
    pub(super) async fn create(&self, namespace: &str, object: &Object) -> Result<ObjectMeta> {
        let store = self.cluster.of_kind(object.kind(), namespace);
        let (mut patience, mut recount_at) = (self.patience(), Instant::now() + RECOUNT_AFTER);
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
            let obstacle = if status.is_already_exists() {
                let obstacle = self.name_taken(&store, object).await?;
                // The quota counts a create that fails like this, so it is not repeated while the name is held.
                while matches!(obstacle, Obstacle::Passing(_))
                    && store.meta(object.name()).await?.is_some_and(|holder| holder.deletion_timestamp.is_some())
                    && patience.wait().await
                {}
                obstacle
            } else if status.is_forbidden() && status.message.contains("exceeded quota") {
                self.quota_full(&store, object, &status).await?
            } else if status.is_conflict() || status.message.contains("status unknown for quota") {
                // Parallel creates collide on the quota's count, and a new quota has none yet.
                Obstacle::Miscounted(Error::new(
                    Code::Unreachable,
                    "the cluster has not counted this tenant's quota yet",
                ))
            } else {
                Obstacle::Final(api::ClusterError(kube::Error::Api(status)).into())
            };
            if matches!(obstacle, Obstacle::Miscounted(_)) && Instant::now() >= recount_at {
                self.recount(namespace).await?;
                recount_at = Instant::now() + RECOUNT_AFTER;
            }
            match obstacle {
                Obstacle::Passing(_) | Obstacle::Miscounted(_) if patience.wait().await => {}
                Obstacle::Passing(error) | Obstacle::Miscounted(error) | Obstacle::Final(error) => return Err(error),
            }
        }
    }

    async fn name_taken(&self, store: &Objects, object: &Object) -> Result<Obstacle> {
        let (noun, name) = (object.kind().noun(), object.name());
        let Some(holder) = store.meta(name).await?.filter(|holder| holder.deletion_timestamp.is_none()) else {
            return Ok(Obstacle::Passing(lingering(noun, name)));
        };
        if RETIRED_AT.get(&holder).is_some() || self.is_abandoned(&holder) || has_former_owner(&holder, object.meta()) {
            store.delete(&holder).await?;
            return Ok(Obstacle::Passing(lingering(noun, name)));
        }
        Ok(Obstacle::Final(if UNFINISHED.is_set(&holder) {
            Error::new(Code::AlreadyExists, format!("{noun} {} already exists: it is being created", quoted(name)))
        } else {
            Error::already_exists(noun, name)
        }))
    }

    /// Whether it is a Function whose create was cut short.
    pub(super) fn is_abandoned(&self, meta: &ObjectMeta) -> bool {
        UNFINISHED.is_set(meta) && api::age(meta) > self.settings.orphan_age
    }

    async fn quota_full(&self, store: &Objects, object: &Object, refusal: &Status) -> Result<Obstacle> {
        // An adopted namespace may have other quotas than ours.
        let limited = refusal.message.rsplit_once("limited: ").and_then(|(_, limit)| limit.split_once('='));
        let (name, limit) = limited.unwrap_or(("of the cluster", "unknown"));
        let Some(resource) = object.kind().quota().filter(|resource| resource.as_str() == name) else {
            return Ok(Obstacle::Final(Error::quota(name, limit)));
        };
        let found = store.metas("").await?;
        if found.iter().any(|meta| api::name(meta) == object.name() && objects::is_present(meta)) {
            return self.name_taken(store, object).await;
        }
        let staying = found.iter().filter(|meta| objects::is_staying(meta) && !self.is_abandoned(meta)).count();
        if staying as u64 >= self.quotas.limit(resource) {
            return Ok(Obstacle::Final(self.quotas.exceeded(resource)));
        }
        // Our own quota may only be slow to take a raised setting.
        let bound = resource.parse(limit).unwrap_or_default();
        if staying as u64 >= bound && !refusal.message.contains(&format!("exceeded quota: {},", furnish::NAME)) {
            return Ok(Obstacle::Final(Error::quota(name, limit)));
        }
        // With fewer objects than that, it is only the count that lags behind a delete.
        if found.len() as u64 >= bound {
            let spare = found.iter().filter(|meta| RETIRED_AT.get(meta).is_some() || self.is_abandoned(meta));
            if let Some(oldest) = spare.min_by_key(|meta| RETIRED_AT.get(meta)) {
                store.delete(oldest).await?;
            }
        }
        Ok(Obstacle::Miscounted(Error::quota(name, limit)))
    }
}

/// Whether `holder` belonged to an earlier function of the same name, and the garbage collector has yet to see it.
fn has_former_owner(holder: &ObjectMeta, new: &ObjectMeta) -> bool {
    let is_former = |old: &_| new.owner_references.iter().flatten().any(|new| api::is_namesake(old, new));
    holder.owner_references.iter().flatten().any(is_former)
}
