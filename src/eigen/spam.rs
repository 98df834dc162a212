//! The subspace projected approximate matrix (SPAM) method of Shepard, Wagner, Tilson and Minkoff
//! (2001), with a low-rank approximation M of the operator A.
//!
//! Let V span the vectors that have been multiplied by A. The SPAM operator equals A on V and M on
//! the complement of V. It has low rank, so its eigenvectors cost no pass. Each iteration appends
//! them to V, which multiplies their error by about |A - M| / eigenvalue.

use ndarray::{Array1, Array2, ArrayView2, Axis, aview1, concatenate, s};

use super::operator::{Eigen, Operator, TIE_TOLERANCE};
use super::orthonormal::{Orthonormal, compute_row_norms, random_unit_variance_vectors};
use crate::error::Result;
use crate::linalg::{product, symmetric_eigen};
use crate::parallel::Exec;

/// A block includes every eigenvector of M whose eigenvalue is at least this fraction of the last
/// requested one. Gaps to the remaining eigenvalues then amplify errors by less than 2.
const BLOCK_VALUE_RATIO: f64 = 0.6;

/// With more vectors in a block, or with a smallest eigenvalue of M above `MAX_TAIL_RATIO` times
/// the last requested one, Lanczos is faster. That ratio is about the error reduction per pass.
const MAX_BLOCK_SIZE: usize = 14;
const MAX_TAIL_RATIO: f64 = 0.03;

/// A pass has at least `MIN_PROBES` random vectors, and more up to a multiple of `PASS_ALIGNMENT`
/// vectors, which cost nothing.
const MIN_PROBES: usize = 2;
const PASS_ALIGNMENT: usize = 4;

/// A bound on the density of a probe's absolute coefficient on any unit vector (Ball, 1986).
const MAX_COEFFICIENT_DENSITY: f64 = 0.82;

/// The probability with which an eigenvalue that M misses may go undetected, in the worst case.
const MAX_MISS_PROBABILITY: f64 = 1e-3;

/// The minimum fraction of a residual that is assumed to lie along any other eigenvector. It covers
/// the operator's rounding error, which is not orthogonal to V.
const MIN_OVERLAP: f64 = 0.1;

/// A symmetric matrix of low rank, as its eigenpairs.
pub(crate) struct LowRank {
    /// Descending.
    pub values: Vec<f64>,
    pub vectors: Orthonormal,
}

impl LowRank {
    /// The eigenvectors at `indices`.
    pub fn select_vectors(&self, indices: &[usize], exec: &Exec) -> Result<Array2<f64>> {
        let selectors = Array2::eye(self.values.len()).select(Axis(0), indices);
        self.vectors.combine(selectors.as_standard_layout().view(), exec)
    }

    /// The block size with which [`Spam`] finds `count` eigenpairs, if this matrix is suitable.
    pub fn get_block_size(&self, count: usize) -> Option<usize> {
        let last = *self.values.get(count - 1).filter(|&&value| value > 0.0)?;
        let block_size = self.values.partition_point(|&value| value >= BLOCK_VALUE_RATIO * last);
        let tail = self.values.iter().fold(last, |tail, value| tail.min(value.abs()));
        let is_suitable = block_size <= MAX_BLOCK_SIZE && tail <= MAX_TAIL_RATIO * last;
        is_suitable.then_some(block_size)
    }
}

/// The eigenpairs of the SPAM operator after an iteration.
pub(crate) struct Estimate {
    /// Its `products` are those of the SPAM operator.
    pub eigen: Eigen,
    /// Each vector's component outside V. Its residual is A - M times that component.
    pub corrections: Array2<f64>,
    /// For each vector, the factor by which small gaps amplify its relative residual.
    pub amplifications: Array1<f64>,
    /// Whether the probes rule out a larger eigenvalue that M misses.
    pub is_complete: bool,
}

pub(crate) struct Spam {
    count: usize,
    block_size: usize,
    model_values: Array1<f64>,
    /// The eigenvectors of M, followed by the new directions in each product with A.
    basis: Orthonormal,
    /// The SPAM operator, projected on `basis`.
    projected: Array2<f64>,
    /// An orthonormal basis of V, as coefficients on `basis`.
    multiplied: Array2<f64>,
    /// The leading `block_size` eigenvectors of `projected`.
    leading: Array2<f64>,
    /// Random vectors, multiplied by A - M once in each pass.
    probes: Array2<f64>,
    passes: usize,
}

impl Spam {
    /// `block_size` must come from [`LowRank::get_block_size`].
    pub fn new(model: LowRank, count: usize, block_size: usize) -> Self {
        let rank = model.values.len();
        let probe_count = (block_size + MIN_PROBES).next_multiple_of(PASS_ALIGNMENT) - block_size;
        Self {
            count,
            block_size,
            projected: Array2::from_diag(&aview1(&model.values)),
            multiplied: Array2::zeros((0, rank)),
            leading: Array2::eye(rank).slice(s![..block_size, ..]).to_owned(),
            probes: random_unit_variance_vectors(probe_count, model.vectors.dimension(), 0),
            model_values: model.values.into(),
            basis: model.vectors,
            passes: 0,
        }
    }

