//! The frames of `docs/worker-protocol.md`.
