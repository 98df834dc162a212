//! PCA codes: short i16 vectors whose distances are lower bounds on those of their rows.
//!
//! A row is centered and scaled, and then goes through three 1-Lipschitz maps:
//!
//! 1. Projection onto a ball, so that an outlier neither overflows nor sets the scale.
//! 2. Projection onto the leading principal axes.
//! 3. Replacement of the residual by its norm, which is valid because `||a| - |b|| <= |a - b|`.
//!
//! Rounding changes each of the `d` coordinates by at most 1/2, and so a distance by at most
//! `sqrt(d)`. The largest f64 error is in the residual norm, the root of a difference with an error
//! of `e RADIUS^2`, where `e` is about `1e-16 column_count`. That is at most `sqrt(e) RADIUS`, or
//! 0.25 for a million columns, and [`PcaEncoder::error_bound`] allows 1 per row.

use ndarray::{Array2, ArrayView2, s};

use super::dot_i16::{MAX_NORM, Vectors};
use crate::error::Result;
use crate::linalg::product;
use crate::metric::Norm;
use crate::pairwise::sample::{estimate_median_row, quantile};
use crate::parallel::Exec;
use crate::rows::Rows;
use crate::simd::*;

/// The maximum code length, and the maximum row length, for which the error bound holds.
pub(super) const MAX_COORDINATES: usize = 1 << 14;
pub(super) const MAX_COLUMNS: usize = 1 << 20;

/// The ball's radius in code units, with a margin for rounding a code and then a centroid.
const RADIUS: f64 = MAX_NORM - 140.0;
/// Coordinates are clamped to `MAX_MAGNITUDE`, which is 1-Lipschitz and keeps their squares finite.
const MAX_MAGNITUDE: f64 = 1e100;
/// The ratio of the ball's radius to the training sample's, since other rows lie farther out.
const HEADROOM: f64 = 1.25;
/// Caps the radius at a multiple of the median distance from the center, to retain ten bits there.
const MAX_MEDIAN_RADII: f64 = 16.0;
/// Values per batch of projected rows, to fit the L2 cache.
const BATCH_VALUES: usize = 1 << 15;
/// The minimum rows per batch that amortize packing the axes for a matrix product.
const MIN_BATCH_SIZE: usize = 64;

/// A ball that holds nearly all the rows.
#[derive(Clone)]
pub(super) struct Ball {
    pub center: Vec<f64>,
    /// Code units per input unit.
    pub scale: f64,
}

impl Ball {
    pub fn train(rows: &Rows<'_>, sample: &[u32]) -> Self {
        // PCA needs the mean. Clipping to a ball around the median first makes it robust to
        // outliers.
        let first = Self::with_center(estimate_median_row(rows, sample), rows, sample);
        let mean = first.clip(rows, sample).sum_axis(ndarray::Axis(0)) / sample.len() as f64;
        let center = first
            .center
            .iter()
            .zip(&mean)
            .map(|(center, shift)| (center + shift / first.scale).clamp(f64::MIN, f64::MAX));
        Self::with_center(center.collect(), rows, sample)
    }

    fn with_center(center: Vec<f64>, rows: &Rows<'_>, sample: &[u32]) -> Self {
        let mut buffer = Vec::new();
        let distance = |&row: &u32| {
            Norm::L2.distance(rows.read(row as usize, &mut buffer), center.as_slice().into())
        };
        let mut distances: Vec<_> = sample.iter().map(distance).collect();
        let max_radius = HEADROOM * quantile(&mut distances, 0.995);
        let radius = max_radius.min(MAX_MEDIAN_RADII * quantile(&mut distances, 0.5));
        Self { center, scale: RADIUS / radius.clamp(1e-290, 1e290) }
    }

    /// Returns the rows `indices`, centered, scaled to code units and projected onto the ball.
    pub fn clip(&self, rows: &Rows<'_>, indices: &[u32]) -> Array2<f64> {
        let column_count = self.center.len();
        let mut clipped = vec![0.0; indices.len() * column_count];
        let mut buffer = Vec::new();
        vectorized!(_ => for (out, &row) in clipped.chunks_exact_mut(column_count).zip(indices) {
            let values = rows.read(row as usize, &mut buffer).values;
            for ((out, value), center) in out.iter_mut().zip(values).zip(&self.center) {
                *out = ((value - center) * self.scale).clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE);
            }
            let length = squared_length(out).sqrt();
            if length > RADIUS {
                out.iter_mut().for_each(|value| *value *= RADIUS / length);
            }
        });
        Array2::from_shape_vec((indices.len(), column_count), clipped)
            .expect("clipped has column_count values per row")
    }
}

