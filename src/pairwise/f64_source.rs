//! The tile source in double precision, for any metric and any rows.
//!
//! It serves the metrics that have no panel kernel, and the data that reduced precision cannot
//! resolve. Columns are summed in the same order as in [`RowMetric::distance`], so an estimate is
//! bitwise identical to the exact distance. The exception is a general p-norm, whose estimate is
//! the reduced distance, because a root per pair would dominate the time.

use super::source::{
    ErrorBound, Operands, RowBuffers, RowMetric, TileSource, Tiling, with_constant_norm,
};
use super::tile::Tile;
use crate::error::Result;
use crate::metric::Norm;
use crate::metric::accumulated::{Accumulator, Boolean, Formula, Kind, Sums, with_accumulator};
use crate::simd::vectorized;

/// The queries computed together. Their three sums take twelve AVX2 registers.
const LANES: usize = 16;
/// Below this query count, computing pair by pair is faster than filling the lanes.
const MIN_LANES: usize = 4;
/// The number of partial sums in [`RowMetric::distance`].
const PARTIAL_SUMS: usize = 8;
/// Sparse rows below this density are faster to merge pair by pair than to expand.
const MIN_EXPANDED_DENSITY: f64 = 0.03;

pub(crate) struct F64Source<'a> {
    metric: &'a RowMetric,
    operands: Operands<'a>,
    tiling: Tiling,
    /// The factor that keeps the powers of a general p-norm's differences from overflowing.
    scale: f64,
    /// The weight or period of each column. Empty if pairs are computed one by one.
    parameters: Vec<f64>,
}

impl<'a> F64Source<'a> {
    /// Tiles of about 200 KB, which stay in the L2 cache.
    pub fn new(metric: &'a RowMetric, operands: Operands<'a>) -> Self {
        let tiling =
            Tiling { queries: 9 * LANES, candidates: 9 * LANES, parallel: true, symmetric: true };
        let rows = operands.rows;
        let parameters = match metric {
            // Russell-Rao has a special case for equal rows, which its sums do not show.
            RowMetric::Formula(Formula { kind: Kind::Boolean(Boolean::RussellRao), .. }) => {
                Vec::new()
            }
            _ if rows.density() < MIN_EXPANDED_DENSITY => Vec::new(),
            RowMetric::Formula(formula) => formula.parameters.to_vec(rows.width()),
            RowMetric::Norm(_) => vec![1.0; rows.width()],
        };
        Self { metric, operands, tiling, scale: 1.0, parameters }
    }

    /// Tiles that hold all the candidates, for distances of about `1 / scale`.
    pub fn with_whole_rows(metric: &'a RowMetric, operands: Operands<'a>, scale: f64) -> Self {
        let tiling =
            Tiling { queries: LANES, candidates: usize::MAX, parallel: true, symmetric: false };
        Self { tiling, scale, ..Self::new(metric, operands) }
    }

    /// `None` if the estimates are exact distances.
    fn power_sum_error(&self) -> Option<ErrorBound> {
        let RowMetric::Norm(norm @ Norm::Lp(_)) = *self.metric else { return None };
        Some(ErrorBound::for_f64_sum(norm, self.scale, self.operands.rows.width()))
    }

    fn fill_lanes(&self, block: Block<'_>) {
        match self.metric {
            RowMetric::Formula(formula) => {
                with_accumulator!(formula.kind, accumulator => vectorized!(_ => block.fill(
                    #[inline(always)] move |a, b, parameter| accumulator.column_terms(a, b, parameter),
                    #[inline(always)] |a, b| a + b,
                    #[inline(always)] move |sums| accumulator.finish(sums, formula.weight_sum),
                )))
            }
            RowMetric::Norm(norm) => vectorized!(_ => with_constant_norm!(*norm, norm => {
                let scale = if matches!(norm, Norm::Lp(_)) { self.scale } else { 1.0 };
                block.fill(
                    #[inline(always)] move |a, b, _| [norm.term((a - b) * scale), 0.0, 0.0],
                    #[inline(always)] move |a, b| norm.combine(a, b),
                    #[inline(always)] move |[sum, ..]| match norm {
                        Norm::L2 if Norm::SAFE_SQUARES.contains(&sum) => sum.sqrt(),
                        Norm::L2 => f64::NAN,
                        Norm::L1 | Norm::LInf | Norm::Lp(_) => sum,
                    },
                )
            })),
        }
    }
}

