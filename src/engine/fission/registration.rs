//! Registering a namespace with Fission as a FissionTenant, and whether Fission serves it.

use std::{collections::HashSet, sync::Arc, time::Duration};

use fission_crds::{FissionTenant, FissionTenantSpec};
use k8s_openapi::api::core::v1::Namespace;
use kube::core::ObjectMeta;

use super::api::{self, Cluster};
use super::settings::{FissionSettings, Tenancy};
use super::{cache::WatchCache, retry};
use crate::error::{Code, Error, Result};
use crate::translate::annotations;

/// Each is kept for five minutes.
type Namespaces = moka::sync::Cache<String, ()>;

pub struct Registrations {
    cluster: Cluster,
    settings: Arc<FissionSettings>,
    cache: Arc<WatchCache>,
    served: Namespaces,
    unserved: Namespaces,
}

impl Registrations {
    pub fn new(cluster: Cluster, settings: Arc<FissionSettings>, cache: Arc<WatchCache>) -> Self {
        let empty = || Namespaces::builder().max_capacity(10_000).time_to_live(Duration::from_secs(300)).build();
        Self { cluster, settings, cache, served: empty(), unserved: empty() }
    }

    /// A cluster that has no such resource is no error here: the tenant can still read, and a create reports the problem.
    pub async fn register(&self, namespace: &ObjectMeta) -> Result<()> {
        let name = api::name(namespace);
        let registration = FissionTenant {
            metadata: ObjectMeta {
                namespace: None,
                owner_references: Some(vec![api::owner::<Namespace>(namespace)]),
                ..annotations::managed(name, name, None)
            },
            spec: FissionTenantSpec { namespace: name.into(), ..FissionTenantSpec::default() },
            status: None,
        };
        match self.cluster.all::<FissionTenant>().ensure(&registration).await {
            Err(error) if api::code(&error) == Some(404) => Ok(()),
            registered => Ok(registered?),
        }
    }

    /// Waits until Fission says that it serves the namespace. With external tenancy it never says.
    pub async fn wait_until_served(&self, namespace: &str) -> Result<()> {
        if self.settings.tenancy == Tenancy::External || self.served.contains_key(namespace) {
            return Ok(());
        }
        let backoff = retry::backoff(self.settings.cluster_timeout);
        if retry::poll(backoff, || self.is_served(namespace)).await? != Some(true) {
            return Err(self.not_served(namespace));
        }
        self.served.insert(namespace.into(), ());
        self.forget_unserved(namespace);
        Ok(())
    }

    /// `None` while the registration is new enough to wait for. A missing one is made.
    async fn is_served(&self, namespace: &str) -> Result<Option<bool>> {
        match self.cluster.all::<FissionTenant>().get::<FissionTenant>(namespace).await? {
            Some(found) if is_ready(&found) => Ok(Some(true)),
            Some(found) if api::age(&found.metadata) > 2 * self.settings.cluster_timeout => Ok(Some(false)),
            Some(_) => Ok(None),
            None => {
                if let Some(found) = self.cluster.all::<Namespace>().meta(namespace).await? {
                    self.register(&found).await?;
                }
                Ok(None)
            }
        }
    }

    pub fn forget_served(&self, namespace: &str) {
        self.served.invalidate(namespace);
    }

    pub fn forget_unserved(&self, namespace: &str) {
        self.unserved.invalidate(namespace);
    }

    /// The error for a namespace that Fission ignores. `/status` reports it for a while.
    pub fn not_served(&self, namespace: &str) -> Error {
        self.unserved.insert(namespace.into(), ());
        let message = format!("Fission does not serve the namespace {namespace}: {}", self.hint());
        Error::new(Code::Unreachable, message)
    }

    fn hint(&self) -> &'static str {
        match self.settings.tenancy {
            Tenancy::Dynamic => {
                "it must be v1.27 or later, with tenancy.mode=dynamic and its tenant controller running"
            }
            Tenancy::External => "with --tenancy external, the operator must make Fission watch each new namespace",
        }
    }

    /// Fails if a tenant's namespace is known to be ignored.
    pub async fn check(&self) -> Result<()> {
        let mut unserved: HashSet<_> = self.unserved.iter().map(|(namespace, ())| String::clone(&namespace)).collect();
        if self.settings.tenancy == Tenancy::Dynamic {
            let registrations = match self.cluster.all::<FissionTenant>().list::<FissionTenant>(&api::ours()).await {
                Err(error) if api::code(&error) == Some(404) => {
                    return Err(Error::new(
                        Code::Unreachable,
                        format!("Fission does not serve tenants' namespaces: {}", self.hint()),
                    ));
                }
                listed => listed?,
            };
            let is_overdue = |registration: &FissionTenant| {
                !is_ready(registration)
                    && registration.metadata.deletion_timestamp.is_none()
                    && api::age(&registration.metadata) > self.settings.cluster_timeout
            };
            unserved
                .extend(registrations.into_iter().filter(is_overdue).map(|registration| registration.spec.namespace));
        }
        unserved.retain(|namespace| self.cache.tenant(namespace).is_some());
        match unserved.len() {
            0 => Ok(()),
            count => Err(Error::new(
                Code::Unreachable,
                format!("Fission does not serve {count} of the tenants' namespaces: {}", self.hint()),
            )),
        }
    }
}

fn is_ready(registration: &FissionTenant) -> bool {
    let ready = registration.status.as_ref().and_then(|status| status.condition("Ready"));
    registration.metadata.deletion_timestamp.is_none() && ready.is_some_and(|ready| ready.status == "True")
}
