//! Where a function's settings are stored in its Function.

use chrono::{DateTime, Utc};
use fission_crds::{Function, FunctionSpec};

use super::annotations;
use crate::model::{DEFAULT_TIMEOUT, FunctionChanges, FunctionSettings, HandlerStyle, Language};

pub(super) fn read(function: &Function, default_memory_mb: u32) -> FunctionSettings {
    let (meta, spec) = (&function.metadata, &function.spec);
    FunctionSettings {
        description: annotations::DESCRIPTION.parse(meta).unwrap_or_default(),
        project: annotations::PROJECT.parse(meta).unwrap_or_default(),
        entrypoint: annotations::ENTRYPOINT.get(meta).unwrap_or(&spec.package.function_name).into(),
        handler_style: annotations::HANDLER_STYLE.parse(meta).unwrap_or_default(),
        concurrency: concurrency_of(function),
        timeout: timeout_of(spec),
        memory_mb: annotations::MEMORY_MB.parse(meta).unwrap_or(default_memory_mb),
        public_route: annotations::PUBLIC_ROUTE.is_set(meta),
        expires_at: annotations::EXPIRES_AT.parse(meta),
    }
}

/// All but public access and the variables, which involve other objects.
pub(super) fn write(function: &mut Function, changes: &FunctionChanges, now: DateTime<Utc>) {
    let meta = &mut function.metadata;
    for (annotation, value) in [
        (annotations::RUNTIME, changes.runtime.clone()),
        (annotations::DESCRIPTION, changes.description.clone()),
        (annotations::PROJECT, changes.project.clone()),
        (annotations::ENTRYPOINT, changes.entrypoint.clone()),
        (annotations::HANDLER_STYLE, changes.handler_style.map(|style| style.to_string())),
        (annotations::CONCURRENCY, changes.concurrency.map(|calls| calls.to_string())),
        (annotations::MEMORY_MB, changes.memory_mb.map(|memory_mb| memory_mb.to_string())),
    ] {
        if value.is_some() {
            annotation.set(meta, value);
        }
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

/// PHP runs one call in a process.
pub(super) fn concurrency_of(function: &Function) -> u32 {
    let meta = &function.metadata;
    if annotations::LANGUAGE.parse(meta) == Some(Language::Php) {
        return 1;
    }
    let style: HandlerStyle = annotations::HANDLER_STYLE.parse(meta).unwrap_or_default();
    annotations::CONCURRENCY.parse(meta).unwrap_or(style.default_concurrency())
}
