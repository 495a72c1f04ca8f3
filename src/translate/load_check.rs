//! The objects with which Fission loads code that takes no calls yet. They all have the check's name.

use fission_crds::{Archive, Environment, Function, Reference};
use k8s_openapi::api::core::v1::Secret;

use super::annotations::{self, CHECK, REVISION, ROLE};
use super::{COLD_START_SECONDS, FunctionView, Object, PodSettings, WorkerConfig, function};
use crate::agent::report::ReportTo;
use crate::error::{Error, Result};

pub struct LoadCheckObjects {
    pub function: FunctionView,
    /// Its Secret and its Package.
    pub dependents: [Object; 2],
    /// `None` for an image.
    pub environment: Option<Environment>,
}

impl PodSettings {
    /// `function` and `config` are what the function would become.
    pub fn load_check(
        &self,
        namespace: &str,
        name: &str,
        function: &FunctionView,
        archive: &Archive,
        config: &WorkerConfig,
    ) -> Result<LoadCheckObjects> {
        let language = function.language.ok_or_else(|| Error::internal("a version has no language"))?;
        let mut metadata = annotations::managed(namespace, name, None);
        annotations::set_label(&mut metadata, ROLE, CHECK);

        // Code may use its socket as it loads. The URL names this Secret, since the function may have no key yet.
        let report = config.report.clone().map(|own| ReportTo { url: format!("{}/{name}", own.url), ..own });
        let config = WorkerConfig { revision: name.into(), report, ..config.clone() };
        let secret = Secret { metadata: metadata.clone(), ..config.to_secret(namespace) };
        let mut spec = function.object.spec.clone();
        let package = function::package(metadata.clone(), &mut spec, archive.clone(), None);
        spec.secrets = vec![Reference::new(namespace, name)];
        spec.concurrency = Some(1);
        if function.image().is_some() {
            spec.extra["podspec"]["containers"][0]["name"] = name.into();
            spec.invoke_strategy.execution_strategy.max_scale = Some(1);
        }
        // Where the router keeps this limit, the agent's must still come first.
        spec.function_timeout = Some(function.settings.timeout + COLD_START_SECONDS);
        let mut object = Function { metadata, spec, status: None };
        REVISION.set(&mut object.metadata, Some(name));

        Ok(LoadCheckObjects {
            environment: function
                .image()
                .is_none()
                .then(|| self.environment(namespace, language, function.settings.memory_mb)),
            function: FunctionView { name: name.into(), revision: Some(name.into()), object, ..function.clone() },
            dependents: [secret.into(), package.into()],
        })
    }
}
