//! Labels that repeat what an object's annotations or spec say, since the API selects only by label.
//!
//! They are set on each write and removed on each read, so nothing above the engine sees them.

use kube::core::ObjectMeta;

use super::{api, lifecycle, pods};
use crate::translate::Object;
use crate::translate::annotations::{self, HIDDEN, ID, MADE_AT, POOL, UNFINISHED};

/// Whether a label can have this name as its value.
pub fn is_value(name: &str) -> bool {
    api::is_valid_name(name) && name.len() <= 63 && !name.ends_with(['-', '.'])
}

pub fn add(object: &mut Object) {
    // Fission selects a Deployment's pods by its Function's labels, so such a Function cannot lose one later.
    let keeps_labels = matches!(object, Object::Function(function) if !pods::is_pooled(function));
    let environment = match object {
        Object::Function(function) if !keeps_labels => Some(function.spec.environment.name.clone()),
        _ => None,
    };
    let meta = object.meta_mut();
    if !annotations::is_managed(meta) {
        return;
    }
    if let Some(id) = ID.parse::<uuid::Uuid>(meta) {
        annotations::set_label(meta, ID.0, &id.to_string());
    }
    if let Some(micros) = MADE_AT.parse::<u64>(meta) {
        annotations::set_label(meta, MADE_AT.0, &micros.to_string());
    }
    if let Some(name) = environment.filter(|name| is_value(name)) {
        annotations::set_label(meta, POOL, &name);
    }
    if !(lifecycle::is_visible(meta) || keeps_labels && UNFINISHED.is_set(meta)) {
        annotations::set_label(meta, HIDDEN, "true");
    }
}

pub fn remove(meta: &mut ObjectMeta) {
    if let Some(labels) = &mut meta.labels {
        labels.retain(|key, _| ![ID.0, MADE_AT.0, POOL, HIDDEN].contains(&key.as_str()));
    }
}
