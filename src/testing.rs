//! Shared by the unit tests.

use proptest::test_runner::{Config, RngSeed};

/// A proptest configuration with a fixed seed, so that every run has the same cases.
pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}
