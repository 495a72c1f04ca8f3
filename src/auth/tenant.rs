//! Tenants, and the namespace and route prefix that an identity maps to.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::{Error, Result, quoted};

const NAMESPACE_STEM: &str = "fission-";
const V1_STEM: &str = "sless-";
const PREFIX_DIGITS: usize = 12;

/// Whether this has the form of a tenant's route prefix.
pub fn is_prefix(text: &str) -> bool {
    text.len() == PREFIX_DIGITS && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// A namespace's route prefix.
pub fn prefix_of(namespace: &str) -> Option<&str> {
    namespace.strip_prefix(NAMESPACE_STEM)?.get(..PREFIX_DIGITS)
}

/// The namespace that the operator means, in either spelling.
pub fn namespace_named(text: &str) -> Result<String> {
    let digits = [NAMESPACE_STEM, V1_STEM].into_iter().find_map(|stem| text.strip_prefix(stem));
    let digits = digits.filter(|digits| digits.len() == 16 && digits.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let invalid =
        || Error::invalid(format!("{} is no tenant's namespace, such as fission-d3df7a9a9cf0a75a", quoted(text)));
    Ok([NAMESPACE_STEM, &digits.ok_or_else(invalid)?.to_ascii_lowercase()].concat())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum IdentityKind {
    Demo,
    Jwt,
}

/// Who a namespace belongs to. A demo login is its own token, so only a hash is kept.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Owner {
    pub kind: IdentityKind,
    /// The identity's SHA-256, in hex.
    pub hash: String,
}

/// The right to act in one namespace. It comes from a checked token or from a stored record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tenant(Arc<(String, Owner)>);

impl Hash for Tenant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digits().hash(state);
    }
}

impl Tenant {
    pub(super) fn authenticated(kind: IdentityKind, identity: &str) -> Self {
        let hash = hex::encode(Sha256::digest(identity));
        Self(Arc::new(([NAMESPACE_STEM, &hash[..16]].concat(), Owner { kind, hash })))
    }

    /// `None` if the owner's hash is not that of this namespace.
    pub(super) fn stored(namespace: &str, owner: Owner) -> Option<Self> {
        let digits = namespace.strip_prefix(NAMESPACE_STEM)?;
        (digits.len() == 16 && digits.is_ascii() && owner.hash.starts_with(digits))
            .then(|| Self(Arc::new((namespace.into(), owner))))
    }

    #[cfg(test)]
    pub fn demo(login: &str) -> Self {
        Self::authenticated(IdentityKind::Demo, login)
    }

    pub fn namespace(&self) -> &str {
        &self.0.0
    }

    /// The namespace's 16 hex digits.
    pub fn digits(&self) -> &str {
        &self.namespace()[NAMESPACE_STEM.len()..]
    }

    /// Its name in the `/v1` API and in the object store.
    pub fn v1_namespace(&self) -> String {
        [V1_STEM, self.digits()].concat()
    }

    /// The first segment of all its routes.
    pub fn prefix(&self) -> &str {
        &self.digits()[..PREFIX_DIGITS]
    }

    pub fn owner(&self) -> &Owner {
        &self.0.1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_come_from_the_identity() {
        let tenant = Tenant::demo("myuser@example.com");
        assert_eq!(tenant.namespace(), "fission-d3df7a9a9cf0a75a");
        assert_eq!(tenant.prefix(), "d3df7a9a9cf0");
    }
}
