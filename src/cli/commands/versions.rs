//! `versions` and `rollback`.

use anyhow::Result;
use indicatif::HumanBytes;
use reqwest::Method;
use serde_json::json;

use crate::cli::client::{Api, function_path};
use crate::cli::output::{self, Format};
use crate::records::VersionStatus;
use crate::wire::{FunctionModel, VersionModel};

#[derive(clap::Args)]
pub struct Versions {
    /// The function
    name: String,
}

impl Versions {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        format.show(&versions(api, &self.name).await?, |versions| {
            let rows = versions.iter().map(|version| {
                let status = match version.status {
                    _ if version.active => "active",
                    _ if version.candidate => "candidate",
                    VersionStatus::Ready => "ready",
                    VersionStatus::Building => "building",
                    VersionStatus::Failed => "failed",
                };
                let (deployed, size) = (output::local_time(version.created_at), HumanBytes(version.size).to_string());
                let (sha256, message) = (version.sha256.chars().take(12).collect(), version.message.clone());
                [version.version.clone(), status.into(), deployed, size, sha256, message]
            });
            output::titled_table(["VERSION", "STATUS", "DEPLOYED", "SIZE", "SHA-256", "MESSAGE"], rows);
        });
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Rollback {
    /// The function
    name: String,
    /// The version to run, earlier or later [default: the last other code that served, and was not rolled back from].
    /// Required while there is a candidate; `candidate remove` ends only that
    #[arg(id = "number", value_name = "VERSION")]
    version: Option<u32>,
}

impl Rollback {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        let (name, versions) = (&self.name, versions(api, &self.name).await?);
        let was = versions.iter().find(|version| version.active).map(|version| &version.version);
        let action = self.version.map_or("/rollback".into(), |number| format!("/versions/{number}/activate"));
        let function: FunctionModel = api.call(Method::POST, &function_path(name, &action)).await?;
        let version = function.active_version.unwrap_or_default();
        format.show(&json!({"name": name, "version": version, "previous_version": was}), |_| {
            output::print(format!("{name} now runs version {version} (it ran {}).", output::or_dash(was)));
            if let Some(ended) =
                versions.iter().find(|it| it.candidate && it.version != version && was != Some(&version))
            {
                output::note(format!("Version {} is no longer the candidate.", ended.version));
            }
        });
        Ok(())
    }
}

/// Newest first.
async fn versions(api: &Api, name: &str) -> Result<Vec<VersionModel>> {
    api.get(&function_path(name, "/versions")).await
}
