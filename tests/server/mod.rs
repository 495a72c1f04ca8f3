//! The server as its operator meets it.

mod limits;
mod starting;
mod stopping;
mod telling;
