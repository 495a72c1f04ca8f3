//! A client of the public API, and of nothing else: the commands work against any server.

mod api;
mod changes;
mod connection;
mod error;
mod event;
pub mod publish;
pub mod schedules;
mod snapshot;

pub use api::{Api, PARALLEL_READS, function_path, object_path, timer_path, v1_function_path};
pub use changes::{Changes, env_changes, secret_changes, variable_changes, variables_of};
pub use connection::{Connection, normalize_url};
pub use error::has_code;
pub use event::Event;
pub use snapshot::Snapshot;
