//! The operator's choices for functions' pods, and the sizes that follow from them.

use std::{path::PathBuf, sync::Arc};

use url::Url;

use super::pod_size::{Amounts, PodSize};
use crate::agent::report::ReportTo;
use crate::auth::Profiles;
use crate::model::{DEFAULT_MEMORY_MB, Language, Resource, parse_cpu};

/// What a pod has for the agent, beyond its function's memory.
const AGENT_MEMORY_MB: u32 = 32;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Functions' pods")]
pub struct PodSettings {
    /// The runtime image for Node
    #[arg(long, env = "CONSOLE_IMAGE_NODEJS", default_value = "ghcr.io/fission/node-env:1.35")]
    pub image_nodejs: String,
    /// The runtime image for Python
    #[arg(long, env = "CONSOLE_IMAGE_PYTHON", default_value = "ghcr.io/fission/python-env:1.35.0")]
    pub image_python: String,
    /// The runtime image for Go
    #[arg(long, env = "CONSOLE_IMAGE_GO", default_value = "ghcr.io/fission/go-env:1.34.0")]
    pub image_go: String,
    /// The runtime image for PHP
    #[arg(long, env = "CONSOLE_IMAGE_PHP", default_value = "ghcr.io/fission/php-env:1.32.0")]
    pub image_php: String,
    /// The runtime image for Ruby
    #[arg(long, env = "CONSOLE_IMAGE_RUBY", default_value = "ghcr.io/fission/ruby-env:1.32.0")]
    pub image_ruby: String,
    /// This server's image, from which pods copy the agent; required with --engine fission
    #[arg(long, env = "CONSOLE_AGENT_IMAGE")]
    pub agent_image: Option<String>,
    /// Files in the form of .dockerconfigjson, with which tenants' pods pull their images (comma-separated)
    #[arg(long, env = "CONSOLE_PULL_SECRET_FILES", value_name = "FILE", value_delimiter = ',')]
    pub pull_secret_files: Vec<PathBuf>,
    /// A function's memory in MB unless it asks for another amount
    #[arg(long, env = "CONSOLE_DEFAULT_MEMORY_MB", default_value_t = DEFAULT_MEMORY_MB, value_parser = clap::value_parser!(u32).range(32..))]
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
    /// Prewarmed pods for each language that a tenant uses at the default memory; other sizes have one
    #[arg(long, env = "CONSOLE_POOL_SIZE", default_value_t = 1, value_parser = clap::value_parser!(i32).range(1..))]
    pub pool_size: i32,
    /// Seconds that a replaced pod goes on taking calls, while the router learns of it
    #[arg(long, env = "CONSOLE_POD_GRACE_SECONDS", default_value_t = 2)]
    pub pod_grace_seconds: u32,
    /// The RuntimeClass of functions' pods, such as gvisor
    #[arg(long, env = "CONSOLE_RUNTIME_CLASS")]
    pub runtime_class: Option<String>,
    /// Processes or pods of one function [default: two thirds of what the quota holds]
    #[arg(long, env = "CONSOLE_FUNCTION_CONCURRENCY", value_parser = clap::value_parser!(u32).range(1..))]
    pub function_concurrency: Option<u32>,
    /// The Host that our HTTPTriggers answer to on Fission's public port; keep it secret [default: generated, and kept in the database]
    #[arg(long, env = "CONSOLE_TRIGGER_HOST", hide_env_values = true)]
    pub trigger_host: Option<String>,
    /// Where pods reach our report port, for ticks, late output, and functions' state, jobs and calls
    #[arg(long, env = "CONSOLE_REPORT_URL", value_parser = plain_http)]
    pub report_url: Option<Url>,
    /// Filled in from the service's limits.
    #[arg(skip)]
    pub profiles: Option<Arc<Profiles>>,
    /// On one machine workers are cheap, so only their number counts.
    #[arg(skip)]
    pub counts_only_pods: bool,
    #[arg(skip)]
    pub max_timeout: u32,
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

    /// The most pods or workers of one of this tenant's functions. A busy one must leave some for its neighbours.
    pub fn max_pods(&self, namespace: &str, memory_mb: u32) -> u32 {
        let quotas = self.profiles.as_ref().map(|profiles| profiles.quotas(namespace));
        let needs = self.agent_size(memory_mb).needs().into_iter();
        let counted = needs.filter(|(resource, _)| *resource == Resource::Pods || !self.counts_only_pods);
        let fitting = counted.filter_map(|(resource, need)| quotas?.limit(resource).checked_div(need)).min();
        self.function_concurrency.unwrap_or((fitting.unwrap_or_default().saturating_mul(2) / 3).clamp(1, 1000) as u32)
    }

    pub fn agent_size(&self, memory_mb: u32) -> PodSize {
        self.size(memory_mb + AGENT_MEMORY_MB)
    }

    pub fn size(&self, memory_mb: u32) -> PodSize {
        let amounts = |cpu, memory_mb| Amounts { cpu, memory: u64::from(memory_mb) << 20 };
        let requests = amounts(self.pod_request_cpu, self.pod_request_memory_mb.min(memory_mb));
        PodSize { requests, limits: amounts(self.pod_limit_cpu, memory_mb) }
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

/// The agent has no TLS.
fn plain_http(text: &str) -> Result<Url, &'static str> {
    Url::parse(text).ok().filter(|url| url.scheme() == "http").ok_or("expected http://HOST[:PORT]")
}
