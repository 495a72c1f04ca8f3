//! From a token to a [`Tenant`].
//!
//! `token` tells demo logins, JWTs and keys apart. `jwt` has a JWT checked by `public_keys` or `deck`, and
//! `tenant_cache` decides whether that identity owns its namespace. A token itself is never stored, logged or repeated
//! in an error.

mod api_key;
mod authenticator;
mod deck;
mod jwt;
mod profile;
mod profiles;
mod public_keys;
mod remote;
mod settings;
mod stand;
mod store;
mod tenant;
mod tenant_cache;
mod tenant_limiter;
mod tenant_record;
mod token;

pub use api_key::{Key, Scope, StoredKey};
pub use authenticator::{Authenticator, Grant, Login};
pub use profile::{Profile, ProfileEdit, Suspension};
pub use profiles::Profiles;
pub use settings::AuthSettings;
pub use stand::Stand;
pub use store::TenantStore;
pub use tenant::{IdentityKind, Owner, Tenant, is_prefix, namespace_named, prefix_of};
pub use tenant_record::TenantRecord;