/// Up to [`LANES`] queries by the candidates of a tile.
struct Block<'a> {
    /// The queries' values, column by column.
    columns: &'a [[f64; LANES]],
    /// The weight or period of each column.
    parameters: &'a [f64],
    /// The feature rows, with `operands.candidates` restricted to the tile.
    operands: Operands<'a>,
    out: &'a mut [f64],
    buffers: &'a mut RowBuffers,
}

impl Block<'_> {
    /// `terms(a, b, parameter)` gives the terms of one column, and `combine` adds two terms or
    /// sums.
    #[inline(always)]
    fn fill(
        self,
        terms: impl Fn(f64, f64, f64) -> Sums,
        combine: impl Fn(f64, f64) -> f64,
        finish: impl Fn(Sums) -> f64,
    ) {
        let Self {
            columns,
            parameters,
            operands: Operands { rows, candidates, .. },
            out,
            buffers: [buffer, dense],
        } = self;
        for (candidate, &row) in candidates.iter().enumerate() {
            let values = &rows.read(row as usize, buffer).as_dense(dense)[..columns.len()];
            let mut totals = [[0.0; LANES]; 3];
            for first_column in 0..PARTIAL_SUMS.min(columns.len()) {
                let mut partial = [[0.0; LANES]; 3];
                let mut column = first_column;
                while column < columns.len() {
                    // Local copies cannot alias the sums, which lets those stay in registers.
                    let (queries, value, parameter) =
                        (columns[column], values[column], parameters[column]);
                    for lane in 0..LANES {
                        let terms = terms(queries[lane], value, parameter);
                        partial[0][lane] = combine(partial[0][lane], terms[0]);
                        partial[1][lane] = combine(partial[1][lane], terms[1]);
                        partial[2][lane] = combine(partial[2][lane], terms[2]);
                    }
                    column += PARTIAL_SUMS;
                }
                for sum in 0..3 {
                    for lane in 0..LANES {
                        totals[sum][lane] = combine(totals[sum][lane], partial[sum][lane]);
                    }
                }
            }
            let mut estimates = [0.0; LANES];
            for lane in 0..LANES {
                estimates[lane] = finish([totals[0][lane], totals[1][lane], totals[2][lane]]);
            }
            for (out, estimate) in
                out[candidate..].iter_mut().step_by(candidates.len()).zip(estimates)
            {
                *out = estimate;
            }
        }
    }
}

impl TileSource for F64Source<'_> {
    fn tiling(&self) -> Tiling {
        self.tiling
    }

    fn fill(&self, tile: &mut Tile) -> Result<()> {
        let queries = &self.operands.queries[tile.queries.clone()];
        let candidates = &self.operands.candidates[tile.candidates.clone()];
        let (estimates, buffers) = tile.resize_f64();
        let mut columns = Vec::new();
        for (queries, out) in
            queries.chunks(LANES).zip(estimates.chunks_mut(LANES * candidates.len()))
        {
            let operands = Operands { queries, candidates, ..self.operands };
            if queries.len() < MIN_LANES || self.parameters.is_empty() {
                for (offset, out) in out.iter_mut().enumerate() {
                    let pair = [offset / candidates.len(), offset % candidates.len()];
                    let distance = operands.distance(self.metric, pair, buffers);
                    *out = self
                        .power_sum_error()
                        .map_or(distance, |error| error.norm.term(distance * self.scale));
                }
                continue;
            }
            columns.clear();
            columns.resize(operands.rows.width(), [0.0; LANES]);
            for (lane, &row) in queries.iter().enumerate() {
                let query = operands.query_rows.read(row as usize, &mut buffers[0]);
                query.entries().for_each(|(column, value)| columns[column][lane] = value);
            }
            self.fill_lanes(Block {
                columns: &columns,
                parameters: &self.parameters,
                operands,
                out,
                buffers,
            });
        }
        Ok(())
    }

    fn max_estimate(&self, _query: usize, distance: f64) -> f64 {
        self.power_sum_error().map_or(distance, |error| error.max_estimate(distance))
    }

    fn min_estimate(&self, _query: usize, distance: f64) -> f64 {
        self.power_sum_error().map_or(distance, |error| error.min_estimate(distance))
    }

    fn tie_tolerance(&self, _query: usize) -> f64 {
        self.power_sum_error()
            .map_or(0.0, |error| error.norm.term(1.0 + 2.0 * error.relative) - 1.0)
    }

    /// An estimate of 0 is recomputed too, because the search substitutes it for NaN.
    fn distance(&self, pair: [usize; 2], estimate: f64, buffers: &mut RowBuffers) -> f64 {
        let is_exact = estimate > 0.0 && self.power_sum_error().is_none();
        if is_exact { estimate } else { self.operands.distance(self.metric, pair, buffers) }
    }
}
