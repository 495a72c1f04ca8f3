//! What has to change for the server to match the file. Making a plan changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::env::{self, VarError};

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::code::Code;
use super::record::{Record, stamp};
use super::syntax::ProjectFile;
use super::wanted::Wanted;
use crate::auth::prefix_of;
use crate::cli::client::schedules::ScheduleSettings;
use crate::cli::client::{
    Api, Changes, PARALLEL_READS, Snapshot, secret_changes, timer_path, variable_changes, variables_of,
};
use crate::cli::project::{ProjectArgs, default_methods};
use crate::cli::project_id::ProjectId;
use crate::model::FunctionChanges;
use crate::wire::{FunctionDetail, Timer};

pub struct Options<'a> {
    pub environment: Option<&'a str>,
    pub flags: &'a ProjectArgs,
    pub prune: bool,
    pub adopt: bool,
    pub lint: bool,
    pub reinstall: bool,
    /// New code becomes its function's candidate, with this percent.
    pub candidate: Option<u32>,
}

pub struct Plan {
    pub steps: Vec<Step>,
    /// The functions that `--prune` deletes.
    pub unlisted: Vec<Snapshot>,
}

/// One function's part of a plan.
pub struct Step {
    pub name: String,
    pub(super) deployed: Option<Snapshot>,
    /// `None` if the active version has it.
    pub(super) code: Option<Code>,
    pub(super) changes: Changes,
    pub(super) record: Record,
    /// Those to write, and whether each exists.
    pub(super) schedules: Vec<(String, ScheduleSettings, bool)>,
    pub(super) pruned_schedules: Vec<String>,
    /// What changes, by name alone, since this ends up in CI logs.
    pub(super) differences: Vec<String>,
    /// The secrets that it has, and is sent all the same: only the server can tell whether a value is new.
    pub(super) resent: Vec<String>,
    /// What `--prune` would delete.
    pub(super) kept: Vec<String>,
}

struct Planner<'a> {
    options: &'a Options<'a>,
    /// A record with nothing but the project and the environment.
    owner: Record,
    timers: BTreeMap<String, Timer>,
    listed_schedules: BTreeSet<String>,
}

impl Plan {
    pub async fn new(api: &Api, file: &ProjectFile, options: &Options<'_>) -> Result<Self> {
        let wanted = file.functions(options.environment)?;
        let owner = Record {
            name: file.name().into(),
            environment: options.environment.map(Into::into),
            remote: ProjectId::of(&file.folder().canonicalize()?).remote(),
            ..Record::default()
        };
        let is_ours = |function: &FunctionDetail| Record::of(function).is_some_and(|its| its.has_owner_of(&owner));
        let listed: BTreeSet<_> = wanted.iter().map(|function| function.name.clone()).collect();
        let listed_schedules: BTreeSet<_> = wanted.iter().flat_map(|it| it.schedules.keys().cloned()).collect();

        // Only `--prune` lists the tenant's functions, which a key for some of them may not.
        let mut names = listed.clone();
        names.extend(wanted.iter().map(|function| function.on_failure.clone()).filter(|name| !name.is_empty()));
        if options.prune {
            names.extend(api.function_names().await.context("--prune has to list all functions")?);
        }
        let mut functions = find_each(names, async |name| Snapshot::find(api, name).await).await?;
        let records = functions.values().filter(|it| is_ours(&it.function)).filter_map(|it| Record::of(&it.function));
        let schedules = records.flat_map(|record| record.schedules).chain(listed_schedules.clone()).collect();
        let timers = find_each(schedules, async |name| api.find::<Timer>(&timer_path(name, "")).await).await?;

        for timer in timers.values().filter(|it| listed_schedules.contains(&it.name) && !listed.contains(&it.function))
        {
            ensure!(
                Snapshot::find(api, &timer.function).await?.is_some_and(|other| is_ours(&other.function)),
                "the schedule {} belongs to the function {}; it needs another name",
                timer.name,
                timer.function
            );
        }
        let unlisted =
            functions.extract_if(.., |name, it| options.prune && !listed.contains(name) && is_ours(&it.function));
        let unlisted = unlisted.map(|(_, snapshot)| snapshot).collect();
        for Wanted { name, on_failure, .. } in &wanted {
            ensure!(
                on_failure.is_empty() || listed.contains(on_failure) || functions.contains_key(on_failure),
                "{name}: on_failure names {on_failure}, which the file does not list and the server would not have"
            );
        }

        let (planner, mut steps) = (Planner { options, owner, timers, listed_schedules }, Vec::new());
        for function in wanted {
            let (name, deployed) = (function.name.clone(), functions.remove(&function.name));
            steps.push(planner.step(function, deployed).context(name)?);
        }
        for step in &mut steps {
            let Some(code) = &mut step.code else { continue };
            code.report_excluded(false);
            if options.lint {
                code.lint(Some(api)).await.with_context(|| step.name.clone())?;
            }
        }
        Ok(Self { steps, unlisted })
    }
}

