//! What a request may cost. These count objects, descriptors and bytes; `make bench` has the times.

mod functions;
mod inputs;
mod machine;
mod tenants;

use crate::support::*;
