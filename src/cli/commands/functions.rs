//! `list`, `get` and `delete`.

use std::io::{IsTerminal, stdin};

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::{Value, json};

use super::candidate;
use crate::cli::client::{Api, Snapshot, function_path};
use crate::cli::output::{self, Format, or_dash, relative, when};
use crate::wire::{FunctionDeleted, FunctionDetail};

#[derive(clap::Args)]
pub struct List {}

impl List {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        let functions = api.functions().await?;
        format.show(&functions.iter().map(summary).collect::<Vec<_>>(), |_| {
            if functions.is_empty() {
                return output::note(
                    "No functions yet. Try: fission-console init hello && fission-console deploy hello",
                );
            }
            let rows = functions.iter().map(|function| {
                [
                    function.name.clone(),
                    or_dash(function.language),
                    match &function.candidate {
                        Some(it) => format!("{} ({}%: {})", version(function), it.percent, it.version),
                        None => version(function),
                    },
                    access(function).into(),
                    relative(function.updated_at),
                    or_dash(function.settings.expires_at.map(relative)),
                    or_dash(Some(&function.url)),
                ]
            });
            output::titled_table(["NAME", "LANGUAGE", "VERSION", "ACCESS", "UPDATED", "EXPIRES", "URL"], rows);
        });
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Get {
    /// The function
    name: String,
    /// Print its code, if that is one file
    #[arg(long, conflicts_with = "json")]
    code: bool,
}

impl Get {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        let function: FunctionDetail = api.get(&function_path(&self.name, "")).await?;
        if !self.code {
            format.show(&function, describe);
        } else if function.code.is_empty() {
            let files = api.source(&function).await?;
            let count = output::count(files.names().len(), "file");
            ensure!(files.names().len() == 1, "{} has {count}; `fission-console export` downloads them", self.name);
            output::print_bytes(&files.read(&files.names()[0])?);
        } else {
            output::print_bytes(function.code.as_bytes());
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Delete {
    /// The functions
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    /// Do not ask first. Only a terminal is asked
    #[arg(long, short)]
    yes: bool,
}

impl Delete {
    pub async fn run(mut self, api: &Api, format: Format) -> Result<()> {
        self.names.sort();
        self.names.dedup();
        // A misspelt name stops it before anything is gone.
        let mut snapshots = Vec::new();
        for name in &self.names {
            snapshots.push(Snapshot::read(api, name).await?);
        }
        if !self.yes && stdin().is_terminal() {
            eprint!(
                "Delete {} from {}, with all versions, schedules and history? [y/N] ",
                self.names.join(", "),
                api.server
            );
            let answer = stdin().lines().next().transpose()?.unwrap_or_default();
            ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "nothing was deleted");
        }
        let mut deleted: Vec<FunctionDeleted> = Vec::new();
        for (name, snapshot) in self.names.iter().zip(snapshots) {
            deleted.push(snapshot.change(api, || api.request(Method::DELETE, &function_path(name, ""))).await?);
            output::note(format!("Deleted {name}"));
        }
        format.show(&deleted, |_| {});
        Ok(())
    }
}

/// Without what is bulky or secret: output like this ends up in CI logs.
pub fn summary(function: &FunctionDetail) -> Value {
    let Value::Object(mut fields) = json!(function) else { unreachable!("a struct is an object") };
    fields.retain(|name, _| !matches!(name.as_str(), "code" | "raw" | "env_vars"));
    fields.into()
}

pub fn describe(function: &FunctionDetail) {
    let variables: Vec<_> = function.env_vars.names().collect();
    output::fields([
        ("Name", function.name.clone()),
        ("Description", function.settings.description.clone()),
        ("URL", function.url.clone()),
        ("Own host", function.host_url.clone().unwrap_or_default()),
        ("Methods", function.methods.join(", ")),
        ("Access", access(function).into()),
        ("Language", or_dash(function.language)),
        ("Entrypoint", function.settings.entrypoint.clone()),
        ("Style", function.settings.handler_style.to_string()),
        ("Packaging", function.settings.packaging.to_string()),
        ("Version", version(function)),
        ("Candidate", function.candidate.as_ref().map(candidate::describe).unwrap_or_default()),
        ("Timeout", format!("{} s", function.settings.timeout)),
        ("Memory", format!("{} MB", function.settings.memory_mb)),
        ("Concurrency", format!("{} in each process", output::count(function.settings.concurrency as usize, "call"))),
        ("Variables", variables.join(", ")),
        ("Secrets", function.secrets.join(", ")),
        ("On failure", function.settings.on_failure.clone()),
        ("Updated", when(function.updated_at)),
        ("Expires", function.settings.expires_at.map(when).unwrap_or_default()),
        ("Advice", function.advice.clone().unwrap_or_default()),
    ]);
}

fn version(function: &FunctionDetail) -> String {
    if function.package.is_empty() { "no code".into() } else { or_dash(function.version.as_ref()) }
}

fn access(function: &FunctionDetail) -> &'static str {
    if function.public { "public" } else { "token" }
}
