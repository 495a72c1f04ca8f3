//! The one path by which a function changes and a version becomes active, whatever asked for it.
//!
//! A build takes too long to hold a lock through, and replicas share none. So an update decides what code it needs,
//! prepares that, and decides again as it commits. If the function has changed so that the decision differs, the update
//! starts over.

use super::change::Preview;
use super::versions::{Versions, no_such_version};
use super::{Catalog, Edit, FunctionDetails, Precondition, Service, Source, Upload, triggers::plan_route};
use crate::auth::Tenant;
use crate::code::entrypoint::default_entrypoint;
use crate::error::{Code, Error, Result, quoted};
use crate::model::Language;
use crate::records::{Hold, VersionStatus};
use crate::translate::{FunctionView, PackagedVersion, Write};

/// How often an update starts over because others keep changing the code that it builds on.
const ATTEMPTS: u32 = 5;

/// What an update asks of the function's code.
#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    /// Run the edit's source or entrypoint, if it has either.
    Deploy,
    /// The same, but code as the function shows it is no deploy: tools send back all that they read.
    Amend,
    /// Accept the edit's source, to be built and activated afterwards.
    Upload,
    /// Run an accepted upload that has been built, unless a later change has superseded it.
    FinishUpload(u32, Language),
    Activate(u32),
    Rollback,
}

/// What an intent comes to, for one state of the function.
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

/// A version that is stored and held. One that is queued has no release yet.
struct Prepared {
    hold: Hold,
    release: Option<PackagedVersion>,
}

struct Update<'a> {
    service: &'a Service,
    tenant: &'a Tenant,
    edit: Edit,
    intent: Intent,
    precondition: &'a Precondition,
}

impl Service {
    /// Returns the function as this update left it.
    pub async fn update_function(
        &self,
        tenant: &Tenant,
        key: &str,
        edit: Edit,
        intent: Intent,
        precondition: &Precondition,
    ) -> Result<FunctionDetails> {
        let update = Update { service: self, tenant, edit, intent, precondition };
        let mut key = key.to_owned();
        for _ in 0..ATTEMPTS {
            let preview = self.preview(tenant).await?;
            let function = preview.catalog.function(&key)?.clone();
            // By id from here on, so that it never lands on a later function of the same name.
            key = function.id.to_string();
            if let Some(details) = update.attempt(preview, &function).await? {
                return Ok(self.with_stored_object(tenant, details).await);
            }
        }
        Err(Error::new(Code::Conflict, "other requests keep changing the function's code; try again"))
    }

    /// The language and entrypoint of an edit's source: its own, or else those of the latest code that was accepted.
    pub(super) async fn entry_for(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        edit: &Edit,
    ) -> Result<(Language, String)> {
        let language = match edit.changes.language {
            Some(language) => language,
            None => self.language_of(tenant, function).await?,
        };
        self.engine.builder.runtime_version(language)?;
        let pending = self.uploads(tenant, function).await?.pending().map(|version| version.entrypoint.clone());
        let entrypoints = [edit.changes.entrypoint.clone(), pending, Some(function.entrypoint.clone())];
        let entrypoint = entrypoints.into_iter().flatten().find(|text| !text.is_empty());
        Ok((language, entrypoint.unwrap_or_else(|| default_entrypoint(language).into())))
    }
}

