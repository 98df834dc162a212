//! A lower bound on the Canberra distance.
//!
//! A term is invariant to the scale of its column, so each column is scaled separately. Numerators
//! are computed from a center c, the training value nearest to zero, so that a column offset costs
//! no precision. Rounding a - c changes a term by at most `EPSILON / 2` times |a - c| / (|a| +
//! |b|). That denominator is at least |a|, and at least |c| because b is a training value.
//! `Panel::offset` holds the sum of these errors.

use super::microkernel::Block;
use super::{
    EPSILON, Panel, PanelKernel, UNDERFLOW, normalize_weights, round_sum_up, visit_dense_rows,
};
use crate::metric::{Formula, floor_power_of_two};
use crate::rows::Rows;
use crate::simd::*;

/// The scaled magnitude of a column's largest training value. `f32` has 60 decades below it.
const TARGET_MAGNITUDE: f64 = (1u128 << 100) as f64;

pub(crate) struct CanberraKernel {
    center: Vec<f64>,
    scales: Vec<f64>,
    /// Divided by `max_weight`.
    weights: Vec<f32>,
    max_weight: f64,
}

impl CanberraKernel {
    pub fn new(formula: &Formula, rows: &Rows<'_>) -> Self {
        let mut center = vec![f64::INFINITY; rows.width()];
        let mut peaks = vec![0.0f64; rows.width()];
        visit_dense_rows(rows, &crate::adjacency::arange(rows.len()), |_, values| {
            for ((center, peak), &value) in center.iter_mut().zip(&mut peaks).zip(values) {
                *center = if value.abs() < center.abs() { value } else { *center };
                *peak = if value.abs() > *peak { value.abs() } else { *peak };
            }
        });
        let scales =
            peaks.iter().map(|&peak| TARGET_MAGNITUDE / floor_power_of_two(peak).max(1e-270));
        let (weights, max_weight) = normalize_weights(formula, rows.width());
        let weights = weights.iter().map(|&weight| weight as f32).collect();
        Self { center, scales: scales.collect(), weights, max_weight }
    }

    #[inline(always)]
    fn fill_with<S: Simd>(&self, simd: S, block: Block<'_>) {
        block.accumulate::<S, 2, 1>(
            simd,
            #[inline(always)]
            |[sum, unused], x, y, column| {
                [((x[0] - y[0]).abs() / (x[1] + y[1])).mul_add(self.weights[column], sum), unused]
            },
            #[inline(always)]
            |[sum, _], error, _| sum - error,
        );
    }
}

impl PanelKernel for CanberraKernel {
    /// Each value is packed twice: centered, and as its magnitude.
    fn column_count(&self) -> usize {
        2 * self.weights.len()
    }

    fn pack(&self, rows: &Rows<'_>, indices: &[u32]) -> Panel {
        let mut panel = Panel::zeroed(self.column_count());
        visit_dense_rows(rows, indices, |slot, values| {
            let mut error = 0.0;
            for (column, &value) in values.iter().enumerate() {
                let (center, scale) = (self.center[column], self.scales[column]);
                let min_denominator = value.abs().max(center.abs()).max(f64::MIN_POSITIVE);
                error += (value - center).abs() / min_denominator * f64::from(self.weights[column]);
                // Clamping an outlying query increases no term.
                let scaled = (value * scale).clamp(-1e37, 1e37);
                panel.columns[2 * column].0[slot] = (scaled - center * scale) as f32;
                panel.columns[2 * column + 1].0[slot] = scaled.abs() as f32 + UNDERFLOW;
            }
            // A subnormal numerator has an absolute error of up to 1e-45, or 1e-15 of `UNDERFLOW`.
            panel.offset.0[slot] = (EPSILON * error + 1e-14 * values.len() as f64) as f32;
        });
        panel
    }

    fn fill(&self, block: Block<'_>) {
        vectorized!(simd => self.fill_with(simd, block));
    }

    fn max_estimate(&self, distance: f64) -> f64 {
        round_sum_up(distance / self.max_weight, self.weights.len())
    }
}
