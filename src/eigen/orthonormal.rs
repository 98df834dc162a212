//! An orthonormal basis that is extended by block Gram-Schmidt with reorthogonalization.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::error::Result;
use crate::linalg::{add_product, product};
use crate::parallel::{Exec, ranges};
use crate::simd::*;

/// The basis is stored in slices of `SLICE_LENGTH` entries per vector, one slice per parallel task.
const SLICE_LENGTH: usize = 1024;

/// The multiplications that amortize starting one more thread.
const MIN_WORK_PER_THREAD: usize = 1 << 20;

/// A product with fewer vectors is bound by memory, and takes as long as one with this number.
const MIN_EFFECTIVE_VECTORS: usize = 8;

/// The number of vectors that are orthogonalized against earlier ones in one matrix product.
const PANEL_SIZE: usize = 8;

/// A vector that retains a smaller fraction of its norm has amplified rounding error, and is
/// orthogonalized again.
const REORTHOGONALIZATION_THRESHOLD: f64 = 0.01;

/// A vector that retains a smaller fraction of its norm is linearly dependent on the basis.
const DEPENDENCE_THRESHOLD: f64 = 1e-13;

/// Two attempts nearly always suffice.
const MAX_ATTEMPTS: usize = 8;

/// `count` vectors of `len` uniform values in [-0.5, 0.5). They depend only on `seed`, on every
/// platform.
pub(crate) fn random_vectors(count: usize, len: usize, seed: u64) -> Array2<f64> {
    let mut rng = Pcg64Mcg::seed_from_u64(seed);
    Array2::from_shape_simple_fn((count, len), || rng.random::<f64>() - 0.5)
}

/// Like [`random_vectors`], with variance 1 instead of 1/12.
pub(super) fn random_unit_variance_vectors(count: usize, len: usize, seed: u64) -> Array2<f64> {
    random_vectors(count, len, (1 << 32) + seed) * 12f64.sqrt()
}

pub(super) fn compute_row_norms(vectors: ArrayView2<'_, f64>) -> Vec<f64> {
    vectors.outer_iter().map(|vector| vector.dot(&vector).sqrt()).collect()
}

/// Orthonormal vectors, as rows.
pub(crate) struct Orthonormal {
    slices: Vec<Array2<f64>>,
    length: usize,
}

impl Orthonormal {
    /// An empty basis for vectors with `length` entries.
    pub fn new(length: usize) -> Self {
        let slices = ranges(length, SLICE_LENGTH).map(|slice| Array2::zeros((0, slice.len())));
        Self { slices: slices.collect(), length }
    }

    /// Orthonormal vectors with `length` entries. `build_slice` returns a range of entries of each.
    pub fn from_slices(
        length: usize,
        build_slice: &(dyn Fn(Range<usize>) -> Array2<f64> + Sync),
        exec: &Exec,
    ) -> Result<Self> {
        let slices =
            exec.map(ranges(length, SLICE_LENGTH), || (), |_, range| Ok(build_slice(range)))?;
        Ok(Self { slices, length })
    }

    /// The number of entries in each vector.
    pub fn dimension(&self) -> usize {
        self.length
    }

    pub fn len(&self) -> usize {
        self.slices[0].nrows()
    }

    /// Requires the result of [`Self::orthonormalized`].
    pub fn extend(&mut self, vectors: &Array2<f64>) {
        for (slice, new) in
            self.slices.iter_mut().zip(vectors.axis_chunks_iter(Axis(1), SLICE_LENGTH))
        {
            slice.append(Axis(0), new).expect("vectors of the basis's length");
        }
    }

    /// The linear combination of the leading basis vectors for each row of `weights`.
    pub fn combine(&self, weights: ArrayView2<'_, f64>, exec: &Exec) -> Result<Array2<f64>> {
        let mut vectors = Array2::zeros((weights.nrows(), self.length));
        self.add_to(&mut vectors, 1.0, weights, 0..weights.ncols(), exec)?;
        Ok(vectors)
    }

    /// The coefficients of `vectors` on the basis vectors `rows`.
    pub fn project(
        &self,
        vectors: &Array2<f64>,
        rows: Range<usize>,
        exec: &Exec,
    ) -> Result<Array2<f64>> {
        let mut weights = Array2::zeros((vectors.nrows(), rows.len()));
        self.limit_threads(weights.dim(), exec).fold(
            self.slices.iter().zip(vectors.axis_chunks_iter(Axis(1), SLICE_LENGTH)),
            || (),
            |_, (basis, chunk)| {
                let basis = basis.slice(s![rows.clone(), ..]);
                Ok(product(chunk.as_standard_layout().view(), basis.t()))
            },
            |partial| weights += &partial,
        )?;
        Ok(weights)
    }

