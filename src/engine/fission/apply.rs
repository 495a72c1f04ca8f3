//! A set of writes, whole or absent, on a store that has no transactions.
//!
//! Each change has one write that commits it:
//! - A new Function is made first, annotated as unfinished so that nobody sees it, and owns all that follows. Removing
//!   the annotation commits the create.
//! - An update commits a change: what it points to was made before, and what it replaces is retired after.
//! - The first delete commits a change that deletes, and a Function goes before its triggers.
//!
//! A failure before that write undoes the others. The sweep cleans up after a crash, or a failure after that write.

use fission_crds::Function;
use kube::{api::DynamicObject, core::ObjectMeta};
use serde_json::json;

use super::api::{self, Cluster};
use super::{
    create::Creator,
    environments::Environments,
    labels, lifecycle,
    pods::{self, Pods},
};
use crate::error::{Error, Result};
use crate::translate::annotations::{self, HIDDEN, REVISION, UNFINISHED};
use crate::translate::{self, Kind, Object, Write};

pub struct Change<'a> {
    cluster: &'a Cluster,
    creator: &'a Creator,
    environments: &'a Environments,
    namespace: &'a str,
    undo: Vec<Undo>,
    /// The Functions that this change has read or made. Each owns the objects that carry its label.
    functions: Vec<ObjectMeta>,
    unfinished: Vec<Function>,
    /// Whether a Function now names an Environment that it did not name before.
    has_new_environment: bool,
    /// The Function that this change deleted.
    deleted: Option<ObjectMeta>,
}

/// The inverse of one write.
enum Undo {
    Delete(Kind, Box<ObjectMeta>),
    Replace(Kind, Box<DynamicObject>),
    DeleteIfUnused(String),
}

/// Makes a write change the spec. After one that does not, Fission v1.27's router takes a pooled pod for each call
/// and never gives it back.
fn touch_spec(function: &mut Function) {
    if pods::is_pooled(function)
        && let Some(package) = &mut function.spec.package.packageref
    {
        package.resourceversion = function.metadata.resource_version.clone().unwrap_or_default();
    }
}

fn runs_agent(function: &ObjectMeta) -> bool {
    REVISION.get(function).is_some() && !translate::is_outdated(function)
}

fn has_package(function: &DynamicObject) -> bool {
    function.data.pointer("/spec/package/packageref/name").is_some_and(|name| name != "")
}

/// A candidate's Function is a part of another, as a Package is.
fn is_function(kind: Kind, meta: &ObjectMeta) -> bool {
    kind == Kind::Function && !annotations::is_candidate(meta)
}

pub fn creates_function(write: &Write) -> bool {
    matches!(write, Write::Create(object) if is_function(object.kind(), object.meta()))
}

/// The writes in the order that they are made in: up to the one that commits, and after it.
fn plan(mut writes: Vec<Write>) -> (Vec<Write>, Vec<Write>) {
    let first_create = writes.iter().position(|write| matches!(write, Write::Create(_)));
    if let Some((first, function)) = first_create.zip(writes.iter().position(creates_function)) {
        writes[first..=function].rotate_right(1);
    }
    writes.sort_by_key(|write| !matches!(write, Write::Delete { kind: Kind::Function, .. }));
    if let Some(Write::Delete { .. }) = writes.first() {
        let cleanup = writes.split_off(1);
        return (writes, cleanup);
    }
    writes.into_iter().partition(|write| matches!(write, Write::Create(_) | Write::Ensure(_) | Write::Update(_)))
}

impl<'a> Change<'a> {
    pub fn new(cluster: &'a Cluster, creator: &'a Creator, environments: &'a Environments, namespace: &'a str) -> Self {
        let (undo, functions, unfinished, has_new_environment, deleted) = Default::default();
        Self { cluster, creator, environments, namespace, undo, functions, unfinished, has_new_environment, deleted }
    }

