//! The functions of one environment, with the tables that apply to each laid over one another.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Result, bail};
use toml::Spanned;

use super::code::Source;
use super::env_file;
use super::syntax::{Environment, FunctionTable, ProjectFile};
use crate::cli::client::schedules::ScheduleSettings;
use crate::model::{DEFAULT_MEMORY_MB, DEFAULT_TIMEOUT, EnvVars, FunctionName, Method, ObjectName, is_identifier};

/// Names are as the server has them, with the environment's suffix.
pub struct Wanted {
    pub name: String,
    /// Its name in the file.
    pub key: String,
    pub source: Source,
    pub description: String,
    pub route: Option<String>,
    pub methods: Option<Vec<Method>>,
    pub public: bool,
    pub timeout: u32,
    pub memory_mb: u32,
    pub concurrency: Option<u32>,
    pub on_failure: String,
    /// Each table's. The files are read only for the environment that is deployed.
    variables: Vec<(Vec<PathBuf>, EnvVars)>,
    pub secrets: BTreeSet<String>,
    pub schedules: BTreeMap<String, ScheduleSettings>,
}

impl Wanted {
    pub fn env_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.variables.iter().flat_map(|(files, _)| files)
    }

    pub fn read_variables(&self) -> Result<BTreeMap<String, String>> {
        let mut variables = BTreeMap::new();
        for (files, listed) in &self.variables {
            for file in files {
                variables.extend(env_file::read(file)?);
            }
            variables.extend(listed.as_map().clone());
        }
        if let Some(name) = self.secrets.iter().find(|name| variables.contains_key(*name)) {
            bail!("{name} is a secret, so take it out of env_vars and env_files, whose values can be read back");
        }
        Ok(variables)
    }
}

impl ProjectFile {
    /// A file that has environments needs one, so that a forgotten flag deploys nothing.
    pub fn functions(&self, environment: Option<&str>) -> Result<Vec<Wanted>> {
        let known: Vec<_> = self.top.environments.keys().map(|name| name.get_ref().as_str()).collect();
        let (path, choices) = (self.path.display(), known.join(", "));
        let none = Environment::default();
        let (name, tables) = match environment {
            None if known.is_empty() => ("", &none),
            None => bail!("{path} has environments; give --env with one of: {choices}"),
            Some(name) if known.is_empty() => bail!("{path} has no environments; add the table [environments.{name}]"),
            Some(name) => match self.top.environments.get(name) {
                Some(tables) => (name, tables),
                None => bail!("{path} has no environment {name}; give --env with one of: {choices}"),
            },
        };
        let default_suffix = || environment.map(|name| format!("-{name}")).unwrap_or_default();
        let suffix = tables.suffix.clone().unwrap_or_else(default_suffix);
        Resolver { file: self, name, tables, suffix, variable_files: self.variable_files() }.functions()
    }

    /// Of every environment, so that staging's code does not get production's values.
    fn variable_files(&self) -> BTreeSet<PathBuf> {
        let overrides = self.top.environments.values().flat_map(|it| it.functions.values().chain([&it.defaults]));
        let tables = self.top.functions.values().chain([&self.top.defaults]).chain(overrides);
        let env_files = tables.flat_map(|table| &table.env_files).map(|path| self.folder().join(path));
        env_files.chain([self.path.clone()]).filter_map(|path| path.canonicalize().ok()).collect()
    }

    /// Those of every environment.
    pub fn all_functions(&self) -> Result<Vec<Wanted>> {
        for name in self.top.environments.keys().chain([&self.top.name]) {
            name.get_ref().parse::<ObjectName>().map_err(|error| self.error_at(name, error))?;
        }
        if self.top.environments.is_empty() {
            return self.functions(None);
        }
        let each = self.top.environments.keys().map(|name| self.functions(Some(name.get_ref())));
        Ok(each.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }
}

struct Resolver<'a> {
    file: &'a ProjectFile,
    /// The environment's.
    name: &'a str,
    tables: &'a Environment,
    suffix: String,
    variable_files: BTreeSet<PathBuf>,
}

