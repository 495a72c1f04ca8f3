//! Reading and deleting functions. `deploys` creates and changes them.

use std::sync::Arc;

use super::catalog::{Catalog, Part};
use super::catalog_reader::CatalogReader;
use super::catalog_writer::CatalogWriter;
use super::details::{FunctionState, Precondition};
use super::packages::Packages;
use super::route_cache::RouteCache;
use super::uploads::Uploads;
use super::version_history::no_such_version;
use crate::auth::Tenant;
use crate::code::Bundle;
use crate::engine::Invoker;
use crate::error::{Code, Error, Result};
use crate::model::{Secrets, SourceType};
use crate::origin::Origin;
use crate::records::Records;
use crate::translate::{FunctionView, WorkerConfig, Write, annotations};

pub struct Functions {
    reader: Arc<CatalogReader>,
    writer: Arc<CatalogWriter>,
    route_cache: Arc<RouteCache>,
    packages: Arc<Packages>,
    invoker: Arc<dyn Invoker>,
    records: Records,
}

impl Functions {
    pub(super) fn new(
        reader: Arc<CatalogReader>,
        writer: Arc<CatalogWriter>,
        route_cache: Arc<RouteCache>,
        packages: Arc<Packages>,
        invoker: Arc<dyn Invoker>,
        records: Records,
    ) -> Arc<Self> {
        Arc::new(Self { reader, writer, route_cache, packages, invoker, records })
    }

    /// The tenant's functions with their triggers. A function whose TTL has ended is not among them.
    pub async fn catalog(&self, tenant: &Tenant) -> Result<Catalog> {
        self.reader.catalog(tenant).await
    }

    /// One function, by name or else by id, with its routes. It is absent if there is none.
    pub(super) async fn catalog_of(&self, tenant: &Tenant, key: &str) -> Result<Catalog> {
        self.reader.parts(tenant, &[Part::Function(key.into())]).await
    }

    /// The same, with its time triggers.
    pub async fn triggers_of(&self, tenant: &Tenant, key: &str) -> Result<Catalog> {
        let mut catalog = self.catalog_of(tenant, key).await?;
        catalog.timers = self.reader.timers_of(tenant, &catalog.function(key)?.name).await?;
        Ok(catalog)
    }

    /// One trigger of either kind, by name or else by id, with its function.
    pub async fn catalog_of_trigger(&self, tenant: &Tenant, key: &str) -> Result<Catalog> {
        self.reader.parts(tenant, &[Part::Trigger(key.into())]).await
    }

    /// At least that page of the functions, with their routes.
    pub async fn page(&self, tenant: &Tenant, before: Option<&str>, limit: Option<u32>) -> Result<Catalog> {
        self.reader.page(tenant, before, limit.unwrap_or(u32::MAX)).await
    }

    /// By name, or else by id.
    pub async fn get(&self, tenant: &Tenant, key: &str) -> Result<FunctionView> {
        let function = self.reader.function(tenant, key).await?;
        self.route_cache.invalidate_if_outdated(tenant, &function);
        Ok(function)
    }

    /// As [`Self::get`], for a function that a request's body names: the request's key must reach it.
    pub async fn get_permitted(&self, tenant: &Tenant, name_or_id: &str) -> Result<FunctionView> {
        let found = self.get(tenant, name_or_id).await;
        Origin::check_reaches(name_or_id, found.as_ref().map(|function| &*function.name))?;
        found
    }

    pub async fn delete(&self, tenant: &Tenant, key: &str, precondition: &Precondition) -> Result<FunctionView> {
        let plan = |catalog: Catalog| async move {
            let function = catalog.function(key)?;
            precondition.check(&catalog, function)?;
            Ok((self.writer.deletion(tenant, &catalog, function).await?, function.clone()))
        };
        let function = self.writer.change(tenant, &[Part::Function(key.into())], None, plan).await?;
        self.writer.delete_records(tenant, function.id).await;
        Ok(function)
    }

    pub async fn remove_candidate(&self, tenant: &Tenant, key: &str, precondition: &Precondition) -> Result<()> {
        let plan = |catalog: Catalog| async move {
            let function = catalog.function(key)?;
            precondition.check(&catalog, function)?;
            Ok((self.writer.translator(tenant).remove_candidate(function)?, ()))
        };
        self.writer.change(tenant, &[Part::Function(key.into())], None, plan).await
    }

    pub async fn details(&self, tenant: &Tenant, key: &str) -> Result<FunctionState> {
        let catalog = self.catalog_of(tenant, key).await?;
        let details = self.details_in(tenant, &catalog, catalog.function(key)?).await?;
        details.ok_or_else(|| Error::not_found("function", key))
    }

