//! The console API, as its contract describes it. Both engines must pass.
