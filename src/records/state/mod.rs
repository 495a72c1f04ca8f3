//! Each tenant's key-value store. No value is kept in memory: requests that arrive together share a query or a commit.

mod batches;
mod change;
mod reads;
mod removal;
mod requests;
mod rows;
mod writes;

pub use change::{Condition, Operation, StateWrite, Written};
pub use reads::{StateEntry, StateValue};
pub use requests::StateRequests;
