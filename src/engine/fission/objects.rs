//! Reading a tenant's objects, and which of them count as present.

use fission_crds::Function;
use kube::{api::DynamicObject, core::ObjectMeta};

use super::{FissionEngine, api};
use crate::error::{Error, Result};
use crate::translate::annotations::{self, RETIRED_AT, UNFINISHED};
use crate::translate::{Kind, Object};

/// Whether the object is, or is about to be, in use: not on its way out.
pub fn is_staying(meta: &ObjectMeta) -> bool {
    meta.deletion_timestamp.is_none() && RETIRED_AT.get(meta).is_none()
}

/// Whether the rules above the engine may see it.
pub fn is_present(meta: &ObjectMeta) -> bool {
    is_staying(meta) && !UNFINISHED.is_set(meta) && annotations::label(meta, annotations::ROLE).is_none()
}

/// Whether the Function names this object, and is not on its way out.
pub fn uses(function: &Function, kind: Kind, name: &str) -> bool {
    let spec = &function.spec;
    is_staying(&function.metadata)
        && match kind {
            Kind::Environment => spec.environment.name == name,
            Kind::Package => spec.package.packageref.as_ref().is_some_and(|package| package.name == name),
            Kind::Secret => spec.secrets.iter().any(|secret| secret.name == name),
            Kind::Function | Kind::HTTPTrigger | Kind::TimeTrigger => false,
        }
}

/// No object has any other kind of name, and one would change the meaning of a request's path.
pub fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.len() <= 253
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'))
}

impl FissionEngine {
    pub(super) async fn get_object(&self, namespace: &str, kind: Kind, name: &str) -> Result<Option<Object>> {
        if !is_name(name) {
            return Ok(None);
        }
        let found: Option<DynamicObject> = self.cluster.of_kind(kind, namespace).get(name).await?;
        let present = found.filter(|object| is_present(&object.metadata));
        present.map(|mut object| typed(kind, &mut object).map_err(Error::internal)).transpose()
    }

    pub(super) async fn list_objects(&self, namespace: &str, kind: Kind) -> Result<Vec<Object>> {
        let mut found: Vec<DynamicObject> = self.cluster.of_kind(kind, namespace).list("").await?;
        found.retain(|object| is_present(&object.metadata));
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
}

fn typed(kind: Kind, object: &mut DynamicObject) -> serde_json::Result<Object> {
    // Noise to users, and an update that leaves it out keeps it.
    object.metadata.managed_fields = None;
    Object::from_json(kind, &serde_json::to_string(object)?)
}
