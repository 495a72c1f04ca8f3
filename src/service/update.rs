//! The one path by which a function changes and a version becomes active, whatever asked for it.
//!
//! A build takes too long to hold a lock through, and replicas share none. So an update decides what code it needs,
//! prepares that, and decides again as it commits. If the function has changed so that the decision differs, the update
//! starts over.

use std::sync::Arc;

use super::builds::Builds;
use super::catalog::{Catalog, Part};
use super::catalog_writer::{CatalogSnapshot, CatalogWriter};
use super::details::{FunctionState, Precondition};
use super::edit::Edit;
use super::functions::Functions;
use super::languages::Languages;
use super::limits::ServiceLimits;
use super::load_check::{LoadCheck, Passed};
use super::packages::Server;
use super::submitted_code::{Calling, LocatedCode, Open, SubmittedCode};
use super::version_history::{VersionHistory, no_such_version};
use super::versions::Versions;
use crate::auth::Tenant;
use crate::code::entrypoint::default_entrypoint;
use crate::error::{Code, Error, Result, quoted};
use crate::model::{HandlerStyle, Language, Packaging};
use crate::records::{Hold, Records};
use crate::translate::{FunctionView, PackagedVersion, Write};

/// How often an update starts over because others keep changing the code that it builds on.
const MAX_ATTEMPTS: u32 = 5;

/// What an update asks of the function's code. With a `candidate_percent`, the version becomes the candidate instead.
#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    /// Run the edit's source, entrypoint or style, if it has any.
    Deploy,
    /// The same, but unchanged code is not deployed again: tools send back all that they read.
    Amend,
    /// Accept the edit's source, to be built and activated afterwards.
    Upload,
    /// Run an accepted upload that has been built, unless a later change has superseded it.
    FinishUpload(u32, Language),
    Activate(u32),
    Rollback,
}

/// What an intent requires, for one state of the function.
#[derive(Clone, PartialEq)]
enum Decision {
    Superseded,
    KeepCode,
    /// The edit's source, or else the files of the version `from`.
    Build {
        calling: Calling,
        from: Option<u32>,
    },
    Queue(Calling),
    Activate(u32),
}

/// A version that is stored and held. One that is queued is not packaged yet.
struct Prepared {
    hold: Hold,
    packaged: Option<PackagedVersion>,
}

pub(super) struct Updater {
    writer: Arc<CatalogWriter>,
    functions: Arc<Functions>,
    versions: Arc<Versions>,
    languages: Arc<Languages>,
    builds: Arc<Builds>,
    load_check: Arc<LoadCheck>,
    records: Records,
    limits: Arc<ServiceLimits>,
}

/// One request's update.
struct Update<'a> {
    updater: &'a Updater,
    tenant: &'a Tenant,
    edit: Edit,
    intent: Intent,
    precondition: &'a Precondition,
}

impl Updater {
    #[expect(clippy::too_many_arguments, reason = "each is a part that it uses")]
    pub fn new(
        writer: Arc<CatalogWriter>,
        functions: Arc<Functions>,
        versions: Arc<Versions>,
        languages: Arc<Languages>,
        builds: Arc<Builds>,
        load_check: Arc<LoadCheck>,
        records: Records,
        limits: Arc<ServiceLimits>,
    ) -> Arc<Self> {
        Arc::new(Self { writer, functions, versions, languages, builds, load_check, records, limits })
    }

    /// Returns the function as this update left it.
    pub async fn update(
        &self,
        tenant: &Tenant,
        key: &str,
        edit: Edit,
        intent: Intent,
        precondition: &Precondition,
    ) -> Result<FunctionState> {
        let update = Update { updater: self, tenant, edit, intent, precondition };
        // Together they would each package the same version, and all but one start over.
        let _lock = match intent {
            Intent::Rollback => Some(self.versions.rollback_lock(tenant, key).await),
            _ => None,
        };
        let mut key = key.to_owned();
        for _ in 0..MAX_ATTEMPTS {
            let snapshot = self.writer.snapshot(tenant, &key).await?;
            let function = snapshot.catalog.function(&key)?.clone();
            // By id from here on, so that it never changes a later function of the same name.
            key = function.id.to_string();
            if let Some(details) = update.attempt(snapshot, &function).await? {
                return Ok(self.functions.with_stored_object(tenant, details).await);
            }
        }
        Err(Error::new(Code::Conflict, "other requests keep changing the function's code; try again"))
    }

