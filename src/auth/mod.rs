//! From a token to a [`Tenant`].
//!
//! `token` tells demo logins, JWTs and keys apart. `jwt` has a JWT checked by `keys` or `deck`, and `tenant_cache`
//! decides whether that identity owns its namespace. A token itself is never stored, logged or repeated in an error.

mod api_key;
mod authenticator;
mod deck;
mod jwt;
mod keys;
mod profile;
mod remote;
mod settings;
mod stand;
mod store;
mod tenant;
mod tenant_cache;
mod tenant_limiter;
mod token;

pub use api_key::{Key, Scope, StoredKey};
pub use authenticator::{Authenticator, Grant, Login};
pub use profile::{Profile, ProfileEdit, Profiles, Suspension};
pub use settings::AuthSettings;
pub use stand::Stand;
pub use store::TenantStore;
pub use tenant::{IdentityKind, Owner, Tenant, TenantRecord, is_prefix, namespace_named, prefix_of};
