//! Reductions over all pairs of queries and candidates, without storing the distance matrix.
//!
//! The design is that of faiss's `ResultHandler` and scikit-learn's
//! `_pairwise_distances_reduction`:
//!
//! - A [`TileSource`] fills a tile with *estimates*: cheap functions of the distances, with known
//!   error bounds. The sources are [`panels`] (`i16`, `f32` or bits), [`sparse`] (an inverted
//!   index), [`F64Source`] and [`CallbackSource`].
//! - A [`Reducer`](driver::Reducer) consumes the tiles, and requests an exact distance only where
//!   the estimate cannot decide a comparison. The reducers are [`find_nearest`] and
//!   [`count_ranks`].
//! - The [`driver`] schedules the tiles. It calls both through `dyn`, once per tile, so sources and
//!   reducers are each compiled once per SIMD level.

mod callback;
mod candidates;
mod driver;
mod f64_source;
mod nearest;
pub(crate) mod panels;
mod rank_counter;
mod ranks;
pub(crate) mod sample;
mod search;
mod source;
pub(crate) mod sparse;
mod tile;

pub(crate) use callback::{CallbackSource, PairwiseDistances, from_pair_function};
pub(crate) use candidates::CandidateList;
pub(crate) use f64_source::F64Source;
pub(crate) use nearest::find_nearest;
pub(crate) use rank_counter::RankCounter;
pub(crate) use ranks::{compute_target_distances, count_ranks};
pub(crate) use search::{
    Filter, QueryKind, Search, TopK, check_search_memory, find_shared_label, record_neighbors,
};
pub(crate) use source::{
    ErrorBound, Interval, Operands, RowMetric, TileSource, Tiling, with_constant_norm,
};
