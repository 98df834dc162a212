//! Classical MDS of weighted sources.
//!
//! With Q the squared geodesics, M the diagonal matrix of weights and P the projection orthogonal
//! to sqrt(M) 1, the operator S = -1/2 P sqrt(M) Q sqrt(M) P has the nonzero eigenvalues of the
//! centered Gram matrix in which each source is repeated as often as its weight.

use ndarray::{Array1, Array2, ArrayView2, Axis, aview1, s};

use crate::eigen::{Eigen, NOISE, Operator, compute_max_magnitudes};
use crate::error::Result;
use crate::isomap::geodesics::Passes;
use crate::linalg::add_product;
use crate::parallel::Exec;

/// Up to `MAX_DENSE_LANDMARKS` landmarks, their squared geodesics are stored as a dense matrix (32
/// MB).
const MAX_DENSE_LANDMARKS: usize = 2048;

/// The rows of the dense matrix in one parallel task.
const ROWS_PER_TASK: usize = 128;

/// An eigenvalue counts as negative below this multiple of the operator's norm.
const NEGATIVE_THRESHOLD: f64 = -1e-10;

/// The operator S.
pub(super) struct CenteredGram<'a> {
    squares: Squares<'a>,
    /// The square root of each source's weight.
    pub sqrt_weights: Array1<f64>,
    pub total_weight: f64,
}

enum Squares<'a> {
    Dense(Array2<f64>),
    MatrixFree(&'a Passes<'a>),
}

impl<'a> CenteredGram<'a> {
    pub fn new(passes: &'a Passes<'a>, weights: &[f64], exec: &Exec) -> Result<Self> {
        // A pass over landmarks sweeps the whole graph, so the distances among them are extracted
        // once.
        let squares = match passes.blocks.is_triangular() || weights.len() > MAX_DENSE_LANDMARKS {
            true => Squares::MatrixFree(passes),
            false => Squares::Dense(passes.squares(exec)?),
        };
        let sqrt_weights = weights.iter().map(|weight| weight.sqrt()).collect();
        Ok(Self { squares, sqrt_weights, total_weight: weights.iter().sum() })
    }

    /// The Nyström extension of eigenvectors to any sample, as weights on its squared geodesics, up
    /// to a constant. An axis with eigenvalue v then has squared norm |v|.
    pub fn compute_extension_weights(
        &self,
        values: &[f64],
        mut vectors: Array2<f64>,
    ) -> Array2<f64> {
        self.center(&mut vectors);
        for (mut vector, value) in vectors.outer_iter_mut().zip(values) {
            vector *= &(&self.sqrt_weights * (-0.5 / value.abs().sqrt()));
        }
        vectors
    }

    /// The first `count` axes for eigenpairs of this operator, with the origin at zero.
    pub fn compute_axes(&self, eigen: &Eigen, count: usize) -> Axes {
        let len = self.sqrt_weights.len();
        let positive = eigen.values.partition_point(|&value| value > NOISE * eigen.norm);
        let (leading, values) = (s![..positive, ..], &eigen.values[..positive]);
        let norms = aview1(values).sqrt().insert_axis(Axis(1));
        let mut coordinates = Array2::zeros((len, count));
        let axes = &eigen.products.slice(leading) / &norms / &self.sqrt_weights;
        coordinates.slice_mut(s![.., ..positive]).assign(&axes.t());
        let mut weights = Array2::zeros((count, len));
        let vectors = eigen.vectors.slice(leading).to_owned();
        weights.slice_mut(leading).assign(&self.compute_extension_weights(values, vectors));

        // Each duplicate row adds a zero eigenvalue, which ranks above the negative ones.
        let threshold = NEGATIVE_THRESHOLD * eigen.norm;
        let nonnegative = eigen.values.partition_point(|&value| value >= threshold);
        let duplicate_count = self.total_weight as usize - len;
        let mut eigenvalues = values.to_vec();
        eigenvalues.resize(count.min(nonnegative + duplicate_count), 0.0);
        eigenvalues.extend(&eigen.values[nonnegative..]);
        eigenvalues.resize(count, 0.0);
        let origin = Array1::zeros(count);
        Axes { eigenvalues, coordinates, weights, origin, passes: eigen.passes }
    }

    /// Applies P.
    pub fn center(&self, vectors: &mut Array2<f64>) {
        for mut vector in vectors.outer_iter_mut() {
            let coefficient = vector.dot(&self.sqrt_weights) / self.total_weight;
            vector.scaled_add(-coefficient, &self.sqrt_weights);
        }
    }

    fn multiply(
        &self,
        vectors: ArrayView2<'_, f64>,
        is_approximate: bool,
        exec: &Exec,
    ) -> Result<Array2<f64>> {
        let mut vectors = vectors.to_owned();
        self.center(&mut vectors);
        vectors *= &self.sqrt_weights;
        let mut products = match &self.squares {
            Squares::Dense(squares) => multiply_dense(squares, vectors.view(), exec)?,
            Squares::MatrixFree(passes) => passes.product(vectors, is_approximate, exec)?,
        };
        products *= &(&self.sqrt_weights * -0.5);
        self.center(&mut products);
        Ok(products)
    }
}

/// Each row of `vectors` times the symmetric `matrix`.
fn multiply_dense(
    matrix: &Array2<f64>,
    vectors: ArrayView2<'_, f64>,
    exec: &Exec,
) -> Result<Array2<f64>> {
    let mut products = Array2::zeros((matrix.nrows(), vectors.nrows()));
    let outputs = products.axis_chunks_iter_mut(Axis(0), ROWS_PER_TASK);
    let tasks = outputs.zip(matrix.axis_chunks_iter(Axis(0), ROWS_PER_TASK));
    let exec = exec.with_threads(matrix.nrows() / ROWS_PER_TASK);
    exec.each(tasks, |(output, rows)| add_product(output, 1.0, rows, vectors.t()))?;
    Ok(products.t().as_standard_layout().into_owned())
}

impl Operator for CenteredGram<'_> {
    fn len(&self) -> usize {
        self.sqrt_weights.len()
    }

    fn apply(&self, vectors: ArrayView2<'_, f64>, exec: &Exec) -> Result<Array2<f64>> {
        self.multiply(vectors, false, exec)
    }

    fn apply_to_corrections(
        &self,
        vectors: ArrayView2<'_, f64>,
        exec: &Exec,
    ) -> Result<Array2<f64>> {
        self.multiply(vectors, true, exec)
    }

    fn compute_max_norms(&self, vectors: Array2<f64>) -> Array1<f64> {
        compute_max_magnitudes(vectors / &self.sqrt_weights)
    }
}

/// The result of a fit, in units of `Blocks::unit`. An axis without a positive eigenvalue is zero.
pub(super) struct Axes {
    pub eigenvalues: Vec<f64>,
    /// A row for each position.
    pub coordinates: Array2<f64>,
    /// A row for each axis. A coordinate is the dot product of its row with the squared geodesics
    /// to the sources, plus `origin`.
    pub weights: Array2<f64>,
    pub origin: Array1<f64>,
    pub passes: usize,
}
