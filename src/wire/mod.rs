//! The JSON bodies that `http` writes and `cli` reads. Their doc comments go into the OpenAPI document.

mod account;
mod dialect;
mod error;
mod function;
mod invoke;
mod objects;
mod rebuild;
mod status;
mod trigger;
mod version;

pub use account::{Account, Resumed, SignedIn};
pub use dialect::{Console, Dialect, V1};
pub use error::ErrorBody;
pub use function::{CodeUpdated, FunctionCreated, FunctionDeleted, FunctionDetail, FunctionModel, TimeoutUpdated};
pub use invoke::Invoked;
pub use objects::{FunctionObject, TimeTriggerObject};
pub use rebuild::Rebuild;
pub use status::Status;
pub use trigger::{Timer, TimerDeleted, TimerUpdated, TriggerModel, TriggerType};
pub use version::{IMAGE_DIGEST, RunningBuild, VersionModel};
