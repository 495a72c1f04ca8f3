//! The first label of a function's host name.

use sha2::{Digest, Sha256};

use crate::auth::Tenant;
use crate::model::ObjectName;

/// What a label of 63 characters leaves beside `-<prefix>`.
const LONGEST_NAME: usize = 50;

/// `<name>-<prefix>`, or else `<the name's start>-<its hash>--<prefix>`. No name ends with `-`, so the two never meet.
pub fn host_label(tenant: &Tenant, name: &str) -> String {
    // Browsers read a label that starts with `xn--` as Punycode, and refuse it if it is none.
    let stem = if name.starts_with("xn--") { "xn" } else { name };
    if stem == name && name.len() <= LONGEST_NAME {
        return format!("{name}-{}", tenant.prefix());
    }
    let hash = hex::encode(&Sha256::digest(name)[..8]);
    ObjectName::derived(stem, &format!("{hash}--{}", tenant.prefix())).to_string()
}

/// The function's name, unless the label has only its start and its hash.
pub(super) fn name_in(label: &str) -> Option<&str> {
    label.rsplit_once('-').map(|(name, _)| name).filter(|name| !name.ends_with('-'))
}

/// The route prefix of the tenant that a label names.
pub(super) fn prefix_of(label: &str) -> &str {
    label.rsplit_once('-').map_or("", |(_, prefix)| prefix)
}
