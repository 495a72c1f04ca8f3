//! Creating, reading, changing and deleting functions.

use std::future::ready;

use k8s_openapi::api::core::v1::Secret;
use uuid::Uuid;

use super::{Catalog, Edit, Service, Upload, change::Preview, triggers::plan_route};
use crate::auth::Tenant;
use crate::code::entrypoint::default_entrypoint;
use crate::error::{Code, Error, Result};
use crate::model::{EnvVars, FunctionName, Language, Resource};
use crate::translate::{
    DEFAULT_TIMEOUT, FunctionChanges, FunctionView, Release, RouteChanges, RouteView, Translator, WorkerConfig,
};

#[derive(Clone)]
pub struct FunctionDetails {
    pub function: FunctionView,
    pub route: Option<RouteView>,
}

impl Service {
    pub async fn function_details(&self, tenant: &Tenant, key: &str) -> Result<FunctionDetails> {
        let catalog = self.catalog(tenant).await?;
        let function = catalog.function(key)?.clone();
        Ok(FunctionDetails { route: catalog.route_of(&function.name).cloned(), function })
    }

    pub async fn env_vars(&self, tenant: &Tenant, function: &FunctionView) -> Result<EnvVars> {
        Ok(self.config(tenant, function.revision.as_deref()).await?.map(|config| config.env).unwrap_or_default())
    }

    pub async fn create_function(
        &self,
        tenant: &Tenant,
        name: &FunctionName,
        language: Language,
        edit: Edit,
    ) -> Result<FunctionDetails> {
        let Edit { mut changes, route, source, .. } = edit;
        self.limits.check_changes(&changes)?;
        self.engine.runtime_version(language)?;
        changes.language = Some(language);
        changes.timeout.get_or_insert(self.limits.default_timeout(DEFAULT_TIMEOUT));
        let entrypoint = changes.entrypoint.get_or_insert_with(|| default_entrypoint(language).into()).clone();
        let upload = match source {
            Some(source) => Some(Upload::arrange(language, entrypoint, source).await?),
            None => None,
        };

        let translator = &self.translator(tenant);
        let plan = |catalog: &Catalog, release: Option<Release>| {
            // Another function's id is taken too, or that id would stop meaning that function.
            if catalog.function(name.as_str()).is_ok() {
                return Err(Error::already_exists("function", name.as_str()));
            }
            if catalog.functions.len() as u64 >= self.limits.quotas.limit(Resource::Functions) {
                return Err(self.limits.quotas.exceeded(Resource::Functions));
            }
            // The TTL starts now, however long the build took.
            let translator = &Translator { now: chrono::Utc::now(), ..*translator };
            let mut writes = translator.create_function(name, &changes, release)?;
            let (write, route) = plan_route(translator, catalog, name.as_str(), route.as_ref())?;
            writes.extend(write);
            Ok((writes, route))
        };
        let preview = self.preview(tenant).await?;
        plan(&preview.catalog, None)?;

        let id = translator.function_id();
        let created = async {
            let release = self.release_upload(tenant, id, name.as_str(), None, upload).await?;
            self.change(tenant, Some(preview), |catalog| ready(plan(&catalog, release.clone()))).await
        };
        let created = created.await;
        if is_refusal(&created) {
            self.forget(tenant, id).await;
        }
        Ok(FunctionDetails { route: created?, function: self.function(tenant, name.as_str()).await? })
    }

