//! A multi-tenant functions service. `docs/architecture.md` shows how the modules fit together.

mod auth;
mod backup;
mod cli;
mod descriptors;
mod engine;
mod http;
mod images;
mod metrics;
mod origin;
mod outbound;
mod records;
mod server;
mod service;
mod settings;
mod sql;
mod status;
mod trace;
mod translate;
mod wire;
mod zones;

use fission_console_agent as agent;
use fission_console_code as code;
use fission_console_lint as lint;
use fission_console_model::{self as model, error};
use fission_console_sandbox as sandbox;
use fission_console_supervisor as supervisor;

pub use cli::main;

/// What this project's own tests and benchmarks reach past HTTP for. It may change in any release.
#[doc(hidden)]
pub mod internals {
    pub use crate::agent::{envelope, record};
    pub use crate::code::{ArchiveLimits, Bundle, CodePage, entrypoint};
    pub use crate::http::openapi_document;
    pub use crate::model::{Language, Route, Schedule, Subpath, Ttl};
    pub use crate::settings::Settings;
}
