//! One machine: SQLite, sandboxed workers and a timer.

pub mod runner;
