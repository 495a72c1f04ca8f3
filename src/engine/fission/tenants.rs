//! A tenant is a Namespace that names its owner, and is registered with Fission.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use backon::{Backoff, Retryable};
use chrono::{DateTime, Utc};
use fission_crds::FissionTenant;
use k8s_openapi::api::core::v1::Namespace;
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::api::{self, Cluster, Objects};
use super::settings::{FissionSettings, Tenancy};
use super::{archives::Archives, create, provision::Provisioner, registration::Registrations, retry};
use crate::auth::{Owner, ProfileEdit, Profiles, Stand, Tenant, TenantRecord, TenantStore};
use crate::error::{Code, Error, Result};
use crate::translate::Kind;
use crate::translate::annotations::{
    self, CLOSED_AT, LAST_SEEN, OWNER_HASH, OWNER_KIND, PREFIX, PROFILE, PROVISIONED, STAND,
};

/// `None` for a namespace that is no tenant's, is closed, or is being deleted. It is noted in `profiles`.
pub fn record(meta: &ObjectMeta, profiles: &Profiles) -> Option<TenantRecord> {
    stored_record(meta).filter(|_| closed_at(meta).is_none()).inspect(|record| profiles.note(record))
}

fn closed_at(meta: &ObjectMeta) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp(annotations::label(meta, CLOSED_AT)?.parse().ok()?, 0)
}

fn stored_record(meta: &ObjectMeta) -> Option<TenantRecord> {
    let kind = serde_json::from_value(OWNER_KIND.get(meta)?.into()).ok()?;
    let owner = Owner { kind, hash: OWNER_HASH.get(meta)?.into() };
    let created_at = annotations::created_at(meta);
    TenantRecord::stored(
        api::name(meta),
        owner,
        STAND.parse(meta),
        created_at,
        LAST_SEEN.parse(meta).unwrap_or(created_at),
        PROFILE.get(meta).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default(),
    )
    .filter(|_| meta.deletion_timestamp.is_none())
}

fn owner_metadata(tenant: &Tenant) -> Value {
    let mut meta = annotations::managed(tenant.namespace(), tenant.namespace(), None);
    annotations::set_label(&mut meta, PREFIX, tenant.prefix());
    OWNER_KIND.set(&mut meta, json!(tenant.owner().kind).as_str());
    OWNER_HASH.set(&mut meta, Some(&tenant.owner().hash));
    LAST_SEEN.set_time(&mut meta, Some(Utc::now()));
    json!({"labels": meta.labels, "annotations": meta.annotations})
}

pub struct NamespaceTenants {
    pub cluster: Cluster,
    pub settings: Arc<FissionSettings>,
    pub provisioner: Arc<Provisioner>,
    pub registrations: Arc<Registrations>,
    pub archives: Arc<Archives>,
    pub profiles: Arc<Profiles>,
}

#[async_trait]
impl TenantStore for NamespaceTenants {
    async fn admit(&self, tenant: &Tenant, stand: Option<Stand>) -> Result<TenantRecord> {
        // `Conflict`: a parallel claim won. `NotReady`: an earlier namespace of this name is still being deleted.
        let is_transient = |error: &Error| matches!(error.code, Code::Conflict | Code::NotReady);
        let namespace = (|| self.claim(tenant, stand)).retry(self.backoff()).when(is_transient).await?;
        if closed_at(&namespace).is_some() {
            return Err(Error::tenant_closed());
        }
        let record = self
            .record(&namespace)
            .ok_or_else(|| Error::internal(format!("the namespace {} has a damaged owner", tenant.namespace())))?;
        if record.tenant() == tenant {
            self.registrations.forget_served(tenant.namespace());
            self.provisioner.provision_namespace(tenant.namespace(), &*self.provisioner.policies().await?).await?;
            if self.settings.tenancy == Tenancy::Dynamic {
                self.registrations.register(&namespace).await?;
            }
        }
        Ok(record)
    }

