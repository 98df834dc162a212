//! Estimates of a p-norm's reduced distance, from rows in `f32` or, for the Euclidean norm, `i16`.
//!
//! Below, a and b are two scaled rows, t = |a - b|, w is the column count, and u = 2^-24 is the
//! unit roundoff of `f32`. Packing moves a row by at most r times its length, which moves t by at
//! most r (|a| + |b|) <= r (2 |a| + t). So the [`ErrorBound`] depends on the query alone.
//!
//! **Euclidean.** A row is rounded to integer multiples of its own quantization step, and r is
//! measured. For the rounded rows the estimate is |a|^2 + |b|^2 - 2 a.b, where the integer product
//! is exact. Converting it and multiplying by two steps are three roundings of a term that is at
//! most s = |a|^2 + |b|^2. Storing and adding the squared lengths are two roundings of s, and the
//! last addition is one of at most 2 s. The total is 7 u s <= 21 u |a|^2 + 14 u t^2.
//!
//! **Other norms.** Here r = u. A subtraction and the w - 1 additions add a relative error of at
//! most (w + 3) u to first order. Twice that covers the higher orders while it is below
//! [`MAX_SUM_ERROR`]. For a general p, [`approximate_power`] adds [`POWER_ERROR`], and no term is
//! below 1e-36.

use super::microkernel::Block;
use super::scaler::AffineScaler;
use super::{EPSILON, PackedRow, Panel, PanelKernel, UNDERFLOW, visit_dense_rows};
use crate::metric::Norm;
use crate::pairwise::ErrorBound;
use crate::rows::Rows;
use crate::simd::*;

/// The norm of an integer row before rounding, which adds at most sqrt(w) / 2. That is below 460
/// for any w that [`MAX_SUM_ERROR`] allows, and 45,460^2 < 2^31, so no inner product overflows.
const INTEGER_NORM: f64 = 45_000.0;
/// The relative error of a sum above which all estimates are NaN.
const MAX_SUM_ERROR: f64 = 0.1;
/// The relative error that [`approximate_power`] adds to a norm.
const POWER_ERROR: f64 = 1e-4;
/// A row with a larger term gets NaN estimates, so that no sum overflows `f32`.
const MAX_TERM: f64 = 1e30;
/// The distance by which quantization can move a row whose step is clamped to [`UNDERFLOW`].
const MIN_QUANTIZATION_ERROR: f64 = 1e-25;

pub(crate) struct NormKernel {
    norm: Norm,
    scaler: AffineScaler,
    /// The part of the error bound that is the same for every query.
    base_error: ErrorBound,
    /// Whether the column count is within [`MAX_SUM_ERROR`].
    has_bounds: bool,
}

impl NormKernel {
    pub fn new(norm: Norm, rows: &Rows<'_>, vertices: &[u32]) -> Self {
        let scaler = AffineScaler::new(rows, vertices, f64::NAN);
        let column_count = rows.width() as f64;
        let sum_error = (column_count + 8.0) * EPSILON;
        let (relative, absolute) = match norm {
            Norm::L2 | Norm::LInf => (8.0 * EPSILON, 2.0 * MIN_QUANTIZATION_ERROR),
            Norm::L1 | Norm::Lp(3.0) => (sum_error, 0.0),
            Norm::Lp(p) => (sum_error + POWER_ERROR, (column_count * 1e-36).powf(p.recip())),
        };
        let additive = f64::from(UNDERFLOW);
        let base_error = ErrorBound { norm, scale: scaler.scale, relative, absolute, additive };
        Self { norm, scaler, base_error, has_bounds: sum_error < MAX_SUM_ERROR }
    }

