//! From a token to a [`Tenant`].

mod tenant;

pub use tenant::{IdentityKind, Owner, Tenant, TenantRecord};
