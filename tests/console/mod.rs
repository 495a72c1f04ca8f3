//! The console API, as its contract describes it. Both engines must pass.

mod access;
mod auth;
mod browsers;
mod calls;
mod cookies;
mod create;
mod errors;
mod failures;
mod forwarded;
pub mod handlers;
mod lenient_input;
mod quotas;
mod routes;
mod schedules;
mod tenants;
mod triggers;
mod unknown_fields;
mod updates;
