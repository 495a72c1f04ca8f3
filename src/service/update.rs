//! The one path by which a function changes and a version becomes active, whatever asked for it.
//!
//! A build takes too long to hold a lock through, and replicas share none. So an update decides what code it needs,
//! prepares that, and decides again as it commits. If the function has changed so that the decision differs, the update
//! starts over.

use std::sync::Arc;

use super::builds::Builds;
use super::catalog::Catalog;
use super::catalog_writer::{CatalogSnapshot, CatalogWriter};
use super::details::{FunctionState, Precondition};
use super::edit::Edit;
use super::functions::Functions;
use super::languages::Languages;
use super::limits::ServiceLimits;
use super::submitted_code::{LocatedCode, SubmittedCode};
use super::version_history::{VersionHistory, no_such_version};
use super::versions::Versions;
use crate::auth::Tenant;
use crate::code::entrypoint::default_entrypoint;
use crate::error::{Code, Error, Result, quoted};
use crate::model::Language;
use crate::records::{Hold, Records, VersionStatus};
use crate::translate::{FunctionView, PackagedVersion, Write};

/// How often an update starts over because others keep changing the code that it builds on.
const MAX_ATTEMPTS: u32 = 5;

/// What an update asks of the function's code.
#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    /// Run the edit's source or entrypoint, if it has either.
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
        language: Language,
        entrypoint: String,
        from: Option<u32>,
    },
    Queue {
        language: Language,
        entrypoint: String,
    },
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
    pub fn new(
        writer: Arc<CatalogWriter>,
        functions: Arc<Functions>,
        versions: Arc<Versions>,
        languages: Arc<Languages>,
        builds: Arc<Builds>,
        records: Records,
        limits: Arc<ServiceLimits>,
    ) -> Arc<Self> {
        Arc::new(Self { writer, functions, versions, languages, builds, records, limits })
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
        let mut key = key.to_owned();
        for _ in 0..MAX_ATTEMPTS {
            let snapshot = self.writer.snapshot(tenant).await?;
            let function = snapshot.catalog.function(&key)?.clone();
            // By id from here on, so that it never changes a later function of the same name.
            key = function.id.to_string();
            if let Some(details) = update.attempt(snapshot, &function).await? {
                return Ok(self.functions.with_stored_object(tenant, details).await);
            }
        }
        Err(Error::new(Code::Conflict, "other requests keep changing the function's code; try again"))
    }

    /// The language and entrypoint of an edit's source: its own, or else those of the latest code that was accepted.
    pub async fn language_and_entrypoint(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        edit: &Edit,
    ) -> Result<(Language, String)> {
        let language = match edit.changes.language {
            Some(language) => language,
            None => self.languages.of_function(tenant, function).await?,
        };
        self.languages.runtime_version(language)?;
        let uploads = self.functions.uploads(tenant, function).await?;
        let pending = uploads.pending().map(|version| version.entrypoint.clone());
        let entrypoints = [edit.changes.entrypoint.clone(), pending, Some(function.settings.entrypoint.clone())];
        let entrypoint = entrypoints.into_iter().flatten().find(|text| !text.is_empty());
        Ok((language, entrypoint.unwrap_or_else(|| default_entrypoint(language).into())))
    }
}

