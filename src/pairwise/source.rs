//! The interface of a tile source, and the error bounds of its estimates.

use super::tile::Tile;
use crate::error::Result;
use crate::metric::{Formula, Norm};
use crate::rows::{Row, Rows};

/// Estimates of the distances from queries to candidates, which are both numbered from 0.
///
/// An estimate of NaN decides nothing: the reducer computes that pair's exact distance.
pub(crate) trait TileSource: Sync {
    fn tiling(&self) -> Tiling;

    /// The number of tiles per task. A task should take at most a few milliseconds.
    fn tiles_per_task(&self) -> usize {
        1
    }

    /// Writes the estimates for `tile.queries` by `tile.candidates`.
    fn fill(&self, tile: &mut Tile) -> Result<()>;

    /// An upper bound on the estimate of any pair within `distance`. If it is finite, the estimate
    /// of a strictly nearer pair is strictly below it.
    fn max_estimate(&self, query: usize, distance: f64) -> f64;

    /// A lower bound on the estimate of any pair at or beyond `distance`. Only ranks require it.
    fn min_estimate(&self, _query: usize, _distance: f64) -> f64 {
        f64::NEG_INFINITY
    }

    /// A two-sided bound, if the search should defer exact distances until all tiles are reduced.
    fn error_bound(&self, _query: usize) -> Option<ErrorBound> {
        None
    }

    /// The relative difference below which two estimates are equal up to `f64` rounding.
    fn tie_tolerance(&self, _query: usize) -> f64 {
        0.0
    }

    /// The exact distance, or NaN if it is undefined. `estimate` is the pair's value in its tile,
    /// or NaN if that is not known.
    fn distance(&self, pair: [usize; 2], estimate: f64, buffers: &mut RowBuffers) -> f64;
}

/// The tile shape that a source prefers.
#[derive(Clone, Copy)]
pub(crate) struct Tiling {
    pub queries: usize,
    pub candidates: usize,
    /// Whether threads other than the caller's may fill tiles.
    pub parallel: bool,
    /// Whether one estimate may serve both directions of a pair.
    pub symmetric: bool,
}

/// Buffers for widening a query row and a candidate row to `f64`.
pub(crate) type RowBuffers = [Vec<f64>; 2];

/// The feature rows behind the query and candidate numbers of a source.
#[derive(Clone, Copy)]
pub(crate) struct Operands<'a> {
    pub query_rows: &'a Rows<'a>,
    pub queries: &'a [u32],
    pub rows: &'a Rows<'a>,
    pub candidates: &'a [u32],
}

impl<'a> Operands<'a> {
    /// The rows `indices` against themselves.
    pub fn symmetric(rows: &'a Rows<'a>, indices: &'a [u32]) -> Self {
        Self { query_rows: rows, queries: indices, rows, candidates: indices }
    }

    pub fn read_query(&self, query: usize, buffer: &'a mut Vec<f64>) -> Row<'a> {
        self.query_rows.read(self.queries[query] as usize, buffer)
    }

    /// The exact distance of `pair`, which is `[query, candidate]`.
    pub fn distance(&self, metric: &RowMetric, pair: [usize; 2], buffers: &mut RowBuffers) -> f64 {
        let [query_buffer, candidate_buffer] = buffers;
        let candidate = self.rows.read(self.candidates[pair[1]] as usize, candidate_buffer);
        metric.distance(self.read_query(pair[0], query_buffer), candidate)
    }
}

/// The distance between transformed rows.
#[derive(Clone)]
pub(crate) enum RowMetric {
    Norm(Norm),
    Formula(Formula),
}

impl RowMetric {
    #[inline]
    pub fn distance(&self, a: Row<'_>, b: Row<'_>) -> f64 {
        match self {
            Self::Norm(norm) => norm.distance(a, b),
            Self::Formula(formula) => formula.distance(a, b),
        }
    }
}

/// A closed range of estimates.
#[derive(Clone, Copy)]
pub(crate) struct Interval {
    pub low: f64,
    pub high: f64,
}

/// The error of an estimate of a p-norm's reduced distance, the sum of `|difference|^p`.
///
/// For a pair at distance `d`, with `t = scale * d`, the estimate is within `additive` of `x^p` for
/// some `x` within `absolute + relative * t` of `t`. For the maximum norm, p is 1.
#[derive(Clone, Copy)]
pub(crate) struct ErrorBound {
    pub norm: Norm,
    pub scale: f64,
    pub relative: f64,
    pub absolute: f64,
    pub additive: f64,
}

impl ErrorBound {
    /// For a sum of `column_count` terms in `f64`. The sum and the exact distance are each rounded
    /// at most `column_count + 8` times.
    pub fn for_f64_sum(norm: Norm, scale: f64, column_count: usize) -> Self {
        let relative = 4.0 * (column_count + 8) as f64 * f64::EPSILON;
        // The additive part covers the terms that underflow.
        Self { norm, scale, relative, absolute: 0.0, additive: 1e-290 }
    }

    pub fn min_estimate(&self, distance: f64) -> f64 {
        let lowest = distance * self.scale * (1.0 - self.relative) - self.absolute;
        self.norm.term(lowest.max(0.0)) - self.additive
    }

    pub fn max_estimate(&self, distance: f64) -> f64 {
        self.max_scaled_estimate(distance * self.scale)
    }

    fn max_scaled_estimate(&self, scaled_distance: f64) -> f64 {
        self.norm.term(scaled_distance * (1.0 + self.relative) + self.absolute) + self.additive
    }

    /// The largest estimate of a pair that may be as near as a pair with `estimate`.
    #[inline]
    pub fn max_competing_estimate(&self, estimate: f64) -> f64 {
        let sum = (estimate + self.additive).max(0.0);
        let root = match self.norm {
            Norm::L1 | Norm::LInf => sum,
            Norm::L2 => sum.sqrt(),
            Norm::Lp(p) => sum.powf(p.recip()),
        };
        // The factor is at least 1 / (1 - relative), for `relative` up to 1/2, and has less
        // latency.
        self.max_scaled_estimate((root + self.absolute) * (1.0 + 2.0 * self.relative))
    }
}

/// Evaluates `$body` with `$constant` bound to a compile-time copy of `$norm`, so that the loops in
/// it are specialized.
macro_rules! with_constant_norm {
    ($norm:expr, $constant:ident => $body:expr) => {
        with_constant_norm!($norm, $constant => $body; Norm::L1, Norm::L2, Norm::LInf, Norm::Lp(3.0))
    };
    ($norm:expr, $constant:ident => $body:expr; $($variant:expr),*) => {
        match $norm {
            $(norm if norm == $variant => { let $constant = $variant; $body })*
            $constant => $body,
        }
    };
}
pub(crate) use with_constant_norm;