    /// Empties V, and retains the SPAM operator as the approximation. The next pass then uses
    /// [`Operator::apply`], which removes the error of [`Operator::apply_to_corrections`].
    pub fn restart(&mut self) {
        self.multiplied = Array2::zeros((0, self.basis.len()));
    }

    /// Makes one pass.
    pub fn iterate(&mut self, operator: &dyn Operator, exec: &Exec) -> Result<Estimate> {
        let mut multiplied = Orthonormal::new(self.basis.len());
        multiplied.extend(&self.multiplied);
        let block = multiplied.orthonormalized(self.leading.clone(), exec)?;
        let vectors = concatenate![Axis(0), self.basis.combine(block.view(), exec)?, self.probes];
        let products = match self.multiplied.is_empty() {
            true => operator.apply(vectors.view(), exec)?,
            false => operator.apply_to_corrections(vectors.view(), exec)?,
        };
        self.passes += 1;

        let (products, probe_products) = products.view().split_at(Axis(0), self.block_size);
        let rank = self.model_values.len();
        let coefficients = self.basis.project(&self.probes, 0..rank, exec)? * &self.model_values;
        self.probes = &probe_products - self.basis.combine(coefficients.view(), exec)?;
        self.update_operator(block.view(), products.to_owned(), exec)?;
        self.estimate_eigenpairs(exec)
    }

    /// Appends `block` to V, given its `products` with A.
    fn update_operator(
        &mut self,
        block: ArrayView2<'_, f64>,
        products: Array2<f64>,
        exec: &Exec,
    ) -> Result<()> {
        self.basis.extend(&self.basis.orthonormalized(products.clone(), exec)?);
        let size = self.basis.len();
        let block = pad(block, (self.block_size, size));
        let earlier = pad(self.multiplied.view(), (self.multiplied.nrows(), size));
        self.projected = pad(self.projected.view(), (size, size));

        let mut change = self.basis.project(&products, 0..size, exec)?;
        change -= &product(block.view(), self.projected.view());
        // Entries between two blocks retain the value from the earlier, more precise pass.
        change -= &product(product(change.view(), earlier.t()).view(), earlier.view());
        // The symmetric update adds the entries within the block twice.
        change -= &(0.5 * product(product(change.view(), block.t()).view(), block.view()));
        let update = product(block.t(), change.view());
        self.projected += &(&update + &update.t());
        self.multiplied = concatenate![Axis(0), earlier, block];
        Ok(())
    }

    fn estimate_eigenpairs(&mut self, exec: &Exec) -> Result<Estimate> {
        let (values, coefficients) = symmetric_eigen(self.projected.view())?;
        self.leading = coefficients.slice(s![..self.block_size, ..]).to_owned();
        let inside = product(coefficients.view(), self.multiplied.t());
        let outside = &coefficients - product(inside.view(), self.multiplied.view());

        // A residual is orthogonal to V, so only an eigenvector's part outside V overlaps it.
        let overlaps = compute_row_norms(outside.view());
        let compute_amplification = |index: usize| {
            let others = (0..values.len()).filter(|&other| other != index);
            let gap = |other: usize| (values[other] - values[index]).abs();
            let ratio =
                |other: usize| values[other].abs() / gap(other).max(TIE_TOLERANCE * values[index]);
            others.map(|other| ratio(other) * overlaps[other].max(MIN_OVERLAP)).fold(1.0, f64::max)
        };
        let requested = s![..self.count, ..];
        let vectors = self.basis.combine(coefficients.slice(requested), exec)?;
        let products = &vectors * &aview1(&values[..self.count]).insert_axis(Axis(1));
        Ok(Estimate {
            eigen: Eigen::new(&values, vectors, products, self.passes),
            corrections: self.basis.combine(outside.slice(requested), exec)?,
            amplifications: (0..self.count).map(compute_amplification).collect(),
            is_complete: self.bound_miss_probability(values[self.count - 1])
                <= MAX_MISS_PROBABILITY,
        })
    }

    /// If A has an eigenvalue above `last_value` outside the block, then A - M has one of at least
    /// `margin` (Weyl's inequality), and each pass multiplies a probe's coefficient on its
    /// eigenvector by as much. Returns the probability that the probes would still be this short.
    fn bound_miss_probability(&self, last_value: f64) -> f64 {
        let margin = last_value - self.model_values[self.block_size].max(0.0);
        let growth = margin.max(0.0).powi(self.passes as i32);
        let norms = compute_row_norms(self.probes.view()).into_iter();
        norms.map(|norm| (MAX_COEFFICIENT_DENSITY * norm / growth).min(1.0)).product()
    }
}

/// `matrix`, extended with zeros to `shape`.
fn pad(matrix: ArrayView2<'_, f64>, shape: (usize, usize)) -> Array2<f64> {
    let mut padded = Array2::zeros(shape);
    padded.slice_mut(s![..matrix.nrows(), ..matrix.ncols()]).assign(&matrix);
    padded
}