    #[inline(always)]
    fn fill_with<S: Simd>(&self, simd: S, block: Block<'_>) {
        // Accumulates `sum = $update` over the differences of the columns.
        macro_rules! reduce_differences {
            ($vectors:literal, |$sum:ident, $difference:ident| $update:expr) => {
                block.accumulate::<S, 1, $vectors>(
                    simd,
                    #[inline(always)]
                    |[$sum, unused], [x], [y], _| {
                        let $difference = x - y;
                        [$update, unused]
                    },
                    #[inline(always)]
                    |[sum, _], offsets, _| sum + offsets,
                )
            };
        }
        match self.norm {
            Norm::L1 => reduce_differences!(2, |sum, x| sum + x.abs()),
            Norm::LInf => reduce_differences!(2, |sum, x| sum.max(x.abs())),
            Norm::Lp(3.0) => reduce_differences!(2, |sum, x| (x * x).mul_add(x.abs(), sum)),
            Norm::Lp(p) => {
                reduce_differences!(1, |sum, x| sum + approximate_power(simd, x.abs(), p as f32))
            }
            Norm::L2 => block.accumulate::<S, 1, 2>(
                simd,
                #[inline(always)]
                |[sum, unused], [x], [y], _| {
                    [
                        add_pair_products(simd, sum.bitcast(), x.bitcast(), y.bitcast()).bitcast(),
                        unused,
                    ]
                },
                #[inline(always)]
                |[sum, _], squares, [query_step, steps]| {
                    sum.bitcast::<S::i32s>().to_float::<S::f32s>() * (query_step * -2.0) * steps
                        + squares
                },
            ),
        }
    }
}

impl PanelKernel for NormKernel {
    /// For the Euclidean norm, the bits of each packed value hold two `i16` columns.
    fn column_count(&self) -> usize {
        self.scaler.center.len().div_ceil(if self.norm == Norm::L2 { 2 } else { 1 })
    }

    fn pack(&self, rows: &Rows<'_>, indices: &[u32]) -> Panel {
        let mut panel = Panel { relative_error: EPSILON, ..Panel::zeroed(self.column_count()) };
        let (mut scaled, mut rounded) = (vec![0.0; rows.width()], vec![0.0; rows.width()]);
        let mut integers = vec![0; rows.width().next_multiple_of(2)];
        visit_dense_rows(rows, indices, |slot, values| {
            for ((scaled, value), center) in scaled.iter_mut().zip(values).zip(&self.scaler.center)
            {
                *scaled = (value - center) * self.scaler.scale;
            }
            let [length, peak] = [self.norm, Norm::LInf].map(|norm| norm.length(scaled[..].into()));
            if !(self.has_bounds && self.norm.term(2.0 * length) < MAX_TERM) {
                panel.offset.0[slot] = f32::NAN;
            } else if self.norm == Norm::L2 {
                let step = ((length / INTEGER_NORM).max(peak / 32_767.0) as f32).max(UNDERFLOW);
                quantize(&scaled, step.into(), &mut integers, &mut rounded);
                for (column, &[low, high]) in panel.columns.iter_mut().zip(integers.as_chunks().0) {
                    column.0[slot] =
                        f32::from_bits(u32::from(high as u16) << 16 | u32::from(low as u16));
                }
                let length = Norm::L2.length(rounded[..].into());
                let error = Norm::L2.distance(rounded[..].into(), scaled[..].into());
                if error > MIN_QUANTIZATION_ERROR {
                    panel.relative_error =
                        panel.relative_error.max(error / length + 4.0 * f64::EPSILON);
                }
                panel.scale.0[slot] = step;
                panel.offset.0[slot] = (length * length) as f32;
                panel.length.0[slot] = (length as f32).next_up();
            } else {
                panel
                    .columns
                    .iter_mut()
                    .zip(&scaled)
                    .for_each(|(column, &value)| column.0[slot] = value as f32);
                panel.length.0[slot] = length as f32;
            }
        });
        // The triangle inequality bounds the candidate's length only after quantization has moved
        // it.
        panel.relative_error /= 1.0 - panel.relative_error;
        panel
    }

    fn fill(&self, block: Block<'_>) {
        vectorized!(simd => self.fill_with(simd, block));
    }

    fn error_bound(&self, (panel, slot): PackedRow<'_>, relative_error: f64) -> Option<ErrorBound> {
        let length = f64::from(panel.length.0[slot]);
        let mut error = self.base_error;
        error.relative += relative_error;
        error.absolute += 2.0 * relative_error * length;
        if self.norm == Norm::L2 {
            error.additive += 12.0 * EPSILON * length * length;
        }
        Some(error)
    }
}

