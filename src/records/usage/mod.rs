//! What tenants have used, for their bills. It is counted apart from history, which drops entries.
//!
//! ```text
//! meter (memory) -> batch -> writer -> usage_counts -> report
//!                              `-> a file, while the database is down
//! ```

mod batch;
mod meter;
mod period;
mod report;
#[cfg(test)]
mod tests;
mod writer;

pub use batch::Counts;
pub(super) use batch::close_functions;
pub use meter::{Consumer, Meter};
pub use report::{Grouping, Moment, Reader, UsageQuery, UsageReport};
pub(super) use writer::Unwritten;
