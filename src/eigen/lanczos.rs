//! Block Lanczos with full reorthogonalization and thick restarts (Wu and Simon, 2000).

use ndarray::{Array2, ArrayView2, Axis, aview1, s};

use super::operator::{Eigen, Goal, Operator};
use super::orthonormal::{Orthonormal, compute_row_norms, random_unit_variance_vectors};
use super::ritz::Ritz;
use crate::error::{Error, Result};
use crate::linalg::product;
use crate::parallel::Exec;

/// The largest estimated error with which a result is returned once `Goal::max_passes` is reached.
const MAX_ACCEPTED_ERROR: f64 = 1e-6;

/// The basis restarts at `CAPACITY_FACTOR * max(block_size, count)` vectors, and at no fewer than
/// `MIN_CAPACITY`. A smaller basis needs more passes.
const CAPACITY_FACTOR: usize = 7;
const MIN_CAPACITY: usize = 128;

/// Rayleigh-Ritz on m vectors takes as long as `RITZ_COST * (m + RITZ_OVERHEAD)^3` multiplications
/// in a pass. It runs once the passes since its last run have cost as much.
const RITZ_COST: f64 = 8.0;
const RITZ_OVERHEAD: usize = 40;

/// Rayleigh-Ritz also runs whenever the basis has grown by the factor `RITZ_GROWTH`, which bounds
/// the passes made after convergence.
const RITZ_GROWTH: f64 = 1.25;

/// Once `MIN_CONVERGED` pairs have converged, the final basis size is extrapolated: it grows as the
/// number of converged pairs to the power `SIZE_EXPONENT`.
const MIN_CONVERGED: usize = 8;
const SIZE_EXPONENT: f64 = 0.68;

/// A random start vector's coefficient on any eigenvector has standard deviation 1. If three such
/// vectors each have a [`Ritz::shifted_residuals`] norm below this bound, the probability of a
/// missed eigenvector is about 1e-5.
const MAX_MISSED_COEFFICIENT: f64 = 0.03;

struct Lanczos {
    basis: Orthonormal,
    /// The block to append to the basis next.
    next: Array2<f64>,
    /// The operator projected on the basis and `next`. Only the lower triangle is stored.
    projected: Array2<f64>,
    /// The index of the first basis vector whose product has a component in `next`.
    coupled: usize,
    /// The random start vectors, as coefficients on the basis and `next`.
    random: Array2<f64>,
}

/// Starts from `guesses`, padded with random vectors to `block_size`. Returns `None` once the
/// passes have cost as much as forming the dense matrix. Requires `operator.len() >= 8 *
/// block_size`.
pub(super) fn solve(
    operator: &dyn Operator,
    guesses: ArrayView2<'_, f64>,
    block_size: usize,
    goal: Goal,
    exec: &Exec,
) -> Result<Option<Eigen>> {
    let (len, count) = (operator.len(), goal.count);
    let capacity =
        (CAPACITY_FACTOR * block_size.max(count)).max(MIN_CAPACITY).min(len - block_size);
    let mut lanczos = Lanczos::new(guesses, block_size, capacity, exec)?;
    let (mut passes, mut next_check) = (0, None);
    // The multiplications since the last Rayleigh-Ritz step, and the basis size at that step.
    let (mut work, mut last_size) = (0.0, 3 * block_size);
    while goal.max_passes.is_some() || passes * block_size <= 2 * len {
        passes += 1;
        let size = lanczos.basis.len() + block_size;
        // The basis is reallocated as it grows, and a pass holds about six blocks.
        crate::memory::check_memory(
            8.0 * len as f64 * (size + 6 * block_size) as f64,
            || format!("{count} eigenvectors of length {len}"),
            "reduce n_components",
        )?;
        let products = match passes {
            1 => operator.apply(lanczos.next.view(), exec)?,
            _ => operator.apply_to_corrections(lanczos.next.view(), exec)?,
        };
        let coupling = lanczos.advance(products, exec)?;

        let is_last = Some(passes) == goal.max_passes;
        let is_full = size + block_size > capacity;
        work += (len as f64).powi(2) * block_size as f64;
        // An eigenvector that the guesses miss appears in the basis only in the second pass.
        let may_have_converged = passes > 1 && size >= 2 * count;
        let is_amortized = work >= RITZ_COST * ((size + RITZ_OVERHEAD) as f64).powi(3)
            || size as f64 >= RITZ_GROWTH * last_size as f64;
        let is_due = next_check.map_or(is_amortized, |next_check| passes >= next_check);
        if !(is_last || is_full || may_have_converged && is_due) {
            continue;
        }
        (work, last_size) = (0.0, if is_full { size / 2 } else { size });
        let ritz = Ritz::new(lanczos.projected.slice(s![..size, ..size]), &coupling)?;
        let error = (0..count).map(|index| ritz.estimate_column_error(index)).fold(0.0, f64::max);
        let tolerance = if is_last { goal.accuracy.max(MAX_ACCEPTED_ERROR) } else { goal.accuracy };
        // From a purely random start, larger eigenvalues converge first, so none can be missed.
        let is_complete = || {
            guesses.is_empty()
                || lanczos.bound_missed_coefficient(&ritz, count) <= MAX_MISSED_COEFFICIENT
        };
        if may_have_converged
            && error <= tolerance
            && is_complete()
            && lanczos.estimate_coordinate_error(operator, &ritz, count, exec)? <= tolerance
        {
            return lanczos.finish(&ritz, count, passes, exec).map(Some);
        }
        if is_last {
            return Err(Error::NotConverged { passes });
        }
        let converged =
            (0..count).filter(|&index| ritz.estimate_column_error(index) <= goal.accuracy).count();
        next_check = (converged >= MIN_CONVERGED && count > block_size).then(|| {
            let extra_size =
                size as f64 * ((count as f64 / converged as f64).powf(SIZE_EXPONENT) - 1.0);
            passes + 2 + extra_size as usize / block_size
        });
        if is_full {
            lanczos.restart(&ritz, count, exec)?;
        }
    }
    Ok(None)
}