impl Resolver<'_> {
    fn functions(&self) -> Result<Vec<Wanted>> {
        let listed = &self.file.top.functions;
        if let Some(name) = self.tables.functions.keys().find(|name| !listed.contains_key(*name)) {
            return Err(self.file.error_at(name, format!("there is no [functions.{name}] to override")));
        }
        let mut schedules = BTreeSet::new();
        listed.iter().map(|(name, own)| self.function(name, own, &mut schedules)).collect()
    }

    fn function(&self, key: &Spanned<String>, own: &FunctionTable, taken: &mut BTreeSet<String>) -> Result<Wanted> {
        let name = self.with_suffix(key);
        name.parse::<FunctionName>().map_err(|error| self.file.error_at(key, error))?;
        let common = [&self.file.top.defaults, own];
        let overrides: Vec<_> = [&self.tables.defaults].into_iter().chain(self.tables.functions.get(key)).collect();
        let tables = &[&common[..], &overrides].concat();

        let secrets = || tables.iter().flat_map(|table| &table.secrets);
        if let Some(secret) = secrets().find(|secret| !is_identifier(secret.get_ref())) {
            return Err(self.file.error_at(secret, "secrets takes only names, of letters, digits and \"_\""));
        }
        // Environments that share a tenant cannot share a route.
        let common_route = last(&common, |table| &table.route).map(|route| match self.suffix.as_str() {
            "" => route.as_str().to_owned(),
            _ => format!("/{}{}", self.name, route.as_str()),
        });
        let place = |path: &PathBuf| self.file.path.with_file_name("").join(path);
        let number = |get: fn(&FunctionTable) -> &Option<NonZeroU32>| last(tables, get).map(NonZeroU32::get);
        Ok(Wanted {
            key: key.get_ref().clone(),
            source: Source {
                path: place(&last(tables, |table| &table.path).unwrap_or_else(|| key.get_ref().into())),
                shared: tables.iter().flat_map(|table| &table.shared).map(place).collect(),
                variable_files: self.variable_files.clone(),
                language: last(tables, |table| &table.language),
                entrypoint: last(tables, |table| &table.entrypoint),
                handler_style: last(tables, |table| &table.handler_style),
                packaging: last(tables, |table| &table.packaging),
            },
            description: last(tables, |table| &table.description).unwrap_or_default(),
            route: last(&overrides, |table| &table.route).map(|route| route.as_str().into()).or(common_route),
            methods: last(tables, |table| &table.methods),
            public: last(tables, |table| &table.public).unwrap_or_default(),
            timeout: number(|table| &table.timeout).unwrap_or(DEFAULT_TIMEOUT),
            memory_mb: number(|table| &table.memory_mb).unwrap_or(DEFAULT_MEMORY_MB),
            concurrency: number(|table| &table.concurrency),
            on_failure: self.on_failure(key, tables)?,
            variables: tables
                .iter()
                .map(|table| (table.env_files.iter().map(place).collect(), table.env_vars.clone()))
                .collect(),
            secrets: secrets().map(|secret| secret.get_ref().clone()).collect(),
            schedules: self.schedules(tables, taken)?,
            name,
        })
    }

    fn on_failure(&self, function: &Spanned<String>, tables: &[&FunctionTable]) -> Result<String> {
        let Some(handler) = last(tables, |table| &table.on_failure).filter(|name| !name.get_ref().is_empty()) else {
            return Ok(String::new());
        };
        handler.get_ref().parse::<FunctionName>().map_err(|error| self.file.error_at(&handler, error))?;
        let defaults = [&self.file.top.defaults, &self.tables.defaults];
        if handler == *function {
            // A default handler is for all the others.
            let is_default = last(&defaults, |table| &table.on_failure).is_some_and(|default| default == handler);
            return is_default
                .then(String::new)
                .ok_or_else(|| self.file.error_at(&handler, "on_failure must name another function"));
        }
        Ok(if self.file.top.functions.contains_key(&handler) {
            self.with_suffix(&handler)
        } else {
            handler.into_inner()
        })
    }

    /// `taken` has the names of the other functions' schedules.
    fn schedules(
        &self,
        tables: &[&FunctionTable],
        taken: &mut BTreeSet<String>,
    ) -> Result<BTreeMap<String, ScheduleSettings>> {
        let keys: BTreeSet<_> = tables.iter().flat_map(|table| table.schedules.keys()).collect();
        let mut schedules = BTreeMap::new();
        for key in keys {
            let (name, refuse) =
                (self.with_suffix(key), |reason: &str| self.file.error_at(key, format!("the schedule {key} {reason}")));
            name.parse::<ObjectName>().map_err(|error| self.file.error_at(key, error))?;
            if !taken.insert(name.clone()) {
                return Err(refuse("is another function's too; each needs its own name"));
            }
            let tables: &Vec<_> = &tables.iter().filter_map(|table| table.schedules.get(key)).collect();
            let settings = ScheduleSettings {
                cron: last(tables, |table| &table.cron).ok_or_else(|| refuse("has no cron"))?.as_str().into(),
                method: last(tables, |table| &table.method).unwrap_or(Method::POST).as_str().into(),
                subpath: last(tables, |table| &table.subpath).unwrap_or_default().as_str().into(),
                enabled: last(tables, |table| &table.enabled).unwrap_or(true),
                event: last(tables, |table| &table.event),
                retries: last(tables, |table| &table.retries).unwrap_or_default(),
            };
            schedules.insert(name, settings);
        }
        Ok(schedules)
    }

    fn with_suffix(&self, name: &Spanned<String>) -> String {
        format!("{name}{}", self.suffix)
    }
}

/// The value in the last table that has one.
fn last<Table, T: Clone>(tables: &[&Table], get: impl Fn(&Table) -> &Option<T>) -> Option<T> {
    tables.iter().rev().find_map(|table| get(table).clone())
}
