//! The values that users give us, each checked once, where it is parsed.

mod language;
mod quota;

pub use language::Language;
pub use quota::{Quotas, Resource, bytes as parse_size};