#[inline(always)]
pub(super) fn squared_length(values: &[f64]) -> f64 {
    let (chunks, tail) = values.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for chunk in chunks {
        for lane in 0..8 {
            sums[lane] += chunk[lane] * chunk[lane];
        }
    }
    sums.iter().sum::<f64>() + tail.iter().map(|value| value * value).sum::<f64>()
}

/// Encodes rows as PCA codes.
#[derive(Clone)]
pub(super) struct PcaEncoder {
    pub ball: Ball,
    /// Orthonormal axes, one per row. If `None`, a code has every column.
    axes: Option<Array2<f64>>,
}

impl PcaEncoder {
    pub fn without_pca(ball: Ball) -> Self {
        Self { ball, axes: None }
    }

    pub fn with_axes(ball: Ball, axes: ArrayView2<'_, f64>, axis_count: usize) -> Self {
        Self {
            ball,
            axes: Some(axes.slice(s![..axis_count, ..]).as_standard_layout().into_owned()),
        }
    }

    /// Words per code.
    pub fn word_count(&self) -> usize {
        self.axes.as_ref().map_or(self.ball.center.len(), |axes| axes.nrows() + 1).div_ceil(2)
    }

    /// The maximum amount by which the distance of two codes exceeds that of their scaled rows.
    pub fn error_bound(&self) -> f64 {
        (2.0 * self.word_count() as f64).sqrt() + 2.0
    }

    /// The column of the residual norm, if there are axes.
    pub fn residual_column(&self) -> Option<usize> {
        self.axes.as_ref().map(Array2::nrows)
    }

    /// Multiplies the residual norms by `cosine`. An inner product with these `codes` then assumes
    /// that cosine between the two residuals, instead of 1.
    pub fn scale_residuals(&self, codes: &mut Vectors, cosine: f32) {
        let Some(column) = self.residual_column() else { return };
        let values: &mut [i16] = bytemuck::cast_slice_mut(&mut codes.words);
        for value in values.iter_mut().skip(column).step_by(2 * self.word_count()) {
            *value = (f32::from(*value) * cosine).ceil() as i16;
        }
    }

    /// Requires dense rows.
    pub fn encode(&self, rows: &Rows<'_>, indices: &[u32], exec: &Exec) -> Result<Vectors> {
        let word_count = self.word_count();
        crate::neighbors::check_search_memory(
            4.0 * (indices.len() * word_count) as f64,
            indices.len(),
        )?;
        let mut codes = Vectors::zeros(indices.len(), word_count);
        let batch = (BATCH_VALUES / rows.width()).max(MIN_BATCH_SIZE);
        let batches = indices.chunks(batch).zip(codes.words.chunks_mut(batch * word_count));
        exec.for_each(
            batches,
            || (),
            |_, (indices, words)| {
                self.encode_batch(rows, indices, bytemuck::cast_slice_mut(words));
                Ok(())
            },
        )?;
        Ok(codes)
    }

    fn encode_batch(&self, rows: &Rows<'_>, indices: &[u32], out: &mut [i16]) {
        let clipped = self.ball.clip(rows, indices);
        let projected = self.axes.as_ref().map(|axes| product(clipped.view(), axes.t()));
        let projection = projected.as_ref().unwrap_or(&clipped);
        let codes = out.chunks_exact_mut(2 * self.word_count());
        vectorized!(_ => for ((code, projection), row) in codes.zip(row_slices(projection)).zip(row_slices(&clipped)) {
            code.iter_mut().zip(projection).for_each(|(out, &value)| *out = round_to_i16(value));
            if self.axes.is_some() {
                let residual_square = squared_length(row) - squared_length(projection);
                code[projection.len()] = round_to_i16(residual_square.max(0.0).sqrt());
            }
        });
    }
}

/// The rows of a matrix that was made in row-major order.
pub(super) fn row_slices(matrix: &Array2<f64>) -> std::slice::ChunksExact<'_, f64> {
    matrix.as_slice().expect("a row-major matrix").chunks_exact(matrix.ncols())
}