    async fn raise_stand(&self, tenant: &Tenant, stand: Stand) -> Result<TenantRecord> {
        let raise = |stored: &TenantRecord| (stored.stand < Some(stand)).then(|| json!({STAND.0: stand.as_str()}));
        self.annotate(tenant, raise).await
    }

    /// After a crash between the two steps, the sweep finds that the namespace does not match its profile.
    async fn edit_profile(&self, tenant: &Tenant, edit: ProfileEdit<'_>) -> Result<TenantRecord> {
        let (namespace, edited) = (tenant.namespace(), |stored: &TenantRecord| {
            Some(json!({PROFILE.0: json!(stored.profile.edited(edit)).to_string()}))
        });
        let record = self.annotate(tenant, edited).await?;
        let provisioned = self.cluster.all::<Namespace>().meta(namespace).await?.unwrap_or_default();
        if !self.provisioner.has_own_limits(namespace, PROVISIONED.get(&provisioned).unwrap_or_default()) {
            self.provisioner.provision_namespace(namespace, &*self.provisioner.policies().await?).await?;
        }
        Ok(record)
    }

    async fn find(&self, prefix: &str) -> Result<Option<TenantRecord>> {
        Ok(self.records(Some(prefix)).await?.into_iter().next())
    }

    async fn list(&self) -> Result<Vec<TenantRecord>> {
        self.records(None).await
    }

    async fn close(&self, tenant: &Tenant) -> Result<()> {
        if let Some(namespace) = self.namespace_of(tenant).await? {
            let closing = json!({"uid": namespace.uid, "labels": {CLOSED_AT: Utc::now().timestamp().to_string()}});
            self.cluster.all::<Namespace>().patch_metadata(tenant.namespace(), closing).await?;
        }
        Ok(())
    }

    async fn list_closed(&self) -> Result<Vec<(Tenant, DateTime<Utc>)>> {
        let found = self.cluster.all::<Namespace>().metas(CLOSED_AT).await?;
        Ok(found.iter().filter_map(|meta| Some((stored_record(meta)?.tenant().clone(), closed_at(meta)?))).collect())
    }

    /// Functions go while Fission still serves the namespace: later, nobody would remove their finalizers.
    async fn remove(&self, tenant: &Tenant) -> Result<()> {
        let (namespaces, name) = (self.cluster.all::<Namespace>(), tenant.namespace());
        let Some(namespace) = self.closed_namespace_of(tenant).await? else { return Ok(()) };
        // Provisioning may have been interrupted before we had any rights in it.
        self.provisioner.bind_own_role(name).await?;
        for kind in [Kind::TimeTrigger, Kind::HTTPTrigger, Kind::Function, Kind::Package, Kind::Environment] {
            let objects = self.cluster.of_kind(kind, name);
            let found = objects.metas("").await;
            // Someone else may have finished the removal, and these would then be a new tenant's.
            if self.closed_namespace_of(tenant).await?.is_none() {
                return Ok(());
            }
            self.delete_and_wait(&objects, found?, kind.noun()).await?;
        }
        self.archives.sweep(name, Duration::ZERO).await?;
        if self.settings.tenancy == Tenancy::Dynamic {
            let registrations = self.cluster.all::<FissionTenant>();
            let registration =
                registrations.get::<FissionTenant>(name).await?.map(|registration| registration.metadata);
            self.delete_and_wait(&registrations, registration.into_iter().collect(), "FissionTenant").await?;
        }
        self.registrations.forget_served(name);
        self.registrations.forget_unserved(name);
        Ok(namespaces.delete(&namespace).await?)
    }
}

impl NamespaceTenants {
    fn backoff(&self) -> impl Backoff + use<> {
        retry::backoff(self.settings.cluster_timeout)
    }

    fn record(&self, meta: &ObjectMeta) -> Option<TenantRecord> {
        record(meta, &self.profiles)
    }