    /// Subtracts from `vectors` their projection on the basis vectors `rows`, and returns its
    /// coefficients.
    pub fn project_out(
        &self,
        vectors: &mut Array2<f64>,
        rows: Range<usize>,
        exec: &Exec,
    ) -> Result<Array2<f64>> {
        let weights = self.project(vectors, rows.clone(), exec)?;
        self.add_to(vectors, -1.0, weights.view(), rows, exec)?;
        Ok(weights)
    }

    fn add_to(
        &self,
        vectors: &mut Array2<f64>,
        scale: f64,
        weights: ArrayView2<'_, f64>,
        rows: Range<usize>,
        exec: &Exec,
    ) -> Result<()> {
        self.limit_threads(weights.dim(), exec).for_each(
            self.slices.iter().zip(vectors.axis_chunks_iter_mut(Axis(1), SLICE_LENGTH)),
            || (),
            |_, (basis, mut chunk)| {
                chunk.scaled_add(scale, &product(weights, basis.slice(s![rows.clone(), ..])));
                Ok(())
            },
        )
    }

    fn limit_threads(&self, (vector_count, basis_count): (usize, usize), exec: &Exec) -> Exec {
        let work = vector_count.max(MIN_EFFECTIVE_VECTORS) * basis_count * self.length;
        exec.with_threads(work / MIN_WORK_PER_THREAD)
    }

    /// Orthonormalizes `vectors` against the basis and each other. Random vectors replace linearly
    /// dependent ones. Requires `self.len() + vectors.nrows() <= self.length`.
    pub fn orthonormalized(&self, mut vectors: Array2<f64>, exec: &Exec) -> Result<Array2<f64>> {
        for attempt in 0..MAX_ATTEMPTS {
            let before = compute_row_norms(vectors.view());
            if self.len() > 0 {
                self.project_out(&mut vectors, 0..self.len(), exec)?;
            }
            let mut is_orthogonal = true;
            for group in ranges(before.len(), PANEL_SIZE) {
                let (done, remainder) = vectors.view_mut().split_at(Axis(0), group.start);
                let mut panel = remainder.split_at(Axis(0), group.len()).0;
                subtract_projection(done.view(), panel.view_mut());
                let panel = panel.into_slice().expect("row-major vectors");
                for (offset, index) in group.enumerate() {
                    let (earlier, remainder) = panel.split_at_mut(offset * self.length);
                    let vector = &mut remainder[..self.length];
                    let after = vectorized!(simd => normalize_against(simd, earlier, vector));
                    is_orthogonal &= after > REORTHOGONALIZATION_THRESHOLD * before[index];
                    if after <= DEPENDENCE_THRESHOLD * before[index] || !after.recip().is_finite() {
                        randomize(vector, (self.len() + index) * MAX_ATTEMPTS + attempt + 1);
                    }
                }
                exec.check_cancelled()?;
            }
            if is_orthogonal {
                break;
            }
        }
        Ok(vectors)
    }
}

/// Overwrites a vector with a random one of about unit length.
fn randomize(vector: &mut [f64], seed: usize) {
    // A uniform value has variance 1/12.
    let unit = (12.0 / vector.len() as f64).sqrt();
    let random = random_vectors(1, vector.len(), seed as u64);
    vector.iter_mut().zip(random).for_each(|(value, random)| *value = random * unit);
}

fn subtract_projection(basis: ArrayView2<'_, f64>, vectors: ArrayViewMut2<'_, f64>) {
    let weights = product(vectors.view(), basis.t());
    add_product(vectors, -1.0, weights.view(), basis);
}

/// Orthogonalizes `vector` against the rows of `earlier` and normalizes it. Returns its norm before
/// normalization.
#[inline(always)]
fn normalize_against<S: Simd>(simd: S, earlier: &[f64], vector: &mut [f64]) -> f64 {
    for other in earlier.chunks(vector.len()) {
        let weight = dot(simd, other, vector);
        vector.iter_mut().zip(other).for_each(|(value, other)| *value -= weight * other);
    }
    let length = dot(simd, vector, vector).sqrt();
    let scale = length.recip();
    vector.iter_mut().for_each(|value| *value *= scale);
    length
}

#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_tail), (b, b_tail)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sum = f64x8::splat(simd, 0.0);
    for (a, b) in a.iter().zip(b) {
        sum = f64x8::load_array_ref(simd, a).mul_add(f64x8::load_array_ref(simd, b), sum);
    }
    sum.reduce_sum() + a_tail.iter().zip(b_tail).map(|(a, b)| a * b).sum::<f64>()
}
