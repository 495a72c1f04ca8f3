//! Requests to Fission's objects, and back. Pure: no I/O, no clock, no randomness.

pub mod marks;
mod profile;

pub use profile::Profile;
