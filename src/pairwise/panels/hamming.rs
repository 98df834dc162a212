//! A lower bound on the Hamming distance: values with different 32-bit hashes are unequal.

use super::microkernel::Block;
use super::{Panel, PanelKernel, normalize_weights, round_sum_up, visit_dense_rows};
use crate::metric::Formula;
use crate::rows::Rows;
use crate::simd::*;

pub(crate) struct HammingKernel {
    column_count: usize,
    /// Divided by the largest weight.
    weights: Option<Vec<f32>>,
    /// The sum of those weights, or the column count.
    weight_sum: f64,
}

impl HammingKernel {
    pub fn new(formula: &Formula, rows: &Rows<'_>) -> Self {
        let (weights, max_weight) = normalize_weights(formula, rows.width());
        let weights = formula.has_weights().then(|| weights.iter().map(|&w| w as f32).collect());
        Self { column_count: rows.width(), weights, weight_sum: formula.weight_sum / max_weight }
    }

    #[inline(always)]
    fn fill_with<S: Simd>(&self, simd: S, block: Block<'_>) {
        let Some(weights) = &self.weights else {
            // The sum is an integer, which each match decrements.
            return block.accumulate::<S, 1, 2>(
                simd,
                #[inline(always)]
                |[sum, unused], [x], [y], _| {
                    let matches = x.bitcast::<S::i32s>().simd_eq(y.bitcast::<S::i32s>());
                    let step = matches.select(S::i32s::splat(simd, -1), S::i32s::splat(simd, 0));
                    [(sum.bitcast::<S::i32s>() + step).bitcast(), unused]
                },
                #[inline(always)]
                |[sum, _], _, _| {
                    sum.bitcast::<S::i32s>().to_float::<S::f32s>() + self.column_count as f32
                },
            );
        };
        block.accumulate::<S, 1, 2>(
            simd,
            #[inline(always)]
            |[sum, unused], [x], [y], column| {
                let matches = x.bitcast::<S::i32s>().simd_eq(y.bitcast::<S::i32s>());
                [
                    sum + matches
                        .select(S::f32s::splat(simd, 0.0), S::f32s::splat(simd, weights[column])),
                    unused,
                ]
            },
            #[inline(always)]
            |[sum, _], _, _| sum,
        );
    }
}

/// Fibonacci hashing. Adding 0 turns -0 into 0.
fn hash_value(value: f64) -> u32 {
    ((value + 0.0).to_bits().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

impl PanelKernel for HammingKernel {
    fn column_count(&self) -> usize {
        self.column_count
    }

    fn pack(&self, rows: &Rows<'_>, indices: &[u32]) -> Panel {
        let mut panel = Panel::zeroed(self.column_count);
        visit_dense_rows(rows, indices, |slot, values| {
            for (column, &value) in panel.columns.iter_mut().zip(values) {
                column.0[slot] = f32::from_bits(hash_value(value));
            }
        });
        panel
    }

    fn fill(&self, block: Block<'_>) {
        vectorized!(simd => self.fill_with(simd, block));
    }

    fn max_estimate(&self, distance: f64) -> f64 {
        let sum = distance * self.weight_sum;
        if self.weights.is_some() { round_sum_up(sum, self.column_count) } else { sum.round() }
    }
}
