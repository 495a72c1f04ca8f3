//! Keys: credentials that a tenant's owner makes, each with a part of the owner's rights.
//!
//! They are stored in the tenant's [profile](super::Profile), which every replica has in memory.

use std::sync::LazyLock;

use chrono::{DateTime, Utc};
use regex::Regex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::{Stand, Tenant};
use crate::error::{Code, Error, Result, quoted};

/// A key is this, its tenant's route prefix, `_` and 48 random hex digits.
const STEM: &str = "fc_key_";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Scope {
    Read,
    Invoke,
    Deploy,
    State,
}

/// All that its owner may read of a key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Key {
    pub name: String,
    pub scopes: Vec<Scope>,
    /// The names of the only functions that it may use; `null` for all.
    pub functions: Option<Vec<String>>,
    pub created_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
    /// Up to ten minutes behind.
    pub last_used_at: Option<DateTime<Utc>>,
}

/// A stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredKey {
    #[serde(flatten)]
    pub key: Key,
    /// The SHA-256 of its text, in hex.
    pub hash: String,
    /// That of the JWT that made it.
    pub stand: Option<Stand>,
}

impl Key {
    /// What the holder of the key of this name is called.
    pub fn holder(name: &str) -> String {
        format!("key:{name}")
    }

    pub fn has(&self, scope: Scope) -> bool {
        self.scopes.contains(&scope) || (scope == Scope::Read && self.scopes.contains(&Scope::Deploy))
    }

    /// Any one of them is enough.
    pub fn check_scopes(&self, scopes: &[Scope]) -> Result<()> {
        if scopes.iter().any(|scope| self.has(*scope)) {
            return Ok(());
        }
        let needed: Vec<_> = scopes.iter().map(Scope::to_string).collect();
        Err(self.refusal(&format!("lacks the scope {}", needed.join(" or "))))
    }

    pub fn check_function(&self, name: &str) -> Result<()> {
        match &self.functions {
            Some(own) if !own.iter().any(|own| own == name) => Err(self.limited_to(own)),
            _ => Ok(()),
        }
    }

    /// For a function that was looked up by `name_or_id`. One that is missing is refused as another's would be.
    pub fn check_found(&self, name_or_id: &str, found: Result<&str, &Error>) -> Result<()> {
        match found {
            Err(error) if error.code != Code::NotFound => Ok(()),
            found => self.check_function(found.unwrap_or(name_or_id)),
        }
    }

    /// For a request about the whole tenant.
    pub fn check_all_functions(&self) -> Result<()> {
        self.functions.as_ref().map_or(Ok(()), |own| Err(self.limited_to(own)))
    }

    pub fn refusal(&self, reason: &str) -> Error {
        Error::new(Code::Forbidden, format!("the key {} {reason}", quoted(&self.name)))
    }

    fn limited_to(&self, functions: &[String]) -> Error {
        self.refusal(&format!("is only for requests about these functions: {}", functions.join(", ")))
    }
}

impl StoredKey {
    /// Also returns the key's text, which is not kept.
    pub fn new(tenant: &Tenant, key: Key, stand: Option<Stand>) -> (Self, String) {
        let text = format!("{STEM}{}_{}", tenant.prefix(), hex::encode(rand::random::<[u8; 24]>()));
        (Self { key, hash: hash(&text), stand }, text)
    }
}

pub(super) fn hash(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

/// Either end of a key is enough, so that a mistyped one is not taken for a demo login.
pub(super) fn is_key(text: &str) -> bool {
    static PART: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("(?i-u){STEM}|[0-9a-f]{{12}}_[0-9a-f]{{48}}")).expect("a valid pattern"));
    // Nearly every other token ends the search here.
    text.contains('_') && PART.is_match(text)
}

/// The route prefix of the tenant that it claims to be from.
pub(super) fn prefix_of(text: &str) -> &str {
    text.strip_prefix(STEM).and_then(|rest| rest.split('_').next()).unwrap_or_default()
}
