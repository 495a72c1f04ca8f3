//! The HTTP APIs. Each handler parses a request, calls the service and renders the response.

mod app;
mod body;
mod buffer_budget;
mod caching;
mod caller;
mod conditional;
mod console;
mod cors;
mod direct;
mod error;
mod fields;
mod invoke;
mod middleware;
mod openapi;
pub mod operations;
mod overview;
mod private_server;
mod relay;
mod route_table;
mod session_cookie;
mod settings;
mod state;
mod v1;
mod web_console;
mod write_limiter;

pub use app::app;
pub use buffer_budget::TENANT_SHARES;
pub use openapi::document as openapi_document;
pub use settings::HttpSettings;
pub use state::AppState;
use state::State;
