//! Runs one worker: its start, its calls, their logs and their deadlines. `docs/worker-protocol.md` has the protocol.
//!
//! It knows nothing of Kubernetes, SQL, tenants or the sandbox.

pub mod programs;
