//! A lower bound on the periodic distance.
//!
//! Each column is centered on its own circle. Rounding then moves a row by at most `EPSILON / 2`
//! times its length. `Panel::offset` covers that, and the `f64` rounding of the centering. The
//! wrapped difference, period - |x - y|, has an error of up to `1.5 * EPSILON` times the period, so
//! it is computed with a shortened period.

use super::microkernel::Block;
use super::scaler::AffineScaler;
use super::{EPSILON, Panel, PanelKernel, round_sum_up, visit_dense_rows};
use crate::metric::{Formula, wrap_to_period};
use crate::rows::Rows;
use crate::simd::*;

pub(crate) struct PeriodicKernel {
    scaler: AffineScaler,
    periods: Vec<f64>,
    /// Scaled and shortened.
    packed_periods: Vec<f32>,
    /// The distance by which centering may move a row, in scaled units.
    centering_error: f64,
}

impl PeriodicKernel {
    pub fn new(formula: &Formula, rows: &Rows<'_>, vertices: &[u32]) -> Self {
        let scaler = AffineScaler::new(rows, vertices, f64::NAN);
        let periods = formula.parameters.to_vec(rows.width());
        let scaled = periods.iter().map(|period| period * scaler.scale);
        let period_sum: f64 = scaled.clone().filter(|period| period.is_finite()).sum();
        let packed_periods = scaled.map(|period| (period * (1.0 - 2.0 * EPSILON)) as f32).collect();
        Self { scaler, periods, packed_periods, centering_error: f64::EPSILON * period_sum }
    }

    #[inline(always)]
    fn fill_with<S: Simd>(&self, simd: S, block: Block<'_>) {
        block.accumulate::<S, 1, 2>(
            simd,
            #[inline(always)]
            |[squares, unused], [x], [y], column| {
                let direct = (x - y).abs();
                let wrapped = S::f32s::splat(simd, self.packed_periods[column]) - direct;
                let difference = direct.min(wrapped.max(S::f32s::splat(simd, 0.0)));
                [difference.mul_add(difference, squares), unused]
            },
            #[inline(always)]
            |[squares, _], error, _| squares.sqrt() - error,
        );
    }
}

impl PanelKernel for PeriodicKernel {
    fn column_count(&self) -> usize {
        self.periods.len()
    }

    fn pack(&self, rows: &Rows<'_>, indices: &[u32]) -> Panel {
        let mut panel = Panel::zeroed(self.column_count());
        visit_dense_rows(rows, indices, |slot, values| {
            let mut squares = 0.0;
            for (column, (&value, &period)) in values.iter().zip(&self.periods).enumerate() {
                let scaled = match period.is_finite() {
                    true => {
                        wrap_to_period(value - self.scaler.center[column], period)
                            * self.scaler.scale
                    }
                    false => self.scaler.apply_clamped(column, value),
                };
                panel.columns[column].0[slot] = scaled as f32;
                squares += scaled * scaled;
            }
            // A row whose sum of squares may overflow `f32` gets NaN estimates.
            let error = EPSILON * squares.sqrt() + self.centering_error;
            panel.offset.0[slot] = if squares < 1e37 { error as f32 } else { f32::NAN };
        });
        panel
    }

    fn fill(&self, block: Block<'_>) {
        vectorized!(simd => self.fill_with(simd, block));
    }

    /// The root of a sum that underflows has an error of up to 1e-22, which the constant covers.
    fn max_estimate(&self, distance: f64) -> f64 {
        round_sum_up(distance * self.scaler.scale + 1e-18, self.periods.len())
    }
}
