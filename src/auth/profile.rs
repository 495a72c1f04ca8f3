//! What is stored with a tenant beside its owner: the operator's choices for it, its email and its keys.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::StoredKey;
use crate::model::OwnQuotas;

/// A stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    /// Grows with each change.
    pub revision: u64,
    /// The claim of its latest JWT.
    pub email: Option<String>,
    pub quotas: OwnQuotas,
    pub suspension: Option<Suspension>,
    pub keys: Vec<Arc<StoredKey>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Suspension {
    pub reason: String,
    pub since: DateTime<Utc>,
}

/// A change to a profile. It may be made again, after a conflict.
pub type ProfileEdit<'a> = &'a (dyn Fn(&mut Profile) + Sync);

impl Profile {
    pub fn edited(&self, edit: ProfileEdit) -> Self {
        let mut new = Self { revision: self.revision + 1, ..self.clone() };
        edit(&mut new);
        new
    }
}
