//! The algebraically largest eigenpairs of a symmetric operator, in few passes (block matrix-vector
//! products).
//!
//! Each vector is a row of its matrix.

mod lanczos;
mod operator;
mod orthonormal;
mod ritz;
mod spam;
mod subspace_iteration;
#[cfg(test)]
mod tests;

use ndarray::{Array2, ArrayView2, Axis, s};

pub(crate) use operator::{Eigen, Goal, NOISE, Operator, compute_max_magnitudes};
pub(crate) use orthonormal::{Orthonormal, random_vectors};
pub(crate) use spam::{Estimate, LowRank, Spam};
pub(crate) use subspace_iteration::find_dominant_eigenpairs;

use crate::error::Result;
use crate::linalg::symmetric_eigen;
use crate::parallel::Exec;

/// The minimum number of random vectors in a start block. They find eigenvectors that the guesses
/// miss.
pub(crate) const MIN_RANDOM_VECTORS: usize = 3;

/// A block holds all requested vectors only up to `MAX_BLOCK_SIZE`. Beyond that, blocks of
/// `SMALL_BLOCK_SIZE` take more passes but fewer multiplications.
const MAX_BLOCK_SIZE: usize = 32;
const SMALL_BLOCK_SIZE: usize = 16;

/// The dense solver is faster if the dimension is below `DENSE_BLOCK_RATIO * block_size` or
/// `DENSE_COUNT_RATIO * count`.
const DENSE_BLOCK_RATIO: usize = 8;
const DENSE_COUNT_RATIO: usize = 5;

/// Above this dimension the dense solver runs on a detached thread, so that Ctrl-C stays
/// responsive.
const MAX_INLINE_DIMENSION: usize = 1000;

impl Goal {
    /// The number of vectors in a block that includes `guesses` initial guesses.
    fn block_size(self, guesses: usize) -> usize {
        let full_size = (self.count + self.oversampling).next_multiple_of(8);
        // Under `max_passes`, every pass includes all requested vectors.
        let minimizes_passes = self.oversampling >= SMALL_BLOCK_SIZE || self.max_passes.is_some();
        let block_size = if full_size <= MAX_BLOCK_SIZE || minimizes_passes {
            full_size
        } else {
            SMALL_BLOCK_SIZE
        };
        block_size.max((guesses + MIN_RANDOM_VECTORS).next_multiple_of(8))
    }

    /// The number of guesses that fit in a start block, or 0 if that is below `count`.
    pub fn guesses(self) -> usize {
        let capacity = self.block_size(0) - MIN_RANDOM_VECTORS;
        if capacity >= self.count { capacity } else { 0 }
    }
}

/// Finds the `goal.count` largest eigenvalues, with their multiplicities. `guesses` affects only
/// the number of passes.
pub(crate) fn solve(
    operator: &dyn Operator,
    guesses: ArrayView2<'_, f64>,
    goal: Goal,
    exec: &Exec,
) -> Result<Eigen> {
    let (len, mut guesses) = (operator.len(), guesses.to_owned());
    let (mut block_size, mut passes) = (goal.block_size(guesses.nrows()), 0);
    loop {
        if len < DENSE_BLOCK_RATIO * block_size || len < DENSE_COUNT_RATIO * goal.count {
            break;
        }
        let Some(eigen) = lanczos::solve(operator, guesses.view(), block_size, goal, exec)? else {
            break;
        };
        passes += eigen.passes;
        // Each random vector finds at most one eigenvector of a repeated eigenvalue, so a
        // multiplicity of `random` may be an underestimate.
        let random = block_size - guesses.nrows();
        if eigen.max_multiplicity() < random {
            return Ok(Eigen { passes, ..eigen });
        }
        block_size = (goal.count + goal.count.min(4 * random)).next_multiple_of(8);
        guesses = eigen.vectors;
    }
    let eigen = solve_dense(operator, goal.count, exec)?;
    Ok(Eigen { passes: passes + eigen.passes, ..eigen })
}

/// Forms the matrix and calls the dense eigensolver.
fn solve_dense(operator: &dyn Operator, count: usize, exec: &Exec) -> Result<Eigen> {
    let (len, count) = (operator.len(), count.min(operator.len()));
    // Seven matrices: the identity, its padded copy, the sums, the result, and three in faer.
    crate::memory::check_memory(
        7.0 * 8.0 * (len as f64).powi(2),
        || format!("{count} eigenvectors of a {len} by {len} matrix"),
        "reduce n_components",
    )?;
    let matrix = operator.apply(Array2::eye(len).view(), exec)?;
    let solve = move || symmetric_eigen(matrix.view());
    let (values, vectors) =
        if len > MAX_INLINE_DIMENSION { exec.run_detached(solve)? } else { solve() }?;
    let vectors = vectors.slice(s![..count, ..]).to_owned();
    let products = &vectors * &ndarray::aview1(&values[..count]).insert_axis(Axis(1));
    Ok(Eigen::new(&values, vectors, products, 1))
}
