//! Finishing what changes leave for later, and what crashes leave behind.
//!
//! Only objects that we made are touched, and only when they are too old to be part of a change in progress.
//! A namespace is swept when something has happened in it or is waiting there, and now and then regardless.

use std::{collections::HashSet, sync::Arc, time::Duration};

use fission_crds::{Function, HTTPTrigger, Package};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::core::ObjectMeta;
use serde_json::json;
use tokio::time::sleep;

use super::api::{self, Cluster};
use super::build::{BUILD, TRANSFER_TIME};
use super::provision::{self, Provisioner};
use super::{archives::Archives, cache::WatchCache, environments::Environments, lease::Election, lifecycle};
use super::{settings::FissionSettings, storage::Storage};
use crate::error::Result;
use crate::translate::annotations::{self, RETIRED_AT, ROLE, UPDATED_AT};
use crate::translate::{Candidate, Kind, PUBLISHED_HOST, PodSettings};

const ROUNDS_BETWEEN_FULL_SWEEPS: u32 = 20;

pub struct Sweeper {
    pub cluster: Cluster,
    pub settings: Arc<FissionSettings>,
    pub pod_settings: Arc<PodSettings>,
    pub cache: Arc<WatchCache>,
    pub election: Arc<Election>,
    pub provisioner: Arc<Provisioner>,
    pub environments: Environments,
    pub archives: Arc<Archives>,
    pub storage: Arc<Storage>,
}

/// One pass over one namespace.
struct Sweep<'a> {
    sweeper: &'a Sweeper,
    namespace: &'a str,
    functions: Vec<Function>,
    /// Those functions, and the objects that they name.
    in_use: HashSet<(Kind, String)>,
    is_full: bool,
    /// Whether something will be due later.
    is_waiting: bool,
}

impl Sweeper {
    pub async fn run(&self) {
        let mut rounds: u32 = 0;
        loop {
            sleep(self.settings.sweep_interval).await;
            let queued = self.cache.to_sweep.take();
            if !self.election.is_leader() {
                rounds = 0;
                continue;
            }
            match self.sweep_round(&queued, rounds.is_multiple_of(ROUNDS_BETWEEN_FULL_SWEEPS)).await {
                Ok(()) => rounds = rounds.wrapping_add(1),
                Err(error) => {
                    tracing::warn!(%error, "the sweep failed, and will start over");
                    rounds = 0;
                }
            }
        }
    }

    async fn sweep_round(&self, queued: &HashSet<String>, is_full: bool) -> Result<()> {
        let mut due = self.cache.namespaces();
        due.retain(|(namespace, _)| is_full || queued.contains(namespace));
        if due.is_empty() {
            return Ok(());
        }
        let policies = self.provisioner.policies().await?;
        for (namespace, digest) in due.iter().take_while(|_| self.election.is_leader()) {
            let swept = async {
                // Only in a full round: replicas with different settings would otherwise keep overwriting each other.
                let is_outdated = is_full && !digest.starts_with(&provision::digest(&*policies));
                if digest.is_empty() || is_outdated || !self.provisioner.has_own_limits(namespace, digest) {
                    self.provisioner.provision_namespace(namespace, &policies).await?;
                }
                let (functions, in_use) = Default::default();
                Sweep { sweeper: self, namespace, functions, in_use, is_full, is_waiting: false }.run().await
            };
            if swept.await.inspect_err(|error| tracing::warn!(namespace, %error, "cannot sweep")).unwrap_or(true) {
                self.cache.to_sweep.add(namespace);
            }
        }
        Ok(())
    }
}

