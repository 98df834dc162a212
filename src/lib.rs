//! Exact Isomap in linear memory, and online kernel dictionaries.
//!
//! - [`Isomap`] embeds feature rows, a matrix of distances, or samples of any type with your own
//!   [`Distance`]. Its steps are also [`Isomap::neighborhood_graph`], [`geodesic_distances`] and
//!   [`classical_scaling`].
//! - [`trustworthiness`] and [`continuity`] evaluate any embedding.
//! - [`dictionary`] selects, online, samples that are linearly independent in the feature space of
//!   a [`kernel`], and builds a feature map, a regression and a novelty detector on them.
//!
//! Matrices are [`ndarray`]'s, which is re-exported. [`Control`] sets the threads of a long call,
//! reports its progress and can cancel it.

mod adjacency;
pub mod dictionary;
mod duplicates;
mod eigen;
mod envelope;
mod error;
mod graph;
mod ids;
mod isomap;
pub mod kernel;
mod linalg;
mod memory;
mod metric;
mod neighbors;
mod pairwise;
mod parallel;
mod paths;
mod precomputed;
#[cfg(feature = "python")]
mod python;
mod quality;
mod rows;
mod simd;
#[cfg(test)]
mod testing;
mod union_find;

// A unit test shares a module with the fuzzer, which imports the crate by its name.
#[cfg(test)]
extern crate self as isospan;

pub use error::{Error, Result};
pub use graph::Graph;
pub use isomap::{
    Candidate, Disconnected, Features, Isomap, IsomapModel, Landmarks, Neighbors, Precomputed,
    Refine, Samples, Smoothing, Verdict, classical_scaling, estimate_dimension, geodesic_distances,
};
pub use metric::{Distance, Metric, MetricParams};
pub use ndarray;
pub use parallel::{Control, Progress};
pub use paths::PathMethod;
pub use quality::{Original, continuity, trustworthiness};
pub use rows::{Element, Row, Rows};
