//! A tenant is a Namespace that names its owner, and that Fission has been told of.

use chrono::{DateTime, Utc};
use fission_crds::{FissionTenant, FissionTenantSpec};
use k8s_openapi::api::core::v1::Namespace;
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::api::{self, Objects};
use super::{FissionEngine, Tenancy};
use crate::auth::{Owner, Stand, Tenant, TenantRecord};
use crate::error::{Code, Error, Result};
use crate::translate::Kind;
use crate::translate::annotations::{self, CLOSED_AT, LAST_SEEN, OWNER_HASH, OWNER_KIND, PREFIX, STAND};

/// `None` for a namespace that is no tenant's, is closed, or is being deleted.
pub fn record(meta: &ObjectMeta) -> Option<TenantRecord> {
    stored_record(meta).filter(|_| closed_at(meta).is_none())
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
    )
    .filter(|_| meta.deletion_timestamp.is_none())
}

pub fn is_ready(enrolment: &FissionTenant) -> bool {
    let ready = enrolment.status.as_ref().and_then(|status| status.condition("Ready"));
    enrolment.metadata.deletion_timestamp.is_none() && ready.is_some_and(|ready| ready.status == "True")
}

impl FissionEngine {
    pub(super) async fn admit_tenant(&self, tenant: &Tenant, stand: Option<Stand>) -> Result<TenantRecord> {
        let namespace = self.claim(tenant, stand).await?;
        if closed_at(&namespace).is_some() {
            return Err(Error::tenant_closed());
        }
        let record = record(&namespace)
            .ok_or_else(|| Error::internal(format!("the namespace {} has a damaged owner", tenant.namespace())))?;
        if record.tenant() == tenant {
            self.served.invalidate(tenant.namespace());
            self.furnish(tenant.namespace(), &self.furnishings().await?).await?;
            if self.settings.tenancy == Tenancy::Dynamic {
                self.enrol(&namespace).await?;
            }
        }
        Ok(record)
    }

    pub(super) async fn raise_tenants_stand(&self, tenant: &Tenant, stand: Stand) -> Result<TenantRecord> {
        let (namespaces, name) = (self.cluster.all::<Namespace>(), tenant.namespace());
        let removed = || Error::new(Code::NotReady, "this tenant was removed; try again");
        let mut patience = self.patience();
        loop {
            let found = namespaces.meta(name).await?.ok_or_else(removed)?;
            let stored = record(&found).filter(|record| record.tenant() == tenant).ok_or_else(removed)?;
            if stored.stand >= Some(stand) {
                return Ok(stored);
            }
            // Of two stands that enter at once, one loses and looks again.
            let change = json!({"resourceVersion": found.resource_version, "annotations": {STAND.0: stand.as_str()}});
            match namespaces.mark(name, change).await {
                Err(error) if matches!(api::code(&error), Some(404 | 409)) && patience.wait().await => {}
                marked => return record(&marked?).ok_or_else(removed),
            }
        }
    }

    /// The namespace, made or marked as this tenant's unless it is someone else's.
    async fn claim(&self, tenant: &Tenant, stand: Option<Stand>) -> Result<ObjectMeta> {
        let (namespaces, name) = (self.cluster.all::<Namespace>(), tenant.namespace());
        let mut patience = self.patience();
        loop {
            let mut claim = self.claim_marks(tenant);
            let claimed = match namespaces.meta(name).await? {
                None => {
                    claim["name"] = name.into();
                    if let Some(stand) = stand {
                        claim["annotations"][STAND.0] = stand.as_str().into();
                    }
                    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": claim});
                    namespaces.create(&namespace).await.map(|created| created.metadata)
                }
                Some(found) if found.deletion_timestamp.is_some() => {
                    if patience.wait().await {
                        continue;
                    }
                    return Err(Error::tenant_closed());
                }
                Some(found) if OWNER_HASH.get(&found).is_none() => {
                    // Of two who adopt it at once, one loses and looks again.
                    claim["resourceVersion"] = found.resource_version.into();
                    namespaces.mark(name, claim).await
                }
                Some(found) if record(&found).is_some_and(|record| record.tenant() == tenant) => {
                    claim["uid"] = found.uid.into();
                    namespaces.mark(name, claim).await
                }
                Some(found) => return Ok(found),
            };
            match claimed {
                Err(error) if matches!(api::code(&error), Some(404 | 409)) && patience.wait().await => {}
                claimed => return Ok(claimed?),
            }
        }
    }

    fn claim_marks(&self, tenant: &Tenant) -> Value {
        let mut meta = annotations::managed(tenant.namespace(), tenant.namespace(), None);
        annotations::set_label(&mut meta, PREFIX, tenant.prefix());
        OWNER_KIND.set(&mut meta, json!(tenant.owner().kind).as_str());
        OWNER_HASH.set(&mut meta, Some(&tenant.owner().hash));
        LAST_SEEN.set_time(&mut meta, Some(Utc::now()));
        json!({"labels": meta.labels, "annotations": meta.annotations})
    }

    /// A cluster that has no such resource is no error here: the tenant can still read, and a create says the rest.
    async fn enrol(&self, namespace: &ObjectMeta) -> Result<()> {
        let name = api::name(namespace);
        let enrolment = FissionTenant {
            metadata: ObjectMeta {
                namespace: None,
                owner_references: Some(vec![api::owner::<Namespace>(namespace)]),
                ..annotations::managed(name, name, None)
            },
            spec: FissionTenantSpec { namespace: name.into(), ..FissionTenantSpec::default() },
            status: None,
        };
        match self.cluster.all::<FissionTenant>().ensure(&enrolment).await {
            Err(error) if api::code(&error) == Some(404) => Ok(()),
            enrolled => Ok(enrolled?),
        }
    }

