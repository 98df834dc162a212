//! Tests of the public Rust API, in one binary so that it is compiled and linked once.

mod dictionary;
mod forged;
mod isomap;
mod metrics;
