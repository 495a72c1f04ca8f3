//! Each tenant's key-value store. No value is kept in memory: requests that arrive together share a query or a commit.

mod batches;
mod change;
mod reads;
mod removal;
mod rows;
mod writes;

pub(super) use batches::Batches;
pub use change::{Condition, Operation, StateWrite, Written};
pub(super) use reads::StateRead;
pub use reads::{StateEntry, StateValue};