/// Those that exist, by name.
async fn find_each<T>(
    names: BTreeSet<String>,
    find: impl AsyncFn(&str) -> Result<Option<T>>,
) -> Result<BTreeMap<String, T>> {
    let found: Vec<_> = stream::iter(&names).map(|name| find(name)).buffered(PARALLEL_READS).try_collect().await?;
    Ok(names.into_iter().zip(found).filter_map(|(name, it)| Some((name, it?))).collect())
}

impl Planner<'_> {
    fn step(&self, wanted: Wanted, deployed: Option<Snapshot>) -> Result<Step> {
        let function = deployed.as_ref().map(|snapshot| &snapshot.function);
        let earlier = function.map(|function| self.own_record(function)).transpose()?.flatten();
        let is_adopted = function.is_some() && earlier.is_none();
        let earlier = earlier.unwrap_or_default();

        let code = Code::read(&wanted.source, self.options.flags)?;
        let language = code.project.language;
        if let Some(was) = function.and_then(|function| function.language).filter(|was| *was != language) {
            bail!("it is a {was} function on the server, and {language} here; rename it, or delete it first");
        }
        // A new function has nothing for a candidate to run beside.
        let percent = self.options.candidate.filter(|_| function.is_some_and(|it| it.version.is_some()));
        let has_code = |it: &FunctionDetail| {
            it.pending_version.is_none() && stamp(&code.fingerprint, it, percent.is_some()) == earlier.code
        };
        let keeps_code = function.is_some_and(has_code) && !self.options.reinstall;
        let mut changes = settings(&wanted, &code, function);
        let present = function.map(variables_of).transpose()?.unwrap_or_default();
        let variables = wanted.read_variables()?;
        let stays = |secret: &&String| !(self.options.prune && earlier.secrets.contains(*secret));
        let mut secrets = function.into_iter().flat_map(|function| &function.secrets).filter(stays);
        if let Some(name) = secrets.find(|secret| variables.contains_key(*secret)) {
            bail!(
                "{name} is a variable here, and a secret on the server. Give --prune if this file once listed that \
                 secret, or else remove it with `fission-console secrets`."
            );
        }
        changes.function.env_vars = variable_changes(&variables, &present)?;
        let candidate = function.and_then(|function| function.candidate.as_ref());
        changes.function.candidate_percent =
            percent.filter(|percent| !keeps_code || candidate.is_some_and(|it| it.percent != *percent));
        let mut differences = changes.names();
        differences.extend(candidate.filter(|_| !keeps_code).map(|it| format!("ended candidate {}", it.version)));
        if !keeps_code {
            differences.insert(0, "code".into());
            changes.function.handler_style = Some(code.project.likeliest().style);
            changes.function.packaging = wanted.source.packaging;
            changes.function.reinstall = self.options.reinstall.then_some(true);
        }
        changes.function.check_for(Some(language))?;
        differences.extend(is_adopted.then(|| "project".into()));

        let record = Record {
            // A checkout with no remote does not make the server forget it.
            remote: self.owner.remote.clone().or(earlier.remote.clone()),
            code: if keeps_code { earlier.code.clone() } else { String::new() },
            ..self.owner.clone()
        };
        let mut step = Step {
            name: wanted.name,
            deployed,
            code: (!keeps_code).then_some(code),
            changes,
            record,
            schedules: Vec::new(),
            pruned_schedules: Vec::new(),
            differences,
            resent: Vec::new(),
            kept: Vec::new(),
        };
        self.plan_secrets(&mut step, wanted.secrets, &earlier.secrets)?;
        self.plan_schedules(&mut step, wanted.schedules, &earlier.schedules);
        step.changes.function.project = (step.record != earlier).then(|| step.record.to_json());
        Ok(step)
    }

    /// `None` for a function that is taken over. Fails for one that may not be.
    fn own_record(&self, function: &FunctionDetail) -> Result<Option<Record>> {
        let origin = match Record::of(function) {
            Some(record) if record.has_owner_of(&self.owner) => return Ok(Some(record)),
            _ if self.options.adopt => return Ok(None),
            None if function.package.is_empty() && function.settings.project.is_empty() => return Ok(None),
            Some(record) if record.has_other_remote_than(&self.owner) => format!("{record}, from another repository"),
            Some(record) => record.to_string(),
            None => "no project file".into(),
        };
        bail!(
            "a function of this name exists, and belongs to {origin}.\n\
             Give this one another name. To replace that one's code, settings and variables, give --adopt once."
        )
    }

    fn plan_secrets(&self, step: &mut Step, listed: BTreeSet<String>, once_listed: &BTreeSet<String>) -> Result<()> {
        let present = step.deployed.as_ref().map_or(&[][..], |deployed| &deployed.function.secrets);
        let (mut changes, mut missing) = (BTreeMap::new(), Vec::new());
        for name in &listed {
            match (secret_from_environment(name)?, present.contains(name)) {
                (None, true) => {}
                (None, false) => missing.push(name.as_str()),
                (value, is_present) => {
                    changes.insert(name.clone(), value);
                    if is_present {
                        step.resent.push(name.clone())
                    } else {
                        step.differences.push(format!("secret {name}"))
                    }
                }
            }
        }
        if !missing.is_empty() {
            let otherwise =
                step.deployed.as_ref().map(|_| format!(", or run `fission-console secrets set {} NAME`", step.name));
            bail!(
                "these secrets are neither in this shell's environment nor on the server: {}. Export them{}.",
                missing.join(", "),
                otherwise.unwrap_or_default()
            );
        }
        step.record.secrets = listed.clone();
        for name in once_listed.difference(&listed).filter(|name| present.contains(name)) {
            if self.options.prune {
                changes.insert(name.clone(), None);
                step.differences.push(format!("deleted secret {name}"));
            } else {
                step.record.secrets.insert(name.clone());
                step.kept.push(format!("secret {name}"));
            }
        }
        step.changes.function.secrets = secret_changes(changes)?;
        Ok(())
    }

    fn plan_schedules(
        &self,
        step: &mut Step,
        listed: BTreeMap<String, ScheduleSettings>,
        once_listed: &BTreeSet<String>,
    ) {
        let own = |name: &str| self.timers.get(name).filter(|timer| timer.function == step.name);
        for (name, settings) in listed {
            step.record.schedules.insert(name.clone());
            if own(&name).is_none_or(|timer| ScheduleSettings::from(timer) != settings) {
                step.differences.push(format!("schedule {name}"));
                let exists = self.timers.contains_key(&name);
                step.schedules.push((name, settings, exists));
            }
        }
        for name in once_listed.difference(&self.listed_schedules).filter(|name| own(name).is_some()) {
            if self.options.prune {
                step.pruned_schedules.push(name.clone());
                step.differences.push(format!("deleted schedule {name}"));
            } else {
                step.record.schedules.insert(name.clone());
                step.kept.push(format!("schedule {name}"));
            }
        }
    }
}

