//! What tenants have used, for their bills.
//!
//! ```text
//! metering -> writer -> usage_counts -> report
//!               `-> a file, while the database is down
//! ```

mod report;
#[cfg(test)]
mod tests;
mod writer;

pub use report::{Grouping, Moment, Reader, UsageQuery, UsageReport};
