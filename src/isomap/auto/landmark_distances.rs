//! Geodesic distances from a few landmarks, and the residual variance that they imply.
//!
//! Every candidate graph is evaluated on the same sample of vertices, so that sampling error mostly
//! cancels in comparisons.

use ndarray::{Array1, Array2, ArrayRef1, Axis, s};

use crate::error::Result;
use crate::ids::Position;
use crate::isomap::graph::Neighborhood;
use crate::linalg::{product, symmetric_eigen};
use crate::parallel::Exec;
use crate::paths::{Labels, PathMethod, Paths, Precision, ReorderedGraph, Workspace};

/// The minimum landmark count for each embedded column.
const LANDMARKS_PER_COLUMN: usize = 4;

/// The sources of one float64 sweep.
const BLOCK_WIDTH: usize = size_of::<Labels>() / size_of::<f64>();

/// An eigenvalue or a variance below this fraction of its scale is rounding error.
const ROUNDING_ERROR: f64 = 1e-12;

pub(super) struct LandmarkDistances {
    pub neighborhood: Neighborhood,
    /// The sampled vertices that are in the evaluated connected component.
    pub sample: Vec<u32>,
    /// The indices of the landmarks in `sample`.
    landmarks: Vec<usize>,
    /// For each block of landmarks, the distances to every vertex.
    blocks: Vec<Vec<Labels>>,
}

impl LandmarkDistances {
    /// Evaluates the connected component that holds most of the nonempty `sample`, with at least
    /// `min_landmarks` landmarks, and enough for `column_count` columns.
    pub fn new(
        neighborhood: Neighborhood,
        sample: &[u32],
        min_landmarks: usize,
        column_count: usize,
        exec: &Exec,
    ) -> Result<Self> {
        let label = |vertex: &u32| neighborhood.labels[*vertex as usize];
        let mut grouped = sample.to_vec();
        grouped.sort_by_key(label);
        let groups = grouped.chunk_by(|a, b| label(a) == label(b));
        let sample = groups.max_by_key(|group| group.len()).unwrap_or_default().to_vec();

        let count = min_landmarks.max(LANDMARKS_PER_COLUMN * column_count).min(sample.len());
        let landmarks: Vec<_> = (0..count).map(|index| index * sample.len() / count).collect();
        let sources: Vec<_> = landmarks.iter().map(|&index| Position(sample[index])).collect();

        // A few sweeps do not amortize reordering or contraction, so positions equal vertices.
        let graph = ReorderedGraph::unordered(&neighborhood.graph)?;
        let paths = Paths::new(graph, PathMethod::Auto, 0, exec)?;
        let blocks =
            exec.map(sources.chunks(BLOCK_WIDTH), Workspace::default, |scratch, block| {
                paths.sweep(block, Precision::F64, &[], paths.len(), scratch, exec)?;
                Ok(scratch.take(paths.len()))
            })?;
        Ok(Self { neighborhood, sample, landmarks, blocks })
    }

    /// Whether `vertex` is in the evaluated component.
    pub fn contains(&self, vertex: u32) -> bool {
        let labels = &self.neighborhood.labels;
        labels[vertex as usize] == labels[self.sample[0] as usize]
    }

    /// The distances of `vertex` from each block of landmarks. Spare lanes repeat a landmark.
    #[inline]
    pub fn get_blocks(&self, vertex: u32) -> impl Iterator<Item = &[f64; BLOCK_WIDTH]> {
        self.blocks.iter().map(move |block| bytemuck::cast_ref(&block[vertex as usize]))
    }

    /// 1 - r^2 between geodesic and embedded distances, for 1 to `column_count` columns.
    pub fn compute_residual_variances(&self, column_count: usize) -> Result<Vec<f64>> {
        let mut geodesics = Array2::zeros((self.sample.len(), self.landmarks.len()));
        for (mut row, &vertex) in geodesics.outer_iter_mut().zip(&self.sample) {
            row.iter_mut().zip(self.get_blocks(vertex).flatten()).for_each(|(out, d)| *out = *d);
        }
        // Normalized, because pivot MDS takes fourth powers.
        geodesics /= geodesics.fold(f64::MIN_POSITIVE, |max, &distance| max.max(distance));
        let coordinates = embed_by_pivot_mds(&geodesics, &self.landmarks, column_count)?;

        let mut squares = Array2::<f64>::zeros(geodesics.dim());
        let add_column = |column: usize| {
            if column < coordinates.ncols() {
                let values = coordinates.column(column);
                let landmark_values = values.select(Axis(0), &self.landmarks);
                for (mut row, value) in squares.outer_iter_mut().zip(values) {
                    row.zip_mut_with(&landmark_values, |sum, other| {
                        *sum += (value - other).powi(2)
                    });
                }
            }
            compute_unexplained_variance(&geodesics, &squares.sqrt())
        };
        Ok((0..column_count).map(add_column).collect())
    }
}

/// Pivot MDS (Brandes and Pich, 2006): at most `column_count` coordinates for each row of
/// `distances`, whose columns belong to the rows `pivots`.
fn embed_by_pivot_mds(
    distances: &Array2<f64>,
    pivots: &[usize],
    column_count: usize,
) -> Result<Array2<f64>> {
    let mut gram = distances.pow2() * -0.5;
    for axis in [Axis(0), Axis(1)] {
        let means = gram.sum_axis(axis) / gram.len_of(axis) as f64;
        gram -= &means.insert_axis(axis);
    }
    let (_, vectors) = symmetric_eigen(product(gram.t(), gram.view()).view())?;
    let basis = vectors.slice(s![..column_count.min(pivots.len()), ..]);
    let projected = product(gram.view(), basis.t());
    // The Nyström normalization, by the pivots' own Gram matrix in this basis, restores the scale.
    let pivot_gram = product(basis, projected.select(Axis(0), pivots).view());
    let (values, rotation) = symmetric_eigen(pivot_gram.view())?;
    let is_positive = |value: f64| value > ROUNDING_ERROR * values[0].abs();
    let scale = |&value: &f64| if is_positive(value) { value.sqrt().recip() } else { 0.0 };
    let scales: Array1<_> = values.iter().map(scale).collect();
    Ok(product(projected.view(), rotation.t()) * scales)
}

/// 1 - r^2 between the entries of `a` and `b`. It is 0 if `a` is constant.
fn compute_unexplained_variance(a: &Array2<f64>, b: &Array2<f64>) -> f64 {
    let [a, b] = [a, b].map(|values| values.flatten());
    let covariance =
        |x: &ArrayRef1<f64>, y: &ArrayRef1<f64>| x.dot(y) - x.sum() * y.sum() / x.len() as f64;
    match (covariance(&a, &a), covariance(&b, &b)) {
        (variance, _) if variance <= ROUNDING_ERROR => 0.0,
        (_, variance) if variance <= ROUNDING_ERROR => 1.0,
        (of_a, of_b) => (1.0 - covariance(&a, &b).powi(2) / (of_a * of_b)).max(0.0),
    }
}
