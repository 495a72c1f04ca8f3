//! Creating, reading, changing and deleting functions.

use k8s_openapi::api::core::v1::Secret;
use uuid::Uuid;

use super::{Catalog, Service, Source, Upload};
use crate::auth::Tenant;
use crate::code::entrypoint::default_entrypoint;
use crate::engine::Write;
use crate::error::{Code, Error, Result, quoted};
use crate::model::{EnvVars, FunctionName, Language, Resource};
use crate::translate::{
    DEFAULT_TIMEOUT, FunctionChanges, FunctionView, Release, RouteChanges, RouteView, Translator, WorkerConfig,
};

/// What one request sets, of all that a function has.
#[derive(Clone, Default)]
pub struct Edit {
    pub changes: FunctionChanges,
    /// `Some` gives the function a route if it has none.
    pub route: Option<RouteChanges>,
    pub source: Option<Source>,
}

#[derive(Clone)]
pub struct FunctionDetails {
    pub function: FunctionView,
    pub route: Option<RouteView>,
}

impl Service {
    pub async fn function(&self, tenant: &Tenant, key: &str) -> Result<FunctionDetails> {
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
        let Edit { mut changes, route, source } = edit;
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
            let mut writes = translator.create_function(name, &changes, release);
            writes.extend(route_write(translator, catalog, name.as_str(), route.as_ref())?);
            Ok((writes, ()))
        };
        // A refusal should not have to wait for a build, or leave a version to be taken back.
        plan(&self.catalog(tenant).await?, None)?;

