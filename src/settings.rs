//! The settings of `serve`. Each module defines its own, and this combines them.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, ensure};

use crate::auth::{AuthSettings, Profiles};
use crate::engine::{fission::FissionSettings, local::runner::RunnerSettings};
use crate::http::HttpSettings;
use crate::images::ImageSettings;
use crate::model::{Egress, Resource};
use crate::records::RecordsSettings;
use crate::service::ServiceLimits;
use crate::translate::PodSettings;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, serde::Serialize, serde::Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum EngineKind {
    /// SQLite and sandboxed workers on this machine
    Local,
    /// Fission, on the cluster that kubectl would find
    Fission,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    /// Text on a terminal, else JSON
    Auto,
    Text,
    Json,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub struct Settings {
    /// Where functions live
    #[arg(long, env = "CONSOLE_ENGINE", default_value = "local")]
    pub engine: EngineKind,
    /// The data folder [default: fission-console in the user's data folder]
    #[arg(long, env = "CONSOLE_DATA_DIR")]
    data_dir: Option<PathBuf>,
    /// What to log: a level, or a filter such as info,fission_console=debug
    #[arg(long, env = "CONSOLE_LOG", default_value = "warn,fission_console=info,actix_http=off")]
    pub log: String,
    /// How to write the log
    #[arg(long, env = "CONSOLE_LOG_FORMAT", default_value = "auto")]
    pub log_format: LogFormat,
    /// How long to go on taking calls after SIGTERM, while a load balancer learns that /ready fails
    #[arg(long, env = "CONSOLE_DRAIN_DELAY", default_value = "0s", value_parser = humantime::parse_duration)]
    pub drain_delay: Duration,
    /// Private addresses that functions and builds may reach, such as 10.1.2.3:5432 or 10.1.2.0/24 (comma-separated)
    #[arg(long, alias = "tenant-egress", env = "CONSOLE_FUNCTION_EGRESS", value_name = "RANGE[:PORT]")]
    #[arg(value_delimiter = ',')]
    pub function_egress: Vec<Egress>,
    #[command(flatten)]
    pub http: HttpSettings,
    #[command(flatten)]
    pub auth: AuthSettings,
    #[command(flatten)]
    pub limits: ServiceLimits,
    #[command(flatten)]
    pub records: RecordsSettings,
    #[command(flatten)]
    pub images: ImageSettings,
    #[command(flatten)]
    pub runner: RunnerSettings,
    #[command(flatten)]
    pub fission: FissionSettings,
    #[command(flatten)]
    pod_settings: PodSettings,
}

impl Settings {
    pub fn data_dir(&self) -> anyhow::Result<PathBuf> {
        let default = || Some(dirs::data_local_dir()?.join("fission-console"));
        let folder = self.data_dir.clone().or_else(default).context("this user has no home folder; set --data-dir")?;
        std::path::absolute(folder).context("--data-dir is not a usable path")
    }

    /// Empty, until an engine has read its tenants.
    pub fn profiles(&self) -> Arc<Profiles> {
        Profiles::new(self.limits.quotas)
    }

    /// With the defaults that depend on the engine filled in.
    pub fn pod_settings(&self, profiles: Arc<Profiles>) -> anyhow::Result<PodSettings> {
        let mut pod_settings = self.pod_settings.clone();
        let (memory_mb, quotas) = (pod_settings.default_memory_mb, &self.limits.quotas);
        ensure!(memory_mb <= self.limits.max_memory_mb, "--default-memory-mb is more than --max-memory-mb");
        ensure!(
            u64::from(memory_mb) << 20 <= quotas.limit(Resource::LimitsMemory),
            "--default-memory-mb is more than QUOTA_LIM_MEMORY"
        );
        (pod_settings.profiles, pod_settings.max_timeout) = (Some(profiles), self.limits.max_timeout);
        pod_settings.counts_only_pods = self.engine == EngineKind::Local;
        Ok(pod_settings)
    }
}
