//! The error type, and the values that users supply. Each value is validated once, where it is parsed.
//!
//! It does no I/O, and knows nothing of the web framework, the database or the cluster.

mod cause;
mod egress;
mod env_vars;
pub mod error;
mod function;
mod function_settings;
mod header;
pub mod input;
pub mod json;
mod language;
mod method;
mod name;
mod own_quotas;
mod quota;
mod resource;
mod route;
mod runtime;
mod schedule;
mod secrets;
mod state;
mod subpath;
#[cfg(test)]
mod testing;
mod ttl;

pub use cause::Cause;
pub use egress::{Egress, PRIVATE_V4, PRIVATE_V6, parse_range};
pub use env_vars::{EnvChanges, EnvVars};
pub use function::{BUILD_FORMAT, FIRST_BUILD_FORMAT, HandlerStyle, LINKS_FILE, Packaging, SourceType};
pub use function_settings::{
    DEFAULT_MEMORY_MB, DEFAULT_TIMEOUT, FunctionChanges, FunctionSettings, MAX_CONCURRENCY, V1_DEFAULT_TIMEOUT,
    v1_default_entrypoint,
};
pub use header::{is_hop_by_hop, may_send};
pub use language::Language;
pub use method::Method;
pub use name::{FunctionName, ObjectName, is_identifier};
pub use own_quotas::{OwnQuotas, Quota};
pub use quota::Quotas;
pub use resource::{Amount, Resource, parse_cpu, parse_size};
pub use route::{Captures, Route};
pub use runtime::Runtime;
pub use schedule::{BUNDLED_ZONES_VERSION, Schedule, set_zone_source};
pub use secrets::{SecretChanges, Secrets};
pub use state::{MAX_STATE_VALUE, StateKey, StateTtl};
pub use subpath::Subpath;
pub use ttl::Ttl;
