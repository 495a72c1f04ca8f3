//! The Kubernetes API, with a deadline on every request.

use std::time::Duration;

use anyhow::Context;
use backon::Retryable;
use chrono::Utc;
use fission_crds::{Environment, Function, HTTPTrigger, Package, TimeTrigger};
use futures_util::TryFutureExt;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{
    Api, ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams, VersionMatch,
};
use kube::core::{ObjectMeta, params::Preconditions};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::retry;
use crate::error::{Code, Error};
use crate::translate::{Kind, annotations};

const DEADLINE: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub struct Cluster(kube::Client);

impl Cluster {
    /// Finds the cluster as kubectl does. Sends nothing yet.
    pub async fn infer() -> anyhow::Result<Self> {
        let mut config = kube::Config::infer()
            .await
            .context("--engine fission found no cluster: set KUBECONFIG, or run in a pod with a ServiceAccount")?;
        config.connect_timeout = Some(Duration::from_secs(3));
        // kube would repeat a write after a 503 or 504, though it may have been made.
        config.default_retry = false;
        Ok(Self(config.try_into().context("the cluster's credentials cannot be used")?))
    }

    pub fn client(&self) -> kube::Client {
        self.0.clone()
    }

    pub fn all<K: kube::Resource<DynamicType = ()>>(&self) -> Objects {
        Objects(Api::all_with(self.client(), &ApiResource::erase::<K>(&())))
    }

    pub fn of<K: kube::Resource<DynamicType = ()>>(&self, namespace: &str) -> Objects {
        self.of_resource(&ApiResource::erase::<K>(&()), namespace)
    }

    pub fn of_resource(&self, resource: &ApiResource, namespace: &str) -> Objects {
        Objects(Api::namespaced_with(self.client(), namespace, resource))
    }

    pub fn of_kind(&self, kind: Kind, namespace: &str) -> Objects {
        match kind {
            Kind::Environment => self.of::<Environment>(namespace),
            Kind::Secret => self.of::<Secret>(namespace),
            Kind::Package => self.of::<Package>(namespace),
            Kind::Function => self.of::<Function>(namespace),
            Kind::HTTPTrigger => self.of::<HTTPTrigger>(namespace),
            Kind::TimeTrigger => self.of::<TimeTrigger>(namespace),
        }
    }
}

/// The objects of one kind. They travel untyped, so that kube's generic code is compiled once.
pub struct Objects(Api<DynamicObject>);

impl Objects {
    pub async fn get<T: DeserializeOwned>(&self, name: &str) -> ClusterResult<Option<T>> {
        send(|| self.0.get_opt(name)).await?.as_ref().map(convert).transpose()
    }

    pub async fn meta(&self, name: &str) -> ClusterResult<Option<ObjectMeta>> {
        Ok(send(|| self.0.get_metadata_opt(name)).await?.map(|object| object.metadata))
    }

    /// An empty selector matches everything.
    pub async fn list<T: DeserializeOwned>(&self, selector: &str) -> ClusterResult<Vec<T>> {
        let params = ListParams::default().labels(selector);
        send(|| self.0.list(&params)).await?.iter().map(convert).collect()
    }

    pub async fn metas(&self, selector: &str) -> ClusterResult<Vec<ObjectMeta>> {
        let params = ListParams::default().labels(selector);
        Ok(send(|| self.0.list_metadata(&params)).await?.into_iter().map(|object| object.metadata).collect())
    }

    /// How many there are, without reading them. `None` if the server does not say.
    pub async fn count(&self) -> ClusterResult<Option<u64>> {
        self.count_with(ListParams::default()).await
    }

    /// As [`Self::count`], without those that match. Only they are read.
    pub async fn count_except(&self, selector: &str) -> ClusterResult<Option<u64>> {
        let params = ListParams::default().labels(selector);
        let matching = send(|| self.0.list_metadata(&params)).await?;
        // At the same moment, since one may come or go in between.
        let moment = matching.metadata.resource_version.unwrap_or_default();
        let all = self.count_with(ListParams::default().at(&moment).matching(VersionMatch::Exact)).await?;
        Ok(all.map(|all| all.saturating_sub(matching.items.len() as u64)))
    }

