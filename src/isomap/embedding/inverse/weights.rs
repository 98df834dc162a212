//! Linear smoothers: the weights with which a point's embedded neighbors are averaged.

use ndarray::{Array1, Array2, ArrayView1, Axis};

use crate::adjacency::Neighbor;
use crate::linalg::cholesky::Cholesky;
use crate::linalg::product;
use crate::rows::Rows;

/// The penalty on extrapolation. It bounds the result for a point outside the embedding, or among
/// collinear neighbors.
const EXTRAPOLATION_PENALTY: f64 = 0.05;

/// The Gaussian weight of the farthest neighbor is exp(-KERNEL_DECAY). On noisy text embeddings, 4
/// gave a lower held-out error than 1, 2 or 8.
const KERNEL_DECAY: f64 = 4.0;

/// A regression extrapolates freely up to this squared distance from its neighbors' mean, relative
/// to their variance.
const FREE_EXTRAPOLATION: f64 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Smoother {
    /// Regularized barycentric interpolation, which reproduces the training rows.
    Interpolation { neighbor_count: usize },
    /// Gaussian-weighted local linear regression. `ridge` is relative to the neighbors' variance.
    Regression { neighbor_count: usize, ridge: f64 },
}

impl Smoother {
    pub fn neighbor_count(self) -> usize {
        match self {
            Self::Interpolation { neighbor_count } | Self::Regression { neighbor_count, .. } => {
                neighbor_count
            }
        }
    }

    /// Weights that sum to 1 for the leading `neighbors` of `point`, which are sorted and index the
    /// rows of `embedded`.
    pub fn compute_weights(
        self,
        point: ArrayView1<'_, f64>,
        neighbors: &[Neighbor],
        embedded: &Rows<'_>,
    ) -> Vec<f64> {
        let neighbors = &neighbors[..neighbors.len().min(self.neighbor_count())];
        let offset = |(index, axis): (usize, usize)| {
            embedded.row(neighbors[index].index as usize).values[axis] - point[axis]
        };
        let offsets = Array2::from_shape_fn((neighbors.len(), point.len()), offset);
        let distances = neighbors.iter().map(|neighbor| neighbor.distance).collect();
        let weights = match self {
            Self::Interpolation { .. } => interpolate(offsets, &distances),
            Self::Regression { ridge, .. } => regress(offsets, &distances, ridge),
        };
        weights.map_or_else(|| vec![1.0], |weights| weights.to_vec())
    }
}

/// The weights w that minimize |sum w_j u_j|^2 + EXTRAPOLATION_PENALTY sum w_j^2 |u_j|^2, for the
/// `offsets` u. `None` means the nearest neighbor alone.
fn interpolate(offsets: Array2<f64>, distances: &Array1<f64>) -> Option<Array1<f64>> {
    let min_distance = Some(distances[0]).filter(|&distance| distance > 0.0)?;
    let directions = offsets / distances.view().insert_axis(Axis(1));
    // With U the directions, p the penalty and n the inverse distances, w / n is (U U' + p) \ n,
    // which is a multiple of n - U z for the smaller system (U' U + p) z = U' n.
    let scatter = product(directions.t(), directions.view());
    let cholesky = Cholesky::new(scatter.view(), EXTRAPOLATION_PENALTY)?;
    let inverse_distances = min_distance / distances;
    let z = cholesky.solve_vector(&inverse_distances.dot(&directions));
    let weights = (&inverse_distances - directions.dot(&z)) * &inverse_distances;
    Some(&weights / weights.sum())
}

/// The equivalent kernel of a ridge regression on `offsets`, evaluated at offset 0. `None` means
/// the nearest neighbor alone.
fn regress(offsets: Array2<f64>, distances: &Array1<f64>, ridge: f64) -> Option<Array1<f64>> {
    let bandwidth = distances[distances.len() - 1].max(f64::MIN_POSITIVE);
    let mut kernel = ((distances / bandwidth).pow2() * -KERNEL_DECAY).exp();
    kernel /= kernel.sum();
    let offsets = offsets / bandwidth;
    let mean = kernel.dot(&offsets);
    let centered = offsets - &mean;
    let weighted = &centered * &kernel.view().insert_axis(Axis(1));
    let covariance = product(weighted.t(), centered.view());
    let variance = covariance.diag().sum();
    let excess = (mean.dot(&mean) - FREE_EXTRAPOLATION * variance).max(0.0);
    // The epsilon leaves a plain mean if all neighbors coincide with the point.
    let penalty = ridge * variance + EXTRAPOLATION_PENALTY * excess + f64::EPSILON;
    let z = Cholesky::new(covariance.view(), penalty)?.solve_vector(&mean);
    Some(kernel - weighted.dot(&z))
}
