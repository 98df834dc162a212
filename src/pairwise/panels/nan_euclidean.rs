//! A lower bound on the NaN-Euclidean distance: the mean square over the columns present in both
//! rows.
//!
//! Rounding moves a centered row, or any subset of its columns, by at most `EPSILON / 2` times its
//! length, which `Panel::offset` covers.

use super::microkernel::Block;
use super::scaler::AffineScaler;
use super::{EPSILON, Panel, PanelKernel, round_sum_up, visit_dense_rows};
use crate::metric::accumulated::NanEuclidean;
use crate::metric::is_present;
use crate::rows::Rows;
use crate::simd::*;

pub(crate) struct NanEuclideanKernel {
    scaler: AffineScaler,
    metric: NanEuclidean,
}

impl NanEuclideanKernel {
    pub fn new(metric: NanEuclidean, rows: &Rows<'_>, vertices: &[u32]) -> Self {
        Self { scaler: AffineScaler::new(rows, vertices, metric.missing_value), metric }
    }
}

/// The second sum is an integer, which each shared column decrements. Without a shared column the
/// estimate is NaN, so the pair's exact distance is computed and reported as undefined.
#[inline(always)]
fn fill_with<S: Simd>(simd: S, block: Block<'_>) {
    block.accumulate::<S, 1, 1>(
        simd,
        #[inline(always)]
        |[squares, count], [x], [y], _| {
            let difference = x - y;
            let is_shared = difference.simd_eq(difference);
            let mask = is_shared.select(S::i32s::splat(simd, -1), S::i32s::splat(simd, 0));
            let difference: S::f32s = (difference.bitcast::<S::i32s>() & mask).bitcast();
            [difference.mul_add(difference, squares), (count.bitcast::<S::i32s>() + mask).bitcast()]
        },
        #[inline(always)]
        |[squares, count], error, _| {
            let norm = (squares.sqrt() - error).max(S::f32s::splat(simd, 0.0));
            norm * norm / count.bitcast::<S::i32s>().to_float::<S::f32s>().abs()
        },
    );
}

impl PanelKernel for NanEuclideanKernel {
    fn column_count(&self) -> usize {
        self.scaler.center.len()
    }

    /// Missing values are packed as NaN.
    fn pack(&self, rows: &Rows<'_>, indices: &[u32]) -> Panel {
        let mut panel = Panel::zeroed(self.column_count());
        visit_dense_rows(rows, indices, |slot, values| {
            let mut squares = 0.0;
            for (column, &value) in values.iter().enumerate() {
                let present = is_present(value, self.metric.missing_value);
                let scaled = if present { self.scaler.apply_clamped(column, value) } else { 0.0 };
                panel.columns[column].0[slot] = if present { scaled as f32 } else { f32::NAN };
                squares += scaled * scaled;
            }
            panel.offset.0[slot] = (EPSILON * squares.sqrt()) as f32;
        });
        panel
    }

    fn fill(&self, block: Block<'_>) {
        vectorized!(simd => fill_with(simd, block));
    }

    fn max_estimate(&self, distance: f64) -> f64 {
        let root = if self.metric.squared { distance.sqrt() } else { distance };
        let mean_square = (root * self.scaler.scale).powi(2) / self.column_count() as f64;
        round_sum_up(mean_square, self.column_count())
    }
}
