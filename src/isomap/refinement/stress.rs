//! The minimization of a sum of stress terms.

use ndarray::Array2;

use super::laplacian::Laplacian;
use super::lbfgs::{Objective, StoppingRule, minimize};
use super::multigrid::Multigrid;
use crate::eigen::random_vectors;
use crate::error::Result;
use crate::parallel::Exec;

/// The smallest distance floor. It keeps the weights within the range of f32.
pub(super) const MIN_DISTANCE_FLOOR: f64 = 1e-12;

/// Added to an embedded distance in a divisor, so that coincident points get a zero gradient.
pub(super) const MIN_EMBEDDED_DISTANCE: f64 = 1e-100;

/// The weighted Laplacian bounds the Hessian (de Leeuw, 1977), but a term resists motion along its
/// own direction only, so the Laplacian overestimates it. Of the ratios 1 to 3, 3 needs the fewest
/// iterations on surfaces.
const LAPLACIAN_TO_HESSIAN_RATIO: f64 = 3.0;

/// The size of the perturbation that separates coincident points, relative to their shortest terms.
const JITTER: f64 = 1e-4;

/// Surfaces converge in 50 to 150 iterations, and all-pairs stress in 20 to 70.
pub(super) const MAX_ITERATIONS: usize = 1000;

/// The convergence threshold relative to the stress, which is then within 0.01% of its limit.
const RELATIVE_TOLERANCE: f64 = 1e-5;

/// The threshold relative to the sum of w d^2, for data that embeds exactly. A bend in a thin shape
/// hardly changes the stress; this resolves one to about 0.03% of the shape's size.
const ABSOLUTE_TOLERANCE: f64 = 1e-9;

/// Terms w (e - d)^2, one for each ordered pair in a symmetric set. Points are row-major.
pub(super) trait Terms {
    /// Returns the sum of the terms, and overwrites `gradient` with a quarter of its gradient.
    fn evaluate(&self, points: &[f64], gradient: &mut [f64], exec: &Exec) -> Result<f64>;

    /// The sum of w d^2.
    fn sum_weighted_squares(&self) -> f64;

    /// The Laplacian of the weights w, or a sparse approximation of it.
    fn build_laplacian(&self, exec: &Exec) -> Result<Laplacian>;
}

/// A quarter of the sum of the terms, whose Hessian is at most their Laplacian.
pub(super) struct Stress<'a> {
    terms: &'a dyn Terms,
    pub multigrid: Multigrid,
}

impl<'a> Stress<'a> {
    pub fn new(terms: &'a dyn Terms, exec: &Exec) -> Result<Self> {
        Ok(Self { terms, multigrid: Multigrid::new(terms.build_laplacian(exec)?, exec)? })
    }

    /// Adds a seeded perturbation. Without it, points that coincide by symmetry get equal
    /// gradients, and never separate.
    pub fn add_jitter(&self, points: &mut Array2<f64>) {
        let noise = random_vectors(points.nrows(), points.ncols(), 0);
        let rows = points.outer_iter_mut().zip(noise.outer_iter());
        // A diagonal entry is the sum of 1 / d^2 over the vertex's terms.
        for ((mut point, noise), inverse) in rows.zip(self.multigrid.inverse_diagonal()) {
            point.scaled_add(JITTER * inverse.sqrt(), &noise);
        }
    }

    /// Runs L-BFGS on `points`, and returns the sum of the terms.
    pub fn minimize(
        &self,
        points: &mut Array2<f64>,
        max_iterations: usize,
        exec: &Exec,
    ) -> Result<f64> {
        let rule = StoppingRule {
            max_iterations,
            relative_tolerance: RELATIVE_TOLERANCE,
            absolute_tolerance: ABSOLUTE_TOLERANCE * self.terms.sum_weighted_squares() / 4.0,
        };
        let mut values = points.flatten().to_vec();
        let value = minimize(self, &mut values, rule, exec)?;
        points.iter_mut().zip(values).for_each(|(point, value)| *point = value);
        Ok(4.0 * value)
    }
}

impl Objective for Stress<'_> {
    fn evaluate(&self, points: &[f64], gradient: &mut [f64], exec: &Exec) -> Result<f64> {
        Ok(self.terms.evaluate(points, gradient, exec)? / 4.0)
    }

    fn precondition(&self, vector: &mut [f64], exec: &Exec) -> Result<()> {
        self.multigrid.solve(vector, 0, exec)?;
        vector.iter_mut().for_each(|value| *value *= LAPLACIAN_TO_HESSIAN_RATIO);
        Ok(())
    }
}

/// sqrt(`squared_error` / `weighted_squares`), or 0 if there are no terms.
pub(super) fn normalize_stress(squared_error: f64, weighted_squares: f64) -> f64 {
    if weighted_squares > 0.0 { (squared_error / weighted_squares).sqrt() } else { 0.0 }
}
