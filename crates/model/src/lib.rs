//! The values that users give us, each checked once, where it is parsed.

mod egress;
mod env_vars;
pub mod error;
mod language;
mod method;
mod name;
mod quota;
mod response;
mod route;
mod runtime;
mod schedule;
mod subpath;
mod ttl;
mod words;

pub use egress::{Egress, PRIVATE_V4, PRIVATE_V6, parse_range};
pub use env_vars::{EnvChanges, EnvVars};
pub use language::Language;
pub use method::Method;
pub use name::{FunctionName, ObjectName};
pub use quota::{Quotas, Resource, parse_cpu, parse_size};
pub use route::{Captures, Route};
pub use runtime::Runtime;
pub use schedule::{Schedule, zone_data};
pub use subpath::Subpath;
pub use ttl::Ttl;
pub use words::{HandlerStyle, SourceType};

pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The settings of every property test: the same cases on each run.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
