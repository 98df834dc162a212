//! Whitening, for the Mahalanobis distance: multiplies rows by a root of the inverse covariance.

use ndarray::{Array1, Array2, ArrayView1, ArrayViewMut2, Axis};

use super::{LossyTransform, Transform, column_medians, transform_batches};
use crate::error::Result;
use crate::linalg::add_product;
use crate::metric::Norm;
use crate::metric::fit_params::ScaledEigen;
use crate::parallel::Exec;
use crate::rows::{Row, Rows};

/// An eigenvalue below this fraction of the largest is treated as zero.
const MIN_RELATIVE_EIGENVALUE: f64 = 1e-15;

pub(crate) struct Whiten {
    /// Subtracted before the product, so that a large offset loses no precision.
    center: Vec<f64>,
    /// `F = R diag(scales)`, where `F' F` is the inverse covariance and `R` has orthogonal rows.
    factor: Array2<f64>,
    scales: Array1<f64>,
    /// The error of a transformed row, per unit norm of the centered and scaled input row.
    relative_error: f64,
    /// The reciprocal of the smallest retained singular value of `R`.
    inverse_norm: f64,
}

impl Whiten {
    pub fn new(inverse_covariance: &Array2<f64>, rows: &Rows<'_>) -> Result<Self> {
        let ScaledEigen { scales, values, vectors } = ScaledEigen::new(inverse_covariance)?;
        let threshold = MIN_RELATIVE_EIGENVALUE * values[0];
        let rank = values.iter().take_while(|&&value| value > threshold).count().max(1);
        let roots: Array1<f64> = values[..rank].iter().map(|value| value.sqrt()).collect();
        let inverse_norm = roots[rank - 1].recip().min(MIN_RELATIVE_EIGENVALUE.sqrt().recip());
        let directions = vectors.slice_move(ndarray::s![..rank, ..]);
        let factor = &directions * &roots.insert_axis(Axis(1)) * &scales;
        Ok(Self {
            center: column_medians(rows, f64::NAN),
            factor: factor.as_standard_layout().into_owned(),
            scales,
            relative_error: 2.0 * f64::EPSILON * values.iter().sum::<f64>().sqrt(),
            inverse_norm,
        })
    }
}

impl Transform for Whiten {
    fn apply(&self, rows: &Rows<'_>, exec: &Exec) -> Result<Rows<'static>> {
        let rank = self.factor.nrows();
        transform_batches(rows, rank, exec, |batch, out| {
            let mut centered = Array2::zeros((batch.len(), rows.width()));
            let mut buffer = Vec::new();
            for (mut row, index) in centered.outer_iter_mut().zip(batch) {
                let row = row.as_slice_mut().unwrap_or_default();
                rows.read(index, &mut buffer).write_dense(row);
                row.iter_mut().zip(&self.center).for_each(|(value, center)| *value -= center);
            }
            let out = ArrayViewMut2::from_shape((centered.nrows(), rank), out);
            add_product(
                out.expect("out has rank values per row"),
                1.0,
                centered.view(),
                self.factor.t(),
            );
        })
    }

    fn as_lossy(&self) -> Option<&dyn LossyTransform> {
        Some(self)
    }
}

impl LossyTransform for Whiten {
    fn exact_distance(&self, a: Row<'_>, b: Row<'_>, scratch: &mut Vec<f64>) -> f64 {
        let column_count = a.width;
        scratch.clear();
        scratch.resize(column_count + self.factor.nrows(), 0.0);
        let (difference, whitened) = scratch.split_at_mut(column_count);
        a.zip(b, |column, a, b| difference[column] = a - b);
        let difference = ArrayView1::from(&*difference);
        for (value, direction) in whitened.iter_mut().zip(self.factor.outer_iter()) {
            *value = direction.dot(&difference);
        }
        Norm::L2.length((&*whitened).into())
    }

    /// The error of `R x` is a few epsilons times `|R|_F |x|`. This assumes rounding errors of
    /// random sign; otherwise, only distances that tie to 15 digits could be misordered. A row at
    /// transformed distance `d` is at most `inverse_norm * d` from the query before `R` is applied.
    fn error_bound(&self, row: Row<'_>, _transformed: Row<'_>) -> (f64, f64) {
        let mut squares = 0.0;
        row.zip(self.center.as_slice().into(), |column, value, center| {
            squares += ((value - center) * self.scales[column]).powi(2);
        });
        (
            2.0 * self.relative_error * squares.sqrt(),
            self.relative_error * (1.0 + self.inverse_norm),
        )
    }
}