    pub async fn apply(mut self, writes: Vec<Write>) -> Result<()> {
        let (until_commit, cleanup) = plan(writes);
        let outcome = self.commit(until_commit).await;
        let rest = if outcome.is_ok() { self.clean_up(cleanup).await } else { self.roll_back().await };
        if let Err(error) = rest {
            tracing::warn!(namespace = self.namespace, %error, "leaving the rest of a change to the sweep");
        }
        outcome
    }

    async fn commit(&mut self, writes: Vec<Write>) -> Result<()> {
        let ensured: Vec<_> = writes.iter().filter(|write| matches!(write, Write::Ensure(_))).cloned().collect();
        for write in writes {
            self.write(write).await?;
        }
        // Ensure the Environment again: a concurrent delete may have removed it as unused.
        if self.has_new_environment {
            for write in ensured {
                self.write(write).await?;
            }
        }
        for mut function in std::mem::take(&mut self.unfinished) {
            touch_spec(&mut function);
            let metadata =
                json!({"uid": function.metadata.uid, "annotations": {UNFINISHED.0: null}, "labels": {HIDDEN: null}});
            let finished = json!({"metadata": metadata, "spec": {"package": function.spec.package}});
            self.store(Kind::Function).merge(api::name(&function.metadata), finished).await?;
        }
        Ok(())
    }

    async fn clean_up(&mut self, writes: Vec<Write>) -> Result<()> {
        for write in writes {
            self.write(write).await?;
        }
        let Some(function) = &self.deleted else { return Ok(()) };
        Pods::of(self.cluster, self.namespace).drain_deleted(function).await?;
        lifecycle::hide_deleted(&self.store(Kind::Function), function).await
    }

    /// The last step first. It stops at a failure, since what was not undone may need what is left.
    async fn roll_back(&mut self) -> Result<()> {
        let mut steps = std::mem::take(&mut self.undo);
        // A new Function goes first: it may have been finished after all, and must never be seen without its parts.
        steps.sort_by_key(|step| matches!(step, Undo::Delete(kind, meta) if is_function(*kind, meta)));
        for step in steps.into_iter().rev() {
            match step {
                Undo::Delete(kind, meta) => self.store(kind).delete(&meta).await?,
                Undo::Replace(kind, before) => drop(self.store(kind).replace(&before).await?),
                Undo::DeleteIfUnused(name) => self.environments.delete_if_unused(self.namespace, &name).await?,
            }
        }
        Ok(())
    }

    async fn write(&mut self, write: Write) -> Result<()> {
        match write {
            Write::Create(object) => self.create(object).await,
            Write::Ensure(object) => self.ensure(object).await,
            Write::Update(object) => self.update(object).await,
            Write::Delete { kind, name, uid, resource_version } => {
                self.delete(kind, &name, uid, resource_version).await
            }
            Write::Discard(kind, name) => self.discard(kind, &name).await,
            Write::Retire(kind, name) => self.retire(kind, &name).await,
            Write::DeleteIfUnused(name) => self.environments.delete_if_unused(self.namespace, &name).await,
        }
    }

    async fn create(&mut self, mut object: Object) -> Result<()> {
        let kind = object.kind();
        match is_function(kind, object.meta()) {
            true => UNFINISHED.set_flag(object.meta_mut(), true),
            false => self.set_owner(object.meta_mut()).await?,
        }
        let created = self.creator.create(self.namespace, &mut object).await?;
        self.has_new_environment |= kind == Kind::Function;
        if let Object::Function(function) = object
            && is_function(kind, &created)
        {
            self.functions.push(created.clone());
            self.unfinished.push(Function { metadata: created.clone(), ..*function });
        }
        self.undo.push(Undo::Delete(kind, Box::new(created)));
        Ok(())
    }

    async fn ensure(&mut self, object: Object) -> Result<()> {
        let Object::Environment(environment) = object else {
            return Ok(self.store(object.kind()).ensure(&object).await?);
        };
        if self.environments.ensure(self.namespace, &environment).await? {
            // Last of all, when no Function of this change holds it any more.
            self.undo.insert(0, Undo::DeleteIfUnused(api::name(&environment.metadata).into()));
        }
        Ok(())
    }

