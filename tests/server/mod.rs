//! The server from its operator's side.

mod limits;
mod observability;
mod starting;
mod stopping;
