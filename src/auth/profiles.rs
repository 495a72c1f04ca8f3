//! Every tenant's profile, in memory. An engine notes each record that it reads, so a tenant's is here before any other
//! part has that tenant.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use foldhash::HashMap;
use parking_lot::RwLock;

use super::{Profile, StoredKey, Suspension, Tenant, TenantRecord};
use crate::error::{Code, Error, Result};
use crate::model::{Quota, Quotas};

pub struct Profiles {
    defaults: Quotas,
    /// By namespace, with the time when the tenant was made. Those that were never changed are absent.
    changed: RwLock<HashMap<String, (DateTime<Utc>, Profile)>>,
}

impl Profiles {
    pub fn new(defaults: Quotas) -> Arc<Self> {
        Arc::new(Self { defaults, changed: RwLock::default() })
    }

    /// Reads of one tenant arrive in any order, so an older one changes nothing.
    pub fn note(&self, TenantRecord { tenant, created_at, profile, .. }: &TenantRecord) {
        let mut changed = self.changed.write();
        let is_newer = match changed.get(tenant.namespace()) {
            Some((made, known)) => (made, known.revision) < (created_at, profile.revision),
            None => profile.revision > 0,
        };
        if is_newer {
            changed.insert(tenant.namespace().into(), (*created_at, profile.clone()));
        }
    }

    pub fn remove(&self, namespace: &str) {
        self.changed.write().remove(namespace);
    }

    pub fn get(&self, namespace: &str) -> Profile {
        self.read(namespace, |profile| Some(profile.clone())).unwrap_or_default()
    }

    pub fn defaults(&self) -> Quotas {
        self.defaults
    }

    pub fn quotas(&self, namespace: &str) -> Quotas {
        self.read(namespace, |profile| Some(self.defaults.with(&profile.quotas))).unwrap_or(self.defaults)
    }

    pub fn own_limit(&self, tenant: &Tenant, quota: Quota) -> Option<u64> {
        self.read(tenant.namespace(), |profile| profile.quotas.get(quota))
    }

    pub fn suspension(&self, namespace: &str) -> Option<Suspension> {
        self.read(namespace, |profile| profile.suspension.clone())
    }

    /// The namespaces of all that are suspended.
    pub fn suspended(&self) -> Vec<String> {
        let changed = self.changed.read();
        changed.iter().filter(|(_, (_, profile))| profile.suspension.is_some()).map(|(name, _)| name.clone()).collect()
    }

    /// The error has the reason, so only the owner may see it.
    pub fn check_active(&self, tenant: &Tenant) -> Result<()> {
        self.suspension(tenant.namespace()).map_or(Ok(()), |Suspension { reason, .. }| {
            Err(Error::new(Code::Suspended, format!("this tenant is suspended: {reason}")))
        })
    }

    pub fn suspended_at(&self, tenant: &Tenant) -> Option<DateTime<Utc>> {
        self.read(tenant.namespace(), |profile| Some(profile.suspension.as_ref()?.since))
    }

    pub(super) fn key(&self, tenant: &Tenant, hash: &str) -> Option<Arc<StoredKey>> {
        self.read(tenant.namespace(), |profile| profile.keys.iter().find(|stored| stored.hash == hash).cloned())
    }

    fn read<T>(&self, namespace: &str, read: impl FnOnce(&Profile) -> Option<T>) -> Option<T> {
        read(&self.changed.read().get(namespace)?.1)
    }
}

impl std::fmt::Debug for Profiles {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Profiles").field("defaults", &self.defaults).finish_non_exhaustive()
    }
}

#[cfg(test)]
impl Profiles {
    /// With the default quotas, but for these flags.
    pub fn with_flags(flags: &[&str]) -> Arc<Self> {
        #[derive(clap::Parser)]
        struct Flags {
            #[command(flatten)]
            quotas: Quotas,
        }
        Self::new(<Flags as clap::Parser>::parse_from([&["test"], flags].concat()).quotas)
    }
}
