//! A function's Environment, Secret, Package and Function.

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use fission_crds::{Archive, Function, FunctionSpec, Package, PackageRef, PackageSpec, PackageStatus, Reference};
use kube::core::ObjectMeta;

use super::config::WorkerConfig;
use super::{FunctionView, Kind, Object, RouteView, Translator, Write, annotations, function_settings};
use crate::code::entrypoint::Entry;
use crate::error::{Error, Result, quoted};
use crate::model::{
    BUILD_FORMAT, DEFAULT_TIMEOUT, EnvChanges, FunctionChanges, FunctionName, HandlerStyle, Language, ObjectName,
    Packaging, SecretChanges, SourceType,
};

/// A version that is ready to run.
#[derive(Clone, Debug)]
pub struct PackagedVersion {
    pub version: u32,
    pub language: Language,
    pub entrypoint: String,
    /// `None` for a version that was stored without one.
    pub handler_style: Option<HandlerStyle>,
    pub entry: Entry,
    pub source_type: SourceType,
    pub archive_filename: String,
    pub deployment: Archive,
    /// The digest of its dependencies, where they are not in the deployment.
    pub layer: Option<String>,
    /// By digest.
    pub image: Option<String>,
    /// The interpreter's version, if they run on no other.
    pub built_for: Option<String>,
    /// The user's files, where a build made the deployment differ from them.
    pub source: Option<Archive>,
    /// What a rollback may return to once it is active, oldest first.
    pub earlier_versions: Vec<u32>,
    /// The accepted uploads that are still to follow it.
    pub later_uploads: Vec<u32>,
}