    async fn update(&mut self, mut object: Object) -> Result<()> {
        let (kind, store) = (object.kind(), self.store(object.kind()));
        let before = store.get::<DynamicObject>(object.name()).await?;
        let mut before = before
            .filter(|before| lifecycle::is_visible(&before.metadata))
            .ok_or_else(|| kind.conflict(object.name()))?;
        match &mut object {
            Object::Function(function) => {
                self.has_new_environment |=
                    before.data["spec"]["environment"]["name"] != function.spec.environment.name;
                touch_spec(function);
            }
            other => self.set_owner(other.meta_mut()).await?,
        }
        labels::add(&mut object);
        match store.replace(&object).await {
            Ok(after) => {
                // Fission's own server cannot tell that it is stale, and would take even an envelope for a call.
                if kind == Kind::Function && !runs_agent(&before.metadata) && has_package(&before) {
                    tokio::time::sleep(pods::ROUTER_LAG).await;
                }
                before.metadata.resource_version = after.resource_version;
                self.undo.push(Undo::Replace(kind, Box::new(before)));
                Ok(())
            }
            Err(error) => {
                // It may have been made all the same, and then needs what came before it.
                if api::code(&error).is_none_or(|code| code >= 500) {
                    self.undo.clear();
                }
                Err(error.into())
            }
        }
    }

    async fn delete(
        &mut self,
        kind: Kind,
        name: &str,
        uid: Option<String>,
        resource_version: Option<String>,
    ) -> Result<()> {
        let store = self.store(kind);
        let Some(found) = store.meta(name).await?.filter(|found| found.uid == uid && lifecycle::is_live(found)) else {
            // The garbage collector may already have deleted what the deleted Function owned.
            return if self.deleted.is_some() { Ok(()) } else { Err(kind.conflict(name)) };
        };
        match resource_version.as_deref() {
            Some(version) if !store.delete_unchanged(&found, version).await? => return Err(kind.conflict(name)),
            Some(_) => {}
            None => store.delete(&found).await?,
        }
        if kind == Kind::Function {
            // Its retired Packages and Secrets follow it, since it owns them.
            self.deleted = Some(found);
        }
        Ok(())
    }

    async fn discard(&self, kind: Kind, name: &str) -> Result<()> {
        let found = if api::is_valid_name(name) { self.store(kind).meta(name).await? } else { None };
        let Some(found) = found.filter(|found| !self.is_successor(found)) else { return Ok(()) };
        self.store(kind).delete(&found).await?;
        match kind {
            Kind::Function => Pods::of(self.cluster, self.namespace).drain_deleted(&found).await,
            _ => Ok(()),
        }
    }

    async fn retire(&self, kind: Kind, name: &str) -> Result<()> {
        // Functions that someone else made may share one.
        if kind == Kind::Package && !self.environments.users.of_package(self.namespace, name).await?.is_empty() {
            return Ok(());
        }
        lifecycle::retire(&self.store(kind), name).await
    }

    /// Whether it belongs to a new function that has already taken the name of the one that this change deleted.
    fn is_successor(&self, meta: &ObjectMeta) -> bool {
        let former = self.deleted.as_ref().map(api::owner::<Function>);
        former
            .is_some_and(|former| meta.owner_references.iter().flatten().any(|owner| api::is_recreated(owner, &former)))
    }

    async fn set_owner(&mut self, meta: &mut ObjectMeta) -> Result<()> {
        let Some(name) = annotations::label(meta, annotations::FUNCTION) else { return Ok(()) };
        let function = match self.functions.iter().find(|function| api::name(function) == name) {
            Some(function) => function,
            None => {
                let found = self.store(Kind::Function).meta(name).await?.filter(lifecycle::is_visible);
                self.functions.push_mut(found.ok_or_else(|| Error::not_found("function", name))?)
            }
        };
        let owner = api::owner::<Function>(function);
        let owners = meta.owner_references.get_or_insert_default();
        owners.retain(|other| other.kind != owner.kind);
        owners.push(owner);
        Ok(())
    }

    fn store(&self, kind: Kind) -> api::Objects {
        self.cluster.of_kind(kind, self.namespace)
    }
}
