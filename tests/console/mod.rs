//! The console API, as its contract describes it. Both engines must pass.

mod auth;
mod browsers;
mod calls;
mod create;
mod doors;
mod errors;
mod failures;
mod handlers;
mod quotas;
mod routes;
mod schedules;
mod spellings;
mod tenants;
mod triggers;
mod unknown_fields;
mod updates;
