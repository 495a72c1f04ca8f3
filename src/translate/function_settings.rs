//! Where a function's settings are stored in its Function.

use chrono::{DateTime, Utc};
use fission_crds::{Function, FunctionSpec};
use kube::core::ObjectMeta;

use super::annotations;
use crate::model::{DEFAULT_TIMEOUT, FunctionChanges, FunctionSettings, HandlerStyle, Language, Packaging};

pub(super) fn read(function: &Function, default_memory_mb: u32) -> FunctionSettings {
    let (meta, spec) = (&function.metadata, &function.spec);
    FunctionSettings {
        description: annotations::DESCRIPTION.parse(meta).unwrap_or_default(),
        project: annotations::PROJECT.parse(meta).unwrap_or_default(),
        entrypoint: annotations::ENTRYPOINT.get(meta).unwrap_or(&spec.package.function_name).into(),
        handler_style: style_of(meta),
        packaging: annotations::PACKAGING.parse(meta).unwrap_or_default(),
        concurrency: concurrency_of(function),
        timeout: timeout_of(spec),
        memory_mb: annotations::MEMORY_MB.parse(meta).unwrap_or(default_memory_mb),
        public_route: annotations::PUBLIC_ROUTE.is_set(meta),
        expires_at: annotations::EXPIRES_AT.parse(meta),
        on_failure: annotations::ON_FAILURE.parse(meta).unwrap_or_default(),
    }
}

/// All but public access and the variables, which involve other objects. The language has been written.
pub(super) fn write(function: &mut Function, changes: &FunctionChanges, now: DateTime<Utc>) {
    let meta = &mut function.metadata;
    for (annotation, value) in [
        (annotations::RUNTIME, changes.runtime.clone()),
        (annotations::DESCRIPTION, changes.description.clone()),
        (annotations::PROJECT, changes.project.clone()),
        (annotations::ENTRYPOINT, changes.entrypoint.clone()),
        (annotations::HANDLER_STYLE, changes.handler_style.map(|style| style.to_string())),
        (annotations::DEFAULT_STYLE, changes.default_style.map(|style| style.to_string())),
        (annotations::MEMORY_MB, changes.memory_mb.map(|memory_mb| memory_mb.to_string())),
    ] {
        if value.is_some() {
            annotation.set(meta, value);
        }
    }
    if let Some(packaging) = changes.packaging {
        annotations::PACKAGING.set(meta, (packaging != Packaging::default()).then_some(packaging));
    }
    if let Some(calls) = changes.concurrency {
        // The style's default is not stored, so that it goes on following the style after it was read and sent back.
        let style: Option<HandlerStyle> = annotations::HANDLER_STYLE.parse(meta);
        let default = style.map(|style| style.default_concurrency(annotations::LANGUAGE.parse(meta)));
        annotations::CONCURRENCY.set(meta, Some(calls).filter(|calls| Some(*calls) != default));
    }
    if let Some(name) = &changes.on_failure {
        annotations::ON_FAILURE.set(meta, Some(name).filter(|name| !name.is_empty()));
    }
    if let Some(ttl) = changes.ttl {
        annotations::EXPIRES_AT.set_time(meta, ttl.map(|ttl| ttl.ends(now)));
    }
    function.spec.function_timeout = changes.timeout.or(function.spec.function_timeout);
}

/// Seconds. Fission reads 0 as none.
pub(super) fn timeout_of(spec: &FunctionSpec) -> u32 {
    spec.function_timeout.filter(|seconds| *seconds > 0).unwrap_or(DEFAULT_TIMEOUT)
}

pub(super) fn style_of(meta: &ObjectMeta) -> HandlerStyle {
    annotations::HANDLER_STYLE.parse(meta).or_else(|| annotations::DEFAULT_STYLE.parse(meta)).unwrap_or_default()
}

pub(super) fn concurrency_of(function: &Function) -> u32 {
    let (meta, language) = (&function.metadata, annotations::LANGUAGE.parse(&function.metadata));
    // A function may have become PHP after its concurrency was set.
    let stored = annotations::CONCURRENCY.parse(meta).filter(|_| language != Some(Language::Php));
    stored.unwrap_or_else(|| style_of(meta).default_concurrency(language))
}