    /// How an edit's source is to be called: as the edit says, or else as the latest code that was accepted is.
    pub async fn calling(&self, tenant: &Tenant, function: &FunctionView, edit: &Edit) -> Result<Calling> {
        let language = match edit.changes.language {
            Some(language) => language,
            None => self.languages.of_function(tenant, function).await?,
        };
        self.languages.runtime_version(language)?;
        let uploads = self.functions.uploads(tenant, function).await?;
        let (latest_entrypoint, latest_style, latest_packaging) = match uploads.pending() {
            Some(upload) => (&upload.entrypoint, function.style_of_version(upload.handler_style), upload.packaging),
            None => (&function.settings.entrypoint, function.settings.handler_style, function.settings.packaging),
        };
        let entrypoint = edit.changes.entrypoint.as_ref().unwrap_or(latest_entrypoint);
        let open = match edit.changes.handler_style {
            None if function.is_style_open() && uploads.pending().is_none() => Open::Style,
            Some(style) if style.is_app() != latest_style.is_app() && edit.changes.entrypoint.is_none() => {
                Open::Entrypoint
            }
            _ => Open::Nothing,
        };
        let entrypoint = if entrypoint.is_empty() { default_entrypoint(language) } else { entrypoint };
        let (style, packaging) =
            (edit.changes.handler_style.unwrap_or(latest_style), edit.changes.packaging.unwrap_or(latest_packaging));
        if packaging == Packaging::Image && function.has_own_environment() {
            return Err(Error::invalid("a function in an Environment of its own cannot have the packaging image"));
        }
        Ok(Calling::new(language, entrypoint.into(), style, packaging, open))
    }
}

