//! Classical MDS determines each axis only up to its sign. These methods fix the orientation.

use ndarray::{Array1, Array2, ArrayView1, s};

use super::Embedding;
use crate::error::Result;
use crate::linalg::{nearest_orthogonal, product};

/// Magnitudes within this relative tolerance count as equal. It exceeds the coordinate error, so
/// the two ends of symmetric data tie under every path method and precision.
const TIE_TOLERANCE: f64 = 1e-5;

impl Embedding {
    /// Makes each column's entry of largest magnitude positive. Ties go to the lowest vertex index.
    pub fn fix_signs(&mut self) {
        let sign = |column: ArrayView1<'_, f64>| {
            let largest = column.fold(0.0, |maximum, value| value.abs().max(maximum));
            let first = column.iter().find(|value| value.abs() >= largest * (1.0 - TIE_TOLERANCE));
            if first.is_some_and(|&value| value < 0.0) { -1.0 } else { 1.0 }
        };
        let signs: Array1<_> = self.coordinates.columns().into_iter().map(sign).collect();
        self.coordinates *= &signs;
        self.weights *= &signs;
        self.origin *= &signs;
    }

    /// Orthogonal Procrustes alignment: rotates or reflects the axes to minimize the squared
    /// distance to `reference`, with `weights` for the vertices. Zero columns stay zero.
    pub fn align_procrustes(&mut self, reference: &Array2<f64>, weights: &[f64]) -> Result<()> {
        let positive = self.eigenvalues.partition_point(|&value| value > 0.0);
        if positive == 0 {
            return Ok(());
        }
        let (mut sources, mut targets) = (Vec::new(), Vec::new());
        let points = self.coordinates.outer_iter().zip(reference.outer_iter());
        for ((source, target), weight) in points.zip(weights) {
            if !source[0].is_nan() && !target[0].is_nan() {
                sources
                    .extend(source.iter().take(positive).map(|value| value / self.unit * weight));
                targets.extend(target.iter().take(positive).map(|value| value / self.unit));
            }
        }
        let matrix = |values: Vec<f64>| {
            Array2::from_shape_vec((values.len() / positive, positive), values).expect("whole rows")
        };
        let cross_covariance = product(matrix(sources).t(), matrix(targets).view());
        let mut rotation = Array2::eye(self.component_count());
        rotation
            .slice_mut(s![..positive, ..positive])
            .assign(&nearest_orthogonal(cross_covariance.view())?);
        self.coordinates = product(self.coordinates.view(), rotation.view());
        self.weights = product(self.weights.view(), rotation.view());
        self.origin = self.origin.dot(&rotation);
        Ok(())
    }
}
