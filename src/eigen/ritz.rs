//! The Ritz pairs of a Lanczos basis, and their error estimates.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::operator::{NOISE, TIE_TOLERANCE};
use super::orthonormal::compute_row_norms;
use crate::error::Result;
use crate::linalg::{product, symmetric_eigen};

/// A residual norm below `ROUNDING` times the operator's norm is rounding error.
const ROUNDING: f64 = 0.1 * NOISE;

/// An embedding column of at least `FULL_WEIGHT_RATIO` times the first column's norm must meet the
/// tolerance relative to its own norm. The error of a smaller one is weighted in proportion, down
/// to `MIN_WEIGHT`.
const FULL_WEIGHT_RATIO: f64 = 0.1;
const MIN_WEIGHT: f64 = 1e-3;

/// The error estimate is multiplied by up to `1 + SAFETY_FACTOR` as the largest residual-to-gap
/// ratio approaches `LARGE_MIXING`.
const SAFETY_FACTOR: f64 = 3.0;
const LARGE_MIXING: f64 = 0.2;

/// The safety margin of the estimated largest coordinate error, from `benches/isomap_accuracy.py`.
const COORDINATE_SAFETY_FACTOR: f64 = 2.5;

pub(super) struct Ritz {
    /// Descending.
    pub values: Vec<f64>,
    /// Each Ritz vector's coefficients on the basis.
    pub weights: Array2<f64>,
    /// Each pair's residual, as coefficients on the next Lanczos block.
    pub residuals: Array2<f64>,
    residual_norms: Vec<f64>,
    norm: f64,
}

impl Ritz {
    /// `projected` is the operator projected on the basis, and `coupling` maps the newest block to
    /// the next. Only the newest block has a product outside the basis, so it determines every
    /// residual.
    pub fn new(projected: ArrayView2<'_, f64>, coupling: &Array2<f64>) -> Result<Self> {
        let (values, weights) = symmetric_eigen(projected.to_owned().view())?;
        let newest = weights.slice(s![.., values.len() - coupling.ncols()..]).to_owned();
        let residuals = product(newest.view(), coupling.t());
        let residual_norms = compute_row_norms(residuals.view());
        let norm = values[0].abs().max(values[values.len() - 1].abs());
        Ok(Self { values, weights, residuals, residual_norms, norm })
    }

    fn magnitude(&self, index: usize) -> f64 {
        self.values[index].abs().max(NOISE * self.norm)
    }

    /// The distance between two Ritz values, and at least the tie tolerance.
    fn gap(&self, index: usize, other: usize) -> f64 {
        (self.values[other] - self.values[index]).abs().max(TIE_TOLERANCE * self.magnitude(index))
    }

    /// The estimated relative error of the operator times Ritz vector `index`.
    ///
    /// The residual is orthogonal to the basis, so its component along eigenvector j is limited by
    /// the error of Ritz vector j, about `residual[j] / value[j]`. That component is divided by the
    /// gap, and the product scales it by `value[j] / value[index]`.
    fn estimate_relative_error(&self, index: usize) -> f64 {
        if self.residual_norms[index] <= ROUNDING * self.norm {
            return 0.0;
        }
        let ratios = self
            .residual_norms
            .iter()
            .enumerate()
            .map(|(other, length)| length / self.gap(index, other));
        let mixing = ratios.fold(0.0, f64::max).min(TIE_TOLERANCE.recip());
        // Where `mixing` is large, as on 50-dimensional noise, the true error can be five times the
        // first-order estimate.
        let safety_factor = 1.0 + SAFETY_FACTOR * (mixing / LARGE_MIXING).powi(2).min(1.0);
        safety_factor * mixing * self.residual_norms[index] / self.magnitude(index)
    }

    /// The norm of embedding column `index`, relative to the first.
    fn get_column_ratio(&self, index: usize) -> f64 {
        (self.magnitude(index) / self.magnitude(0)).min(1.0).sqrt()
    }

    /// The estimated error in embedding column `index`, relative to its norm.
    pub fn estimate_column_error(&self, index: usize) -> f64 {
        let weight = (self.get_column_ratio(index) / FULL_WEIGHT_RATIO).clamp(MIN_WEIGHT, 1.0);
        weight * self.estimate_relative_error(index)
    }

    /// The estimated largest error in any coordinate, relative to the first column's norm, given
    /// each residual's largest coordinate. An error is assumed to be as peaked as its residual.
    pub fn estimate_coordinate_error(&self, residual_maxima: &Array1<f64>) -> f64 {
        let estimate = |(index, maximum): (usize, &f64)| {
            let peak = maximum / self.residual_norms[index].max(f64::MIN_POSITIVE);
            peak * self.get_column_ratio(index) * self.estimate_relative_error(index)
        };
        COORDINATE_SAFETY_FACTOR
            * residual_maxima.iter().enumerate().map(estimate).fold(0.0, f64::max)
    }

    /// The residuals of the shifted systems `(values[last] - A) x = vector`, solved within the Ritz
    /// pairs from `first` on. `vectors` holds coefficients on the basis, and the result holds
    /// coefficients on the next block.
    ///
    /// A missed eigenvector with a larger eigenvalue retains its full coefficient in the residual,
    /// so a small residual shows that none was missed.
    pub fn shifted_residuals(
        &self,
        vectors: ArrayView2<'_, f64>,
        last: usize,
        first: usize,
    ) -> Array2<f64> {
        let mut solution = product(vectors, self.weights.slice(s![first.., ..]).t());
        for (other, mut weights) in (first..).zip(solution.axis_iter_mut(Axis(1))) {
            let is_exact = self.residual_norms[other] <= ROUNDING * self.norm;
            weights *= if is_exact { 0.0 } else { self.gap(last, other).recip() };
        }
        product(solution.view(), self.residuals.slice(s![first.., ..]))
    }
}
