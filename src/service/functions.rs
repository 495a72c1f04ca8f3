//! Creating and deleting functions.

use super::{Catalog, Edit, FunctionDetails, Precondition, Service, Upload, triggers::plan_route};
use crate::auth::Tenant;
use crate::code::entrypoint::default_entrypoint;
use crate::error::{Code, Error, Result};
use crate::model::{FunctionName, Language, Resource};
use crate::translate::{DEFAULT_TIMEOUT, FunctionView, PackagedVersion, Translator};

impl Service {
    pub async fn create_function(
        &self,
        tenant: &Tenant,
        name: &FunctionName,
        language: Language,
        edit: Edit,
    ) -> Result<FunctionDetails> {
        let Edit { mut changes, route, source, .. } = edit;
        self.limits.check_changes(&changes)?;
        self.engine.builder.runtime_version(language)?;
        changes.language = Some(language);
        changes.timeout.get_or_insert(self.limits.default_timeout(DEFAULT_TIMEOUT));
        let entrypoint = changes.entrypoint.get_or_insert_with(|| default_entrypoint(language).into()).clone();
        let upload = match source {
            Some(source) => Some(Upload::arrange(language, entrypoint, source).await?),
            None => None,
        };

        let translator = &self.translator(tenant);
        let plan = |catalog: &Catalog, release: Option<PackagedVersion>| {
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
            writes.extend(plan_route(translator, catalog, name.as_str(), route.as_ref())?.0);
            Ok(writes)
        };
        let preview = self.preview(tenant).await?;
        plan(&preview.catalog, None)?;

        let id = translator.function_id();
        let created = async {
            let (hold, release) = match &upload {
                Some(upload) => Some(self.store_built(tenant, id, name.as_str(), None, upload).await?).unzip(),
                None => (None, None),
            };
            let (plan, release) = (&plan, &release);
            let commit = |catalog: Catalog| async move {
                let writes = plan(&catalog, release.clone())?;
                let details = self.details_after(tenant, catalog, name.as_str(), None, &writes).await?;
                Ok((writes, details))
            };
            let details = self.change(tenant, Some(preview), commit).await?;
            if let Some(hold) = hold {
                // Failing that, it runs out.
                self.records.release_as_served(tenant, hold).await.ok();
            }
            Ok(details)
        };
        let created: Result<_> = created.await;
        // When the store gave no answer, the create may have taken effect.
        if created.as_ref().is_err_and(|error| error.code != Code::Unreachable) {
            self.forget(tenant, id).await;
        }
        Ok(self.with_stored_object(tenant, created?).await)
    }

    pub async fn delete_function(
        &self,
        tenant: &Tenant,
        key: &str,
        precondition: &Precondition,
    ) -> Result<FunctionView> {
        let plan = |catalog: Catalog| async move {
            let function = catalog.function(key)?;
            precondition.check(&catalog, function)?;
            Ok((catalog.deletion(&self.translator(tenant), function), function.clone()))
        };
        let function = self.change(tenant, None, plan).await?;
        self.forget(tenant, function.id).await;
        Ok(function)
    }
}
