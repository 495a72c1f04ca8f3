//! Finishing what changes leave for later, and what crashes leave behind.
//!
//! Only objects that we made are touched, and only when they are too old to be part of a change in progress.
//! A namespace is swept when something has happened in it or is waiting there, and now and then regardless.

use std::{collections::HashSet, time::Duration};

use fission_crds::{Function, Package};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::core::ObjectMeta;
use tokio::time::sleep;

use super::build::{BUILD, TRANSFERS};
use super::{FissionEngine, api, furnish, objects};
use crate::error::Result;
use crate::model::Language;
use crate::translate::Kind;
use crate::translate::annotations::{self, LANGUAGE, RETIRED_AT, ROLE, UPDATED_AT};

const ROUNDS_BETWEEN_FULL_SWEEPS: u32 = 20;

struct Sweep<'a> {
    engine: &'a FissionEngine,
    namespace: &'a str,
    functions: Vec<Function>,
    /// Whether something will be due later.
    is_waiting: bool,
}

impl FissionEngine {
    pub(super) async fn sweep_for_ever(&self) {
        let mut rounds: u32 = 0;
        loop {
            sleep(self.settings.sweep_interval).await;
            let unswept = self.seen.unswept.take();
            if !self.election.is_leader() {
                rounds = 0;
                continue;
            }
            match self.sweep_round(&unswept, rounds.is_multiple_of(ROUNDS_BETWEEN_FULL_SWEEPS)).await {
                Ok(()) => rounds = rounds.wrapping_add(1),
                Err(error) => {
                    tracing::warn!(%error, "the sweep failed, and will start over");
                    rounds = 0;
                }
            }
        }
    }

    async fn sweep_round(&self, unswept: &HashSet<String>, is_full: bool) -> Result<()> {
        let mut due = self.seen.namespaces();
        due.retain(|(namespace, _)| is_full || unswept.contains(namespace));
        if due.is_empty() {
            return Ok(());
        }
        let furnishings = self.furnishings().await?;
        for (namespace, furnished) in due.iter().take_while(|_| self.election.is_leader()) {
            let swept = async {
                // Only in a full round: replicas with different settings would otherwise take turns at it.
                if furnished.is_empty() || is_full && *furnished != furnish::digest(&furnishings) {
                    self.furnish(namespace, &furnishings).await?;
                }
                Sweep { engine: self, namespace, functions: Vec::new(), is_waiting: false }.run().await
            };
            if swept.await.inspect_err(|error| tracing::warn!(namespace, %error, "cannot sweep")).unwrap_or(true) {
                self.seen.unswept.add(namespace);
            }
        }
        Ok(())
    }
}

