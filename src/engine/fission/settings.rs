//! Where Fission is, who we are in its cluster, and how long the engine waits for things.

use std::net::{IpAddr, SocketAddr};
use std::{ops::RangeInclusive, path::PathBuf, time::Duration};

use humantime::parse_duration;
use url::Url;

use crate::model::{Egress, Language, is_identifier, parse_cpu, parse_size};
use crate::translate::{Amounts, PodSize, SIDECAR};

/// Where builders reach the relay to package mirrors. The chart's NetworkPolicy has the same range.
pub const RELAY_PORTS: RangeInclusive<u16> = 9200..=9711;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Tenancy {
    /// Enrol each namespace as a FissionTenant (Fission v1.27 with tenancy.mode=dynamic)
    Dynamic,
    /// Fission finds new namespaces some other way
    External,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Fission engine")]
pub struct FissionSettings {
    /// Fission's router [default: router-internal in Fission's namespace; router with --tenancy external]
    #[arg(long, env = "CONSOLE_ROUTER_URL", value_parser = http_url)]
    router_url: Option<Url>,
    /// Fission's storage service [default: storagesvc in Fission's namespace]
    #[arg(long, env = "CONSOLE_STORAGE_URL", value_parser = http_url)]
    storage_url: Option<Url>,
    /// The storage service as pods reach it, where that differs from --storage-url
    #[arg(long, env = "CONSOLE_STORAGE_POD_URL", value_parser = http_url)]
    storage_pod_url: Option<Url>,
    /// How Fission learns of a tenant's namespace
    #[arg(long, env = "CONSOLE_TENANCY", value_enum, default_value_t = Tenancy::Dynamic)]
    pub tenancy: Tenancy,
    /// A file with the key `secret` of Fission's Secret fission-internal-auth, to sign calls with
    #[arg(long, env = "CONSOLE_FISSION_SECRET_FILE")]
    pub fission_secret_file: Option<PathBuf>,
    /// Work without --fission-secret-file, although tenants can then read and delete each other's code in Fission's storage
    #[arg(long, env = "CONSOLE_ALLOW_UNSIGNED_FISSION")]
    pub allow_unsigned_fission: bool,
    /// Do not report Fission's archive pruner as a fault, although it deletes code that is in use
    #[arg(long, env = "CONSOLE_ALLOW_ARCHIVE_PRUNER")]
    pub allow_archive_pruner: bool,
    /// Do not report a router outside the cluster as a fault, although it checks no token
    #[arg(long, env = "CONSOLE_ALLOW_PUBLIC_ROUTER")]
    pub allow_public_router: bool,
    /// The namespace that Fission is installed in
    #[arg(long, env = "CONSOLE_FISSION_NAMESPACE", default_value = "fission")]
    pub fission_namespace: String,
    /// The namespace of this server's ServiceAccount and Lease
    #[arg(long, env = "CONSOLE_NAMESPACE", default_value = "fission")]
    pub console_namespace: String,
    /// This server's ServiceAccount; its Lease has the same name
    #[arg(long, env = "CONSOLE_SERVICE_ACCOUNT", default_value = "fission-console")]
    pub service_account: String,
    /// The ClusterRole that this server binds to itself in each tenant's namespace
    #[arg(long, env = "CONSOLE_TENANT_ROLE", default_value = "fission-console-tenant")]
    pub tenant_role: String,
    /// The ClusterRole for Fission's fetcher and builder, with --tenancy external
    #[arg(long, env = "CONSOLE_SIDECAR_ROLE", default_value = "fission-console-sidecars")]
    pub sidecar_role: String,
    /// The Pod Security level enforced in tenants' namespaces
    #[arg(long, env = "CONSOLE_POD_SECURITY", default_value = "baseline")]
    #[arg(value_parser = ["privileged", "baseline", "restricted"])]
    pub pod_security: String,
    /// The namespace of the cluster's DNS
    #[arg(long, env = "CONSOLE_DNS_NAMESPACE", default_value = "kube-system")]
    pub dns_namespace: String,
    /// Further addresses of the cluster's DNS, such as a node's cache (comma-separated) [default: this pod's name servers]
    #[arg(long, env = "CONSOLE_DNS_ADDRESSES", value_name = "RANGE", value_delimiter = ',')]
    pub dns_addresses: Vec<Egress>,
    /// Where agents ask about ticks, send the output that no answer carries, and pass on their functions' requests
    #[arg(long, env = "CONSOLE_REPORT_LISTEN", default_value = "127.0.0.1:9092", value_parser = fixed_address)]
    pub report_listen: SocketAddr,
    /// The language versions in the runtime images (LANGUAGE=VERSION, comma-separated)
    #[arg(long, env = "CONSOLE_IMAGE_VERSIONS", value_delimiter = ',', value_parser = per_language)]
    image_versions: Vec<(Language, String)>,

    /// Builder images in place of Fission's stock ones (LANGUAGE=IMAGE, comma-separated)
    #[arg(long, env = "CONSOLE_BUILDER_IMAGES", value_delimiter = ',', value_parser = per_language)]
    builder_images: Vec<(Language, String)>,
    /// A builder's CPU limit
    #[arg(long, env = "CONSOLE_BUILDER_CPU", default_value = "2", value_parser = parse_cpu)]
    pub builder_cpu: u64,
    /// A builder's memory limit
    #[arg(long, env = "CONSOLE_BUILDER_MEMORY", default_value = "1Gi", value_parser = parse_size)]
    pub builder_memory: u64,
    /// Variables for builds, such as PIP_INDEX_URL, NPM_CONFIG_REGISTRY or GOPROXY (NAME=VALUE, space-separated).
    /// Tenants' build scripts can read them, except for a password in a URL
    #[arg(long, env = "CONSOLE_BUILDER_ENV", hide_env_values = true, value_delimiter = ' ', value_parser = variable)]
    pub builder_env: Vec<(String, String)>,
    /// This replica's address, at which builders reach the mirrors and proxies whose URL has a password
    #[arg(long, env = "CONSOLE_RELAY_ADDRESS", value_name = "IP", default_value = "127.0.0.1")]
    pub relay_address: IpAddr,
    /// A PEM file of certificate authorities that builds trust beside the usual ones
    #[arg(long, env = "CONSOLE_BUILDER_CA_FILE")]
    pub builder_ca_file: Option<PathBuf>,
    /// How long a build may take, and how long its builder may take to start
    #[arg(long, env = "CONSOLE_BUILDER_TIMEOUT", default_value = "10m", value_parser = period)]
    pub builder_timeout: Duration,
    /// How long an unused builder stays
    #[arg(long, env = "CONSOLE_BUILDER_IDLE", default_value = "10m", value_parser = period)]
    pub builder_idle: Duration,

    /// The namespace of the Jobs that build images; required with --registry
    #[arg(long, env = "CONSOLE_KANIKO_NAMESPACE")]
    pub kaniko_namespace: Option<String>,
    /// Their image
    #[arg(long, env = "CONSOLE_KANIKO_IMAGE", default_value = "ghcr.io/osscontainertools/kaniko:v1.28.3")]
    pub kaniko_image: String,
    /// How many of them run at a time. Each has a builder's size and time
    #[arg(long, env = "CONSOLE_KANIKO_JOBS", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..))]
    pub kaniko_jobs: u32,

    /// How long to wait for the cluster to catch up: with a new tenant or route, a finalizer, a quota's usage
    #[arg(long = "cluster-patience", env = "CONSOLE_CLUSTER_PATIENCE", value_name = "CLUSTER_PATIENCE")]
    #[arg(default_value = "15s", value_parser = period)]
    pub cluster_timeout: Duration,
    /// How long Fission's timer has to deliver a tick, before the leader fires it
    #[arg(long, env = "CONSOLE_TICK_GRACE", default_value = "10s", value_parser = period)]
    pub tick_grace: Duration,
    /// How long a replaced Package stays, for pods that are still fetching it; an upgrade waits as long for old replicas
    #[arg(long, env = "CONSOLE_RETIRE_DELAY", default_value = "2m", value_parser = period)]
    pub retire_delay: Duration,
    /// The age from which an object that nothing uses is a leftover, and not part of a change in progress
    #[arg(long, env = "CONSOLE_ORPHAN_AGE", default_value = "2m", value_parser = period)]
    pub orphan_age: Duration,
    /// How often leftovers are looked for
    #[arg(long, env = "CONSOLE_SWEEP_INTERVAL", default_value = "30s", value_parser = period)]
    pub sweep_interval: Duration,
    /// How long a silent replica keeps the Lease
    #[arg(long, env = "CONSOLE_LEASE_DURATION", default_value = "15s", value_parser = period)]
    pub lease_duration: Duration,
}

impl FissionSettings {
    pub fn router_url(&self) -> Result<Url, url::ParseError> {
        match self.tenancy {
            Tenancy::Dynamic => self.service(&self.router_url, "router-internal", 8889),
            Tenancy::External => self.service(&self.router_url, "router", 80),
        }
    }

    pub fn storage_url(&self) -> Result<Url, url::ParseError> {
        self.service(&self.storage_url, "storagesvc", 80)
    }

    pub fn storage_pod_url(&self) -> Result<Url, url::ParseError> {
        self.storage_pod_url.clone().map_or_else(|| self.storage_url(), Ok)
    }

    fn service(&self, given: &Option<Url>, name: &str, port: u16) -> Result<Url, url::ParseError> {
        given.clone().map_or_else(|| format!("http://{name}.{}:{port}", self.fission_namespace).parse(), Ok)
    }

    pub fn builder_size(&self) -> PodSize {
        PodSize { requests: SIDECAR.requests, limits: Amounts { cpu: self.builder_cpu, memory: self.builder_memory } }
    }

    pub fn builder_image(&self, language: Language) -> String {
        let stock = match language {
            Language::Nodejs => "node-builder:1.35",
            Language::Python => "python-builder:1.35.0",
            Language::Go => "go-builder:1.34.0",
            Language::Php => "php-builder:1.32.0",
            Language::Ruby => "ruby-builder:1.32.0",
        };
        chosen(&self.builder_images, language).map_or_else(|| format!("ghcr.io/fission/{stock}"), Into::into)
    }

    pub fn image_version(&self, language: Language) -> &str {
        chosen(&self.image_versions, language).unwrap_or(match language {
            Language::Nodejs => "22",
            Language::Python => "3.13",
            Language::Go => "1.26",
            Language::Php => "8.3",
            Language::Ruby => "3.4",
        })
    }
}

fn chosen(choices: &[(Language, String)], language: Language) -> Option<&str> {
    choices.iter().rfind(|(candidate, _)| *candidate == language).map(|(_, value)| value.as_str())
}

fn http_url(text: &str) -> Result<Url, &'static str> {
    Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.path() == "/" && url.query().is_none())
        .ok_or("expected http://HOST[:PORT] or https://HOST[:PORT], with no path")
}

/// Network policies name the port, so the system cannot be left to pick it.
fn fixed_address(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().ok().filter(|address: &SocketAddr| address.port() != 0).ok_or("expected IP:PORT, with a port above 0")
}

fn per_language(text: &str) -> Result<(Language, String), String> {
    let (language, value) =
        text.split_once('=').filter(|(_, value)| !value.trim().is_empty()).ok_or("expected LANGUAGE=VALUE")?;
    Ok((language.parse::<Language>().map_err(|error| error.message)?, value.trim().into()))
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| is_identifier(name)).ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

fn period(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text)
        .ok()
        .filter(|period| !period.is_zero() && period.as_secs() <= 365 * 24 * 3600)
        .ok_or("expected a time such as 30s or 10m, above zero and up to a year")
}