/// The settings that differ from `function`'s, or all of them for a new one.
fn settings(wanted: &Wanted, code: &Code, function: Option<&FunctionDetail>) -> Changes {
    fn changed<T: PartialEq + Clone>(wanted: &T, current: Option<&T>) -> Option<T> {
        (Some(wanted) != current).then(|| wanted.clone())
    }
    let (style, now) = (code.project.likeliest().style, function.map(|function| &function.settings));
    // The methods and the concurrency would follow a new style, unless they are named.
    let same_kind = function.filter(|function| function.settings.handler_style.is_app() == style.is_app());
    let methods = wanted.methods.as_ref().map(|methods| methods.iter().map(|it| it.as_str().into()).collect());
    let concurrency = wanted.concurrency.unwrap_or(style.default_concurrency(Some(code.project.language)));
    let default_route = || Some(format!("/{}/{}", prefix_of(&function?.namespace)?, wanted.name));
    let is_open = function.is_some_and(|function| function.public || function.settings.public_route);
    Changes {
        function: FunctionChanges {
            description: changed(&wanted.description, now.map(|now| &now.description)),
            timeout: changed(&wanted.timeout, now.map(|now| &now.timeout)),
            memory_mb: changed(&wanted.memory_mb, now.map(|now| &now.memory_mb)),
            concurrency: changed(&concurrency, same_kind.map(|function| &function.settings.concurrency)),
            on_failure: changed(&wanted.on_failure, now.map(|now| &now.on_failure)),
            public_route: (wanted.public && now.is_none_or(|now| !now.public_route)).then_some(true),
            public: (!wanted.public && is_open).then_some(false),
            ..FunctionChanges::default()
        },
        route: wanted.route.clone().or_else(default_route).and_then(|it| changed(&it, function.map(|f| &f.route))),
        methods: changed(
            &methods.unwrap_or_else(|| default_methods(style)),
            same_kind.map(|function| &function.methods),
        ),
    }
}

pub fn secret_from_environment(name: &str) -> Result<Option<String>> {
    match env::var(name) {
        // This program's own settings: the token that deploys a function must not reach it.
        Ok(_) if ["CONSOLE_TOKEN", "CONSOLE_ADMIN_TOKEN"].contains(&name) => {
            bail!("the secret {name} would get the token that this program uses; give the secret another name")
        }
        // CI systems give the empty string for a secret that they lack.
        Ok(value) => Ok(Some(value).filter(|value| !value.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => bail!("the value of {name} in this shell's environment is not UTF-8"),
    }
}
