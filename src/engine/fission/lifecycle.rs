//! An object's states: unfinished while its create is under way, then visible, then retired or being deleted.

use std::time::Duration;

use chrono::Utc;
use fission_crds::Function;
use k8s_openapi::api::core::v1::Secret;
use kube::core::ObjectMeta;
use serde_json::json;

use super::api::{self, Cluster, Objects};
use crate::error::Result;
use crate::translate::annotations::{self, HIDDEN, RETIRED_AT, UNFINISHED};
use crate::translate::{Kind, WorkerConfig};

/// Whether it is neither retired nor being deleted.
pub fn is_live(meta: &ObjectMeta) -> bool {
    meta.deletion_timestamp.is_none() && RETIRED_AT.get(meta).is_none()
}

/// Whether the service may see it.
pub fn is_visible(meta: &ObjectMeta) -> bool {
    is_live(meta) && !UNFINISHED.is_set(meta) && annotations::label(meta, annotations::ROLE).is_none()
}

/// How many of them [`is_visible`] accepts, by reading them all.
pub async fn count_visible(objects: &Objects) -> Result<u64> {
    Ok(objects.metas("").await?.iter().filter(|meta| is_visible(meta)).count() as u64)
}

/// The objects that the Function names, if it is live.
pub fn used_by(function: &Function) -> impl Iterator<Item = (Kind, &str)> {
    let spec = &function.spec;
    std::iter::once((Kind::Environment, &*spec.environment.name))
        .chain(spec.package.packageref.iter().map(|package| (Kind::Package, &*package.name)))
        .chain(spec.secrets.iter().map(|secret| (Kind::Secret, &*secret.name)))
        .filter(|_| is_live(&function.metadata))
}

pub fn uses(function: &Function, kind: Kind, name: &str) -> bool {
    used_by(function).any(|used| used == (kind, name))
}

/// The configuration of a revision, also of a retired one.
pub async fn config(cluster: &Cluster, namespace: &str, revision: &str) -> Result<Option<WorkerConfig>> {
    let secret = cluster.of::<Secret>(namespace).get::<Secret>(revision).await?;
    Ok(secret.and_then(|secret| WorkerConfig::read(&secret)))
}

/// Whether it is a Function whose create was interrupted.
pub fn is_interrupted_create(meta: &ObjectMeta, orphan_age: Duration) -> bool {
    UNFINISHED.is_set(meta) && api::age(meta) > orphan_age
}

/// Hides the object, and has the sweep delete it after `--retire-delay`. An absent one is no error.
pub async fn retire(objects: &Objects, name: &str) -> Result<()> {
    let mut meta = ObjectMeta::default();
    RETIRED_AT.set_time(&mut meta, Some(Utc::now()));
    hide(objects, name, meta).await
}

/// Takes an object that has been deleted out of the count, if a finalizer keeps it.
pub async fn hide_deleted(objects: &Objects, deleted: &ObjectMeta) -> Result<()> {
    if deleted.finalizers.as_ref().is_none_or(Vec::is_empty) {
        return Ok(());
    }
    hide(objects, api::name(deleted), ObjectMeta { uid: deleted.uid.clone(), ..ObjectMeta::default() }).await
}

async fn hide(objects: &Objects, name: &str, mut patch: ObjectMeta) -> Result<()> {
    annotations::set_label(&mut patch, HIDDEN, "true");
    match objects.patch_metadata(name, json!(patch)).await {
        Err(error) if api::code(&error) != Some(404) => Err(error.into()),
        _ => Ok(()),
    }
}
