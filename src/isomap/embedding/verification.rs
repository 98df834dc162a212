//! The residuals of an exact fit on sampled rows, from geodesics in `f64`.

use ndarray::{Array1, Axis, s};

use super::scaling::Axes;
use crate::eigen::Estimate;
use crate::error::Result;
use crate::ids::Position;
use crate::isomap::geodesics::{Geodesics, stratified_sample};
use crate::parallel::Exec;
use crate::paths::GROUP_SIZE;

/// The largest residual over all rows is assumed to be at most this multiple of the sampled one.
const MAX_RESIDUAL_FACTOR: f64 = 2.0;

/// A column below this fraction of the first one's norm needs only the absolute accuracy of a
/// column of that norm.
const MIN_COLUMN_RATIO: f64 = 0.1;

/// For each axis, the differences between coordinates and their Nyström extension.
pub(super) struct Residuals {
    /// The root mean square over a random sample.
    pub rms: Array1<f64>,
    /// The largest magnitude over that sample and the suspect rows.
    max: Array1<f64>,
}

/// Sets `axes.origin`, and returns the residuals on a random sample and on the positions
/// `suspects`.
pub(super) fn verify_rows(
    axes: &mut Axes,
    geodesics: &Geodesics<'_>,
    suspects: &[usize],
    exec: &Exec,
) -> Result<Residuals> {
    let sample = stratified_sample(&geodesics.masses, GROUP_SIZE, 2);
    let rows: Vec<_> = sample.iter().map(|item| item.index).chain(suspects.to_vec()).collect();
    let positions: Vec<_> = rows.iter().copied().map(Position::new).collect();
    let extended = geodesics.blocks.extend_in_f64(&positions, axes.weights.t(), exec)?;
    // For exact eigenvectors, every row has the same offset: the origin.
    let offsets = axes.coordinates.select(Axis(0), &rows) - extended;
    let sampled = offsets.slice(s![..sample.len(), ..]);
    axes.origin = sampled.sum_axis(Axis(0)) / sample.len() as f64;
    let rms = sampled.std_axis(Axis(0), 0.0);
    let max = (offsets - &axes.origin).abs().fold_axis(Axis(0), 0.0, |max, &next| next.max(*max));
    Ok(Residuals { rms, max })
}

impl Residuals {
    /// For each axis, the larger of two estimates: the largest coordinate error relative to the
    /// largest coordinate, and the error in its column relative to the column's norm.
    pub fn estimate_errors(&self, axes: &Axes) -> Array1<f64> {
        let largest = axes.coordinates.fold(0.0, |max, value| value.abs().max(max));
        let column_rms =
            (axes.coordinates.pow2().sum_axis(Axis(0)) / axes.coordinates.nrows() as f64).sqrt();
        let estimate = |axis: usize| {
            let coordinate_error = MAX_RESIDUAL_FACTOR * self.max[axis] / largest;
            let column_error =
                self.rms[axis] / column_rms[axis].max(MIN_COLUMN_RATIO * column_rms[0]);
            coordinate_error.max(column_error)
        };
        (0..self.rms.len()).map(estimate).collect()
    }
}

/// The position with the largest correction in each of `GROUP_SIZE` ranges. The Nyström
/// approximation is worst on those rows, so they tend to have the largest residuals.
pub(super) fn find_largest_corrections(estimate: &Estimate, weights: &[f64]) -> Vec<usize> {
    let squares = estimate.corrections.pow2().sum_axis(Axis(0)) / ndarray::aview1(weights);
    let ranges = crate::parallel::ranges(weights.len(), weights.len().div_ceil(GROUP_SIZE));
    ranges.flat_map(|range| range.max_by(|&a, &b| squares[a].total_cmp(&squares[b]))).collect()
}