    pub async fn update_function(&self, tenant: &Tenant, key: &str, mut edit: Edit) -> Result<FunctionDetails> {
        let preview = self.preview(tenant).await?;
        let function = &preview.catalog.function(key)?.clone();
        let language = match edit.changes.language {
            Some(_) if function.package.is_some() => Some(self.language_of(tenant, function).await?),
            _ => function.language,
        };
        edit.fit(function, language)?;
        let Edit { changes, route, source, .. } = edit;
        self.limits.check_changes(&changes)?;
        plan_route(&self.translator(tenant), &preview.catalog, &function.name, route.as_ref())?;

        // An entrypoint belongs to a version: Go compiles it in, and a rollback brings it back.
        let moved = changes.entrypoint.as_ref().is_some_and(|entrypoint| *entrypoint != function.entrypoint);
        let source = match source {
            None if moved && self.is_building(tenant, function.id).await? => {
                return Err(Error::new(
                    Code::NotReady,
                    "an upload is still building; change the entrypoint after that",
                ));
            }
            None if moved && function.version.is_some() => Some(self.source(tenant, function).await?),
            source => source,
        };
        let upload = match source {
            Some(source) => Some(self.arrange_for(tenant, function, &changes, source).await?),
            None => None,
        };
        let release = self.release_upload(tenant, function.id, &function.name, function.version, upload).await?;
        let version = release.as_ref().map(|release| release.version);
        let updated = self.write_function(tenant, Some(preview), function.id, &changes, route.as_ref(), release).await;
        if let Some(version) = version.filter(|_| is_refusal(&updated)) {
            self.records.discard_version(tenant, function.id, version).await.ok();
        }
        Ok(FunctionDetails { route: updated?, function: self.function(tenant, &function.name).await? })
    }

    /// Makes a stored version the one that runs. Nothing is built.
    pub async fn activate(&self, tenant: &Tenant, key: &str, number: u32) -> Result<FunctionView> {
        let function = self.function(tenant, key).await?;
        let release = self.release_version(tenant, &function, number).await?;
        self.records.await_no_version(tenant, function.id).await?;
        self.write_function(tenant, None, function.id, &FunctionChanges::default(), None, Some(release)).await?;
        self.function(tenant, &function.name).await
    }

    pub async fn delete_function(&self, tenant: &Tenant, key: &str) -> Result<FunctionView> {
        let plan = |catalog: Catalog| async move {
            let function = catalog.function(key)?;
            Ok((catalog.deletion(&self.translator(tenant), function), function.clone()))
        };
        let function = self.change(tenant, None, plan).await?;
        self.forget(tenant, function.id).await;
        Ok(function)
    }

    /// By id, so that a change never lands on a later function of the same name. Returns the route that it has now.
    async fn write_function(
        &self,
        tenant: &Tenant,
        preview: Option<Preview>,
        id: Uuid,
        changes: &FunctionChanges,
        route: Option<&RouteChanges>,
        release: Option<Release>,
    ) -> Result<Option<RouteView>> {
        let release = &release;
        let plan = |catalog: Catalog| async move {
            let (translator, function) = (self.translator(tenant), catalog.function(&id.to_string())?);
            let config = self.config(tenant, function.revision.as_deref()).await?;
            // Without its Secret the function would lose its entrypoint and variables.
            if config.is_none() && function.revision.is_some() && release.is_none() {
                return Err(Error::new(
                    Code::Conflict,
                    "the function's configuration is missing; deploy its code again",
                ));
            }
            let mut writes = translator.update_function(function, &catalog.routes, config, changes, release.clone())?;
            let (write, route) = plan_route(&translator, &catalog, &function.name, route)?;
            writes.extend(write);
            Ok((writes, route))
        };
        let route = self.change(tenant, preview, plan).await?;
        if let Some(release) = release {
            // Old versions that cannot be removed now go at the next deploy.
            self.records.prune_versions(tenant, id, release.version).await.ok();
        }
        Ok(route)
    }

    pub(super) async fn config(&self, tenant: &Tenant, revision: Option<&str>) -> Result<Option<WorkerConfig>> {
        let Some(revision) = revision else { return Ok(None) };
        Ok(self.engine.read::<Secret>(tenant, revision).await?.as_ref().and_then(WorkerConfig::read))
    }
}

/// Whether nothing was written. When the store gave no answer, the change may have taken effect.
fn is_refusal<T>(result: &Result<T>) -> bool {
    result.as_ref().is_err_and(|error| error.code != Code::Unreachable)
}