    /// Waits until Fission says that it serves the namespace, where it says such things.
    pub(super) async fn await_service(&self, namespace: &str) -> Result<()> {
        if self.settings.tenancy == Tenancy::External || self.served.contains_key(namespace) {
            return Ok(());
        }
        let mut patience = self.patience();
        loop {
            match self.cluster.all::<FissionTenant>().get::<FissionTenant>(namespace).await? {
                Some(enrolment) if is_ready(&enrolment) => {
                    self.served.insert(namespace.into(), ());
                    self.unserved.invalidate(namespace);
                    return Ok(());
                }
                // Only a new enrolment is worth waiting for.
                Some(enrolment) if api::age(&enrolment.metadata) > 2 * self.settings.cluster_patience => break,
                Some(_) => {}
                None => {
                    if let Some(found) = self.cluster.all::<Namespace>().meta(namespace).await? {
                        self.enrol(&found).await?;
                    }
                }
            }
            if !patience.wait().await {
                break;
            }
        }
        Err(self.not_served(namespace))
    }

    /// The error for a namespace that Fission ignores. `/status` tells of it for a while.
    pub(super) fn not_served(&self, namespace: &str) -> Error {
        self.unserved.insert(namespace.into(), ());
        let message = format!("Fission does not serve the namespace {namespace}: {}", self.service_hint());
        Error::new(Code::Unreachable, message)
    }

    pub(super) fn service_hint(&self) -> &'static str {
        match self.settings.tenancy {
            Tenancy::Dynamic => {
                "it must be v1.27 or later, with tenancy.mode=dynamic and its tenant controller running"
            }
            Tenancy::External => "with --tenancy external, the operator must make Fission watch each new namespace",
        }
    }

    /// Those whose route prefix is `prefix`, or all.
    pub(super) async fn tenant_records(&self, prefix: Option<&str>) -> Result<Vec<TenantRecord>> {
        let selector = match prefix {
            None => PREFIX.into(),
            Some(prefix) if prefix.len() == 12 && prefix.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                format!("{PREFIX}={prefix}")
            }
            Some(_) => return Ok(Vec::new()),
        };
        let mut records: Vec<_> =
            self.cluster.all::<Namespace>().metas(&selector).await?.iter().filter_map(record).collect();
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

    pub(super) async fn close_namespace(&self, tenant: &Tenant) -> Result<()> {
        if let Some(namespace) = self.namespace_of(tenant).await? {
            let closing = json!({"uid": namespace.uid, "labels": {CLOSED_AT: Utc::now().timestamp().to_string()}});
            self.cluster.all::<Namespace>().mark(tenant.namespace(), closing).await?;
        }
        Ok(())
    }

    pub(super) async fn closed_namespaces(&self) -> Result<Vec<(Tenant, DateTime<Utc>)>> {
        let found = self.cluster.all::<Namespace>().metas(CLOSED_AT).await?;
        Ok(found.iter().filter_map(|meta| Some((stored_record(meta)?.tenant().clone(), closed_at(meta)?))).collect())
    }

    /// Functions go while Fission still serves the namespace: later, nobody would lift their finalizers.
    pub(super) async fn evict(&self, tenant: &Tenant) -> Result<()> {
        let (namespaces, name) = (self.cluster.all::<Namespace>(), tenant.namespace());
        let Some(namespace) = self.closed_namespace_of(tenant).await? else { return Ok(()) };
        // Its making may have been cut short before we had any rights in it.
        self.grant_ourselves(name).await?;
        for kind in [Kind::TimeTrigger, Kind::HTTPTrigger, Kind::Function, Kind::Package, Kind::Environment] {
            let objects = self.cluster.of_kind(kind, name);
            let found = objects.metas("").await;
            // Someone else may have finished the removal, and these would then be a new tenant's.
            if self.closed_namespace_of(tenant).await?.is_none() {
                return Ok(());
            }
            self.delete_and_wait(&objects, found?, kind.noun()).await?;
        }
        self.sweep_archives(name, std::time::Duration::ZERO).await?;
        if self.settings.tenancy == Tenancy::Dynamic {
            let enrolments = self.cluster.all::<FissionTenant>();
            let enrolment = enrolments.get::<FissionTenant>(name).await?.map(|enrolment| enrolment.metadata);
            self.delete_and_wait(&enrolments, enrolment.into_iter().collect(), "FissionTenant").await?;
        }
        self.served.invalidate(name);
        self.unserved.invalidate(name);
        Ok(namespaces.delete(&namespace).await?)
    }

    async fn delete_and_wait(&self, objects: &Objects, doomed: Vec<ObjectMeta>, noun: &str) -> Result<()> {
        for meta in &doomed {
            objects.delete(meta).await?;
        }
        let mut patience = self.patience();
        for meta in &doomed {
            while objects.meta(api::name(meta)).await?.is_some_and(|found| found.uid == meta.uid) {
                if !patience.wait().await {
                    return Err(super::create::lingering(noun, api::name(meta)));
                }
            }
        }
        Ok(())
    }
}
