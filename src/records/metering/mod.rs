//! Counts what tenants use, apart from history, which drops entries.
//!
//! ```text
//! meter -> batch -> unwritten -> usage::writer
//! ```

mod batch;
mod meter;
mod period;
mod unwritten;

pub use batch::Counts;
pub(super) use batch::close_functions;
#[cfg(test)]
pub(super) use batch::{Batch, Key};
pub use meter::{Consumer, Meter};
pub(super) use period::Period;
pub(super) use unwritten::Unwritten;