impl Update<'_> {
    /// `None` if the decision differed at the commit. Then nothing was written.
    async fn attempt(&self, snapshot: CatalogSnapshot, function: &FunctionView) -> Result<Option<FunctionState>> {
        let Self { updater, tenant, .. } = *self;
        let (edit, decision) = self.decide(&snapshot.catalog, function).await?;
        snapshot.catalog.route_write(&updater.writer.translator(tenant), &function.name, edit.route.as_ref())?;
        let prepared = match &decision {
            Decision::Superseded | Decision::KeepCode => None,
            Decision::Build { language, entrypoint, .. } => {
                let code = LocatedCode::new(*language, entrypoint.clone(), self.source(function, &edit).await?).await?;
                let (hold, packaged) = updater
                    .builds
                    .build_and_store(tenant, function.id, &function.name, function.version, &code)
                    .await?;
                Some(Prepared { hold, packaged: Some(packaged) })
            }
            Decision::Queue { language, entrypoint } => {
                let code = LocatedCode::new(*language, entrypoint.clone(), self.source(function, &edit).await?).await?;
                let hold = updater.builds.queue_to_activate(tenant, function, &code).await?;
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
        let plan = |catalog| self.plan(catalog, function, &decision, prepared.as_ref());
        let committed = updater.writer.change(tenant, Some(snapshot), plan).await;
        if let Some(Prepared { hold, .. }) = prepared {
            // A hold that is not released here goes stale, and old versions are pruned at the next update.
            self.release_hold(function, hold, &decision, &committed).await.ok();
        }
        committed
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
        updater.limits.check_changes(&edit.changes)?;

        // An entrypoint belongs to a version: Go compiles it in, and a rollback brings it back.
        let differs_from = |entrypoint: &str| edit.changes.entrypoint.as_ref().is_some_and(|new| new != entrypoint);
        let uploads = updater.functions.uploads(tenant, function).await?;
        let changes_entrypoint = differs_from(&function.settings.entrypoint);
        let conflicts_with_upload =
            uploads.pending().is_some_and(|upload| changes_entrypoint || differs_from(&upload.entrypoint));
        let decision = match self.intent {
            Intent::Deploy | Intent::Amend if edit.source.is_some() => {
                let (language, entrypoint) = updater.language_and_entrypoint(tenant, function, &edit).await?;
                Decision::Build { language, entrypoint, from: None }
            }
            Intent::Deploy | Intent::Amend if conflicts_with_upload => {
                let message = "an upload is still building; change the entrypoint after that";
                return Err(Error::new(Code::NotReady, message));
            }
            Intent::Deploy | Intent::Amend if changes_entrypoint && function.version.is_some() => {
                let (language, entrypoint) = updater.language_and_entrypoint(tenant, function, &edit).await?;
                Decision::Build { language, entrypoint, from: function.version }
            }
            Intent::Deploy | Intent::Amend => Decision::KeepCode,
            Intent::Upload => {
                let (language, entrypoint) = updater.language_and_entrypoint(tenant, function, &edit).await?;
                Decision::Queue { language, entrypoint }
            }
            Intent::FinishUpload(number, _) if !function.uploads.contains(&number) => Decision::Superseded,
            Intent::FinishUpload(_, built_for) if function.language.is_some_and(|now| now != built_for) => {
                let message = "the function's runtime was changed during the build; upload its code again";
                return Err(Error::invalid(message));
            }
            Intent::FinishUpload(number, _) | Intent::Activate(number) => {
                let stored = updater.records.stored_versions(tenant, Some(function.id)).await?;
                let version =
                    VersionHistory::of(function, &stored).get(number).ok_or_else(|| no_such_version(number))?;
                let refusal = |why| Err(Error::new(Code::NotReady, format!("version {number} {why}")));
                match version.status {
                    VersionStatus::Ready => Decision::Activate(number),
                    VersionStatus::Building => return refusal("is still building"),
                    VersionStatus::Failed => return refusal("failed to build, so it cannot run"),
                }
            }
            Intent::Rollback => {
                let stored = updater.records.stored_versions(tenant, Some(function.id)).await?;
                let Some(previous) = VersionHistory::of(function, &stored).rollback_target(uploads.pending()) else {
                    let name = quoted(&function.name);
                    let message = format!("the function {name} has no earlier version to roll back to");
                    return Err(Error::new(Code::NotReady, message));
                };
                Decision::Activate(previous.number)
            }
        };
        Ok((edit, decision))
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
            None if config.is_none() && function.revision.is_some() => {
                let message = "the function's configuration is missing; deploy its code again";
                return Err(Error::new(Code::Conflict, message));
            }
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
        writes.extend(catalog.route_write(&translator, &function.name, edit.route.as_ref())?);
        let details = updater.functions.details_after(tenant, catalog, &earlier.name, config, &writes).await?;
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
