//! The engine that keeps functions in Kubernetes and runs them on Fission.

mod settings;

pub use settings::{FissionSettings, Tenancy};
