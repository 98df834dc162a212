//! The eigensolvers' input and output types.

use ndarray::{Array1, Array2, ArrayView2};

use crate::error::Result;
use crate::parallel::Exec;

/// Eigenvalues below `NOISE` times the operator's norm are indistinguishable from rounding error.
pub(crate) const NOISE: f64 = 1e-13;

/// Eigenvalues whose relative difference is below `TIE_TOLERANCE` count as one repeated eigenvalue.
pub(super) const TIE_TOLERANCE: f64 = 1e-4;

pub(crate) trait Operator {
    fn len(&self) -> usize;

    /// The product of the operator with each row of `vectors`, in one pass.
    fn apply(&self, vectors: ArrayView2<'_, f64>, exec: &Exec) -> Result<Array2<f64>>;

    /// Like [`Self::apply`], for vectors that only correct accurate guesses. The operator may use
    /// reduced precision, if its caller verifies the result.
    fn apply_to_corrections(
        &self,
        vectors: ArrayView2<'_, f64>,
        exec: &Exec,
    ) -> Result<Array2<f64>> {
        self.apply(vectors, exec)
    }

    /// The largest magnitude of any coordinate in each row of `vectors`.
    fn compute_max_norms(&self, vectors: Array2<f64>) -> Array1<f64> {
        compute_max_magnitudes(vectors)
    }
}

/// The largest magnitude in each row.
pub(crate) fn compute_max_magnitudes(vectors: Array2<f64>) -> Array1<f64> {
    vectors.outer_iter().map(|row| row.fold(0.0, |max, value| value.abs().max(max))).collect()
}

#[derive(Clone, Copy)]
pub(crate) struct Goal {
    pub count: usize,
    /// Vectors in a block beyond `count`. They make each pass more expensive, and the passes fewer.
    pub oversampling: usize,
    /// The error allowed in [`Eigen::products`]: in each vector relative to its norm, and in each
    /// coordinate of the embedding relative to the largest.
    pub accuracy: f64,
    pub max_passes: Option<usize>,
}

pub(crate) struct Eigen {
    /// Descending.
    pub values: Vec<f64>,
    /// The distance from each eigenvalue to the nearest other one, requested or not.
    pub gaps: Vec<f64>,
    pub vectors: Array2<f64>,
    /// The operator times each vector, which is one power iteration closer to the true eigenvector.
    pub products: Array2<f64>,
    /// The largest magnitude of any eigenvalue found.
    pub norm: f64,
    pub passes: usize,
}

impl Eigen {
    /// `all` holds every Ritz value, descending. Those of `vectors` come first.
    pub(super) fn new(
        all: &[f64],
        vectors: Array2<f64>,
        products: Array2<f64>,
        passes: usize,
    ) -> Self {
        let count = vectors.nrows();
        let below =
            |index: usize| all.get(index + 1).map_or(f64::INFINITY, |next| all[index] - next);
        let gap =
            |index: usize| below(index).min(index.checked_sub(1).map_or(f64::INFINITY, below));
        let norm = all[0].abs().max(all[all.len() - 1].abs());
        let gaps = (0..count).map(gap).collect();
        Self { values: all[..count].to_vec(), gaps, vectors, products, norm, passes }
    }

    /// The largest multiplicity among the eigenvalues above the last one, whose own multiplicity
    /// does not affect the result.
    pub(super) fn max_multiplicity(&self) -> usize {
        let last = self.values[self.values.len() - 1];
        let rounding = NOISE * self.norm;
        let multiplicity = |&value: &f64| {
            let is_tied =
                |other: &&f64| (*other - value).abs() <= TIE_TOLERANCE * value.abs() + rounding;
            self.values.iter().filter(is_tied).count()
        };
        // The computed values of a repeated eigenvalue differ by a few times `rounding`.
        let above = self.values.iter().filter(|&&value| value - last > 10.0 * rounding);
        above.map(multiplicity).max().unwrap_or(0)
    }
}
