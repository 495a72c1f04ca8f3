//! Shared by the unit tests.

use proptest::test_runner::{Config, RngSeed};

/// Runs the same cases every time.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
