//! Creating functions, changing them, and storing versions for later.

use std::sync::Arc;

use chrono::Utc;

use super::audit::Audit;
use super::builds::Builds;
use super::catalog::{Catalog, Part};
use super::catalog_writer::CatalogWriter;
use super::details::{FunctionState, Precondition};
use super::edit::Edit;
use super::functions::Functions;
use super::languages::Languages;
use super::limits::ServiceLimits;
use super::packages::Server;
use super::project_builder::Owner;
use super::submitted_code::{Calling, LocatedCode, Open, SubmittedCode};
use super::update::{Intent, Updater};
use crate::auth::Tenant;
use crate::code::entrypoint::default_entrypoint;
use crate::error::{Code, Error, Result};
use crate::images::Archive;
use crate::model::{DEFAULT_TIMEOUT, FunctionName, Language, Packaging};
use crate::origin::Origin;
use crate::records::{Action, Change, Records, Subject, Version};
use crate::translate::{FunctionView, PackagedVersion, Translator, WorkerConfig};

pub struct Deploys {
    writer: Arc<CatalogWriter>,
    functions: Arc<Functions>,
    languages: Arc<Languages>,
    builds: Arc<Builds>,
    updater: Arc<Updater>,
    audit: Arc<Audit>,
    records: Records,
    limits: Arc<ServiceLimits>,
}

impl Deploys {
    #[expect(clippy::too_many_arguments, reason = "each is a part that it uses")]
    pub(super) fn new(
        writer: Arc<CatalogWriter>,
        functions: Arc<Functions>,
        languages: Arc<Languages>,
        builds: Arc<Builds>,
        updater: Arc<Updater>,
        audit: Arc<Audit>,
        records: Records,
        limits: Arc<ServiceLimits>,
    ) -> Arc<Self> {
        Arc::new(Self { writer, functions, languages, builds, updater, audit, records, limits })
    }

    pub async fn create(
        &self,
        tenant: &Tenant,
        name: &FunctionName,
        language: Language,
        edit: Edit,
    ) -> Result<FunctionState> {
        Origin::check_key(|key| key.check_function(name.as_str()))?;
        let Edit { mut changes, route, source, environment, .. } = edit;
        if let Some(name) = environment
            && self.languages.is_foreign_environment(tenant, &name).await?
        {
            changes.environment = Some(name);
        }
        let quotas = self.writer.quotas(tenant);
        self.limits.check_changes(&changes, quotas)?;
        changes.check_for(Some(language))?;
        changes.check_on_failure(name.as_str())?;
        changes.check_message(source.is_some())?;
        if changes.candidate_percent.is_some() {
            return Err(Error::invalid("a new function has no active version, so it cannot have a candidate_percent"));
        }
        let secrets = WorkerConfig::default().with_env_changes(&changes)?.secrets();
        self.languages.runtime_version(language)?;
        changes.language = Some(language);
        let default_packaging =
            if changes.environment.is_some() { Packaging::Package } else { self.builds.default_packaging() };
        let packaging = *changes.packaging.get_or_insert(default_packaging);
        self.builds.check_packaging(changes.packaging)?;
        changes.timeout.get_or_insert(self.limits.default_timeout(DEFAULT_TIMEOUT));
        let entrypoint = changes.entrypoint.get_or_insert_with(|| default_entrypoint(language).into()).clone();
        let style = changes.handler_style.or(changes.default_style).unwrap_or_default();
        let open = if changes.handler_style.is_none() { Open::Style } else { Open::Nothing };
        let code = match source {
            Some(source) => {
                Some(LocatedCode::new(Calling::new(language, entrypoint, style, packaging, open), source).await?)
            }
            None => None,
        };
        let style = code.as_ref().and_then(|code| code.handler_style).unwrap_or(style);

        let translator = &self.writer.translator(tenant);
        let plan = |catalog: &Catalog, packaged: Option<PackagedVersion>| {
            // Another function's id is taken too, or that id would stop meaning that function.
            if catalog.function(name.as_str()).is_ok() {
                return Err(Error::already_exists("function", name.as_str()));
            }
            // The TTL starts now, however long the build took.
            let translator = &Translator { now: Utc::now(), ..*translator };
            let mut writes = translator.create_function(name, &changes, packaged)?;
            writes.extend(catalog.route_write(translator, name.as_str(), style, route.as_ref()));
            Ok(writes)
        };
        let snapshot = self.writer.snapshot(tenant, name.as_str()).await?;
        let writes = plan(&snapshot.catalog, None)?;
        // Expired functions count until the commit deletes them.
        if !snapshot.had_expired {
            self.writer.check_function_quota(tenant).await?;
        }
        self.writer.check_route(tenant, writes.last(), style).await?;

        let id = translator.function_id();
        let owner = Owner { id, name: name.as_str(), active_version: None };
        let server = if changes.environment.is_some() { Server::Stock } else { Server::Ours };
        let created = async {
            let (hold, packaged) = match &code {
                Some(code) => {
                    Some(self.builds.build_and_store(tenant, owner, server, code, &changes, &secrets).await?).unzip()
                }
                None => (None, None),
            };
            let (plan, packaged) = (&plan, &packaged);
            let commit = |catalog: Catalog| async move {
                let writes = plan(&catalog, packaged.clone())?;
                self.writer.check_function_quota(tenant).await?;
                self.writer.check_route(tenant, writes.last(), style).await?;
                let details = self.functions.details_after(tenant, catalog, name.as_str(), None, &writes).await?;
                Ok((writes, details))
            };
            let details =
                self.writer.change(tenant, &[Part::Function(name.as_str().into())], Some(snapshot), commit).await?;
            if let Some(hold) = hold {
                // If this fails, the hold goes stale.
                self.records.release_as_served(tenant, hold).await.ok();
            }
            Ok(details)
        };
        let created: Result<_> = created.await;
        // When the store gave no answer, the create may have taken effect.
        if created.as_ref().is_err_and(|error| error.code != Code::Unreachable) {
            self.writer.delete_records(tenant, id).await;
        }
        Ok(self.functions.with_stored_object(tenant, created?).await)
    }

    /// Returns the function as this update left it.
    pub async fn update(
        &self,
        tenant: &Tenant,
        key: &str,
        edit: Edit,
        intent: Intent,
        precondition: &Precondition,
    ) -> Result<FunctionState> {
        self.updater.update(tenant, key, edit, intent, precondition).await
    }

    /// One of the function's versions as an image, in an archive: by default, the active one.
    pub async fn image(&self, tenant: &Tenant, function: &FunctionView, number: Option<u32>) -> Result<Archive> {
        self.builds.image_archive(tenant, function, number).await
    }

    /// Stores a version that is to be built but not activated. The function does not change.
    pub async fn stage_version(
        &self,
        tenant: &Tenant,
        key: &str,
        source: SubmittedCode,
        edit: &Edit,
        precondition: &Precondition,
    ) -> Result<Version> {
        let catalog = self.functions.catalog_of(tenant, key).await?;
        let function = catalog.function(key)?;
        precondition.check(&catalog, function)?;
        self.limits.check_changes(&edit.changes, self.writer.quotas(tenant))?;
        let calling = self.updater.calling(tenant, function, edit).await?;
        let code = LocatedCode::new(calling, source).await?;
        let change = Change::new(Action::Create, Subject::Version, &function.name);
        self.audit.enter(tenant, vec![change], self.builds.queue(tenant, function, &code, &edit.changes)).await
    }
}
