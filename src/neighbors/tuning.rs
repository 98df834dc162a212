//! The measured crossovers between search methods. None of them changes a result.
//!
//! Each group names the benchmark that shows its effect.

// The k-d tree against brute force: `benches/isomap.py large`, and `benches/metrics.py periodic`.

/// The column count up to which a k-d tree is used without a trial.
pub(super) const MAX_UNTESTED_TREE_COLUMNS: usize = 4;
/// The column count above which a k-d tree is not tried.
pub(super) const MAX_TREE_COLUMNS: usize = 16;
/// With fewer vertices per column, the boxes of a k-d tree all overlap.
pub(super) const MIN_TREE_VERTICES_PER_COLUMN: usize = 100;
/// The fraction of the vertices that a query may scan for a k-d tree to be the fastest index.
pub(super) const MAX_TREE_SCANNED_FRACTION: f64 = 0.04;
/// The fixed cost per query of the other indexes, in vertices scanned by a k-d tree.
pub(super) const QUERY_OVERHEAD_IN_VERTICES: f64 = 200.0;

// Panels against the inverted index: `benches/metrics.py corners`.

/// The density from which sparse rows are faster to pack as `f32` panels.
pub(super) const MIN_F32_PANEL_DENSITY: f64 = 0.05;
/// The density from which sparse rows are faster to pack as bit panels. The panels then take at
/// most about 5 times the memory of the sparse rows.
pub(super) const MIN_BIT_PANEL_DENSITY: f64 = 0.002;

// Reduced precision against `f64`, on clusters far apart: `benches/metrics.py corners`.

/// The ratio of a cluster's distance from the other rows to its radius from which it gets an index
/// of its own. `i16` quantization resolves smaller ratios.
pub(super) const MIN_CLUSTER_SEPARATION: f64 = 32.0;
/// A lower bound is loose if it cannot rule out this fraction of the exact distance.
pub(super) const LOOSE_BOUND_FACTOR: f64 = 0.98;
/// The fraction of loose bounds above which `f64` tiles are faster than `f32` panels. An exact
/// distance costs about 20 bounds, and an `f64` estimate about 3.
pub(super) const MAX_LOOSE_FRACTION: f64 = 0.1;
/// The smallest relative difference of two distances that a reduced-precision index resolves.
pub(super) const INDEX_RESOLUTION: f64 = 1e-4;
/// The fraction of unresolved candidates above which bridges are faster to find with `f64` tiles.
pub(super) const MAX_UNRESOLVED_FRACTION: f64 = 0.15;

// Ranks: `benches/quality.py peer large ties`.

/// The column count above which panels count ranks faster than a k-d tree does.
pub(crate) const MAX_RANK_TREE_COLUMNS: usize = 12;
/// The mean size of a group of duplicates from which a k-d tree of the groups is faster even so.
pub(crate) const MIN_RANK_TREE_GROUP_SIZE: usize = 32;
/// The density from which sparse rows are faster to rank as dense rows.
pub(crate) const MIN_DENSE_RANK_DENSITY: f64 = 0.125;
/// The relative width of a target's interval above which panels leave too many pairs undecided.
pub(crate) const MAX_RANK_INTERVAL_WIDTH: f64 = 0.04;