impl Update<'_> {
    /// `None` if the decision differed at the commit. Then nothing was written.
    async fn attempt(&self, snapshot: CatalogSnapshot, function: &FunctionView) -> Result<Option<FunctionState>> {
        let Self { updater, tenant, .. } = *self;
        let (edit, decision) = self.decide(&snapshot.catalog, function).await?;
        let style = edit.changes.handler_style.unwrap_or(function.settings.handler_style);
        let route = snapshot.catalog.route_write(
            &updater.writer.translator(tenant),
            &function.name,
            style,
            edit.route.as_ref(),
        );
        updater.writer.check_route(tenant, route.as_ref(), style).await?;
        let prepared = match &decision {
            Decision::Superseded | Decision::KeepCode => None,
            Decision::Build { calling, from } => {
                let mut code = LocatedCode::new(calling.clone(), self.source(function, &edit).await?).await?;
                if let Some(number) = from.filter(|_| code.entrypoint == function.settings.entrypoint)
                    && let Some(version) = updater.records.version(tenant, function.id, number).await?
                {
                    // The entrypoint stays, so it means what it meant.
                    code.entry.named_export = version.named_export;
                }
                let config = updater.functions.latest_config(tenant, function).await?.unwrap_or_default();
                let (secrets, server) = (config.with_env_changes(&edit.changes)?.secrets(), Server::of(function));
                let stored =
                    updater.builds.build_and_store(tenant, function.into(), server, &code, &edit.changes, &secrets);
                let (hold, packaged) = stored.await?;
                Some(Prepared { hold, packaged: Some(packaged) })
            }
            Decision::Queue(calling) => {
                let code = LocatedCode::new(calling.clone(), self.source(function, &edit).await?).await?;
                let hold = updater.builds.queue_to_activate(tenant, function, &code, &edit.changes).await?;
                Some(Prepared { hold, packaged: None })
            }
            Decision::Activate(number) => {
                let Some(hold) = updater.records.hold_version(tenant, function.id, *number).await? else {
                    return Ok(None);
                };
                match updater.builds.package_version(tenant, function, *number).await {
                    Ok(packaged) => Some(Prepared { hold, packaged: Some(packaged) }),
                    Err(error) => {
                        updater.records.release_version(tenant, hold).await.ok();
                        return Err(error);
                    }
                }
            }
        };
        let committed = async {
            let passed = self.load(function, &edit, prepared.as_ref()).await?;
            let plan = |catalog| self.plan(catalog, function, &decision, prepared.as_ref(), passed.as_ref());
            updater.writer.change(tenant, &[Part::Function(function.name.clone())], Some(snapshot), plan).await
        };
        let committed = committed.await;
        if let Some(Prepared { hold, .. }) = prepared {
            // A hold that is not released here goes stale, and old versions are pruned at the next update.
            self.release_hold(function, hold, &decision, &committed).await.ok();
        }
        committed
    }

    /// Loads a version before it replaces one that is serving, and any image, which may not even be pulled. One that has
    /// served before is not loaded, so that nothing delays or refuses a rollback.
    async fn load(&self, function: &FunctionView, edit: &Edit, prepared: Option<&Prepared>) -> Result<Option<Passed>> {
        let Self { updater, tenant, .. } = *self;
        let Some(packaged) = prepared.and_then(|prepared| prepared.packaged.as_ref()) else { return Ok(None) };
        let has_served = match self.intent {
            Intent::Rollback => true,
            Intent::Activate(number) if edit.changes.candidate_percent.is_none() => {
                let stored = updater.records.stored_versions(tenant, Some(function.id)).await?;
                VersionHistory::of(function, &stored).has_served(number)
            }
            _ => false,
        };
        if (function.package.is_none() && packaged.image.is_none())
            || function.has_own_environment()
            || has_served
            || edit.changes.check == Some(false)
        {
            return Ok(None);
        }
        let config = updater.functions.config(tenant, function).await?;
        // Another change has retired the Secret, so the variables must come from the function as it is now.
        if config.is_none()
            && let Ok(now) = updater.functions.get(tenant, &function.name).await
            && (now.id == function.id && now.revision != function.revision)
        {
            return Box::pin(self.load(&now, edit, prepared)).await;
        }
        updater.load_check.load(&updater.writer.translator(tenant), function, config, &edit.changes, packaged).await
    }

    /// The edit as it applies to this state of the function, and the code that it needs.
    async fn decide(&self, catalog: &Catalog, function: &FunctionView) -> Result<(Edit, Decision)> {
        let Self { updater, tenant, .. } = *self;
        self.precondition.check(catalog, function)?;
        let mut edit = self.edit.clone();
        if let (Intent::Amend, Some(SubmittedCode::Text(sent))) = (self.intent, &edit.source)
            && (sent.is_empty() || *sent == updater.functions.code(tenant, function).await?.0)
        {
            edit.source = None;
        }
        let language = match edit.changes.language {
            Some(_) if function.package.is_some() => Some(updater.languages.of_function(tenant, function).await?),
            _ => function.language,
        };
        edit.normalize(function, language)?;
        updater.limits.check_changes(&edit.changes, updater.writer.quotas(tenant))?;
        updater.builds.check_packaging(edit.changes.packaging)?;

        // These belong to a version: Go compiles the first in, and a rollback brings all three back.
        let differs_from = |entrypoint: &str, style: HandlerStyle, packaging: Packaging| {
            edit.changes.entrypoint.as_ref().is_some_and(|new| new != entrypoint)
                || edit.changes.handler_style.is_some_and(|new| new != style)
                || edit.changes.packaging.is_some_and(|new| new != packaging)
        };
        let uploads = updater.functions.uploads(tenant, function).await?;
        let reinstalls = edit.changes.reinstall == Some(true);
        let changes_calling = reinstalls
            || differs_from(
                &function.settings.entrypoint,
                function.settings.handler_style,
                function.settings.packaging,
            );
        let conflicts_with_upload = uploads.pending().is_some_and(|upload| {
            changes_calling
                || differs_from(&upload.entrypoint, function.style_of_version(upload.handler_style), upload.packaging)
        });
        let decision = match self.intent {
            Intent::Deploy | Intent::Amend if edit.source.is_some() => {
                Decision::Build { calling: updater.calling(tenant, function, &edit).await?, from: None }
            }
            Intent::Deploy | Intent::Amend if conflicts_with_upload => {
                let message = "an upload is still building; reinstall, or change the entrypoint, handler_style or packaging, after that";
                return Err(Error::new(Code::NotReady, message));
            }
            Intent::Deploy | Intent::Amend if changes_calling && function.version.is_some() => {
                Decision::Build { calling: updater.calling(tenant, function, &edit).await?, from: function.version }
            }
            Intent::Deploy | Intent::Amend if reinstalls => {
                return Err(Error::invalid(
                    "the function has no code that was deployed here, so there is nothing to reinstall",
                ));
            }
            Intent::Deploy | Intent::Amend => Decision::KeepCode,
            Intent::Upload => Decision::Queue(updater.calling(tenant, function, &edit).await?),
            Intent::FinishUpload(number, _) if !function.uploads.contains(&number) => Decision::Superseded,
            Intent::FinishUpload(_, built_for) if function.language.is_some_and(|now| now != built_for) => {
                let message = "the function's runtime was changed during the build; upload its code again";
                return Err(Error::invalid(message));
            }
            Intent::FinishUpload(number, _) | Intent::Activate(number) => {
                let stored = updater.records.stored_versions(tenant, Some(function.id)).await?;
                let version =
                    VersionHistory::of(function, &stored).get(number).ok_or_else(|| no_such_version(number))?;
                version.check_ready()?;
                if edit.changes.packaging.is_some_and(|asked| asked != version.packaging) {
                    return Err(Error::invalid(format!("version {number} has the packaging {}", version.packaging)));
                }
                if edit.changes.candidate_percent.is_some() {
                    function.check_candidate(function.style_of_version(version.handler_style))?;
                }
                Decision::Activate(number)
            }
            Intent::Rollback => {
                // Whoever wants to be rid of a bad candidate does not expect to lose the active version too.
                if let Some(candidate) = &function.candidate {
                    let message = format!(
                        "version {} is the candidate of {}: remove the candidate to keep the active version, \
                        or activate a version by its number to end both",
                        candidate.version,
                        quoted(&function.name)
                    );
                    return Err(Error::new(Code::NotReady, message));
                }
                let stored = updater.records.stored_versions(tenant, Some(function.id)).await?;
                let Some(previous) = VersionHistory::of(function, &stored).rollback_target(uploads.pending()) else {
                    let name = quoted(&function.name);
                    let message = format!("the function {name} has no earlier version to roll back to");
                    return Err(Error::new(Code::NotReady, message));
                };
                Decision::Activate(previous.number)
            }
        };
        let decision = match edit.changes.candidate_percent {
            Some(_) => self.for_candidate(function, decision)?,
            None => decision,
        };
        edit.changes.check_message(self.edit.source.is_some() || matches!(decision, Decision::Build { .. }))?;
        Ok((edit, decision))
    }

    /// What `decision` means where its version is to be the candidate.
    fn for_candidate(&self, function: &FunctionView, decision: Decision) -> Result<Decision> {
        let refusal = match &decision {
            Decision::Build { calling, .. } => return function.check_candidate(calling.style).map(|()| decision),
            // Only its share changes.
            Decision::Activate(number) if function.is_candidate(*number) => return Ok(Decision::KeepCode),
            Decision::Activate(number) if function.version == Some(*number) => {
                format!("version {number} is the active one, so it cannot be the candidate")
            }
            Decision::Activate(number) if function.uploads.contains(number) => {
                format!("version {number} is an upload that is about to be active, so it cannot be the candidate")
            }
            Decision::KeepCode if self.edit.source.is_some() => {
                "this is the active version's code, so it makes no candidate".into()
            }
            Decision::KeepCode if function.candidate.is_none() => {
                "candidate_percent needs new code, a version to activate, or a function that has a candidate".into()
            }
            _ => return Ok(decision),
        };
        Err(Error::invalid(refusal))
    }

    /// The edit's code, or else the function's own.
    async fn source(&self, function: &FunctionView, edit: &Edit) -> Result<SubmittedCode> {
        if let Some(source) = &edit.source {
            return Ok(source.clone());
        }
        let (bundle, source_type) = self.updater.functions.files(self.tenant, function).await?;
        Ok(SubmittedCode::Files { bundle, source_type, filename: function.archive_filename.clone() })
    }

    /// The writes for the function as it is now. None, if what was prepared no longer fits it.
    async fn plan(
        &self,
        catalog: Catalog,
        earlier: &FunctionView,
        decided: &Decision,
        prepared: Option<&Prepared>,
        passed: Option<&Passed>,
    ) -> Result<(Vec<Write>, Option<FunctionState>)> {
        let Self { updater, tenant, .. } = *self;
        let (translator, function) = (updater.writer.translator(tenant), catalog.function(&earlier.id.to_string())?);
        let (edit, decision) = self.decide(&catalog, function).await?;
        if decision != *decided {
            return Ok((Vec::new(), None));
        }
        let config = updater.functions.config(tenant, function).await?;
        let mut writes = match prepared {
            None if decision == Decision::Superseded => Vec::new(),
            // Without its Secret the function would lose its entrypoint and variables.
            None if config.is_none() && function.revision.is_some() => return Err(Error::no_config()),
            None => translator.update_function(function, &catalog.routes, config.clone(), &edit.changes, None)?,
            Some(Prepared { hold, packaged: None }) => {
                let uploads = updater.functions.uploads(tenant, function).await?;
                let waiting = uploads.not_failed().map(|version| version.number);
                vec![translator.accept_uploads(function, &waiting.chain([hold.number]).collect::<Vec<_>>())]
            }
            Some(Prepared { packaged: Some(packaged), .. }) => {
                let packaged = self.with_history(function, &decision, packaged.clone()).await?;
                translator.update_function(function, &catalog.routes, config.clone(), &edit.changes, Some(packaged))?
            }
        };
        let style = match prepared {
            None => edit.changes.handler_style.unwrap_or(function.settings.handler_style),
            Some(Prepared { packaged: None, .. }) => function.settings.handler_style,
            Some(Prepared { packaged: Some(packaged), .. }) => function.style_of_version(packaged.handler_style),
        };
        let route = catalog.route_write(&translator, &function.name, style, edit.route.as_ref());
        updater.writer.check_route(tenant, route.as_ref(), style).await?;
        writes.extend(route);
        let details = updater.functions.details_after(tenant, catalog, &earlier.name, config, &writes).await?;
        if let Some(passed) = passed {
            passed.serve(&translator, &writes);
        }
        Ok((writes, Some(details)))
    }

    /// Fills in which versions served before this one, and which uploads are still to follow it.
    async fn with_history(
        &self,
        function: &FunctionView,
        decision: &Decision,
        packaged: PackagedVersion,
    ) -> Result<PackagedVersion> {
        let stored = self.updater.records.stored_versions(self.tenant, Some(function.id)).await?;
        let (versions, number) = (VersionHistory::of(function, &stored), packaged.version);
        let (earlier_versions, later_uploads) = match (self.intent, decision) {
            (Intent::FinishUpload(..), _) => {
                let later = function.uploads.iter().skip_while(|upload| **upload != number).skip(1);
                (versions.earlier_than_new(), later.copied().collect())
            }
            (_, Decision::Activate(_)) => (versions.earlier_than(number), Vec::new()),
            _ => (versions.earlier_than_new(), Vec::new()),
        };
        Ok(PackagedVersion { earlier_versions, later_uploads, ..packaged })
    }

    async fn release_hold(
        &self,
        function: &FunctionView,
        hold: Hold,
        decision: &Decision,
        committed: &Result<Option<FunctionState>>,
    ) -> Result<()> {
        let Self { updater, tenant, .. } = *self;
        match committed {
            // The write may yet take effect.
            Err(error) if error.code == Code::Unreachable => Ok(()),
            Ok(Some(details)) => {
                if details.function.version == Some(hold.number) {
                    updater.records.release_as_served(tenant, hold).await?;
                } else {
                    updater.records.release_version(tenant, hold).await?;
                }
                updater.versions.prune(tenant, function).await
            }
            // On a cluster, a change that failed halfway stays if another was made on top of it.
            _ if matches!(decision, Decision::Activate(_))
                || updater.functions.get(tenant, &function.name).await?.names_version(hold.number) =>
            {
                updater.records.release_version(tenant, hold).await
            }
            _ => updater.records.discard_version(tenant, hold).await,
        }
    }
}