    async fn count_with(&self, params: ListParams) -> ClusterResult<Option<u64>> {
        let params = params.limit(1);
        let page = send(|| self.0.list_metadata(&params)).await?;
        let is_whole = page.metadata.continue_.is_none_or(|token| token.is_empty());
        let further = page.metadata.remaining_item_count.or(is_whole.then_some(0));
        Ok(further.map(|further| page.items.len() as u64 + further as u64))
    }

    /// Whether the kind can be listed at all.
    pub async fn probe(&self) -> ClusterResult<()> {
        let params = ListParams::default().limit(1);
        send(|| self.0.list_metadata(&params)).await.map(drop)
    }

    pub async fn create(&self, object: &impl Serialize) -> ClusterResult<DynamicObject> {
        let (object, params) = (convert(object)?, post());
        send(|| self.0.create(&params, &object)).await
    }

    /// Creates it unless one of that name exists.
    pub async fn ensure(&self, object: &impl Serialize) -> ClusterResult<()> {
        match self.create(object).await {
            Err(ClusterError(kube::Error::Api(status))) if status.is_already_exists() => Ok(()),
            created => created.map(drop),
        }
    }

    pub async fn replace(&self, object: &impl Serialize) -> ClusterResult<ObjectMeta> {
        let (object, params): (DynamicObject, _) = (convert(object)?, post());
        Ok(send(|| self.0.replace(name(&object.metadata), &params, &object)).await?.metadata)
    }

    /// Creates it, or sets the fields that it has.
    pub async fn put(&self, object: Value) -> ClusterResult<()> {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let (params, patch) = (PatchParams::apply(annotations::MANAGER).force(), Patch::Apply(&object));
        send(|| self.0.patch(name, &params, &patch)).await.map(drop)
    }

    /// Merges in labels and annotations, where `null` removes one. A `resourceVersion` or `uid` is a precondition.
    pub async fn patch_metadata(&self, name: &str, metadata: Value) -> ClusterResult<ObjectMeta> {
        self.merge(name, json!({"metadata": metadata})).await
    }

    /// Changes the fields that `patch` has; `null` removes one.
    pub async fn merge(&self, name: &str, patch: Value) -> ClusterResult<ObjectMeta> {
        let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
        Ok(send(|| self.0.patch_metadata(name, &params, &patch)).await?.metadata)
    }

    pub async fn set_status(&self, name: &str, status: &impl Serialize) -> ClusterResult<()> {
        let (params, patch) = (PatchParams::default(), Patch::Merge(json!({"status": status})));
        send(|| self.0.patch_status(name, &params, &patch)).await.map(drop)
    }

    pub async fn scale_to_zero(&self, name: &str) -> ClusterResult<()> {
        let (params, patch) = (PatchParams::default(), Patch::Merge(json!({"spec": {"replicas": 0}})));
        send(|| self.0.patch_scale(name, &params, &patch)).await.map(drop)
    }

    /// Deletes this very object, and not a later one of its name. An absent one is no error.
    pub async fn delete(&self, meta: &ObjectMeta) -> ClusterResult<()> {
        self.delete_with_grace(meta, None).await
    }

    pub async fn delete_with_grace(&self, meta: &ObjectMeta, grace_period_seconds: Option<u32>) -> ClusterResult<()> {
        self.delete_if(meta, None, grace_period_seconds).await.map(drop)
    }

    /// False if it is absent, or has changed since this `resourceVersion`.
    pub async fn delete_unchanged(&self, meta: &ObjectMeta, resource_version: &str) -> ClusterResult<bool> {
        self.delete_if(meta, Some(resource_version.into()), None).await
    }

    async fn delete_if(
        &self,
        meta: &ObjectMeta,
        resource_version: Option<String>,
        grace_period_seconds: Option<u32>,
    ) -> ClusterResult<bool> {
        let params = DeleteParams { grace_period_seconds, ..DeleteParams::background() }
            .preconditions(Preconditions { uid: meta.uid.clone(), resource_version });
        match send(|| self.0.delete(name(meta), &params)).await {
            Err(error) if matches!(code(&error), Some(404 | 409)) => Ok(false),
            deleted => deleted.map(|_| true),
        }
    }
}

/// Sends a request, and retries it while the server answers 429.
async fn send<T, F: Future<Output = kube::Result<T>>>(request: impl Fn() -> F) -> ClusterResult<T> {
    let attempts = (|| request().map_err(ClusterError)).retry(retry::backoff(DEADLINE)).when(has_code(&[429]));
    timeout(DEADLINE, Box::pin(attempts)).await.map_err(|elapsed| ClusterError(kube::Error::Service(elapsed.into())))?
}

