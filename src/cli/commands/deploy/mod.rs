//! `deploy`: from a path to a URL.

mod with_file;

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, bail, ensure};

use self::with_file::ProjectFlags;
use super::settings::{CheckFlag, SettingFlags};
use super::{candidate, functions};
use crate::cli::client::publish::Publisher;
use crate::cli::client::{Api, Snapshot, function_path};
use crate::cli::files::{Watch, Watched};
use crate::cli::git;
use crate::cli::output::{self, Format};
use crate::cli::project::{self, ProjectArgs};
use crate::cli::project_file::{self, FILE_NAME, Record};
use crate::cli::project_id::ProjectId;
use crate::code::entrypoint;
use crate::model::{FunctionName, HandlerStyle, Method};
use crate::wire::FunctionDetail;

#[derive(clap::Args)]
pub struct Deploy {
    #[command(flatten)]
    project: ProjectArgs,
    /// The function's name. Given so, it may be another project's function [default: the file's or the folder's]
    #[arg(long, short)]
    name: Option<FunctionName>,
    /// Deploy again whenever a file is saved
    #[arg(long, short)]
    watch: bool,
    /// A note on the new version, which `versions` shows [default: the Git commit]
    #[arg(long, short, value_name = "TEXT")]
    message: Option<String>,
    /// Run the new code beside the active version, with this share of the route's calls. Settings change for both
    #[arg(long, value_name = "PERCENT", value_parser = candidate::percent)]
    candidate: Option<u32>,
    /// Deploy even what lint refuses
    #[arg(long)]
    no_lint: bool,
    /// Resolve and install the dependencies afresh, also if their manifests are unchanged
    #[arg(long)]
    reinstall: bool,
    #[command(flatten)]
    check: CheckFlag,
    #[command(flatten)]
    with_file: ProjectFlags,
    #[command(flatten)]
    settings: SettingFlags,
}

