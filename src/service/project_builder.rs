//! Gives code what it needs built: from an earlier version where that has the same, and else from the engine.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::task::spawn_blocking;
use uuid::Uuid;

use super::layers::{self, Parts};
use super::locks::{LockKind, TenantLocks};
use super::submitted_code::LocatedCode;
use crate::auth::{Profiles, Tenant};
use crate::code::{Bundle, project};
use crate::engine::{Build, BuildLog, Builder, LogTail};
use crate::error::Result;
use crate::metrics::{self, METRICS};
use crate::model::{BUILD_FORMAT, Language, Secrets};
use crate::origin::Origin;
use crate::records::{Built, BuiltFor, Consumer, Counts, Records, Version, VersionStatus};
use crate::trace::{Span, SpanKind};
use crate::translate::FunctionView;

const LOG_INTERVAL: Duration = Duration::from_millis(500);

pub struct ProjectBuilder {
    builder: Arc<dyn Builder>,
    locks: Arc<TenantLocks>,
    profiles: Arc<Profiles>,
    records: Records,
}

/// The function that a build is for.
#[derive(Clone, Copy)]
pub(super) struct Owner<'a> {
    pub id: Uuid,
    pub name: &'a str,
    pub active_version: Option<u32>,
}

impl<'a> From<&'a FunctionView> for Owner<'a> {
    fn from(function: &'a FunctionView) -> Self {
        Self { id: function.id, name: &function.name, active_version: function.version }
    }
}

/// Where the dependencies may come from.
pub(super) enum Reuse {
    /// An earlier version of the function that has the same manifests.
    Earlier,
    Nothing,
    /// For Go: the modules of this old program.
    ModulesOf(Option<Bundle>),
}

impl Reuse {
    pub fn unless(reinstall: bool) -> Self {
        if reinstall { Self::Nothing } else { Self::Earlier }
    }
}

impl ProjectBuilder {
    pub(super) fn new(
        builder: Arc<dyn Builder>,
        locks: Arc<TenantLocks>,
        profiles: Arc<Profiles>,
        records: Records,
    ) -> Arc<Self> {
        Arc::new(Self { builder, locks, profiles, records })
    }

    /// What the build of that function, which need not exist yet, has printed so far.
    pub async fn running_log(&self, tenant: &Tenant, function: &str) -> Result<Option<LogTail>> {
        Ok(self.records.build_log(tenant, function).await?.map(|(offset, text)| LogTail { text, offset }))
    }

    /// The result has no files if the code runs as it is. Of the function's `secrets`, the build gets those that the
    /// project's registry settings name.
    pub(super) async fn build(
        &self,
        tenant: &Tenant,
        owner: Owner<'_>,
        code: &LocatedCode,
        secrets: &Secrets,
        reuse: Reuse,
    ) -> Result<Built> {
        let LocatedCode { language, files, entry, .. } = code.clone();
        let version = self.builder.runtime_version(language)?;
        let Some(plan) = spawn_blocking(move || project::plan(language, &version, &files, &entry.file)).await?? else {
            return Ok(Built {
                built_for: BuiltFor { format: BUILD_FORMAT, ..BuiltFor::default() },
                ..Built::default()
            });
        };
        let key = hex::encode(Sha256::digest(format!("{} {}", self.builder.install_target(language)?, plan.key)));
        // Go's program also depends on the entrypoint, and the compiler has a cache of its own.
        if matches!(reuse, Reuse::Earlier)
            && language != Language::Go
            && let Some(earlier) = self.earlier_version(tenant, owner, &key).await?
        {
            let log = format!("The dependencies are unchanged, so those of version {} are used.\n", earlier.number);
            return Ok(Built { log, ..self.records.built_of(&earlier).await? });
        }

        let _permit = self.locks.build_permit(tenant)?;
        // They share a download cache, and would write one function's log at once.
        let _lock = self.locks.lock(tenant, LockKind::Build).await;
        let secrets = secrets.only(&plan.registry_variables);
        let (input, log) = (plan.input.clone(), BuildLog::hiding(secrets.clone()));
        let replaces = if let Reuse::ModulesOf(old) = reuse { old } else { None };
        let symbol = code.entry.symbol.clone();
        let build = Build {
            language,
            input: plan.input,
            steps: plan.steps,
            registry_variables: plan.registry_variables,
            secrets: secrets.clone(),
            symbol,
            replaces,
            log: log.clone(),
        };
        let result = self.run(tenant, owner, build).await?;
        let split = move || {
            let parts = layers::split(language, &input, &result)?;
            layers::check_for_secrets(&parts, &secrets).map(|()| parts)
        };
        let parts = spawn_blocking(split).await??;
        let built = self.to_built(tenant, language, parts).await?;
        Ok(Built { log: log.text(), built_for: BuiltFor { plan: key, ..built.built_for }, ..built })
    }