impl Sweep<'_> {
    /// Returns whether to come back.
    async fn run(mut self) -> Result<bool> {
        let sweeper = self.sweeper;
        // Dependents are listed first, so that the Function of each is in the later list.
        let mut dependents = Vec::new();
        for kind in [Kind::TimeTrigger, Kind::HTTPTrigger, Kind::Package, Kind::Secret] {
            let found = self.store(kind).metas("").await?.into_iter();
            // Someone else's Package becomes ours to delete when its owner replaces it through us.
            let ours = found.filter(|meta| annotations::is_managed(meta) || RETIRED_AT.get(meta).is_some());
            dependents.extend(ours.map(|meta| (kind, meta)));
        }
        let environments = self.store(Kind::Environment).metas("").await?;
        let pods = sweeper.cluster.of::<Pod>(self.namespace);
        let loaded = pods.metas(&format!("{},executorType=poolmgr,functionUid", api::ours())).await?;
        self.read_functions().await?;
        for pod in loaded.iter().filter(|pod| lifecycle::is_live(pod)) {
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
        self.ensure_environments(&environments).await?;
        if self.is_full {
            self.hide_routes().await?;
        }
        Ok(sweeper.archives.sweep(self.namespace, sweeper.settings.orphan_age).await? || self.is_waiting)
    }

    /// Reads those that are live, and deletes those whose create or load check was interrupted, and candidates
    /// that no function names.
    async fn read_functions(&mut self) -> Result<()> {
        let (store, orphan_age) = (self.store(Kind::Function), self.sweeper.settings.orphan_age);
        let found = store.list::<Function>("").await?;
        let live = found.iter().filter(|function| lifecycle::is_live(&function.metadata));
        let candidates: HashSet<_> = live.filter_map(|function| Candidate::name_in(&function.metadata)).collect();
        for function in found {
            let is_named = candidates.contains(api::name(&function.metadata));
            let is_left = annotations::is_candidate(&function.metadata) && !is_named;
            if !lifecycle::is_live(&function.metadata) {
                self.is_waiting = true;
            } else if lifecycle::is_interrupted_create(&function.metadata, orphan_age)
                || is_left_by_check(&function, orphan_age)
                || (is_left && api::age(&function.metadata) > orphan_age)
            {
                self.delete(Kind::Function, &function.metadata).await?;
            } else {
                self.is_waiting |= !lifecycle::is_visible(&function.metadata) && !is_named;
                let used = lifecycle::used_by(&function).chain([(Kind::Function, api::name(&function.metadata))]);
                self.in_use.extend(used.map(|(kind, name)| (kind, name.to_owned())));
                self.functions.push(function);
            }
        }
        Ok(())
    }

    async fn dependent(&mut self, kind: Kind, meta: &ObjectMeta) -> Result<()> {
        let (settings, name) = (&self.sweeper.settings, api::name(meta));
        if is_for_builds(meta) {
            return self.orphaned_build(meta).await;
        }
        let owner = annotations::label(meta, annotations::FUNCTION);
        let has_owner = owner.is_some_and(|owner| self.is_used(Kind::Function, owner));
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
                lifecycle::retire(&self.store(kind), name).await
            }
            None => self.delete(kind, meta).await,
        }
    }

    async fn orphaned_build(&mut self, meta: &ObjectMeta) -> Result<()> {
        let settings = &self.sweeper.settings;
        if !self.is_due(api::age(meta), settings.builder_timeout + TRANSFER_TIME + settings.orphan_age) {
            return Ok(());
        }
        let package = self.store(Kind::Package).get::<Package>(api::name(meta)).await?;
        if let Some(output) = package.and_then(|package| package.spec.deployment) {
            self.sweeper.storage.delete(self.namespace, &output.url).await?;
        }
        self.delete(Kind::Package, meta).await
    }

    async fn environment(&mut self, meta: &ObjectMeta, is_building: bool) -> Result<()> {
        let (settings, name) = (&self.sweeper.settings, api::name(meta));
        if self.is_used(Kind::Environment, name) {
            return Ok(());
        }
        if !is_for_builds(meta) {
            let is_due = self.is_due(api::age(meta), settings.orphan_age);
            return if is_due {
                self.sweeper.environments.delete_if_unused(self.namespace, name).await
            } else {
                Ok(())
            };
        }
        let config_maps = self.sweeper.cluster.of::<ConfigMap>(self.namespace);
        let last_use = config_maps.meta(name).await?.filter(is_for_builds);
        let idle = last_use.as_ref().and_then(|last_use| UPDATED_AT.parse(last_use)).map_or(api::age(meta), api::since);
        if self.is_due(if is_building { Duration::ZERO } else { idle }, settings.builder_idle) {
            self.delete(Kind::Environment, meta).await?;
            if let Some(last_use) = last_use {
                config_maps.delete(&last_use).await?;
            }
        }
        Ok(())
    }

    /// Those of the agent come back if they were deleted, and follow the settings, so a new release's agent is used.
    async fn ensure_environments(&self, existing: &[ObjectMeta]) -> Result<()> {
        let (Sweeper { pod_settings, environments, .. }, mut seen) = (self.sweeper, HashSet::new());
        for function in self.functions.iter().filter(|function| seen.insert(&function.spec.environment.name)) {
            let Some(wanted) = pod_settings.environment_of(self.namespace, function) else { continue };
            let name = api::name(&wanted.metadata);
            let is_missing = !existing.iter().any(|meta| api::name(meta) == name);
            // Only in a full round, as for the namespace.
            if (is_missing || self.is_full) && environments.ensure(self.namespace, &wanted).await? {
                // Its last function may have gone since we listed them.
                environments.delete_if_unused(self.namespace, name).await?;
            }
        }
        Ok(())
    }

    /// Anyone who reaches Fission's public port could call a route whose Host is no secret.
    async fn hide_routes(&self) -> Result<()> {
        let (store, patch) =
            (self.store(Kind::HTTPTrigger), json!({"spec": {"host": self.sweeper.pod_settings.trigger_host}}));
        for route in
            store.list::<HTTPTrigger>(&api::ours()).await?.iter().filter(|route| route.spec.host == PUBLISHED_HOST)
        {
            store.merge(api::name(&route.metadata), patch.clone()).await?;
        }
        Ok(())
    }

    fn is_used(&self, kind: Kind, name: &str) -> bool {
        self.in_use.contains(&(kind, name.into()))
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
        self.sweeper.cluster.of_kind(kind, self.namespace)
    }
}

fn is_left_by_check(function: &Function, orphan_age: Duration) -> bool {
    let longest = Duration::from_secs(function.spec.function_timeout.unwrap_or_default().into());
    annotations::is_check(&function.metadata) && api::age(&function.metadata) > longest + orphan_age
}

fn is_for_builds(meta: &ObjectMeta) -> bool {
    annotations::label(meta, ROLE) == Some(BUILD)
}
