//! The JSON bodies that `http` writes and `cli` reads. Their doc comments go into the OpenAPI document.

mod account;
mod dialect;
mod error;
mod function;
mod invoke;
mod key;
mod kv;
mod objects;
mod rebuild;
mod status;
mod trigger;
mod variables;
mod version;

pub use account::{Account, Resumed, SignedIn};
pub use dialect::{Console, Dialect, V1};
pub use error::ErrorBody;
pub use function::{CodeUpdated, FunctionCreated, FunctionDeleted, FunctionDetail, FunctionModel, TimeoutUpdated};
pub use invoke::Invoked;
pub use key::KeyCreated;
pub use kv::StateSum;
pub use objects::{FunctionObject, TimeTriggerObject};
pub use rebuild::Rebuild;
pub use status::Status;
pub use trigger::{Timer, TimerDeleted, TimerUpdated, TriggerModel, TriggerType};
pub use variables::Variables;
pub use version::{CandidateModel, IMAGE_DIGEST, RunningBuild, VersionModel};