        let id = translator.function_id();
        let created = async {
            let release = self.release_upload(tenant, id, name.as_str(), upload).await?;
            self.change(tenant, |catalog| std::future::ready(plan(&catalog, release.clone()))).await
        };
        let created = created.await;
        if is_refusal(&created) {
            self.forget(tenant, id).await;
        }
        created?;
        self.function(tenant, name.as_str()).await
    }

    pub async fn update_function(&self, tenant: &Tenant, key: &str, edit: Edit) -> Result<FunctionDetails> {
        let Edit { mut changes, route, source } = edit;
        self.limits.check_changes(&changes)?;
        let catalog = self.catalog(tenant).await?;
        let function = catalog.function(key)?;
        route_write(&self.translator(tenant), &catalog, &function.name, route.as_ref())?;
        changes.language = changes.language.filter(|language| Some(*language) != function.language);
        if changes.language.is_some() && function.package.is_some() && source.is_none() {
            return Err(Error::invalid("a function that has code cannot change its language; create another function"));
        }
        if function.is_foreign() && source.is_none() && (changes.env_vars.is_some() || changes.handler_style.is_some())
        {
            return Err(Error::invalid(
                "this function was deployed by another tool; update its code here first, then set env_vars or handler_style",
            ));
        }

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
        let release = self.release_upload(tenant, function.id, &function.name, upload).await?;
        let version = release.as_ref().map(|release| release.version);
        let updated = self.write_function(tenant, function.id, &changes, route.as_ref(), release).await;
        if let Some(version) = version.filter(|_| is_refusal(&updated)) {
            self.records.discard_version(tenant, function.id, version).await.ok();
        }
        updated?;
        self.function(tenant, &function.name).await
    }

    /// Makes a stored version the one that runs. Nothing is built.
    pub async fn activate(&self, tenant: &Tenant, function: &FunctionView, number: u32) -> Result<()> {
        let release = self.release_version(tenant, function, number).await?;
        self.records.await_no_version(tenant, function.id).await?;
        self.write_function(tenant, function.id, &FunctionChanges::default(), None, Some(release)).await
    }

    pub async fn delete_function(&self, tenant: &Tenant, key: &str) -> Result<FunctionView> {
        let plan = |catalog: Catalog| async move {
            let function = catalog.function(key)?;
            Ok((catalog.deletion(&self.translator(tenant), function), function.clone()))
        };
        let function = self.change(tenant, plan).await?;
        self.forget(tenant, function.id).await;
        Ok(function)
    }

    /// Finds the entrypoint of an existing function, or the one in `changes`, in new code.
    pub(super) async fn arrange_for(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        changes: &FunctionChanges,
        source: Source,
    ) -> Result<Upload> {
        let language = match changes.language {
            Some(language) => language,
            None => self.language_of(tenant, function).await?,
        };
        self.engine.runtime_version(language)?;
        let entrypoint = [changes.entrypoint.as_deref().unwrap_or_default(), &function.entrypoint]
            .into_iter()
            .find(|text| !text.is_empty());
        Upload::arrange(language, entrypoint.unwrap_or(default_entrypoint(language)).into(), source).await
    }

    /// By id, so that a change never lands on a later function of the same name.
    pub(super) async fn write_function(
        &self,
        tenant: &Tenant,
        id: Uuid,
        changes: &FunctionChanges,
        route: Option<&RouteChanges>,
        release: Option<Release>,
    ) -> Result<()> {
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
            let mut writes = translator.update_function(function, config, changes, release.clone());
            writes.extend(route_write(&translator, &catalog, &function.name, route)?);
            Ok((writes, ()))
        };
        self.change(tenant, plan).await?;
        if let Some(release) = release {
            // Old versions that cannot be removed now go at the next deploy.
            self.records.prune_versions(tenant, id, release.version).await.ok();
        }
        Ok(())
    }

    pub(super) async fn config(&self, tenant: &Tenant, revision: Option<&str>) -> Result<Option<WorkerConfig>> {
        let Some(revision) = revision else { return Ok(None) };
        Ok(self.engine.read::<Secret>(tenant, revision).await?.as_ref().and_then(WorkerConfig::read))
    }

    /// A function that someone else made may tell its language only through its Environment's image.
    pub(super) async fn language_of(&self, tenant: &Tenant, function: &FunctionView) -> Result<Language> {
        match function.language {
            Some(language) => Ok(language),
            None => self.environment_language(tenant, &function.object.spec.environment.name).await,
        }
    }

    pub async fn environment_language(&self, tenant: &Tenant, name: &str) -> Result<Language> {
        if let Some(language) = Language::ALL.into_iter().find(|language| language.environment() == name) {
            return Ok(language);
        }
        let environments = self.engine.read_all::<fission_crds::Environment>(tenant).await?;
        let image = environments
            .iter()
            .find(|found| found.metadata.name.as_deref() == Some(name))
            .map(|found| &found.spec.runtime.image);
        image.and_then(|image| Language::of_environment(image)).or_else(|| Language::of_environment(name)).ok_or_else(
            || Error::invalid(format!("the environment {} is not for nodejs, python, go, php or ruby", quoted(name))),
        )
    }
}

/// Whether nothing was written. When the store gave no answer, the change may have taken effect.
fn is_refusal<T>(result: &Result<T>) -> bool {
    result.as_ref().is_err_and(|error| error.code != Code::Unreachable)
}

fn route_write(
    translator: &Translator,
    catalog: &Catalog,
    function: &str,
    changes: Option<&RouteChanges>,
) -> Result<Option<Write>> {
    let Some(changes) = changes else { return Ok(None) };
    let (trigger, write): (_, fn(_) -> Write) = match catalog.route_of(function) {
        Some(route) => (translator.change_route(route.object.clone(), changes), Write::Update),
        None => (translator.new_route(function, changes), Write::Create),
    };
    let new = RouteView::read(translator.tenant, trigger);
    if catalog.route_of(function).is_none() {
        super::triggers::check_free(catalog, &new.name)?;
    }
    for other in catalog.routes.iter().filter(|other| other.name != new.name) {
        if other.pattern.as_ref().zip(new.pattern.as_ref()).is_some_and(|(other, new)| other.same_paths(new))
            && let Some(method) = new.methods.iter().find(|method| other.methods.contains(method))
        {
            let message =
                format!("the route {method} {} is taken by the function {}", new.route, quoted(&other.function));
            return Err(Error::new(Code::AlreadyExists, message));
        }
    }
    Ok(Some(write(new.object.into())))
}
