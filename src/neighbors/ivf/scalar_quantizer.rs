//! A uniform 16-bit scalar quantizer, which estimates Euclidean distances from a quarter of the
//! memory of f64 rows.
//!
//! Rounding changes each of `w` coordinates by at most 1/2, and so a distance by at most `sqrt(w)`.
//! The squares are exact. Their f32 sum has at most `w / 8 + 8` roundings of 2^-24 each, and the
//! root halves that relative error of a distance that is at most `2 MAX_VALUE sqrt(w)`.
//! `error_bound` is the sum of these two terms.
//!
//! Out-of-range values are clamped. For such a row the estimate is only a lower bound.

use super::dot_i16::{Line, PANEL};
use crate::metric::Norm;
use crate::pairwise::sample::quantile;
use crate::rows::Rows;
use crate::simd::*;

/// The largest quantized magnitude for which a difference fits i16.
const MAX_VALUE: f64 = 16_383.0;
/// The ratio of the quantizer's range to the training sample's, since other rows lie farther out.
const HEADROOM: f64 = 1.5;
/// Caps the range at a multiple of the median row's, so that an outlier cannot enlarge the step.
const MAX_MEDIAN_RANGES: f64 = 32.0;

#[derive(Clone)]
pub(super) struct ScalarQuantizer {
    center: Vec<f64>,
    /// Quantization steps per input unit.
    pub scale: f64,
    /// The quantization step, `1 / scale`.
    pub step: f64,
    /// The maximum error of a distance estimate, in quantization steps.
    pub error_bound: f64,
}

/// Scalar-quantized rows.
#[derive(Clone, Default)]
pub(super) struct QuantizedRows {
    /// Lines per row.
    stride: usize,
    lines: Vec<Line>,
    /// The indices of the rows that have a clamped value, ascending.
    clamped: Vec<usize>,
}

impl ScalarQuantizer {
    pub fn train(center: &[f64], rows: &Rows<'_>, sample: &[u32]) -> Self {
        let mut buffer = Vec::new();
        let range =
            |&row: &u32| Norm::LInf.distance(rows.read(row as usize, &mut buffer), center.into());
        let mut ranges: Vec<_> = sample.iter().map(range).collect();
        let max_range = HEADROOM * quantile(&mut ranges, 0.995);
        let range = max_range.min(MAX_MEDIAN_RANGES * quantile(&mut ranges, 0.5));

        let column_count = center.len() as f64;
        let summation_error =
            MAX_VALUE * (column_count / 8.0 + 8.0) * f64::from(f32::EPSILON) / 2.0;
        let step = range.clamp(1e-290, 1e290) / MAX_VALUE;
        Self {
            center: center.to_vec(),
            scale: step.recip(),
            step,
            error_bound: column_count.sqrt() * (1.0 + summation_error),
        }
    }

    /// Lines per quantized row.
    pub fn stride(&self) -> usize {
        self.center.len().div_ceil(2 * PANEL)
    }

    /// Quantizes the dense rows `indices`, and appends them to `out`.
    pub fn append_quantized(&self, out: &mut QuantizedRows, rows: &Rows<'_>, indices: &[u32]) {
        let stride = self.stride();
        let start = out.lines.len();
        out.stride = stride;
        out.lines.reserve_exact(indices.len() * stride);
        out.lines.resize(start + indices.len() * stride, Line([0; PANEL]));
        let mut buffer = Vec::new();
        vectorized!(_ => for ((lines, &row), index) in out.lines[start..].chunks_exact_mut(stride).zip(indices).zip(start / stride..) {
            let integers: &mut [i16] = bytemuck::cast_slice_mut(lines);
            let values = rows.read(row as usize, &mut buffer).values;
            let mut is_clamped = false;
            for ((integer, value), center) in integers.iter_mut().zip(values).zip(&self.center) {
                let scaled = (value - center) * self.scale;
                is_clamped |= scaled.abs() > MAX_VALUE;
                *integer = round_to_i16(scaled.clamp(-MAX_VALUE, MAX_VALUE));
            }
            out.clamped.extend(is_clamped.then_some(index));
        });
    }
}

impl QuantizedRows {
    #[inline(always)]
    pub fn get(&self, index: usize) -> &[Line] {
        &self.lines[index * self.stride..][..self.stride]
    }

    #[inline(always)]
    pub fn is_clamped(&self, index: usize) -> bool {
        self.clamped.binary_search(&index).is_ok()
    }

    pub fn clear(&mut self) {
        self.lines.clear();
        self.clamped.clear();
    }
}

/// The squared distance between two quantized rows.
#[inline(always)]
pub(super) fn squared_distance<S: Simd>(simd: S, a: &[Line], b: &[Line]) -> f32 {
    let lanes = S::i32s::LEN;
    let zero = S::i32s::splat(simd, 0);
    // Two accumulators hide the latency of the additions.
    let mut sums = [S::f32s::splat(simd, 0.0); 2];
    for (a, b) in a.iter().zip(b) {
        for part in 0..PANEL / lanes {
            let a: S::i16s = S::i32s::from_slice(simd, &a.0[part * lanes..][..lanes]).bitcast();
            let b: S::i16s = S::i32s::from_slice(simd, &b.0[part * lanes..][..lanes]).bitcast();
            let differences: S::i32s = (a - b).bitcast();
            sums[part % 2] +=
                add_pair_products(simd, zero, differences, differences).to_float::<S::f32s>();
        }
    }
    (sums[0] + sums[1]).reduce_sum()
}
