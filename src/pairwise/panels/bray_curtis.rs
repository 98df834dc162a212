//! A lower bound on the Bray-Curtis distance.
//!
//! The numerator is a Manhattan distance between centered rows, so that a column offset costs no
//! precision. Rounding changes it by at most `EPSILON / 2` times the centered rows' L1 norms, which
//! `Panel::offset` covers. The denominator is the sum of the rows' L1 norms (`Panel::scale`) if no
//! training value is negative. Otherwise it is accumulated too, and raised by its rounding error.

use super::microkernel::Block;
use super::scaler::AffineScaler;
use super::{
    EPSILON, Panel, PanelKernel, UNDERFLOW, normalize_weights, round_sum_up, visit_dense_rows,
};
use crate::metric::Formula;
use crate::rows::{Rows, with_slice};
use crate::simd::*;

pub(crate) struct BrayCurtisKernel {
    scaler: AffineScaler,
    weights: Vec<f64>,
    is_signed: bool,
}

impl BrayCurtisKernel {
    pub fn new(formula: &Formula, rows: &Rows<'_>, vertices: &[u32]) -> Self {
        Self {
            scaler: AffineScaler::new(rows, vertices, f64::NAN),
            weights: normalize_weights(formula, rows.width()).0,
            is_signed: with_slice!(rows.stored(), values => {
                values.iter().any(|&value| Into::<f64>::into(value) < 0.0)
            }),
        }
    }

    #[inline(always)]
    fn fill_with<S: Simd>(&self, simd: S, block: Block<'_>) {
        if !self.is_signed {
            return block.accumulate::<S, 2, 2>(
                simd,
                #[inline(always)]
                |[sum, unused], x, y, _| [sum + (x[0] - y[0]).abs(), unused],
                #[inline(always)]
                |[sum, _], error, [lhs_norm, rhs_norm]| (sum - error) / (lhs_norm + rhs_norm),
            );
        }
        block.accumulate::<S, 2, 1>(
            simd,
            #[inline(always)]
            |sums, x, y, _| [sums[0] + (x[0] - y[0]).abs(), sums[1] + (x[1] + y[1]).abs()],
            #[inline(always)]
            |sums, error, norms| {
                (sums[0] - error) / (sums[1] + (norms[0] + norms[1]) * f32::EPSILON)
            },
        );
    }
}

impl PanelKernel for BrayCurtisKernel {
    /// Each value is packed twice: centered, and uncentered.
    fn column_count(&self) -> usize {
        2 * self.weights.len()
    }

    fn pack(&self, rows: &Rows<'_>, indices: &[u32]) -> Panel {
        let mut panel = Panel::zeroed(self.column_count());
        visit_dense_rows(rows, indices, |slot, values| {
            let (mut centered_norm, mut norm) = (0.0, 0.0);
            for (column, (&value, weight)) in values.iter().zip(&self.weights).enumerate() {
                let centered = weight * self.scaler.apply_clamped(column, value);
                let uncentered = weight * value * self.scaler.scale;
                panel.columns[2 * column].0[slot] = centered as f32;
                panel.columns[2 * column + 1].0[slot] = uncentered as f32;
                centered_norm += centered.abs();
                norm += uncentered.abs();
            }
            panel.offset.0[slot] = (EPSILON * centered_norm) as f32 + UNDERFLOW;
            panel.scale.0[slot] = norm as f32 + UNDERFLOW;
        });
        panel
    }

    fn fill(&self, block: Block<'_>) {
        vectorized!(simd => self.fill_with(simd, block));
    }

    fn max_estimate(&self, distance: f64) -> f64 {
        round_sum_up(distance, self.column_count())
    }
}