    /// `None` if the function has been deleted since the catalog was read.
    pub async fn details_in(
        &self,
        tenant: &Tenant,
        catalog: &Catalog,
        function: &FunctionView,
    ) -> Result<Option<FunctionState>> {
        let config = self.config(tenant, function).await?;
        // A change may have retired its Secret since.
        if config.is_none() && function.revision.is_some() {
            let catalog = self.catalog_of(tenant, &function.name).await?;
            let Ok(now) = catalog.function(&function.id.to_string()) else { return Ok(None) };
            if now.revision != function.revision {
                return Box::pin(self.details_in(tenant, &catalog, now)).await;
            }
        }
        self.route_cache.invalidate_if_outdated(tenant, function);
        self.state(tenant, catalog, function, config).await.map(Some)
    }

    async fn state(
        &self,
        tenant: &Tenant,
        catalog: &Catalog,
        function: &FunctionView,
        config: Option<WorkerConfig>,
    ) -> Result<FunctionState> {
        let uploads = self.uploads(tenant, function).await?;
        Ok(FunctionState::of(catalog, function, config, uploads, self.invoker.keeps_waiting(tenant, &function.name)))
    }

    /// The function as `writes` leave it. `config` is what its Secret holds before them.
    pub(super) async fn details_after(
        &self,
        tenant: &Tenant,
        mut catalog: Catalog,
        name: &str,
        config: Option<WorkerConfig>,
        writes: &[Write],
    ) -> Result<FunctionState> {
        catalog.apply(&self.reader.translator(tenant), writes);
        self.state(tenant, &catalog, catalog.function(name)?, WorkerConfig::written_by(writes).or(config)).await
    }

    /// Adds what the store filled in as it wrote the Function, unless a later change has replaced that already.
    pub(super) async fn with_stored_object(&self, tenant: &Tenant, mut details: FunctionState) -> FunctionState {
        if let Ok(stored) = self.get(tenant, &details.function.name).await
            && annotations::ours(&stored.object.metadata).eq(annotations::ours(&details.function.object.metadata))
        {
            let function = &mut details.function;
            (function.object, function.created_at, function.updated_at) =
                (stored.object, stored.created_at, stored.updated_at);
        }
        details
    }

    pub(super) async fn config(&self, tenant: &Tenant, function: &FunctionView) -> Result<Option<WorkerConfig>> {
        self.reader.config(tenant, function).await
    }

    /// As [`Self::config`], but the function's present one if a change has retired that Secret.
    pub(super) async fn latest_config(&self, tenant: &Tenant, function: &FunctionView) -> Result<Option<WorkerConfig>> {
        let config = self.config(tenant, function).await?;
        if config.is_none() && function.revision.is_some() {
            let now = self.get(tenant, &function.id.to_string()).await?;
            if now.revision != function.revision {
                return Box::pin(self.latest_config(tenant, &now)).await;
            }
        }
        Ok(config)
    }

    pub(super) async fn secrets(&self, tenant: &Tenant, function: &FunctionView) -> Result<Secrets> {
        Ok(self.latest_config(tenant, function).await?.unwrap_or_default().secrets())
    }

    pub async fn uploads(&self, tenant: &Tenant, function: &FunctionView) -> Result<Uploads> {
        let mut uploads = Vec::new();
        for number in &function.uploads {
            uploads.extend(self.records.version(tenant, function.id, *number).await?);
        }
        Ok(Uploads(uploads))
    }

    /// The user's own files, from the Package that the function runs.
    pub async fn files(&self, tenant: &Tenant, function: &FunctionView) -> Result<(Bundle, SourceType)> {
        let name = function.package.as_ref().ok_or_else(|| Error::no_code(&function.name))?;
        match (self.packages.files(tenant, function, name).await, function.version) {
            // A deploy has retired the Package since the function was read.
            (Err(error), Some(number)) if error.code == Code::NotFound => {
                let version = self.records.version(tenant, function.id, number).await?;
                let files = self.records.source_of(&version.ok_or_else(|| no_such_version(number))?).await?;
                Ok((files, function.source_type.unwrap_or(SourceType::Archive)))
            }
            (files, _) => files,
        }
    }

    /// The text of a function that was made from code; empty for any other.
    pub async fn code(&self, tenant: &Tenant, function: &FunctionView) -> Result<(String, SourceType)> {
        if function.package.is_none() || function.source_type == Some(SourceType::Archive) {
            return Ok((String::new(), SourceType::Archive));
        }
        match self.files(tenant, function).await {
            Ok((files, SourceType::Code)) if files.names().len() == 1 => {
                Ok((String::from_utf8(files.read(&files.names()[0])?).unwrap_or_default(), SourceType::Code))
            }
            // Another tool's Package may point anywhere, and the function must still be readable.
            Err(error) if !function.is_foreign() => Err(error),
            _ => Ok((String::new(), SourceType::Archive)),
        }
    }
}
