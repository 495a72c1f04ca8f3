//! A tenant as an engine stores it.

use chrono::{DateTime, Utc};

use super::{Owner, Profile, Stand, Tenant};

#[derive(Clone, Debug)]
pub struct TenantRecord {
    pub(super) tenant: Tenant,
    /// The highest stand that has signed in to it. `None` for a demo login, and where none was recorded.
    pub stand: Option<Stand>,
    pub created_at: DateTime<Utc>,
    pub last_seen: DateTime<Utc>,
    pub profile: Profile,
}

impl TenantRecord {
    /// For engines, reading what they stored. `None` if the owner's hash is not that of this namespace.
    pub(crate) fn stored(
        namespace: &str,
        owner: Owner,
        stand: Option<Stand>,
        created_at: DateTime<Utc>,
        last_seen: DateTime<Utc>,
        profile: Profile,
    ) -> Option<Self> {
        Some(Self { tenant: Tenant::stored(namespace, owner)?, stand, created_at, last_seen, profile })
    }

    pub fn tenant(&self) -> &Tenant {
        &self.tenant
    }
}