impl Translator<'_> {
    /// The id that [`Translator::create_function`] gives.
    pub fn function_id(&self) -> uuid::Uuid {
        self.id("function")
    }

    pub fn create_function(
        &self,
        name: &FunctionName,
        changes: &FunctionChanges,
        packaged: Option<PackagedVersion>,
    ) -> Result<Vec<Write>> {
        let mut metadata = annotations::managed(self.tenant.namespace(), name.as_str(), None);
        annotations::ID.set(&mut metadata, Some(self.function_id()));
        annotations::MADE_AT.set(&mut metadata, Some(self.now.timestamp_micros()));
        let spec = FunctionSpec { function_timeout: Some(DEFAULT_TIMEOUT), ..FunctionSpec::default() };
        let initial = FunctionView::read(self.tenant, self.pod_settings, Function { metadata, spec, status: None });
        let changes =
            FunctionChanges { memory_mb: changes.memory_mb.or(Some(initial.settings.memory_mb)), ..changes.clone() };
        self.change(&initial, &[], None, &changes, packaged, |function| Write::Create(function.into()))
    }

    /// `routes` are the tenant's, and `config` is what the function's Secret holds now. With a `candidate_percent`,
    /// `packaged` becomes the candidate.
    pub fn update_function(
        &self,
        function: &FunctionView,
        routes: &[RouteView],
        config: Option<WorkerConfig>,
        changes: &FunctionChanges,
        packaged: Option<PackagedVersion>,
    ) -> Result<Vec<Write>> {
        self.change(function, routes, config, changes, packaged, |function| Write::Update(function.into()))
    }

    /// Gives the function a new build of a version that it runs. Its settings, history and time of change stay as they are.
    pub fn replace_build(
        &self,
        function: &FunctionView,
        routes: &[RouteView],
        config: WorkerConfig,
        packaged: PackagedVersion,
    ) -> Result<Vec<Write>> {
        let candidate = function.candidate.as_ref().filter(|candidate| candidate.version == packaged.version);
        let style = candidate.map_or(function, |candidate| &candidate.function).settings.handler_style;
        let packaged = PackagedVersion { handler_style: Some(style), ..packaged };
        let changes = FunctionChanges { candidate_percent: candidate.map(|it| it.percent), ..Default::default() };
        let mut writes = self.update_function(function, routes, Some(config), &changes, Some(packaged))?;
        for write in &mut writes {
            if let Write::Update(Object::Function(new)) = write {
                for kept in [annotations::UPDATED_AT, annotations::EARLIER_VERSIONS, annotations::UPLOADS] {
                    kept.set(&mut new.metadata, kept.get(&function.object.metadata));
                }
            }
        }
        Ok(writes)
    }

    /// Lists the uploads that are to become active once they are built.
    pub fn accept_uploads(&self, function: &FunctionView, uploads: &[u32]) -> Write {
        let mut function = function.object.clone();
        annotations::UPLOADS.set_numbers(&mut function.metadata, uploads);
        Write::Update(function.into())
    }

    /// Adds a suspension that began at `since` to its TTL, if it has one. A repeat adds only the time in between.
    pub fn extend_ttl(&self, function: &FunctionView, since: DateTime<Utc>) -> Option<Write> {
        let (end, mut function) = (function.settings.expires_at?, function.object.clone());
        let meta = &mut function.metadata;
        let from = annotations::TTL_PAUSED_UNTIL.parse(meta).unwrap_or(since).max(since);
        // Rounded up, since these times are stored in whole seconds.
        let until = from.max(self.now.trunc_subsecs(0) + TimeDelta::seconds(1));
        annotations::EXPIRES_AT.set_time(meta, Some(end + (until - from)));
        annotations::TTL_PAUSED_UNTIL.set_time(meta, Some(until));
        Some(Write::Update(function.into()))
    }

    /// Gives it as many pods as its tenant's quota now allows. `None` if it has that many, or Fission's own server runs it.
    pub fn fit_to_quota(&self, function: &FunctionView) -> Option<Write> {
        let pods = Some(self.pod_settings.max_pods(self.tenant.namespace(), function.settings.memory_mb));
        let is_due = !function.has_stock_server() && function.object.spec.concurrency != pods;
        let mut function = is_due.then(|| function.object.clone())?;
        let scale = &mut function.spec.invoke_strategy.execution_strategy.max_scale;
        *scale = scale.and(pods);
        function.spec.concurrency = pods;
        Some(Write::Update(function.into()))
    }

    /// `others` are the tenant's other functions: someone else's may share a Package with this one.
    pub fn delete_function<'f>(
        &self,
        function: &FunctionView,
        mut others: impl Iterator<Item = &'f FunctionView>,
    ) -> Vec<Write> {
        let package = function.package.clone().filter(|_| !others.any(|other| other.package == function.package));
        std::iter::once(Write::delete(Kind::Function, &function.object.metadata))
            .chain(package.map(|name| Write::Discard(Kind::Package, name)))
            .chain(function.revision.clone().map(|name| Write::Discard(Kind::Secret, name)))
            .chain(function.candidate.iter().flat_map(|candidate| candidate.removal()))
            .chain([Write::DeleteIfUnused(function.object.spec.environment.name.clone())])
            .collect()
    }

    /// What the Function will name is made before it is written, and what it named goes afterwards.
    fn change(
        &self,
        old: &FunctionView,
        routes: &[RouteView],
        mut config: Option<WorkerConfig>,
        changes: &FunctionChanges,
        mut packaged: Option<PackagedVersion>,
        write: fn(Function) -> Write,
    ) -> Result<Vec<Write>> {
        let (candidate, mut changes) = (packaged.take_if(|_| changes.candidate_percent.is_some()), changes.clone());
        if candidate.is_some() {
            config.as_ref().ok_or_else(Error::no_config)?;
            // These belong to its version. All other settings are the function's.
            (changes.entrypoint, changes.handler_style, changes.packaging) = (None, None, None);
        }
        let changes = &changes;
        let namespace = self.tenant.namespace();
        let mut function = old.object.clone();
        let (public_route, disabled_triggers) = self.change_access(old, routes, changes)?;
        let (mut before, mut after) = (Vec::new(), Vec::new());
        annotations::PUBLIC_ROUTE.set_flag(&mut function.metadata, public_route);

        let language = packaged.as_ref().map(|packaged| packaged.language).or(changes.language);
        if language.is_some() {
            annotations::LANGUAGE.set(&mut function.metadata, language);
        }

        let version_style = packaged.as_ref().map(|packaged| old.style_of_version(packaged.handler_style));
        let image = packaged.as_ref().map_or(old.image(), |packaged| packaged.image.as_deref());
        let version_packaging = packaged.as_ref().map(|_| image.map_or(Packaging::Package, |_| Packaging::Image));
        let changes = &FunctionChanges {
            handler_style: version_style.or(changes.handler_style),
            packaging: version_packaging.or(changes.packaging),
            ..changes.clone()
        };
        if old.version.is_some() && version_style.is_some_and(|style| style != old.settings.handler_style) {
            // For a rollback to a version that was stored without a style.
            annotations::DEFAULT_STYLE.set(&mut function.metadata, Some(old.style_of_version(None)));
        }
        self.set_fields(&mut function, changes);

        let own_environment = changes.environment.as_deref().or(annotations::ENVIRONMENT.get(&old.object.metadata));
        if let Some(name) = own_environment {
            check_for_own_environment(name, changes, language)?;
            annotations::ENVIRONMENT.set(&mut function.metadata, Some(name));
            function.spec.environment = Reference::new(namespace, name);
        }
        let runs_agent = own_environment.is_none() && (packaged.is_some() || !old.has_stock_server());
        match language.or(old.language).filter(|_| runs_agent) {
            Some(language) => {
                let environment = self.pod_settings.place_on_agent(namespace, &mut function, language, image);
                before.extend(environment.map(|environment| Write::Ensure(environment.into())));
                let replaced = &old.object.spec.environment;
                if !replaced.name.is_empty() && *replaced != function.spec.environment {
                    after.push(Write::DeleteIfUnused(replaced.name.clone()));
                }
            }
            None => {
                changes.memory_mb.into_iter().for_each(|mb| self.pod_settings.resize(namespace, &mut function.spec, mb))
            }
        }

        if old.is_foreign() && packaged.is_none() {
            if let Some(entrypoint) = &changes.entrypoint {
                function.spec.package.function_name = entrypoint.clone();
                annotations::ENTRYPOINT.set(&mut function.metadata, None::<&str>);
            }
        } else if own_environment.is_none() {
            let mut new =
                self.worker_config(&function, config.clone().unwrap_or_default(), changes, packaged.as_ref())?;
            let resized = changes.memory_mb.is_some_and(|memory_mb| memory_mb != old.settings.memory_mb);
            if packaged.is_some() || resized || Some(&new) != config.as_ref() {
                new.revision = ObjectName::derived(&old.name, &format!("cfg-{}", self.suffix())).to_string();
                before.push(Write::Create(new.to_secret(namespace).into()));
                after.extend(old.revision.clone().map(|name| Write::Retire(Kind::Secret, name)));
                function.spec.secrets.retain(|secret| Some(&secret.name) != old.revision.as_ref());
                function.spec.secrets.push(Reference::new(namespace, &new.revision));
                annotations::REVISION.set(&mut function.metadata, Some(&new.revision));
                config = Some(new);
            }
        }

        if let Some(packaged) = packaged {
            let suffix = if old.package.is_some() { format!("pkg-{}", self.suffix()) } else { "pkg".into() };
            let name = ObjectName::derived(&old.name, &suffix);
            before.push(Write::Create(self.attach_package(&mut function, name.as_str(), packaged).into()));
            after.extend(old.package.clone().map(|name| Write::Retire(Kind::Package, name)));
        }
        let (made, replaced) =
            self.change_candidate(old, &mut function, config.as_ref(), changes.candidate_percent, candidate)?;
        before.extend(made);
        after.extend(replaced);
        Ok(before.into_iter().chain(disabled_triggers).chain([write(function)]).chain(after).collect())
    }

    fn set_fields(&self, function: &mut Function, changes: &FunctionChanges) {
        let meta = &mut function.metadata;
        annotations::FORMAT.set(meta, Some(annotations::FORMAT_VERSION));
        annotations::UPDATED_AT.set_time(meta, Some(self.now));
        function_settings::write(function, changes, self.now);
    }

    fn worker_config(
        &self,
        function: &Function,
        config: WorkerConfig,
        changes: &FunctionChanges,
        packaged: Option<&PackagedVersion>,
    ) -> Result<WorkerConfig> {
        let mut config = config.with_env_changes(changes)?;
        config.function_name = function.metadata.name.clone().unwrap_or_default();
        config.handler_style = function_settings::style_of(&function.metadata);
        config.concurrency = Some(function_settings::concurrency_of(function)).filter(|calls| *calls > 1);
        config.timeout_ms = u64::from(function_settings::timeout_of(&function.spec)) * 1000;
        if let Some(PackagedVersion { entry, layer, .. }) = packaged {
            (config.file, config.symbol) = (entry.file.clone(), entry.symbol.clone());
            (config.named_export, config.layer) = (entry.named_export, layer.clone());
        }
        let (namespace, derive) = (self.tenant.namespace(), |purpose: &str| self.derive(purpose));
        config.report = self.pod_settings.report_to(namespace, &config.function_name, config.report.take(), derive);
        Ok(config)
    }

    /// Points the function at a new Package, and returns that.
    fn attach_package(&self, function: &mut Function, name: &str, packaged: PackagedVersion) -> Package {
        let (namespace, meta) = (self.tenant.namespace(), &mut function.metadata);
        annotations::VERSION.set(meta, Some(packaged.version));
        annotations::BUILD_FORMAT.set(meta, Some(BUILD_FORMAT));
        annotations::BUILT_FOR.set(meta, packaged.built_for);
        annotations::EARLIER_VERSIONS.set_numbers(meta, &packaged.earlier_versions);
        annotations::UPLOADS.set_numbers(meta, &packaged.later_uploads);
        annotations::ENTRYPOINT.set(meta, Some(&packaged.entrypoint));
        annotations::SOURCE_TYPE.set(meta, Some(packaged.source_type));
        annotations::ARCHIVE_FILENAME.set(meta, Some(packaged.archive_filename).filter(|name| !name.is_empty()));
        function.spec.package.function_name = packaged.entrypoint;
        let metadata = annotations::managed(namespace, name, meta.name.as_deref());
        package(metadata, &mut function.spec, packaged.deployment, packaged.source)
    }
}

