//! One state of a function as its owner sees it, and the ETag that names that state.

use sha2::{Digest, Sha256};

use super::{catalog::Catalog, uploads::Uploads};
use crate::error::{Code, Error, Result, quoted};
use crate::model::{EnvVars, Language};
use crate::translate::{FunctionView, PublicAccess, RouteView, WorkerConfig, annotations};

#[derive(Clone)]
pub struct FunctionState {
    pub function: FunctionView,
    pub route: Option<RouteView>,
    pub env_vars: EnvVars,
    /// Their names, sorted.
    pub secrets: Vec<String>,
    /// Whether a caller without a token can reach it in any way.
    pub public: bool,
    pub uploads: Uploads,
    /// What would help, while its calls keep waiting.
    pub advice: Option<&'static str>,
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

impl FunctionState {
    pub(super) fn of(
        catalog: &Catalog,
        function: &FunctionView,
        config: Option<WorkerConfig>,
        uploads: Uploads,
        keeps_waiting: bool,
    ) -> Self {
        let config = config.unwrap_or_default();
        Self {
            function: function.clone(),
            route: catalog.route_of(&function.name).cloned(),
            env_vars: config.variables(),
            secrets: config.secret_names.into_iter().collect(),
            public: PublicAccess::of(function, &catalog.routes).is_public(),
            uploads,
            advice: (keeps_waiting && function.settings.concurrency == 1).then(|| advice(function)),
            etag: etag(catalog, function),
        }
    }
}

fn advice(function: &FunctionView) -> &'static str {
    if function.language == Some(Language::Php) {
        "Calls keep waiting for a free process, and PHP runs one call in each. Shorten the calls, or ask the server's \
         operator to raise --function-concurrency."
    } else {
        "Calls keep waiting, because each process takes one at a time. If the code is safe to run for several calls at \
         once, raise its concurrency, say to 50."
    }
}

/// Not the `resourceVersion`, which moves whenever Fission writes a status.
fn etag(catalog: &Catalog, function: &FunctionView) -> String {
    let annotations: Vec<_> = annotations::ours(&function.object.metadata).collect();
    let routes = catalog.routes.iter().filter(|route| route.function == function.name);
    let mut routes: Vec<_> = routes.map(|route| (&route.name, &route.route, &route.methods, route.enabled)).collect();
    routes.sort();
    let state =
        (function.id, annotations, &function.package, &function.settings.entrypoint, function.settings.timeout, routes);
    hex::encode(&Sha256::digest(serde_json::to_vec(&state).expect("the state is plain data"))[..16])
}
