//! A multi-tenant functions service. `docs/architecture.md` shows how the modules fit together.

pub mod auth;
pub mod cli;
pub mod code;
pub mod engine;
pub mod error;
pub mod http;
pub mod lint;
pub mod metrics;
pub mod model;
pub mod outbound;
pub mod records;
pub mod runtimes;
pub mod server;
pub mod service;
pub mod settings;
mod sql;
pub mod translate;
