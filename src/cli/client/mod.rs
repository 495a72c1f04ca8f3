//! A client of the public API, and of nothing else: the commands work against any server.

mod api;
mod changes;
mod connection;
mod error;
pub mod publish;
mod snapshot;

pub use api::{Api, function_path, timer_path, v1_function_path};
pub use changes::{Changes, env_changes};
pub use connection::{Connection, normalize_url};
pub use error::has_code;
pub use snapshot::Snapshot;
