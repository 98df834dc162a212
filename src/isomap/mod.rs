//! Isomap: a neighborhood graph, its shortest paths, and classical scaling of their lengths.
//!
//! Each step has a module: [`graph`], [`geodesics`] and [`embedding`]. [`refinement`] is an
//! optional fourth. [`fit`] runs them in order, and [`model`] wraps the result for Rust and Python
//! callers.
//!
//! Duplicate rows share one *vertex*, whose *multiplicity* is their count. Geodesics are computed
//! from every fitted vertex, or from the landmarks only.

mod auto;
#[cfg_attr(not(feature = "python"), allow(dead_code, reason = "only Python has a scheduler"))]
mod cluster;
mod diagnostics;
mod dimension;
mod distortion;
mod embedding;
mod fit;
mod fit_api;
mod geodesics;
mod graph;
mod input;
mod model;
mod partial_fit;
mod refinement;
mod serialization;
mod settings;
mod steps;
mod transform;
#[cfg(feature = "python")]
mod worker;

#[cfg(feature = "python")]
pub(crate) use {
    cluster::{Cluster, TaskResult},
    input::{CallbackInput, Input},
    worker::Job,
};

pub use auto::{Candidate, Verdict};
pub use dimension::estimate_dimension;
pub use embedding::Smoothing;
pub use fit_api::{Precomputed, Samples};
pub use model::{Features, IsomapModel};
pub use settings::{Disconnected, Isomap, Landmarks, Neighbors, Refine};
pub use steps::{classical_scaling, geodesic_distances};
