//! An object's states: unfinished while its create is under way, then visible, then retired or being deleted.

use std::time::Duration;

use chrono::Utc;
use fission_crds::Function;
use k8s_openapi::api::core::v1::Secret;
use kube::core::ObjectMeta;
use serde_json::json;

use super::api::{self, Cluster, Objects};
use crate::error::Result;
use crate::translate::annotations::{self, RETIRED_AT, UNFINISHED};
use crate::translate::{Kind, WorkerConfig};

/// Whether it is neither retired nor being deleted.
pub fn is_live(meta: &ObjectMeta) -> bool {
    meta.deletion_timestamp.is_none() && RETIRED_AT.get(meta).is_none()
}

/// Whether the service may see it.
pub fn is_visible(meta: &ObjectMeta) -> bool {
    is_live(meta) && !UNFINISHED.is_set(meta) && annotations::label(meta, annotations::ROLE).is_none()
}

/// Whether the Function is live and names this object.
pub fn uses(function: &Function, kind: Kind, name: &str) -> bool {
    let spec = &function.spec;
    is_live(&function.metadata)
        && match kind {
            Kind::Environment => spec.environment.name == name,
            Kind::Package => spec.package.packageref.as_ref().is_some_and(|package| package.name == name),
            Kind::Secret => spec.secrets.iter().any(|secret| secret.name == name),
            Kind::Function | Kind::HTTPTrigger | Kind::TimeTrigger => false,
        }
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
    match objects.patch_metadata(name, json!(meta)).await {
        Err(error) if api::code(&error) != Some(404) => Err(error.into()),
        _ => Ok(()),
    }
}
