//! Making, listing and revoking a tenant's keys.

use std::sync::Arc;

use chrono::{SubsecRound, Utc};

use super::audit::Audit;
use crate::auth::{Grant, Key, Profile, Scope, StoredKey, Tenant, TenantStore};
use crate::error::{Error, Result};
use crate::model::{FunctionName, ObjectName, Ttl};
use crate::records::{Action, Change, Records, Subject};

/// Together, these keep a profile well within the 256 KB that Kubernetes allows for annotations.
const MAX_KEYS: usize = 50;
const MAX_FUNCTIONS: usize = 50;

pub struct Keys {
    store: Arc<dyn TenantStore>,
    audit: Arc<Audit>,
    records: Records,
}

pub struct NewKey {
    pub name: ObjectName,
    pub scopes: Vec<Scope>,
    /// They need not exist yet.
    pub functions: Option<Vec<FunctionName>>,
    pub ttl: Option<Ttl>,
}

impl NewKey {
    fn into_key(self) -> Result<Key> {
        let Self { name, mut scopes, functions, ttl } = self;
        if scopes.is_empty() {
            return Err(Error::invalid("scopes must have one or more of read, invoke, deploy and state"));
        }
        if functions.as_ref().is_some_and(|names| !(1..=MAX_FUNCTIONS).contains(&names.len())) {
            return Err(Error::invalid(format!(
                "functions must have 1 to {MAX_FUNCTIONS} names; leave it out for all"
            )));
        }
        scopes.sort();
        scopes.dedup();
        let created_at = Utc::now().trunc_subsecs(0);
        Ok(Key {
            name: name.to_string(),
            scopes,
            functions: functions.map(|names| names.iter().map(ToString::to_string).collect()),
            created_at,
            expires_at: ttl.map(|ttl| ttl.ends(created_at)),
            last_used_at: None,
        })
    }
}

impl Keys {
    pub(super) fn new(store: Arc<dyn TenantStore>, audit: Arc<Audit>, records: Records) -> Self {
        Self { store, audit, records }
    }

    /// Returns the key with its text, which cannot be read again.
    pub async fn create(&self, Grant { tenant, stand, .. }: &Grant, new: NewKey) -> Result<(Key, String)> {
        let (new, text) = StoredKey::new(tenant, new.into_key()?, *stand);
        let add = |profile: &mut Profile| {
            if check_room(profile, &new.key.name).is_ok() {
                profile.keys.push(Arc::new(new.clone()));
            }
        };
        let make = async {
            let profile = self.store.edit_profile(tenant, &add).await?.profile;
            let is_added = profile.keys.iter().any(|stored| stored.hash == new.hash);
            if is_added { Ok(()) } else { check_room(&profile, &new.key.name) }
        };
        self.audit.enter(tenant, vec![Change::new(Action::Create, Subject::Key, &new.key.name)], make).await?;
        Ok((new.key, text))
    }

    /// Oldest first, with those that have expired.
    pub async fn list(&self, tenant: &Tenant) -> Result<Vec<Key>> {
        let record = self.store.find(tenant.prefix()).await?.filter(|record| record.tenant() == tenant);
        Ok(record.ok_or_else(Error::tenant_removed)?.profile.keys.iter().map(|stored| stored.key.clone()).collect())
    }

    /// Neither a suspension nor the daily limit refuses it: a stolen key can bring about both.
    pub async fn revoke(&self, tenant: &Tenant, name: &str) -> Result<()> {
        if !self.list(tenant).await?.iter().any(|key| key.name == name) {
            return Err(Error::not_found("key", name));
        }
        let remove = |profile: &mut Profile| profile.keys.retain(|stored| stored.key.name != name);
        let change = Change::new(Action::Delete, Subject::Key, name);
        self.records.audited(tenant, vec![change], self.store.edit_profile(tenant, &remove)).await.map(drop)
    }
}

fn check_room(profile: &Profile, name: &str) -> Result<()> {
    if profile.keys.iter().any(|stored| stored.key.name == name) {
        Err(Error::already_exists("key", name))
    } else if profile.keys.len() >= MAX_KEYS {
        Err(Error::quota("keys", MAX_KEYS))
    } else {
        Ok(())
    }
}