    /// Brings an outdated build up to date. `old` is what format 1 built, or nothing where only the interpreter is new.
    pub(super) async fn rebuild(
        &self,
        tenant: &Tenant,
        owner: Owner<'_>,
        code: &LocatedCode,
        secrets: &Secrets,
        old: Option<Bundle>,
    ) -> Result<Built> {
        let language = code.language;
        if language == Language::Go {
            return self.build(tenant, owner, code, secrets, Reuse::ModulesOf(old)).await;
        }
        if let Some(installed) = old {
            let abi = language.abi(&self.builder.runtime_version(language)?).to_owned();
            let parts = spawn_blocking(move || layers::repack(language, &installed, &abi)).await??;
            if self.fits(language, parts.interpreter.as_deref()) {
                return self.to_built(tenant, language, parts).await;
            }
        }
        self.build(tenant, owner, code, secrets, Reuse::Earlier).await
    }

    /// Whether what was built for that interpreter runs on this server's. With none here, a rebuild would not help.
    pub(super) fn fits(&self, language: Language, interpreter: Option<&str>) -> bool {
        interpreter.is_none_or(|built_for| {
            self.builder.runtime_version(language).ok().is_none_or(|ours| language.abi(&ours) == built_for)
        })
    }

    pub(super) fn needs_rebuild(&self, function: &FunctionView, version: &Version) -> bool {
        let BuiltFor { format, interpreter, .. } = &version.built_for;
        let is_outdated =
            |language| (*format < BUILD_FORMAT && version.has_build()) || !self.fits(language, interpreter.as_deref());
        let runs_its_image = version.image.is_some() && self.builder.runs_images();
        version.status == VersionStatus::Ready && !runs_its_image && function.language.is_some_and(is_outdated)
    }

    /// Whether the function's Package has to be made again.
    pub(super) fn runs_old_build(&self, function: &FunctionView) -> bool {
        function.is_outdated
            || function.language.is_some_and(|language| !self.fits(language, function.built_for.as_deref()))
    }

    /// The active one, or else the newest.
    async fn earlier_version(&self, tenant: &Tenant, owner: Owner<'_>, key: &str) -> Result<Option<Version>> {
        let versions =
            self.records.stored_versions(tenant, Some(owner.id)).await?.into_iter().map(|stored| stored.version);
        let same = versions.filter(|version| version.status == VersionStatus::Ready && version.built_for.plan == key);
        Ok(same.max_by_key(|version| (Some(version.number) == owner.active_version, version.number)))
    }

    async fn run(&self, tenant: &Tenant, owner: Owner<'_>, build: Build) -> Result<Bundle> {
        let (language, log) = (build.language, build.log.clone());
        let result = self.supervise(tenant, owner, &log, self.builder.build(tenant, build)).await;
        METRICS.builds.get_or_create(&[("language", language.as_str()), ("outcome", metrics::outcome(&result))]).inc();
        result
    }

    /// Runs `build`, unless its tenant is suspended first. Meanwhile `log` is the function's running log. Afterwards its
    /// time is counted.
    pub(super) async fn supervise<T>(
        &self,
        tenant: &Tenant,
        Owner { id, name, .. }: Owner<'_>,
        log: &BuildLog,
        build: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.profiles.check_active(tenant)?;
        let (span, is_stored) =
            (Span::start("build", SpanKind::Internal, || Origin::current().trace), AtomicBool::new(false));
        let watch = async {
            loop {
                tokio::time::sleep(LOG_INTERVAL).await;
                self.profiles.check_active(tenant)?;
                let LogTail { text, offset } = log.tail();
                is_stored.store(true, Relaxed);
                // This does not fail the build, whose result has the whole log.
                self.records.write_build_log(tenant, name, offset, &text).await.ok();
            }
        };
        let result = tokio::select! { result = build => result, stopped = watch => stopped };
        if let Some(started) = log.started() {
            let counts = Counts { build_micros: started.elapsed().as_micros() as u64, ..Counts::default() };
            self.records.meter().add(Consumer { tenant, id, name }, counts);
        }
        if let Some(span) = span {
            span.name_function(tenant.namespace(), name);
            result.as_ref().err().inspect(|error| span.fail(error.code.as_str()));
        }
        if is_stored.load(Relaxed) {
            self.records.delete_build_log(tenant, name).await.ok();
        }
        result
    }

    async fn to_built(&self, tenant: &Tenant, language: Language, parts: Parts) -> Result<Built> {
        let mut built_for = BuiltFor { format: BUILD_FORMAT, ..BuiltFor::default() };
        if layers::need_their_interpreter(language, &parts) {
            built_for.interpreter = Some(language.abi(&self.builder.runtime_version(language)?).into());
        }
        let dependencies = match parts.dependencies {
            Some(files) => Some(self.records.dependencies(tenant, files).await?),
            None => None,
        };
        Ok(Built { generated: parts.generated, dependencies, built_for, log: String::new() })
    }
}
