//! Columns scaled by their weights, which turns a weighted norm into a plain one.

use super::{LossyTransform, Transform, column_medians, transform_dense, transform_sparse};
use crate::error::Result;
use crate::metric::Norm;
use crate::parallel::Exec;
use crate::rows::{Row, Rows};

pub(crate) struct Scale {
    norm: Norm,
    weights: Vec<f64>,
    scales: Vec<f64>,
    /// Subtracted before scaling, so that a large offset loses no precision. `None` for sparse
    /// rows.
    center: Option<Vec<f64>>,
}

impl Scale {
    pub fn new(norm: Norm, weights: &[f64], rows: &Rows<'_>) -> Self {
        let scale = |&weight: &f64| match norm {
            Norm::L1 => weight,
            Norm::L2 => weight.sqrt(),
            Norm::LInf => f64::from(weight > 0.0),
            Norm::Lp(p) => weight.powf(p.recip()),
        };
        Self {
            norm,
            weights: weights.to_vec(),
            scales: weights.iter().map(scale).collect(),
            center: (!rows.is_sparse()).then(|| column_medians(rows, f64::NAN)),
        }
    }
}

impl Transform for Scale {
    fn apply(&self, rows: &Rows<'_>, exec: &Exec) -> Result<Rows<'static>> {
        let Some(center) = &self.center else {
            return transform_sparse(rows, rows.width(), |row, values| {
                values.extend(row.entries().map(|(column, value)| value * self.scales[column]));
            });
        };
        transform_dense(rows, rows.width(), exec, |row, out| {
            row.write_dense(out);
            for ((value, center), scale) in out.iter_mut().zip(center).zip(&self.scales) {
                *value = (*value - center) * scale;
            }
        })
    }

    fn as_lossy(&self) -> Option<&dyn LossyTransform> {
        Some(self)
    }
}

impl LossyTransform for Scale {
    fn exact_distance(&self, a: Row<'_>, b: Row<'_>, scratch: &mut Vec<f64>) -> f64 {
        // Rounded square roots of integer weights would break exact ties.
        if self.norm == Norm::L2 {
            let mut sum = 0.0;
            a.zip(b, |column, a, b| sum += self.weights[column] * (a - b) * (a - b));
            if Norm::SAFE_SQUARES.contains(&sum) {
                return sum.sqrt();
            }
        }
        scratch.clear();
        a.zip(b, |column, a, b| scratch.extend((a != b).then(|| self.scales[column] * (a - b))));
        self.norm.length(scratch.as_slice().into())
    }

    /// Subtraction and scaling each have a relative error of epsilon / 2. So a transformed query
    /// `q` has an error of at most `epsilon |q|`, and a row at distance `d` of `epsilon (|q| + d)`.
    /// The remaining relative error covers the summation, here and in the index.
    fn error_bound(&self, _row: Row<'_>, transformed: Row<'_>) -> (f64, f64) {
        let term_count = transformed.values.len() as f64;
        (2.0 * f64::EPSILON * self.norm.length(transformed), (8.0 + term_count) * f64::EPSILON)
    }
}
