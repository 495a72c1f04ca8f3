//! One state of a function as its owner sees it, and the ETag that names that state.

use k8s_openapi::api::core::v1::Secret;
use sha2::{Digest, Sha256};

use super::{Catalog, Service, Uploads};
use crate::auth::Tenant;
use crate::error::{Code, Error, Result, quoted};
use crate::model::EnvVars;
use crate::translate::{FunctionView, Object, PublicAccess, RouteView, WorkerConfig, Write, annotations};

#[derive(Clone)]
pub struct FunctionDetails {
    pub function: FunctionView,
    pub route: Option<RouteView>,
    pub env_vars: EnvVars,
    /// Whether a caller without a token can reach it in any way.
    pub public: bool,
    pub uploads: Uploads,
    /// Without its quotes.
    pub etag: String,
}

/// The states of a function that a change may be made to.
#[derive(Clone, Default)]
pub enum Precondition {
    #[default]
    Any,
    /// By their ETags.
    OneOf(Vec<String>),
}

impl Precondition {
    pub(super) fn check(&self, catalog: &Catalog, function: &FunctionView) -> Result<()> {
        match self {
            Self::OneOf(etags) if !etags.contains(&etag(catalog, function)) => {
                let name = quoted(&function.name);
                let message = format!("the function {name} has changed since the ETag in If-Match was read");
                Err(Error::new(Code::PreconditionFailed, message))
            }
            _ => Ok(()),
        }
    }
}

impl FunctionDetails {
    fn of(catalog: &Catalog, function: &FunctionView, config: Option<WorkerConfig>, uploads: Uploads) -> Self {
        Self {
            function: function.clone(),
            route: catalog.route_of(&function.name).cloned(),
            env_vars: config.map(|config| config.env).unwrap_or_default(),
            public: PublicAccess::of(function, &catalog.routes).is_public(),
            uploads,
            etag: etag(catalog, function),
        }
    }
}

impl Service {
    pub async fn function_details(&self, tenant: &Tenant, key: &str) -> Result<FunctionDetails> {
        let catalog = self.catalog(tenant).await?;
        let details = self.details_in(tenant, &catalog, catalog.function(key)?).await?;
        details.ok_or_else(|| Error::not_found("function", key))
    }

    /// `None` if the function has been deleted since the catalog was read.
    pub async fn details_in(
        &self,
        tenant: &Tenant,
        catalog: &Catalog,
        function: &FunctionView,
    ) -> Result<Option<FunctionDetails>> {
        let config = self.config(tenant, function.revision.as_deref()).await?;
        // A change may have retired its Secret since.
        if config.is_none() && function.revision.is_some() {
            let catalog = self.catalog(tenant).await?;
            let Ok(now) = catalog.function(&function.id.to_string()) else { return Ok(None) };
            if now.revision != function.revision {
                return Box::pin(self.details_in(tenant, &catalog, now)).await;
            }
        }
        self.note_read(tenant, function);
        Ok(Some(FunctionDetails::of(catalog, function, config, self.uploads(tenant, function).await?)))
    }

    /// The function as `writes` leave it. `config` is what its Secret holds before them.
    pub(super) async fn details_after(
        &self,
        tenant: &Tenant,
        mut catalog: Catalog,
        name: &str,
        config: Option<WorkerConfig>,
        writes: &[Write],
    ) -> Result<FunctionDetails> {
        let new_config = writes.iter().find_map(|write| match write {
            Write::Create(Object::Secret(secret)) => WorkerConfig::read(secret),
            _ => None,
        });
        catalog.apply(tenant, &self.pod_settings, writes);
        let function = catalog.function(name)?;
        Ok(FunctionDetails::of(&catalog, function, new_config.or(config), self.uploads(tenant, function).await?))
    }

    /// Adds what the store filled in as it wrote the Function, unless a later change has replaced that already.
    pub(super) async fn with_stored_object(&self, tenant: &Tenant, mut details: FunctionDetails) -> FunctionDetails {
        if let Ok(stored) = self.function(tenant, &details.function.name).await
            && annotations::ours(&stored.object.metadata).eq(annotations::ours(&details.function.object.metadata))
        {
            let function = &mut details.function;
            (function.object, function.created_at, function.updated_at) =
                (stored.object, stored.created_at, stored.updated_at);
        }
        details
    }

    pub(super) async fn config(&self, tenant: &Tenant, revision: Option<&str>) -> Result<Option<WorkerConfig>> {
        let Some(revision) = revision else { return Ok(None) };
        Ok(self.engine.objects.read::<Secret>(tenant, revision).await?.as_ref().and_then(WorkerConfig::read))
    }
}

/// Not the `resourceVersion`, which moves whenever Fission writes a status.
fn etag(catalog: &Catalog, function: &FunctionView) -> String {
    let annotations: Vec<_> = annotations::ours(&function.object.metadata).collect();
    let routes = catalog.routes.iter().filter(|route| route.function == function.name);
    let mut routes: Vec<_> = routes.map(|route| (&route.name, &route.route, &route.methods, route.enabled)).collect();
    routes.sort();
    let state = (function.id, annotations, &function.package, &function.entrypoint, function.timeout, routes);
    hex::encode(&Sha256::digest(serde_json::to_vec(&state).expect("the state is plain data"))[..16])
}
