//! One machine: SQLite, sandboxed workers and a timer.