impl Lanczos {
    fn new(
        guesses: ArrayView2<'_, f64>,
        block_size: usize,
        capacity: usize,
        exec: &Exec,
    ) -> Result<Self> {
        let (guess_count, len) = guesses.dim();
        let (basis, max_size) = (Orthonormal::new(len), capacity + block_size);
        // The seed depends on `block_size`, so that a restart with a larger block has new vectors.
        let seed = (block_size + guess_count) as u64;
        let fresh = random_unit_variance_vectors(block_size - guess_count, len, seed);
        let mut start = Array2::zeros((block_size, len));
        start.slice_mut(s![..guess_count, ..]).assign(&guesses);
        start.slice_mut(s![guess_count.., ..]).assign(&fresh);
        let next = basis.orthonormalized(start, exec)?;
        let mut random = Array2::zeros((block_size - guess_count, max_size));
        random.slice_mut(s![.., ..block_size]).assign(&product(fresh.view(), next.t()));
        Ok(Self { basis, next, projected: Array2::zeros((max_size, max_size)), coupled: 0, random })
    }

    /// Appends `next` to the basis, given its `products` with the operator. Returns their
    /// coefficients on the following block.
    ///
    /// Each entry of `projected` is computed from the earlier of its two blocks, so the first
    /// block's entries have the accuracy of the first pass.
    fn advance(&mut self, mut products: Array2<f64>, exec: &Exec) -> Result<Array2<f64>> {
        let (start, block_size) = (self.basis.len(), self.next.nrows());
        let end = start + block_size;
        self.basis.extend(&self.next);
        let coefficients = self.basis.project_out(&mut products, self.coupled..end, exec)?;
        let diagonal_block = coefficients.slice(s![.., start - self.coupled..]);
        self.projected.slice_mut(s![start..end, start..end]).assign(&diagonal_block);
        self.next = self.basis.orthonormalized(products.clone(), exec)?;
        let coupling = product(self.next.view(), products.t());
        self.projected.slice_mut(s![end..end + block_size, start..end]).assign(&coupling);
        self.coupled = start;
        Ok(coupling)
    }

    fn random_in_basis(&self) -> Array2<f64> {
        self.random.slice(s![.., ..self.basis.len()]).to_owned()
    }

    /// An upper bound on any random start vector's coefficient on a missed eigenvector.
    fn bound_missed_coefficient(&self, ritz: &Ritz, count: usize) -> f64 {
        let residuals = ritz.shifted_residuals(self.random_in_basis().view(), count - 1, count);
        compute_row_norms(residuals.view()).into_iter().fold(0.0, f64::max)
    }

    /// The estimated largest error in any coordinate, relative to the first column's largest one.
    fn estimate_coordinate_error(
        &self,
        operator: &dyn Operator,
        ritz: &Ritz,
        count: usize,
        exec: &Exec,
    ) -> Result<f64> {
        let first = self.basis.combine(ritz.weights.slice(s![..1, ..]), exec)?;
        let residuals = product(ritz.residuals.slice(s![..count, ..]), self.next.view());
        let error = ritz.estimate_coordinate_error(&operator.compute_max_norms(residuals));
        Ok(error / operator.compute_max_norms(first)[0])
    }

    /// Thick restart: retains the half of the Ritz vectors with the largest values.
    fn restart(&mut self, ritz: &Ritz, count: usize, exec: &Exec) -> Result<()> {
        let retained = self.basis.len() / 2;
        let next = retained..retained + self.next.nrows();
        let weights = ritz.weights.slice(s![..retained, ..]);

        let random = self.random_in_basis();
        self.random.fill(0.0);
        self.random.slice_mut(s![.., ..retained]).assign(&product(random.view(), weights.t()));
        let residual = ritz.shifted_residuals(random.view(), count - 1, retained);
        self.random.slice_mut(s![.., next.clone()]).assign(&residual);

        let vectors = self.basis.combine(weights, exec)?;
        self.basis = Orthonormal::new(vectors.ncols());
        self.basis.extend(&vectors);
        self.coupled = 0;
        self.projected.fill(0.0);
        self.projected
            .diag_mut()
            .slice_mut(s![..retained])
            .assign(&aview1(&ritz.values[..retained]));
        self.projected
            .slice_mut(s![next, ..retained])
            .assign(&ritz.residuals.slice(s![..retained, ..]).t());
        Ok(())
    }

    fn finish(&self, ritz: &Ritz, count: usize, passes: usize, exec: &Exec) -> Result<Eigen> {
        let vectors = self.basis.combine(ritz.weights.slice(s![..count, ..]), exec)?;
        let residuals = product(ritz.residuals.slice(s![..count, ..]), self.next.view());
        let products = residuals + &vectors * &aview1(&ritz.values[..count]).insert_axis(Axis(1));
        Ok(Eigen::new(&ritz.values, vectors, products, passes))
    }
}