impl Update<'_> {
    /// `None` if the decision did not hold, and nothing was changed.
    async fn attempt(&self, preview: Preview, function: &FunctionView) -> Result<Option<FunctionDetails>> {
        let Self { service, tenant, .. } = *self;
        let (edit, decision) = self.decide(&preview.catalog, function).await?;
        plan_route(&service.translator(tenant), &preview.catalog, &function.name, edit.route.as_ref())?;
        let prepared = match &decision {
            Decision::Superseded | Decision::KeepCode => None,
            Decision::Build { language, entrypoint, .. } => {
                let upload =
                    Upload::arrange(*language, entrypoint.clone(), self.source(function, &edit).await?).await?;
                let (hold, release) =
                    service.store_built(tenant, function.id, &function.name, function.version, &upload).await?;
                Some(Prepared { hold, release: Some(release) })
            }
            Decision::Queue { language, entrypoint } => {
                let upload =
                    Upload::arrange(*language, entrypoint.clone(), self.source(function, &edit).await?).await?;
                Some(Prepared { hold: service.queue_to_activate(tenant, function, &upload).await?, release: None })
            }
            Decision::Activate(number) => {
                let Some(hold) = service.records.hold_version(tenant, function.id, *number).await? else {
                    return Ok(None);
                };
                match service.release_of(tenant, function, *number).await {
                    Ok(release) => Some(Prepared { hold, release: Some(release) }),
                    Err(error) => {
                        service.records.release_version(tenant, hold).await.ok();
                        return Err(error);
                    }
                }
            }
        };
        let plan = |catalog| self.plan(catalog, function, &decision, prepared.as_ref());
        let committed = service.change(tenant, Some(preview), plan).await;
        if let Some(Prepared { hold, .. }) = prepared {
            // A hold that is not ended here runs out, and old versions go at the next update.
            self.end_hold(function, hold, &decision, &committed).await.ok();
        }
        committed
    }

    /// The edit as it applies to this state of the function, and the code that it needs.
    async fn decide(&self, catalog: &Catalog, function: &FunctionView) -> Result<(Edit, Decision)> {
        let Self { service, tenant, .. } = *self;
        self.precondition.check(catalog, function)?;
        let mut edit = self.edit.clone();
        if let (Intent::Amend, Some(Source::Code(sent))) = (self.intent, &edit.source)
            && (sent.is_empty() || *sent == service.code(tenant, function).await?.0)
        {
            edit.source = None;
        }
        let language = match edit.changes.language {
            Some(_) if function.package.is_some() => Some(service.language_of(tenant, function).await?),
            _ => function.language,
        };
        edit.fit(function, language)?;
        service.limits.check_changes(&edit.changes)?;

        // An entrypoint belongs to a version: Go compiles it in, and a rollback brings it back.
        let moves_from = |entrypoint: &str| edit.changes.entrypoint.as_ref().is_some_and(|new| new != entrypoint);
        let uploads = service.uploads(tenant, function).await?;
        let moves_entrypoint = moves_from(&function.entrypoint);
        let meets_upload = uploads.pending().is_some_and(|upload| moves_entrypoint || moves_from(&upload.entrypoint));
        let decision = match self.intent {
            Intent::Deploy | Intent::Amend if edit.source.is_some() => {
                let (language, entrypoint) = service.entry_for(tenant, function, &edit).await?;
                Decision::Build { language, entrypoint, from: None }
            }
            Intent::Deploy | Intent::Amend if meets_upload => {
                let message = "an upload is still building; change the entrypoint after that";
                return Err(Error::new(Code::NotReady, message));
            }
            Intent::Deploy | Intent::Amend if moves_entrypoint && function.version.is_some() => {
                let (language, entrypoint) = service.entry_for(tenant, function, &edit).await?;
                Decision::Build { language, entrypoint, from: function.version }
            }
            Intent::Deploy | Intent::Amend => Decision::KeepCode,
            Intent::Upload => {
                let (language, entrypoint) = service.entry_for(tenant, function, &edit).await?;
                Decision::Queue { language, entrypoint }
            }
            Intent::FinishUpload(number, _) if !function.uploads.contains(&number) => Decision::Superseded,
            Intent::FinishUpload(_, built_for) if function.language.is_some_and(|now| now != built_for) => {
                let message = "the function's runtime was changed during the build; upload its code again";
                return Err(Error::invalid(message));
            }
            Intent::FinishUpload(number, _) | Intent::Activate(number) => {
                let stored = service.records.stored_versions(tenant, Some(function.id)).await?;
                let version = Versions::of(function, &stored).get(number).ok_or_else(|| no_such_version(number))?;
                let refusal = |why| Err(Error::new(Code::NotReady, format!("version {number} {why}")));
                match version.status {
                    VersionStatus::Ready => Decision::Activate(number),
                    VersionStatus::Building => return refusal("is still building"),
                    VersionStatus::Failed => return refusal("failed to build, so it cannot run"),
                }
            }
            Intent::Rollback => {
                let stored = service.records.stored_versions(tenant, Some(function.id)).await?;
                let previous = Versions::of(function, &stored).before(uploads.pending()).ok_or_else(|| {
                    let name = quoted(&function.name);
                    Error::new(Code::NotReady, format!("the function {name} has no earlier version to roll back to"))
                })?;
                Decision::Activate(previous.number)
            }
        };
        Ok((edit, decision))
    }

    async fn source(&self, function: &FunctionView, edit: &Edit) -> Result<Source> {
        match &edit.source {
            Some(source) => Ok(source.clone()),
            None => self.service.source(self.tenant, function).await,
        }
    }

    /// The writes for the function as it is now. None, if what was prepared no longer fits it.
    async fn plan(
        &self,
        catalog: Catalog,
        earlier: &FunctionView,
        decided: &Decision,
        prepared: Option<&Prepared>,
    ) -> Result<(Vec<Write>, Option<FunctionDetails>)> {
        let Self { service, tenant, .. } = *self;
        let (translator, function) = (service.translator(tenant), catalog.function(&earlier.id.to_string())?);
        let (edit, decision) = self.decide(&catalog, function).await?;
        if decision != *decided {
            return Ok((Vec::new(), None));
        }
        let config = service.config(tenant, function.revision.as_deref()).await?;
        let mut writes = match prepared {
            None if decision == Decision::Superseded => Vec::new(),
            // Without its Secret the function would lose its entrypoint and variables.
            None if config.is_none() && function.revision.is_some() => {
                let message = "the function's configuration is missing; deploy its code again";
                return Err(Error::new(Code::Conflict, message));
            }
            None => translator.update_function(function, &catalog.routes, config.clone(), &edit.changes, None)?,
            Some(Prepared { hold, release: None }) => {
                let uploads = service.uploads(tenant, function).await?;
                let waiting = uploads.unfailed().map(|version| version.number);
                vec![translator.accept_uploads(function, &waiting.chain([hold.number]).collect::<Vec<_>>())]
            }
            Some(Prepared { release: Some(release), .. }) => {
                let release = self.in_sequence(function, &decision, release.clone()).await?;
                translator.update_function(function, &catalog.routes, config.clone(), &edit.changes, Some(release))?
            }
        };
        writes.extend(plan_route(&translator, &catalog, &function.name, edit.route.as_ref())?.0);
        let details = service.details_after(tenant, catalog, &earlier.name, config, &writes).await?;
        Ok((writes, Some(details)))
    }

    /// Fills in which versions served before the release, and which uploads are still to follow it.
    async fn in_sequence(
        &self,
        function: &FunctionView,
        decision: &Decision,
        release: PackagedVersion,
    ) -> Result<PackagedVersion> {
        let stored = self.service.records.stored_versions(self.tenant, Some(function.id)).await?;
        let (versions, number) = (Versions::of(function, &stored), release.version);
        let (earlier_versions, later_uploads) = match (self.intent, decision) {
            (Intent::FinishUpload(..), _) => {
                let later = function.uploads.iter().skip_while(|upload| **upload != number).skip(1);
                (versions.earlier_than_new(), later.copied().collect())
            }
            (_, Decision::Activate(_)) => (versions.earlier_than(number), Vec::new()),
            _ => (versions.earlier_than_new(), Vec::new()),
        };
        Ok(PackagedVersion { earlier_versions, later_uploads, ..release })
    }

    async fn end_hold(
        &self,
        function: &FunctionView,
        hold: Hold,
        decision: &Decision,
        committed: &Result<Option<FunctionDetails>>,
    ) -> Result<()> {
        let Self { service, tenant, .. } = *self;
        match committed {
            // The write may yet take effect.
            Err(error) if error.code == Code::Unreachable => Ok(()),
            Ok(Some(details)) => {
                if details.function.version == Some(hold.number) {
                    service.records.release_as_served(tenant, hold).await?;
                } else {
                    service.records.release_version(tenant, hold).await?;
                }
                service.prune_versions(tenant, function).await
            }
            // On a cluster, a change that failed halfway stays if another was made on top of it.
            _ if matches!(decision, Decision::Activate(_))
                || service.function(tenant, &function.name).await?.names_version(hold.number) =>
            {
                service.records.release_version(tenant, hold).await
            }
            _ => service.records.discard_version(tenant, hold).await,
        }
    }
}
