//! `deploy`, where there is a `console.toml`.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::json;

use super::Deploy;
use crate::cli::client::{Api, function_path};
use crate::cli::commands::candidate;
use crate::cli::output::{self, Format, or_dash};
use crate::cli::project_file::{Action, FILE_NAME, Options, Outcome, Plan, ProjectFile};

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "With a console.toml (where --env NAME picks an environment)")]
pub struct ProjectFlags {
    /// Print what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Delete the functions, schedules and secrets that this project and environment once listed, and no longer do
    #[arg(long)]
    prune: bool,
    /// Take over functions of the listed names that something else made
    #[arg(long)]
    adopt: bool,
}

impl Deploy {
    pub(super) async fn run_project(&self, path: &Path, api: &Api, format: Format) -> Result<()> {
        let started = Instant::now();
        let ProjectFlags { dry_run, prune, adopt } = self.with_file;
        let (environment, file) = (self.environment()?, ProjectFile::read(path)?);
        let (lint, reinstall, candidate) = (!self.no_lint, self.reinstall, self.candidate);
        let options = Options { environment, flags: &self.project, prune, adopt, lint, reinstall, candidate };
        let plan = Plan::new(api, &file, &options).await.map_err(|error| anyhow!("{error:#}\nNothing was changed."))?;
        let needs_message = !dry_run && plan.steps.iter().any(|step| step.has_new_code());
        let message = needs_message.then(|| self.message_for(file.folder())).flatten();

        let mut outcomes = Vec::new();
        let mut report = |outcome: Outcome| {
            if !format.json {
                describe(&outcome, dry_run);
            }
            outcomes.push(outcome);
        };
        let stopped =
            |name: &str, error| anyhow!("{name}: {error:#}\nThe deploy stopped there. Run it again to go on.");
        for step in plan.steps {
            let name = step.name.clone();
            let outcome = if dry_run {
                Ok(step.expected())
            } else {
                step.apply(api, message.as_deref(), self.check.field()).await
            };
            report(outcome.map_err(|error| stopped(&name, error))?);
        }
        // Last, so that nothing is gone before what replaces it is there.
        for unlisted in plan.unlisted {
            let name = &unlisted.function.name;
            if !dry_run {
                let delete = || api.request(Method::DELETE, &function_path(name, ""));
                unlisted.change::<IgnoredAny>(api, delete).await.map_err(|error| stopped(name, error))?;
            }
            report(Outcome::deleted(&unlisted.function));
        }

        let result =
            json!({"project": file.name(), "environment": environment, "dry_run": dry_run, "functions": outcomes});
        format.show(&result, |_| {
            if dry_run {
                return output::note("This was a dry run: nothing was changed.");
            }
            let environment = environment.map(|name| format!(" ({name})")).unwrap_or_default();
            let seconds = started.elapsed().as_secs_f64();
            output::note(format!("Deployed {}{environment} to {} in {seconds:.2} s", file.name(), api.server));
        });
        Ok(())
    }

    /// Also refuses the flags that describe one function.
    fn environment(&self) -> Result<Option<&str>> {
        let names = &self.settings.env;
        ensure!(
            names.len() <= 1 && names.iter().all(|name| !name.contains('=')),
            "with a {FILE_NAME}, --env names one environment; variables go into the file, as env_vars"
        );
        ensure!(
            self.name.is_none() && !self.watch && !self.project.describes_code() && !self.settings.has_any_but_env(),
            "with a {FILE_NAME}, names and settings come from the file, and there is no --watch; leave those flags out"
        );
        Ok(names.first().map(String::as_str))
    }
}

fn describe(Outcome { name, action, changes, resent, kept, version, candidate, url }: &Outcome, dry_run: bool) {
    let (changes, version) = (changes.join(", "), or_dash(version.as_ref()));
    output::print(match (action, dry_run) {
        (Action::Create, true) => format!("Would create {name}"),
        (Action::Create, false) => format!("Created {name}: {}", or_dash(url.as_ref())),
        (Action::Update, true) => format!("Would update {name}: {changes}"),
        (Action::Update, false) => format!("Updated {name}, version {version}: {changes}"),
        (Action::Unchanged, _) => format!("Unchanged: {name}"),
        (Action::Delete, true) => format!("Would delete {name}"),
        (Action::Delete, false) => format!("Deleted {name}"),
    });
    if let Some(it) = candidate.as_ref().filter(|_| !dry_run) {
        output::print(format!("  its candidate is {}", candidate::describe(it)));
    }
    if dry_run && !resent.is_empty() {
        output::print(format!("  would be sent from this shell, and may differ: {}", resent.join(", ")));
    }
    if !kept.is_empty() {
        output::print(format!("  no longer listed, and kept until --prune: {}", kept.join(", ")));
    }
}