/// Such an Environment's own server runs the code, and has only Fission's conventions.
fn check_for_own_environment(name: &str, changes: &FunctionChanges, language: Option<Language>) -> Result<()> {
    let unmet = [
        (language == Some(Language::Go), "Go, whose plugin only its own builder can make"),
        (changes.env_vars.as_ref().is_some_and(EnvChanges::sets_any), "env_vars"),
        (changes.secrets.as_ref().is_some_and(SecretChanges::sets_any), "secrets"),
        (changes.handler_style.is_some_and(|style| style != HandlerStyle::default()), "a handler_style but fission"),
        (changes.concurrency.is_some_and(|calls| calls > 1), "concurrency"),
        (changes.packaging == Some(Packaging::Image), "the packaging image"),
    ];
    let Some((_, what)) = unmet.into_iter().find(|(is_asked, _)| *is_asked) else { return Ok(()) };
    Err(Error::invalid(format!(
        "the environment {} cannot have {what}; create a function with a language",
        quoted(name)
    )))
}

/// A Package that needs no build. The function is pointed at it.
pub(super) fn package(
    metadata: ObjectMeta,
    function: &mut FunctionSpec,
    deployment: Archive,
    source: Option<Archive>,
) -> Package {
    let [namespace, name] = [&metadata.namespace, &metadata.name].map(|text| text.clone().unwrap_or_default());
    function.package.packageref = Some(PackageRef { namespace, name, ..PackageRef::default() });
    let environment = function.environment.clone();
    Package {
        metadata,
        spec: PackageSpec { environment, source, deployment: Some(deployment), ..PackageSpec::default() },
        status: Some(PackageStatus { buildstatus: "none".into(), ..PackageStatus::default() }),
    }
}
