//! Typed `fission.io/v1` resources.
//!
//! Only the fields that the console reads or writes are modelled. Every other field is kept in a struct's
//! `extra`, so an object that someone else made survives a read, a change and a write.
//!
//! Fission's field names are irregular, and the API server silently drops a misspelt one: each is spelt out.

mod environment;
mod function;
mod package;
mod shared;
mod tenant;
mod trigger;

pub use environment::*;
pub use function::*;
pub use package::*;
pub use shared::*;
pub use tenant::*;
pub use trigger::*;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

/// Definitions of these resources, for an API server that does not have Fission's own.
pub fn definitions() -> Vec<CustomResourceDefinition> {
    vec![
        Environment::crd(),
        Package::crd(),
        Function::crd(),
        HTTPTrigger::crd(),
        TimeTrigger::crd(),
        FissionTenant::crd(),
    ]
}