impl Deploy {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        let path = &self.project.path;
        ensure!(path.exists(), "{} does not exist; give a source file, a folder or a zip", path.display());
        if let Some(file) = project_file::find(path) {
            return self.run_project(&file, api, format).await;
        }
        ensure!(
            self.with_file == ProjectFlags::default(),
            "--dry-run, --prune and --adopt need a {FILE_NAME}, and {} has none",
            path.display()
        );
        let naming_path = project::naming_path(path)?;
        let name = self.name.clone().map_or_else(|| project::name_of(&naming_path), Ok)?;
        let id = ProjectId::of(&naming_path);
        if !self.watch {
            return self.deploy(api, name.as_str(), &id, format).await;
        }
        output::note(format!("Watching {}; Ctrl+C stops.", path.display()));
        let mut watch = Watch::new(Watched { code: vec![path.clone()], ..Watched::default() });
        loop {
            if let Err(error) = self.deploy(api, name.as_str(), &id, format).await {
                output::report(&error);
            }
            watch.changed().await;
            // An editor may remove a file before it writes the new one.
            while !path.exists() {
                watch.changed().await;
            }
        }
    }

    fn message_for(&self, path: &Path) -> Option<String> {
        self.message.clone().or_else(|| git::describe_commit(path)).filter(|message| !message.is_empty())
    }

    async fn deploy(&self, api: &Api, name: &str, id: &ProjectId, format: Format) -> Result<()> {
        let started = Instant::now();
        let snapshot = Snapshot::find(api, name).await?;
        let deployed = snapshot.as_ref().map(|snapshot| &snapshot.function);
        if let Some(function) = deployed.filter(|_| self.name.is_none()) {
            check_project(function, id)?;
        }
        ensure!(
            self.candidate.is_none() || deployed.is_some_and(|function| function.version.is_some()),
            "{name} has no active version for a candidate to run beside; deploy it without --candidate first"
        );
        let mut project = self.project.read(self.settings.handler_style, deployed)?;
        let (language, files) = (project.language, project.files.names().len());
        if let Some(was) = deployed.and_then(|function| function.language).filter(|was| *was != language) {
            bail!("{name} is a {was} function, and this is {language}; choose another --name, or delete it first");
        }

        project.excluded.report(false);
        let progress = output::spinner(&format!("Checking {name}"));
        if !self.no_lint {
            let report = project.lint(Some(api)).await?;
            ensure!(report.ok, "{}\nNothing was deployed.", project::error_lines(&report));
        }
        let may_be_app = deployed.is_none() && self.settings.handler_style.is_none();
        let application = may_be_app.then(|| entrypoint::plain_application(language, &project.files)).flatten();
        let (deployable, style) = project.into_deployable();
        let mut changes = self.settings.changes()?;
        (changes.function.project, changes.function.check) = (Some(id.to_string()), self.check.field());
        changes.function.reinstall = self.reinstall.then_some(true);
        changes.function.candidate_percent = self.candidate;
        changes.function.message = self.message_for(&self.project.path);
        if deployed.is_none_or(|function| function.package.is_empty() || function.settings.handler_style != style) {
            changes.function.handler_style = Some(style);
        }
        if deployed.is_none_or(|function| function.package.is_empty() && function.route.is_empty()) {
            changes.methods.get_or_insert_with(|| project::default_methods(style));
        }
        Publisher { api, name, progress: &progress }.publish(snapshot.as_ref(), &deployable, &changes).await?;
        let function: FunctionDetail = api.get(&function_path(name, "")).await?;
        progress.finish_and_clear();

        let was_app = deployed.is_some_and(|function| function.settings.handler_style.is_app());
        match application {
            _ if style.is_app() && !was_app => output::note(describe_application(&function)),
            _ if was_app && !style.is_app() => {
                output::note(format!("{name} is a handler now, with handler_style {style}."));
            }
            _ if deployed.is_none() && self.settings.handler_style.is_none() && style == HandlerStyle::Lambda => {
                output::note(
                    "Found a handler for AWS Lambda, so it gets Lambda's events: its handler_style is lambda.",
                );
            }
            Some(found) => output::note(format!(
                "The code has a handler, which is what runs. For its application {found}, give --handler-style app."
            )),
            None => {}
        }
        if let Some(ended) = deployed.and_then(|it| it.candidate.as_ref()) {
            output::note(format!("Version {} is no longer the candidate.", ended.version));
        }
        output::note(match &function.candidate {
            Some(new) => format!(
                "{name} has the candidate {}. Promote it with: fission-console candidate promote {name}",
                candidate::describe(new)
            ),
            None => format!(
                "{} {name}, version {} ({language}, {}, entrypoint {}) in {:.2} s",
                if deployed.is_some() { "Updated" } else { "Created" },
                output::or_dash(function.version.as_ref()),
                output::count(files, "file"),
                function.settings.entrypoint,
                started.elapsed().as_secs_f64(),
            ),
        });
        format.show(&functions::summary(&function), |_| {
            if !function.url.is_empty() {
                output::print(&function.url);
            }
            if let Some(host_url) = &function.host_url {
                output::note(format!("On its own host name, where pages can run scripts: {host_url}"));
            }
            if deployed.is_none() {
                let access = if function.settings.public_route {
                    "Anyone may call"
                } else {
                    "Send your token as X-Auth-Token to call"
                };
                output::note(format!("{access} that URL; or try: fission-console invoke {name}"));
            }
        });
        Ok(())
    }
}

fn describe_application(FunctionDetail { settings, methods, .. }: &FunctionDetail) -> String {
    let methods = if methods.len() == Method::ALL.len() { "every method".into() } else { methods.join(", ") };
    format!(
        "Found the application {}. It takes {methods} on every path below its URL, and {} at once in each process.",
        settings.entrypoint,
        output::count(settings.concurrency as usize, "call"),
    )
}

/// Folders such as `api` are common, and the new code would get the other function's URL, access and variables.
fn check_project(function: &FunctionDetail, id: &ProjectId) -> Result<()> {
    let FunctionDetail { name, settings, package, .. } = function;
    if let Some(owner) = Record::of(function) {
        bail!(
            "the function {name} belongs to {owner}, so nothing was deployed.\n\
             Deploy the folder of its {FILE_NAME}, or give this one another name with --name."
        );
    }
    let origin = match settings.project.as_str() {
        "" if package.is_empty() => return Ok(()),
        "" => "exists, and has no record of the project that it came from",
        project if id.matches(project) => return Ok(()),
        _ => "was deployed from another project",
    };
    bail!(
        "the function {name} {origin}, so nothing was deployed.\n\
         Give this one another name with --name. To replace that one's code, and keep its access and variables, \
         give --name {name} once."
    )
}
