//! The Nyström approximation of the centered Gram matrix, from the geodesics to landmarks.
//!
//! Landmark MDS retains only the landmarks' leading eigenvectors, which discards most of the
//! measured distances. Here many are retained, of either sign, and all rows are projected on them,
//! giving Z. The Gram matrix is then approximately Z diag(signs) Z', whose eigenvectors follow from
//! the small matrix Z'Z.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis, aview1, concatenate, s};

use super::scaling::CenteredGram;
use crate::eigen::{LowRank, NOISE, Orthonormal, find_dominant_eigenpairs};
use crate::error::Result;
use crate::ids::Position;
use crate::isomap::geodesics::{Passes, WeightedIndex};
use crate::linalg::{product, symmetric_eigen};
use crate::parallel::{Exec, ranges};

/// With fewer than `MIN_LANDMARKS_PER_AXIS` landmarks per retained eigenvector, the approximation
/// overfits the landmarks.
const MIN_LANDMARKS_PER_AXIS: usize = 4;

/// An eigenvector is orthogonal to the others to about 1e-16 divided by its relative eigenvalue, so
/// a [`LowRank`] omits eigenvalues below this fraction of the largest.
const MIN_VALUE_RATIO: f64 = 1e-7;

/// The values in one parallel task of [`compute_moments`].
const VALUES_PER_TASK: usize = 1 << 16;

/// The size of a Nyström approximation.
pub(super) struct NystromParams<'a> {
    /// The number of positive eigenvalues required.
    pub component_count: usize,
    /// The maximum number of landmark eigenvectors to project on, unless `component_count` requires
    /// more.
    pub rank: usize,
    /// The positions over which Z'Z is summed.
    pub sample: &'a [WeightedIndex],
    /// Sources whose squared geodesics to `sample` are also returned.
    pub probes: &'a [WeightedIndex],
}

pub(super) struct Nystrom {
    /// Eigenvalues of both signs, descending. Those at the level of rounding error are omitted.
    pub values: Vec<f64>,
    /// For each value, the weights on the squared geodesics to the sources.
    pub weights: Array2<f64>,
    /// For each value, the combination of the columns of Z that is its axis.
    mixing: Array2<f64>,
    /// A row for each sampled position: Z, followed by the squared geodesics to the probes.
    products: Array2<f64>,
    /// The mean of Z.
    mean: Array1<f64>,
}

impl Nystrom {
    /// `source_weights` has an entry for each source.
    pub fn new(
        passes: &Passes<'_>,
        source_weights: &[f64],
        params: &NystromParams<'_>,
        exec: &Exec,
    ) -> Result<Self> {
        let operator = CenteredGram::new(passes, source_weights, exec)?;
        let (values, vectors) = find_landmark_eigenpairs(&operator, params, exec)?;
        let axes = operator.compute_extension_weights(&values, vectors);

        let mut selectors = Array2::zeros((params.probes.len(), source_weights.len()));
        for (mut selector, probe) in selectors.outer_iter_mut().zip(params.probes) {
            selector[probe.index] = 1.0;
        }
        let columns = concatenate![Axis(0), axes, selectors];
        if values.is_empty() {
            let (mixing, products, mean) = Default::default();
            return Ok(Self { values, weights: axes, mixing, products, mean });
        }
        let is_subset = params.sample.len() < passes.blocks.paths.len();
        let targets = params.sample.iter().map(|item| Position::new(item.index));
        let products =
            passes.extension(columns.view(), is_subset.then(|| targets.collect()), exec)?;

        let sample_weights: Vec<_> = params.sample.iter().map(|item| item.weight).collect();
        let projected = products.slice(s![.., ..values.len()]);
        let (mean, gram) = compute_moments(projected, &sample_weights, exec)?;
        let (values, mixing) = diagonalize_signed_gram(&gram, &values)?;
        Ok(Self { values, weights: product(mixing.view(), axes.view()), mixing, products, mean })
    }

    /// Squared geodesics, with a row for each sampled position and a column for each probe.
    pub fn get_probe_squares(&self) -> ArrayView2<'_, f64> {
        self.products.slice(s![.., self.mean.len()..])
    }

    /// The approximation of the [`CenteredGram`] of `sample`, which must be that of the parameters.
    pub fn into_low_rank(self, sample: &[WeightedIndex], exec: &Exec) -> Result<LowRank> {
        let norm = self.values.iter().fold(0.0, |max, value| value.abs().max(max));
        let mut retained: Vec<_> = (0..self.values.len()).collect();
        retained.retain(|&axis| self.values[axis].abs() >= MIN_VALUE_RATIO * norm);
        let values: Vec<_> = retained.iter().map(|&axis| self.values[axis]).collect();
        if values.is_empty() {
            return Ok(LowRank { values, vectors: Orthonormal::new(sample.len()) });
        }
        let axis_norms = aview1(&values).abs().sqrt().insert_axis(Axis(1));
        let mixing = self.mixing.select(Axis(0), &retained) / axis_norms;
        let weights: Vec<_> = sample.iter().map(|item| item.weight).collect();
        let projected = self.products.slice(s![.., ..self.mean.len()]);
        let build_slice =
            |rows| product(mixing.view(), center_rows(projected, &weights, &self.mean, rows).t());
        Ok(LowRank { values, vectors: Orthonormal::from_slices(sample.len(), &build_slice, exec)? })
    }

    /// The number of positive values.
    pub fn count_positive(&self) -> usize {
        self.values.partition_point(|&value| value > 0.0)
    }
}

