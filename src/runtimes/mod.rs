//! The programs that run handlers.