impl Sweep<'_> {
    /// Returns whether to come back.
    async fn run(mut self) -> Result<bool> {
        let engine = self.engine;
        // Dependents are listed first, so that the Function of each is in the later list.
        let mut dependents = Vec::new();
        for kind in [Kind::TimeTrigger, Kind::HTTPTrigger, Kind::Package, Kind::Secret] {
            let found = self.store(kind).metas("").await?.into_iter();
            // Someone else's Package becomes ours to delete when its owner replaces it through us.
            let ours = found.filter(|meta| annotations::is_managed(meta) || RETIRED_AT.get(meta).is_some());
            dependents.extend(ours.map(|meta| (kind, meta)));
        }
        let environments = self.store(Kind::Environment).metas("").await?;
        let pods = engine.cluster.of::<Pod>(self.namespace);
        let loaded = pods.metas(&format!("{},executorType=poolmgr,functionUid", api::ours())).await?;
        self.read_functions().await?;
        for pod in loaded.iter().filter(|pod| objects::is_staying(pod)) {
            let runs = |function: &Function| function.metadata.uid.as_deref() == annotations::label(pod, "functionUid");
            if !self.functions.iter().any(runs) {
                pods.delete(pod).await?;
            }
        }
        for (kind, meta) in &dependents {
            self.dependent(*kind, meta).await?;
        }
        let is_building = dependents.iter().any(|(_, meta)| is_for_builds(meta));
        for environment in environments.iter().filter(|meta| annotations::is_managed(meta)) {
            self.environment(environment, is_building).await?;
        }
        self.restore_environments(&environments).await?;
        Ok(engine.sweep_archives(self.namespace, engine.settings.orphan_age).await? || self.is_waiting)
    }

    /// Reads those that are staying, and deletes those whose create was cut short.
    async fn read_functions(&mut self) -> Result<()> {
        let store = self.store(Kind::Function);
        for function in store.list::<Function>("").await? {
            if !objects::is_staying(&function.metadata) {
                self.is_waiting = true;
            } else if self.engine.is_abandoned(&function.metadata) {
                self.delete(Kind::Function, &function.metadata).await?;
            } else {
                self.is_waiting |= !objects::is_present(&function.metadata);
                self.functions.push(function);
            }
        }
        Ok(())
    }

    async fn dependent(&mut self, kind: Kind, meta: &ObjectMeta) -> Result<()> {
        let (settings, name) = (&self.engine.settings, api::name(meta));
        if is_for_builds(meta) {
            return self.abandoned_build(meta).await;
        }
        let owner = annotations::label(meta, annotations::FUNCTION);
        let has_owner = self.functions.iter().any(|function| function.metadata.name.as_deref() == owner);
        let is_used = match kind {
            Kind::Package | Kind::Secret => self.is_used(kind, name),
            _ => has_owner,
        };
        match RETIRED_AT.parse(meta) {
            _ if is_used => Ok(()),
            Some(at) if self.is_due(api::since(at), settings.retire_delay) => self.delete(kind, meta).await,
            Some(_) => Ok(()),
            None if owner.is_none() || !self.is_due(api::age(meta), settings.orphan_age) => Ok(()),
            // It may have been replaced only a moment ago.
            None if has_owner => {
                self.is_waiting = true;
                self.engine.retire(self.namespace, kind, name).await
            }
            None => self.delete(kind, meta).await,
        }
    }

    async fn abandoned_build(&mut self, meta: &ObjectMeta) -> Result<()> {
        let settings = &self.engine.settings;
        if !self.is_due(api::age(meta), settings.builder_timeout + TRANSFERS + settings.orphan_age) {
            return Ok(());
        }
        let package = self.store(Kind::Package).get::<Package>(api::name(meta)).await?;
        if let Some(output) = package.and_then(|package| package.spec.deployment) {
            self.engine.storage.delete(self.namespace, &output.url).await?;
        }
        self.delete(Kind::Package, meta).await
    }

    async fn environment(&mut self, meta: &ObjectMeta, is_building: bool) -> Result<()> {
        let (settings, name) = (&self.engine.settings, api::name(meta));
        if self.is_used(Kind::Environment, name) {
            return Ok(());
        }
        if !is_for_builds(meta) {
            let is_due = self.is_due(api::age(meta), settings.orphan_age);
            return if is_due { self.engine.release(self.namespace, name).await } else { Ok(()) };
        }
        let notes = self.engine.cluster.of::<ConfigMap>(self.namespace);
        let note = notes.meta(name).await?.filter(is_for_builds);
        let idle = note.as_ref().and_then(|note| UPDATED_AT.parse(note)).map_or(api::age(meta), api::since);
        if self.is_due(if is_building { Duration::ZERO } else { idle }, settings.builder_idle) {
            self.delete(Kind::Environment, meta).await?;
            if let Some(note) = note {
                notes.delete(&note).await?;
            }
        }
        Ok(())
    }

    async fn restore_environments(&self, existing: &[ObjectMeta]) -> Result<()> {
        for language in Language::ALL {
            let name = language.environment();
            let uses = |function: &Function| {
                LANGUAGE.get(&function.metadata).is_some() && objects::uses(function, Kind::Environment, &name)
            };
            if self.functions.iter().any(uses) && !existing.iter().any(|meta| api::name(meta) == name) {
                let environment = self.engine.pod_settings.environment(self.namespace, language);
                self.engine.ensure_environment(self.namespace, &environment).await?;
                // Its last function may have gone since we listed them.
                self.engine.release(self.namespace, &name).await?;
            }
        }
        Ok(())
    }

    fn is_used(&self, kind: Kind, name: &str) -> bool {
        self.functions.iter().any(|function| objects::uses(function, kind, name))
    }

    fn is_due(&mut self, age: Duration, limit: Duration) -> bool {
        self.is_waiting |= age <= limit;
        age > limit
    }

    async fn delete(&mut self, kind: Kind, meta: &ObjectMeta) -> Result<()> {
        tracing::debug!(namespace = self.namespace, ?kind, name = api::name(meta), "sweeping");
        // What it owned or named is next.
        self.is_waiting = true;
        Ok(self.store(kind).delete(meta).await?)
    }

    fn store(&self, kind: Kind) -> api::Objects {
        self.engine.cluster.of_kind(kind, self.namespace)
    }
}

fn is_for_builds(meta: &ObjectMeta) -> bool {
    annotations::label(meta, ROLE) == Some(BUILD)
}