    /// Writes the annotations, if any, that `decide` wants for the record as it is then.
    async fn annotate(&self, tenant: &Tenant, decide: impl Fn(&TenantRecord) -> Option<Value>) -> Result<TenantRecord> {
        let (namespaces, name) = (self.cluster.all::<Namespace>(), tenant.namespace());
        let attempt = || async {
            let found = namespaces.meta(name).await?.ok_or_else(Error::tenant_removed)?;
            let stored = self.record(&found).filter(|record| record.tenant() == tenant);
            let stored = stored.ok_or_else(Error::tenant_removed)?;
            let Some(annotations) = decide(&stored) else { return Ok(stored) };
            let change = json!({"resourceVersion": found.resource_version, "annotations": annotations});
            self.record(&namespaces.patch_metadata(name, change).await?).ok_or_else(Error::tenant_removed)
        };
        attempt.retry(self.backoff()).when(|error: &Error| error.code == Code::Conflict).await
    }

    /// The namespace, made or annotated as this tenant's unless it is someone else's.
    async fn claim(&self, tenant: &Tenant, stand: Option<Stand>) -> Result<ObjectMeta> {
        let (namespaces, name) = (self.cluster.all::<Namespace>(), tenant.namespace());
        let mut metadata = owner_metadata(tenant);
        match namespaces.meta(name).await? {
            None => {
                metadata["name"] = name.into();
                if let Some(stand) = stand {
                    metadata["annotations"][STAND.0] = stand.as_str().into();
                }
                let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
                return Ok(namespaces.create(&namespace).await?.metadata);
            }
            Some(found) if found.deletion_timestamp.is_some() => return Err(Error::tenant_closed()),
            // The precondition lets only one of two parallel adoptions succeed.
            Some(found) if OWNER_HASH.get(&found).is_none() => {
                metadata["resourceVersion"] = found.resource_version.into()
            }
            Some(found) if self.record(&found).is_some_and(|record| record.tenant() == tenant) => {
                metadata["uid"] = found.uid.into();
            }
            Some(found) => return Ok(found),
        }
        Ok(namespaces.patch_metadata(name, metadata).await?)
    }

    /// Those whose route prefix is `prefix`, or all.
    async fn records(&self, prefix: Option<&str>) -> Result<Vec<TenantRecord>> {
        let selector = match prefix {
            None => PREFIX.into(),
            Some(prefix) if prefix.len() == 12 && prefix.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                format!("{PREFIX}={prefix}")
            }
            Some(_) => return Ok(Vec::new()),
        };
        let mut records: Vec<_> = self
            .cluster
            .all::<Namespace>()
            .metas(&selector)
            .await?
            .iter()
            .filter_map(|meta| self.record(meta))
            .collect();
        records.sort_by_key(|record| record.created_at);
        Ok(records)
    }

    /// The tenant's Namespace, open or closed.
    async fn namespace_of(&self, tenant: &Tenant) -> Result<Option<ObjectMeta>> {
        let found = self.cluster.all::<Namespace>().meta(tenant.namespace()).await?;
        Ok(found.filter(|found| stored_record(found).is_some_and(|record| record.tenant() == tenant)))
    }

    async fn closed_namespace_of(&self, tenant: &Tenant) -> Result<Option<ObjectMeta>> {
        Ok(self.namespace_of(tenant).await?.filter(|found| closed_at(found).is_some()))
    }

    async fn delete_and_wait(&self, objects: &Objects, metas: Vec<ObjectMeta>, noun: &str) -> Result<()> {
        for meta in &metas {
            objects.delete(meta).await?;
        }
        let mut backoff = self.backoff();
        for meta in &metas {
            let name = api::name(meta);
            let gone =
                || async { Ok(objects.meta(name).await?.is_none_or(|found| found.uid != meta.uid).then_some(())) };
            retry::poll(&mut backoff, gone).await?.ok_or_else(|| create::still_deleting(noun, name))?;
        }
        Ok(())
    }
}
