//! Distances between samples.
//!
//! [`PreparedMetric::new`] decomposes each [`Metric`] into an optional row [`Transform`], followed
//! by a [`Norm`] of the difference or a [`Formula`] of sums over the columns.

pub(crate) mod accumulated;
mod fit_params;
mod kernel_distance;
mod norm;
mod params;
mod prepared;
mod reduced_distance;
mod table;
mod transform;
mod weighted_mean;

use serde::{Deserialize, Serialize};

pub(crate) use accumulated::Formula;
pub(crate) use kernel_distance::KernelDistance;
#[cfg(feature = "python")]
pub(crate) use kernel_distance::convert_gram_to_distances;
pub(crate) use norm::{Norm, floor_power_of_two};
pub use params::MetricParams;
pub(crate) use prepared::{Measure, PreparedMetric};
pub(crate) use reduced_distance::DistanceMap;
pub(crate) use transform::{
    LossyTransform, Transform, column_medians, is_present, is_single_precision, wrap_to_period,
};
pub(crate) use weighted_mean::WeightedMean;

use crate::error::Result;

/// A built-in distance between feature rows. [`MetricParams`] holds its weights or other arrays.
///
/// The values are SciPy's. The boolean metrics read any value but zero as true; in their formulas
/// a pair of rows has `both` true columns in common, and disagrees in `differ` of `all` columns.
// Binary serde formats identify a variant by its index, so a new one goes last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Metric {
    /// The Euclidean distance.
    #[default]
    Euclidean,
    /// The square of the Euclidean distance.
    SquaredEuclidean,
    /// The sum of the absolute differences.
    Manhattan,
    /// The largest absolute difference.
    Chebyshev,
    /// The p-norm of the difference, for `p > 0`.
    Minkowski(f64),
    /// `1 - cosine` of the angle. A zero row is at distance 1 from every other.
    Cosine,
    /// The distance in the feature space of the RBF kernel with this `gamma`.
    Rbf(f64),
    /// The distance in the feature space of the Laplacian kernel with this `gamma`.
    Laplacian(f64),
    /// `1 - r`, with Pearson's correlation `r`. A constant row is rejected.
    Correlation,
    /// The Euclidean distance, with each column in units of its standard deviation.
    StandardizedEuclidean,
    /// The Euclidean distance after whitening by the covariance.
    Mahalanobis,
    /// The angle between two points of a sphere, given as (latitude, longitude) in radians.
    Haversine,
    /// The Euclidean distance, with each difference wrapped to at most half its period.
    Periodic,
    /// The Euclidean distance over the columns present in both rows, rescaled to all columns.
    NanEuclidean,
    /// The sum of `|a - b|` divided by the sum of `|a + b|`.
    BrayCurtis,
    /// The sum of `|a - b| / (|a| + |b|)`.
    Canberra,
    /// The fraction of the columns whose values are not equal.
    Hamming,
    /// `differ / (both + differ)`: the Tanimoto distance.
    Jaccard,
    /// `differ / (2 both + differ)`.
    Dice,
    /// `differ / all`.
    Matching,
    /// `2 differ / (all + differ)`, which SciPy also called Sokal-Michener.
    RogersTanimoto,
    /// `(all - both) / all`, and 0 for equal rows.
    RussellRao,
    /// `2 differ / (both + 2 differ)`.
    SokalSneath,
    /// `1 - Q`, with Yule's coefficient `Q`.
    Yule,
    /// The distance in the feature space of [`MetricParams::kernel`]:
    /// `sqrt(k(a, a) + k(b, b) - 2 k(a, b))`.
    Kernel,
    /// The angle between two rows, in radians. A zero row is at `pi / 2` from every other.
    Angular,
}

/// A user-defined distance between samples of any type. A closure `Fn(&T, &T) -> f64` is one.
///
/// It must be symmetric, finite and not negative. It need not obey the triangle inequality.
pub trait Distance<T: ?Sized>: Sync {
    /// The distance between two samples. Wrap a failure in
    /// [`Error::Callback`](crate::Error::Callback).
    fn distance(&self, a: &T, b: &T) -> Result<f64>;
}

impl<T: ?Sized, F: Fn(&T, &T) -> f64 + Sync> Distance<T> for F {
    fn distance(&self, a: &T, b: &T) -> Result<f64> {
        Ok(self(a, b))
    }
}