/// Rounds `values` to multiples of `step`, and writes both the multipliers and the rounded values.
fn quantize(values: &[f64], step: f64, integers: &mut [i16], rounded: &mut [f64]) {
    let scale = step.recip();
    vectorized!(_ => for ((value, integer), rounded) in values.iter().zip(integers).zip(rounded) {
        *integer = round_to_i16(value * scale);
        *rounded = f64::from(*integer) * step;
    });
}

/// `x^p` without branches, with a relative error of about `2e-5 * p`, and at least 1e-37.
#[inline(always)]
fn approximate_power<S: Simd>(simd: S, x: S::f32s, p: f32) -> S::f32s {
    use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};
    // x = m 2^e with m in [sqrt(1/2), sqrt(2)), and ln m = 2 atanh((m - 1) / (m + 1)).
    let bits: S::i32s = x.bitcast();
    let exponent = (bits - FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let mantissa: S::f32s = (bits - (exponent << 23)).bitcast();
    let t = (mantissa - 1.0) / (mantissa + 1.0);
    let series = (t * t).mul_add((t * t).mul_add(0.2, 1.0 / 3.0), 1.0);
    let log = series.mul_add(t * (2.0 * LOG2_E), exponent.to_float::<S::f32s>());
    let power = (log * p).max(S::f32s::splat(simd, -122.0)).min(S::f32s::splat(simd, 122.0));
    // The `f32` form of `round_to_i16`.
    const ROUNDING_BIAS: f32 = (3 << 22) as f32;
    let biased = power + ROUNDING_BIAS;
    let r = (power - (biased - ROUNDING_BIAS)) * LN_2;
    let mut exponential = r.mul_add(1.0 / 120.0, 1.0 / 24.0);
    for coefficient in [1.0 / 6.0, 0.5, 1.0, 1.0] {
        exponential = exponential.mul_add(r, coefficient);
    }
    (exponential.bitcast::<S::i32s>() + (biased.bitcast::<S::i32s>() << 23)).bitcast()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adjacency::arange;
    use crate::eigen::random_vectors;
    use crate::pairwise::panels::{PANEL, PanelColumn};

    /// Tight clusters far from the center are the worst case for the error bounds.
    #[test]
    fn error_bounds_contain_the_estimates() {
        let spreads = [1.0, 1e-2, 1e-3, 1e-4, 1e-5, 1e-7, 0.0];
        for (column_count, spread) in
            [1, 2, 7, 64, 1001].into_iter().flat_map(|count| spreads.map(|spread| (count, spread)))
        {
            let centers =
                random_vectors(3, column_count, 1).select(ndarray::Axis(0), &[0, 1, 2].repeat(4));
            let values = centers + random_vectors(12, column_count, 2) * spread;
            let (rows, all) = (Rows::from(&values), arange(12));
            for norm in [Norm::L2, Norm::L1, Norm::LInf, Norm::Lp(3.0), Norm::Lp(1.5)] {
                let kernel = NormKernel::new(norm, &rows, &all);
                let panels = &[kernel.pack(&rows, &all)];
                at_each_level(|| {
                    let mut out = [PanelColumn::default(); PANEL];
                    kernel.fill(Block {
                        queries: panels,
                        query_count: 12,
                        candidates: panels,
                        out: &mut out,
                    });
                    for (i, j) in (0..144).map(|pair| (pair / 12, pair % 12)) {
                        let distance = norm.distance(rows.row(i), rows.row(j));
                        let error =
                            kernel.error_bound((&panels[0], i), panels[0].relative_error).unwrap();
                        let interval = error.min_estimate(distance)..error.max_estimate(distance);
                        assert!(interval.contains(&out[i].0[j].into()));
                        assert!(error.max_competing_estimate(out[i].0[j].into()) >= interval.end);
                    }
                });
            }
        }
    }
}
