//! The novelty of a sample: its projection error plus its ridge leverage.
//!
//! With f a sample's features and C their second moment over the training rows, the weights of a
//! Gaussian process have the posterior covariance S = lambda inv(C + lambda I). The posterior
//! variance at the sample is k(x, x) - f'f + f' S f. With F the members' features and k the
//! sample's kernel values, that equals k(x, x) - k' inv(A) k for A = F (I + lambda inv(C)) F', so
//! one triangular solve computes it.

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut1, Axis};

use crate::dictionary::finder::DictionaryFinder;
use crate::error::{Error, Result};
use crate::kernel::AnyKernel;
use crate::linalg::cholesky::Cholesky;
use crate::linalg::gram::add_lower_gram;
use crate::linalg::ldl::Ldl;
use crate::linalg::product;
use crate::memory::{allocate, check_result_memory};
use crate::parallel::Exec;
use crate::simd::tiles::flat;

/// lambda / trace(C). A region with less than about this fraction of the training rows stays novel.
/// From 0.01 to 0.03, the mean AUC on eight ADBench tables changes by under 0.005.
const RIDGE_FRACTION: f64 = 0.02;

/// The fraction of trace(C) that is added to C before it is inverted. It changes S by 1e-6 or less.
const JITTER: f64 = 1e-8;

/// The m by m matrices that a fit holds at once, for m members.
const MATRIX_COUNT: usize = 8;

/// A score is `baseline` minus the posterior variance.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scorer {
    /// The factor of A.
    pub factor: Ldl,
    /// k(x, x) of the first member. If that is the same for all samples, a score is k' inv(A) k
    /// with no cancellation, so distant samples are not tied.
    pub baseline: f64,
}

impl Scorer {
    /// Fits a scorer to `batch`, whose rows `member_rows` are the members of `finder`. Also returns
    /// how much each row's variance would increase if the row were left out of the fit.
    pub(super) fn fit<K: AnyKernel>(
        finder: &DictionaryFinder<K>,
        batch: &K::Batch<'_>,
        member_rows: &[usize],
        exec: &Exec,
    ) -> Result<(Self, Array1<f64>)> {
        let row_count = K::count(batch);
        let member_count = finder.len();
        if member_count == 0 {
            return Ok((Self::default(), Array1::zeros(row_count)));
        }
        check_result_memory(2 * row_count + MATRIX_COUNT * member_count, member_count)?;
        let mut features = allocate(row_count, member_count)?;
        finder.write_coordinates(batch, features.view_mut(), exec)?;
        let mut moment = Array2::zeros((member_count, member_count));
        add_lower_gram(moment.view_mut(), features.view());
        // In units of the trace, lambda is `RIDGE_FRACTION` for a kernel of any scale.
        let scatter = moment.diag().sum();
        moment /= scatter;

        let covariance = invert_shifted(moment.view(), RIDGE_FRACTION)? * RIDGE_FRACTION;
        exec.check_cancelled()?;
        let noise = RIDGE_FRACTION * scatter;
        let increases = leave_one_out(finder, &features, member_rows, &covariance, noise);
        exec.check_cancelled()?;

        let middle =
            Array2::eye(member_count) + invert_shifted(moment.view(), JITTER)? * RIDGE_FRACTION;
        let middle_root = Cholesky::new(middle.view(), 0.0).ok_or_else(overflow_error)?.to_lower();
        // Both matrices are lower triangular, so their product is the Cholesky factor of A.
        let span_factor = finder.span.factor();
        let mut member_features = Array2::zeros((member_count, member_count));
        for (member, mut out) in member_features.outer_iter_mut().enumerate() {
            let entries = span_factor.row(member).chain([1.0]).zip(span_factor.pivots());
            out.iter_mut().zip(entries).for_each(|(out, (l, pivot))| *out = l * pivot.sqrt());
        }
        let root = product(member_features.view(), middle_root.view());
        let mut factor = Ldl::default();
        for (member, row) in root.outer_iter().enumerate() {
            let entries = row.iter().zip(root.diag()).map(|(entry, diagonal)| entry / diagonal);
            factor.push(entries, row[member].powi(2));
        }
        Ok((Self { factor, baseline: span_factor.pivots()[0] }, increases))
    }

    /// The score of each sample of `batch`. `finder` must be the one that was fitted.
    pub(super) fn score<K: AnyKernel>(
        &self,
        finder: &DictionaryFinder<K>,
        batch: &K::Batch<'_>,
        exec: &Exec,
    ) -> Result<Vec<f64>> {
        let member_count = finder.len();
        let mut scores = vec![0.0; K::count(batch)];
        let out = ArrayViewMut1::from(&mut scores).insert_axis(Axis(1));
        finder.for_each_checked(batch, out, exec, |rows, block, out| {
            let out = out.into_slice().expect("one column");
            let mut self_values = vec![0.0; rows.len()];
            finder.kernel.diagonal(batch, rows, &mut self_values)?;
            block.reshape(rows.len(), member_count);
            finder.kernel.block(&finder.members, 0..member_count, batch, rows, block)?;
            self.factor.solve(block, rows.len());
            self.factor.squared_norms(block, member_count, out);
            for (score, self_value) in out.iter_mut().zip(self_values) {
                // An indefinite kernel can make the variance negative, or NaN by overflow.
                *score = score.min(self_value) + (self.baseline - self_value);
            }
            Ok(())
        })?;
        Ok(scores)
    }
}

/// The increase in each row's posterior variance if it is removed from the training rows and, for a
/// row in `member_rows`, from the members. `noise` is the noise variance of one row.
fn leave_one_out<K: AnyKernel>(
    finder: &DictionaryFinder<K>,
    features: &Array2<f64>,
    member_rows: &[usize],
    covariance: &Array2<f64>,
    noise: f64,
) -> Array1<f64> {
    let gains = product(features.view(), covariance.view());
    let leverages =
        Array1::from_iter(gains.outer_iter().zip(features.outer_iter()).map(|(g, f)| g.dot(&f)));
    // By Sherman-Morrison, removing a row adds g g' / (noise - leverage) to S, where g = S f.
    let downdate = |row: usize| 1.0 / (noise - leverages[row]).max(f64::EPSILON * noise);
    let mut increases =
        Array1::from_shape_fn(leverages.len(), |row| leverages[row].powi(2) * downdate(row));

    let mut normal = vec![0.0; finder.len()];
    for (member, &row) in member_rows.iter().enumerate() {
        // Removing a member constrains the weights to be orthogonal to `normal`, which is itself
        // orthogonal to every other member. The row's projection error becomes 1 / |normal|².
        let solution = finder.span.factor().solve_unit(member);
        finder.span.write_coordinates(flat(solution.row(0)), &mut normal);
        let normal = ndarray::aview1(&normal);
        let overlap = gains.row(row).dot(&normal);
        let cross_covariance = overlap * (1.0 + leverages[row] * downdate(row));
        let variance = normal.dot(&covariance.dot(&normal)) + overlap.powi(2) * downdate(row);
        increases[row] += 1.0 / normal.dot(&normal) - cross_covariance.powi(2) / variance;
    }
    increases
}

/// inv(`matrix` + `shift` I), from the lower triangle of `matrix`.
fn invert_shifted(matrix: ArrayView2<'_, f64>, shift: f64) -> Result<Array2<f64>> {
    Ok(Cholesky::new(matrix, shift).ok_or_else(overflow_error)?.inverse())
}

fn overflow_error() -> Error {
    Error::InvalidInput("the kernel's values overflow; scale the data down".into())
}
