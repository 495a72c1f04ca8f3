//! A multi-tenant functions service. `docs/architecture.md` shows how the modules fit together.

mod auth;
mod cli;
mod code;
mod engine;
mod error;
mod heap;
mod http;
mod lint;
mod metrics;
mod model;
mod outbound;
mod records;
mod runtimes;
mod server;
mod service;
mod settings;
mod sql;
mod translate;

pub use cli::main;

/// What this project's own tests and benchmarks reach past HTTP for. It may change in any release.
#[doc(hidden)]
pub mod internals {
    pub use crate::code::{ArchiveLimits, Bundle, CodePage, entrypoint};
    pub use crate::engine::{Outcome, frame};
    pub use crate::http::openapi_document;
    pub use crate::model::{Language, Route, Schedule, Subpath, Ttl};
    pub use crate::runtimes::{GoTarget, adapter_files, go_files};
    pub use crate::settings::Settings;
}
