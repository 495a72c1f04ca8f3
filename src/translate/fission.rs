//! The parts of the objects that only Fission acts on: images, pod sizes, the executor and where to report calls.
//!
//! The local engine stores and shows them too, so that a function's objects are the same on both.

use fission_crds::{Environment, EnvironmentSpec, ExecutionStrategy, FunctionSpec, InvokeStrategy, Runtime};
use k8s_openapi::api::core::v1::ResourceRequirements;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::annotations;
use crate::model::{Language, Resource, parse_cpu};

/// Where an adapter reports the calls that Fission's timer made, and the key that it shows.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReportTo {
    pub url: String,
    pub key: String,
}

/// Fission must send a pod one call at a time.
pub(super) fn new_function_spec() -> FunctionSpec {
    FunctionSpec { requests_per_pod: Some(1), ..FunctionSpec::default() }
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Functions' pods")]
pub struct PodSettings {
    /// The runtime image for Node
    #[arg(long, env = "CONSOLE_IMAGE_NODEJS", default_value = "ghcr.io/fission/node-env")]
    pub image_nodejs: String,
    /// The runtime image for Python
    #[arg(long, env = "CONSOLE_IMAGE_PYTHON", default_value = "ghcr.io/fission/python-env")]
    pub image_python: String,
    /// The runtime image for Go
    #[arg(long, env = "CONSOLE_IMAGE_GO", default_value = "ghcr.io/fission/go-env")]
    pub image_go: String,
    /// The runtime image for PHP
    #[arg(long, env = "CONSOLE_IMAGE_PHP", default_value = "ghcr.io/fission/php-env")]
    pub image_php: String,
    /// The runtime image for Ruby
    #[arg(long, env = "CONSOLE_IMAGE_RUBY", default_value = "ghcr.io/fission/ruby-env")]
    pub image_ruby: String,
    /// A function's memory in MB unless it asks for another amount, and the size of pooled pods
    #[arg(long, env = "CONSOLE_DEFAULT_MEMORY_MB", default_value_t = 256, value_parser = clap::value_parser!(u32).range(32..))]
    pub default_memory_mb: u32,
    /// The memory, in MB, that a pod requests
    #[arg(long, env = "CONSOLE_POD_REQUEST_MEMORY_MB", default_value_t = 48)]
    pub pod_request_memory_mb: u32,
    /// The CPU that a pod requests
    #[arg(long, env = "CONSOLE_POD_REQUEST_CPU", default_value = "20m", value_parser = parse_cpu)]
    pub pod_request_cpu: u64,
    /// A pod's CPU limit
    #[arg(long, env = "CONSOLE_POD_LIMIT_CPU", default_value = "500m", value_parser = parse_cpu)]
    pub pod_limit_cpu: u64,
    /// Blank pods kept ready for each language that a tenant uses
    #[arg(long, env = "CONSOLE_POOL_SIZE", default_value_t = 1, value_parser = clap::value_parser!(i32).range(1..))]
    pub pool_size: i32,
    /// Seconds that a replaced pod gets to finish its call
    #[arg(long, env = "CONSOLE_POD_GRACE_SECONDS", default_value_t = 10)]
    pub pod_grace_seconds: u32,
    /// The RuntimeClass of functions' pods, such as gvisor
    #[arg(long, env = "CONSOLE_RUNTIME_CLASS")]
    pub runtime_class: Option<String>,
    /// Processes or pods of one function [default: 4 on Fission; two thirds of the pods quota locally]
    #[arg(long, env = "CONSOLE_FUNCTION_CONCURRENCY", value_parser = clap::value_parser!(u32).range(1..))]
    pub function_concurrency: Option<u32>,
    /// The Host that our HTTPTriggers answer to on Fission's public port; keep it secret
    #[arg(long, env = "CONSOLE_TRIGGER_HOST", default_value = "fission-console.invalid", hide_env_values = true)]
    pub trigger_host: String,
    /// Where pods reach our report port, to tell of calls by Fission's timer
    #[arg(long, env = "CONSOLE_REPORT_URL")]
    pub report_url: Option<url::Url>,
}

impl PodSettings {
    pub fn image(&self, language: Language) -> &str {
        match language {
            Language::Nodejs => &self.image_nodejs,
            Language::Python => &self.image_python,
            Language::Go => &self.image_go,
            Language::Php => &self.image_php,
            Language::Ruby => &self.image_ruby,
        }
    }

    pub fn concurrency(&self) -> u32 {
        self.function_concurrency.unwrap_or(4)
    }

    pub fn environment(&self, namespace: &str, language: Language) -> Environment {
        let mut runtime = Runtime { image: self.image(language).into(), ..Runtime::default() };
        if let Some(class) = &self.runtime_class {
            runtime.extra.insert("podspec".into(), json!({"containers": [], "runtimeClassName": class}));
        }
        let spec = EnvironmentSpec {
            version: 3,
            runtime,
            poolsize: Some(self.pool_size),
            resources: Some(self.resources(self.default_memory_mb)),
            termination_grace_period: Some(self.pod_grace_seconds.into()),
            ..EnvironmentSpec::default()
        };
        Environment { metadata: annotations::managed(namespace, &language.environment(), None), spec, status: None }
    }

    pub fn resources(&self, memory_mb: u32) -> ResourceRequirements {
        let amounts = |cpu: u64, memory_mb: u32| {
            let amounts = [("cpu", Resource::LimitsCpu.quantity(cpu)), ("memory", format!("{memory_mb}Mi"))];
            Some(amounts.map(|(name, amount)| (name.into(), Quantity(amount))).into())
        };
        ResourceRequirements {
            requests: amounts(self.pod_request_cpu, self.pod_request_memory_mb.min(memory_mb)),
            limits: amounts(self.pod_limit_cpu, memory_mb),
            claims: None,
        }
    }

    /// Pooled pods take their size from the Environment, so any other size needs a Deployment of its own.
    pub(super) fn set_executor(&self, spec: &mut FunctionSpec, memory_mb: u32) {
        let pooled = memory_mb == self.default_memory_mb;
        let execution_strategy = ExecutionStrategy {
            executor_type: if pooled { "poolmgr" } else { "newdeploy" }.into(),
            min_scale: (!pooled).then_some(0),
            max_scale: (!pooled).then_some(self.concurrency()),
            specialization_timeout: Some(120),
            ..ExecutionStrategy::default()
        };
        spec.invoke_strategy =
            InvokeStrategy { strategy_type: "execution".into(), execution_strategy, ..InvokeStrategy::default() };
        spec.resources = (!pooled).then(|| self.resources(memory_mb));
        spec.concurrency = Some(self.concurrency());
    }

    /// `None` without `--report-url`. A function keeps the key of its `earlier` configuration, or gets a derived one.
    pub(super) fn report_to(
        &self,
        namespace: &str,
        function: &str,
        earlier: Option<ReportTo>,
        derive: impl FnOnce(&str) -> [u8; 32],
    ) -> Option<ReportTo> {
        let base = self.report_url.as_ref()?.as_str().trim_end_matches('/');
        let key = earlier.map_or_else(|| hex::encode(derive("report key")), |report| report.key);
        Some(ReportTo { url: format!("{base}/report/{namespace}/{function}"), key })
    }
}