fn post() -> PostParams {
    PostParams { field_manager: Some(annotations::MANAGER.into()), ..PostParams::default() }
}

fn convert<T: DeserializeOwned>(object: &impl Serialize) -> ClusterResult<T> {
    let convert = serde_json::to_vec(object).and_then(|json| serde_json::from_slice(&json));
    convert.map_err(|error| ClusterError(kube::Error::SerdeError(error)))
}

/// The HTTP status of a refusal; `None` when there was no answer.
pub fn code(ClusterError(error): &ClusterError) -> Option<u16> {
    if let kube::Error::Api(status) = error { Some(status.code) } else { None }
}

/// A condition for retrying: the refusal has one of these HTTP statuses.
pub fn has_code(codes: &'static [u16]) -> impl Fn(&ClusterError) -> bool {
    move |error| code(error).is_some_and(|code| codes.contains(&code))
}

pub fn name(meta: &ObjectMeta) -> &str {
    meta.name.as_deref().unwrap_or_default()
}

/// No object has any other kind of name, and one would change the meaning of a request's path.
pub fn is_valid_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.len() <= 253
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'))
}

pub fn age(meta: &ObjectMeta) -> Duration {
    since(annotations::created_at(meta))
}

pub fn since(time: chrono::DateTime<Utc>) -> Duration {
    (Utc::now() - time).to_std().unwrap_or_default()
}

/// The selector for the objects that we made.
pub fn ours() -> String {
    format!("{}={}", annotations::MANAGED_BY, annotations::MANAGER)
}

/// A reference to an owner of the kind `K`, whose deletion deletes what carries it.
pub fn owner<K: kube::Resource<DynamicType = ()>>(meta: &ObjectMeta) -> OwnerReference {
    OwnerReference {
        api_version: K::api_version(&()).into(),
        kind: K::kind(&()).into(),
        name: name(meta).into(),
        uid: meta.uid.clone().unwrap_or_default(),
        ..Default::default()
    }
}

/// Whether they have the same kind and name but different UIDs.
pub fn is_recreated(a: &OwnerReference, b: &OwnerReference) -> bool {
    (&a.kind, &a.name) == (&b.kind, &b.name) && a.uid != b.uid
}

/// A failed request to the cluster. A type of this crate, so that `?` can turn it into an [`Error`].
#[derive(Debug)]
pub struct ClusterError(pub kube::Error);

pub type ClusterResult<T> = Result<T, ClusterError>;

impl std::fmt::Display for ClusterError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for ClusterError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source()
    }
}

impl From<ClusterError> for Error {
    fn from(ClusterError(error): ClusterError) -> Self {
        match &error {
            kube::Error::Api(status) => match status.code {
                400 | 413 | 422 => Self::invalid(format!("the cluster refused it: {}", status.message)),
                403 if status.message.starts_with("admission webhook") => {
                    Self::invalid(format!("the cluster refused it: {}", status.message.trim()))
                }
                403 if status.message.contains("being terminated") => Self::tenant_closed(),
                // Also from an API server that has just started, until it has read its roles.
                401 | 403 => {
                    tracing::warn!(cause = status.message, "the cluster refuses this server's ServiceAccount");
                    Self::new(Code::Unreachable, "the cluster refuses this server's requests; try again shortly")
                }
                404 | 409 => Self::new(Code::Conflict, "it was changed by someone else meanwhile; try again"),
                _ => Self::unreachable("the cluster", error),
            },
            kube::Error::SerdeError(_) | kube::Error::BuildRequest(_) => Self::internal(error),
            _ => Self::unreachable("the cluster", anyhow::Error::new(error)),
        }
    }
}

#[cfg(test)]
mod tests {
    use kube::core::Status;

    use super::*;

    #[test]
    fn a_cluster_that_refuses_us_is_an_outage_and_not_our_fault() {
        for code in [401, 403, 429, 500, 503] {
            let refusal = kube::Error::Api(Status::failure("no", "Any").with_code(code).boxed());
            assert_eq!(Error::from(ClusterError(refusal)).code, Code::Unreachable, "{code}");
        }
    }
}
