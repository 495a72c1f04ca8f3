//! The cluster that servers use under `CONSOLE_TEST_ENGINE=fission`.

use super::Need;

/// The environment variables that put a server on the Fission engine. Called at each server's start, from any
/// test's runtime, so whatever it starts must not live on that runtime.
pub async fn settings() -> Vec<(String, String)> {
    panic!("there is no test cluster yet")
}

/// Whether the test cluster offers `Runs`, `RealLimits`, `FiringTimer` or `Builds`.
pub fn offers(_need: Need) -> bool {
    false
}