/// The landmarks' eigenpairs of largest magnitude, including `component_count` positive ones if
/// they exist.
fn find_landmark_eigenpairs(
    operator: &CenteredGram<'_>,
    params: &NystromParams<'_>,
    exec: &Exec,
) -> Result<(Vec<f64>, Array2<f64>)> {
    let landmarks = operator.sqrt_weights.iter().filter(|&&root| root > 0.0).count();
    let rank = params.rank.min(landmarks / MIN_LANDMARKS_PER_AXIS);
    // Geodesic kernels have at most as many negative as positive eigenvalues above any magnitude.
    let (values, vectors) =
        find_dominant_eigenpairs(operator, rank.max(3 * params.component_count), exec)?;
    let mut positive = 0;
    let is_retained = |&index: &usize| {
        positive += usize::from(values[index] > 0.0);
        index < rank || (values[index] > 0.0 && positive <= params.component_count)
    };
    let retained: Vec<_> = (0..values.len()).filter(is_retained).collect();
    let vectors = vectors.select(Axis(0), &retained).as_standard_layout().into_owned();
    Ok((retained.iter().map(|&index| values[index]).collect(), vectors))
}

/// The weighted mean of `points`, and their weighted scatter matrix.
pub(super) fn compute_moments(
    points: ArrayView2<'_, f64>,
    weights: &[f64],
    exec: &Exec,
) -> Result<(Array1<f64>, Array2<f64>)> {
    let column_count = points.ncols();
    let tasks = || ranges(points.nrows(), VALUES_PER_TASK / column_count);
    let sum_rows = |_: &mut (), rows: Range<usize>| {
        let mut sum = Array1::zeros(column_count);
        rows.for_each(|row| sum.scaled_add(weights[row], &points.row(row)));
        Ok(sum)
    };
    let mut mean = Array1::zeros(column_count);
    exec.fold(tasks(), || (), sum_rows, |sum| mean += &sum)?;
    mean /= weights.iter().sum::<f64>();

    let multiply_rows = |_: &mut (), rows| {
        let centered = center_rows(points, weights, &mean, rows);
        Ok(product(centered.t(), centered.view()))
    };
    let mut scatter = Array2::zeros((column_count, column_count));
    exec.fold(tasks(), || (), multiply_rows, |partial| scatter += &partial)?;
    Ok((mean, scatter))
}

/// `sqrt(weight) * (point - mean)` for the `rows` of `points`.
fn center_rows(
    points: ArrayView2<'_, f64>,
    weights: &[f64],
    mean: &Array1<f64>,
    rows: Range<usize>,
) -> Array2<f64> {
    let mut values = Vec::with_capacity(rows.len() * mean.len());
    let mean = mean.as_slice().expect("a contiguous vector");
    for row in rows.clone() {
        let (point, scale) = (points.row(row), weights[row].sqrt());
        let point = point.as_slice().expect("contiguous rows");
        values.extend(point.iter().zip(mean).map(|(value, mean)| (value - mean) * scale));
    }
    Array2::from_shape_vec((rows.len(), mean.len()), values).expect("complete rows")
}

/// The eigenvalues of Z diag(signs) Z' given G = Z'Z, and for each one the combination of Z's
/// columns that is its axis.
///
/// They equal the eigenvalues of R diag(signs) R', for any R with R'R = G. If w is an eigenvector
/// of that matrix with eigenvalue v, then Z diag(signs) R' w / sqrt|v| is an axis of squared norm
/// |v|.
fn diagonalize_signed_gram(gram: &Array2<f64>, signs: &[f64]) -> Result<(Vec<f64>, Array2<f64>)> {
    let (squares, mut root) = symmetric_eigen(gram.view())?;
    for (mut row, square) in root.outer_iter_mut().zip(squares) {
        row *= square.max(0.0).sqrt();
    }
    let signed = &root * &signs.iter().map(|value| value.signum()).collect::<Array1<_>>();
    let (all, vectors) = symmetric_eigen(product(signed.view(), root.t()).view())?;
    let norm = all[0].abs().max(all[all.len() - 1].abs());
    let mixing = product(vectors.view(), signed.view());
    let (mut values, mut rows) = (Vec::new(), Array2::zeros(mixing.dim()));
    for (&value, row) in all.iter().zip(mixing.outer_iter()) {
        if value.abs() > NOISE * norm {
            rows.row_mut(values.len()).assign(&(&row / value.abs().sqrt()));
            values.push(value);
        }
    }
    let rows = rows.slice_move(s![..values.len(), ..]);
    Ok((values, rows))
}
