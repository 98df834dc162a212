//! The tile source for sparse rows, through an inverted index of their columns.
//!
//! A pair's sum over the columns is the sum of each row against a zero row, plus a correction for
//! each column that both store. The corrections cancel, so the result is only a lower bound. A
//! *common* column, which most rows store, is instead kept dense and adds its term to every pair,
//! so that an offset in it causes no cancellation.

mod formula;
mod norm;

use rustc_hash::FxHashMap;

pub(crate) use formula::SparseFormula;
pub(crate) use norm::SparseNorm;

use super::source::{Operands, RowBuffers, RowMetric, TileSource, Tiling};
use super::tile::Tile;
use crate::error::Result;
use crate::rows::columns::{ColumnIndex, Entry};
use crate::rows::{Row, Rows};

/// The pairs in one tile, which takes 256 KB. A tile has at least one query and all the candidates.
const PAIRS_PER_TILE: usize = 1 << 15;
/// More queries per tile would leave a small search with too few tasks.
const MAX_QUERIES_PER_TILE: usize = 32;
/// The memory for the per-row sums of a kernel.
const BYTES_PER_ROW: f64 = 256.0;

/// The estimates for one kind of metric. The bounds are those of [`TileSource`].
pub(crate) trait SparseKernel: Send + Sync {
    /// Writes the estimates from `query` to every indexed row.
    fn fill(&self, query: Row<'_>, out: &mut [f64], scratch: &mut Vec<f64>);

    /// The relative rounding error of the sums for a query with `stored_count` values.
    fn rounding_error(&self, stored_count: usize) -> f64;

    fn max_estimate(&self, _stored_count: usize, distance: f64) -> f64 {
        distance
    }

    fn min_estimate(&self, _query: Row<'_>, _distance: f64) -> f64 {
        f64::NEG_INFINITY
    }

    /// The distance of a pair with `estimate`, by calling `compute` if necessary.
    fn resolve_distance(&self, _estimate: f64, compute: &mut dyn FnMut() -> f64) -> f64 {
        compute()
    }
}

/// `operands.candidates` must be the rows that `kernel` indexes.
pub(crate) struct SparseSource<'a> {
    pub kernel: &'a dyn SparseKernel,
    pub metric: &'a RowMetric,
    pub operands: Operands<'a>,
}

impl SparseSource<'_> {
    fn count_stored(&self, query: usize) -> usize {
        self.operands.query_rows.stored_count(self.operands.queries[query] as usize)
    }
}

impl TileSource for SparseSource<'_> {
    fn tiling(&self) -> Tiling {
        let candidates = self.operands.candidates.len();
        let queries = (PAIRS_PER_TILE / candidates).clamp(1, MAX_QUERIES_PER_TILE);
        Tiling { queries, candidates, parallel: true, symmetric: false }
    }

    fn fill(&self, tile: &mut Tile) -> Result<()> {
        let queries = tile.queries.clone();
        let (estimates, [buffer, scratch]) = tile.resize_f64();
        for (query, out) in queries.zip(estimates.chunks_mut(self.operands.candidates.len())) {
            self.kernel.fill(self.operands.read_query(query, buffer), out, scratch);
        }
        Ok(())
    }

    fn max_estimate(&self, query: usize, distance: f64) -> f64 {
        self.kernel.max_estimate(self.count_stored(query), distance)
    }

    fn min_estimate(&self, query: usize, distance: f64) -> f64 {
        self.kernel.min_estimate(self.operands.read_query(query, &mut Vec::new()), distance)
    }

    fn tie_tolerance(&self, query: usize) -> f64 {
        4.0 * self.kernel.rounding_error(self.count_stored(query))
    }

    fn distance(&self, pair: [usize; 2], estimate: f64, buffers: &mut RowBuffers) -> f64 {
        self.kernel
            .resolve_distance(estimate, &mut || self.operands.distance(self.metric, pair, buffers))
    }
}

/// The number of rows that store a value in a column, and the largest magnitude among them.
#[derive(Default)]
struct ColumnStats {
    count: usize,
    peak: f64,
}

fn collect_column_stats(
    rows: &Rows<'_>,
    vertices: &[u32],
) -> Result<FxHashMap<usize, ColumnStats>> {
    let entry_bytes = (size_of::<Entry>() + ColumnIndex::BYTES_PER_ENTRY) * rows.stored().len();
    let what = || format!("an inverted index of {} sparse rows", vertices.len());
    crate::memory::check_memory(
        entry_bytes as f64 + BYTES_PER_ROW * vertices.len() as f64,
        what,
        "use fewer rows",
    )?;
    let mut columns = FxHashMap::<usize, ColumnStats>::default();
    let mut buffer = Vec::new();
    for &vertex in vertices {
        for (column, value) in rows.read(vertex as usize, &mut buffer).entries() {
            let stats = columns.entry(column).or_default();
            stats.count += 1;
            stats.peak = stats.peak.max(value.abs());
        }
    }
    Ok(columns)
}

/// Indexed rows are numbered by their position in `vertices`.
struct InvertedIndex {
    /// The posting lists of the columns that are not common.
    postings: ColumnIndex,
    /// Ascending.
    common_columns: Vec<usize>,
    /// For each common column, the value in every row.
    common_values: Vec<Vec<f64>>,
    /// The largest number of values that a row stores.
    max_stored_count: usize,
}

impl InvertedIndex {
    /// Stores `map_value(value)` for each value. The columns of `stats` may become common ones.
    fn new(
        rows: &Rows<'_>,
        vertices: &[u32],
        stats: &FxHashMap<usize, ColumnStats>,
        map_value: &dyn Fn(f64) -> f64,
    ) -> Self {
        let common = stats.iter().filter(|(_, stats)| 2 * stats.count > vertices.len());
        let mut common_columns: Vec<_> = common.map(|(&column, _)| column).collect();
        common_columns.sort_unstable();
        let mut common_values = vec![vec![0.0; vertices.len()]; common_columns.len()];
        let mut entries = Vec::with_capacity(rows.stored().len());
        let (mut max_stored_count, mut buffer) = (0, Vec::new());
        for (&vertex, position) in vertices.iter().zip(0..) {
            let row = rows.read(vertex as usize, &mut buffer);
            max_stored_count = max_stored_count.max(row.values.len());
            for (column, value) in row.entries().filter(|entry| entry.1 != 0.0) {
                let value = map_value(value);
                match common_columns.binary_search(&column) {
                    Ok(number) => common_values[number][position as usize] = value,
                    Err(_) => entries.push(Entry { row: position, column: column as u32, value }),
                }
            }
        }
        let postings = ColumnIndex::new(entries.iter().copied());
        Self { postings, common_columns, common_values, max_stored_count }
    }

    #[inline]
    fn is_common(&self, column: usize) -> bool {
        self.common_columns.binary_search(&column).is_ok()
    }
}
