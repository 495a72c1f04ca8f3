//! `candidate`: a version that runs beside the active one.

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::json;

use super::settings::CheckFlag;
use crate::cli::client::{Api, Snapshot, function_path};
use crate::cli::output::{self, Format};
use crate::wire::{CandidateModel, FunctionModel};

#[derive(clap::Args)]
pub struct Candidate {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a version the candidate, or change the candidate's share
    Set {
        /// The function
        name: String,
        /// The version [default: the present candidate]
        #[arg(id = "number", value_name = "VERSION", required_unless_present = "percent")]
        version: Option<u32>,
        /// Its share of the route's calls [default: 0]
        #[arg(long, short, value_parser = percent)]
        percent: Option<u32>,
        #[command(flatten)]
        check: CheckFlag,
    },
    /// Make each function's candidate its active version
    Promote {
        /// The functions
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
    /// Give all of each function's calls to its active version again
    #[command(visible_alias = "rm")]
    Remove {
        /// The functions
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
}

impl Candidate {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        match self.action {
            Action::Set { name, version, percent, check } => {
                let snapshot = Snapshot::read(api, &name).await?;
                let version = version.map_or_else(|| version_of(&snapshot), |number| Ok(number.to_string()))?;
                let fields = json!({"version": version, "percent": percent, "check": check.field()});
                let put = || api.request(Method::PUT, &function_path(&name, "/candidate")).json(&fields);
                let FunctionModel { candidate, .. } = snapshot.change(api, put).await?;
                format.show(&json!({"name": name, "candidate": candidate}), |_| {
                    candidate
                        .iter()
                        .for_each(|it| output::print(format!("{name} has the candidate {}.", describe(it))));
                });
            }
            Action::Promote { names } => {
                let mut promoted = Vec::new();
                for (snapshot, version) in candidates(api, names).await? {
                    let name = &snapshot.function.name;
                    let path = function_path(name, &format!("/versions/{version}/activate"));
                    snapshot.change::<FunctionModel>(api, || api.request(Method::POST, &path)).await?;
                    output::note(format!("{name} now runs version {version}."));
                    promoted.push(json!({"name": name, "version": version}));
                }
                format.show(&promoted, |_| {});
            }
            Action::Remove { names } => {
                let mut removed = Vec::new();
                for (Snapshot { function, .. }, version) in candidates(api, names).await? {
                    api.delete(&function_path(&function.name, "/candidate")).await?;
                    output::note(format!("Version {version} of {} takes no more calls.", function.name));
                    removed.push(json!({"name": function.name, "version": version}));
                }
                format.show(&removed, |_| {});
            }
        }
        Ok(())
    }
}

/// Each function with its candidate's version. One that has none stops the command before anything changes.
async fn candidates(api: &Api, mut names: Vec<String>) -> Result<Vec<(Snapshot, String)>> {
    names.sort();
    names.dedup();
    let mut found = Vec::new();
    for name in &names {
        let snapshot = Snapshot::read(api, name).await?;
        let version = version_of(&snapshot)?;
        found.push((snapshot, version));
    }
    Ok(found)
}

fn version_of(Snapshot { function, .. }: &Snapshot) -> Result<String> {
    let version = function.candidate.as_ref().map(|candidate| candidate.version.clone());
    version.with_context(|| format!("{} has no candidate; `deploy --candidate PERCENT` makes one", function.name))
}

pub fn describe(CandidateModel { version, percent }: &CandidateModel) -> String {
    format!("version {version}, with {percent}% of the calls")
}

/// `10` or `10%`.
pub fn percent(text: &str) -> Result<u32> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number.filter(|number| *number <= 100).context("expected a whole number from 0 to 100")
}
